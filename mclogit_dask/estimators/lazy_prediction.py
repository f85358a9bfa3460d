"""Applying a model to the rows of a Dask collection, lazily."""

from collections.abc import Callable, Hashable, Sequence
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp
from dask.delayed import Delayed

from ..dataset.dask_arrays import LazyArray, with_whole_rows
from ..dataset.dask_input import Input, is_frame
from ..execution.shipping import Shipped, ship

type ColumnNames = Sequence[Hashable] | np.ndarray | pd.Index | None


def map_rows(
    function: Callable[[Input], np.ndarray], X: Input, example: np.ndarray, columns: ColumnNames = None
) -> Any:
    """`function` of each chunk of the lazy X, as a Dask array for an array, and a frame or series for a frame.

    `example` is the function's result for no rows, of shape (0,) or (0, n_columns). A frame's result keeps its
    index, and has the given `columns`. A sparse result is always an array.
    """
    if is_frame(X) and sp.issparse(example):
        X = X.to_dask_array()
    shipped = ship(function)
    if is_frame(X):
        meta = _with_index(example, X._meta.index, columns)
        return X.map_partitions(_apply_to_frame, shipped, columns, meta=meta, enforce_metadata=False)
    return _map_array(shipped, with_whole_rows(X), example)


def _map_array(shipped: Delayed, X: LazyArray, example: np.ndarray) -> LazyArray:
    from dask.array import blockwise

    # With `map_blocks`, SciPy would read a sparse chunk before its indices have been checked, to drop an axis.
    # The axes are i for rows, j for features and k for the result's columns.
    if example.ndim == 1:
        axes = "i"
        new_axes = {}
    else:
        axes = "ik"
        new_axes = {"k": example.shape[1]}
    return blockwise(_apply, axes, X, "ij", shipped, None, new_axes=new_axes, meta=example, align_arrays=False)


def _apply(chunks: list[Input], shipped: Shipped) -> np.ndarray:
    # Dask passes a list of the chunks along the axis that is dropped. Rows are whole, so there is only one.
    (chunk,) = chunks
    return shipped.function(chunk)


def _apply_to_frame(frame: pd.DataFrame, shipped: Shipped, columns: ColumnNames) -> pd.Series | pd.DataFrame:
    return _with_index(shipped.function(frame), frame.index, columns)


def _with_index(values: np.ndarray, index: pd.Index, columns: ColumnNames) -> pd.Series | pd.DataFrame:
    # Left to infer a dtype, pandas would turn None into NaN, and choose differently for an empty partition.
    dtype = object if values.dtype.kind in "OUS" else None
    if values.ndim == 1:
        return pd.Series(values, index, dtype, name="prediction")
    return pd.DataFrame(values, index, columns, dtype)
