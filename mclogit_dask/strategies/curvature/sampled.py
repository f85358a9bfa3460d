"""Sampled curvature, as the solver sees it."""

from dataclasses import dataclass, replace

import numpy as np

from ...kernels.coordinate import sweep_columns
from ...kernels.pairs import merge_pairs
from ...kernels.rows import DenseRows, join_rows
from ...solvers.cg import conjugate_gradients
from ...solvers.contract import ActiveSet, Goal, Penalty, Problems, Sweep
from .dense import BlockStore, DenseSystem
from .pairs import Pairs, with_end
from .sparse import SparseSystem


@dataclass
class SampledCurvature:
    pairs: Pairs
    store: BlockStore

    def step(self, descent: np.ndarray, penalty: Penalty, damping: np.ndarray, goal: Goal) -> None:
        system: DenseSystem | SparseSystem
        if isinstance(self.pairs.X, DenseRows):
            system = DenseSystem(self.pairs, descent, penalty, damping, self.store)
        else:
            system = SparseSystem(self.pairs, descent, penalty, damping)
        system.scatter(conjugate_gradients(system, goal), descent)

    def sweeper(self, active: ActiveSet) -> Sweep:
        pairs, X = self.pairs, self.pairs.X
        starts, rows, values = pairs.by_column()
        by_column, totals = (rows, values, pairs.own(rows, values)), pairs.totals.astype(values.dtype)
        coupling = np.zeros_like(pairs.values), totals, np.zeros_like(totals)
        work = 0 if pairs.coupled else len(pairs) * X.stored / max(X.shape[0], 1) * 4  # coupled columns take turns

        def sweep(precision: float, negligible: np.ndarray) -> np.ndarray:
            gains = np.empty(len(negligible))

            def run(some: slice) -> None:
                sample = X.arrays, by_column, starts[with_end(some)], coupling
                moving = active.features, active.offsets[with_end(some)], X.shape[1], active.entries, active.tangled
                sweep_columns(*sample, *moving, precision, negligible[some], gains[some])

            pairs.over_columns(run, starts, work)
            return gains

        return sweep

    def keep(self, columns: np.ndarray, problems: Problems) -> "SampledCurvature":
        pairs = self.pairs.where(columns[self.pairs.columns])
        numbers = columns.cumsum(dtype=np.int32) - 1
        return replace(self, pairs=replace(pairs, columns=numbers.take(pairs.columns), problems=problems))

    def blend(self, share: np.ndarray, earlier: "SampledCurvature", earlier_share: np.ndarray) -> "SampledCurvature":
        new, old = self.pairs, earlier.pairs
        X, rows = new.X, new.rows
        if old.X is not X:  # each sample carries its own rows
            X, rows = join_rows([old.X, X]), rows + old.X.shape[0]
        merged = merge_pairs((rows, new.columns, new.values), share, (old.rows, old.columns, old.values), earlier_share)
        pairs = Pairs(X, *merged, new.problems, new.threads)  # type: ignore[call-arg,arg-type]
        if len(pairs) > (most := int(1.5 * len(new)) + 200 * len(share)):
            own = pairs.own(pairs.rows, pairs.values)
            pairs = pairs.where(own >= np.partition(own, -most)[-most])
        if X is not new.X:
            used, rows = np.unique(pairs.rows, return_inverse=True)
            pairs = replace(pairs, X=X[used], rows=rows.astype(np.int32))
        return replace(self, pairs=pairs)
