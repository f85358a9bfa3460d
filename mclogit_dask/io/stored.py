"""A stored table converted chunk by chunk: at once if it is in memory, and lazily, with Dask, if not."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, NamedTuple, Protocol

import numpy as np
import pandas as pd
import scipy.sparse as sp

from .chunks import TableChunk

if TYPE_CHECKING:
    import dask.array as da
    import dask.dataframe as dd

type ConvertedChunk = pd.DataFrame | pd.Series | sp.csr_matrix
type ConvertedTable = ConvertedChunk | dd.DataFrame | dd.Series | da.Array

# A float64 holds this many bits of a 64-bit hash exactly.
DRAW_BITS = 53


class Converter(Protocol):
    """Turns some columns of a chunk into a frame, a series or a CSR matrix with as many rows."""

    @property
    def columns(self) -> list[str]: ...

    def __call__(self, chunk: TableChunk) -> ConvertedChunk: ...


@dataclass(frozen=True)
class RandomShare:
    """The rows whose draw lies in [low, high). A draw is a seeded hash of the row's number, uniform in [0, 1)."""

    low: float
    high: float
    seed: int

    def mask(self, chunk: TableChunk) -> np.ndarray:
        """For each row of the chunk, whether it is in the share."""
        row_numbers = (chunk.start + chunk.positions()).astype(np.uint64)
        salt = np.random.SeedSequence(self.seed).generate_state(1, np.uint64)
        hashes = pd.util.hash_array(row_numbers + salt)
        draws = (hashes >> (64 - DRAW_BITS)) / 2**DRAW_BITS
        return (self.low <= draws) & (draws < self.high)


class TableSplit(NamedTuple):
    training: StoredTable
    held_out: StoredTable


@dataclass(frozen=True)
class StoredTable:
    """The rows of `chunks`, or a random `share` of them."""

    chunks: list[TableChunk]
    in_memory: bool
    share: RandomShare | None = None

    def __len__(self) -> int:
        if self.share is None:
            return sum(map(len, self.chunks))
        return sum(int(self.share.mask(chunk).sum()) for chunk in self.chunks)

    def where(self, columns: list[str], condition: Callable[[TableChunk], np.ndarray]) -> StoredTable:
        """Only the rows that meet `condition`. No converter sees the others, and all rows keep their numbers."""
        masks = self.map(columns, condition)
        chunks = [chunk.keeping(mask) for chunk, mask in zip(self.chunks, masks, strict=True) if mask.any()]
        return replace(self, chunks=chunks)

    def split(self, share: float, seed: int) -> TableSplit:
        """Hold out about `share` of the rows: the same ones however the table is chunked."""
        training = replace(self, share=RandomShare(low=share, high=1, seed=seed))
        held_out = replace(self, share=RandomShare(low=0, high=share, seed=seed))
        return TableSplit(training, held_out)

    def map[Result](self, columns: list[str], function: Callable[[TableChunk], Result]) -> list[Result]:
        """`function` of each whole chunk, whatever the `share`. The results should be small."""
        if self.in_memory:
            return [function(chunk.select(columns)) for chunk in self.chunks]
        import dask

        task = dask.delayed(lambda chunk: function(chunk.select(columns)))
        results = [task(dask.delayed(chunk, traverse=False)) for chunk in self.chunks]
        return list(dask.compute(*results))

    def convert(self, converter: Converter) -> ConvertedTable:
        """All chunks converted and joined; into a Dask collection, unless the table is in memory."""
        load = _ChunkLoader(converter, self.share)
        if not self.in_memory:
            return _convert_lazily(load, self.chunks)
        converted = [load(chunk) for chunk in self.chunks]
        if sp.issparse(converted[0]):
            return sp.vstack(converted, "csr")
        return pd.concat(converted, ignore_index=True)


@dataclass(frozen=True)
class _ChunkLoader:
    converter: Converter
    share: RandomShare | None

    def __call__(self, chunk: TableChunk) -> ConvertedChunk:
        converted = self.converter(chunk.select(self.converter.columns))
        return converted if self.share is None else converted[self.share.mask(chunk)]


def _convert_lazily(load: _ChunkLoader, chunks: list[TableChunk]) -> ConvertedTable:
    import dask

    # Dask learns the columns and their types from an example without rows.
    meta = load(chunks[0])[:0]
    if sp.issparse(meta):
        import dask.array as da

        task = dask.delayed(load, traverse=False)
        matrices = [task(dask.delayed(chunk, traverse=False)) for chunk in chunks]
        shape = (np.nan, meta.shape[1])
        return da.concatenate([da.from_delayed(matrix, shape, meta=meta) for matrix in matrices])
    import dask.dataframe as dd

    with dask.config.set({"dataframe.convert-string": False}):
        return dd.from_map(load, chunks, meta=meta, enforce_metadata=False)
