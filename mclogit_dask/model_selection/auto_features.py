"""Richer features for text, which the automatic choice tries one after another."""

from collections.abc import Collection, Iterator
from dataclasses import replace

import pandas as pd

from ..preprocessing import TableEncoder
from ..preprocessing.frames import Frame
from ..preprocessing.tokens import Tokeniser
from ..preprocessing.values import to_arrow
from .auto_costs import Size

SAMPLED_ROWS = 300
# Each option with its values, of which only the first that fits in memory is tried.
ADDITIONS = {"char_ngrams": (5, 4, 3), "word_ngrams": (2,)}


class TextSample:
    """A few rows of the text columns, from which the size of other features is foreseen without making them."""

    def __init__(self, table: Frame, encoder: TableEncoder, n_rows: int) -> None:
        columns = [column for column, kind in encoder.kinds_.items() if kind == "text"]
        self.rows = _sample(table[columns]) if columns else pd.DataFrame()
        self.n_rows = n_rows

    def additions(self, fixed: Collection[str]) -> Iterator[str]:
        """The encoder's options that are worth changing."""
        return (name for name in ADDITIONS if name not in fixed and not self.rows.empty)

    def richest_that_fits(self, name: str, size: Size) -> int | None:
        """The value of an option that adds most to features of this size, within memory."""
        for longest in ADDITIONS[name]:
            added = Tokeniser(name.removesuffix("_ngrams"), shortest=2, longest=longest)
            if replace(size, n_values=size.n_values + self._n_values(added)).has_room_for_rows:
                return longest
        return None

    def _n_values(self, tokeniser: Tokeniser) -> float:
        in_sample = sum(tokeniser.count(to_arrow(column)).counts.nnz for _, column in self.rows.items())
        return in_sample * self.n_rows / len(self.rows)


def _sample(table: Frame) -> pd.DataFrame:
    if isinstance(table, pd.DataFrame):
        return _evenly(table, SAMPLED_ROWS)
    # Rows may be sorted by class or by source, so every partition has its say.
    return table.map_partitions(_evenly, SAMPLED_ROWS // table.npartitions + 1, meta=table._meta).compute()


def _evenly(rows: pd.DataFrame, n_wanted: int) -> pd.DataFrame:
    return rows.iloc[:: len(rows) // n_wanted + 1]
