"""Applying a model to the rows of a Dask collection, lazily."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from dask.delayed import Delayed

from ..dataset.dask_input import in_row_chunks, is_frame
from ..execution.shipping import Shipped, ship


def map_rows(function: Callable[[Any], np.ndarray], X: Any, example: np.ndarray, columns: Any = None) -> Any:
    """`function` of each chunk. `example` is its result for no rows. A frame's result keeps its index."""
    shipped = ship(function)
    if is_frame(X):
        meta = _with_index(example, X._meta.index, columns)
        return X.map_partitions(_apply_to_frame, shipped, columns, meta=meta, enforce_metadata=False)
    return _map_array(shipped, in_row_chunks(X), example)


def _map_array(shipped: Delayed, X: Any, example: np.ndarray) -> Any:
    from dask.array import blockwise

    # With `map_blocks`, SciPy would read a sparse chunk before its indices have been checked, to drop an axis.
    axes = "i" if example.ndim == 1 else "ik"
    new_axes = {} if example.ndim == 1 else {"k": example.shape[1]}
    return blockwise(_apply, axes, X, "ij", shipped, None, new_axes=new_axes, meta=example, align_arrays=False)


def _apply(chunks: list[Any], shipped: Shipped) -> np.ndarray:
    (chunk,) = chunks
    return shipped.function(chunk)


def _apply_to_frame(frame: pd.DataFrame, shipped: Shipped, columns: Any) -> Any:
    return _with_index(shipped.function(frame), frame.index, columns)


def _with_index(values: np.ndarray, index: pd.Index, columns: Any) -> Any:
    # Left to infer a dtype, pandas would turn None into NaN, and choose differently for an empty partition.
    dtype = object if values.dtype.kind in "OUS" else None
    if values.ndim == 1:
        return pd.Series(values, index, dtype, name="prediction")
    return pd.DataFrame(values, index, columns, dtype)
