"""Every value that a label, setting or fitted attribute can be comes back equal and of its type."""

import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays
from numpy.testing import assert_array_equal
from scipy import sparse

from mclogit_dask.persistence.values import Reader, Writer

LABELS = st.one_of(
    *(st.none(), st.booleans(), st.integers(), st.floats(), st.text(), st.binary(), st.uuids()),
    *(st.dates(), st.datetimes(), st.times(), st.decimals(allow_nan=False)),
)
VALUES = st.recursive(
    LABELS, lambda inner: st.lists(inner) | st.tuples(inner, inner) | st.dictionaries(LABELS, inner), max_leaves=6
)


def round_trip(value):
    writer = Writer()
    text = json.dumps(writer.describe(value), allow_nan=False)
    return Reader(writer.arrays).build(json.loads(text))


@settings(max_examples=100)
@given(VALUES)
def test_plain_values(value):
    assert repr(round_trip(value)).replace(", fold=1", "") == repr(value).replace(", fold=1", "")


@given(arrays.arrays(arrays.scalar_dtypes() | arrays.unicode_string_dtypes(), 1))
def test_numpy_scalars(array):
    assert repr(round_trip(array[0])) == repr(array[0])


@pytest.mark.parametrize(
    "value", [np.str_(""), pd.Timestamp("2024-01-01 10:00+01:00"), pd.Timedelta("1 day"), pd.Interval(0, 5), {1, "a"}]
)
def test_other_labels(value):
    assert (round_trip(value), type(round_trip(value))) == (value, type(value))


def test_an_array_of_tuples_keeps_its_shape():
    labels = np.fromiter([(1, "a"), (2, "b")], object)
    assert_array_equal(round_trip(labels), labels, strict=True)


def test_a_random_state_goes_on_where_it_was():
    random = np.random.RandomState(3)
    random.normal()
    assert round_trip(random).normal() == random.normal()


def test_a_shared_array_is_stored_once():
    writer = Writer()
    coef = np.ones(3)
    writer.describe([coef, {"again": coef}])
    assert len(writer.arrays) == 1


def test_a_sparse_index_out_of_range_is_refused():
    matrix = sparse.csr_array(np.eye(3))
    assert_array_equal(round_trip(matrix).toarray(), np.eye(3))
    matrix.indices[0] = 99
    with pytest.raises(ValueError, match="indices must be"):
        round_trip(matrix)
