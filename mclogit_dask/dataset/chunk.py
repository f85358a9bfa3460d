"""A piece of the user's input: consecutive rows, validated but otherwise as they were given."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import scipy.sparse as sp

from ..execution.memory import Measured
from .labels import concatenated_ranges, slice_labels
from .matrices import Matrix, view_of_rows


@dataclass
class Chunk(Measured):
    number: int  # Its place among the chunks of the input.
    X: Matrix
    classes: np.ndarray  # Sorted, and at least those that occur here.
    labels: np.ndarray  # Positions in `classes`.
    starts: np.ndarray | None  # Of each row's labels, as the module `labels` explains.
    sample_weight: np.ndarray | None

    def __len__(self) -> int:
        return self.X.shape[0]

    @property
    def multilabel(self) -> bool:
        return self.starts is not None

    def row_weights(self) -> np.ndarray:
        """The sample weights, or ones if there are none."""
        return np.ones(len(self)) if self.sample_weight is None else self.sample_weight

    def label_starts(self) -> np.ndarray:
        return np.arange(len(self) + 1) if self.starts is None else self.starts

    def labels_among(self, all_classes: np.ndarray) -> np.ndarray:
        """The labels as positions among the sorted classes of the whole input."""
        if all_classes is self.classes:
            return self.labels
        return np.searchsorted(all_classes, self.classes).astype(np.int32)[self.labels]

    def require_like_model(self, multilabel: bool) -> None:
        if self.multilabel and not multilabel:
            raise ValueError("y is a 0/1 matrix, but the model was fitted on one label per row. Pass labels.")
        if multilabel and not self.multilabel:
            raise ValueError("y has one label per row, but the model was fitted on a 0/1 matrix. Pass such a matrix.")

    def positions_in(self, model_classes: np.ndarray) -> np.ndarray:
        """Each row's position among a model's classes, or -1 for a label that the model never saw."""
        self.require_like_model(multilabel=False)
        if len(self) and isinstance(model_classes[0], str) != isinstance(self.classes[0], str):
            raise ValueError(
                f"y has labels such as {self.classes[:1].tolist()[0]!r}, but the model's are like "
                f"{model_classes[:1].tolist()[0]!r}. Give them the same type."
            )
        positions = pd.Index(model_classes, dtype=object).get_indexer(pd.Index(self.classes, dtype=object))
        return positions[self.labels]

    def indicators(self, model_classes: np.ndarray) -> sp.csr_array:
        """The labels that a model knows, as a boolean matrix (rows, classes)."""
        shape = len(self), len(model_classes)
        if not self.multilabel:
            positions = self.positions_in(model_classes)
            rows = np.flatnonzero(positions >= 0)
            return sp.csr_array((np.ones(len(rows), bool), (rows, positions[rows])), shape)
        if len(self.classes) != len(model_classes):
            raise ValueError(
                f"y has {len(self.classes)} columns, but the model has {len(model_classes)} labels. Pass one each."
            )
        return sp.csr_array((np.ones(len(self.labels), bool), self.labels, self.starts), shape)

    def view(self, rows: slice, number: int = 0) -> Chunk:
        """Consecutive rows, without a copy."""
        labels, starts = slice_labels(self.labels, self.starts, rows)
        sample_weight = None if self.sample_weight is None else self.sample_weight[rows]
        return Chunk(number, view_of_rows(self.X, rows), self.classes, labels, starts, sample_weight)

    def take(self, rows: np.ndarray) -> Chunk:
        """A copy of the rows with these numbers."""
        if self.starts is None:
            labels = self.labels[rows]
            starts = None
        else:
            counts = self.starts[rows + 1] - self.starts[rows]
            labels = self.labels[concatenated_ranges(self.starts[rows], counts)]
            starts = np.append(0, counts.cumsum())
        return Chunk(0, self.X[rows], self.classes, labels, starts, self.row_weights()[rows])
