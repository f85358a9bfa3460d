"""Dates that are written as strings."""

import datetime

import pytest
from numpy.testing import assert_array_equal

from mclogit_dask.preprocessing import dates
from tests.preprocessing.support import DAYS, encoded, kind_of, parsed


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


def test_a_new_spelling_needs_only_a_respelling(monkeypatch):
    cells = [day.strftime("%Y_%m_%d") for day in DAYS]
    assert kind_of(cells) is None
    underscores = dates.Respelling(r"^(\d{4})_(\d\d)_(\d\d)$", r"\1-\2-\3")
    monkeypatch.setattr(dates, "RESPELLINGS", [*dates.RESPELLINGS, underscores])
    assert kind_of(cells) == "date"
    assert_array_equal(encoded(cells), encoded(DAYS))
