"""Carry out runs, each in a fresh process with an explicit environment, and keep their results."""

import json
import os
import pickle
import platform
import re
import signal
import subprocess
import sys
import tempfile
from contextlib import ExitStack, suppress
from dataclasses import asdict, dataclass, field
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path

import psutil

ROOT = Path(__file__).parents[1]
SUITES = ["main", "contrast", "parallel", "other", "trees", "minimum"]
PEERS_PYTHON = "TREE_PEERS_PYTHON"  # The variable that names an interpreter with PECOS and Omikuji.
# No thread limits: a LocalCluster leaves its own in this process's environment, and they would slow a peer.
INHERITED = ["PATH", "HOME", "LANG", "NUMBA_CACHE_DIR", "OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"]
INHERITED += [PEERS_PYTHON]
LIBRARIES = ["numpy", "scipy", "numba", "dask", "scikit-learn"]
JOB_LIBRARIES = {"peers.liblinear": "liblinear-multicore"}


@dataclass(frozen=True)
class Run:
    """One side of one case: `job(workload, clock, **options)`, the job named as module.function."""

    case: str
    side: str
    workload: str
    job: str
    options: dict = field(default_factory=dict)
    cap: float = 60  # seconds under the clock
    workers: int = 0  # worker processes; 0 means no cluster
    cores: int = 0  # 0 means all

    @property
    def suite(self):
        return self.case.split("/")[0]


class Results:
    """A folder with one JSON file per suite: its machine, and a record for each run."""

    def __init__(self, folder):
        self.folder = folder
        paths = {name: folder / f"{name}.json" for name in SUITES}
        self.suites = {name: json.loads(path.read_text()) for name, path in paths.items() if path.exists()}

    def records(self, case=""):
        """The records of a case and of the cases beneath it."""
        every = (record for suite in self.suites.values() for record in suite["runs"].values())
        return [record for record in every if not case or is_within(record["run"]["case"], case)]

    def get(self, case, side="ours"):
        return self.suites.get(case.split("/")[0], {}).get("runs", {}).get(f"{case} {side}", {})

    def has(self, run):
        record = self.get(run.case, run.side)
        if not record or "error" in record:
            return False
        cap = {} if record.get("capped") else {"cap": run.cap}  # a run that finished owes nothing to its cap
        return record["run"] | cap == as_json(run)

    def add(self, run, figures, machine):
        suite = self.suites.setdefault(run.suite, {"machine": machine, "runs": {}})
        suite["runs"][f"{run.case} {run.side}"] = {"run": as_json(run), **figures}
        self.folder.mkdir(parents=True, exist_ok=True)
        draft = self.folder / f"{run.suite}.draft"
        draft.write_text(json.dumps(suite, indent=1, sort_keys=True) + "\n")
        draft.replace(draft.with_suffix(".json"))


def is_within(case, group):
    return f"{case}/".startswith(f"{group.rstrip('/')}/")


def as_json(run):
    """Strict JSON has no infinity, so C = inf is kept as text."""
    return json.loads(json.dumps(asdict(run)), parse_constant=str)


def describe_machine():
    import numpy  # noqa: F401  (loads the BLAS that threadpoolctl describes)
    from threadpoolctl import threadpool_info

    cpuinfo = Path("/proc/cpuinfo")
    fields = dict(re.findall(r"(.+?)\s*: (.+)", cpuinfo.read_text())) if cpuinfo.exists() else {}
    family = f", family {fields['cpu family']}" if "cpu family" in fields else ""
    blas = {
        f"{pool['internal_api']} {pool.get('architecture', '')}"
        for pool in threadpool_info()
        if pool["user_api"] == "blas"
    }
    return {
        "processor": fields.get("model name", platform.machine()) + family,
        "cores": psutil.cpu_count(),
        "memory_gb": round(psutil.virtual_memory().total / 2**30),
        "blas": ", ".join(sorted(blas)),
        "versions": {"python": platform.python_version(), **{name: version(name) for name in LIBRARIES}},
    }


class Harness:
    """Measures runs. Those that need workers share one cluster, which keeps its start-up out of the total."""

    def __init__(self, data, cache, scheduler=None):
        self.data = data
        self.cache = cache
        self.scheduler = scheduler
        self.workers = 0
        self.cluster = None
        self._running_cluster = ExitStack()

    def obstacle(self, run):
        """Why this run cannot be made here, if it cannot."""
        from benchmarks.workloads import source

        table = source(run.workload, self.data)
        if table and not table.exists():
            return f"{table} is missing; name the data folder with --data"
        if run.job == "many_classes.peer" and PEERS_PYTHON not in os.environ:
            return f"{PEERS_PYTHON} is not set; docs/many-classes.md says how"
        try:
            version(JOB_LIBRARIES.get(run.job, "numpy"))
        except PackageNotFoundError as error:
            return f"{error.name} is missing; install the bench extra"
        return None

    def measure(self, run):
        from benchmarks.workloads import prepare

        prepare(run.workload, self.data, self.cache)
        figures = self._launch(run)
        if figures.get("compiles"):  # the warm-up missed a kernel, which is in the cache now
            figures = self._launch(run)
        if "seconds" not in figures or figures.get("capped"):
            self._resize(0)  # its tasks may still be running
        library = JOB_LIBRARIES.get(run.job)
        if library:
            figures["library"] = f"{library} {version(library)}"
        return figures

    def close(self):
        self._resize(0)

    def _resize(self, workers):
        if workers == self.workers or self.scheduler:
            return
        self._running_cluster.close()
        self.workers = workers
        self.cluster = self._running_cluster.enter_context(local_cluster(workers)) if workers else None

    def _launch(self, run):
        self._resize(run.workers)
        address = (self.scheduler or self.cluster.scheduler_address) if run.workers else None
        with tempfile.TemporaryDirectory() as scratch:
            answer = Path(scratch, "answer.json")
            log = Path(scratch, "log")
            environment = {name: os.environ[name] for name in INHERITED if name in os.environ}
            environment |= {
                name: value for name, value in os.environ.items() if name.startswith("DASK_DISTRIBUTED__COMM")
            }
            if self.cluster:
                environment |= _client_credentials(self.cluster.security)
            environment |= {"PYTHONPATH": str(ROOT), "TMPDIR": scratch, "JOBLIB_TEMP_FOLDER": scratch}
            pin = ["taskset", "--cpu-list", _first_cores(run.cores)] if run.cores else []
            with log.open("w") as output:
                process = subprocess.Popen(
                    [*pin, sys.executable, "-m", "benchmarks.measure", answer],
                    stdin=subprocess.PIPE,
                    stdout=output,
                    stderr=output,
                    cwd=scratch,
                    env=environment,
                    start_new_session=True,
                )
            try:
                process.communicate(pickle.dumps((run, self.data.resolve(), self.cache.resolve(), address)))
            finally:
                with suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)  # with it, any pool that it started
            if process.returncode == -signal.SIGALRM:
                return {"seconds": run.cap, "capped": True}
            if process.returncode:
                print(log.read_text()[-3000:], file=sys.stderr)
                return {"error": f"exit status {process.returncode}"}
            return json.loads(answer.read_text())


def _first_cores(count):
    return ",".join(map(str, sorted(os.sched_getaffinity(0))[:count]))


def _client_credentials(security):
    """Dask's settings for a client of this cluster. Only its owner can read a process's environment."""
    return {
        "DASK_DISTRIBUTED__COMM__TLS__CA_FILE": security.tls_ca_file,
        "DASK_DISTRIBUTED__COMM__TLS__CLIENT__CERT": security.tls_client_cert,
        "DASK_DISTRIBUTED__COMM__TLS__CLIENT__KEY": security.tls_client_key,
    }


def local_cluster(workers):
    from mclogit_dask.execution.private_cluster import private_cluster

    return private_cluster(workers, threads_per_worker=1)
