"""Following a fit while it runs: its plan, its progress, its costs and its checkpoint."""

import logging
import time
from dataclasses import dataclass, replace

from ..execution.checkpoints import Checkpoint
from ..execution.executor import Ledger
from ..execution.progress import Show
from .plan import Plan

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Moment:
    """One entry of a fit's history: an iteration of a softmax, or else a finished task."""

    seconds: float
    objective: float  # Of the classes or nodes that are finished so far, if the fit has many.
    gap: float  # The relative duality gap, or between two of those an estimate.


class Monitor:
    """Time and costs count from when it is made."""

    plan: Plan

    def __init__(self, ledger: Ledger, show: Show | None = None) -> None:
        ledger.phases = {}
        self.ledger = ledger
        self.checkpoint = Checkpoint()
        self.history: list[Moment] = []
        self._show = show
        self._ledger_before = replace(ledger)
        self._began = time.perf_counter()

    @property
    def seconds(self) -> float:
        return time.perf_counter() - self._began

    @property
    def costs(self) -> Ledger:
        """This fit's own. Other fits on the same input may have used the ledger before."""
        return Ledger(
            tasks=self.ledger.tasks - self._ledger_before.tasks,
            rounds=self.ledger.rounds - self._ledger_before.rounds,
            bytes_moved=self.ledger.bytes_moved - self._ledger_before.bytes_moved,
            phases=self.ledger.phases,
        )

    def adopt(self, plan: Plan) -> None:
        self.plan = plan
        logger.debug("plan: %s", plan.describe())

    def record(self, objective: float, gap: float, share_done: float, words: str) -> None:
        self.history.append(Moment(self.seconds, float(objective), float(gap)))
        if self._show:
            self._show(share_done, words)
