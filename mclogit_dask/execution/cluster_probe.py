"""Checking that a cluster has this package, since a task whose module is missing kills its worker."""

import weakref
from collections.abc import Iterable
from typing import Any

from .. import __version__

_checked: weakref.WeakKeyDictionary[Any, set[str]] = weakref.WeakKeyDictionary()


def require_package(client: Any, workers: Iterable[str]) -> None:
    """Raise unless the scheduler and `workers` have our version. Each is asked once per client."""

    def version() -> str:  # nested, so that it travels by value
        try:
            return __import__("mclogit_dask").__version__
        except Exception as error:
            return f"none ({error})"

    checked = _checked.setdefault(client, set())
    if not (new := [worker for worker in workers if worker not in checked]):
        return
    answers = client.run(version, workers=new, on_error="ignore")  # a silent worker is asked again next time
    found = {f"worker {address}": answer for address, answer in answers.items()}
    found[f"scheduler {client.scheduler.address}"] = client.run_on_scheduler(version)
    if wrong := [f"{machine} has {answer}" for machine, answer in found.items() if answer != __version__]:
        raise RuntimeError(
            f"Every machine needs mclogit-dask {__version__}, but {'; '.join(wrong)}. "
            "Install that version there and restart them."
        )
    checked.update(answers)
