"""From the coefficients of an encoder's features to those of the table's own terms.

A number's term is per unit of the column. A category's term is against the column's baseline, which joins the
intercept.
"""

from collections.abc import Hashable, Sequence
from typing import NamedTuple

import numpy as np

from .numeric import NumericPart
from .parts import EncoderPart
from .terms import TermPart


class Contrasts(NamedTuple):
    terms: list[str]
    matrix: np.ndarray  # (terms, features + 1). It multiplies a class's coefficients, followed by its intercept.
    baselines: dict[Hashable, str]  # For each column that has one. The empty string stands for a missing value.


def table_contrasts(parts: Sequence[EncoderPart], has_intercept: bool) -> Contrasts:
    names = np.array([*(name for part in parts for name in part.feature_names()), "intercept"], object)
    matrix = np.eye(len(names))
    is_term = np.ones(len(names), bool)
    is_term[-1] = has_intercept
    baselines = {}
    start = 0
    for part in parts:
        if isinstance(part, NumericPart):
            features = start + np.arange(len(part.scale))
            matrix[features, features] = 1 / part.scale
            matrix[-1, features] = -part.offset / part.scale
        elif isinstance(part, TermPart) and part.baseline is not None:
            if part.drops_baseline or has_intercept:
                baselines[part.column] = part.vocabulary[part.baseline]
            if has_intercept and not part.drops_baseline:
                baseline = start + part.baseline
                matrix[start : start + part.width, baseline] = -1
                matrix[-1, baseline] = 1
                is_term[baseline] = False
        start += part.width
    return Contrasts(names[is_term].tolist(), matrix[is_term], baselines)
