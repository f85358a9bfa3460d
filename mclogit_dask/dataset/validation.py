"""What the user may pass in memory as X and sample_weight. A new type of X is accepted in `as_matrix`."""

from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp
from sklearn.utils import check_array

from .chunk import Chunk
from .labels import read_targets
from .matrices import Matrix
from .polars_input import refuse_lazy_polars
from .sparse_input import checked_csr

FLOATS = {np.dtype(np.float32), np.dtype(np.float64)}


class LengthError(ValueError):
    """X, y and sample_weight differ in length."""


def read_chunk(number: int, X: Any, y: Any, sample_weight: Any, allow_empty: bool = True) -> Chunk:
    matrix = as_matrix(X, allow_empty)
    n_rows = matrix.shape[0]
    targets = read_targets(y)
    _require_length("y", targets.n_rows, n_rows)
    sample_weight = _read_sample_weight(sample_weight, n_rows)
    return Chunk(number, matrix, targets.classes, targets.labels, targets.starts, sample_weight)


def as_matrix(X: Any, allow_empty: bool = True) -> Matrix:
    """Any table in memory as a float32 or float64 array, or as CSR. NaN is found later, where it is cheap."""
    refuse_lazy_polars(X, "X")
    if sp.issparse(X):
        X = checked_csr(X, "X")
    elif hasattr(X, "to_pandas"):  # An Arrow table, or a polars frame, whose float32 `check_array` would widen.
        X = X.to_pandas()
    if isinstance(X, pd.DataFrame):
        X = _as_numbers(X)
    is_matrix = type(X) is np.ndarray or sp.issparse(X)
    if is_matrix and X.ndim == 2 and all(X.shape) and X.dtype in FLOATS:
        return X  # `check_array` takes longer than a small prediction.
    return check_array(
        X,
        accept_sparse="csr",
        dtype=[np.float64, np.float32],
        ensure_all_finite=False,
        ensure_min_samples=0 if allow_empty else 1,
        input_name="X",
    )


def column_names(X: Any) -> np.ndarray | None:
    """A table's column names, if they are all text."""
    refuse_lazy_polars(X, "X")
    names = getattr(X, "column_names", None) or list(getattr(X, "columns", ()))
    if names and all(isinstance(name, str) for name in names):
        return np.array(names, object)
    return None


def name_column(column: int, names: np.ndarray | None) -> str:
    """How a message refers to a column of X."""
    return f"Column {column if names is None else repr(names[column])} of X"


def not_finite(column: int, names: np.ndarray | None) -> ValueError:
    return ValueError(
        f"{name_column(column, names)} contains NaN, infinity or a value too large to square. "
        "Drop or fill those values, for example with TableEncoder."
    )


def _as_numbers(frame: pd.DataFrame) -> pd.DataFrame | np.ndarray:
    """A frame of floats as an array, and any other as it is, once it is known to hold only numbers."""
    if set(frame.dtypes.to_numpy()) <= FLOATS:
        return frame.to_numpy()
    for column, dtype in frame.dtypes.items():
        if dtype.kind in "biuf":
            continue
        numbers = pd.to_numeric(frame[column].astype(object), errors="coerce")
        if numbers.count() < frame[column].count():
            raise ValueError(
                f"Column {column!r} of X holds {dtype} values that are not numbers. "
                "Encode the table first, for example with TableEncoder."
            )
    return frame


def _read_sample_weight(given: Any, n_rows: int) -> np.ndarray | None:
    if given is None:
        return None
    refuse_lazy_polars(given, "sample_weight")
    sample_weight = np.asarray(given, np.float64)
    if sample_weight.ndim > 1:
        raise ValueError(f"sample_weight has shape {sample_weight.shape}. Pass a 1D array with one weight per row.")
    if sample_weight.ndim == 0:
        sample_weight = np.full(n_rows, sample_weight)
    _require_length("sample_weight", len(sample_weight), n_rows)
    invalid = sample_weight[(sample_weight < 0) | ~np.isfinite(sample_weight)]
    if len(invalid):
        raise ValueError(
            f"Negative values, NaN and infinity are not allowed in sample_weight, which holds {invalid[0]}. "
            "Give such rows the weight zero, or drop them."
        )
    return sample_weight


def _require_length(name: str, length: int, n_rows: int) -> None:
    if length != n_rows:
        raise LengthError(
            f"Found inconsistent numbers of samples: X has {n_rows} rows but {name} has {length}. "
            "Pass one value per row."
        )
