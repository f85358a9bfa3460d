"""Checking a classifier's options, alone and against the classes of the data."""

from collections.abc import Callable, Mapping
from numbers import Integral, Real
from os import PathLike
from typing import Any

import numpy as np

from ..dataset.chunk import as_labels
from ..dataset.statistics import InputStatistics

Rule = tuple[Callable[[Any], bool], str]  # a test of an option's value, and what it asks for in words


def is_number(value: Any) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool)


def is_whole(value: Any) -> bool:
    return isinstance(value, Integral) and not isinstance(value, bool)


def one_of(*choices: str) -> Rule:
    return lambda value: isinstance(value, str) and value in choices, " or ".join(map(repr, choices))


_FLAG: Rule = (lambda value: isinstance(value, bool | np.bool_), "True or False")
SHARED_RULES: Mapping[str, Rule] = {
    "C": (lambda value: is_number(value) and value > 0, "a positive number, or numpy.inf for no penalty"),
    "l1_ratio": (lambda value: is_number(value) and 0 <= value <= 1, "a number from 0 to 1"),
    "fit_intercept": _FLAG,
    "class_weight": (
        lambda value: value is None or isinstance(value, Mapping) or (isinstance(value, str) and value == "balanced"),
        'None, "balanced" or a dict from label to weight',
    ),
    "warm_start": _FLAG,
    "random_state": (
        lambda value: (
            value is None or isinstance(value, np.random.RandomState) or (is_whole(value) and 0 <= value < 2**32)
        ),
        "None, a RandomState or a whole number from 0 to 2**32 - 1",
    ),
    "tol": (lambda value: is_number(value) and 0 <= value < np.inf, "a number of at least 0"),
    "max_iter": (lambda value: is_whole(value) and value >= 0, "a whole number of at least 0"),
    "n_jobs": (lambda value: value is None or (is_whole(value) and value != 0), "a number of threads, or -1 for all"),
    "verbose": (lambda value: isinstance(value, Integral | np.bool_), "True or False"),
    "checkpoint": (lambda value: value is None or isinstance(value, str | PathLike), "a folder's path or URL"),
}


def check_options(estimator: Any, rules: Mapping[str, Rule]) -> None:
    for name, (allowed, wanted) in rules.items():
        if not allowed(value := getattr(estimator, name)):
            raise ValueError(
                f"The {name!r} parameter of {type(estimator).__name__} must be {wanted}. Got {value!r} instead."
            )


def require_two_classes(statistics: InputStatistics, weights: np.ndarray) -> None:
    if not statistics.multilabel and len(live := statistics.classes[weights > 0]) < 2:
        found = f"only one class, {live.tolist()[0]!r}, has" if len(live) else "no class has"
        raise ValueError(f"Fitting needs at least 2 classes, but {found} rows with weight. Add rows of another class.")


def class_factors(class_weight: Any, statistics: InputStatistics, weights: np.ndarray) -> np.ndarray:
    """What each class's rows are weighted by, given the `weights` that the classes have so far."""
    if class_weight is None:
        return np.ones(len(weights))
    if statistics.multilabel:
        raise ValueError("class_weight needs one class per row, but y has several labels. Pass sample_weight instead.")
    if isinstance(class_weight, str):
        return weights.sum() / np.count_nonzero(weights) / np.where(weights > 0, weights, np.inf)
    labels = as_labels(statistics.classes)
    # Extra keys alone are fine, since a fold may lack a class; beside unweighted classes they are a slip.
    if (unknown := set(class_weight) - set(labels)) and not set(labels) <= set(class_weight):
        raise ValueError(f"class_weight names {sorted(unknown, key=str)[:5]}, which y lacks. Use labels of y as keys.")
    factors = np.array([class_weight.get(label, 1) for label in labels], float)
    if not (np.isfinite(factors) & (factors >= 0)).all():
        raise ValueError("class_weight holds a negative or non-finite weight. Use zero to leave a class out.")
    return factors
