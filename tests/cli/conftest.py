import io
import shlex

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

from mclogit_dask.cli import main
from mclogit_dask.io import tables

JOBS = {
    "007": ("care", ["nurse", "ward nurse", "night nurse, theatre"]),
    "7": ("care", ["doctor", "ward doctor", "family doctor"]),
    "NA": ("trade", ["café cook", "head cook", "line cook, grill"]),
    "=1+1": ("trade", ["truck driver", "bus driver", "night driver"]),
}


class Shell:
    """Runs the command in this process, in an empty folder."""

    def __call__(self, line):
        result = CliRunner().invoke(main, shlex.split(line), catch_exceptions=False)
        assert result.exit_code == 0, result.output
        return result

    def table(self, line):
        return pd.read_csv(io.StringIO(self(line).stdout), dtype=str, na_filter=False)

    def error(self, line):
        result = CliRunner().invoke(main, shlex.split(line), catch_exceptions=False)
        assert result.exit_code != 0 and result.stderr.count("Error: ") == 1, result.output
        return result.stderr.partition("Error: ")[2]


@pytest.fixture
def shell(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return Shell()


@pytest.fixture
def jobs(shell):
    """A table that is also in jobs.csv and jobs.parquet. A title's last word but one tells its code."""
    random = np.random.default_rng(0)
    codes = np.repeat(list(JOBS), 30)
    frame = pd.DataFrame(
        {
            "title": [f"{random.choice(JOBS[code][1])} grade{random.integers(20)}" for code in codes],
            "pay": random.normal(2000, 500, len(codes)).round(2),
            "site": random.choice(["north", "south"], len(codes)),
            "code": codes,
        }
    )
    frame.to_csv("jobs.csv", index=False)
    frame.to_parquet("jobs.parquet", row_group_size=50)
    return frame


@pytest.fixture
def in_chunks(monkeypatch):
    """Call it to have even a tiny file read as a large one is."""

    def switch():
        monkeypatch.setattr(tables, "CHUNK_BYTES", 1)
        monkeypatch.setattr(tables, "IN_MEMORY_BYTES", 1)
        monkeypatch.setattr("mclogit_dask.io.formats.delimited.BATCH_ROWS", 50)
        monkeypatch.setattr("mclogit_dask.io.input_files.BLOCK_BYTES", 500)
        monkeypatch.setattr("mclogit_dask.io.formats.arrow.BATCH_ROWS", 50)

    return switch
