"""Telling the user how a fit went."""

import time
import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from ..execution.executor import Ledger
from ..solvers.stopping import Status
from ..training.monitor import Moment, Monitor, Outcome

_WORDS = np.array([status.name.lower() for status in Status], object)
_COMPLAINTS = {
    "max_iter": "did not reach tol={tol} in max_iter={max_iter} iterations; raise max_iter, or lower C",
    "stalled": (
        "could not be shown to be within tol={tol}, as rounding hid further progress; raise tol, lower C, or scale "
        "down the largest values"
    ),
    "separated": "met separation: without a penalty the coefficients grow for ever; use a finite C",
}


@dataclass
class FitReport:
    """How a fit ran."""

    route: str
    passes: int  # over all rows and classes; for independent problems, the mean
    rounds: int  # times that the driver waited for all its tasks
    tasks: int
    bytes_moved: int  # between processes
    seconds: float
    history: list[Moment]
    statuses: dict[Any, str]  # per class, or per node that decides
    gaps: dict[Any, float]  # likewise: how far its objective can be above the minimum, relative to it
    phases: dict[str, float]  # seconds


def make_report(outcome: Outcome, problems: list[Any], monitor: Monitor, ledger: Ledger, before: Ledger) -> FitReport:
    """`problems` are the names of the outcome's statuses, or of all that its one status stands for."""
    statuses = dict(zip(problems, _WORDS[np.broadcast_to(outcome.statuses, len(problems))], strict=True))
    gaps = dict(zip(problems, np.broadcast_to(outcome.gaps, len(problems)).tolist(), strict=True))
    costs = ledger.rounds - before.rounds, ledger.tasks - before.tasks, ledger.bytes_moved - before.bytes_moved
    seconds = time.perf_counter() - monitor.began
    return FitReport(outcome.route, outcome.passes, *costs, seconds, monitor.history, statuses, gaps, ledger.phases)


def warn_unconverged(statuses: dict[Any, str], tol: float, max_iter: int) -> None:
    """One warning, however many problems failed."""
    complaints = []
    for failure, complaint in _COMPLAINTS.items():
        if names := ["the top" if name is None else repr(name) for name in statuses if statuses[name] == failure]:
            listed = ", ".join(names[:10]) + (f" and {len(names) - 10} more" if len(names) > 10 else "")
            complaints.append(f"The fit of {listed} {complaint.format(tol=tol, max_iter=max_iter)}.")
    warnings.warn(" ".join(complaints), ConvergenceWarning, stacklevel=4)
