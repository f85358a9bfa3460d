import csv
import io
import os

import pandas as pd
import pyarrow as pa
import pytest

from mclogit_dask.io.files import refuse_to_overwrite
from mclogit_dask.io.writing import write_delimited, write_table


def as_csv(columns):
    file = io.BytesIO()
    write_delimited(iter([pa.table(columns)]), file)
    return list(csv.reader(io.StringIO(file.getvalue().decode(), newline="")))


@pytest.mark.parametrize("name", ["out.csv", "out.TSV", "out.csv.gz", "new/out.parquet"])
def test_chunks_are_written_in_order(tmp_path, name):
    frame = pd.DataFrame({"text": ['a "b", c', "line\nbreak", "é"], "x": [1.5, -2.0, 3.0]})
    rows = pa.table(frame)
    write_table(iter([rows[:0], rows[:2], rows[2:]]), str(tmp_path / name))
    path = tmp_path / name
    separator = "\t" if "TSV" in name else ","
    back = pd.read_parquet(path) if "parquet" in name else pd.read_csv(path, sep=separator)
    pd.testing.assert_frame_equal(back, frame)


@pytest.mark.parametrize("cell", ["=1+1", "+A1", "-1+A1", "@SUM(A1)", " =1", "\t1", "-2-3"])
def test_a_formula_stays_text(cell):
    columns = {cell: [cell], "category": pa.array([cell]).dictionary_encode()}
    assert as_csv(columns) == [[f"'{cell}", "category"], [f"'{cell}"] * 2]


@pytest.mark.parametrize("cell", ["-1", "+1", "-1,5", "-1.5e-3", "007", "a=b", "-"])
def test_numbers_and_plain_text_are_left_alone(cell):
    assert as_csv({"a": [cell]}) == [["a"], [cell]]


def test_lists_are_written_as_json():
    assert as_csv({"a": [["x", "é"], None], "b": [1, 2]})[1:] == [['["x", "é"]', "1"], ["", "2"]]


def test_durations_are_written_in_seconds():
    assert as_csv({"a": pa.array([1500, None], pa.duration("ms")), "b": [1, 2]})[1:] == [["1.5", "1"], ["", "2"]]


def test_a_failure_leaves_the_old_file_and_nothing_else(tmp_path):
    def chunks():
        yield pa.table({"a": [1]})
        raise KeyboardInterrupt

    (tmp_path / "out.csv").write_text("old")
    with pytest.raises(KeyboardInterrupt):
        write_table(chunks(), str(tmp_path / "out.csv"))
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_a_file_is_replaced_in_one_step_where_renaming_refuses_to_overwrite(tmp_path, monkeypatch):
    def rename_as_on_windows(source, target):
        raise FileExistsError(target)

    path = tmp_path / "out.csv"
    path.write_text("old")
    monkeypatch.setattr(os, "rename", rename_as_on_windows)
    os.link(path, tmp_path / "same file")
    write_table(iter([pa.table({"a": [1]})]), str(path))
    assert path.read_text() == '"a"\n1\n'
    assert (tmp_path / "same file").read_text() == "old"  # A copy would have been written into it.


def test_an_input_is_never_the_output(tmp_path):
    source = tmp_path / "in.csv"
    source.write_text("a\n")
    (tmp_path / "link").symlink_to(source)
    for url in [source, tmp_path / "*.csv", tmp_path, tmp_path / "link", f"file://{source}"]:
        with pytest.raises(ValueError, match="also an input"):
            refuse_to_overwrite(f"{tmp_path}/./in.csv", str(url))
    with pytest.raises(ValueError, match="inside the input folder"):
        refuse_to_overwrite(str(tmp_path / "out.csv"), str(tmp_path))
    refuse_to_overwrite(str(tmp_path / "out.csv"), str(source), None)
