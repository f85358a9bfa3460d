"""The fresh process in which one run happens. It reads a pickled request and writes its figures as JSON."""

import json
import math
import os
import pickle
import signal
import statistics
import sys
import time
import warnings
from contextlib import nullcontext
from functools import partial
from pathlib import Path
from pkgutil import resolve_name

from benchmarks import meter, workloads

TIMED_ONCE = {"contrast", "trees", "minimum"}  # The jobs of "trees" repeat themselves.
MOST_REPEATS = 15


class Clock:
    """Times its `with` block, and meters this process and the workers. SIGALRM ends all at the cap."""

    def __init__(self, cap, client=None):
        self.cap = cap
        self.client = client
        self.figures = {}

    def __enter__(self):
        if self.client:
            self.client.run(meter.start_on_worker)
        self.meter = meter.Meter()
        signal.setitimer(signal.ITIMER_REAL, self.cap)
        self.start = time.perf_counter()

    def __exit__(self, *error):
        seconds = time.perf_counter() - self.start
        signal.setitimer(signal.ITIMER_REAL, 0)
        readings = [self.meter.read()]
        if self.client:
            readings.extend(self.client.run(meter.read_on_worker).values())
        totals = {name: sum(reading.get(name, 0) for reading in readings) for name in readings[-1]}
        self.figures = {"seconds": seconds, **totals}


def connect(address):
    import cloudpickle
    import dask
    from distributed import Client

    dask.config.set({"mclogit.worker-wait": "10 s"})  # a cluster that has lost its workers fails the run
    cloudpickle.register_pickle_by_value(meter)
    return Client(address)


def measure(run, data_folder, cache, address):
    # A cluster that makes its own rows leaves the driver to read its copy only when the fit is judged.
    mmap_mode = "r" if run.options.get("interface") == "made on workers" else None
    data = workloads.load(run.workload, data_folder, cache, mmap_mode)
    with connect(address) if address else nullcontext() as client:
        clock = Clock(run.cap, client)
        job = resolve_name(f"benchmarks.{run.job}")
        most = 1 if run.suite in TIMED_ONCE else MOST_REPEATS
        return repeat(partial(job, data, clock, **run.options), clock, most)


def repeat(job, clock, most):
    """The first run's figures. A short one is repeated, and has the median time."""
    figures = job()
    first = clock.figures | figures
    times = [clock.figures.get("seconds", math.inf)]
    while len(times) < most and needs_repeating(times):
        job()
        times.append(clock.figures["seconds"])
    if len(times) > 1:
        first["seconds"] = statistics.median(times)
    return first


def needs_repeating(times):
    """A run under 10 seconds is timed three times, and a very short one until 0.2 seconds have been measured."""
    too_few = len(times) < 3 and times[0] < 10
    return too_few or sum(times) < 0.2


if __name__ == "__main__":
    warnings.simplefilter("ignore")  # a fit that stops short shows in its objective
    Path(sys.argv[1]).write_text(json.dumps(measure(*pickle.load(sys.stdin.buffer))))
    os._exit(0)  # tearing down the interpreter takes longer than many of the fits
