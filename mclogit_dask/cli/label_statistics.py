"""Deciding, from all of a table's rows, how its labels are read."""

import warnings
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from ..io import cells
from ..io.chunks import TableChunk
from ..io.stored import StoredTable
from ..io.tables import Table
from ..preprocessing import lists
from ..preprocessing.strings import matches
from .label_spelling import check_whole_numbers, report_unknown, respell_whole_numbers, whole_ending
from .labels import FALSE, TRUE, ManyLabels, OneLabel, to_name_lists

# These formats give every row a list of labels, even if it is always of one. The type is that of such a label.
LISTING_FORMATS = {"svmlight": pa.int64(), "fasttext": pa.string()}
COMMON_SEPARATORS = "|;,"


@dataclass(frozen=True)
class ListStatistics:
    """The names that occur in a column of lists, and the lists' lengths."""

    names: list[str]
    lengths: set[int]

    @property
    def n_indicators(self) -> int | None:
        """The lists' one length, if they are all zeros and ones and so cannot be meant as names."""
        length = max(self.lengths)
        are_all_as_long = len(self.lengths) == 1
        are_zeros_and_ones = set(self.names) <= {*FALSE, *TRUE}
        return length if are_all_as_long and are_zeros_and_ones and length > 1 else None


class LearnedLabels(NamedTuple):
    converter: OneLabel | ManyLabels
    classes: list[object]


def learn_labels(
    table: Table, rows: StoredTable, column: str, separator: str | None, as_text: bool, wants_one: bool
) -> LearnedLabels:
    """How the training table's labels are read, and the classes that it has.

    Lists, printed or not, mean several labels per row. If the user `wants_one`, printed ones are whole labels.
    """
    kind = table.head.rows[column].type
    if pa.types.is_dictionary(kind):
        kind = kind.value_type
    item_kind = kind.value_type if cells.is_list(kind) else kind
    if pa.types.is_nested(item_kind):
        raise ValueError(
            f"The column {column!r} holds values of type {kind!s:.80}, not labels. Give another as --label."
        )
    if separator or cells.is_list(kind):
        statistics = _list_statistics(rows, column, separator)
        has_one_each = table.format in LISTING_FORMATS and max(statistics.lengths) <= 1 and not table.declared_counts
        if separator or not has_one_each:
            return _many_labels(column, separator, statistics)
        kind = LISTING_FORMATS[table.format]
    labels = OneLabel(column, pa.string() if as_text or cells.is_text(kind) else kind)
    classes = _distinct_labels(rows, labels)
    if cells.is_text(classes.type):
        if _are_printed_lists(classes):
            if not wants_one:
                return _many_labels(column, None, _list_statistics(rows, column, None))
            _warn(f"Each list such as {classes[0].as_py()} is one class. For several labels, give --multi-label ,")
        check_whole_numbers(classes)
        _warn_of_joined_labels(classes)
    return LearnedLabels(labels, classes.to_pylist())


def adapt_labels(
    labels: OneLabel | ManyLabels, classes: list[object], table: Table, rows: StoredTable
) -> OneLabel | ManyLabels:
    """How a test table's labels are read for a model with these `classes`. Unknown labels are reported."""
    if isinstance(labels, OneLabel):
        ending = whole_ending(pa.array(classes, labels.kind)) if cells.is_text(labels.kind) else ""
        labels = replace(labels, whole_ending=ending)
        report_unknown(_distinct_labels(rows, labels).to_pylist(), classes, table.name, "count as errors")
        return labels
    statistics = _list_statistics(rows, labels.column, labels.separator)
    if statistics.n_indicators == len(labels.names):
        return replace(labels, are_indicators=True)
    if statistics.n_indicators and statistics.n_indicators > 2:
        raise ValueError(
            f"The rows of {table.name} have {statistics.n_indicators} zeros and ones each, but the model has "
            f"{len(labels.names)} labels. Give one for each label, or list the labels' names."
        )
    ending = whole_ending(pa.array(labels.names, pa.string()))
    found = respell_whole_numbers(pa.array(statistics.names, pa.string()), ending)
    report_unknown(found.to_pylist(), classes, table.name, "are not counted")
    return replace(labels, whole_ending=ending, are_indicators=False)


def _many_labels(column: str, separator: str | None, statistics: ListStatistics) -> LearnedLabels:
    n_labels = statistics.n_indicators
    if n_labels:
        labels = ManyLabels(column, separator or ",", [str(place) for place in range(n_labels)], are_indicators=True)
    else:
        check_whole_numbers(pa.array(statistics.names, pa.string()))
        labels = ManyLabels(column, separator or ",", statistics.names)
    return LearnedLabels(labels, list(labels.names))


def _distinct_labels(rows: StoredTable, labels: OneLabel) -> pa.Array:
    return pa.concat_arrays(rows.map(labels.columns, partial(_distinct_in_chunk, labels))).unique()


def _distinct_in_chunk(labels: OneLabel, chunk: TableChunk) -> pa.Array:
    return labels.read(chunk).unique()


def _list_statistics(rows: StoredTable, column: str, separator: str | None) -> ListStatistics:
    chunks = rows.map([column], partial(_list_statistics_of_chunk, separator or ","))
    names = set().union(*(chunk.names for chunk in chunks))
    lengths = set().union(*(chunk.lengths for chunk in chunks))
    return ListStatistics(sorted(names), lengths)


def _list_statistics_of_chunk(separator: str, chunk: TableChunk) -> ListStatistics:
    name_lists = to_name_lists(chunk.rows.column(0), separator)
    names = name_lists.flatten().unique().to_pylist()
    lengths = name_lists.value_lengths().unique().to_pylist()
    return ListStatistics(names, set(lengths))


def _are_printed_lists(classes: pa.Array) -> bool:
    """Brackets alone, as in [none], are not enough: there must be quotes, or a list of several items."""
    if not pc.all(lists.may_be_printed(classes)).as_py() or not pc.all(matches(classes, lists.ANY_LIST)).as_py():
        return False
    has_several = pc.greater(pc.list_value_length(lists.ListSyntax().split(classes)), 1)
    return pc.any(pc.or_(has_several, matches(classes, lists.QUOTED_NAMES))).as_py()


def _warn_of_joined_labels(classes: pa.Array) -> None:
    """Point to --multi-label if most classes with a separator in them are made of other classes."""
    for separator in COMMON_SEPARATORS:
        joined = classes.filter(pc.match_substring(classes, separator))
        pieces = pc.utf8_trim_whitespace(pc.split_pattern(joined, separator).flatten())
        if len(joined) and pc.mean(pc.is_in(pieces, classes)).as_py() > 0.5:
            _warn(
                f"Each combination such as {joined[0].as_py()!r} is a class of its own. If these are several labels, "
                f"give --multi-label '{separator}'"
            )


def _warn(message: str) -> None:
    warnings.warn(message, stacklevel=2)
