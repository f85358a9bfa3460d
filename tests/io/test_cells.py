import pyarrow as pa

from mclogit_dask.io.cells import filter_items, tidy


def test_tidy_names_keep_what_tells_them_apart():
    column = pa.chunked_array([[" 007", "7 ", "NA", "cafe\u0301", " "]])
    assert tidy(column).to_pylist() == ["007", "7", "NA", "café", None]


def test_items_are_filtered_within_their_lists():
    lists = pa.array([[0], [1, 2], None, [3]])[1:]
    assert filter_items(lists, pa.array([False, True, True])).to_pylist() == [[2], [], [3]]
