"""How a column writes its numbers or dates, settled from samples of the whole table."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field, replace

import pyarrow as pa
import pyarrow.compute as pc

from . import dates, numbers
from .strings import without_markers

Samples = Mapping[Hashable, pa.Array]


@dataclass(frozen=True)
class Notation:
    """How one column is written. None leaves a question to the cells, which are refused if they leave it open.

    Attributes
    ----------
    decimal : the decimal mark, "." or ",".
    unit : the unit or currency, in one of its spellings, or "".
    day_first : whether 03/04/2024 is in April.
    assumes_point : whether, without a known mark, 1.234 is taken as programs mean it.
    """

    decimal: str | None = None
    unit: str = ""
    day_first: bool | None = None
    assumes_point: bool = True

    def overruled_by(self, other: Notation) -> Notation:
        """This notation, with the decimal mark and the order of dates of `other` where that has them."""
        day_first = self.day_first if other.day_first is None else other.day_first
        return replace(self, decimal=other.decimal or self.decimal, day_first=day_first)

    def describe(self) -> str:
        """What is worth telling a user, such as "kg, decimal comma"."""
        remarks = []
        if self.unit:
            remarks.append(self.unit)
        if self.decimal == ",":
            remarks.append("decimal comma")
        if self.day_first is not None:
            remarks.append("day first" if self.day_first else "month first")
        return ", ".join(remarks)

    def parse(self, cells: pa.Array, kind: str) -> pa.Array:
        """Strings as timestamps if `kind` is "date", and otherwise as float64."""
        if kind == "date":
            return dates.to_timestamps(cells, self.day_first)
        return numbers.to_numbers(cells, self.decimal, self.unit, self.assumes_point)


@dataclass(frozen=True)
class Conventions:
    """What is known about a table's notation before its cells are looked at.

    Attributes
    ----------
    given : what the user said, which holds for every column.
    likely_mark : the decimal mark that such a file usually has. A comma is never assumed, only feared.
    columns_agree : whether all columns have one decimal mark. If not, a column's own cells come first.
    """

    given: Notation = field(default_factory=Notation)
    likely_mark: str = "."
    columns_agree: bool = True


def settle_notations(
    samples: Samples,
    kinds: Mapping[Hashable, str],
    conventions: Conventions,
    fitted: Mapping[Hashable, Notation] | None = None,
) -> dict[Hashable, Notation]:
    """The notation of each sampled column of numbers or dates, where there is something to say about it.

    What the user said comes first, then the column's own cells, then the other columns', and last the notation
    that a model was `fitted` on. The unit is always the fitted one.
    """

    def cells_of(kind: str) -> Samples:
        return {name: without_markers(cells).drop_null() for name, cells in samples.items() if kinds[name] == kind}

    notations = _number_notations(cells_of("numeric"), conventions, fitted)
    notations |= _date_notations(cells_of("date"), conventions.given.day_first, fitted or {})
    return {name: notation for name, notation in notations.items() if notation != Notation()}


def commonest_unit(units: pa.Array) -> str:
    """The most frequent unit, and of equally frequent ones the first in the alphabet. It is "" if there is none."""
    distinct, counts = units.drop_null().value_counts().flatten()
    if not len(distinct):
        return ""
    commonest = distinct.filter(pc.equal(counts, pc.max(counts)))
    return min(commonest.to_pylist())


def _number_notations(
    samples: Samples, conventions: Conventions, fitted: Mapping[Hashable, Notation] | None
) -> dict[Hashable, Notation]:
    """The decimal mark and unit of each column of numbers. `fitted` is None while a model is being fitted."""
    are_plain = all(numbers.as_plain_numbers(cells) is not None for cells in samples.values())
    if are_plain and conventions == Conventions() and not fitted:
        return {}
    amounts = {name: numbers.split_amounts(cells) for name, cells in samples.items()}
    own_marks = {name: numbers.decimal_mark(column.numbers) for name, column in amounts.items()}
    all_numbers = pa.chunked_array([column.numbers for column in amounts.values()], pa.large_string())
    shared_mark = numbers.decimal_mark(all_numbers)
    table_may_use_comma = conventions.likely_mark == "," or "," in own_marks.values()

    notations = {}
    for name, column in amounts.items():
        # A new model takes the unit from the cells. A fitted one keeps the unit that it learnt.
        expected = Notation(unit=commonest_unit(column.units)) if fitted is None else fitted.get(name, Notation())
        if conventions.columns_agree:
            mark = conventions.given.decimal or own_marks[name] or shared_mark
        else:
            mark = own_marks[name] or conventions.given.decimal
        if mark is None:
            mark = _mark_by_custom(column.numbers, expected, conventions.likely_mark)

        is_plain = not expected.unit and numbers.as_plain_numbers(samples[name]) is not None
        if is_plain and mark == "." and conventions.likely_mark == ".":
            # Plain numbers say nothing about what the same people would mean by 1,234 in another file.
            notations[name] = Notation()
        else:
            may_use_comma = table_may_use_comma or expected.decimal == ","
            assumes_point = mark is not None or not may_use_comma
            notations[name] = Notation(decimal=mark, unit=expected.unit, assumes_point=assumes_point)
    return notations


def _mark_by_custom(digits: pa.Array, expected: Notation, likely_mark: str) -> str | None:
    """The decimal mark of numbers such as 1,234, if the kind of file agrees with the model or the currency."""
    has_points = pc.any(pc.match_substring(digits, ".")).as_py()
    mark = expected.decimal
    if mark is None and expected.unit in numbers.COMMA_GROUPED_CURRENCIES and not has_points:
        mark = "."
    return mark if mark == likely_mark else None


def _date_notations(
    samples: Samples, given_order: bool | None, fitted: Mapping[Hashable, Notation]
) -> dict[Hashable, Notation]:
    """The order of each column of dates. An order is True for day first, False for month first, or None."""
    own_orders = {name: dates.is_day_first(cells) for name, cells in samples.items()}
    known_orders = set(own_orders.values()) - {None}
    shared_order = known_orders.pop() if len(known_orders) == 1 else None
    notations = {}
    for name, own_order in own_orders.items():
        fitted_order = fitted.get(name, Notation()).day_first
        if given_order is None and fitted_order is None and dates.may_start_with_the_year(samples[name]):
            raise ValueError(
                f"The dates in column {name!r}, such as {samples[name][0].as_py()!r}, may start with the year. If so, "
                "write it in full; if not, give --day-first or --month-first, or TableEncoder(day_first=True) or False."
            )
        by_precedence = [given_order, own_order, shared_order, fitted_order]
        day_first = next((order for order in by_precedence if order is not None), None)
        notations[name] = Notation(day_first=day_first)
    return notations
