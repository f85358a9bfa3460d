"""The way of the input into a fit: validate its chunks, take statistics, choose a basis, and make row blocks."""

from functools import cached_property
from typing import Any

import numpy as np
import scipy.sparse as sp

from ..execution.executor import Collection, Executor
from ..execution.local import LocalCollection
from .basis import Basis
from .block_making import BlockMaker, block_recipes, make_block
from .dask_input import is_lazy
from .dataset import Dataset, Layout
from .dense_basis import DenseBasis
from .fingerprint import fingerprint
from .label_warning import warn_of_identifiers
from .reading import LabelledRows, read_and_sum
from .row_block import RowBlock
from .sparse_basis import SparseBasis, heavy_columns
from .statistics import InputStatistics, take_statistics
from .validation import column_names, name_column, not_finite
from .whitening import Whitener


class ValidatedInput:
    """The input after one validating pass. Several fits can share it, and the row blocks that it makes."""

    statistics: InputStatistics

    def __init__(self, executor: Executor, X: Any, y: Any, sample_weight: Any = None) -> None:
        self.executor = executor
        self.feature_names = column_names(X)
        self.chunks, self.statistics = read_and_sum(executor, LabelledRows(X, y, sample_weight), take_statistics, None)
        self.has_sparse_labels = self.statistics.multilabel and sp.issparse(getattr(y, "_meta", y))
        on_workers = executor.remote and is_lazy(X)
        self.is_local = not (on_workers or self.chunks.streamed)  # Whether this process holds all the chunks.
        self._datasets: dict[Layout, Dataset] = {}
        self._check_statistics()
        warn_of_identifiers(self.statistics)

    @cached_property
    def fingerprint(self) -> str:
        """Identifies the rows, labels and sample weights, in their order, however they are chunked."""
        return fingerprint(self.chunks, self.statistics)

    def dataset(self, layout: Layout) -> Dataset:
        """The rows as blocks in this layout."""
        if layout not in self._datasets:
            basis = self._choose_basis(layout)
            blocks = self._make_blocks(layout, basis)
            self._datasets[layout] = Dataset.of(self.executor, blocks, layout, basis, self.statistics)
        return self._datasets[layout]

    def release(self) -> None:
        """Let go of the chunks. No new layout can be made afterwards."""
        self.chunks.release()

    def _check_statistics(self) -> None:
        columns = self.statistics.columns
        if not self.statistics.n_rows:
            raise ValueError("X has 0 samples. Pass at least one row of each of two classes.")
        is_finite = np.isfinite(columns.scatter + columns.mean)
        if not is_finite.all():
            raise not_finite(int(is_finite.argmin()), self.feature_names)
        if not columns.count:
            raise ValueError("Every sample weight is zero. Give weight to rows of at least two classes.")

    def _choose_basis(self, layout: Layout) -> Basis:
        if not self.statistics.stays_sparse:
            return self._dense_basis(layout, None)
        heavy = heavy_columns(self.statistics.columns, layout.gathers_full_columns)
        return SparseBasis.of(self.statistics.columns, heavy, self._dense_basis(layout, heavy))

    def _dense_basis(self, layout: Layout, columns: np.ndarray | None) -> DenseBasis:
        """The basis of these columns, or of all."""
        moments = self.statistics.columns
        chosen = slice(None) if columns is None else columns
        sample = self.statistics.sample.dense(columns)
        standard = DenseBasis.standardising(moments.mean[chosen], moments.variances[chosen], sample, layout.intercept)
        if not (layout.whiten and standard.scale.any()):
            return standard
        whitener = Whitener(self.chunks, columns, moments.count, standard, self.executor.threads.count)
        basis = whitener.whitened(layout.dtype, layout.tamed)
        lost = whitener.column_lost_to_rounding(basis)
        if lost is not None:
            column = name_column(lost if columns is None else columns[lost], self.feature_names)
            raise ValueError(
                f"{column} and another have the same huge values in some rows, beside which rounding erases "
                'their ordinary ones. If those mean "missing", fill them in and mark them in a column of their own.'
            )
        return basis

    def _make_blocks(self, layout: Layout, basis: Basis) -> Collection[RowBlock]:
        maker = BlockMaker(basis, layout.dtype, self.statistics.classes)
        if not layout.contiguous:
            return self.chunks.derive(make_block, maker, block_recipes(self.statistics, layout.dtype, layout.n_blocks))
        threads = self.executor.threads
        chunks = [chunk for chunk in self.chunks.gather() if len(chunk)]
        return LocalCollection([maker.make(chunks, 0, threads)], threads)
