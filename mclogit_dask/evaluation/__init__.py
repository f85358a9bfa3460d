"""Metrics and plots of anything that predicts."""
