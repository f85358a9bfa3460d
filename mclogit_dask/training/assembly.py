"""Putting a model together from the class shards that independent tasks return."""

from dataclasses import replace
from enum import Enum, auto
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from ..dataset.matrices import to_dense
from ..kernels.csr import Csr, append_to_columns, count_columns
from ..kernels.rows import SparseRows, as_sparse_rows
from ..kernels.threads import Threads, slices, tiles
from ..solvers.stopping import Status
from .class_shard import ClassShard, Coef, mean_passes
from .monitor import Monitor

TILE_VALUES = 150_000  # Of a dense model, which are put in order at a time. Scattered writes to all of it are slow.


class Storage(Enum):
    """How `coef_` is laid out. A flat model scores all classes at once, and a search only some edges."""

    DENSE_BY_FEATURE = auto()
    DENSE_BY_CLASS = auto()
    SPARSE_BY_FEATURE = auto()
    SPARSE_BY_CLASS = auto()


class Assembly:
    """Collects shards as they arrive, and saves each. It starts with those that the checkpoint has."""

    def __init__(self, shape: tuple[int, int], n_problems: int, storage: Storage, monitor: Monitor, noun: str) -> None:
        """`shape` is that of `coef_`, and `noun` is what the progress bar calls the problems."""
        self.shape = shape
        self.storage = storage
        self.monitor = monitor
        self.noun = noun
        self.dtype = monitor.plan.coef_dtype
        self.shards: list[ClassShard] = []
        self.is_done = np.zeros(n_problems, bool)
        self._n_done = 0
        self._objective = 0.0
        for arrays in monitor.checkpoint.load("shard"):
            if not self.is_done[arrays["problems"]].any():  # A run on other workers may have had other groups.
                self._insert(ClassShard.from_arrays(arrays, shape[1]))

    def add(self, shard: ClassShard) -> None:
        self.monitor.checkpoint.add("shard", shard.to_arrays)
        self._insert(shard)
        n_problems = len(self.is_done)
        words = f"{self._n_done} of {n_problems} {self.noun}"
        self.monitor.record(self._objective, shard.gaps.max(), self._n_done / n_problems, words)

    def _insert(self, shard: ClassShard) -> None:
        if self.storage in (Storage.SPARSE_BY_FEATURE, Storage.SPARSE_BY_CLASS):
            shard = replace(shard, coef=sp.csr_array(shard.coef))
        self.shards.append(shard)
        self.is_done[shard.problems] = True
        self._n_done += len(shard.problems)
        self._objective += shard.objectives.sum()

    def finish(self, threads: Threads) -> ClassShard:
        """The whole model. Classes that never arrived have zero coefficients, and their problems count as solved."""
        n_classes = self.shape[0]
        n_problems = len(self.is_done)
        model = ClassShard(
            classes=np.arange(n_classes),
            coef=self._join_coefficients(threads),
            intercept=np.zeros(n_classes, self.dtype),
            problems=np.arange(n_problems),
            objectives=np.zeros(n_problems),
            gaps=np.zeros(n_problems),
            iterations=np.zeros(n_problems, int),
            statuses=np.full(n_problems, Status.CONVERGED),
            passes=mean_passes(self.shards),
        )
        for shard in self.shards:
            model.intercept[shard.classes] = shard.intercept
            model.objectives[shard.problems] = shard.objectives
            model.gaps[shard.problems] = shard.gaps
            model.iterations[shard.problems] = shard.iterations
            model.statuses[shard.problems] = shard.statuses
        return model

    def _join_coefficients(self, threads: Threads) -> Coef:
        if self.storage is Storage.SPARSE_BY_FEATURE:
            return self._sparse_by_feature(threads)
        if self.storage is Storage.SPARSE_BY_CLASS:
            zeros = sp.csr_array((1, self.shape[1]), dtype=self.dtype)
            return sp.vstack([*(shard.coef for shard in self.shards), zeros], format="csr")[self._arrival_order()]
        if self.storage is Storage.DENSE_BY_FEATURE and all(type(shard.coef) is np.ndarray for shard in self.shards):
            return self._dense_by_feature(threads)
        coef = np.zeros(self.shape, self.dtype, order="C" if self.storage is Storage.DENSE_BY_CLASS else "F")
        for shard in self.shards:
            coef[shard.classes] = to_dense(shard.coef)
        return coef

    def _arrival_order(self) -> np.ndarray:
        """Each class's place among the classes of all shards, or one past the last if it never arrived."""
        arrived = np.concatenate([np.empty(0, int), *(shard.classes for shard in self.shards)])
        places = np.full(self.shape[0], len(arrived))
        places[arrived] = np.arange(len(arrived))
        return places

    def _dense_by_feature(self, threads: Threads) -> np.ndarray:
        n_classes, n_features = self.shape
        places = self._arrival_order()
        sources = [*(shard.coef.T for shard in self.shards), np.zeros((n_features, 1), self.dtype)]
        by_feature = np.empty((n_features, n_classes), self.dtype)
        all_tiles = tiles(n_features, TILE_VALUES // n_classes + 1)

        def fill(some: slice) -> None:
            for features in all_tiles[some]:
                side_by_side = np.hstack([source[features] for source in sources])
                side_by_side.take(places, axis=1, out=by_feature[features], mode="wrap")  # "raise" would buffer.

        threads.split(fill, len(all_tiles), by_feature.size)
        return by_feature.T

    def _sparse_by_feature(self, threads: Threads) -> sp.csc_array:
        """A transposition straight from the shards. SciPy's would first make two copies of a large model."""
        n_features = self.shape[1]
        runs = sorted((run for shard in self.shards for run in _runs_of(shard)), key=lambda run: run.first_class)
        n_entries = sum(run.coef.stored for run in runs)
        groups = [runs[some] for some in slices(len(runs), threads.worth(n_entries))]

        def count(group: list[_Run]) -> np.ndarray:
            counts = np.zeros(n_features, np.int64)
            for run in group:
                count_columns(run.coef.arrays, counts)
            return counts

        counts = np.array(threads.map(count, groups))  # (groups, features)
        indptr = np.append(0, counts.sum(axis=0).cumsum())
        first_places = indptr[:-1] + counts.cumsum(axis=0) - counts
        indices = np.empty(n_entries, np.int32)
        data = np.empty(n_entries, self.dtype)

        def fill(number: int) -> None:
            for run in groups[number]:
                append_to_columns(run.coef.arrays, run.first_class, Csr(first_places[number], indices, data))

        threads.map(fill, range(len(groups)))
        return SparseRows(indptr, indices, data, self.shape[0]).to_scipy().T


class _Run(NamedTuple):
    """The coefficients of consecutive classes."""

    first_class: int
    coef: SparseRows


def _runs_of(shard: ClassShard) -> list[_Run]:
    coef = as_sparse_rows(shard.coef)
    cuts = [0, *(np.flatnonzero(np.diff(shard.classes) != 1) + 1), len(shard.classes)]
    return [_Run(int(shard.classes[start]), coef[start:stop]) for start, stop in pairwise(cuts)]
