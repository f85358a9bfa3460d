"""The progress bar in a notebook, where there is no terminal and perhaps no ipywidgets."""

import builtins

import pytest

from mclogit_dask.execution import progress


@pytest.fixture
def notebook(monkeypatch):
    shell = type("ZMQInteractiveShell", (), {})()  # Rich knows a notebook by this name.
    monkeypatch.setattr(builtins, "get_ipython", lambda: shell, raising=False)


def test_the_line_is_redrawn_and_covers_a_longer_one(notebook, capsys, monkeypatch):
    monkeypatch.setattr(progress, "SECONDS_PER_REDRAW", 0)
    with progress.progress_bar("Fitting", verbose=True) as show:
        show(0.5, "a rather long remark")
        assert " 50% " in capsys.readouterr().err
        show(0.5, "short")
    _, halfway, last = capsys.readouterr().err.split("\r")
    assert halfway.endswith("short" + " " * 15)
    assert "100%" in last
    assert last.endswith("\n")


def test_quick_updates_are_skipped_and_a_failure_is_not_shown_as_complete(notebook, capsys, monkeypatch):
    monkeypatch.setattr(progress, "SECONDS_PER_REDRAW", 1000)
    with pytest.raises(KeyboardInterrupt), progress.progress_bar("Fitting", verbose=True) as show:
        for step in range(251):
            show(step / 1000, "working")
        raise KeyboardInterrupt
    lines = capsys.readouterr().err.split("\r")[1:]
    assert len(lines) == 3
    assert " 25% " in lines[-1]


def test_a_real_kernel_sends_the_bar_while_it_fits():
    pytest.importorskip("ipykernel")
    manager = pytest.importorskip("jupyter_client.manager")
    cell = "import mclogit_dask as mc; mc.SoftmaxClassifier(verbose=True).fit(*mc.make_classes(300, 4, 3));"
    messages = []
    with manager.run_kernel() as kernel:
        reply = kernel.execute_interactive(cell, output_hook=messages.append, timeout=200)
    texts = [message["content"]["text"] for message in messages if message["msg_type"] == "stream"]
    assert reply["content"]["status"] == "ok"
    assert "reading the data" in texts[0]
    assert "100%" not in texts[0]
    assert "100%" in texts[-1]
    assert "ipywidgets" not in "".join(texts)
