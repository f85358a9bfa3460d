"""The formats beside CSV, and folders of Parquet files."""

import datetime
import gzip
import json
import sys
import tempfile
from types import SimpleNamespace

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import xlsxwriter

from mclogit_dask.io import input_files
from mclogit_dask.io.formats import svmlight
from mclogit_dask.io.formats.registry import FORMATS, FileFormat
from mclogit_dask.io.input_files import FileRows, ReadSettings
from mclogit_dask.io.tables import Table

ROWS = {"title": ["nurse, senior", "café cook"], "code": ["007", "2024-01-31"]}
RECORDS = pa.table(ROWS).to_pylist()


def read(url, **reading):
    with Table(str(url), ReadSettings(**reading), ["code"]) as table:
        return pa.concat_tables(chunk.rows for chunk in table.stream()).to_pydict()


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path


def write_workbook(path, **sheets):
    with xlsxwriter.Workbook(path, {"default_date_format": "dd/mm/yyyy", "nan_inf_to_errors": True}) as workbook:
        for name, rows in sheets.items():
            sheet = workbook.add_worksheet(name)
            for number, row in enumerate(rows):
                sheet.write_row(number, 0, row)


def test_a_workbook_gives_the_sheet_that_has_the_columns(folder):
    staff = [["Staff list"], [], ["code", "pay", "since"], ["007", 1.5, datetime.date(2024, 4, 3)], [7, None, None]]
    write_workbook("staff.xlsx", notes=[["Read me"], ["first"]], staff=staff)
    assert read("staff.xlsx") == {"code": ["007", "7"], "pay": ["1.5", None], "since": ["2024-04-03", None]}
    write_workbook("sums.xlsx", sums=[["code", "pay"], ["a", float("inf")]])
    assert read("sums.xlsx") == {"code": ["a"], "pay": [None]}  # the cell shows #DIV/0!
    assert read("staff.xlsx", sheet="notes") == {"Read me": ["first"]}
    with pytest.raises(ValueError, match=r"no sheet 'pay'\. It has 'notes', 'staff'"):
        read("staff.xlsx", sheet="pay")


def test_the_cells_of_a_workbook_keep_their_quotes_and_line_breaks(folder):
    titles = ['24" screen', 'a \\"b\\", c', "two\nlines", '"', "C:\\"]
    write_workbook("rows.xlsx", rows=[["title", "code"], *([title, "a"] for title in titles)])
    assert read("rows.xlsx")["title"] == titles


@pytest.mark.parametrize("name", ["rows.jsonl", "rows.ndjson.gz", "rows.txt"])
def test_json_lines_keep_their_strings(folder, name):
    content = "\n\n".join(map(json.dumps, RECORDS)).encode()
    (folder / name).write_bytes(gzip.compress(content) if name.endswith(".gz") else content)
    assert read(name) == ROWS


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (json.dumps(ROWS), "whole columns"),
        (pd.DataFrame(ROWS).to_json(), "whole columns"),
        ("[]", "an empty array"),
        ('{"code": "cut short \\ud83d"}', "half a character, at the end of 'cut short"),
    ],
)
def test_json_that_is_no_rows_of_text_is_refused(folder, content, message):
    (folder / "rows.json").write_text(content)
    with pytest.raises(ValueError, match=message):
        read("rows.json")


@pytest.mark.parametrize("name", ["rows.words", "unnamed"])
def test_a_new_format_needs_only_a_module_and_an_entry(folder, monkeypatch, name):
    def read_words(files):
        for source in files.sources:
            with source.open() as file:
                _, *words = file.read().decode().split()
            yield FileRows(source, pa.table({"code": words}))

    monkeypatch.setitem(sys.modules, "mclogit_dask.io.formats.words", SimpleNamespace(read=read_words))
    monkeypatch.setitem(FORMATS, "words", FileFormat("words", (".words",), signature=b"WORDS"))
    (folder / name).write_text("WORDS a b")
    assert read(name) == {"code": ["a", "b"]}


def test_a_json_array_of_objects(folder):
    (folder / "rows.json").write_text(json.dumps(RECORDS, indent=2))
    assert read("rows.json") == ROWS


@pytest.mark.parametrize("block_bytes", [10, 1000])
def test_json_keys_and_types_may_change_from_line_to_line(folder, monkeypatch, block_bytes):
    monkeypatch.setattr(input_files, "BLOCK_BYTES", block_bytes)
    records = [{"n": 1, "pay": 2, "tags": []}, {"n": 2.5, "pay": "n/a", "tags": ["a"], "late": True}]
    (folder / "rows.jsonl").write_text("\n".join(map(json.dumps, records)))
    assert read("rows.jsonl") == {"n": [1, 2.5], "pay": ["2", "n/a"], "tags": [[], ["a"]], "late": [None, True]}


@pytest.mark.parametrize(
    ("line", "message"), [('{"code": }', "Line 3 .* not JSON"), ("[1]", "Line 3 .* not an object")]
)
def test_a_broken_json_line_is_named(folder, line, message):
    (folder / "rows.jsonl").write_text(f'{{"code": 1}}\n\n{line}\n')
    with pytest.raises(ValueError, match=message):
        read("rows.jsonl")


@pytest.mark.parametrize(
    ("name", "writer"), [("a.feather", pa.ipc.new_file), ("unnamed", pa.ipc.new_file), ("a.arrow", pa.ipc.new_stream)]
)
def test_arrow_files_and_streams(folder, name, writer):
    rows = pa.table(ROWS)
    with writer(name, rows.schema) as file:
        file.write_table(rows, max_chunksize=1)
    assert read(name) == ROWS
    (folder / name).write_bytes((folder / name).read_bytes()[:-20])
    with pytest.raises(ValueError, match="cut short"):
        read(name)


def test_fasttext_labels_may_stand_anywhere(folder):
    (folder / "rows.train").write_text('__label__a red, "big" cup\n\nblue __label__b pen __label__c\nno label\n')
    assert read("rows.train") == {"label": [["a"], ["b", "c"], []], "text": ['red, "big" cup', "blue pen", "no label"]}


def test_the_extreme_classification_format_declares_its_size(folder):
    (folder / "train.txt").write_text("3 9 4\n0,3 1:0.5\n 2:1\n1 0:2 4:1\n")
    rows = read("train.txt")
    assert (rows[svmlight.LABEL], rows[svmlight.INDICES]) == ([[0, 3], [], [1]], [[1], [2], [0, 4]])
    (folder / "train.txt").write_text("3 9 4\n0,3 1:0.5\n")
    with pytest.raises(ValueError, match="declares 3 rows, but it has 1"):
        read("train.txt")


@pytest.mark.parametrize("kind", [pa.float64(), pa.null(), pa.int32()])
@pytest.mark.parametrize("value", ["text", ["a", "b"], datetime.date(2024, 1, 1)])
def test_a_column_may_be_empty_in_one_file(folder, kind, value):
    pq.write_table(pa.table({"note": pa.nulls(1, kind)}), "0.parquet")
    pq.write_table(pa.table({"note": [value]}), "1.parquet")
    assert read(folder) == {"note": [None, value]}


def test_files_whose_types_cannot_be_merged_are_named(folder):
    pq.write_table(pa.table({"note": [1]}), "0.parquet")
    pq.write_table(pa.table({"note": [["a"]]}), "1.parquet")
    with pytest.raises(ValueError, match=r"'note' is int64 in .*0\.parquet and list.* in .*1\.parquet"):
        read(folder)


def test_folder_keys_are_unescaped_and_may_be_missing(folder):
    pd.DataFrame({"x": [1, 2], "site": ["a/b c", None]}).to_parquet("year=2024", partition_cols=["site"])
    rows = read("year=2024")
    assert list(rows) == ["x", "site"]
    assert dict(zip(rows["x"], rows["site"], strict=True)) == {1: "a/b c", 2: None}


@pytest.mark.parametrize("pattern", ["rows", "rows/*", "rows/**"])
def test_bookkeeping_files_are_not_rows(folder, pattern):
    (folder / "rows" / "_temporary").mkdir(parents=True)
    pq.write_table(pa.table(ROWS), "rows/part-0.parquet")
    for name in ["_SUCCESS", ".part-0.parquet.crc", "_temporary/part-1.parquet"]:
        (folder / "rows" / name).touch()
    assert read(pattern) == ROWS


@pytest.mark.parametrize("pattern", ["rows", "rows/**/*.parquet", "rows/data/day=1"])
@pytest.mark.parametrize(
    ("log", "kind"),
    [("_delta_log/0.json", "Delta Lake"), (".hoodie/1.commit", "Hudi"), ("metadata/v1.metadata.json", "Iceberg")],
)
def test_a_table_whose_log_decides_which_files_count_is_refused(folder, log, kind, pattern):
    for name in [log, "data/day=1/0.parquet"]:
        (folder / "rows" / name).parent.mkdir(parents=True)
        pq.write_table(pa.table(ROWS), f"rows/{name}")
    with pytest.raises(ValueError, match=f"{kind} table.*write its current rows"):
        read(pattern)


def test_the_name_of_the_temporary_folder_adds_no_column(folder, monkeypatch):
    (folder / "job=7 [a]").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(folder / "job=7 [a]"))
    (folder / "rows.csv").write_text("title|code|a,b\nnurse, senior|007|1\n")
    assert read("rows.csv") == {"title": ["nurse, senior"], "code": ["007"], "a,b": ["1"]}
