"""Newton's method on some rows under one penalty, with an account of its passes."""

from dataclasses import dataclass

from ..dataset.training_rows import TrainingRows
from ..objectives.linear import LinearObjective
from ..objectives.penalties import ElasticNet
from ..objectives.subproblem import Subproblem
from ..solvers.newton import Solution, Start, Watcher, minimise
from ..solvers.stopping import Stop


@dataclass
class Minimiser:
    rows: TrainingRows
    penalty: ElasticNet
    stop: Stop
    classes_passed: int = 0  # In all passes so far together.
    pass_seconds: float = 0.0

    def objective(self, subproblem: Subproblem, cold: bool = False) -> LinearObjective:
        return LinearObjective(self.rows, subproblem, self.penalty, cold)

    def solve(self, subproblem: Subproblem, start: Start, watch: Watcher | None = None) -> Solution:
        return self.minimise(self.objective(subproblem, start.cold), start, self.stop, watch)

    def minimise(self, objective: LinearObjective, start: Start, stop: Stop, watch: Watcher | None = None) -> Solution:
        """For an objective or a stop that the caller has adjusted."""
        solution = minimise(objective, start, stop, watch)
        self.classes_passed += objective.counts.classes_passed
        self.pass_seconds += objective.counts.seconds
        return solution
