"""Limits of control groups, read from a copy of the files that Linux provides."""

import math
from functools import partial

import pytest

from mclogit_dask.execution import memory
from mclogit_dask.execution.cgroups import cgroup_memory_limit

V1 = "cgroup cgroup rw,memory"
V2 = "cgroup2 cgroup2 rw"
UNLIMITED_V1 = 9223372036854771712


def describe_process(folder, groups, top_group, source, files):
    (folder / "cgroup").write_text(groups + "\n")
    (folder / "mountinfo").write_text(
        f"22 1 8:1 / / rw - ext4 /dev/sda1 rw\n30 22 0:26 {top_group} {folder}/mount rw shared:4 - {source}\n"
    )
    for name, limit in files.items():
        file = folder / "mount" / name
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(f"{limit}\n")


@pytest.mark.parametrize(
    ("groups", "top_group", "source", "files", "expected"),
    [
        ("0::/job/step", "/", V2, {"job/step/memory.max": 7, "job/memory.max": 9, "other/memory.max": 1}, 7),
        ("0::/job/step", "/", V2, {"job/step/memory.max": "max", "job/memory.max": 9}, 9),
        ("0::/job", "/", V2, {"job/memory.max": 9, "job/memory.high": 8, "job/memory.low": 1}, 8),
        ("0::/", "/", V2, {"memory.max": 5}, 5),
        ("0::/job", "/", V2, {"job/memory.max": "max"}, math.inf),
        (
            "5:cpu:/other\n4:memory:/job/step\n0::/",
            "/",
            V1,
            {"job/step/memory.limit_in_bytes": UNLIMITED_V1, "job/memory.limit_in_bytes": 6},
            6,
        ),
        ("4:memory:/docker/abc/inner", "/docker/abc", V1, {"inner/memory.limit_in_bytes": 4}, 4),
        ("4:memory:/elsewhere", "/docker/abc", V1, {"memory.limit_in_bytes": 4}, math.inf),
    ],
)
def test_the_lowest_limit_on_the_way_up_counts(tmp_path, groups, top_group, source, files, expected):
    describe_process(tmp_path, groups, top_group, source, files)
    assert cgroup_memory_limit(tmp_path) == expected


def test_other_systems_have_no_limit(tmp_path):
    assert cgroup_memory_limit(tmp_path) == math.inf


def test_what_exceeds_a_nested_limit_is_refused(tmp_path, monkeypatch):
    describe_process(tmp_path, "0::/job/step", "/", V2, {"job/memory.max": 1_200_000_000})
    monkeypatch.setattr(memory, "cgroup_memory_limit", partial(cgroup_memory_limit, tmp_path))
    with pytest.raises(memory.TooLargeError, match=r"about 1\.2 GB"):
        memory.require_memory(1.2e9, "It is large", "Make it smaller.")
