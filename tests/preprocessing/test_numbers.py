"""Numbers that are written as strings."""

import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from mclogit_dask.preprocessing.strings import CellError
from tests.preprocessing.support import encoded, kind_of, parsed


@pytest.mark.parametrize(
    ("cells", "likely_mark"),
    [
        (["1234.5", "-2", ""], "."),
        ([" 1.2345E3 ", "−2", "NA"], "."),
        (["1,234.5", "-2", "n/a"], "."),
        (["1234.5", "-2", None], ","),
        (["1234,5", "-2", "-"], ","),
        (["1.234,5", "-2,0", "?"], ","),
        (["1\xa0234,5", "-2", "NULL"], "."),
        (["1'234.5", "-2", None], ","),
        (["$1,234.50", "-$2", "n/a"], "."),
        (["£1,234.50", "(£2.00)", None], "."),
        (["1.234,50 €", "-2,00 €", ""], ","),
        (["kr 1 234,50", "kr -2", None], "."),
        (["USD 1234.5", "USD -2", None], "."),
        (["1234.5%", "-2 %", None], "."),
        (["1234.5kg", "-2 KG", None], "."),
        (["1234.5 years", "-2 year", None], "."),
        (["1234.5 °C", "-2 °C", None], "."),
        (["1234.5 m²", "-2 m2", None], "."),
    ],
)
def test_numbers_in_any_common_spelling(cells, likely_mark):
    assert kind_of(cells) == "numeric"
    assert parsed(cells, likely_mark=likely_mark) == [1234.5, -2, None]
    assert_array_equal(encoded(cells), encoded([1234.5, -2, None]))


def test_digits_grouped_in_lakhs():
    assert parsed(["₹12,34,567.50", "₹1,200"]) == [1234567.5, 1200]


@pytest.mark.parametrize(("cell", "likely_mark"), [("1,234", "."), ("1,234", ","), ("1.234", ",")])
def test_an_ambiguous_number_needs_its_decimal_mark(cell, likely_mark):
    with pytest.raises(CellError, match="--decimal") as error:
        parsed(["5", cell], likely_mark=likely_mark)
    assert error.value.position == 1
    assert {parsed([cell], decimal=mark)[0] for mark in ".,"} == {1.234, 1234}


@pytest.mark.parametrize("stray", ["about 3", "#DIV/0!", "3 kg", "3,5"])
def test_a_stray_cell_among_numbers_is_named(stray):
    assert kind_of(["1.5", "2.5", stray]) == "numeric"
    with pytest.raises(CellError, match=f"'{stray}' is not a number") as error:
        parsed(["1.5", "2.5", stray])
    assert error.value.position == 2


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["1.5 kg", "2.5 kg", "3.5 lb"], "'3.5 lb' is not in 'kg'"),
        (["$1.50", "$2.50", "€3.50"], r"'€3.50' is not in '\$'"),
        (["1.5 MW", "2.5 MW", "3.5 mW"], "'3.5 mW' is not in 'MW'"),
        (["1.5%", "2.5%", "0.3"], "'0.3' may be a share or a percentage"),
    ],
)
def test_amounts_in_two_units_are_refused(cells, message):
    with pytest.raises(ValueError, match=message):
        encoded(cells)


@given(st.lists(st.floats(allow_nan=False, allow_infinity=False), min_size=1), st.sampled_from(".,"))
def test_printed_numbers_come_back_exactly(values, mark):
    assert parsed([*(repr(value).replace(".", mark) for value in values), "NA"], decimal=mark) == [*values, None]
