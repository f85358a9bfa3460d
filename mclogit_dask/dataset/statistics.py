"""What the first pass over the input learns: its size, its classes and the moments of its columns."""

from dataclasses import dataclass
from itertools import accumulate

import numpy as np
import scipy.sparse as sp

from ..execution.memory import Measured
from .chunk import Chunk
from .class_statistics import ClassStatistics
from .column_moments import ColumnMoments
from .labels import sorted_unique
from .row_sample import RowSample

VALUES_BESIDE_X = 5  # A row block also keeps about this many numbers for each row: its label, weight and so on.
INDEX_BYTES = 4


@dataclass
class InputStatistics(Measured):
    chunk_rows: dict[int, int]  # By the chunk's number.
    chunk_values: dict[int, int]  # The values that each chunk stores.
    sparse: bool
    multilabel: bool
    dtype: np.dtype
    classes: np.ndarray  # Sorted, and with those whose rows have no weight.
    by_class: ClassStatistics
    largest_weight: float
    columns: ColumnMoments
    sample: RowSample

    @staticmethod
    def of(chunk: Chunk) -> InputStatistics:
        sample_weight = chunk.row_weights()
        return InputStatistics(
            chunk_rows={chunk.number: len(chunk)},
            chunk_values={chunk.number: chunk.X.size},
            sparse=sp.issparse(chunk.X),
            multilabel=chunk.multilabel,
            dtype=chunk.X.dtype if len(chunk) else np.dtype(np.float32),  # An empty chunk must not widen the rest.
            classes=chunk.classes,
            by_class=ClassStatistics.of(chunk.labels, chunk.starts, sample_weight, len(chunk.classes)),
            largest_weight=sample_weight.max(initial=0),
            columns=ColumnMoments.of(chunk.X, sample_weight > 0),
            sample=RowSample.of(chunk),
        )

    @property
    def n_rows(self) -> int:
        """With those that have no weight."""
        return sum(self.chunk_rows.values())

    @property
    def n_values(self) -> int:
        return sum(self.chunk_values.values())

    @property
    def n_features(self) -> int:
        return len(self.columns.mean)

    @property
    def n_classes(self) -> int:
        return len(self.classes)

    @property
    def stays_sparse(self) -> bool:
        """Sparse rows that are half full take no more memory when dense, and are far quicker so."""
        return self.sparse and 2 * self.n_values < self.n_rows * self.n_features

    def first_rows(self) -> dict[int, int]:
        """The number, in the whole input, of each chunk's first row."""
        numbers = sorted(self.chunk_rows)
        rows_before = accumulate((self.chunk_rows[number] for number in numbers), initial=0)
        return dict(zip(numbers, rows_before, strict=False))

    def block_values(self, intercept: bool) -> int:
        """About how many values of X the row blocks will store."""
        n_values = self.n_values if self.stays_sparse else self.n_rows * self.n_features
        return n_values + self.n_rows if intercept else n_values

    def block_bytes(self, dtype: np.dtype) -> dict[int, int]:
        """About what each chunk will take as row blocks. That also covers half-full rows that become dense."""
        value_bytes = dtype.itemsize + INDEX_BYTES if self.sparse else dtype.itemsize
        return {
            number: value_bytes * (self.chunk_values[number] + VALUES_BESIDE_X * n_rows)
            for number, n_rows in self.chunk_rows.items()
        }

    def __iadd__(self, other: InputStatistics) -> InputStatistics:
        if other.n_features != self.n_features or other.sparse != self.sparse:
            raise ValueError("The chunks of X differ in their columns, or mix dense and sparse. Make them alike.")
        self.chunk_rows |= other.chunk_rows
        self.chunk_values |= other.chunk_values
        self.dtype = np.promote_types(self.dtype, other.dtype)
        self._add_classes(other)
        self.largest_weight = max(self.largest_weight, other.largest_weight)
        self.columns += other.columns
        self.sample += other.sample
        return self

    def _add_classes(self, other: InputStatistics) -> None:
        if other.classes is self.classes:  # The chunks are views of one y.
            self.by_class += other.by_class
            return
        n_own = len(self.classes)
        # The labels of an empty chunk may have any dtype, so they are left out.
        both = [classes for classes in (self.classes, other.classes) if len(classes)] or [self.classes]
        self.classes, numbers = sorted_unique(np.concatenate(both))
        own = self.by_class.renumbered(numbers[:n_own], self.n_classes)
        self.by_class = own + other.by_class.renumbered(numbers[n_own:], self.n_classes)


def take_statistics(chunks: list[Chunk], _: None = None) -> InputStatistics:
    total = InputStatistics.of(chunks[0])
    for chunk in chunks[1:]:
        total += InputStatistics.of(chunk)
    return total
