"""Steps that every reader of written values shares."""

import pyarrow as pa
import pyarrow.compute as pc

# Only where a number or a date is expected: as a label or category, "NA" may well be Namibia.
MISSING_MARKERS = pa.array(["", "na", "n/a", "#n/a", "nan", "nat", "null", "none", "?", "-", "."], pa.large_string())
TRUTH_VALUES = pa.array(["true", "false"], pa.large_string())
# The cure that ends a complaint about a cell.
OTHER_KINDS = "Correct or empty the cell; or, when fitting, name the column as categorical or text, or ignore it."


class CellError(ValueError):
    """A cell that cannot be read. `position` counts within the array that was given."""

    def __init__(self, cell: object, position: int, problem: str) -> None:
        super().__init__(cell, position, problem)
        self.cell = cell
        self.position = position
        self.problem = problem

    def __str__(self) -> str:
        return f"{self.cell!r:.60} {self.problem}"


def refuse_any(cells: pa.Array, is_wrong: pa.Array, problem: str) -> None:
    """Raise for the first wrong cell that has a value."""
    position = pc.index(pc.and_(is_wrong, cells.is_valid()), True).as_py()
    if position >= 0:
        raise CellError(cells[position].as_py(), position, problem)


def without_markers(cells: pa.Array) -> pa.Array:
    """Trimmed strings, with null where a cell says that its value is missing."""
    strings = pc.utf8_trim_whitespace(cells.cast(pa.large_string()))
    return pc.if_else(pc.is_in(pc.ascii_lower(strings), MISSING_MARKERS), None, strings)


def plain_characters(strings: pa.Array) -> pa.Array:
    """The strings with ordinary digits, spaces and signs in place of full-width and typographic ones."""
    if pc.all(pc.string_is_ascii(strings), min_count=0).as_py():
        return strings
    strings = pc.replace_substring(pc.utf8_normalize(strings, "NFKC"), "\N{MINUS SIGN}", "-")
    return pc.replace_substring(strings, "\N{RIGHT SINGLE QUOTATION MARK}", "'")


def matches(strings: pa.Array, pattern: str) -> pa.Array:
    """Whether each string matches as a whole."""
    return pc.match_substring_regex(strings, f"^(?:{pattern})$")


def count_true(flags: pa.Array) -> int:
    return pc.sum(flags, min_count=0).as_py()


def large(string: str) -> pa.Scalar:
    """The string as a `large_string`, since Arrow joins only strings of one type."""
    return pa.scalar(string, pa.large_string())
