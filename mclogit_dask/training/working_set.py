"""A pass for the dual of a hinge: it finds the rows that a class's working set lacks."""

from dataclasses import dataclass

import numpy as np

from ..dataset.row_block import RowBlock
from ..kernels.arrays import aligned_zeros
from ..kernels.dual import add_violations
from ..kernels.losses import flip_positives
from ..kernels.rows import Rows, join_rows
from ..kernels.sampling import sample_binary
from ..kernels.threads import stop_if_cancelled, tiles
from ..objectives.collectors import room_for_pairs, row_draws
from ..objectives.passes import TILE_VALUES, Positives

ROW_BITS = 40


@dataclass
class Members:
    """(column, row) pairs, each with a copy of its row."""

    keys: np.ndarray  # column << ROW_BITS | row
    signed_weights: np.ndarray  # negative for a negative
    multipliers: np.ndarray
    X: Rows

    @staticmethod
    def of(block: RowBlock, rows: np.ndarray, columns: np.ndarray, sign: int) -> "Members":
        keys = (columns.astype(np.int64) << ROW_BITS) + rows + block.first_row
        return Members(keys, sign * block.sample_weight[rows], np.zeros(len(rows)), block.X[rows])

    @staticmethod
    def join(groups: list["Members"], going: np.ndarray) -> "Members":
        """In order, for these columns. Negatives of the first group stay only if they are support vectors."""
        keys, weights, multipliers = (
            np.concatenate([getattr(group, name) for group in groups])
            for name in ("keys", "signed_weights", "multipliers")
        )
        wanted = (weights > 0) | (multipliers > 0)
        wanted[len(groups[0].keys) :] |= weights[len(groups[0].keys) :] < 0
        kept = np.flatnonzero(wanted & np.isin(keys >> ROW_BITS, going, kind="table"))
        kept = kept[np.unique(keys[kept], return_index=True)[1]]
        return Members(keys[kept], weights[kept], multipliers[kept], join_rows([group.X for group in groups])[kept])


@dataclass(frozen=True)
class Search:
    weights: np.ndarray
    columns: np.ndarray  # the task's number for each column of the weights
    column_of: np.ndarray  # each class's column of the weights, or -1
    squared: bool
    wanted: np.ndarray  # violators per row
    phases: np.ndarray


@dataclass
class Found:
    losses: np.ndarray
    members: list[Members]

    def __iadd__(self, other: "Found") -> "Found":
        return Found(self.losses + other.losses, self.members + other.members)


def find_positives(blocks: list[RowBlock], column_of: np.ndarray) -> list[Members]:
    found = [Positives(block, column_of) for block in blocks]
    return [Members.of(block, own.rows, own.columns, 1) for block, own in zip(blocks, found, strict=True)]


def find_violators(blocks: list[RowBlock], search: Search) -> Found:
    """The losses, and negatives inside the margin: all of them if they are few, else the deeper the likelier."""
    W, width = search.weights, len(search.columns)
    sums, seen, members, tile_rows = np.zeros((3, width)), 0, [], TILE_VALUES // (width + 4) + 1
    buffer = aligned_zeros((tile_rows, width), W.dtype)
    out = room_for_pairs(buffer.size, W.dtype)
    for block in blocks:
        positives, found_rows, found_columns = Positives(block, search.column_of), [], []
        for rows in tiles(len(block), tile_rows):
            stop_if_cancelled()
            tile, (at, columns, first_row) = buffer[: rows.stop - rows.start], positives.among(rows)
            block.X.multiply(rows, W, tile)
            flip_positives(tile, at, columns, first_row)
            add_violations(tile, block.sample_weight[rows], search.squared, sums)
            tile[at - first_row, columns], seen = 0, seen + len(tile)
            wanted = search.wanted * seen
            thresholds = np.where(sums[2] > wanted, sums[1] / wanted, 1e-20).astype(W.dtype)
            count = sample_binary(tile, tile, row_draws(block, rows), search.phases, thresholds, np.zeros(width), out)
            found_rows.append(out.rows[:count] + first_row)
            found_columns.append(search.columns[out.classes[:count]])
        members.append(Members.of(block, np.concatenate(found_rows), np.concatenate(found_columns), -1))
    return Found(sums[0], members)
