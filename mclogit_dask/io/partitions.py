"""A stored table converted part by part: at once if it is in memory, and lazily, with Dask, if not."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Protocol

import numpy as np
import pandas as pd
import scipy.sparse as sp

from .chunks import Part


class Converter(Protocol):
    """Turns some columns of a part into a frame, a series or a CSR matrix with as many rows."""

    @property
    def columns(self) -> list[str]: ...

    def __call__(self, part: Part) -> Any: ...


@dataclass(frozen=True)
class Partitions:
    """The rows of `parts` whose draw, a seeded hash of the row's number, lies in the range `draws`."""

    parts: list[Part]
    in_memory: bool
    draws: tuple[float, float] = (0, 1)
    seed: int = 0

    def __len__(self) -> int:
        if self.draws == (0, 1):
            return sum(map(len, self.parts))
        return sum(int(_chosen(part, self.draws, self.seed).sum()) for part in self.parts)

    def where(self, columns: list[str], condition: Callable[[Part], np.ndarray]) -> "Partitions":
        """Only the rows that meet `condition`. No converter sees the others, and all rows keep their numbers."""
        masks = self.map(columns, condition)
        parts = [part.keeping(mask) for part, mask in zip(self.parts, masks, strict=True) if mask.any()]
        return replace(self, parts=parts)

    def split(self, share: float, seed: int) -> tuple["Partitions", "Partitions"]:
        """Training rows and about `share` of held-out ones: the same however the table is partitioned."""
        return replace(self, draws=(share, 1), seed=seed), replace(self, draws=(0, share), seed=seed)

    def map(self, columns: list[str], function: Callable[[Part], Any]) -> list[Any]:
        """`function` of each whole part, for small results."""
        if self.in_memory:
            return [function(part.select(columns)) for part in self.parts]
        import dask

        task = dask.delayed(lambda part: function(part.select(columns)))
        return list(dask.compute(*(task(dask.delayed(part, traverse=False)) for part in self.parts)))

    def convert(self, converter: Converter) -> Any:
        load = _Loader(converter, self.draws, self.seed)
        if self.in_memory:
            blocks = [load(part) for part in self.parts]
            return sp.vstack(blocks, "csr") if sp.issparse(blocks[0]) else pd.concat(blocks, ignore_index=True)
        import dask

        meta = load(self.parts[0])[:0]
        blocks = [dask.delayed(load, traverse=False)(dask.delayed(part, traverse=False)) for part in self.parts]
        if sp.issparse(meta):
            import dask.array as da

            return da.concatenate([da.from_delayed(block, (np.nan, meta.shape[1]), meta=meta) for block in blocks])
        import dask.dataframe as dd

        with dask.config.set({"dataframe.convert-string": False}):
            return dd.from_map(load, self.parts, meta=meta, enforce_metadata=False)


@dataclass(frozen=True)
class _Loader:
    converter: Converter
    draws: tuple[float, float]
    seed: int

    def __call__(self, part: Part) -> Any:
        block = self.converter(part.select(self.converter.columns))
        return block if self.draws == (0, 1) else block[_chosen(part, self.draws, self.seed)]


def _chosen(part: Part, draws: tuple[float, float], seed: int) -> np.ndarray:
    numbers = (part.start + part.positions()).astype(np.uint64)
    draw = (pd.util.hash_array(numbers + np.random.SeedSequence(seed).generate_state(1, np.uint64)) >> 11) / 2**53
    return (draws[0] <= draw) & (draw < draws[1])
