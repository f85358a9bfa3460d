"""A cost model for fits on a cluster, calibrated on a small job and checked on another with slower links.

\b
python -m benchmarks.cost_model                    every step
python -m benchmarks.cost_model calibrate softmax  some of them

`shards` checks the model of a softmax in class shards, and `project` prints the plan's estimates for large clusters.
The scheduler, the workers and the driver are hosts of cluster/namespaces.py, so this needs root on Linux.
"""

import json
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

import click
import numpy as np
from scipy.optimize import nnls

from benchmarks.critical_path import Job, lazy_rows
from benchmarks.large_data import RESULTS, STRATEGIES, record
from cluster.namespaces import Network
from cluster.smoke import connect
from mclogit_dask import make_classes
from mclogit_dask.execution.team import Host
from mclogit_dask.training import costs, plan

WORKERS = 2
# Rows, features and classes.
SMALL = (20_000, 40, 64)
LARGE = (350_000, 100, 256)
CALIBRATION_LINKS = [(0, 1e9), (0.008, 1e9), (0, 20e6)]  # seconds one way, bytes a second
CHECKED_LINK = (0.025, 60e6)
PROJECTED_LINK = (0.00025, 125e6)
CONSTANTS = ["seconds per fit", "seconds per round", "trips per fit", "trips per round", "times each byte is sent"]

SHARD_WORKERS = 3  # With two, an exchange would wait for one trip instead of two.
SHARD_JOB = Job(100_000, 12_000, 1200, is_sparse=True)
SHARD_LINK = (0.025, 20e6)
SHARD_TRIPS = 120  # To read the input, form the team and fetch its reports.
PROJECTED_ROWS = 100_000_000
PROJECTED_JOBS = {"dense": (129, 129, 10_000), "sparse": (21, 200_001, 10_000)}  # Values a row, features and classes.
PROJECTED_WORKER = Host(threads=4, memory=32e9)


def computing(job, workers):
    return job["serial"] + job["parallel"] / workers


def overheads(job, delay, bandwidth):
    """What the model multiplies by CONSTANTS."""
    return np.array([1, job["rounds"], delay, job["rounds"] * delay, job["bytes"] / bandwidth])


def predict(constants, job, workers, link):
    return round(computing(job, workers) + overheads(job, *link) @ list(constants.values()), 2)


def fit(strategy, shape, **options):
    job = Job(*shape)
    rows, _, n_classes, _ = job
    if strategy == "hierarchical":
        options["hierarchy"] = {label: f"group {label % 16}" for label in range(n_classes)}
    data = lazy_rows(job) if job.is_sparse else make_classes(*shape, chunks=rows // 8)
    model = STRATEGIES[strategy](C=job.C, n_jobs=1, **options).fit(*data)
    report = model.fit_report_
    return {
        "seconds": round(report.seconds, 2),
        "objective": model.objective_,
        "route": report.route,
        "rounds": report.rounds,
        "bytes": report.bytes_moved,
        "solve": round(report.phases.get("solve", 0), 2),
    }


def drive(address, tls, n_workers):
    """On the driver's host: answer each line of the input with the figures of a fit."""
    with connect(address, Path(tls)) as client:
        client.wait_for_workers(n_workers, timeout=120)
        for line in sys.stdin:
            print(json.dumps(fit(*json.loads(line))), flush=True)


@contextmanager
def hosts(n_workers):
    workers = [f"worker{number}" for number in range(n_workers)]
    with tempfile.TemporaryDirectory() as folder, Network("scheduler", "driver", *workers) as network:
        tls = Path(folder, "tls")
        address = network.start_dask(tls, "scheduler", workers)
        call = f"from benchmarks.cost_model import drive; drive({address!r}, {str(tls)!r}, {n_workers})"
        driver = network.start("driver", "python", "-c", call, stdin=subprocess.PIPE, stdout=subprocess.PIPE)

        def fit_there(strategy, shape, link):
            network.delay, network.bandwidth = link
            print(json.dumps([strategy, shape]), file=driver.stdin, flush=True)
            return json.loads(driver.stdout.readline())

        yield fit_there


def measure(fit_there, strategy, shape, links):
    """Runs over each link. Their computing time comes from a fit on one thread, without a cluster."""
    fit_there(strategy, SMALL, CALIBRATION_LINKS[0])  # Both load the kernels.
    fit(strategy, SMALL)
    alone = fit(strategy, shape)
    job = {"serial": alone["solve"], "parallel": round(alone["seconds"] - alone["solve"], 2)}
    job |= {"strategy": strategy, "shape": shape, "objective alone": alone["objective"]}
    return [job | fit_there(strategy, shape, link) | {"link": link} for link in links]


def calibrate(fit_there):
    runs = [run for name in ("softmax", "ovr") for run in measure(fit_there, name, SMALL, CALIBRATION_LINKS)]
    terms = np.array([overheads(run, *run["link"]) for run in runs])
    constants = nnls(terms, [run["seconds"] - computing(run, WORKERS) for run in runs])[0]
    return {"constants": dict(zip(CONSTANTS, constants.round(3), strict=True)), "runs": runs}


def check(fit_there, strategy, constants):
    (run,) = measure(fit_there, strategy, LARGE, [CHECKED_LINK])
    projected = {
        workers: predict(constants, run | {"bytes": bytes_with(run, workers)}, workers, PROJECTED_LINK)
        for workers in (2, 4, 8, 16)
    }
    return run | {"predicted": predict(constants, run, WORKERS, CHECKED_LINK), "projected": projected}


def bytes_with(run, workers):
    """The bytes that a fit would wait for with another number of workers."""
    if run["strategy"] == "softmax":  # Each further worker is sent the weights in every round.
        return run["bytes"] + (workers - WORKERS) * run["rounds"] * 4 * LARGE[1] * LARGE[2]
    return run["bytes"] * (1 - 1 / workers) / (1 - 1 / WORKERS)  # All fetch the rows that they lack, at once.


def link_seconds(run, n_workers, link):
    """What slow links add to a fit in class shards. Its model goes to the driver through the scheduler."""
    delay, bandwidth = link
    model_bytes = 4 * SHARD_JOB.features * SHARD_JOB.classes
    between_workers = run["bytes"] - model_bytes
    return (SHARD_TRIPS + 2 * run["rounds"]) * delay + 2 * (between_workers / n_workers + model_bytes) / bandwidth


def check_shards():
    """No constant is fitted here. The time over free links stands for the computing."""
    with hosts(SHARD_WORKERS) as fit_there:
        fit_there("softmax", SHARD_JOB._replace(rows=5000), CALIBRATION_LINKS[0])  # This loads the kernels.
        free = fit_there("softmax", SHARD_JOB, CALIBRATION_LINKS[0])
        slow = fit_there("softmax", SHARD_JOB, SHARD_LINK)
    predicted = free["seconds"] + link_seconds(free, SHARD_WORKERS, SHARD_LINK)
    return {"job": SHARD_JOB, "link": SHARD_LINK, "free": free, "slow": slow, "predicted": round(predicted, 2)}


def project():
    """By the estimates from which a fit chooses its route. Nothing is run."""
    figures = {}
    for name, (per_row, n_features, n_classes) in PROJECTED_JOBS.items():
        sizes = PROJECTED_ROWS, PROJECTED_ROWS * per_row, name == "sparse", n_features, n_classes
        shape = costs.SoftmaxShape(*sizes, dtype=np.dtype(np.float32), n_blocks=2000, remote=True)
        for n_workers in (16, 64, 256):
            grid = plan.best_grid(shape, [PROJECTED_WORKER] * n_workers)
            slots = n_workers * PROJECTED_WORKER.threads
            per_iteration = {
                "in shards": costs.shards_cost(shape, grid),
                "by map-reduce": costs.map_reduce_cost(shape, n_workers, slots, PROJECTED_WORKER.threads),
                "computing alone": (shape.pass_cost + shape.solve_cost) / slots,
            }
            seconds = {route: round(costs.ITERATIONS * cost / 1e9) for route, cost in per_iteration.items()}
            figures[f"{name}/{n_workers}"] = seconds | {"shards": grid.size, "row groups": grid.row_groups}
    return figures


SEPARATE_STEPS = {"shards": check_shards, "project": project}
STEPS = ["calibrate", *STRATEGIES, *SEPARATE_STEPS]


@click.command(help=__doc__)
@click.argument("steps", nargs=-1, type=click.Choice(STEPS))
@click.option("--results", type=click.Path(path_type=Path), default=RESULTS / "cost_model.json")
def main(steps, results):
    def keep(step, figures):
        record(results, step, figures)
        click.echo(f"{step}: {json.dumps(figures)}")

    steps = steps or STEPS
    on_two_workers = [step for step in steps if step not in SEPARATE_STEPS]
    if on_two_workers:
        with hosts(WORKERS) as fit_there:
            for step in on_two_workers:
                if step == "calibrate":
                    keep(step, calibrate(fit_there))
                else:
                    keep(
                        step, check(fit_there, step, json.loads(results.read_text())["runs"]["calibrate"]["constants"])
                    )
    for step in steps:
        if step in SEPARATE_STEPS:
            keep(step, SEPARATE_STEPS[step]())


if __name__ == "__main__":
    main()
