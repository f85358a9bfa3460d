"""A column is read alike whatever type it arrives in."""

import datetime
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from mclogit_dask import TableEncoder
from tests.preprocessing.support import column


@pytest.mark.parametrize(
    ("settings", "forms"),
    [
        ({}, [[1, 2], [1.0, 2.0], ["1", " 2.0"], pd.Categorical([1, 2]), [Decimal(1), Decimal(2)]]),
        ({}, [[True, False], [1, 0], ["True", "FALSE"], pd.array([True, False], "boolean")]),
        ({"categorical": "c"}, [[1, 10**12], [1.0, 1e12], ["1.0", "1000000000000"], pd.Categorical([1, 10**12])]),
        ({"categorical": "c"}, [[True, False], ["True", "FALSE"]]),
        ({"categorical": "c"}, [["007", "010"], [7, 10], [7.0, 10.0]]),
        ({}, [[["a b", "it's"], []], [str(["a b", "it's"]), "[]"], ['["a b","it\'s"]', None]]),
        ({}, [[[1, 2], None], [str(list(np.array([1.0, 2]))), "[]"]]),
        ({}, [[[1, 2], [3, 4]], ["[1, 2]", "[3. 4.]"], [np.array([1.0, 2]), np.array([3.0, 4])]]),
        (
            {},
            [
                pd.to_datetime(["2024-01-01", "2024-03-05"]),
                ["2024-01-01", "2024-03-05 01:00+01:00"],
                ["2024/1/1", "2024/03/05"],
                ["1 Jan 2024", "March 5, 2024 0:00"],
                [datetime.date(2024, 1, 1), datetime.date(2024, 3, 5)],
                pd.to_datetime(["2024-01-01", "2024-03-05"], utc=True).tz_convert("Asia/Tokyo").as_unit("ns"),
            ],
        ),
    ],
)
def test_a_column_may_change_type_after_fitting(settings, forms):
    encoder = TableEncoder(**settings).fit(column(forms[0]))
    for form in forms[1:]:
        assert_array_equal(encoder.transform(column(form)), encoder.transform(column(forms[0])))


@pytest.mark.parametrize(
    ("train", "test", "message"),
    [
        ([1, 2], ["3", "many"], "'many' is not a number"),
        ([[1, 2], [3, 4]], [[1, 2, 3]], "lists of 2 and of 3"),
        ([[1, 2], [3, 4]], [5], "5 is not a list"),
        (pd.to_datetime(["2024-01-01", "2024-03-05"]), ["03/04/2024"], "the day or the month first"),
        (pd.to_datetime(["2024-01-01", "2024-03-05"]), [45000], "not a date"),
    ],
)
def test_values_of_another_kind_are_refused_after_fitting(train, test, message):
    with pytest.raises(ValueError, match=message):
        TableEncoder().fit(column(train)).transform(column(test))
