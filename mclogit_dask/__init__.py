"""Multiclass logistic regression for a thousand classes and more, on Dask."""

from importlib import import_module
from typing import Any

__version__ = "0.2.0"

# Public names load on first use, so that the command's --help need not import Numba, Dask or scikit-learn.
_HOMES = {
    "AutoClassifier": "model_selection.auto",
    "HierarchicalClassifier": "estimators.hierarchical",
    "LabelTreeClassifier": "estimators.label_tree",
    "OvRClassifier": "estimators.ovr",
    "RegularizationPathCV": "model_selection.path",
    "SoftmaxClassifier": "estimators.softmax",
    "TableEncoder": "preprocessing",
    "calibrate": "model_selection.calibration",
    "compare": "model_selection.comparison",
    "diagnose": "evaluation.diagnosis",
    "evaluate": "evaluation.metrics",
    "explain": "evaluation.explanation",
    "load": "persistence",
    "make_classes": "io.generated",
    "save": "persistence",
    "tune_threshold": "model_selection.calibration",
    "write_report": "evaluation.report",
}

__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name == "plots":
        return import_module(f"{__name__}.plots")
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "plots"]
