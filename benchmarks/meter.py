"""What one process spends during a measurement. It travels by value, so workers need only the package."""

import threading
import time

import psutil
from numba.core import event

SAMPLE_SECONDS = 0.01


class Meter:
    """Peak resident memory, processor time and Numba compilations, from construction until `read`."""

    def __init__(self, sample_seconds=SAMPLE_SECONDS):
        self.sample_seconds = sample_seconds
        self.began = time.process_time()
        self.process = psutil.Process()
        self.before = self.peak = self.process.memory_info().rss
        self.compiles = event.RecordingListener()
        event.register("numba:compile", self.compiles)
        self.stopped = threading.Event()
        threading.Thread(target=self.watch, daemon=True).start()

    def watch(self):
        while not self.stopped.wait(self.sample_seconds):
            self.peak = max(self.peak, self.process.memory_info().rss)

    def read(self):
        self.stopped.set()
        event.unregister("numba:compile", self.compiles)
        peak = max(self.peak, self.process.memory_info().rss)
        return {
            "peak_bytes": peak,
            "added_bytes": peak - self.before,
            "compiles": len(self.compiles.buffer),
            "processor_seconds": time.process_time() - self.began,
        }


def start_on_worker(dask_worker, sample_seconds=SAMPLE_SECONDS):
    dask_worker.benchmark_meter = Meter(sample_seconds), counters(dask_worker)


def read_on_worker(dask_worker):
    meter, before = dask_worker.benchmark_meter
    return meter.read() | {name: count - before[name] for name, count in counters(dask_worker).items()}


def counters(worker):
    """Dask's own counts, which owe nothing to `fit_report_`."""
    return {"worker_sent_bytes": worker.transfer_outgoing_bytes_total, "worker_tasks": worker.state.executed_count}
