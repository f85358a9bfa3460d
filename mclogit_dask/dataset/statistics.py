"""What the first pass learns: classes, counts and column moments."""

from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp

from ..execution.memory import Measured
from ..kernels.arrays import plain
from ..kernels.moments import csr_moments, dense_moments
from ..kernels.rows import as_rows
from ..kernels.threads import tiles
from .chunk import Chunk
from .row_sample import RowSample

TILE_VALUES = 2**16


@dataclass
class InputStatistics(Measured):
    """Rows without weight count only in `lengths`, `stored` and `classes`."""

    lengths: dict[int, int]  # rows of each chunk
    stored: dict[int, int]  # values of each chunk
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

    def __iadd__(self, other: "InputStatistics") -> "InputStatistics":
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


def take_statistics(chunks: list[Chunk], _: None = None) -> InputStatistics:
    total = _summarise_part(chunks[0])
    for chunk in chunks[1:]:
        total += _summarise_part(chunk)
    return total


def _summarise_part(chunk: Chunk) -> InputStatistics:
    weights = chunk.row_weights()
    counted = (weights > 0).astype(np.float64)
    classes, position = _sorted_unique(chunk.classes)
    repeats = slice(None) if chunk.starts is None else np.arange(len(chunk)).repeat(np.diff(chunk.starts))
    class_statistics = np.zeros((2, len(classes)))
    class_statistics[:, position] = [
        np.bincount(chunk.labels, per_row[repeats], len(classes)) for per_row in (counted, weights)
    ]
    sparse, count = sp.issparse(chunk.X), int(counted.sum())
    return InputStatistics(
        {chunk.number: len(chunk)},
        {chunk.number: chunk.X.nnz if sparse else chunk.X.size},
        sparse,
        chunk.starts is not None,
        chunk.X.dtype if len(chunk) else np.dtype(np.float32),
        classes,
        class_statistics[0],
        class_statistics[1],
        count,
        weights.sum(),
        weights.max(initial=0),
        *_moments(chunk, counted, count),
        RowSample.of(chunk),
    )


def _moments(chunk: Chunk, counted: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each column's mean, scatter and, if it is sparse, non-zeros."""
    n, p = chunk.X.shape
    shift, sums, squares, filled = np.zeros((4, p))
    # PassSums are taken about one of the rows. Then an offset costs no digits, and a constant has no scatter at all.
    with np.errstate(invalid="ignore", over="ignore"):
        if n and sp.issparse(chunk.X):
            shift += chunk.X[[counted.argmax()]].toarray()[0]
            csr_moments(*as_rows(chunk.X).arrays, counted, shift, of_nonzeros := np.zeros((p, 3)))
            filled += of_nonzeros[:, 2]
            sums += of_nonzeros[:, 0] - (count - filled) * shift
            squares += of_nonzeros[:, 1] + (count - filled) * shift**2
        elif n:
            shift += chunk.X[counted.argmax()]
            for rows in tiles(n, TILE_VALUES // p + 1):
                dense_moments(plain(chunk.X[rows]), counted[rows], sums, squares, shift)
        mean = sums / max(count, 1)
        return (shift + mean) * (count > 0), np.maximum(squares - sums * mean, 0), filled.copy()


def _sorted_unique(labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    try:
        return np.unique(labels, return_inverse=True)
    except TypeError as error:
        kinds = " and ".join(sorted({type(label).__name__ for label in labels}))
        raise ValueError(f"Unknown label type: y mixes {kinds}. Give all labels one type.") from error
