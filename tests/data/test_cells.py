import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mclogit_dask.data.cells import decimal_mark, looks_numeric, tidy, to_name_lists, to_numbers


def column(*cells):
    return pa.chunked_array([cells], pa.string())


def numbers(*cells, delimiter=",", mark=None):
    mark = mark or decimal_mark([column(*cells)], delimiter)
    return to_numbers(column(*cells), "pay", "row {}".format, mark).to_pylist()


@pytest.mark.parametrize(
    ("cells", "delimiter"),
    [
        (["1234.5", "-2", ""], ","),
        ([" 1.2345E3 ", "−2", "NA"], ","),
        (["1,234.5", "-2", "n/a"], ","),
        (["1234.5", "-2", None], ";"),
        (["1234,5", "-2", "-"], ";"),
        (["1.234,5", "-2,0", "?"], ";"),
        (["1\xa0234,5", "-2", "NULL"], "\t"),
    ],
)
def test_numbers_in_any_common_spelling(cells, delimiter):
    assert looks_numeric(column(*cells))
    assert numbers(*cells, delimiter=delimiter) == [1234.5, -2, None]


@pytest.mark.parametrize(("cell", "delimiter"), [("1,234", ","), ("1,234", ";"), ("1.234", ";")])
def test_an_ambiguous_number_needs_its_decimal_mark(cell, delimiter):
    with pytest.raises(ValueError, match=r"row 1.*--decimal"):
        numbers("5", cell, delimiter=delimiter)
    assert {numbers(cell, mark=mark)[0] for mark in ".,"} == {1.234, 1234}


@pytest.mark.parametrize("stray", ["about 3", "#DIV/0!", "3 kg", "3,5"])
def test_a_stray_cell_among_numbers_is_named(stray):
    assert looks_numeric(column("1.5", "2.5", stray))
    with pytest.raises(ValueError, match=f"'{stray}' in column 'pay', row 2"):
        numbers("1.5", "2.5", stray)


@pytest.mark.parametrize("cells", [["007", "12", "13"], ["2024-01-31"], ["31.01.2024"], ["red", "1"], [None]])
def test_codes_dates_and_words_are_not_numbers(cells):
    assert not looks_numeric(column(*cells))


@given(st.lists(st.floats(allow_nan=False, allow_infinity=False), min_size=1), st.sampled_from(".,"))
def test_printed_numbers_come_back_exactly(values, mark):
    assert numbers(*(repr(value).replace(".", mark) for value in values), "NA", mark=mark) == [*values, None]


def test_tidy_names_keep_what_tells_them_apart():
    assert tidy(column(" 007", "7 ", "NA", "cafe\u0301", " ")).to_pylist() == ["007", "7", "NA", "café", None]


def test_lists_of_names():
    cells = column("a, b", None, "", "['a', 'b']", '["c"]', "[]", "c,")
    assert to_name_lists(cells, ",").to_pylist() == [["a", "b"], [], [], ["a", "b"], ["c"], [], ["c"]]
    assert to_name_lists(pa.chunked_array([[[0], [1, 2], None]])[1:], None).to_pylist() == [["1", "2"], []]
