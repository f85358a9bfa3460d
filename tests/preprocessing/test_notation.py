"""Numbers, dates and lists that are written as strings."""

import datetime
import json

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from mclogit_dask import TableEncoder
from mclogit_dask.preprocessing.kinds import kind_from_notation
from mclogit_dask.preprocessing.lists import ListSyntax
from mclogit_dask.preprocessing.notation import Conventions, Notation, settle_notations
from mclogit_dask.preprocessing.strings import CellError

DAYS = [datetime.datetime(2023, 11, 28), datetime.datetime(2024, 3, 4), datetime.datetime(1999, 1, 2)]


def kind_of(cells):
    return kind_from_notation("c", pa.array(cells, pa.string()), is_typed=False)


def parsed(cells, kind="numeric", likely_mark=".", **said):
    cells = pa.array(cells, pa.string())
    notations = settle_notations({"c": cells}, {"c": kind}, Conventions(Notation(**said), likely_mark))
    return notations.get("c", Notation()).parse(cells, kind).to_pylist()


def encoded(values, **settings):
    return TableEncoder(**settings).fit_transform(pd.DataFrame({"c": values}))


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


@pytest.mark.parametrize(
    "cells",
    [
        ["007", "12", "13"],
        ["2024-01-31"],
        ["31.01.2024"],
        ["red", "1"],
        [None],
        ["N21", "N22"],
        ["1st", "2nd", "3rd"],
        ["3G", "4G", "5G"],
        ["1.1", "1.2", "2.1", "2.1.1"],
        ["10.100.100.101", "10.100.100.102", "10.100.100.9"],
    ],
)
def test_codes_dates_and_words_are_not_numbers(cells):
    assert kind_of(cells) != "numeric"


@given(st.lists(st.floats(allow_nan=False, allow_infinity=False), min_size=1), st.sampled_from(".,"))
def test_printed_numbers_come_back_exactly(values, mark):
    assert parsed([*(repr(value).replace(".", mark) for value in values), "NA"], decimal=mark) == [*values, None]


@pytest.mark.parametrize(
    "spelling",
    [
        "%Y-%m-%d",
        "%Y.%m.%d",
        "%d-%b-%y",
        "%d%b%Y",
        "%d %B %Y",
        "%A, %B %d, %Y",
        "%d/%m/%Y",
        "%m/%d/%Y",
        "%d.%m.%Y %H:%M",
        "%m/%d/%y %I:%M %p",
        "%d-%m-%y",
        "{0.year}年{0.month}月{0.day}日",
    ],
)
def test_dates_in_the_usual_spellings(spelling):
    cells = [day.strftime(spelling) if "%" in spelling else spelling.format(day) for day in DAYS]
    assert kind_of(cells) == "date"
    assert parsed(cells, "date") == DAYS
    assert_array_equal(encoded(cells), encoded(DAYS))


@pytest.mark.parametrize("cells", [["1.2.10", "1.3.11"], ["11-1011", "29-1141"], ["45/67/2020", "50/60/2021"]])
def test_versions_and_codes_are_not_dates(cells):
    assert kind_of(cells) is None


def test_the_order_of_day_and_month_is_never_guessed():
    cells = ["04/03/2024", "02/01/1999"]
    with pytest.raises(ValueError, match="day_first=True"):
        encoded(cells)
    assert_array_equal(encoded(cells, day_first=True), encoded(DAYS[1:]))
    assert parsed(cells, "date", day_first=False) == [datetime.datetime(2024, 4, 3), datetime.datetime(1999, 2, 1)]
    with pytest.raises(ValueError, match="'12/25/2024' is not a date such as 31/12/2024"):
        encoded(["25/12/2024", "26/12/2024", "12/25/2024"])


def test_short_dates_that_may_start_with_the_year_are_not_guessed():
    cells = ["24-01-05", "24-01-17", "24-02-09"]
    with pytest.raises(ValueError, match=r"column 'c'.* may start with the year"):
        encoded(cells)
    assert parsed(cells, "date", day_first=True)[0] == datetime.datetime(2005, 1, 24)


def test_new_rows_are_read_in_the_notation_of_the_training_rows():
    train = pd.DataFrame({"mass": ["1,5 kg", "2.000,5 kg"], "day": ["28/11/2023", "02/01/1999"]})
    encoder = TableEncoder().fit(train)
    written = encoder.transform(pd.DataFrame({"mass": ["1.200 kg"], "day": ["04/03/2024"]}))
    assert_array_equal(written, encoder.transform(pd.DataFrame({"mass": [1200], "day": [DAYS[1]]})))
    with pytest.raises(ValueError, match="'3 g' is not in 'kg'"):
        encoder.transform(train.assign(mass="3 g"))


def test_one_partition_settles_the_notation_of_all():
    frame = pd.DataFrame({"pay": ["1,200", "2,400", "3,100", "7,5"], "day": ["01/02/2024"] * 3 + ["13/02/2024"]})
    lazy = TableEncoder().fit_transform(dd.from_pandas(frame, 4))
    typed = pd.DataFrame({"pay": [1.2, 2.4, 3.1, 7.5], "day": pd.to_datetime(frame["day"], dayfirst=True)})
    assert_allclose(lazy.compute(), TableEncoder().fit_transform(typed), atol=1e-6)


@pytest.mark.parametrize(
    "cell",
    [
        "['Tools, small', 'Toys']",
        '["Tools, small","Toys"]',
        "['Tools, small' 'Toys']",
        "[np.str_('Tools, small'), np.str_('Toys')]",
        "('Tools, small', 'Toys')",
        "{'Tools, small', 'Toys'}",
        'c("Tools, small", "Toys")',
        '{"Tools, small",Toys}',
        "['Tools, small', None, 'Toys']",
    ],
)
def test_a_printed_list_is_one_however_it_was_printed(cell):
    assert ListSyntax().split(pa.array([cell]), ",").to_pylist() == [["Tools, small", "Toys"]]


@given(st.lists(st.text("ab,'\"\\[] é😀", min_size=1), min_size=1), st.sampled_from([repr, json.dumps]))
def test_any_names_that_python_or_json_print_come_back(names, printer):
    assert ListSyntax().split(pa.array([printer(names)]), ",").to_pylist() == [names]


@pytest.mark.parametrize(
    ("values", "name", "kind", "message"),
    [
        ([f"A{i}-7" for i in range(30)], "c", "ignored", "'c' is left out.*identifiers"),
        (["1", "2", "3", "4+"] * 5, "c", "categorical", r"mostly numbers.*'4\+'"),
        ([*map(str, range(20)), "x1", "x2", "x3"], "c", "ignored", r"mostly numbers, but is left out.*'x\d'"),
        (list(range(20)), "Unnamed: 3", "ignored", "has no name"),
    ],
)
def test_a_column_is_not_dropped_or_retyped_in_silence(values, name, kind, message):
    frame = pd.DataFrame({name: values, "x": np.arange(len(values))})
    with pytest.warns(UserWarning, match=message):
        assert TableEncoder().fit(frame).kinds_[name] == kind
