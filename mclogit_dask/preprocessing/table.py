"""`TableEncoder`: a pandas or Dask frame to a design matrix."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Sequence
from functools import partial
from numbers import Integral
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils import Tags, check_array, check_scalar
from sklearn.utils.validation import check_is_fitted

from ..dataset.polars_input import refuse_lazy_polars
from ..io.columns import find_column
from . import frames
from .frames import ColumnFunction, Features, Frame
from .kinds import ColumnProfile, kind_from_dtype, kind_from_profile
from .notation import Conventions, Notation, settle_notations
from .numeric import NumericPart
from .parts import EncoderPart, TermSettings, learn_parts
from .terms import TermPart
from .tokens import Tokeniser

if TYPE_CHECKING:
    import dask.array as da

# Below this share of non-zeros, one-hot output is CSR: the threshold of scikit-learn's ColumnTransformer.
MIN_DENSITY = 0.3

ColumnNames = Hashable | Sequence[Hashable] | None
NgramLengths = int | tuple[int, int] | None


class TableEncoder(TransformerMixin, BaseEstimator):
    """Turn a pandas or Dask frame into a float32 design matrix, CSR if it has text or many categories.

    Numbers are standardised, categories are one-hot, text is TF-IDF, lists of numbers are spread over
    columns as they are, and dates become a trend and yearly, weekly and daily waves. A missing number is
    the mean, with a flag. Constant columns and identifiers are left out.

    Parameters
    ----------
    text, categorical, ignore : column name or list of names, default=None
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
    drop : {"first"}, default=None
        Leave out each categorical column's alphabetically first level, so that its features are not collinear with
        an intercept. Tags, and a column that `min_df` or `max_features` has cut, have no level to spare.
    scale : bool, default=True
        Standardise numbers. With False they keep their own units, and dates count days since 1970.

    Attributes
    ----------
    kinds_ : dict
        How each column was read: "numeric", "categorical", "text", "list", "vector", "date" or "ignored".
    notations_ : dict
        The `decimal` mark, `unit` and `day_first` order of the columns of strings that needed one.
    parts_ : list
        What was learnt about each column that gives features, in the order of the features.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        The names of the columns seen in `fit`, including those that are left out.
    n_features_in_ : int
        The number of those columns.

    Examples
    --------
    >>> import pandas as pd
    >>> from mclogit_dask import TableEncoder
    >>> table = pd.DataFrame({"title": ["head nurse", "bus driver"], "pay": ["$1,200.50", "$980.00"]})
    >>> encoder = TableEncoder(text="title").fit(table)
    >>> encoder.kinds_
    {'title': 'text', 'pay': 'numeric'}
    >>> encoder.transform(table).shape
    (2, 5)
    """

    def __init__(
        self,
        text: ColumnNames = None,
        categorical: ColumnNames = None,
        ignore: ColumnNames = None,
        *,
        word_ngrams: NgramLengths = 1,
        char_ngrams: NgramLengths = None,
        min_df: int = 1,
        max_features: int = 50_000,
        decimal: str | None = None,
        day_first: bool | None = None,
        drop: str | None = None,
        scale: bool = True,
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
        self.drop = drop
        self.scale = scale

    def fit(self, X: Any, y: object = None) -> Self:
        """Learn each column's kind, statistics and vocabulary.

        Parameters
        ----------
        X : pandas or Dask DataFrame of shape (n_rows, n_columns)
            The table. A Dask frame stays on its workers. A Series, an Arrow table, a dict of columns, a list
            of dicts or of strings, or a two-dimensional array is made into a frame first.
        y : None
            Not used. It is accepted so that the encoder can be a step of a pipeline.

        Returns
        -------
        self : TableEncoder
            The fitted encoder.

        Examples
        --------
        >>> import pandas as pd
        >>> from mclogit_dask import TableEncoder
        >>> table = pd.DataFrame({"floor": [1, 2, 2], "hired": ["2021-03-01", "2023-11-15", "2024-06-30"]})
        >>> TableEncoder(categorical="floor").fit(table).kinds_
        {'floor': 'categorical', 'hired': 'date'}
        """
        check_scalar(self.min_df, "min_df", Integral, min_val=1)
        check_scalar(self.max_features, "max_features", Integral, min_val=1)
        if self.drop not in (None, "first"):
            raise ValueError(f"drop must be 'first' or None; got {self.drop!r}.")
        if self.scale not in (True, False):
            raise ValueError(f"scale must be True or False; got {self.scale!r}.")
        settings = TermSettings(self._text_tokenisers(), self.min_df, self.max_features)
        frame = as_frame(X)
        named_kinds = self._named_kinds(frame)
        given_notation = self._given_notation()

        kinds, profiles = _decide_kinds(frame, named_kinds)
        samples = {column: profile.strings for column, profile in profiles.items() if "string" in profile.families}
        notations = settle_notations(samples, kinds, Conventions(given_notation))
        notations_in_force = {column: self._notation_in_force(column, notations) for column in kinds}
        parts = [part for part in learn_parts(frame, kinds, notations_in_force, settings) if part.width]
        if not parts:
            raise ValueError(
                "The table gives no features: it has at most one sample, or each column is ignored, empty, "
                "constant or an identifier. Name a column as text or categorical to use it."
            )
        used = {part.column for part in parts}
        self.parts_ = [self._adjusted(part) for part in parts]
        self.notations_ = notations
        self.kinds_ = {column: kind if column in used else "ignored" for column, kind in kinds.items()}
        return self

    def transform(self, X: Any) -> Features | da.Array:
        """Encode a table's rows.

        Parameters
        ----------
        X : pandas or Dask DataFrame of shape (n_rows, n_columns)
            The table, in any form that `fit` takes. Columns are found by name, so their order does not matter,
            and those that give no features may be present or absent. If only one column gives features, a
            Series or a list of strings is taken for it.

        Returns
        -------
        features : ndarray, CSR array or Dask array of shape (n_rows, n_features)
            Float32. It is CSR if there is text, or if under 30% of the features are expected to be non-zero.
            A Dask frame gives a lazy array with one chunk per partition.

        Examples
        --------
        >>> import pandas as pd
        >>> from mclogit_dask import TableEncoder
        >>> encoder = TableEncoder().fit(pd.DataFrame({"age": [30, 50], "city": ["Lima", "Oslo"]}))
        >>> encoder.transform(pd.DataFrame({"city": ["Oslo"], "age": [60]})).tolist()
        [[2.0, 0.0, 1.0]]
        """
        check_is_fitted(self)
        frame = as_frame(self._with_column_named(X), self.n_features_in_)
        n_features = sum(part.width for part in self.parts_)
        n_non_zero = sum(part.filled for part in self.parts_)
        is_sparse = "text" in self.kinds_.values() or n_non_zero < MIN_DENSITY * n_features
        functions = [self._encoding_of(part, frame) for part in self.parts_]
        return frames.encode(frame, functions, n_features, is_sparse)

    def get_feature_names_out(self, input_features: object = None) -> np.ndarray:
        """Name the features that `transform` gives.

        Parameters
        ----------
        input_features : None
            Not used, since the names come from the table seen in `fit`. Pipelines pass it.

        Returns
        -------
        names : ndarray of str objects of shape (n_features,)
            Such as `age`, `age is missing`, `city=Oslo` (a category), `title:nurse` (a word), `title~nur`
            (a character run) and `pixels[0]`.

        Examples
        --------
        >>> import pandas as pd
        >>> from mclogit_dask import TableEncoder
        >>> table = pd.DataFrame({"age": [30, 50, None], "city": ["Lima", "Oslo", "Oslo"]})
        >>> TableEncoder().fit(table).get_feature_names_out().tolist()
        ['age', 'age is missing', 'city=Lima', 'city=Oslo']
        """
        check_is_fitted(self)
        return np.array([name for part in self.parts_ for name in part.feature_names()], object)

    @property
    def feature_names_in_(self) -> np.ndarray:
        """The names of the columns seen in `fit`."""
        return np.fromiter(self.kinds_, object)

    @property
    def n_features_in_(self) -> int:
        """The number of columns seen in `fit`."""
        return len(self.kinds_)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.input_tags.categorical = True
        tags.input_tags.string = True
        tags.transformer_tags.preserves_dtype = ["float32"]
        return tags

    def _adjusted(self, part: EncoderPart) -> EncoderPart:
        """The part as `drop` and `scale` want it."""
        if isinstance(part, TermPart) and self.drop:
            return part.without_baseline()
        if isinstance(part, NumericPart) and not self.scale:
            return part.in_own_units()
        return part

    def _with_column_named(self, X: Any) -> Any:
        """X as a frame of the one column that gives features, if it is a single column that names no other."""
        column = _as_series(X)
        if not hasattr(column, "to_frame") or column.name in self.kinds_:
            return column
        needed = list(dict.fromkeys(part.column for part in self.parts_))
        if len(needed) > 1:
            raise ValueError(f"X is a single column, but the encoder needs the columns {needed!r:.200}. Pass a frame.")
        return column.to_frame(name=needed[0])

    def _given_notation(self) -> Notation:
        if self.decimal not in (None, ".", ","):
            raise ValueError(f"decimal must be '.', ',' or None; got {self.decimal!r}.")
        if self.day_first not in (None, True, False):
            raise ValueError(f"day_first must be True, False or None; got {self.day_first!r}.")
        return Notation(decimal=self.decimal, day_first=self.day_first)

    def _notation_in_force(self, column: Hashable, notations: dict[Hashable, Notation]) -> Notation:
        """The notation found for the column, except where `decimal` or `day_first` says otherwise."""
        return notations.get(column, Notation()).overruled_by(self._given_notation())

    def _encoding_of(self, part: EncoderPart, frame: Frame) -> ColumnFunction[Features]:
        column = _find_column(frame, part.column)
        if not isinstance(part, NumericPart):
            return ColumnFunction(column, part.encode)
        notation = self._notation_in_force(part.column, self.notations_)
        return ColumnFunction(column, partial(part.encode, notation=notation))

    def _text_tokenisers(self) -> list[Tokeniser]:
        words = _tokeniser("word", self.word_ngrams, shortest=1)
        characters = _tokeniser("char", self.char_ngrams, shortest=2)
        if words is None and characters is None:
            raise ValueError("word_ngrams and char_ngrams are both off, which leaves no text. Set one of them.")
        return [tokeniser for tokeniser in (words, characters) if tokeniser is not None]

    def _named_kinds(self, frame: Frame) -> dict[Hashable, str]:
        """The kind of each column that `text`, `categorical` or `ignore` names."""
        names_by_kind = {"text": self.text, "categorical": self.categorical, "ignored": self.ignore}
        kinds: dict[Hashable, str] = {}
        for kind, names in names_by_kind.items():
            for name in _as_list(names):
                column = _find_column(frame, name)
                if column in kinds and kinds[column] != kind:
                    raise ValueError(f"Column {column!r} is named as both {kinds[column]} and {kind}. Choose one.")
                kinds[column] = kind
        return kinds


def _tokeniser(unit: str, lengths: NgramLengths, shortest: int) -> Tokeniser | None:
    """What `word_ngrams` or `char_ngrams` asks for. A single length means all from `shortest` up to it."""
    match lengths:
        case None | 0:
            return None
        case int() | np.integer() if lengths >= shortest:
            return Tokeniser(unit, shortest, int(lengths))
        case (int() | np.integer() as low, int() | np.integer() as high) if 1 <= low <= high:
            return Tokeniser(unit, int(low), int(high))
    raise ValueError(
        f"{unit}_ngrams must be a length of at least {shortest}, a range such as "
        f"({shortest}, 4), or 0 for none; got {lengths!r}."
    )


def _decide_kinds(
    frame: Frame, named_kinds: dict[Hashable, str]
) -> tuple[dict[Hashable, str], dict[Hashable, ColumnProfile]]:
    """Every column's kind, and the profiles of those that neither the user nor a dtype settles.

    The profiles take one pass over the rows.
    """
    known = {
        column: named_kinds.get(column) or kind_from_dtype(column, dtype) for column, dtype in frame.dtypes.items()
    }
    undecided = [column for column, kind in known.items() if kind is None]
    functions = [ColumnFunction(column, ColumnProfile.of) for column in undecided]
    profiles = dict(zip(undecided, frames.sum_statistics(frame, functions), strict=True))
    kinds = {}
    for column, kind in known.items():
        with frames.naming_column(column):
            kinds[column] = kind or kind_from_profile(column, profiles[column])
    return kinds, profiles


def _as_list(names: ColumnNames) -> list[Hashable]:
    if names is None:
        return []
    if isinstance(names, Iterable) and pd.api.types.is_list_like(names):
        return list(names)
    return [names]


def _as_series(X: Any) -> Any:
    """A flat sequence of strings, of which some may be missing, as a Series. Anything else is left as it is."""
    if isinstance(X, str):
        raise TypeError(f"X is the single string {X!r:.40}. Pass a list, with a string for each row.")
    is_array = isinstance(X, np.ndarray | pd.api.extensions.ExtensionArray) and X.ndim == 1
    if not (is_array or isinstance(X, list | tuple)):
        return X
    column = pd.Series(X, dtype=object)
    return column if pd.api.types.infer_dtype(column.dropna()) in ("string", "empty") else X


def as_frame(X: Any, n_columns: int | None = None) -> Frame:
    """A pandas or Dask frame. An array has no names to go by, so it must have `n_columns`, if that is given."""
    refuse_lazy_polars(X, "X")
    X = _as_series(X)
    if hasattr(X, "to_frame"):  # a Series
        X = X.to_frame()
    if hasattr(X, "to_pandas"):  # an Arrow or Polars table
        X = X.to_pandas()
    is_records = isinstance(X, list) and len(X) > 0 and isinstance(X[0], dict)
    if type(X) is dict or is_records:
        X = pd.DataFrame(X)
    if not hasattr(X, "dtypes"):
        if hasattr(X, "dask"):
            raise TypeError("TableEncoder takes a Dask frame, not an array. Give that to the classifier as it is.")
        X = pd.DataFrame(check_array(X, dtype=None, ensure_all_finite=False))
        if n_columns is not None and X.shape[1] != n_columns:
            raise ValueError(
                f"X has {X.shape[1]} features, but TableEncoder is expecting {n_columns} features as input."
            )
    if X.columns.has_duplicates:
        repeated = X.columns[X.columns.duplicated()]
        raise ValueError(f"Several columns are named {repeated[0]!r}. Rename them.")
    return X


def _find_column(frame: Frame, name: Hashable) -> Hashable:
    """The frame's own label for the column, which may be spelt a little differently from `name`."""
    if name in frame.columns:
        return name
    columns = {str(column): column for column in frame.columns}
    return columns[find_column(str(name), list(columns), "The table")]
