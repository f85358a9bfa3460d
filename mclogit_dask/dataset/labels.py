"""Reading y, and the form in which rows keep their labels.

`labels` holds int32 class numbers. With one label per row, `starts` is None. With any number of them, row i has
`labels[starts[i]:starts[i + 1]]`.
"""

import warnings
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import scipy.sparse as sp
from sklearn.exceptions import DataConversionWarning

from .polars_input import refuse_lazy_polars
from .sparse_input import Sparse, checked_csr

Label = Any  # Whatever the user calls a class: a number, text, a date and so on.


class Targets(NamedTuple):
    classes: np.ndarray  # The distinct labels, sorted.
    labels: np.ndarray  # Positions in `classes`.
    starts: np.ndarray | None

    @property
    def n_rows(self) -> int:
        return len(self.labels) if self.starts is None else len(self.starts) - 1


def read_targets(y: Any) -> Targets:
    """Validate one label per row, or a dense or sparse 0/1 matrix."""
    y = _as_array_like(y)
    if y.ndim == 2 and y.shape[1] > 1:
        return _read_indicators(y)
    if y.ndim == 2:
        message = "A column-vector y was passed when a 1d array was expected. Use y.ravel()."
        warnings.warn(message, DataConversionWarning, stacklevel=2)
        y = y.toarray().ravel() if sp.issparse(y) else y.ravel()
    if y.ndim != 1:
        raise ValueError(f"y should be a 1d array of labels, but has shape {y.shape}.")
    return _read_column(y)


def sorted_unique(labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The distinct labels in order, and each label's position among them."""
    try:
        return np.unique(labels, return_inverse=True)
    except TypeError as error:
        kinds = " and ".join(sorted({type(label).__name__ for label in labels}))
        raise ValueError(f"Unknown label type: y mixes {kinds}. Give all labels one type.") from error


def as_labels(classes: np.ndarray) -> list[Label]:
    """Classes as the Python values that a user would name them by."""
    if classes.dtype.name.endswith("[ns]"):  # NumPy's `tolist` would turn these times into numbers.
        return pd.Index(classes).tolist()
    return classes.tolist()


def slice_labels(labels: np.ndarray, starts: np.ndarray | None, rows: slice) -> tuple[np.ndarray, np.ndarray | None]:
    """The labels and starts of consecutive rows."""
    if starts is None:
        return labels[rows], None
    starts = starts[rows.start : rows.stop + 1]
    return labels[starts[0] : starts[-1]], starts - starts[0]


def join_starts(all_starts: list[np.ndarray | None]) -> np.ndarray | None:
    """The starts of several runs of rows, once their labels are concatenated."""
    counts = [np.diff(starts) for starts in all_starts if starts is not None]
    return np.concatenate([[0], *counts]).cumsum() if counts else None


def repeat_per_label(per_row: np.ndarray, starts: np.ndarray | None) -> np.ndarray:
    """Each row's value, once for each of its labels."""
    return per_row if starts is None else per_row.repeat(np.diff(starts))


def concatenated_ranges(starts: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """The numbers of each `range(start, start + length)` in turn."""
    offsets = lengths.cumsum() - lengths
    return np.arange(lengths.sum()) + (starts - offsets).repeat(lengths)


def _as_array_like(y: Any) -> Any:
    refuse_lazy_polars(y, "y")
    if sp.issparse(y):
        return checked_csr(y, "y")
    if isinstance(y, pd.Series | pd.Index | pd.Categorical):
        return y
    if isinstance(y, list | tuple) and pd.isna(list(y)).any():
        return np.array(y, object)  # NumPy would turn the NaN in a list of strings into the text "nan".
    return np.asarray(y)


def _read_column(y: np.ndarray | pd.Series | pd.Index | pd.Categorical) -> Targets:
    try:
        codes, distinct = pd.factorize(y)
    except TypeError as error:
        raise ValueError(
            f"Unknown label type ({error}). For several labels per row, pass a 0/1 matrix as y."
        ) from error
    if (codes < 0).any():
        raise ValueError("Input y contains NaN or another missing label. Drop those rows, or label them.")
    distinct = np.asarray(distinct, y.dtype if isinstance(y, np.ndarray) else None)
    _refuse_continuous(distinct)
    classes, positions = sorted_unique(distinct)
    return Targets(classes, positions.astype(np.int32)[codes], None)


def _refuse_continuous(classes: np.ndarray) -> None:
    if pd.api.types.infer_dtype(classes) != "floating":
        return
    numbers = classes.astype(float)
    not_whole = numbers[(numbers != np.floor(numbers)) | np.isinf(numbers)]
    if len(not_whole):
        raise ValueError(
            f"Unknown label type: y is continuous or holds infinity (it has the value {not_whole[0]}). "
            "Pass class labels: whole numbers or text."
        )


def _read_indicators(y: np.ndarray | Sparse) -> Targets:
    not_indicators = ValueError(
        f"Unknown label type: y has {y.shape[1]} columns but is not a 0/1 matrix. "
        "Pass one label per row, or a column of zeros and ones per label."
    )
    if y.dtype.kind not in "biuf":
        raise not_indicators
    marks = sp.csr_array(y, copy=True)
    marks.sum_duplicates()
    marks.eliminate_zeros()
    if (marks.data != 1).any():
        raise not_indicators
    return Targets(np.arange(y.shape[1]), marks.indices.astype(np.int32), marks.indptr.astype(np.int64))
