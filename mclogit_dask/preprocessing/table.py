"""`TableEncoder`: a pandas or Dask frame to a design matrix."""

from collections.abc import Callable, Hashable, Sequence
from functools import partial
from numbers import Integral
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils import Tags, check_array, check_scalar
from sklearn.utils.validation import check_is_fitted

from ..io.columns import find_column
from . import frames
from .kinds import ColumnProfile, kind_from_dtype, kind_from_profile
from .notation import Conventions, Notation, settle_notations
from .numeric import NumericPart, NumericStatistics
from .terms import TermPart, TermStatistics
from .tokens import Tokeniser
from .vectors import VectorPart, VectorStatistics

# Terms counted per feature wanted. Word frequencies fall as 1 / rank, so the most frequent twentieth of a
# full tally lies above the count under which it may forget a term.
CAPACITY_FACTOR = 20
MIN_CAPACITY = 1_000_000
# Below this share of non-zeros, one-hot output is CSR: the threshold of scikit-learn's ColumnTransformer.
MIN_DENSITY = 0.3

Columns = Hashable | Sequence[Hashable] | None
Lengths = int | tuple[int, int] | None
Part = NumericPart | TermPart | VectorPart


class TableEncoder(TransformerMixin, BaseEstimator):
    """Turn a pandas or Dask frame into a float32 design matrix, CSR if it has text or many categories.

    Numbers are standardised, categories are one-hot, text is TF-IDF, lists of numbers are spread over
    columns as they are, and dates become a trend and yearly, weekly and daily waves. A missing number is
    the mean, with a flag. Constant columns and identifiers are left out.

    Parameters
    ----------
    text, categorical, ignore : column name or list of names
        Columns to read that way. The others are read by their type and content.
    word_ngrams : int or (int, int), default=1
        Phrases of up to this many words, or of lengths in this range. 0 or None leaves words out.
    char_ngrams : int or (int, int), default=None
        Also runs of 2 up to this many characters within words, or of lengths in this range.
    min_df : int, default=1
        Leave out terms and categories that occur in fewer rows.
    max_features : int, default=50_000
        Keep the most frequent categories, words and phrases, or character runs: this many of each per column.
    decimal : {".", ","}, default=None
        The decimal mark of numbers held as strings. By default the values must settle it.
    day_first : bool, default=None
        Whether the string 03/04/2024 is in April. By default the values must settle it.

    Attributes
    ----------
    kinds_ : dict
        How each column was read: "numeric", "categorical", "text", "list", "vector", "date" or "ignored".
    notations_ : dict
        The `decimal` mark, `unit` and `day_first` order of the columns of strings that needed one.

    Examples
    --------
    >>> table = pd.DataFrame({"title": ["head nurse", "bus driver"], "pay": ["$1,200.50", "$980.00"]})
    >>> TableEncoder().fit(table).kinds_
    {'title': 'text', 'pay': 'numeric'}
    """

    def __init__(
        self,
        text: Columns = None,
        categorical: Columns = None,
        ignore: Columns = None,
        *,
        word_ngrams: Lengths = 1,
        char_ngrams: Lengths = None,
        min_df: int = 1,
        max_features: int = 50_000,
        decimal: str | None = None,
        day_first: bool | None = None,
    ) -> None:
        self.text = text
        self.categorical = categorical
        self.ignore = ignore
        self.word_ngrams = word_ngrams
        self.char_ngrams = char_ngrams
        self.min_df = min_df
        self.max_features = max_features
        self.decimal = decimal
        self.day_first = day_first

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn each column's kind, statistics and vocabulary. A Dask frame stays on its workers."""
        check_scalar(self.min_df, "min_df", Integral, min_val=1)
        check_scalar(self.max_features, "max_features", Integral, min_val=1)
        tokenisers = {"text": self._text_tokenisers(), "categorical": [Tokeniser("category")]}
        frame = _as_frame(X)
        kinds, notations = _fill_in_kinds(frame, self._named_kinds(frame), self._given_notation())
        parts = [part for part in self._learn_parts(frame, kinds, notations, tokenisers) if part.width]
        if not parts:
            raise ValueError(
                "The table gives no features: it has at most one sample, or each column is ignored, empty, "
                "constant or an identifier. Name a column as text or categorical to use it."
            )
        used = {part.column for part in parts}
        self.parts_ = parts
        self.notations_ = notations
        self.kinds_ = {column: kind if column in used else "ignored" for column, kind in kinds.items()}
        return self

    def transform(self, X: Any) -> Any:
        """Encode the columns, which are found by name; others may be present or absent.

        A Dask frame gives a lazy array with one chunk per partition.
        """
        check_is_fitted(self)
        frame = _as_frame(X, self.n_features_in_)
        width = sum(part.width for part in self.parts_)
        has_text = "text" in self.kinds_.values()
        filled = sum(part.filled for part in self.parts_)
        jobs = [(_find(frame, part.column), self._encoding_of(part)) for part in self.parts_]
        return frames.encode(frame, jobs, width, is_sparse=has_text or filled < MIN_DENSITY * width)

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """Names such as `age`, `age is missing`, `city=Oslo`, `title:nurse`, `title~nur` and `pixels[0]`."""
        check_is_fitted(self)
        return np.array([name for part in self.parts_ for name in part.feature_names()], object)

    @property
    def feature_names_in_(self) -> np.ndarray:
        return np.fromiter(self.kinds_, object)

    @property
    def n_features_in_(self) -> int:
        return len(self.kinds_)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.categorical = tags.input_tags.string = True
        tags.transformer_tags.preserves_dtype = ["float32"]
        return tags

    def _given_notation(self) -> Notation:
        if self.decimal not in (None, ".", ","):
            raise ValueError(f"decimal must be '.', ',' or None; got {self.decimal!r}.")
        if self.day_first not in (None, True, False):
            raise ValueError(f"day_first must be True, False or None; got {self.day_first!r}.")
        return Notation(decimal=self.decimal, day_first=self.day_first)

    def _encoding_of(self, part: Part) -> Callable[..., Any]:
        if not isinstance(part, NumericPart):
            return part.encode
        notation = self.notations_.get(part.column, Notation())
        return partial(part.encode, notation=notation.overruled_by(self._given_notation()))

    def _text_tokenisers(self) -> list[Tokeniser]:
        tokenisers: list[Tokeniser] = []
        for unit, shortest in [("word", 1), ("char", 2)]:
            setting = getattr(self, f"{unit}_ngrams")
            match setting:
                case None | 0:
                    pass
                case int() | np.integer() if setting >= shortest:
                    tokenisers.append(Tokeniser(unit, shortest, int(setting)))
                case (int() | np.integer() as low, int() | np.integer() as high) if 1 <= low <= high:
                    tokenisers.append(Tokeniser(unit, int(low), int(high)))
                case _:
                    raise ValueError(
                        f"{unit}_ngrams must be a length of at least {shortest}, a range such as "
                        f"({shortest}, 4), or 0 for none; got {setting!r}."
                    )
        if not tokenisers:
            raise ValueError("word_ngrams and char_ngrams are both off, which leaves no text. Set one of them.")
        return tokenisers

    def _named_kinds(self, frame: Any) -> dict[Hashable, str]:
        kinds: dict[Hashable, str] = {}
        for kind, names in [("text", self.text), ("categorical", self.categorical), ("ignored", self.ignore)]:
            for name in _as_list(names):
                if kinds.setdefault(name := _find(frame, name), kind) != kind:
                    raise ValueError(f"Column {name!r} is named as both {kinds[name]} and {kind}. Choose one.")
        return kinds

    def _learn_parts(
        self,
        frame: Any,
        kinds: dict[Hashable, str],
        notations: dict[Hashable, Notation],
        tokenisers: dict[str, list[Tokeniser]],
    ) -> list[Part]:
        """Each column's parts, from one pass, and a second for columns whose terms overflow their tally."""
        capacity = max(CAPACITY_FACTOR * self.max_features, MIN_CAPACITY)
        jobs: dict[tuple[Hashable, Any], frames.Job] = {}
        for column, kind in kinds.items():
            if kind in tokenisers:
                for tokeniser in tokenisers[kind]:
                    jobs[column, tokeniser] = column, partial(TermStatistics.of, tokeniser, capacity)
            elif kind == "vector":
                jobs[column, kind] = column, VectorStatistics.of
            elif kind != "ignored":
                notation = notations.get(column, Notation()).overruled_by(self._given_notation())
                jobs[column, kind] = column, partial(NumericStatistics.of, kind, notation)
        summaries = frames.summarise(frame, jobs)
        recounts: dict[Any, frames.Job] = {
            key: (column, partial(count, only=summaries[key].terms))
            for key, (column, count) in jobs.items()
            if isinstance(summaries[key], TermStatistics) and not summaries[key].exact
        }
        summaries |= frames.summarise(frame, recounts)
        parts: list[Part] = []
        for (column, how), summary in summaries.items():
            if isinstance(summary, NumericStatistics):
                parts.append(NumericPart.learn(column, how, summary))
            elif isinstance(summary, VectorStatistics):
                parts.append(VectorPart.learn(column, summary))
            else:
                min_df = max(self.min_df, summary.floor + 1 if (column, how) in recounts else 1)
                parts.append(TermPart.learn(column, how, summary, min_df, self.max_features))
        return parts


def _fill_in_kinds(
    frame: Any, named: dict[Hashable, str], given: Notation
) -> tuple[dict[Hashable, str], dict[Hashable, Notation]]:
    """Every column's kind and notation, with one pass over those that neither a name nor a dtype settles."""
    kinds = {name: named.get(name) or kind_from_dtype(name, dtype) for name, dtype in frame.dtypes.items()}
    profiles = frames.summarise(frame, {name: (name, ColumnProfile.of) for name, kind in kinds.items() if not kind})
    settled = {}
    for name, kind in kinds.items():
        with frames.blaming(name):
            settled[name] = kind or kind_from_profile(name, profiles[name])
    samples = {name: profile.strings for name, profile in profiles.items() if "string" in profile.families}
    return settled, settle_notations(samples, settled, Conventions(given))


def _as_list(names: Any) -> list[Hashable]:
    if names is None:
        return []
    return list(names) if pd.api.types.is_list_like(names) else [names]


def _as_frame(X: Any, width: int | None = None) -> Any:
    """A pandas or Dask frame. An array has no names to go by, so it must have `width` columns."""
    if hasattr(X, "to_frame"):
        X = X.to_frame()
    if hasattr(X, "to_pandas"):
        X = X.to_pandas()
    if type(X) is dict or (isinstance(X, list) and X and isinstance(X[0], dict)):
        X = pd.DataFrame(X)
    if not hasattr(X, "dtypes"):
        if hasattr(X, "dask"):
            raise TypeError("TableEncoder takes a Dask frame, not an array. Give that to the classifier as it is.")
        X = pd.DataFrame(check_array(X, dtype=None, ensure_all_finite=False))
        if width not in (None, X.shape[1]):
            raise ValueError(f"X has {X.shape[1]} features, but TableEncoder is expecting {width} features as input.")
    if X.columns.has_duplicates:
        raise ValueError(f"Several columns are named {X.columns[X.columns.duplicated()][0]!r}. Rename them.")
    return X


def _find(frame: Any, name: Hashable) -> Hashable:
    if name in frame.columns:
        return name
    columns = {str(column): column for column in frame.columns}
    return columns[find_column(str(name), list(columns), "The table")]
