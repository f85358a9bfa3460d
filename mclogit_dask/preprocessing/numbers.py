"""Numbers as people write them: with either decimal mark, grouped digits, and a unit or currency."""

from contextlib import suppress
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from .strings import OTHER_KINDS, count_true, large, matches, plain_characters, refuse_any, without_markers


def _number_pattern(mark: str, grouping: str) -> str:
    """A regular expression for an unsigned number with this decimal `mark` and `grouping` between digits."""
    in_thousands = rf"[1-9]\d{{0,2}}(?:{grouping}\d{{3}})+"
    # India writes 12,34,567.5, and only with a decimal point.
    in_lakhs = rf"[1-9]\d?(?:{grouping}\d\d)+{grouping}\d{{3}}" if mark == "." else in_thousands
    whole = rf"(?:\d+|{in_thousands}|{in_lakhs})"
    exponent = r"(?:[eE][+-]?\d+)?"
    return rf"(?:{whole}(?:[{mark}]\d*)?|[{mark}]\d+){exponent}"


# For each decimal mark, the characters that may group digits, and the patterns of a number.
GROUPING = {".": "[,' ]", ",": "[.' ]"}
UNSIGNED = {mark: _number_pattern(mark, grouping) for mark, grouping in GROUPING.items()}
NUMBER = {mark: f"[-+]?{unsigned}" for mark, unsigned in UNSIGNED.items()}
# Only a currency may come first, since other letters before digits make a code, such as N21.
CURRENCY_CODES = "USD|EUR|GBP|CHF|JPY|CNY|INR|CAD|AUD|NZD|SEK|NOK|DKK|PLN|BRL|MXN|ZAR|KRW|SGD|HKD"
CURRENCY = rf"[A-Z]{{0,2}}\p{{Sc}}|{CURRENCY_CODES}|Rs\.?|kr\.?"
UNIT = r"%|(?:[A-Za-z]|[^\x00-\x7f])(?:[A-Za-z/$]|[^\x00-\x7f]){0,11}\.?|[a-z]?m[23]"
AMOUNT = (
    rf"^(?P<sign>[-+]?)(?:(?P<currency>{CURRENCY}) ?)?"
    rf"(?P<number>{NUMBER['.']}|{NUMBER[',']})(?: ?(?P<unit>{UNIT}))?$"
)
# Elsewhere letter case is a matter of taste, but here it tells milli from mega, and bits from bytes.
CASED_UNIT = r"[mM](?:Wh?|J|V|Pa|Hz)|[MGT][bB](?:ps|/s)?"
# Accountants write a negative amount of money in brackets.
BRACKETED_MONEY = r"^\(([^()]*\p{Sc}[^()]*)\)$"
# The countries of these currencies group thousands with commas, so $1,200 needs no further evidence.
COMMA_GROUPED_CURRENCIES = ("$", "£", "¥", "₹")


class Amounts(NamedTuple):
    """Strings taken apart. Both arrays have one string for each, which is null if it is no amount.

    Attributes
    ----------
    numbers : the signed number as it was written, such as "-1,200.50".
    units : the unit or currency in one spelling, or "".
    """

    numbers: pa.Array
    units: pa.Array

    @property
    def n_numbers(self) -> int:
        return len(self.numbers) - self.numbers.null_count


def as_plain_numbers(cells: pa.Array) -> pa.Array | None:
    """Float64 if every cell is written as programs write numbers, or else None. This is the fast way."""
    with suppress(pa.ArrowInvalid):
        # A cast that fails still reads every cell, so a few are tried first.
        cells[:16].cast(pa.float64())
        return cells.cast(pa.float64())
    return None


def split_amounts(strings: pa.Array) -> Amounts:
    """Take strings such as "-$1,200.50" and "3 kg" apart into numbers and units."""
    if as_plain_numbers(strings) is not None:
        return Amounts(numbers=strings, units=pc.if_else(strings.is_valid(), large(""), None))
    strings = plain_characters(strings)
    if pc.any(pc.starts_with(strings, "(")).as_py():
        strings = pc.replace_substring_regex(strings, BRACKETED_MONEY, r"-\1")
    sign, currency, number, unit = pc.extract_regex(strings, AMOUNT).flatten()
    written = pc.binary_join_element_wise(currency, unit, large("")).dictionary_encode()
    units = _in_one_spelling(written.dictionary).take(written.indices)
    return Amounts(numbers=pc.binary_join_element_wise(sign, number, large("")), units=units)


def _in_one_spelling(units: pa.Array) -> pa.Array:
    """The units in lower case and singular, without a final point, unless their case has a meaning."""
    folded = pc.utf8_rtrim(pc.utf8_lower(units), ".")
    # "1 year" and "2 years" have one unit, but "1 m" and "2 ms" do not.
    folded = pc.replace_substring_regex(folded, r"^([a-z]{2,})s$", r"\1")
    return pc.if_else(matches(units, CASED_UNIT), units, folded)


def decimal_mark(numbers: pa.Array) -> str | None:
    """The mark that more of the numbers can be read with, or None if they do not tell."""
    with_point = count_true(matches(numbers, NUMBER["."]))
    with_comma = count_true(matches(numbers, NUMBER[","]))
    if with_point == with_comma:
        return None
    return "." if with_point > with_comma else ","


def to_numbers(cells: pa.Array, mark: str | None, unit: str = "", assumes_point: bool = True) -> pa.Array:
    """Float64, with null or NaN where a value is missing. True and false are 1 and 0.

    Without a decimal `mark`, the cells must settle it. If `assumes_point`, plain numbers have a point.
    """
    expects_plain = not unit and (mark == "." or (mark is None and assumes_point))
    plain = as_plain_numbers(cells) if expects_plain else None
    if plain is not None:
        return plain
    # Often only markers such as "NA" stand in the way of the fast route.
    strings = without_markers(cells)
    plain = as_plain_numbers(strings) if expects_plain else None
    if plain is not None:
        return plain

    numbers = _without_unit(cells, strings, unit) if unit else _with_truth_as_digits(plain_characters(strings))
    mark = mark or decimal_mark(numbers)
    if mark is None and expects_plain and not pc.any(pc.match_substring(numbers, ",")).as_py():
        mark = "."
    _refuse_unreadable(strings, numbers, mark, unit)
    ungrouped = pc.replace_substring_regex(numbers, GROUPING[mark or "."], "")
    return pc.replace_substring(ungrouped, ",", ".").cast(pa.float64())


def _refuse_unreadable(strings: pa.Array, numbers: pa.Array, mark: str | None, unit: str) -> None:
    """Raise for a string whose number does not fit the decimal `mark`, or needs one when it is unknown."""
    is_number = matches(numbers, NUMBER[mark or "."]).fill_null(False)
    example = f"12{mark or '.'}5 {unit}".rstrip()
    refuse_any(strings, pc.invert(is_number), f"is not a number such as {example}. {OTHER_KINDS}")
    if mark is None:
        problem = (
            "may have decimals or thousands. Give the decimal mark, as in --decimal , or TableEncoder(decimal=',')."
        )
        refuse_any(strings, pc.match_substring_regex(numbers, "[.,]"), problem)


def _without_unit(cells: pa.Array, strings: pa.Array, unit: str) -> pa.Array:
    """The numbers in `strings`, which are the trimmed `cells`. A cell in another unit is refused."""
    numbers, units = split_amounts(strings)
    is_foreign = pc.invert(pc.is_in(units, pa.array([unit, "", None], units.type)))
    problem = f"is not in {unit!r}, the unit of the column. Give all amounts in that unit; or, when fitting, "
    refuse_any(cells, is_foreign, problem + "name the column as categorical or text, or ignore it.")
    if unit == "%":
        # Zero is the same either way.
        is_bare = pc.and_(pc.equal(units, ""), pc.match_substring_regex(numbers, "[1-9]"))
        refuse_any(cells, is_bare, "may be a share or a percentage. Write it with %, as the column's unit is.")
    return numbers


def _with_truth_as_digits(strings: pa.Array) -> pa.Array:
    lower = pc.ascii_lower(strings)
    for word, digit in [("true", "1"), ("false", "0")]:
        strings = pc.if_else(pc.equal(lower, word), large(digit), strings)
    return strings
