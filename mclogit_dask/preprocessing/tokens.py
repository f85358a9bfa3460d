"""Count each row's terms: categories, words and phrases, or character n-grams.

Text is fast because Arrow splits it at spaces, and the rules for words see each distinct piece once.
Everything after that is arithmetic on the pieces' numbers.
"""

from dataclasses import dataclass, field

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

# A matrix (rows, terms) of counts, and the terms that its columns stand for.
Counts = tuple[sparse.csr_array, pa.Array]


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

    def count(self, values: pa.Array) -> Counts:
        if self.unit == "category":
            return self._count_categories(values)
        rows, distinct = _number(pc.utf8_split_whitespace(as_strings(values)))
        pieces = self.words.fold(distinct)
        if self.unit == "char":
            spelling, terms = self._character_runs(pieces)
            return rows @ spelling, terms
        spelling, words = _number(self.words.find_words(pieces))
        if self.longest == 1:
            spelling, terms = self._with_unspaced_pairs(pieces, spelling, words)
            return rows @ spelling, terms
        # Indexing keeps the words in their order, which a product would not.
        sequence = spelling[rows.indices]
        return _count_phrases(sequence.indices, sequence.indptr[rows.indptr], words, self.shortest, self.longest)

    def _character_runs(self, pieces: pa.Array) -> Counts:
        vectoriser = CountVectorizer(analyzer="char_wb", ngram_range=(self.shortest, self.longest), lowercase=False)
        runs = list(map(vectoriser.build_analyzer(), pieces.to_numpy(zero_copy_only=False)))
        return _number(pa.array(runs, pa.list_(pa.large_string())))

    def _with_unspaced_pairs(self, pieces: pa.Array, spelling: sparse.csr_array, words: pa.Array) -> Counts:
        """Add each two neighbouring characters of an unspaced script, which stand in for its longer words.

        Phrases need no such help, since they hold these pairs already.
        """
        pair_spelling, pairs = _number(self.words.find_unspaced_pairs(pieces, np.diff(spelling.indptr)))
        if not len(pairs):
            return spelling, words
        return sparse.hstack([spelling, pair_spelling], "csr"), pa.concat_arrays([words, pairs])

    def _count_categories(self, values: pa.Array) -> Counts:
        # Numbers stay numbers until they are distinct: that is faster, and 1.0 is then written as 1.
        distinct = (values if family(values) == "numeric" else as_strings(values)).dictionary_encode("encode")
        tags = self.lists.split(as_categories(distinct.dictionary))
        names = tidy(tags.values).cast(pa.large_string()) if self.tidies else tags.values
        spelling, categories = _number(pa.ListArray.from_arrays(tags.offsets, as_categories(names)))
        spelling.sum_duplicates()
        return spelling[distinct.indices.to_numpy()], categories


def _count_phrases(codes: np.ndarray, starts: np.ndarray, words: pa.Array, shortest: int, longest: int) -> Counts:
    """Count runs of words, given all rows' words as `codes`, with row i from `starts[i]` on."""
    row_end = np.repeat(starts[1:], np.diff(starts))
    positions, phrase_codes, phrases = np.arange(len(codes)), codes, words
    counts, terms = [], []
    for length in range(1, min(longest, max(shortest, np.diff(starts).max(initial=0))) + 1):
        if length > 1:
            # A phrase is a shorter phrase and the next word, packed into one integer.
            fits = positions + length <= row_end[positions]
            positions = positions[fits]
            pairs = phrase_codes[fits].astype(np.int64) * len(words) + codes[positions + length - 1]
            distinct = pa.array(pairs).dictionary_encode()
            head, last = np.divmod(distinct.dictionary.to_numpy(), len(words))
            phrase_codes = distinct.indices.to_numpy()
            phrases = pc.binary_join_element_wise(phrases.take(head), words.take(last), large(" "))
        if length >= shortest:
            counts.append(_occurrences(phrase_codes, np.searchsorted(positions, starts), phrases))
            terms.append(phrases)
    matrix = sparse.hstack(counts, format="csr")
    matrix.sum_duplicates()
    return matrix, pa.concat_arrays(terms)


def _number(lists: pa.Array) -> Counts:
    """Number the distinct items of `lists`. Each row of the matrix keeps its list's order and repeats."""
    items = lists.flatten().dictionary_encode()
    starts = np.cumsum(np.r_[0, pc.list_value_length(lists).fill_null(0).to_numpy()])
    return _occurrences(items.indices.to_numpy(False, writable=True), starts, items.dictionary), items.dictionary


def _occurrences(codes: np.ndarray, starts: np.ndarray, terms: pa.Array) -> sparse.csr_array:
    ones = np.ones(len(codes), np.float32)
    return sparse.csr_array((ones, codes, starts.astype(np.int32)), shape=(len(starts) - 1, len(terms)))
