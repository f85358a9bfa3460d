"""A stored table converted chunk by chunk: at once if it is in memory, and lazily, with Dask, if not."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Protocol

import numpy as np
import pandas as pd
import scipy.sparse as sp

from .chunks import TableChunk


class Converter(Protocol):
    """Turns some columns of a chunk into a frame, a series or a CSR matrix with as many rows."""

    @property
    def columns(self) -> list[str]: ...

    def __call__(self, chunk: TableChunk) -> Any: ...


@dataclass(frozen=True)
class StoredTable:
    """The rows of `chunks` whose draw, a seeded hash of the row's number, lies in the range `draws`."""

    chunks: list[TableChunk]
    in_memory: bool
    draws: tuple[float, float] = (0, 1)
    seed: int = 0

    def __len__(self) -> int:
        if self.draws == (0, 1):
            return sum(map(len, self.chunks))
        return sum(int(_chosen(chunk, self.draws, self.seed).sum()) for chunk in self.chunks)

    def where(self, columns: list[str], condition: Callable[[TableChunk], np.ndarray]) -> "StoredTable":
        """Only the rows that meet `condition`. No converter sees the others, and all rows keep their numbers."""
        masks = self.map(columns, condition)
        chunks = [chunk.keeping(mask) for chunk, mask in zip(self.chunks, masks, strict=True) if mask.any()]
        return replace(self, chunks=chunks)

    def split(self, share: float, seed: int) -> tuple["StoredTable", "StoredTable"]:
        """Training rows and about `share` of held-out ones: the same however the table is partitioned."""
        return replace(self, draws=(share, 1), seed=seed), replace(self, draws=(0, share), seed=seed)

    def map(self, columns: list[str], function: Callable[[TableChunk], Any]) -> list[Any]:
        """`function` of each whole chunk, for small results."""
        if self.in_memory:
            return [function(chunk.select(columns)) for chunk in self.chunks]
        import dask

        task = dask.delayed(lambda chunk: function(chunk.select(columns)))
        return list(dask.compute(*(task(dask.delayed(chunk, traverse=False)) for chunk in self.chunks)))

    def convert(self, converter: Converter) -> Any:
        load = _Loader(converter, self.draws, self.seed)
        if self.in_memory:
            blocks = [load(chunk) for chunk in self.chunks]
            return sp.vstack(blocks, "csr") if sp.issparse(blocks[0]) else pd.concat(blocks, ignore_index=True)
        import dask

        meta = load(self.chunks[0])[:0]
        blocks = [dask.delayed(load, traverse=False)(dask.delayed(chunk, traverse=False)) for chunk in self.chunks]
        if sp.issparse(meta):
            import dask.array as da

            return da.concatenate([da.from_delayed(block, (np.nan, meta.shape[1]), meta=meta) for block in blocks])
        import dask.dataframe as dd

        with dask.config.set({"dataframe.convert-string": False}):
            return dd.from_map(load, self.chunks, meta=meta, enforce_metadata=False)


@dataclass(frozen=True)
class _Loader:
    converter: Converter
    draws: tuple[float, float]
    seed: int

    def __call__(self, chunk: TableChunk) -> Any:
        block = self.converter(chunk.select(self.converter.columns))
        return block if self.draws == (0, 1) else block[_chosen(chunk, self.draws, self.seed)]


def _chosen(chunk: TableChunk, draws: tuple[float, float], seed: int) -> np.ndarray:
    numbers = (chunk.start + chunk.positions()).astype(np.uint64)
    draw = (pd.util.hash_array(numbers + np.random.SeedSequence(seed).generate_state(1, np.uint64)) >> 11) / 2**53
    return (draws[0] <= draw) & (draw < draws[1])
