"""Count each row's terms: categories, words and phrases, or character n-grams.

Text is fast because Arrow splits it at spaces, and the rules for words see each distinct piece once.
Everything after that is arithmetic on the pieces' numbers.
"""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse
from sklearn.feature_extraction.text import CountVectorizer

from ..io.cells import tidy
from .lists import ListSyntax
from .strings import large
from .values import as_categories, as_strings, family
from .words import WordRules


class TermMatrix(NamedTuple):
    """How often each row holds each term: float32 `counts` (n_rows, n_terms), and the strings `terms` (n_terms,)."""

    counts: sparse.csr_array
    terms: pa.Array


@dataclass(frozen=True)
class Tokeniser:
    """Terms are whole values (`unit="category"`), or runs of `shortest` to `longest` "word"s or "char"s.

    If `tidies`, categories that differ only in how accents or spaces are stored are one.
    """

    unit: str
    shortest: int = 1
    longest: int = 1
    words: WordRules = field(default_factory=WordRules)
    lists: ListSyntax = field(default_factory=ListSyntax)
    tidies: bool = True

    def count(self, values: pa.Array) -> TermMatrix:
        """Count the terms of each value."""
        if self.unit == "category":
            return self._count_categories(values)
        # A piece is what stands between spaces. It may hold several words, as "nurse/midwife" does.
        pieces_by_row, raw_pieces = _number_items(pc.utf8_split_whitespace(as_strings(values)))
        pieces = self.words.fold(raw_pieces)
        if self.unit == "char":
            runs_by_piece, runs = self._character_runs(pieces)
            return TermMatrix(pieces_by_row @ runs_by_piece, runs)
        words_by_piece, words = _number_items(self.words.find_words(pieces))
        if self.longest == 1:
            terms_by_piece, terms = self._with_unspaced_pairs(pieces, words_by_piece, words)
            return TermMatrix(pieces_by_row @ terms_by_piece, terms)
        # Indexing keeps the words in their order, which a product would not.
        in_order = words_by_piece[pieces_by_row.indices]
        row_starts = in_order.indptr[pieces_by_row.indptr]
        return _count_phrases(in_order.indices, row_starts, words, self.shortest, self.longest)

    def _character_runs(self, pieces: pa.Array) -> TermMatrix:
        """The runs of characters, with one row per piece."""
        vectoriser = CountVectorizer(analyzer="char_wb", ngram_range=(self.shortest, self.longest), lowercase=False)
        runs_of = vectoriser.build_analyzer()
        runs = [runs_of(piece) for piece in pieces.to_numpy(zero_copy_only=False)]
        return _number_items(pa.array(runs, pa.list_(pa.large_string())))

    def _with_unspaced_pairs(self, pieces: pa.Array, words_by_piece: sparse.csr_array, words: pa.Array) -> TermMatrix:
        """Add each two neighbouring characters of an unspaced script, which stand in for its longer words.

        Phrases need no such help, since they hold these pairs already. The result has one row per piece.
        """
        n_words = np.diff(words_by_piece.indptr)
        pairs_by_piece, pairs = _number_items(self.words.find_unspaced_pairs(pieces, n_words))
        if not len(pairs):
            return TermMatrix(words_by_piece, words)
        return TermMatrix(sparse.hstack([words_by_piece, pairs_by_piece], "csr"), pa.concat_arrays([words, pairs]))

    def _count_categories(self, values: pa.Array) -> TermMatrix:
        """Count each value's categories: itself, or its items if it is a list."""
        # Numbers stay numbers until they are distinct: that is faster, and 1.0 is then written as 1.
        if family(values) != "numeric":
            values = as_strings(values)
        distinct = values.dictionary_encode(null_encoding="encode")
        tags = self.lists.split(as_categories(distinct.dictionary))
        names = tidy(tags.values).cast(pa.large_string()) if self.tidies else tags.values
        categories_by_value, categories = _number_items(pa.ListArray.from_arrays(tags.offsets, as_categories(names)))
        categories_by_value.sum_duplicates()
        return TermMatrix(categories_by_value[distinct.indices.to_numpy()], categories)


def _count_phrases(
    word_codes: np.ndarray, row_starts: np.ndarray, words: pa.Array, shortest: int, longest: int
) -> TermMatrix:
    """Count the runs of `shortest` to `longest` words within each row.

    `word_codes` (n_occurrences,) holds all rows' words in order, as places in `words`. Row i has those from
    `row_starts[i]` up to `row_starts[i + 1]`.
    """
    row_lengths = np.diff(row_starts)
    row_end_at = np.repeat(row_starts[1:], row_lengths)
    # No phrase is longer than the longest row, but the loop must reach `shortest` to give a matrix at all.
    last_length = min(longest, max(shortest, row_lengths.max(initial=0)))

    # The phrases of the current length: where each occurrence starts, and its place in `phrases`.
    positions = np.arange(len(word_codes))
    phrase_codes = word_codes
    phrases = words
    counts = []
    terms = []
    for length in range(1, last_length + 1):
        if length > 1:
            fits_in_row = positions + length <= row_end_at[positions]
            positions = positions[fits_in_row]
            next_words = word_codes[positions + length - 1]
            phrase_codes, phrases = _extend_phrases(phrase_codes[fits_in_row], phrases, next_words, words)
        if length >= shortest:
            counts.append(_occurrences(phrase_codes, np.searchsorted(positions, row_starts), len(phrases)))
            terms.append(phrases)
    matrix = sparse.hstack(counts, format="csr")
    matrix.sum_duplicates()
    return TermMatrix(matrix, pa.concat_arrays(terms))


def _extend_phrases(
    phrase_codes: np.ndarray, phrases: pa.Array, word_codes: np.ndarray, words: pa.Array
) -> tuple[np.ndarray, pa.Array]:
    """Append `words[word_codes[i]]` to `phrases[phrase_codes[i]]`, for each i.

    Returns the codes of the longer phrases, and the distinct phrases that they refer to.
    """
    # Each pair is packed into one integer, so that strings are joined only for the distinct pairs.
    pairs = phrase_codes.astype(np.int64) * len(words) + word_codes
    distinct = pa.array(pairs).dictionary_encode()
    heads, last_words = np.divmod(distinct.dictionary.to_numpy(), len(words))
    longer_phrases = pc.binary_join_element_wise(phrases.take(heads), words.take(last_words), large(" "))
    return distinct.indices.to_numpy(), longer_phrases


def _number_items(lists: pa.Array) -> TermMatrix:
    """Number the distinct items of `lists`. Each row of the matrix keeps its list's order and repeats."""
    items = lists.flatten().dictionary_encode()
    codes = items.indices.to_numpy(zero_copy_only=False, writable=True)
    lengths = pc.list_value_length(lists).fill_null(0).to_numpy()
    row_starts = np.cumsum(np.r_[0, lengths])
    return TermMatrix(_occurrences(codes, row_starts, len(items.dictionary)), items.dictionary)


def _occurrences(codes: np.ndarray, row_starts: np.ndarray, n_terms: int) -> sparse.csr_array:
    """A matrix (n_rows, n_terms) with a 1 for each of the `codes`. `row_starts` is (n_rows + 1,)."""
    ones = np.ones(len(codes), np.float32)
    return sparse.csr_array((ones, codes, row_starts.astype(np.int32)), shape=(len(row_starts) - 1, n_terms))
