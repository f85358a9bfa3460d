"""How each strategy gains from more workers, measured on a machine with fewer cores than that.

\b
python -m benchmarks.critical_path dense --workers 1 --workers 8 --strategy softmax
python -m benchmarks.critical_path sparse --scheduler tls://head:8786

The critical path of a fit is the processor time of the driver and the scheduler, plus that of the busiest worker. It
leaves out the network, so rounds and bytes stand beside it. It includes the upkeep of an idle cluster, which grows
with the wall time and so with the crowding of the machine. With --scheduler, the wall time is what counts.
"""

import json
import time
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple
from unittest.mock import patch

import click
import dask.array as da
import numpy as np
from distributed import Client, LocalCluster, wait
from scipy import sparse

from benchmarks import large_data
from benchmarks.large_data import RESULTS, record
from benchmarks.meter import Meter, read_on_worker, start_on_worker
from benchmarks.wording import MISSING, duration, megabytes, number
from mclogit_dask import LabelTreeClassifier, make_classes
from mclogit_dask.training import costs

N_CHUNKS = 16
OWN_TERMS = 30
SAMPLE_SECONDS = 0.2  # Of memory. More often would add to the processor time.
IDLE_SECONDS = 3
FILE = "critical_path.json"
STRATEGIES = large_data.STRATEGIES | {"label-tree": LabelTreeClassifier}


class Job(NamedTuple):
    rows: int
    features: int
    classes: int
    is_sparse: bool = False

    @property
    def C(self):
        return 10 if self.is_sparse else 1


JOBS = {
    "dense": Job(400_000, 128, 2000),
    "wide": Job(250_000, 384, 2000),
    "sparse": Job(400_000, 24_000, 2400, is_sparse=True),
    "30,000 classes": Job(90_000, 32, 30_000),
    "1.2 GB": Job(60_000, 100_000, 3000, is_sparse=True),
    "many rows": Job(4_000_000, 500_000, 64, is_sparse=True),
}


def term_rows(labels, job, block_id):
    """Rows of twelve terms: four from those of the row's class, and eight from Zipf's law."""
    own = np.random.default_rng(0).integers(job.features, size=(job.classes, OWN_TERMS))
    random = np.random.default_rng([1, *block_id])
    frequencies = 1 / np.arange(1, job.features + 1)
    n = len(labels)
    common = random.choice(job.features, (n, 8), p=frequencies / frequencies.sum())
    columns = np.hstack([own[labels[:, None], random.integers(OWN_TERMS, size=(n, 4))], common])
    values = np.full(columns.size, 12**-0.5, np.float32)
    return sparse.csr_array((values, (np.arange(n).repeat(12), columns.ravel())), shape=(n, job.features))


def lazy_rows(job):
    chunk_rows = job.rows // N_CHUNKS
    if not job.is_sparse:
        return make_classes(job.rows, job.features, job.classes, chunks=chunk_rows)
    y = da.arange(job.rows, chunks=chunk_rows) % job.classes

    def make(labels, block_id=None):
        return term_rows(labels, job, block_id)

    meta = sparse.csr_array((0, 0), dtype=np.float32)
    return y.map_blocks(make, new_axis=1, chunks=(y.chunks[0], (job.features,)), meta=meta), y


@contextmanager
def connected(n_workers, scheduler, memory):
    if scheduler:
        with Client(scheduler) as client:
            yield client
        return
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "memory_limit": memory}
    with LocalCluster(n_workers=n_workers, threads_per_worker=1, **options) as cluster, Client(cluster) as client:
        yield client


def warm_up(estimator, job):
    """Have every worker load its kernels: a small fit, and for a softmax another that is cut into class shards."""
    small = Job(4000, 1000, 256, is_sparse=True) if job.is_sparse else Job(4000, 16, 256)
    estimator(C=job.C, tol=0.01).fit(*lazy_rows(small))
    with patch.object(costs, "shards_cost", lambda shape, grid: 1e9 * (grid.row_groups / 10 - grid.size)):
        estimator(C=job.C, tol=0.01).fit(*lazy_rows(small))


def upkeep(client):
    """The processor time that the driver and a worker use for each second, while they have nothing to do."""
    time.sleep(1)
    before = time.process_time(), sum(client.run(time.process_time).values())
    time.sleep(IDLE_SECONDS)
    driver = time.process_time() - before[0]
    workers = sum(client.run(time.process_time).values()) - before[1]
    return (driver + workers / len(client.nthreads())) / IDLE_SECONDS


def measure(client, estimator, job):
    X, y = client.persist(lazy_rows(job))
    wait([X, y])
    upkeep_per_second = upkeep(client)
    client.run(start_on_worker, sample_seconds=SAMPLE_SECONDS)
    meter = Meter(SAMPLE_SECONDS)
    model = estimator(C=job.C).fit(X, y)
    driver = meter.read()
    workers = list(client.run(read_on_worker).values())
    report = model.fit_report_
    busiest = max(worker["processor_seconds"] for worker in workers)
    return {
        "critical_path": round(driver["processor_seconds"] + busiest, 2),
        "driver": round(driver["processor_seconds"], 2),
        "upkeep": round(upkeep_per_second * report.seconds, 2),
        "wall": round(report.seconds, 2),
        "rounds": report.rounds,
        "bytes": report.bytes_moved,
        "passes": report.passes,
        "objective": model.objective_,
        "converged": model.converged_,
        "plan": report.plan,
        "driver_added_bytes": driver["added_bytes"],
        "worker_peak_bytes": max(worker["peak_bytes"] for worker in workers),
    }


def table(results):
    """For `benchmarks.report`."""
    path = results.folder / FILE
    runs = json.loads(path.read_text())["runs"] if path.exists() else {}
    by_case = {(job, strategy, int(n)): run for name, run in runs.items() for job, strategy, n in [name.split("/")]}
    for (job, strategy, n_workers), run in sorted(by_case.items()):
        alone = by_case.get((job, strategy, 1))
        figure = "wall" if run.get("on_real_cluster") else "critical_path"
        yield {
            "job": job,
            "strategy": strategy,
            "workers": str(n_workers),
            "route": run["plan"]["route"].removesuffix(", newton-cg"),
            figure.replace("_", " "): duration(run[figure]),
            "gain": number(alone[figure] / run[figure], "{:.1f}x") if alone else MISSING,
            "driver and scheduler": duration(run["driver"]),
            "upkeep": duration(run["upkeep"]),
            "rounds": number(run["rounds"]),
            "bytes": megabytes(run["bytes"]),
            "objective": number(run["objective"], "{:,.0f}"),
        }


@click.command(help=__doc__, context_settings={"show_default": True})
@click.argument("jobs", nargs=-1, required=True, type=click.Choice(JOBS))
@click.option("--strategy", "strategies", multiple=True, type=click.Choice(STRATEGIES), default=list(STRATEGIES))
@click.option("--workers", "sizes", multiple=True, type=click.IntRange(1), default=[1, 2, 4, 8, 16])
@click.option("--memory", default="8GB", help="Of each local worker.")
@click.option("--scheduler", metavar="URL", help="Use this cluster, whose workers can import this folder.")
@click.option("--results", type=click.Path(path_type=Path), default=RESULTS / FILE)
def main(jobs, strategies, sizes, memory, scheduler, results):
    for size in [None] if scheduler else sizes:
        with connected(size, scheduler, memory) as client:
            for name in jobs:
                for strategy in strategies:
                    warm_up(STRATEGIES[strategy], JOBS[name])
                    figures = measure(client, STRATEGIES[strategy], JOBS[name]) | {"on_real_cluster": bool(scheduler)}
                    case = f"{name}/{strategy}/{len(client.nthreads())}"
                    record(results, case, figures)
                    click.echo(f"{time.strftime('%X')} {case}: {json.dumps(figures)}")


if __name__ == "__main__":
    main()
