"""Consecutive rows of one file, which know their place in it."""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import pyarrow as pa

from .formats.parquet import RowGroups


@dataclass(frozen=True)
class TableChunk:
    """Rows in memory or on disk.

    Attributes
    ----------
    start_in_source, start : how many rows come before these in their file, and in the whole table.
    skipped : the positions of rows that do not count, and which `select` leaves out.
    """

    stored: pa.Table | RowGroups
    source: str
    start_in_source: int = 0
    start: int = 0
    skipped: np.ndarray = field(default_factory=lambda: np.empty(0, np.int64))

    def __len__(self) -> int:
        return len(self.stored) - len(self.skipped)

    @cached_property
    def rows(self) -> pa.Table:
        """The rows that count, of a chunk that is in memory."""
        assert isinstance(self.stored, pa.Table)
        return self.stored.take(self.positions()) if len(self.skipped) else self.stored

    def select(self, columns: list[str]) -> TableChunk:
        """These columns, in memory."""
        return replace(self, stored=self.stored.select(columns))

    def keeping(self, mask: np.ndarray) -> TableChunk:
        """Without the rows where `mask`, which has a flag for each row that counts, is false."""
        return replace(self, skipped=np.union1d(self.skipped, self.positions()[~mask]))

    def positions(self) -> np.ndarray:
        """Where the rows that count are among those that are stored."""
        return np.delete(np.arange(len(self.stored)), self.skipped)

    def locate(self, position: int) -> str:
        """For a message: where the row at `position`, among those that count, is in its file."""
        rows_before = self.start_in_source + self.positions()[position]
        return f"row {rows_before + 1} of {self.source}"
