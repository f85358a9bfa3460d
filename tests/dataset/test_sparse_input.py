"""A sparse matrix with bad indices is refused wherever it comes in. Reading it could crash the process."""

from functools import cache

import dask
import dask.array as da
import numpy as np
import pytest
import scipy.sparse as sp
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MaxAbsScaler

import mclogit_dask as mcl

X, y = mcl.make_classes(30, 4, 3)
INDICATORS = np.eye(3)[y]
FAR = 10**8

# For each fault: the format, the array to edit, the place and the value.
EDITS = {
    "past the width": ("csr", "indices", 1, FAR),
    "negative": ("csr", "indices", 1, -1),
    "indptr falls": ("csr", "indptr", 1, FAR),
    "indptr starts below zero": ("csr", "indptr", 0, -FAR),
    "indptr ends past the data": ("csr", "indptr", -1, FAR),
    "indptr ends in zero": ("csr", "indptr", -1, 0),
    "csc row": ("csc", "indices", 1, FAR),
    "csc indptr": ("csc", "indptr", 1, FAR),
    "bsr": ("bsr", "indptr", -1, FAR),
    "coo row": ("coo", "row", 1, FAR),
    "coo column": ("coo", "col", 1, -1),
    "lil lists": ("lil", "data", 1, [1.0] * 1000),
}


def edited(values, layout, name, place, value):
    matrix = sp.csr_array(values).asformat(layout)
    getattr(matrix, name)[place] = value
    return matrix


def broken(values):
    """A matrix for each fault."""
    yield from (edited(values, *edit) for edit in EDITS.values())
    width = values.shape[1]
    yield edited(values, "csr", "indices", 1, width)
    lists = sp.lil_array(values)
    lists.rows[0][-1] = width
    yield lists
    short = sp.csr_array(values)
    short.data = short.data[:-1]
    yield short
    wrapping = sp.csr_array(values)
    wrapping.indices = wrapping.indices.astype(np.int64) + 2**32  # As 32-bit numbers they would look right.
    yield wrapping
    diagonals = sp.dia_array(values)
    diagonals.data = diagonals.data[:1]
    yield diagonals


def lazily(matrix, repeats=1):
    chunk = da.from_delayed(dask.delayed(matrix, name="matrix", traverse=False), matrix.shape, meta=sp.csr_array(X[:0]))
    return da.concatenate([chunk] * repeats)


def scaled_softmax():
    return make_pipeline(MaxAbsScaler(), mcl.SoftmaxClassifier())


@cache
def fitted(estimator=mcl.SoftmaxClassifier):
    return estimator().fit(X, y)


ENTRIES = {
    "fit": lambda rows: mcl.SoftmaxClassifier().fit(rows, y),
    "path": lambda rows: mcl.RegularizationPathCV(mcl.OvRClassifier()).fit(rows, y),
    "compare": lambda rows: mcl.compare(X, y, rows, y),
    "predict": lambda rows: fitted().predict(rows),
    "top k in a tree": lambda rows: fitted(mcl.HierarchicalClassifier).predict_top_k(rows),
    "score": lambda rows: fitted().score(rows, y),
    "support": lambda rows: fitted(mcl.OvRClassifier).support(rows, y),
    "calibrate": lambda rows: mcl.calibrate(fitted(), rows, y),
    "evaluate": lambda rows: mcl.evaluate(fitted(), rows, y),
    "evaluate theirs": lambda rows: mcl.evaluate(fitted(LogisticRegression), rows, y),
    "evaluate a pipeline": lambda rows: mcl.evaluate(fitted(scaled_softmax), rows, y),
    "lazy fit": lambda rows: mcl.SoftmaxClassifier().fit(lazily(rows), y),
    "lazy predict": lambda rows: fitted().predict(lazily(rows)).compute(),
}


@pytest.mark.parametrize("entry", ENTRIES)
def test_rows(entry):
    for matrix in broken(X):
        with pytest.raises(ValueError, match="X is not a valid sparse matrix"):
            ENTRIES[entry](matrix)


def test_chunks_are_checked_before_they_are_joined():
    rows = lazily(edited(X, *EDITS["csc indptr"]), repeats=100)
    with pytest.raises(ValueError, match="not a valid sparse matrix"):
        mcl.SoftmaxClassifier().fit(rows, np.tile(y, 100))


def test_workers_refuse_the_rows_and_live(client):
    workers = client.nthreads()
    with pytest.raises(ValueError, match="not a valid sparse matrix"):
        mcl.SoftmaxClassifier().fit(lazily(edited(X, *EDITS["past the width"])), y)
    assert client.nthreads() == workers


@pytest.mark.parametrize("rows", [X, da.from_array(X, (10, -1))], ids=["in memory", "lazy"])
def test_labels(rows):
    for matrix in broken(INDICATORS):
        for labels in (matrix, lazily(matrix)):
            with pytest.raises(ValueError, match="not a valid sparse matrix"):
                mcl.OvRClassifier().fit(rows, labels)


def test_given_coefficients():
    for matrix in broken(X[:3]):
        with pytest.raises(ValueError, match="coef is not a valid sparse matrix"):
            mcl.SoftmaxClassifier.from_coefficients(matrix, np.zeros(3), range(3))


@pytest.mark.parametrize("estimator", [mcl.SoftmaxClassifier, mcl.OvRClassifier, mcl.HierarchicalClassifier])
def test_assigned_coefficients(estimator):
    model = estimator(warm_start=True).fit(X, y)
    coef, expected = model.coef_, model.predict(X)
    model.coef_ = sp.csc_array(coef)
    np.testing.assert_array_equal(model.predict(X), expected)
    for model.coef_ in [*broken(coef), coef[:, :-1], coef[:-1]]:
        for use in (model.predict, lambda rows: model.fit(rows, y)):
            with pytest.raises(ValueError, match=r"coef_ (is not a valid sparse matrix|has shape)"):
                use(sp.csr_array(X))
    model.coef_, model.intercept_ = coef[:-1], model.intercept_[:-1]
    with pytest.raises(ValueError, match="coef_ has shape"):
        model.predict(X)


@pytest.mark.parametrize("layout", ["csr", "csc", "bsr", "coo", "lil", "dok", "dia"])
@pytest.mark.parametrize("kind", ["array", "matrix"])
def test_valid_matrices_of_every_format_are_read(layout, kind):
    model = fitted()
    rows = getattr(sp, f"{layout}_{kind}")(X)
    np.testing.assert_allclose(model.predict_proba(rows), model.predict_proba(X), atol=1e-5)


def test_spare_room_after_the_last_row_is_neither_read_nor_removed():
    rows = sp.csr_array(X)
    rows.indices = np.append(rows.indices, np.int32(FAR))
    rows.data = np.append(rows.data, rows.data[0])
    model = mcl.SoftmaxClassifier().fit(lazily(rows), y)
    assert model.objective_ == pytest.approx(fitted().objective_, rel=1e-4)
    assert rows.indices[-1] == FAR
