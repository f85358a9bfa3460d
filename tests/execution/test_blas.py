"""BLAS's limit on threads belongs to the whole process, and fits may overlap in any order."""

from concurrent.futures import ThreadPoolExecutor
from threading import Event

import dask.array as da
import pytest
from threadpoolctl import ThreadpoolController

from mclogit_dask import SoftmaxClassifier, make_classes
from mclogit_dask.execution.blas import blas_threads

X, y = make_classes(100, 3, 3)
BLAS = ThreadpoolController().select(user_api="blas")
pytestmark = pytest.mark.skipif(not BLAS.lib_controllers, reason="this BLAS has no limit to set")


def counts():
    return {library.num_threads for library in BLAS.lib_controllers}


@pytest.fixture(autouse=True)
def three_threads():
    # From a thread that then ends, since threadpoolctl ignores other threads while the one that set a limit lives.
    with ThreadPoolExecutor(1) as pool:
        limit = pool.submit(BLAS.limit, limits=3).result()
    yield
    with ThreadPoolExecutor(1) as pool:
        pool.submit(limit.restore_original_limits).result()


class HeldFit:
    """A fit in a thread of its own, which is held while it reads its rows."""

    def __init__(self, pool):
        self.reading = Event()
        self.released = Event()
        rows = da.from_array(X, -1).map_blocks(self.hold, meta=X[:0], name="held")
        self.result = pool.submit(SoftmaxClassifier().fit, rows, y)
        assert self.reading.wait(60)

    def hold(self, chunk):
        self.reading.set()
        assert self.released.wait(60)
        return chunk

    def finish(self):
        self.released.set()
        self.result.result()


@pytest.mark.parametrize("order", [(0, 1), (1, 0)], ids=str)
def test_overlapping_fits_leave_blas_as_it_was(order):
    with ThreadPoolExecutor(2) as pool:
        fits = [HeldFit(pool), HeldFit(pool)]
        fits[order[0]].finish()
        meanwhile = counts()
        fits[order[1]].finish()
        assert counts() == {3}
        with BLAS.limit(limits=2):  # The fits' threads, which are still alive, do not keep control.
            assert counts() == {2}
    if all(library.threading_layer == "pthreads" for library in BLAS.lib_controllers):
        assert meanwhile == {1}


def test_nested_limits_unwind_after_an_error():
    with BLAS.limit(limits=4):
        with pytest.raises(ZeroDivisionError), blas_threads(1):
            with blas_threads(2):
                assert counts() == {2}
            assert counts() == {1}
            raise ZeroDivisionError
        assert counts() == {4}
    assert counts() == {3}
