"""Which worker gets which items."""

import pytest

from mclogit_dask.execution.placement import Worker, place

RUNNING = Worker(threads=1, memory_limit=None, running=True)
PAUSED = Worker(threads=1, memory_limit=None, running=False)


def test_items_move_until_every_thread_has_as_many_bytes():
    workers = {"a": RUNNING, "b": Worker(threads=3, memory_limit=None, running=True)}
    placement = place([10] * 4, [["a"]] * 4, workers, even_out=True)
    assert placement.items_by_worker == {"a": [0], "b": [1, 2, 3]}
    assert placement.destinations == {1: "b", 2: "b", 3: "b"}


def test_without_evening_out_only_items_that_nobody_holds_move():
    placement = place([10] * 4, [["a"], ["a"], ["a"], ["gone"]], {"a": RUNNING, "b": RUNNING}, even_out=False)
    assert placement.items_by_worker == {"a": [0, 1, 2], "b": [3]}
    assert placement.destinations == {3: "b"}


def test_a_paused_worker_keeps_its_items_and_gets_no_more():
    placement = place([10] * 3, [["a"], ["a", "b"], []], {"a": PAUSED, "b": RUNNING}, even_out=True)
    assert placement.items_by_worker == {"a": [0], "b": [1, 2]}


@pytest.mark.parametrize(
    ("workers", "suits"),
    [
        ({"a": RUNNING, "b": PAUSED}, True),
        ({"a": PAUSED, "b": PAUSED}, True),
        ({"a": RUNNING, "b": RUNNING}, False),
        ({"a": RUNNING}, False),
        ({"a": RUNNING, "b": PAUSED, "c": RUNNING}, False),
    ],
)
def test_a_placement_lasts_until_a_worker_comes_goes_or_resumes(workers, suits):
    placement = place([10], [["a"]], {"a": RUNNING, "b": PAUSED}, even_out=True)
    assert placement.suits(workers) is suits
