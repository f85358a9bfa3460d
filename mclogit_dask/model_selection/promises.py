"""What a user can ask of a calibrated model, and the thresholds that keep it. Only arrays of outcomes are seen here."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.stats import binom

from ..estimators.options import is_number

# One row in so many proposes a threshold, or fewer rows if there would be more thresholds than this.
PROPOSER_STRIDE = 16
MOST_THRESHOLDS = 500
# A row must stay above a threshold when its probability is rounded otherwise, as it is in another dtype.
ROUNDING = 1e-5


class PromiseWarning(UserWarning):
    """The calibration rows cannot support the precision or coverage that was asked for."""


@dataclass(frozen=True)
class Promises:
    """As the parameters of `calibrate`."""

    precision: float | None = None
    coverage: float | None = None
    confidence: float = 0.9

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            is_left_out = value is None and name != "confidence"
            if not (is_left_out or (is_number(value) and 0 < value < 1)):
                raise ValueError(f"{name} must be a share above 0 and below 1, such as 0.9, not {value!r}.")

    @property
    def any(self) -> bool:
        return self.precision is not None or self.coverage is not None

    def check_for(self, multilabel: bool) -> None:
        if multilabel and self.any:
            raise ValueError(
                "precision and coverage are promises about one label per row, and this model is multi-label. "
                "Leave them out."
            )


class Threshold(NamedTuple):
    value: float
    shortfall: str | None = None  # Why the rows cannot support the promise, if they cannot.


def precision_threshold(proba: np.ndarray, is_right: np.ndarray, precision: float, confidence: float) -> Threshold:
    """The lowest probability from which answers are shown to have this precision, or infinity.

    `proba` and `is_right` describe the answers for the rows that could be accepted, in their order. This is Learn then
    Test (Angelopoulos and others, 2021). A few rows propose their probabilities as thresholds, and each of those gets
    an exact binomial test on the other rows. They are taken from the highest down by the fallback procedure (Wiens,
    2003): some start with a share of the risk, and a test that passes hands its share on to the next. So the chance
    that any threshold passes wrongly is at most `1 - confidence`.
    """
    is_tested = np.arange(1, len(proba) + 1) % max(PROPOSER_STRIDE, len(proba) // MOST_THRESHOLDS) > 0
    thresholds = np.append(np.sort(proba[~is_tested])[::-1] * (1 - ROUNDING), 0)
    n_accepted = _count_at_least(proba[is_tested], thresholds)
    n_wrong = _count_at_least(proba[is_tested & ~is_right], thresholds)
    p_values = binom.cdf(n_wrong, n_accepted, 1 - precision)
    fewest = math.ceil(math.log(1 - confidence) / math.log(precision))  # Rows that can pass a test, if all are right.
    # A start has only part of the risk, and so needs about twice as many.
    starts = _starts(len(thresholds), least_share=2 * fewest / max(len(proba), 1))

    lowest_passed = math.inf
    risk = 0.0
    for position, p_value in enumerate(p_values):
        if position in starts:
            risk += (1 - confidence) / len(starts)
        if risk and p_value <= risk:
            lowest_passed = float(thresholds[position])
        else:
            risk = 0.0
    if lowest_passed < math.inf:
        return Threshold(lowest_passed)

    if n_accepted[-1] < fewest:
        n_needed = fewest + (fewest - 1) // (PROPOSER_STRIDE - 1)
        reason = f"that takes at least {n_needed:,} rows with a known feature, and there are {len(proba):,}"
    else:
        closest = min(starts, key=lambda position: (p_values[position], -position))
        n_rows = n_accepted[closest]
        reason = f"of the {n_rows:,} surest answers that were tested, {n_rows - n_wrong[closest]:,} are right"
    return Threshold(
        math.inf,
        f"The calibration rows cannot support a precision of {percent(precision)} with {percent(confidence)} "
        f"confidence: {reason}. No row will be accepted. Ask for less, or add rows.",
    )


def coverage_threshold(true_log_proba: np.ndarray, coverage: float) -> Threshold:
    """The probability from which a label belongs in its row's set, by split conformal prediction.

    `true_log_proba` is infinite for a label that is in every set, and minus infinity for one that is in none. A new
    row's value is as likely to take any rank among these as any other.
    """
    n_rows = len(true_log_proba)
    fewest = math.ceil(round(coverage / (1 - coverage), 9))
    rank = math.floor(round((1 - coverage) * (n_rows + 1), 9))
    n_out_of_reach = np.count_nonzero(true_log_proba == -np.inf)
    if rank > n_out_of_reach:
        least = float(np.partition(true_log_proba, rank - 1)[rank - 1])
        return Threshold(1.0 if least > 0 else math.exp(least - ROUNDING * (1 - least)))
    if n_rows < fewest:
        reason = f"that takes at least {fewest:,} rows, and there are {n_rows:,}"
    else:
        reason = f"{n_out_of_reach:,} of the {n_rows:,} have a label that the model lacks or does not reach"
    return Threshold(
        0.0,
        f"The calibration rows cannot support a coverage of {percent(coverage)}: {reason}. "
        "Each set will hold every label that the model scores. Ask for less, or add rows.",
    )


def percent(share: float) -> str:
    return f"{100 * share:g}%"


def _starts(n_thresholds: int, least_share: float) -> set[int]:
    """The thresholds that accept all rows, three quarters, a half, a quarter and so on, down to `least_share`."""
    shares = [0.75, *0.5 ** np.arange(1, math.log2(n_thresholds))]
    return {math.ceil(share * n_thresholds) - 1 for share in shares if share >= least_share} | {n_thresholds - 1}


def _count_at_least(values: np.ndarray, thresholds: np.ndarray) -> np.ndarray:
    return len(values) - np.searchsorted(np.sort(values), thresholds)
