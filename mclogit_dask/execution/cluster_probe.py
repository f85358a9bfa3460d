"""Checking that a cluster has this package, since a task whose module is missing kills its worker."""

import weakref
from collections.abc import Iterable

from distributed import Client

from .. import __version__

# For each client, the addresses of the workers that have passed the check.
_checked: weakref.WeakKeyDictionary[Client, set[str]] = weakref.WeakKeyDictionary()


def require_package(client: Client, workers: Iterable[str]) -> None:
    """Raise unless the scheduler and `workers` have our version. Each is asked once per client."""

    def version() -> str:  # Nested, so that it travels by value and needs no import to unpickle.
        try:
            return __import__("mclogit_dask").__version__
        except Exception as error:
            return f"none ({error})"

    checked = _checked.setdefault(client, set())
    unchecked = [worker for worker in workers if worker not in checked]
    if not unchecked:
        return
    answers = client.run(version, workers=unchecked, on_error="ignore")  # A silent worker is asked again next time.
    found = {f"worker {address}": answer for address, answer in answers.items()}
    assert client.scheduler is not None
    found[f"scheduler {client.scheduler.address}"] = client.run_on_scheduler(version)
    wrong = [f"{machine} has {answer}" for machine, answer in found.items() if answer != __version__]
    if wrong:
        raise RuntimeError(
            f"Every machine needs mclogit-dask {__version__}, but {'; '.join(wrong)}. "
            "Install that version there and restart them."
        )
    checked.update(answers)
