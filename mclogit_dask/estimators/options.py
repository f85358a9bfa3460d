"""Checking a classifier's options."""

from collections.abc import Callable, Mapping
from numbers import Integral, Real
from os import PathLike
from typing import NamedTuple, TypeGuard

import numpy as np

type RandomState = int | np.random.RandomState | None


class Rule(NamedTuple):
    allows: Callable[[object], bool]
    wanted: str  # What it asks for, in words.


def is_number(value: object) -> TypeGuard[float]:
    return isinstance(value, Real) and not isinstance(value, bool)


def is_whole(value: object) -> TypeGuard[int]:
    return isinstance(value, Integral) and not isinstance(value, bool)


def is_one_of(value: object, *choices: str) -> bool:
    return isinstance(value, str) and value in choices


def one_of(*choices: str) -> Rule:
    return Rule(lambda value: is_one_of(value, *choices), " or ".join(map(repr, choices)))


def whole_from(least: int) -> Rule:
    return Rule(lambda value: is_whole(value) and value >= least, f"a whole number of at least {least}")


def _is_random_state(value: object) -> bool:
    return value is None or isinstance(value, np.random.RandomState) or (is_whole(value) and 0 <= value < 2**32)


FLAG = Rule(lambda value: isinstance(value, bool | np.bool_), "True or False")
PRUNE = Rule(lambda value: is_number(value) and value >= 0, "a number of at least 0")
SHARED_RULES: Mapping[str, Rule] = {
    "C": Rule(lambda value: is_number(value) and value > 0, "a positive number, or numpy.inf for no penalty"),
    "l1_ratio": Rule(lambda value: is_number(value) and 0 <= value <= 1, "a number from 0 to 1"),
    "fit_intercept": FLAG,
    "class_weight": Rule(
        lambda value: value is None or isinstance(value, Mapping) or is_one_of(value, "balanced"),
        'None, "balanced" or a dict from label to weight',
    ),
    "warm_start": FLAG,
    "random_state": Rule(_is_random_state, "None, a RandomState or a whole number from 0 to 2**32 - 1"),
    "tol": Rule(lambda value: is_number(value) and 0 <= value < np.inf, "a number of at least 0"),
    "max_iter": whole_from(0),
    "n_jobs": Rule(
        lambda value: value is None or (is_whole(value) and value != 0), "a number of threads, or -1 for all"
    ),
    "verbose": Rule(lambda value: isinstance(value, Integral | np.bool_), "True or False"),
    "checkpoint": Rule(lambda value: value is None or isinstance(value, str | PathLike), "a folder's path or URL"),
}
TREE_RULES: Mapping[str, Rule] = {
    "hierarchy": Rule(lambda value: value is None or isinstance(value, Mapping), "None or a {child: parent} dict"),
    "separator": Rule(lambda value: value is None or (isinstance(value, str) and value != ""), "None or some text"),
    "branching": whole_from(2),
    "prune": PRUNE,
}


def check_options(estimator: object, rules: Mapping[str, Rule]) -> None:
    for name, rule in rules.items():
        value = getattr(estimator, name)
        if not rule.allows(value):
            raise ValueError(
                f"The {name!r} parameter of {type(estimator).__name__} must be {rule.wanted}. Got {value!r} instead."
            )


def check_min_confidence(min_confidence: object) -> None:
    if not (is_number(min_confidence) and 0 <= min_confidence <= 1):
        raise ValueError(f"min_confidence must be a probability from 0 to 1, not {min_confidence!r}.")


def refuse_two_trees(hierarchy: object, separator: object) -> None:
    if hierarchy is not None and separator is not None:
        raise ValueError("hierarchy and separator each define the tree. Pass only one of them.")
