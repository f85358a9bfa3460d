"""Lists that were printed into one cell."""

import json

import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mclogit_dask.preprocessing.lists import ListSyntax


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
