"""Telling the user how a fit went."""

import warnings
from collections import Counter
from dataclasses import dataclass, field

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from ..dataset.labels import Label
from ..solvers.stopping import Status
from ..training.class_shard import ClassShard
from ..training.monitor import Moment, Monitor

MOST_PROBLEMS_NAMED = 10
STATUS_WORDS = np.array([status.name.lower() for status in Status], object)
COMPLAINTS = {
    "max_iter": "did not reach tol={tol} in max_iter={max_iter} iterations; raise max_iter, or lower C",
    "stalled": (
        "could not be shown to be within tol={tol}, as rounding hid further progress; raise tol, lower C, or scale "
        "down the largest values"
    ),
    "separated": "met separation: without a penalty the coefficients grow for ever; use a finite C",
}


@dataclass(repr=False)
class FitReport:
    """How a fit ran.

    Attributes
    ----------
    route : str
        Whether it was solved by map-reduce, in independent tasks, in both ways, or in class shards.
    plan : dict
        The route again, with the method, the precision, and the numbers of row blocks, tasks, class shards and
        row groups that were chosen.
    passes : int
        Evaluations over all rows and classes. For independent problems, the mean.
    rounds, tasks, bytes_moved : int
        How often the driver waited for all its tasks, how many there were, and the bytes sent between processes.
        In class shards, the rounds are the exchanges between them.
    seconds : float
    phases : dict
        The seconds of some of its parts.
    history : list
        The seconds, objective and gap after each iteration of a softmax, or else after each task.
    statuses, gaps : dict
        For each class, or each node that decides: how it ended, and how far its objective can be above the minimum.
    """

    route: str
    passes: int
    rounds: int
    tasks: int
    bytes_moved: int
    seconds: float
    history: list[Moment]
    statuses: dict[Label, str]
    gaps: dict[Label, float]
    phases: dict[str, float]
    plan: dict[str, str | int | bool] = field(default_factory=dict)

    def __repr__(self) -> str:
        endings = ", ".join(f"{count:,} {status}" for status, count in Counter(self.statuses.values()).most_common())
        gap = f", gap {max(self.gaps.values()):.1e}" if self.gaps else ""
        return f"<FitReport: {self.route}; {self.passes} passes in {self.seconds:.3g} s; {endings}{gap}>"


def make_report(model: ClassShard, names: list[Label], monitor: Monitor) -> FitReport:
    """`names` are those of the model's problems, or of all that its one problem stands for."""
    statuses = STATUS_WORDS[np.broadcast_to(model.statuses, len(names))]
    gaps = np.broadcast_to(model.gaps, len(names)).tolist()
    costs = monitor.costs
    return FitReport(
        route=monitor.plan.route,
        plan=monitor.plan.describe(),
        passes=round(model.passes),
        rounds=costs.rounds,
        tasks=costs.tasks,
        bytes_moved=costs.bytes_moved,
        seconds=monitor.seconds,
        phases=costs.phases,
        history=monitor.history,
        statuses=dict(zip(names, statuses, strict=True)),
        gaps=dict(zip(names, gaps, strict=True)),
    )


def warn_unconverged(statuses: dict[Label, str], tol: float, max_iter: int) -> None:
    """One warning, however many problems failed."""
    sentences = []
    for failure, complaint in COMPLAINTS.items():
        failed = [name for name, status in statuses.items() if status == failure]
        if failed:
            sentences.append(f"The fit of {_listed(failed)} {complaint.format(tol=tol, max_iter=max_iter)}.")
    warnings.warn(" ".join(sentences), ConvergenceWarning, stacklevel=4)


def _listed(names: list[Label]) -> str:
    listed = ", ".join("the top" if name is None else repr(name) for name in names[:MOST_PROBLEMS_NAMED])
    n_more = len(names) - MOST_PROBLEMS_NAMED
    return f"{listed} and {n_more} more" if n_more > 0 else listed
