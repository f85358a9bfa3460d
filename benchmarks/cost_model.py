"""The cost of a fit on a cluster: a model that is checked over slow links, and projections for large clusters.

\b
python -m benchmarks.cost_model check    on hosts of cluster/namespaces.py, so this needs root on Linux
python -m benchmarks.cost_model project  by the estimates from which a fit chooses its route
"""

import json
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

import click
import numpy as np

from benchmarks.critical_path import Job, lazy_rows
from benchmarks.large_data import RESULTS, record
from cluster.namespaces import Network
from cluster.smoke import connect
from mclogit_dask import SoftmaxClassifier
from mclogit_dask.execution.team import Host
from mclogit_dask.training import costs, grid_plan

WORKERS = 3  # With two, an exchange would wait for one trip instead of two.
JOB = Job(100_000, 12_000, 1200, is_sparse=True)
FREE_LINK = (0, 1e9)  # Seconds one way, and bytes a second.
SLOW_LINK = (0.025, 20e6)
TRIPS = 120  # To read the input, form the team and fetch its reports.
PROJECTED_ROWS = 100_000_000
PROJECTED_JOBS = {"dense": (129, 129, 10_000), "sparse": (21, 200_001, 10_000)}  # Values a row, features and classes.
PROJECTED_WORKER = Host(threads=4, memory=32e9)


def fit(shape):
    job = Job(*shape)
    model = SoftmaxClassifier(C=job.C, n_jobs=1).fit(*lazy_rows(job))
    report = model.fit_report_
    return {
        "seconds": round(report.seconds, 2),
        "objective": model.objective_,
        "route": report.route,
        "rounds": report.rounds,
        "bytes": report.bytes_moved,
    }


def drive(address, tls, n_workers):
    """On the driver's host: answer each line of the input with the figures of a fit."""
    with connect(address, Path(tls)) as client:
        client.wait_for_workers(n_workers, timeout=120)
        for line in sys.stdin:
            print(json.dumps(fit(json.loads(line))), flush=True)


@contextmanager
def hosts(n_workers):
    workers = [f"worker{number}" for number in range(n_workers)]
    with tempfile.TemporaryDirectory() as folder, Network("scheduler", "driver", *workers) as network:
        tls = Path(folder, "tls")
        address = network.start_dask(tls, "scheduler", workers)
        call = f"from benchmarks.cost_model import drive; drive({address!r}, {str(tls)!r}, {n_workers})"
        driver = network.start("driver", "python", "-c", call, stdin=subprocess.PIPE, stdout=subprocess.PIPE)

        def fit_there(shape, link):
            network.delay, network.bandwidth = link
            print(json.dumps(shape), file=driver.stdin, flush=True)
            return json.loads(driver.stdout.readline())

        yield fit_there


def link_seconds(run, n_workers, link):
    """What slow links add to a fit in class shards. Its model goes to the driver through the scheduler."""
    delay, bandwidth = link
    model_bytes = 4 * JOB.features * JOB.classes
    between_workers = run["bytes"] - model_bytes
    return (TRIPS + 2 * run["rounds"]) * delay + 2 * (between_workers / n_workers + model_bytes) / bandwidth


def check():
    """No constant is fitted here. The time over free links stands for the computing."""
    with hosts(WORKERS) as fit_there:
        fit_there(JOB, FREE_LINK)  # This loads the kernels.
        free = fit_there(JOB, FREE_LINK)
        slow = fit_there(JOB, SLOW_LINK)
    predicted = free["seconds"] + link_seconds(free, WORKERS, SLOW_LINK)
    return {"job": JOB, "link": SLOW_LINK, "free": free, "slow": slow, "predicted": round(predicted, 2)}


def project():
    """By the estimates from which a fit chooses its route. Nothing is run."""
    figures = {}
    for name, (per_row, n_features, n_classes) in PROJECTED_JOBS.items():
        sizes = PROJECTED_ROWS, PROJECTED_ROWS * per_row, name == "sparse", n_features, n_classes
        shape = costs.SoftmaxShape(*sizes, dtype=np.dtype(np.float32), n_blocks=2000, remote=True)
        for n_workers in (16, 64, 256):
            grid = grid_plan.best_grid(shape, [PROJECTED_WORKER] * n_workers)
            slots = n_workers * PROJECTED_WORKER.threads
            per_iteration = {
                "in shards": costs.shards_cost(shape, grid),
                "by map-reduce": costs.map_reduce_cost(shape, n_workers, slots, PROJECTED_WORKER.threads),
                "computing alone": (shape.pass_cost + shape.solve_cost) / slots,
            }
            seconds = {route: round(costs.ITERATIONS * cost / 1e9) for route, cost in per_iteration.items()}
            figures[f"{name}/{n_workers}"] = seconds | {"shards": grid.size, "row groups": grid.row_groups}
    return figures


STEPS = {"check": check, "project": project}


@click.command(help=__doc__)
@click.argument("steps", nargs=-1, type=click.Choice(STEPS))
@click.option("--results", type=click.Path(path_type=Path), default=RESULTS / "cost_model.json")
def main(steps, results):
    for step in steps or STEPS:
        figures = STEPS[step]()
        record(results, step, figures)
        click.echo(f"{step}: {json.dumps(figures)}")


if __name__ == "__main__":
    main()
