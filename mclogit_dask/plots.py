"""Functions that take and return Matplotlib Axes. They need the `plot` extra."""

from .evaluation.plots import accuracy_coverage, convergence, decision_regions, regularization_path, reliability

__all__ = ["accuracy_coverage", "convergence", "decision_regions", "regularization_path", "reliability"]
