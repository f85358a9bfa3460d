"""The thresholds alone, on outcomes whose true precision and coverage are known."""

import math

import numpy as np
import pytest

from mclogit_dask.model_selection.promises import Promises, coverage_threshold, precision_threshold


@pytest.mark.parametrize("confidence", [0.5, 0.9])
def test_a_precision_that_no_threshold_has_is_seldom_claimed(confidence):
    # The worst case for a search: every threshold falls just short.
    random = np.random.default_rng(0)
    thresholds = [
        precision_threshold(random.random(3000) ** 0.1, random.random(3000) < 0.8999, 0.9, confidence).value
        for _ in range(500)
    ]
    assert 0 < np.isfinite(thresholds).mean() <= 1 - confidence


@pytest.mark.parametrize(("n_rows", "least_share"), [(3000, 0.6), (20_000, 0.9)])
def test_honest_probabilities_keep_the_promise_and_most_of_the_rows_that_allow_it(n_rows, least_share):
    # Above t, uniform probabilities have the precision (1 + t) / 2. So 0.8 is the best threshold for 0.9.
    random = np.random.default_rng(0)
    thresholds = []
    for _ in range(300):
        proba = random.random(n_rows)
        thresholds.append(precision_threshold(proba, random.random(n_rows) < proba, 0.9, 0.9).value)
    assert np.mean(np.less(thresholds, 0.8)) <= 0.1
    assert 1 - np.median(thresholds) > least_share * 0.2


def test_the_rows_that_a_shortfall_asks_for_are_enough():
    assert "at least 47 rows" in precision_threshold(np.full(46, 0.2), np.ones(46, bool), 0.95, 0.9).shortfall
    assert precision_threshold(np.full(47, 0.2), np.ones(47, bool), 0.95, 0.9) == (0, None)
    assert "at least 9 rows" in coverage_threshold(np.full(8, -1.0), 0.9).shortfall
    assert coverage_threshold(np.full(9, -1.0), 0.9).value == pytest.approx(math.exp(-1), rel=1e-4)


@pytest.mark.parametrize(("n_rows", "coverage"), [(9, 0.9), (20, 0.8), (99, 0.95), (100, 0.5)])
def test_each_row_left_out_in_turn_is_covered_as_often_as_promised(n_rows, coverage):
    proba = np.linspace(0.01, 0.99, n_rows + 1)
    n_covered = sum(
        proba[row] > coverage_threshold(np.log(np.delete(proba, row)), coverage).value for row in range(n_rows + 1)
    )
    assert n_covered == math.ceil(round(coverage * (n_rows + 1), 9))


@pytest.mark.parametrize("name", ["precision", "coverage", "confidence"])
@pytest.mark.parametrize("value", [0, 1, 95, -0.1, math.nan, "0.9", True])
def test_only_shares_are_taken(name, value):
    with pytest.raises(ValueError, match=f"{name} must be a share"):
        Promises(**{name: value})


def test_only_the_order_of_the_probabilities_matters():
    # A label tree's can all lie far below the precision, and labels that a model lacks can push them far above.
    random = np.random.default_rng(0)
    proba = random.random(5000)
    is_right = random.random(5000) < proba
    shares = [
        np.mean(distorted >= precision_threshold(distorted, is_right, 0.9, 0.9).value)
        for distorted in (proba, 0.5 * proba, proba**0.1)
    ]
    assert shares == pytest.approx([shares[0]] * 3, abs=0.001)
    assert shares[0] > 0.1
