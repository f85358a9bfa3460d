"""From chunks to row blocks. This makes a fit's one copy of X."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from ..execution.executor import Recipe
from ..kernels.hashing import row_draws
from ..kernels.threads import Threads, slices
from .basis import Basis
from .chunk import Chunk
from .labels import join_starts
from .matrices import Matrix
from .row_block import RowBlock
from .statistics import InputStatistics

# Every row has this much leverage, however short it is. The rest of the mean of 1 goes by its squared length.
LEAST_LEVERAGE = 0.3
FULL_ENOUGH = 0.6  # A block is closed at this share of its intended size, since the next cut might double it.


class Cuts(NamedTuple):
    """The rows that go into one block."""

    first_row: int  # In the whole input.
    rows: list[slice]  # One run from each of the block's chunks.


@dataclass(frozen=True)
class BlockMaker:
    basis: Basis
    dtype: np.dtype
    classes: np.ndarray

    def make(self, chunks: list[Chunk], first_row: int, threads: Threads) -> RowBlock:
        """One block of all the rows of these consecutive chunks."""
        matrices = [_zero_where_weightless(chunk) for chunk in chunks]
        X, squared_lengths = self.basis.rewrite(matrices, self.dtype, threads)
        leverage = LEAST_LEVERAGE + (1 - LEAST_LEVERAGE) * squared_lengths / self.basis.mean_squares.sum()
        draws = np.empty(len(leverage), self.dtype)
        row_draws(first_row, 0, draws)
        sample_weight = np.concatenate([chunk.row_weights() for chunk in chunks])
        # A weight must not be rounded to zero, since the statistics have counted its row.
        np.maximum(sample_weight, np.finfo(self.dtype).tiny, out=sample_weight, where=sample_weight > 0)
        return RowBlock(
            X=X,
            labels=np.concatenate([chunk.labels_among(self.classes) for chunk in chunks]),
            starts=join_starts([chunk.starts for chunk in chunks]),
            sample_weight=sample_weight.astype(self.dtype, copy=False),
            leverage=leverage.astype(self.dtype),
            draws=draws,
            first_row=first_row,
        )


def make_block(chunks: list[Chunk], maker: BlockMaker, cuts: Cuts) -> RowBlock:
    views = [chunk.view(rows) for chunk, rows in zip(chunks, cuts.rows, strict=True)]
    return maker.make(views, cuts.first_row, Threads())


def block_recipes(statistics: InputStatistics, dtype: np.dtype, n_blocks: int) -> list[Recipe]:
    """Merge small chunks and cut large ones into about `n_blocks` blocks of consecutive rows."""
    chunk_bytes = statistics.block_bytes(dtype)
    intended_bytes = sum(chunk_bytes.values()) / n_blocks
    recipes: list[Recipe] = []
    filled_bytes = np.inf  # Of the last block. There is none yet, so the first cut starts one.
    for number, first_row in statistics.first_rows().items():
        n_rows = statistics.chunk_rows[number]
        if not n_rows:
            continue
        for rows in slices(n_rows, round(chunk_bytes[number] / intended_bytes)):
            if filled_bytes >= FULL_ENOUGH * intended_bytes:
                inputs: list[int] = []
                cuts = Cuts(first_row + rows.start, [])
                recipes.append(Recipe(inputs, cuts))
                filled_bytes = 0
            inputs.append(number)
            cuts.rows.append(rows)
            filled_bytes += chunk_bytes[number] * (rows.stop - rows.start) / n_rows
    return recipes


def _zero_where_weightless(chunk: Chunk) -> Matrix:
    """The basis takes no account of rows without weight, so their values could overflow in it."""
    if chunk.sample_weight is None or chunk.sample_weight.all():
        return chunk.X
    has_weight = (chunk.sample_weight > 0).astype(chunk.X.dtype)
    return sp.diags_array(has_weight, format="csr") @ chunk.X
