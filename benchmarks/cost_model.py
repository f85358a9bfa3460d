"""A cost model for fits on a cluster, calibrated on a small job and checked on another with slower links.

\b
python -m benchmarks.cost_model                    every step
python -m benchmarks.cost_model calibrate softmax  some of them

The scheduler, two workers and the driver are hosts of cluster/namespaces.py, so this needs root on Linux.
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

from benchmarks.large_data import RESULTS, STRATEGIES, record
from cluster.namespaces import Network
from cluster.smoke import connect
from mclogit_dask import make_classes

WORKERS = 2
# Rows, features and classes.
SMALL = (20_000, 40, 64)
LARGE = (350_000, 100, 256)
CALIBRATION_LINKS = [(0, 1e9), (0.008, 1e9), (0, 20e6)]  # seconds one way, bytes a second
CHECKED_LINK = (0.025, 60e6)
PROJECTED_LINK = (0.00025, 125e6)
CONSTANTS = ["seconds per fit", "seconds per round", "trips per fit", "trips per round", "times each byte is sent"]


def computing(job, workers):
    return job["serial"] + job["parallel"] / workers


def overheads(job, delay, bandwidth):
    """What the model multiplies by CONSTANTS."""
    return np.array([1, job["rounds"], delay, job["rounds"] * delay, job["bytes"] / bandwidth])


def predict(constants, job, workers, link):
    return round(computing(job, workers) + overheads(job, *link) @ list(constants.values()), 2)


def fit(strategy, shape, **options):
    rows, _, n_classes = shape
    if strategy == "hierarchical":
        options["hierarchy"] = {label: f"group {label % 16}" for label in range(n_classes)}
    model = STRATEGIES[strategy](n_jobs=1, **options).fit(*make_classes(*shape, chunks=rows // 8))
    report = model.fit_report_
    return {
        "seconds": round(report.seconds, 2),
        "objective": model.objective_,
        "rounds": report.rounds,
        "bytes": report.bytes_moved,
        "solve": round(report.phases.get("solve", 0), 2),
    }


def drive(address, tls):
    """On the driver's host: answer each line of the input with the figures of a fit."""
    with connect(address, Path(tls)) as client:
        client.wait_for_workers(WORKERS, timeout=120)
        for line in sys.stdin:
            print(json.dumps(fit(*json.loads(line))), flush=True)


@contextmanager
def hosts():
    workers = [f"worker{number}" for number in range(WORKERS)]
    with tempfile.TemporaryDirectory() as folder, Network("scheduler", "driver", *workers) as network:
        tls = Path(folder, "tls")
        address = network.start_dask(tls, "scheduler", workers)
        call = f"from benchmarks.cost_model import drive; drive({address!r}, {str(tls)!r})"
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


@click.command(help=__doc__)
@click.argument("steps", nargs=-1, type=click.Choice(["calibrate", *STRATEGIES]))
@click.option("--results", type=click.Path(path_type=Path), default=RESULTS / "cost_model.json")
def main(steps, results):
    with hosts() as fit_there:
        for step in steps or ["calibrate", *STRATEGIES]:
            if step == "calibrate":
                figures = calibrate(fit_there)
            else:
                figures = check(fit_there, step, json.loads(results.read_text())["runs"]["calibrate"]["constants"])
            record(results, step, figures)
            click.echo(f"{step}: {json.dumps(figures)}")


if __name__ == "__main__":
    main()
