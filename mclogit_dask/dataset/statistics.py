"""What the first pass learns: classes, counts and column moments."""

from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp

from ..execution.memory import Measured
from ..kernels.arrays import plain
from ..kernels.moments import csr_moments, dense_moments
from ..kernels.rows import as_rows
from ..kernels.threads import tiles
from .chunk import Part
from .row_sample import RowSample

TILE_VALUES = 2**16


@dataclass
class Summary(Measured):
    """Rows without weight count only in `lengths`, `stored` and `classes`."""

    lengths: dict[int, int]  # rows of each part
    stored: dict[int, int]  # values of each part
    sparse: bool
    multilabel: bool
    dtype: np.dtype
    classes: np.ndarray  # sorted
    class_counts: np.ndarray
    class_weights: np.ndarray
    count: int
    weight: float
    largest_weight: float
    mean: np.ndarray
    scatter: np.ndarray  # sums of squares about the mean
    filled: np.ndarray  # each sparse column's non-zeros
    sample: RowSample

    @property
    def n_rows(self) -> int:
        return sum(self.lengths.values())

    @property
    def variances(self) -> np.ndarray:
        return self.scatter / self.count

    @property
    def n_features(self) -> int:
        return len(self.mean)

    @property
    def stays_sparse(self) -> bool:
        """Sparse rows that are half full take no more memory when dense, and are far quicker so."""
        return self.sparse and 2 * sum(self.stored.values()) < self.n_rows * self.n_features

    def __iadd__(self, other: "Summary") -> "Summary":
        if other.n_features != self.n_features or other.sparse != self.sparse:
            raise ValueError("The chunks of X differ in their columns, or mix dense and sparse. Make them alike.")
        self.lengths |= other.lengths
        self.stored |= other.stored
        self.dtype = np.promote_types(self.dtype, other.dtype)
        # An empty chunk's labels may have any dtype.
        labels = [classes for classes in (self.classes, other.classes) if len(classes)] or [self.classes]
        self.classes, position = _sorted_unique(np.concatenate(labels))
        self.class_counts = np.bincount(position, np.concatenate([self.class_counts, other.class_counts]))
        self.class_weights = np.bincount(position, np.concatenate([self.class_weights, other.class_weights]))
        share = other.count / max(self.count + other.count, 1)
        with np.errstate(invalid="ignore", over="ignore"):
            shift = other.mean - self.mean
            self.scatter = self.scatter + other.scatter + shift**2 * self.count * share
            self.mean = self.mean + shift * share
        self.filled = self.filled + other.filled
        self.sample += other.sample
        self.count += other.count
        self.weight += other.weight
        self.largest_weight = max(self.largest_weight, other.largest_weight)
        return self


def summarise(parts: list[Part], _: None = None) -> Summary:
    total = _summarise_part(parts[0])
    for part in parts[1:]:
        total += _summarise_part(part)
    return total


def _summarise_part(part: Part) -> Summary:
    weights = part.row_weights()
    counted = (weights > 0).astype(np.float64)
    classes, position = _sorted_unique(part.classes)
    repeats = slice(None) if part.starts is None else np.arange(len(part)).repeat(np.diff(part.starts))
    totals = np.zeros((2, len(classes)))
    totals[:, position] = [np.bincount(part.labels, per_row[repeats], len(classes)) for per_row in (counted, weights)]
    sparse, count = sp.issparse(part.X), int(counted.sum())
    return Summary(
        {part.number: len(part)},
        {part.number: part.X.nnz if sparse else part.X.size},
        sparse,
        part.starts is not None,
        part.X.dtype if len(part) else np.dtype(np.float32),
        classes,
        totals[0],
        totals[1],
        count,
        weights.sum(),
        weights.max(initial=0),
        *_moments(part, counted, count),
        RowSample.of(part),
    )


def _moments(part: Part, counted: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each column's mean, scatter and, if it is sparse, non-zeros."""
    n, p = part.X.shape
    shift, sums, squares, filled = np.zeros((4, p))
    # Sums are taken about one of the rows. Then an offset costs no digits, and a constant has no scatter at all.
    with np.errstate(invalid="ignore", over="ignore"):
        if n and sp.issparse(part.X):
            shift += part.X[[counted.argmax()]].toarray()[0]
            csr_moments(*as_rows(part.X).arrays, counted, shift, of_nonzeros := np.zeros((p, 3)))
            filled += of_nonzeros[:, 2]
            sums += of_nonzeros[:, 0] - (count - filled) * shift
            squares += of_nonzeros[:, 1] + (count - filled) * shift**2
        elif n:
            shift += part.X[counted.argmax()]
            for rows in tiles(n, TILE_VALUES // p + 1):
                dense_moments(plain(part.X[rows]), counted[rows], sums, squares, shift)
        mean = sums / max(count, 1)
        return (shift + mean) * (count > 0), np.maximum(squares - sums * mean, 0), filled.copy()


def _sorted_unique(labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    try:
        return np.unique(labels, return_inverse=True)
    except TypeError as error:
        kinds = " and ".join(sorted({type(label).__name__ for label in labels}))
        raise ValueError(f"Unknown label type: y mixes {kinds}. Give all labels one type.") from error
