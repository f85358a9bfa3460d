"""Machines whose copy of the package is missing, different or read-only."""

import re
import shutil
from pathlib import Path

import pytest
from distributed import Client

import mclogit_dask
from tests.cluster.support import ROOT, STRATEGIES, python, rows, scheduler_process, worker_process

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("machine", ["worker", "scheduler"])
@pytest.mark.parametrize(
    ("package", "complaint"),
    [("raise ModuleNotFoundError('no such module')", "none"), ("__version__ = '0.0.1'", "0.0.1")],
    ids=["missing", "older"],
)
def test_the_machine_with_the_wrong_package_is_named(tmp_path, machine, package, complaint):
    (tmp_path / "mclogit_dask.py").write_text(package)
    paths = {"worker": ROOT, "scheduler": ROOT} | {machine: tmp_path}
    with (
        scheduler_process(tmp_path, path=paths["scheduler"]) as (_, address),
        worker_process(address, path=paths["worker"]) as worker,
        Client(address) as client,
    ):
        client.wait_for_workers(1, timeout=120)
        culprit = address if machine == "scheduler" else next(iter(client.nthreads()))
        with pytest.raises(RuntimeError, match=re.escape(f"but {machine} {culprit} has {complaint}")) as error:
            STRATEGIES["softmax"]().fit(*rows(2000))
        assert str(error.value).count("tcp://") == 1
        assert worker.poll() is None


def test_an_install_with_nowhere_to_cache_kernels(tmp_path, monkeypatch):
    copy = tmp_path / "mclogit_dask"
    shutil.copytree(Path(mclogit_dask.__file__).parent, copy, ignore=shutil.ignore_patterns("__pycache__"))
    # Permissions do not stop root, but a file in the place of a folder does.
    for module in copy.rglob("__init__.py"):
        module.with_name("__pycache__").touch()
    for name in ("HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"):
        monkeypatch.setenv(name, str(copy / "__pycache__"))
    fit = (
        f"import mclogit_dask as m; assert m.__path__ == [{str(copy)!r}]; "
        "assert m.SoftmaxClassifier().fit([[0], [1]], [0, 1]).predict([[2]]) == [1]"
    )
    with python("-c", fit, path=tmp_path) as process:
        assert process.wait(timeout=240) == 0
    assert not list(tmp_path.rglob("*.nbi"))
