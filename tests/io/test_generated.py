import doctest

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from mclogit_dask import make_classes
from mclogit_dask.io import generated


def test_the_example_in_the_docstring_runs():
    results = doctest.testmod(generated)
    assert results.attempted > 0 and results.failed == 0


@given(st.integers(1, 700), st.integers(1, 600), st.integers(30, 900))
def test_every_class_occurs_and_chunking_changes_nothing(n_rows, n_classes, chunks):
    X, y = make_classes(n_rows, 3, min(n_classes, n_rows))
    assert set(y) == set(range(min(n_classes, n_rows)))
    for lazy, expected in zip(make_classes(n_rows, 3, min(n_classes, n_rows), chunks), (X, y), strict=True):
        assert_array_equal(lazy.compute(), expected)


def test_columns_are_standardised_and_frequencies_fall_with_rank():
    X, y = make_classes(50_000, 8, 16)
    assert X.dtype == np.float32
    assert_allclose([X.mean(axis=0), X.std(axis=0) - 1], 0, atol=0.03)
    assert_allclose(np.bincount(y)[0] / np.bincount(y), np.sqrt(np.arange(1, 17)), rtol=0.1)
