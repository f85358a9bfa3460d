"""Choosing between models: compare, calibrate, the regularisation path."""
