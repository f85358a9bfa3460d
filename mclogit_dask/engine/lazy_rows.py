"""Applying a model to the rows of a Dask collection, lazily."""

from collections.abc import Callable
from typing import Any
from uuid import uuid4

import dask
import numpy as np
import pandas as pd

from .lazy import in_row_chunks, is_frame


def map_rows(function: Callable[[Any], np.ndarray], X: Any, example: np.ndarray, columns: Any = None) -> Any:
    """`function` of each chunk. `example` is its result for no rows. A frame's result keeps its index."""
    # One node of the graph, so that the model inside `function` is shipped once, not with every chunk.
    shipped = dask.delayed(_Shipped(function), name=f"mclogit-model-{uuid4().hex}", traverse=False)
    if is_frame(X):
        meta = _with_index(example, X._meta.index, columns)
        return X.map_partitions(_apply_to_frame, shipped, columns, meta=meta, enforce_metadata=False)
    X = in_row_chunks(X)
    shape = {"drop_axis": 1} if example.ndim == 1 else {"chunks": (X.chunks[0], example.shape[1:])}
    return X.map_blocks(_apply, shipped, meta=example, dtype=example.dtype, **shape)


class _Shipped:
    def __init__(self, function: Callable[[Any], np.ndarray]) -> None:
        self.function, self.token = function, uuid4().hex

    def __dask_tokenize__(self) -> str:  # or Dask would pickle and hash the whole model
        return self.token


def _apply(chunk: Any, shipped: _Shipped) -> np.ndarray:
    return shipped.function(chunk)


def _apply_to_frame(frame: pd.DataFrame, shipped: _Shipped, columns: Any) -> Any:
    return _with_index(shipped.function(frame), frame.index, columns)


def _with_index(values: np.ndarray, index: pd.Index, columns: Any) -> Any:
    # Left to infer a dtype, pandas would turn None into NaN, and choose differently for an empty partition.
    dtype = object if values.dtype.kind in "OUS" else None
    if values.ndim == 1:
        return pd.Series(values, index, dtype, name="prediction")
    return pd.DataFrame(values, index, columns, dtype)
