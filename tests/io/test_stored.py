import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp

from mclogit_dask.io import tables
from mclogit_dask.io.tables import Table

N_ROWS = 5000


def converter(function):
    function.columns = ["x"]
    return function


@pytest.fixture
def path(tmp_path):
    pd.DataFrame({"x": np.arange(N_ROWS), "other": "a"}).to_parquet(tmp_path / "x.parquet", row_group_size=900)
    return str(tmp_path / "x.parquet")


def stored(path):
    with Table(path) as table:
        return table.store()


def test_a_split_keeps_every_row_once_and_follows_its_seed(path):
    values = converter(lambda chunk: chunk.rows["x"].to_pandas())
    training, held_out = stored(path).split(0.2, seed=0)
    assert sorted([*training.convert(values), *held_out.convert(values)]) == list(range(N_ROWS))
    assert len(held_out) == len(held_out.convert(values)) == pytest.approx(0.2 * N_ROWS, rel=0.1)
    other = stored(path).split(0.2, seed=1).held_out
    assert len(set(other.convert(values)) & set(held_out.convert(values))) < 0.3 * len(held_out)


def test_lazy_chunks_give_the_rows_of_the_table_in_memory(path, client, monkeypatch):
    frame = converter(lambda chunk: chunk.rows.to_pandas())
    matrix = converter(lambda chunk: sp.csr_matrix(chunk.rows["x"].to_numpy()[:, None]))
    expected = stored(path).split(0.3, seed=5).training.convert(frame)
    monkeypatch.setattr(tables, "CHUNK_BYTES", 1)
    monkeypatch.setattr(tables, "IN_MEMORY_BYTES", 1)
    lazy = stored(path).split(0.3, seed=5).training
    assert lazy.convert(frame).npartitions == 6
    pd.testing.assert_frame_equal(lazy.convert(frame).compute().reset_index(drop=True), expected)
    np.testing.assert_array_equal(lazy.convert(matrix).compute().toarray(), expected)
    assert sum(lazy.map(["x"], lambda chunk: len(chunk.rows))) == N_ROWS
