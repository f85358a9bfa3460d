import bz2
import csv
import gzip
import lzma
import os
import zipfile

import fsspec
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.datasets import dump_svmlight_file, load_svmlight_file

from mclogit_dask.io import input_files, tables
from mclogit_dask.io.formats import svmlight
from mclogit_dask.io.input_files import ReadSettings
from mclogit_dask.io.tables import Table

CLEAN = 'title,code\n"nurse, senior",007\ncafé cook,7\n#1 driver\'s mate,NA\n'
ROWS = {"title": ["nurse, senior", "café cook", "#1 driver's mate"], "code": ["007", "7", "NA"]}


def read(url, wanted=("code",), **reading):
    with Table(str(url), ReadSettings(**reading), wanted) as table:
        return pa.concat_tables(chunk.rows for chunk in table.stream())


def written(folder, content, name="rows.csv"):
    (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return folder / name


@pytest.fixture
def small_chunks(monkeypatch):
    monkeypatch.setattr(tables, "CHUNK_BYTES", 1000)
    monkeypatch.setattr(tables, "IN_MEMORY_BYTES", 2000)


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        "\ufeff" + CLEAN,
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("\n", "\r\n", 2),
        CLEAN.rstrip(),
        CLEAN.replace("007\n", "007\n\n   \n,\n") + ",\n\n",
        "Staff, by code and title\n\n" + CLEAN,
        "Exported,2024-01-01\nBy,me\n" + CLEAN,
        CLEAN.replace("title,code", " title , code "),
        CLEAN.replace("\n", ",\n"),
        "sep=;\ntitle;code\nnurse, senior;007\ncafé cook;7\n#1 driver's mate;NA\n",
        "title\tcode\nnurse, senior\t007\ncafé cook\t7\n#1 driver's mate\tNA\n",
    ],
)
def test_a_file_as_people_save_it_gives_the_clean_rows(tmp_path, content):
    assert read(written(tmp_path, content)).to_pydict() == ROWS


@pytest.mark.parametrize(("name", "pack"), [("a.csv.gz", gzip), ("a.CSV.bz2", bz2), ("a.txt.xz", lzma)])
def test_compressed_files(tmp_path, name, pack):
    packed = pack.compress(CLEAN.encode())
    assert read(written(tmp_path, packed, name)).to_pydict() == ROWS
    with pytest.raises(ValueError, match="cut short"):
        read(written(tmp_path, packed[:-12], name))


@pytest.mark.parametrize("encoding", ["cp1252", "mac-roman", "utf-16-le"])
def test_another_encoding_must_be_named(tmp_path, encoding):
    path = written(tmp_path, CLEAN.encode(encoding))
    assert read(path, encoding=encoding).to_pydict() == ROWS
    with pytest.raises(ValueError, match="--encoding"):
        read(path)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be"])
@pytest.mark.parametrize("given", ["utf-8", "cp1252"])
def test_a_byte_order_mark_names_the_encoding(tmp_path, encoding, given):
    path = written(tmp_path, f"\ufeff{CLEAN}".encode(encoding), "rows.txt")
    assert read(path, encoding=given).to_pydict() == ROWS


def test_a_wrong_encoding_is_not_advised_again(tmp_path):
    path = written(tmp_path, "title,code\ngarçon,1\n".encode("mac-roman"))
    with pytest.raises(ValueError, match=r"not cp1252 text: .*gar\\x8don.* such as utf-8 or mac-roman or utf-16-le\.$"):
        read(path, encoding="cp1252")


def test_a_zip_file_must_hold_one_table(tmp_path):
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.writestr("rows.csv", CLEAN)
    assert read(tmp_path / "a.zip").to_pydict() == ROWS
    with zipfile.ZipFile(tmp_path / "a.zip", "a") as archive:
        archive.writestr("more.csv", CLEAN)
    with pytest.raises(ValueError, match="2 entries"):
        read(tmp_path / "a.zip")


def test_a_single_column_may_contain_commas(tmp_path):
    rows = read(written(tmp_path, 'title\nnurse, senior\ncook\n"a, b"\n'), ["title"])
    assert rows.to_pydict() == {"title": ["nurse, senior", "cook", "a, b"]}


def test_quotes_are_ordinary_characters_in_a_plain_tsv_file(tmp_path):
    rows = read(written(tmp_path, 'title\tcode\n"big" boss\t1\n"cook\t2\n'))
    assert rows["title"].to_pylist() == ['"big" boss', '"cook']


def test_a_quote_never_swallows_whole_rows_unasked(tmp_path):
    path = written(tmp_path, 'code\ttitle\n1\tcook\n2\t"the boss\n3\tnurse\n4\tpipe 3"\n', "rows.tsv")
    with pytest.raises(ValueError, match=r"Line 3 .* line 5 closes.*--no-quotes"):
        read(path)
    assert read(path, has_quotes=False)["title"].to_pylist() == ["cook", '"the boss', "nurse", 'pipe 3"']
    assert read(path, has_quotes=True)["code"].to_pylist() == ["1", "2"]


def test_a_tsv_file_has_tabs_whatever_else_it_holds(tmp_path):
    path = written(tmp_path, 'code\tname, title\n1\tAnn, "Doc"\n2\t"Bo" Li\n', "rows.tsv")
    assert read(path).to_pydict() == {"code": ["1", "2"], "name, title": ['Ann, "Doc"', '"Bo" Li']}


@pytest.mark.parametrize("header", ["title,code", "\ufefftitle,code", '"Title","Code"', '\ufeff"title","code"'])
def test_the_header_of_a_joined_export_is_skipped_with_a_note(tmp_path, header):
    path = written(tmp_path, CLEAN.replace("007\n", f"007\n{header}\n"))
    notes = []
    with Table(str(path), note=notes.append) as table:
        assert pa.concat_tables(chunk.rows for chunk in table.stream()).to_pydict() == ROWS
    assert notes == [f"{path} repeats its header in 1 of its rows, which were skipped."]


def test_columns_go_by_number_without_a_header(tmp_path):
    rows = read(written(tmp_path, CLEAN.partition("\n")[2]), has_header=False)
    assert rows.to_pydict() == {"0": ROWS["title"], "1": ROWS["code"]}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("Staff\ntitle,code\na,1\nb,2,3\nc,4\n", "Line 4 .* more cells"),
        ("title,code\na,1\nb\nc,4\n", "Line 3 .* fewer cells"),
        ('title,code\na,"1\nb,2\nc,3\n', "Line 2 .* quote"),
        ("code,code\n1,2\n", "2 columns called 'code'"),
        ("title,code\na,1\ncode,title\n2,b\n", "columns in another order"),
        ("\n", "is empty"),
    ],
)
def test_a_broken_file_is_refused_with_its_cause(tmp_path, content, message):
    with pytest.raises(ValueError, match=message):
        read(written(tmp_path, content))


CELLS = st.text("ab1 ,;|\t\"'\\\n#é", max_size=6).map(lambda text: f"x{text}y")


@given(st.lists(st.tuples(CELLS, CELLS), min_size=1, max_size=8), st.sampled_from(",;\t|"))
def test_whatever_the_csv_module_writes_is_read_back(tmp_path_factory, rows, delimiter):
    path = tmp_path_factory.mktemp("csv") / "rows.csv"
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file, delimiter=delimiter).writerows([("title", "code"), *rows])
    assert [tuple(row.values()) for row in read(path).to_pylist()] == rows


def test_files_of_a_glob_are_in_natural_order_and_aligned_by_name(tmp_path):
    written(tmp_path, "title,code\na,1\n", "part-2.csv")
    written(tmp_path, "Code;Title\n2;b\n", "part-10.csv")
    assert read(tmp_path / "part-*.csv").to_pydict() == {"title": ["a", "b"], "code": ["1", "2"]}


def test_a_partitioned_parquet_folder_keeps_its_keys_as_text(tmp_path):
    pd.DataFrame(ROWS).to_parquet(tmp_path / "rows", partition_cols=["code"])
    written(tmp_path / "rows", "", "_SUCCESS")
    assert read(tmp_path / "rows").sort_by("code").to_pydict() == ROWS


def test_parquet_files_whose_types_drift_make_one_table(tmp_path):
    pq.write_table(pa.table({"x": [1], "note": [None]}), tmp_path / "1.parquet")
    pq.write_table(pa.table({"note": ["a"], "x": [2.5]}), tmp_path / "2.parquet")
    assert read(tmp_path).to_pydict() == {"x": [1.0, 2.5], "note": [None, "a"]}
    pq.write_table(pa.table({"x": [3]}), tmp_path / "3.parquet")
    with pytest.raises(ValueError, match="column 'note'"):
        read(tmp_path)


def test_any_fsspec_url_is_read():
    with fsspec.open("memory://tables/rows.csv", "wb") as file:
        file.write(CLEAN.encode())
    assert read("memory://tables/rows.csv").to_pydict() == ROWS


@pytest.mark.parametrize("name", ["rows.csv.gz", "rows.parquet"])
def test_a_large_table_is_stored_as_chunks_on_disk_and_cleared_away(tmp_path, small_chunks, name):
    frame = pd.DataFrame({"code": [f"line\n{i}" for i in range(30_000)], "x": "a"})
    if name.endswith("parquet"):
        frame.to_parquet(tmp_path / name, row_group_size=7000)
    else:
        frame.to_csv(tmp_path / name, index=False)
    with Table(str(tmp_path / name), wanted=["code"]) as table:
        stored = table.store(str(tmp_path / "scratch"))
        chunks = stored.chunks
        assert not stored.in_memory and len(chunks) > 2
        for chunk in chunks:
            codes = chunk.select(["code"]).rows["code"].to_pylist()
            assert codes == frame["code"][chunk.start : chunk.start + len(chunk)].tolist()
        assert sum(map(len, chunks)) == len(frame)
        n_spooled = len(list(tmp_path.glob("scratch/*/*.parquet")))
        assert n_spooled == (0 if name.endswith("parquet") else len(chunks))
    assert not list(tmp_path.glob("scratch/*"))


def test_svmlight_matches_scikit_learn_across_blocks(tmp_path, monkeypatch):
    monkeypatch.setattr(input_files, "BLOCK_BYTES", 200)
    random = np.random.default_rng(0)
    X = random.integers(0, 3, (50, 9)) / 2
    y = random.integers(-1, 2, 50)
    dump_svmlight_file(X, y, str(tmp_path / "rows"), comment="made up")
    rows = read(tmp_path / "rows")
    assert rows[svmlight.LABEL].to_pylist() == [[label] for label in y]
    np.testing.assert_array_equal(svmlight.to_matrix(rows, 9).toarray(), X)
    np.testing.assert_array_equal(svmlight.to_matrix(rows.slice(20), 4).toarray(), X[20:, :4])


def test_a_broken_svmlight_line_is_named(tmp_path):
    with pytest.raises(ValueError, match=r"Line 8 .*'1 2:x'"):
        read(written(tmp_path, "1 1:2\n" * 7 + "1 2:x\n" + "2 1:3\n" * 3, "rows.txt"))


def test_published_files_match_pandas_and_scikit_learn(data_folder):
    for path in (data_folder / "real_files").iterdir():
        if path.suffix == ".csv":
            assert read(path).to_pydict() == pd.read_csv(path, dtype=str, na_filter=False).to_dict("list")
        elif not path.name.startswith(("LICENSE", "SOURCE")):
            X, labels = load_svmlight_file(path, multilabel=True, zero_based=True, dtype=np.float32)
            rows = read(path)
            assert (svmlight.to_matrix(rows, svmlight.count_features(rows)) != X).nnz == 0
            assert rows[svmlight.LABEL].to_pylist() == list(map(list, labels))


def test_what_is_not_a_table_is_refused(tmp_path):
    with pytest.raises(FileNotFoundError, match="no file"):
        read(tmp_path / "absent.csv")
    with pytest.raises(ValueError, match="as CSV or Parquet"):
        read(written(tmp_path, "PK", "rows.npz"))
    with pytest.raises(ValueError, match="not a workbook"):
        read(written(tmp_path, "PK", "rows.xlsx"))
    with pytest.raises(ValueError, match="not a Parquet file"):
        read(written(tmp_path, CLEAN, "rows.parquet"))
    if hasattr(os, "mkfifo"):
        os.mkfifo(tmp_path / "pipe")
        with pytest.raises(OSError, match="a pipe"):
            read(tmp_path / "pipe")


def test_columns_are_found_in_any_case_and_a_typo_gets_a_suggestion(tmp_path):
    with Table(str(written(tmp_path, "Staff\nJob  Title,Code\na,1\nb,2\n")), wanted=["cdoe"]) as table:
        assert table.find("job title") == "Job  Title"
        with pytest.raises(ValueError, match="Did you mean 'Code'"):
            table.find("cdoe")
