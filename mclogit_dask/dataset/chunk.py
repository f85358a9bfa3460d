"""A run of the user's rows, validated but otherwise as given."""

import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp
from sklearn.exceptions import DataConversionWarning
from sklearn.utils import check_array

from ..execution.memory import Measured
from .row_block import slice_labels
from .sparse_input import checked_csr

FLOATS = {np.dtype(np.float32), np.dtype(np.float64)}


class LengthError(ValueError):
    """X, y and the weights differ in length."""


@dataclass
class Chunk(Measured):
    number: int
    X: Any  # a float array in any layout, or CSR
    classes: np.ndarray  # the labels that occur here
    labels: np.ndarray  # int32 positions in `classes`
    starts: np.ndarray | None  # as in `RowBlock`
    sample_weight: np.ndarray | None

    def __len__(self) -> int:
        return self.X.shape[0]

    def row_weights(self) -> np.ndarray:
        return np.ones(len(self)) if self.sample_weight is None else self.sample_weight

    def positions_in(self, classes: np.ndarray) -> np.ndarray:
        """Each row's position among a model's `classes`, or -1 for a label that the model never saw."""
        if self.starts is not None:
            raise ValueError("y is a 0/1 matrix, but the model was fitted on one label per row. Pass labels.")
        if len(self) and isinstance(classes[0], str) != isinstance(self.classes[0], str):
            raise ValueError(
                f"y has labels such as {self.classes.tolist()[0]!r}, but the model's are like {classes.tolist()[0]!r}. "
                "Give them the same type."
            )
        return pd.Index(classes, dtype=object).get_indexer(pd.Index(self.classes, dtype=object))[self.labels]

    def indicators(self, classes: np.ndarray) -> np.ndarray:
        """The labels as a boolean matrix (rows, classes)."""
        if self.starts is None:
            return self.positions_in(classes)[:, None] == np.arange(len(classes))
        if len(self.classes) != len(classes):
            raise ValueError(
                f"y has {len(self.classes)} columns, but the model has {len(classes)} labels. Pass one each."
            )
        marks = np.zeros((len(self), len(classes)), bool)
        marks[np.arange(len(self)).repeat(np.diff(self.starts)), self.labels] = True
        return marks

    def rows(self, rows: slice, number: int = 0) -> "Chunk":
        """A view of consecutive rows."""
        if sp.issparse(X := self.X):
            stored = slice(X.indptr[rows.start], X.indptr[rows.stop])
            indptr = X.indptr[rows.start : rows.stop + 1] - stored.start
            X = sp.csr_array((X.data[stored], X.indices[stored], indptr), shape=(len(indptr) - 1, X.shape[1]))
        else:
            X = X[rows]
        weights = None if self.sample_weight is None else self.sample_weight[rows]
        return Chunk(number, X, self.classes, *slice_labels(self.labels, self.starts, rows), weights)


def read_chunk(number: int, X: Any, y: Any, sample_weight: Any, allow_empty: bool = True) -> Chunk:
    X = as_matrix(X, allow_empty)
    classes, labels, starts = _read_labels(y)
    _require_length("y", len(labels) if starts is None else len(starts) - 1, X.shape[0])
    return Chunk(number, X, classes, labels, starts, _read_weights(sample_weight, X.shape[0]))


def as_matrix(X: Any, allow_empty: bool = True) -> Any:
    """Any table in memory as a float32 or float64 array, or as CSR. NaN is found later, where it is cheap."""
    if hasattr(X, "column_names"):  # an Arrow table
        X = X.to_pandas()
    if sp.issparse(X):
        X = checked_csr(X, "X")
    if isinstance(X, pd.DataFrame) and set(X.dtypes.to_numpy()) <= FLOATS:
        X = X.to_numpy()
    is_matrix = type(X) is np.ndarray or sp.issparse(X)
    if is_matrix and X.ndim == 2 and X.size and X.dtype in FLOATS:
        return X  # `check_array` takes longer than a small prediction
    if isinstance(X, pd.DataFrame):
        for column, dtype in X.dtypes.items():
            if (
                dtype.kind not in "biuf"
                and pd.to_numeric(X[column].astype(object), errors="coerce").count() < X[column].count()
            ):
                raise ValueError(
                    f"Column {column!r} of X holds {dtype} values that are not numbers. "
                    "Encode the table first, for example with TableEncoder."
                )
    floats = [np.float64, np.float32]
    return check_array(
        X,
        accept_sparse="csr",
        dtype=floats,
        ensure_all_finite=False,
        ensure_min_samples=int(not allow_empty),
        input_name="X",
    )


def as_labels(classes: np.ndarray) -> list[Any]:
    """Classes as the Python values that a user would name them by. `tolist` turns nanosecond times into numbers."""
    return (pd.Index(classes) if classes.dtype.name.endswith("[ns]") else classes).tolist()


def column_names(X: Any) -> np.ndarray | None:
    """A table's column names, if they are all text."""
    names = getattr(X, "column_names", None) or list(getattr(X, "columns", ()))
    return np.array(names, object) if names and all(isinstance(name, str) for name in names) else None


def not_finite(column: int, names: np.ndarray | None) -> ValueError:
    name = column if names is None else repr(names[column])
    return ValueError(
        f"Column {name} of X contains NaN, infinity or a value too large to square. "
        "Drop or fill those values, for example with TableEncoder."
    )


def _read_labels(y: Any) -> tuple[np.ndarray, np.ndarray, np.ndarray | None]:
    if sp.issparse(y):
        y = checked_csr(y, "y")
    elif not isinstance(y, pd.Series | pd.Index | pd.Categorical):
        # NumPy would turn the NaN in a list of strings into the text "nan".
        y = np.array(y, object) if isinstance(y, list | tuple) and pd.isna(list(y)).any() else np.asarray(y)
    if y.ndim == 2 and y.shape[1] > 1:
        return _read_indicators(y)
    if y.ndim == 2:
        message = "A column-vector y was passed when a 1d array was expected. Use y.ravel()."
        warnings.warn(message, DataConversionWarning, stacklevel=2)
        y = (y.toarray() if sp.issparse(y) else y).ravel()
    if y.ndim != 1:
        raise ValueError(f"y should be a 1d array of labels, but has shape {y.shape}.")
    try:
        labels, classes = pd.factorize(y)
    except TypeError as error:
        raise ValueError(
            f"Unknown label type ({error}). For several labels per row, pass a 0/1 matrix as y."
        ) from error
    if (labels < 0).any():
        raise ValueError("Input y contains NaN or another missing label. Drop those rows, or label them.")
    classes = np.asarray(classes, y.dtype if isinstance(y, np.ndarray) else None)
    numbers = classes.astype(float) if pd.api.types.infer_dtype(classes) == "floating" else np.empty(0)
    if len(odd := numbers[(numbers != np.floor(numbers)) | np.isinf(numbers)]):
        raise ValueError(
            f"Unknown label type: y is continuous or holds infinity (it has the value {odd[0]}). "
            "Pass class labels: whole numbers or text."
        )
    return classes, labels.astype(np.int32), None


def _read_indicators(y: Any) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    numeric = y.dtype.kind in "biuf"
    if numeric:
        y = sp.csr_array(y, copy=True)
        y.sum_duplicates()
        y.eliminate_zeros()
    if not numeric or (y.data != 1).any():
        raise ValueError(
            f"Unknown label type: y has {y.shape[1]} columns but is not a 0/1 matrix. "
            "Pass one label per row, or a column of zeros and ones per label."
        )
    return np.arange(y.shape[1]), y.indices.astype(np.int32), y.indptr.astype(np.int64)


def _read_weights(sample_weight: Any, n_rows: int) -> np.ndarray | None:
    if sample_weight is None:
        return None
    weights = np.asarray(sample_weight, np.float64)
    if weights.ndim > 1:
        raise ValueError(f"sample_weight has shape {weights.shape}. Pass a 1D array with one weight per row.")
    weights = np.full(n_rows, weights) if weights.ndim == 0 else weights
    _require_length("sample_weight", len(weights), n_rows)
    if len(bad := weights[~(weights >= 0) | np.isinf(weights)]):
        raise ValueError(
            f"Negative values, NaN and infinity are not allowed in sample_weight, which holds {bad[0]}. "
            "Give such rows the weight zero, or drop them."
        )
    return weights


def _require_length(name: str, length: int, n_rows: int) -> None:
    if length != n_rows:
        raise LengthError(
            f"Found inconsistent numbers of samples: X has {n_rows} rows but {name} has {length}. "
            "Pass one value per row."
        )
