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

# What stands between the column and the term in a feature's name, for each unit of `Tokeniser`.
NAME_SEPARATORS = {"category": "=", "word": ":", "char": "~"}


@dataclass(frozen=True)
class TermStatistics:
    """In how many rows each term occurs, for at most `capacity` terms (a Misra-Gries summary).

    With more distinct terms than that it is no longer `exact`, but still holds every term whose count is
    over `floor`. Neither `exact` nor `floor` depends on how the rows were split, so a recount of the terms
    held gives the same vocabulary for every split.

    Attributes
    ----------
    terms : distinct strings (n_terms,).
    counts : (n_terms,), each term's number of rows. Unless `exact`, it may be too low by up to `floor`.
    capacity : the most terms that are held.
    n_rows : the number of rows that were read.
    total : the sum of all terms' true counts, including the terms that were forgotten.
    exact : whether no term was forgotten for want of capacity.
    one_per_row : whether every row has exactly one term.
    """

    terms: pa.Array
    counts: np.ndarray
    capacity: int
    n_rows: int
    total: int
    exact: bool = True
    one_per_row: bool = False

    @classmethod
    def of(cls, tokeniser: Tokeniser, capacity: int, values: pa.Array, only: pa.Array | None = None) -> TermStatistics:
        """The statistics of one chunk. `only` restricts them to those terms."""
        matrix, terms = tokeniser.count(values)
        counts = np.bincount(matrix.indices, minlength=len(terms))
        one_per_row = bool((np.diff(matrix.indptr) == 1).all())
        statistics = cls(terms, counts, capacity, n_rows=len(values), total=matrix.nnz, one_per_row=one_per_row)
        if only is not None:
            return statistics._keep(pc.is_in(terms, only).to_numpy(zero_copy_only=False))
        return statistics._within_capacity()

    def __add__(self, other: TermStatistics) -> TermStatistics:
        terms = pa.concat_arrays([self.terms, other.terms]).dictionary_encode()
        counts = np.concatenate([self.counts, other.counts])
        merged = TermStatistics(
            terms=terms.dictionary,
            counts=np.bincount(terms.indices.to_numpy(), weights=counts).astype(np.int64),
            capacity=self.capacity,
            n_rows=self.n_rows + other.n_rows,
            total=self.total + other.total,
            exact=self.exact and other.exact,
            one_per_row=self.one_per_row and other.one_per_row,
        )
        return merged._within_capacity()

    @property
    def floor(self) -> int:
        """The highest count that a forgotten term can have."""
        return self.total // (self.capacity + 1)

    def _within_capacity(self) -> TermStatistics:
        """Lower all counts by that of the commonest term that does not fit, and forget those that reach zero."""
        if len(self.terms) <= self.capacity:
            return self
        first_left_out = len(self.counts) - self.capacity - 1  # its place in ascending order
        counts = self.counts - np.partition(self.counts, first_left_out)[first_left_out]
        return replace(self, counts=counts, exact=False)._keep(counts > 0)

    def _keep(self, chosen: np.ndarray) -> TermStatistics:
        return replace(self, terms=self.terms.filter(chosen), counts=self.counts[chosen])


@dataclass(frozen=True)
class TermPart:
    """One feature per term of the sorted `vocabulary`: TF-IDF of unit length, or 0 and 1 if `idf` is None.

    `vocabulary` holds strings and `idf` float32, both (n_terms,). The empty term stands for a missing category.

    If every training row had exactly one of the categories, their features add up to 1, and so one is redundant.
    `baseline` is then the place of the first that is not missing. With `drops_baseline` it has no feature.
    """

    column: Hashable
    tokeniser: Tokeniser
    vocabulary: np.ndarray
    idf: np.ndarray | None
    baseline: int | None = None
    drops_baseline: bool = False

    @classmethod
    def learn(
        cls, column: Hashable, tokeniser: Tokeniser, statistics: TermStatistics, min_df: int, max_features: int
    ) -> TermPart:
        """Keep the `max_features` commonest terms that are in at least `min_df` rows. Ties go by the alphabet."""
        alphabetical = pc.sort_indices(statistics.terms).to_numpy()
        eligible = alphabetical[statistics.counts[alphabetical] >= min_df]
        commonest = np.argsort(-statistics.counts[eligible], kind="stable")[:max_features]
        chosen = eligible[np.sort(commonest)]
        counts = statistics.counts[chosen]
        if tokeniser.unit == "category":
            # A category that every row has would be a constant feature.
            chosen = chosen[counts < statistics.n_rows]
            idf = None
        else:
            idf = (np.log((1 + statistics.n_rows) / (1 + counts)) + 1).astype(np.float32)
        vocabulary = statistics.terms.take(chosen).to_numpy(zero_copy_only=False)
        baseline = None
        if idf is None and statistics.one_per_row and len(chosen) > 1 and counts.sum() == statistics.n_rows:
            baseline = 1 if vocabulary[0] == "" else 0
        return cls(column, tokeniser, vocabulary, idf, baseline)

    def without_baseline(self) -> TermPart:
        return replace(self, drops_baseline=self.baseline is not None)

    @property
    def width(self) -> int:
        """The number of features."""
        return len(self.vocabulary) - self.drops_baseline

    @property
    def filled(self) -> float:
        """How many of a row's features are not zero, roughly."""
        return 1

    def feature_names(self) -> list[str]:
        separator = NAME_SEPARATORS[self.tokeniser.unit]
        terms = self.vocabulary[self._places_with_features()]
        return [f"{self.column}{separator}{term}" if term else f"{self.column} is missing" for term in terms]

    def encode(self, values: pa.Array) -> sparse.csr_array:
        """The features, float32 (n_rows, width). Terms outside the vocabulary are left out."""
        counts, terms = self.tokeniser.count(values)
        vocabulary = pa.array(self.vocabulary, pa.large_string())
        places = pc.index_in(terms, vocabulary)
        if self.idf is None and places.null_count:
            were_numbers = family(values) == "numeric"
            places = pc.coalesce(places, _find_loosely(terms, vocabulary, were_numbers))
        features = counts @ self._terms_to_features(places)
        if self.drops_baseline:  # Only now, or the baseline could be taken for a misspelling of another category.
            features = features[:, self._places_with_features()]
        features.sort_indices()
        if self.idf is None:
            features.data[:] = 1
        else:
            inplace_csr_row_normalize_l2(features)
        return features

    def _places_with_features(self) -> np.ndarray:
        places = np.arange(len(self.vocabulary))
        return places[places != self.baseline] if self.drops_baseline else places

    def _terms_to_features(self, places: pa.Array) -> sparse.csr_array:
        """A matrix (terms, vocabulary) with each term's IDF, or 1, at its place. A null place gives an empty row."""
        is_known = places.is_valid().to_numpy(zero_copy_only=False)
        indices = places.drop_null().to_numpy()
        data = np.ones(len(indices), np.float32) if self.idf is None else self.idf[indices]
        indptr = np.r_[0, np.cumsum(is_known)].astype(np.int32)
        return sparse.csr_array((data, indices, indptr), shape=(len(places), len(self.vocabulary)))


def _find_loosely(values: pa.Array, categories: pa.Array, were_numbers: bool) -> pa.Array:
    """For each value, the place of the only category that it is another spelling of, or null."""
    values = pc.utf8_lower(pc.utf8_normalize(values, "NFKD"))
    categories = pc.utf8_lower(pc.utf8_normalize(categories, "NFKD"))
    if were_numbers:  # a reader that took "007" for a number has lost the zeros
        categories = pc.replace_substring_regex(categories, r"^0+(\d)", r"\1")
    spellings, counts = categories.value_counts().flatten()
    unambiguous = pc.is_in(values, spellings.filter(pc.equal(counts, 1)))
    return pc.if_else(unambiguous, pc.index_in(values, categories), None)
