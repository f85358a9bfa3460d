"""The fresh process in which one run happens. It reads a pickled request and writes its figures as JSON."""

import json
import os
import pickle
import signal
import sys
import time
import warnings
from contextlib import nullcontext
from pathlib import Path
from pkgutil import resolve_name

import psutil

from benchmarks import meter, workloads


class Clock:
    """Times its `with` block, and meters this process and the workers. SIGALRM ends all at the cap."""

    def __init__(self, cap, client=None):
        self.cap, self.client = cap, client
        self.figures = {}

    def __enter__(self):
        if self.client:
            self.client.run(meter.start_on_worker)
        self.meter, self.sent = meter.Meter(), psutil.net_io_counters().bytes_sent
        signal.setitimer(signal.ITIMER_REAL, self.cap)
        self.start = time.perf_counter()

    def __exit__(self, *error):
        seconds = time.perf_counter() - self.start
        signal.setitimer(signal.ITIMER_REAL, 0)
        sent = psutil.net_io_counters().bytes_sent - self.sent
        readings = [
            self.meter.read(),
            *(self.client.run(meter.read_on_worker).values() if self.client else []),
        ]
        totals = {name: sum(reading.get(name, 0) for reading in readings) for name in readings[-1]}
        self.figures = {"seconds": seconds, **totals, **({"host_sent_bytes": sent} if self.client else {})}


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
        figures = resolve_name(f"benchmarks.{run.job}")(data, clock, **run.options)
    return clock.figures | figures


if __name__ == "__main__":
    warnings.simplefilter("ignore")  # a fit that stops short shows in its objective
    Path(sys.argv[1]).write_text(json.dumps(measure(*pickle.load(sys.stdin.buffer))))
    os._exit(0)  # tearing down the interpreter takes longer than many of the fits
