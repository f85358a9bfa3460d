"""The working sets of a hinge's dual, and the pass that finds the rows that they lack."""

from dataclasses import dataclass

import numpy as np

from ..dataset.row_block import RowBlock
from ..kernels.arrays import aligned_zeros
from ..kernels.dual import ViolationSums, add_violations
from ..kernels.losses import flip_positives
from ..kernels.rows import SparseRows
from ..kernels.sampling import sample_binary
from ..kernels.threads import stop_if_cancelled, tiles
from ..objectives.collectors import room_for_pairs, row_draws
from ..objectives.passes import TILE_VALUES, Positives

ROW_BITS = 40
KEEP_ALL = 1e-20  # As a threshold of sampling.


@dataclass
class Members:
    """(column, row) pairs, each with a copy of its row."""

    keys: np.ndarray  # column << ROW_BITS | row
    signed_weights: np.ndarray  # The row's sample weight, with a minus sign if it is a negative.
    multipliers: np.ndarray
    X: SparseRows

    @staticmethod
    def of(block: RowBlock, rows: np.ndarray, columns: np.ndarray, sign: int) -> Members:
        keys = (columns.astype(np.int64) << ROW_BITS) + rows + block.first_row
        return Members(keys, sign * block.sample_weight[rows], np.zeros(len(rows)), block.X[rows].as_sparse())

    @staticmethod
    def join(groups: list[Members], columns: np.ndarray) -> Members:
        """In order, for these columns. Negatives of the first group stay only if they are support vectors."""
        keys = np.concatenate([group.keys for group in groups])
        signed_weights = np.concatenate([group.signed_weights for group in groups])
        multipliers = np.concatenate([group.multipliers for group in groups])
        is_new = np.arange(len(keys)) >= len(groups[0].keys)
        is_wanted = (signed_weights > 0) | (multipliers > 0) | (is_new & (signed_weights < 0))
        wanted = np.flatnonzero(is_wanted & np.isin(keys >> ROW_BITS, columns, kind="table"))
        _, firsts = np.unique(keys[wanted], return_index=True)  # A row that is found again keeps its multiplier.
        kept = wanted[firsts]
        X = SparseRows.join([group.X for group in groups]) if len(groups) > 1 else groups[0].X
        return Members(keys[kept], signed_weights[kept], multipliers[kept], X[kept])

    @property
    def columns(self) -> np.ndarray:
        return self.keys >> ROW_BITS

    def starts_of(self, columns: np.ndarray) -> np.ndarray:
        """Where each column's members start, and where the last end."""
        return np.append(self.keys.searchsorted(columns << ROW_BITS), len(self.keys))


@dataclass(frozen=True)
class ViolationSearch:
    coef: np.ndarray  # (features, classes)
    columns: np.ndarray  # The subproblem's number for each of those classes.
    column_of: np.ndarray  # Each label's place among those classes, or -1.
    squared: bool
    wanted_per_row: np.ndarray  # How many violating rows to return for each class, as a share of all rows.
    phases: np.ndarray


@dataclass
class Violations:
    losses: np.ndarray  # Per class.
    members: list[Members]

    def __iadd__(self, other: Violations) -> Violations:
        return Violations(self.losses + other.losses, self.members + other.members)


def find_positives(blocks: list[RowBlock], column_of: np.ndarray) -> list[Members]:
    members = []
    for block in blocks:
        positives = Positives(block, column_of)
        members.append(Members.of(block, positives.rows, positives.columns, sign=1))
    return members


def find_violations(blocks: list[RowBlock], search: ViolationSearch) -> Violations:
    """The losses, and negatives inside the margin: all of them if they are few, and else the deeper the likelier."""
    finder = _ViolationFinder(search)
    members = [finder.search_block(block) for block in blocks]
    return Violations(finder.sums.losses, members)


class _ViolationFinder:
    def __init__(self, search: ViolationSearch) -> None:
        self.search = search
        n_classes = len(search.columns)
        self.sums = ViolationSums(*np.zeros((3, n_classes)))
        self.n_rows_seen = 0
        self.buffer = aligned_zeros((TILE_VALUES // (n_classes + 4) + 1, n_classes), search.coef.dtype)
        self.drawn = room_for_pairs(self.buffer.size, search.coef.dtype)

    def search_block(self, block: RowBlock) -> Members:
        positives = Positives(block, self.search.column_of)
        found_rows = []
        found_columns = []
        for rows in tiles(len(block), len(self.buffer)):
            stop_if_cancelled()
            count = self._sample(block, rows, self._negative_excesses(block, rows, positives))
            found_rows.append(self.drawn.rows[:count] + rows.start)
            found_columns.append(self.search.columns[self.drawn.classes[:count]])
        return Members.of(block, np.concatenate(found_rows), np.concatenate(found_columns), sign=-1)

    def _negative_excesses(self, block: RowBlock, rows: slice, positives: Positives) -> np.ndarray:
        """(rows, classes): by how much each negative exceeds its margin, weighted. All rows add to the sums."""
        tile = self.buffer[: rows.stop - rows.start]
        block.X.multiply(rows, self.search.coef, tile)
        here = positives.among(rows)
        flip_positives(tile, *here)
        add_violations(tile, block.sample_weight[rows], self.search.squared, self.sums)
        tile[here.rows - rows.start, here.columns] = 0  # Positives are members already.
        self.n_rows_seen += len(tile)
        return tile

    def _sample(self, block: RowBlock, rows: slice, excesses: np.ndarray) -> int:
        """Draw pairs into `drawn`, and return how many."""
        wanted = self.search.wanted_per_row * self.n_rows_seen
        thresholds = np.where(self.sums.counts > wanted, self.sums.excesses / wanted, KEEP_ALL).astype(excesses.dtype)
        unused_masses = np.zeros(len(thresholds))
        draws = row_draws(block, rows)
        return sample_binary(excesses, excesses, draws, self.search.phases, thresholds, unused_masses, self.drawn)
