"""The features of numbers, dates and lists of numbers."""

import numpy as np
import pandas as pd
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.preprocessing import StandardScaler

from mclogit_dask import TableEncoder
from mclogit_dask.preprocessing import frames
from tests.preprocessing.support import N, column, features


def test_numbers_are_standardised_far_from_zero_and_across_chunks(monkeypatch):
    monkeypatch.setattr(frames, "CHUNK_ROWS", 7)
    values = np.random.default_rng(0).normal([0, 1e9, 5], [1, 1, 1e-6], (N, 3))
    X = TableEncoder().fit_transform(pd.DataFrame(values))
    assert X.dtype == np.float32 and X.flags.c_contiguous
    assert_allclose(X, StandardScaler().fit_transform(values), atol=1e-5)


def test_missing_numbers_are_the_mean_and_flagged():
    encoder = TableEncoder().fit(pd.DataFrame({"a": [1, 3, None], "b": [0, 3, 6], "c": [7, None, 7]}))
    found = features(encoder, pd.DataFrame({"a": [None, 5], "b": [None, 3], "c": [7, None]}))
    assert found.to_dict("list") == {"a": [0, 3], "a is missing": [1, 0], "b": [0, 0], "c is missing": [0, 1]}


def test_lists_are_spread_unscaled_and_missing_ones_filled():
    frame = column([[0, 255, 9], None, [10, 55, 9]])
    found = features(TableEncoder().fit(frame), frame)
    assert list(found) == ["c[0]", "c[1]", "c[2]", "c is missing"]
    assert_array_equal(found, [[0, 255, 9, 0], [5, 155, 9, 1], [10, 55, 9, 0]])


def test_dates_give_a_trend_and_the_cycles_that_vary():
    frame = column(pd.date_range("2023-01-01", periods=800))
    found = features(TableEncoder().fit(frame), frame)
    assert list(found) == ["c (time)", "c (year sin)", "c (year cos)", "c (week sin)", "c (week cos)"]
    assert_allclose(found["c (time)"], StandardScaler().fit_transform(np.arange(800)[:, None])[:, 0], atol=1e-6)
    assert_allclose(found["c (week sin)"][7:], found["c (week sin)"][:-7], atol=1e-6)
    assert_allclose(found["c (year cos)"][365:], found["c (year cos)"][:-365], atol=0.01)
