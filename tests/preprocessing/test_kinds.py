"""How the kind of a column is recognised."""

import datetime
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest

from mclogit_dask import TableEncoder
from tests.preprocessing.support import N, column, cycle, features, kind_of


@pytest.mark.parametrize(
    ("name", "values", "kind"),
    [
        ("c", range(N), "numeric"),
        ("c", cycle(True, False), "numeric"),
        ("c", cycle(True, False, None), "numeric"),
        ("c", cycle("TRUE", "false"), "numeric"),
        ("c", pd.array(cycle(1, 2, None), "Int64"), "numeric"),
        ("c", pd.Series(cycle(1, 2, None), dtype=object), "numeric"),
        ("c", pd.arrays.SparseArray(cycle(0.0, 1.5)), "numeric"),
        ("c", cycle(Decimal("1.10"), Decimal("2.25")), "numeric"),
        ("c", cycle("1.5", " 2", "-3e2"), "numeric"),
        ("c", cycle("31", "45", "?"), "numeric"),
        ("c", pd.to_timedelta(cycle(1, 2, None), "D"), "numeric"),
        ("c", cycle(datetime.time(9), datetime.time(17, 30), None), "numeric"),
        ("c", cycle("10001", "94110"), "categorical"),
        ("c", cycle("007", "7", "NA"), "categorical"),
        ("c", cycle("red", "green", None), "categorical"),
        ("c", cycle("New York", "Los Angeles"), "categorical"),
        ("c", cycle("a", 1, 2.5), "categorical"),
        ("c", cycle(b"a", b"b"), "categorical"),
        ("c", pd.Categorical(cycle(1, 2)), "categorical"),
        ("c", pd.cut(range(N), 3), "categorical"),
        ("c", pd.PeriodIndex(cycle("2024Q1", "2024Q2"), freq="Q"), "categorical"),
        ("c", cycle(["a", "b"], [], None, ["b"]), "categorical"),
        ("c", cycle("['a', 'b']", "[]", "['b']"), "categorical"),
        ("store_id", cycle(11, 12, 13), "categorical"),
        ("c", [f"nurse grade {i}" for i in range(N)], "text"),
        ("c", [f"name{'x' * i}" for i in range(N)], "text"),
        ("c", cycle([1, 2], [3, 4], None), "list"),
        ("c", cycle(np.ones(3), np.zeros(3)), "list"),
        ("c", cycle("[1.5, 2]", "[ 3. -4.]"), "list"),
        ("c", pd.date_range("2024-01-01", periods=N, tz="Asia/Tokyo"), "date"),
        ("c", cycle(datetime.date(2024, 1, 1), datetime.date(1500, 5, 5), None), "date"),
        ("c", cycle("2024-01-31", "2024-02-01T10:00:00Z", "NA"), "date"),
        ("c", cycle("2024/01/31", "01-FEB-2024"), "date"),
        ("c", [f"N{i}-A" for i in range(N)], "ignored"),
        ("userId", range(N), "ignored"),
        ("Unnamed: 0", range(N), "ignored"),
        ("paid", range(N), "numeric"),
        ("c", cycle(0.1), "ignored"),
        ("c", cycle("same"), "ignored"),
        ("c", cycle(None), "ignored"),
        ("c", cycle(np.nan), "ignored"),
        ("c", cycle([], None), "ignored"),
    ],
)
def test_kinds_come_from_type_and_content(name, values, kind):
    frame = column(values, name).assign(x=np.arange(N))
    encoder = TableEncoder().fit(frame)
    assert encoder.kinds_ == {name: kind, "x": "numeric"}
    assert np.isfinite(features(encoder, frame)).all(axis=None)
    assert features(encoder, frame[:0]).shape[0] == 0
    assert np.isfinite(features(encoder, frame.assign(**{name: np.nan}))).all(axis=None)


def test_names_override_the_guess():
    frame = pd.DataFrame({"a": [1, 2, 3], "b": ["red", "red", "blue"], "c": [1.0, 2, 4]})
    encoder = TableEncoder(text=["b"], categorical="a", ignore=("c",)).fit(frame)
    assert encoder.kinds_ == {"a": "categorical", "b": "text", "c": "ignored"}
    assert list(encoder.get_feature_names_out()) == ["a=1", "a=2", "a=3", "b:blue", "b:red"]


@pytest.mark.parametrize(
    "cells",
    [
        ["007", "12", "13"],
        ["2024-01-31"],
        ["31.01.2024"],
        ["red", "1"],
        [None],
        ["N21", "N22"],
        ["1st", "2nd", "3rd"],
        ["3G", "4G", "5G"],
        ["1.1", "1.2", "2.1", "2.1.1"],
        ["10.100.100.101", "10.100.100.102", "10.100.100.9"],
    ],
)
def test_codes_dates_and_words_are_not_numbers(cells):
    assert kind_of(cells) != "numeric"


@pytest.mark.parametrize("cells", [["1.2.10", "1.3.11"], ["11-1011", "29-1141"], ["45/67/2020", "50/60/2021"]])
def test_versions_and_codes_are_not_dates(cells):
    assert kind_of(cells) is None


@pytest.mark.parametrize(
    ("values", "name", "kind", "message"),
    [
        ([f"A{i}-7" for i in range(30)], "c", "ignored", "'c' is left out.*identifiers"),
        (["1", "2", "3", "4+"] * 5, "c", "categorical", r"mostly numbers.*'4\+'"),
        ([*map(str, range(20)), "x1", "x2", "x3"], "c", "ignored", r"mostly numbers, but is left out.*'x\d'"),
        (list(range(20)), "Unnamed: 3", "ignored", "has no name"),
    ],
)
def test_a_column_is_not_dropped_or_retyped_in_silence(values, name, kind, message):
    frame = pd.DataFrame({name: values, "x": np.arange(len(values))})
    with pytest.warns(UserWarning, match=message):
        assert TableEncoder().fit(frame).kinds_[name] == kind
