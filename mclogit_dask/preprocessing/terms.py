"""Learn a vocabulary in bounded memory, and encode categories one-hot and text as TF-IDF."""

from collections.abc import Hashable
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse
from sklearn.utils.sparsefuncs_fast import inplace_csr_row_normalize_l2

from .tokens import Tokeniser
from .values import family


@dataclass(frozen=True)
class TermStatistics:
    """In how many rows each term occurs, for at most `capacity` terms (a Misra-Gries summary).

    With more distinct terms than that it is no longer `exact`, but still holds every term whose count is
    over `floor`. Neither `exact` nor `floor` depends on how the rows were split, so a recount of the terms
    held gives the same vocabulary for every split.
    """

    terms: pa.Array
    counts: np.ndarray
    capacity: int
    n_rows: int
    total: int
    exact: bool = True

    @classmethod
    def of(
        cls, tokeniser: Tokeniser, capacity: int, values: pa.Array, only: pa.Array | None = None
    ) -> "TermStatistics":
        matrix, terms = tokeniser.count(values)
        counts = np.bincount(matrix.indices, minlength=len(terms))
        tally = cls(terms, counts, capacity, len(values), matrix.nnz)
        if only is not None:
            return tally._keep(pc.is_in(terms, only).to_numpy(zero_copy_only=False))
        return tally._bounded()

    def __add__(self, other: "TermStatistics") -> "TermStatistics":
        terms = pa.concat_arrays([self.terms, other.terms]).dictionary_encode()
        counts = np.bincount(terms.indices.to_numpy(), np.r_[self.counts, other.counts]).astype(np.int64)
        n_rows, total, exact = (self.n_rows + other.n_rows, self.total + other.total, self.exact and other.exact)
        return TermStatistics(terms.dictionary, counts, self.capacity, n_rows, total, exact)._bounded()

    @property
    def floor(self) -> int:
        return self.total // (self.capacity + 1)

    def _bounded(self) -> "TermStatistics":
        if len(self.terms) <= self.capacity:
            return self
        counts = self.counts - np.partition(self.counts, -self.capacity - 1)[-self.capacity - 1]
        return replace(self, counts=counts, exact=False)._keep(counts > 0)

    def _keep(self, chosen: np.ndarray) -> "TermStatistics":
        return replace(self, terms=self.terms.filter(chosen), counts=self.counts[chosen])


@dataclass(frozen=True)
class TermPart:
    """One feature per term of the sorted `vocabulary`: TF-IDF of unit length, or 0 and 1 if `idf` is None."""

    column: Hashable
    tokeniser: Tokeniser
    vocabulary: np.ndarray
    idf: np.ndarray | None

    @classmethod
    def learn(
        cls, column: Hashable, tokeniser: Tokeniser, tally: TermStatistics, min_df: int, max_features: int
    ) -> "TermPart":
        order = pc.sort_indices(tally.terms).to_numpy()
        order = order[tally.counts[order] >= min_df]
        chosen = order[np.sort(np.argsort(-tally.counts[order], kind="stable")[:max_features])]
        counts, idf = tally.counts[chosen], None
        if tokeniser.unit == "category":
            chosen = chosen[counts < tally.n_rows]
        else:
            idf = (np.log((1 + tally.n_rows) / (1 + counts)) + 1).astype(np.float32)
        return cls(column, tokeniser, tally.terms.take(chosen).to_numpy(zero_copy_only=False), idf)

    @property
    def width(self) -> int:
        return len(self.vocabulary)

    @property
    def filled(self) -> float:
        """How many of a row's features are not zero, roughly."""
        return 1

    def feature_names(self) -> list[str]:
        sign = {"category": "=", "word": ":", "char": "~"}[self.tokeniser.unit]
        return [f"{self.column}{sign}{term}" if term else f"{self.column} is missing" for term in self.vocabulary]

    def encode(self, values: pa.Array) -> sparse.csr_array:
        counts, terms = self.tokeniser.count(values)
        vocabulary = pa.array(self.vocabulary, pa.large_string())
        places = pc.index_in(terms, vocabulary)
        if self.idf is None and places.null_count:
            places = pc.coalesce(places, _find_loosely(terms, vocabulary, family(values) == "numeric"))
        known = places.is_valid().to_numpy(zero_copy_only=False)
        columns = places.drop_null().to_numpy()
        weights = np.ones(len(columns), np.float32) if self.idf is None else self.idf[columns]
        starts = np.r_[0, np.cumsum(known)].astype(np.int32)
        features = counts @ sparse.csr_array((weights, columns, starts), shape=(len(terms), self.width))
        features.sort_indices()
        if self.idf is None:
            features.data[:] = 1
        else:
            inplace_csr_row_normalize_l2(features)
        return features


def _find_loosely(values: pa.Array, categories: pa.Array, were_numbers: bool) -> pa.Array:
    """For each value, the place of the only category that it is another spelling of, or null."""
    values, categories = (pc.utf8_lower(pc.utf8_normalize(strings, "NFKD")) for strings in (values, categories))
    if were_numbers:  # a reader that took "007" for a number has lost the zeros
        categories = pc.replace_substring_regex(categories, r"^0+(\d)", r"\1")
    spellings, counts = categories.value_counts().flatten()
    unambiguous = pc.is_in(values, spellings.filter(pc.equal(counts, 1)))
    return pc.if_else(unambiguous, pc.index_in(values, categories), None)
