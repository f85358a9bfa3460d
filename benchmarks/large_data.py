"""Fits at awkward sizes. Give one case per process, since some of them measure its peak memory.

python -m benchmarks.large_data spill --strategy ovr
"""

import json
import resource
import tempfile
import time
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import click
import dask
import dask.array as da
from distributed import Client, wait
from threadpoolctl import threadpool_limits

from benchmarks.harness import describe_machine
from benchmarks.meter import Meter
from mclogit_dask import HierarchicalClassifier, OvRClassifier, SoftmaxClassifier, make_classes
from mclogit_dask.execution.private_cluster import private_cluster

RESULTS = Path(__file__).parent / "results"
FEATURES = 100
FEW_CLASSES = 16
CHUNK_ROWS = 50_000
MEMORY_LIMIT = 10**9
STRATEGIES = {"softmax": SoftmaxClassifier, "ovr": OvRClassifier, "hierarchical": HierarchicalClassifier}


@contextmanager
def two_workers(memory_limit=None):
    with private_cluster(2, threads_per_worker=1, worker_memory=memory_limit) as cluster, Client(cluster) as client:
        yield client


def fit(estimator, X, y):
    began = time.perf_counter()
    model = estimator().fit(X, y)
    return {
        "seconds": round(time.perf_counter() - began, 2),
        "objective": model.objective_,
        "converged": model.converged_,
        "route": model.fit_report_.route,
        "passes": model.fit_report_.passes,
    }


def many_rows(estimator, gigabytes):
    """Lazy float32 rows and their estimator. A tree has one node above four that share the rows."""
    if estimator is HierarchicalClassifier:
        estimator = partial(estimator, hierarchy={label: f"group {label % 4}" for label in range(FEW_CLASSES)})
    return estimator, *make_classes(int(gigabytes * 1e9 / 4 / FEATURES), FEATURES, FEW_CLASSES, CHUNK_ROWS)


def warm_up(estimator):
    estimator().fit(*make_classes(20_000, FEATURES, 100, chunks=10_000))


def in_memory(estimator, gigabytes):
    """The fit that `spill` and `stream` must agree with."""
    estimator, X, y = many_rows(estimator, gigabytes)
    return fit(estimator, *dask.compute(X, y))


def spill(estimator, gigabytes):
    """More rows than two workers of 1 GB can hold. The driver's memory includes the scheduler's."""
    with two_workers(memory_limit=MEMORY_LIMIT) as client:
        workers = set(client.nthreads())
        meter = Meter()
        figures = fit(*many_rows(estimator, gigabytes))
        restarts = len(workers - set(client.nthreads()))
        return figures | {"restarted_workers": restarts, "driver_peak_mb": round(meter.peak / 1e6)}


def stream(estimator, gigabytes):
    """No cluster: rows in files, and a process that is told that it has 1 GB."""
    resource.setrlimit(resource.RLIMIT_RSS, (MEMORY_LIMIT, MEMORY_LIMIT))  # Linux only reports this limit.
    estimator, X, y = many_rows(estimator, gigabytes)
    with tempfile.TemporaryDirectory() as folder:
        da.to_npy_stack(folder, X)
        X = da.from_npy_stack(folder, mmap_mode=None)
        y = y.compute()
        meter = Meter()
        return fit(estimator, X, y) | {"driver_peak_mb": round(meter.peak / 1e6)}


def chunks(estimator, _):
    """150,000 persisted rows of 1,000 classes, chunked well and badly."""
    rows = 150_000
    figures = {}
    with two_workers() as client:
        warm_up(estimator)
        for count in (8, 1, 5000):
            X, y = client.persist(make_classes(rows, FEATURES, 1000, rows // count))
            wait([X, y])
            figures[count] = fit(estimator, X, y)
    return figures


def checkpoint(estimator, _):
    """50,000 rows of 1,000 classes in memory, with and without a checkpoint in turn; the best of three."""
    X, y = make_classes(50_000, FEATURES, 1000)
    with tempfile.TemporaryDirectory() as folder:
        sides = {"without": estimator, "with": partial(estimator, checkpoint=folder)}
        warm_up(sides["with"])
        turns = [{side: fit(make, X, y) for side, make in sides.items()} for _ in range(3)]
    return {side: min((turn[side] for turn in turns), key=lambda run: run["seconds"]) for side in sides}


def classes(estimator, _):
    """10,000 classes, 50,000 rows and 32 features, on two workers."""
    with two_workers():
        warm_up(estimator)
        return fit(estimator, *make_classes(50_000, 32, 10_000, chunks=12_500))


def record(path, name, figures):
    kept = json.loads(path.read_text())["runs"] if path.exists() else {}
    results = {"machine": describe_machine(), "runs": kept | {name: figures}}
    path.write_text(json.dumps(results, indent=1) + "\n")


CASES = {case.__name__: case for case in (in_memory, spill, stream, chunks, checkpoint, classes)}


@click.command(help=__doc__, context_settings={"show_default": True})
@click.argument("case", type=click.Choice(CASES))
@click.option("--strategy", type=click.Choice(STRATEGIES), default="softmax")
@click.option("--gigabytes", default=4.0, help="Of rows, for in_memory, spill and stream.")
@click.option("--results", type=click.Path(path_type=Path), default=RESULTS / "large_data.json")
def main(case, strategy, gigabytes, results):
    with threadpool_limits(1):  # Dask's threads generate the rows, and BLAS's own would fight them for cores.
        figures = CASES[case](STRATEGIES[strategy], gigabytes)
    record(results, f"{case} {strategy}", figures)
    click.echo(json.dumps(figures))


if __name__ == "__main__":
    main()
