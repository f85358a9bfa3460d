"""Reading a sparse model by feature, which is what a row of X asks of it."""

import weakref
from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.sparse as sp

from .csr import Csr, entries
from .jit import borrowing_kernel

_kept: dict[int, tuple[tuple[object, ...], Any]] = {}  # By the id of a matrix, for as long as that lives.


def kept_index[T](matrix: sp.sparray, make: Callable[[], T], *sources: object) -> T:
    """The index that `make` gives. It is made at a model's first prediction, since it takes far longer than a row.

    It is made again once the matrix has other arrays, as when SciPy changes its pattern, or `sources` are others.
    """
    sources = (matrix.data, *sources)
    if id(matrix) not in _kept:
        weakref.finalize(matrix, _kept.pop, id(matrix), None)
    made_from, index = _kept.get(id(matrix), ((), None))
    if list(map(id, made_from)) != list(map(id, sources)):
        index = make()
        _kept[id(matrix)] = sources, index
    return index


def places_by_feature(coef: sp.csr_array) -> Csr:
    """For each feature, the classes that have a coefficient for it, and as `data` the places of those in `coef.data`.

    The index holds no values, so it stays right if the user changes them in place.
    """
    places = np.arange(len(coef.data), dtype=np.uint32 if coef.nnz < 2**32 else np.uint64)
    by_feature = sp.csr_array((places, coef.indices, coef.indptr), shape=coef.shape).tocsc()
    return Csr(by_feature.indptr.astype(np.int64), by_feature.indices.astype(np.int32, copy=False), by_feature.data)


@borrowing_kernel
def add_csr_times_indexed(X: Csr, index: Csr, values: np.ndarray, out: np.ndarray) -> None:
    """out += X @ coef.T, given the `places_by_feature` of coef and its `values`."""
    for row in range(len(out)):
        for at in entries(X, row):
            x = X.data[at]
            for entry in entries(index, X.indices[at]):
                out[row, np.uint32(index.indices[entry])] += x * values[index.data[entry]]
