"""Softmax over all classes at once: solved by the driver, with map-reduce over row blocks, or in class shards."""

import math
import time
from dataclasses import replace

import numpy as np

from ..dataset.dataset import Dataset
from ..dataset.matrices import to_dense
from ..objectives.losses import Logistic, Softmax
from ..objectives.subproblem import Method, Subproblem
from ..solvers.newton import Solution, Start
from ..solvers.stopping import Stop
from .class_shard import ABSENT, ClassShard, Coefficients, pruned
from .costs import SoftmaxShape
from .minimiser import Minimiser
from .monitor import Monitor
from .plan import plan_softmax
from .saved_state import SavedState
from .settings import Settings
from .sharded_softmax import Observer, ShardedSoftmax
from .starting_points import cold_start, warm_start

ROUGH_GAP = 1e-6  # At which subsampled steps hand over to exact ones, if the Hessian is wanted at the end.


class SoftmaxFit:
    """One fit. Classes without weight are left out of the solve, and two classes make one binary problem."""

    def __init__(self, dataset: Dataset, settings: Settings, monitor: Monitor) -> None:
        self.dataset = dataset
        self.settings = settings
        self.monitor = monitor
        self.present = dataset.class_statistics.present
        is_binary = len(self.present) == 2
        classes = self.present[1:] if is_binary else self.present
        self.plan = plan_softmax(dataset, settings, classes)
        monitor.adopt(self.plan)
        loss = Logistic() if is_binary else Softmax()
        self.subproblem = Subproblem(
            classes, np.array([len(classes)]), dataset.class_statistics, loss, self.plan.method
        )
        rows = dataset.for_map_reduce(self.plan.gathers_rows)
        self.minimiser = Minimiser(rows, settings.penalty(dataset.basis, dataset.dtype), settings.stop)
        self.hessian: np.ndarray | None = None  # At the end, in the solver's coordinates, if the settings need it.

    def run(self, initial: Coefficients | None) -> ClassShard:
        arrays = next(self.monitor.checkpoint.load("softmax"), None)
        saved = SavedState.from_arrays(arrays) if arrays else initial and SavedState(initial)
        return self._run_in_shards(saved) if self.plan.grid else self._run_on_driver(saved)

    def _run_in_shards(self, saved: SavedState | None) -> ClassShard:
        dataset = self.dataset
        checkpoint = self.monitor.checkpoint
        shape = SoftmaxShape.of(self.minimiser.rows, dataset.basis.size, len(self.present), dataset.dtype)
        sharded = ShardedSoftmax(
            self.minimiser.rows, self.subproblem, shape, self.settings, dataset.basis, self.plan.coef_dtype
        )

        def save(state: SavedState) -> None:
            checkpoint.update("softmax", state.to_arrays)

        began = time.perf_counter()
        model = sharded.run(saved, Observer(self._show, save if checkpoint.enabled else None))
        self._record_phases(time.perf_counter() - began, sharded.counts.seconds)
        return model

    def _record_phases(self, seconds: float, pass_seconds: float) -> None:
        self.monitor.ledger.spend("pass" if self.plan.method is Method.SUBSAMPLED else "hessian", pass_seconds)
        self.monitor.ledger.spend("solve", seconds - pass_seconds)

    def _run_on_driver(self, saved: SavedState | None) -> ClassShard:
        start = self._start(saved)
        began = time.perf_counter()
        solution = self._solve(start)
        self._record_phases(time.perf_counter() - began, self.minimiser.pass_seconds)

        passes = self.minimiser.classes_passed // len(self.subproblem.classes)
        if self.settings.needs_hessian:
            self.hessian = self.minimiser.objective(self.subproblem).exact_hessian(solution.coef)
            passes += 1
        coef, intercept = self._with_absent_classes(*self.dataset.basis.restore(solution.coef, self.plan.coef_dtype))
        return ClassShard(
            classes=np.arange(len(intercept)),
            coef=pruned(coef.T, self.settings.prune) if self.settings.prune else coef.T,
            intercept=intercept,
            problems=np.zeros(1, int),
            objectives=solution.objectives,
            gaps=solution.gaps,
            iterations=solution.iterations,
            statuses=solution.statuses,
            passes=passes,
        )

    def _solve(self, start: Start) -> Solution:
        subproblem = self.subproblem
        if self.settings.needs_hessian and subproblem.method is Method.SUBSAMPLED:
            objective = self.minimiser.objective(subproblem, start.cold)
            rough = self.minimiser.minimise(objective, start, Stop(ROUGH_GAP, self.settings.max_iter // 2), self._watch)
            start = warm_start(subproblem, rough.coef, int(rough.iterations[0]))
            subproblem = replace(subproblem, method=Method.EXACT)
        return self.minimiser.solve(subproblem, start, self._watch)

    def _start(self, saved: SavedState | None) -> Start:
        if saved is None:
            return cold_start(self.subproblem, self.minimiser.penalty)
        coef = self.dataset.basis.express(*self._without_absent_classes(saved.model), self.dataset.dtype)
        if saved.damping is None:
            return warm_start(self.subproblem, coef)
        return Start(coef, saved.damping, saved.iteration)

    def _watch(self, point: Start, objective: float, gap: float) -> None:
        """Show an iteration, and save it if a checkpoint is due."""
        self._show(objective, gap)
        if point.iteration:
            self.monitor.checkpoint.update("softmax", lambda: self._state_to_save(point).to_arrays())

    def _show(self, objective: float, gap: float) -> None:
        digits_gained = math.log(gap + 1e-300) / math.log(min(self.settings.stop.aim, 0.5))
        share_done = min(1, max(0, digits_gained))
        self.monitor.record(objective, gap, share_done, f"objective {objective:,.6g}, estimated gap {gap:.0e}")

    def _state_to_save(self, point: Start) -> SavedState:
        basis = self.dataset.basis
        dtype = np.dtype(np.float64) if basis.fragile else self.dataset.dtype
        coef, intercept = self._with_absent_classes(*basis.restore(point.coef.copy(), dtype))
        return SavedState(Coefficients(coef.T, intercept), point.damping, point.iteration)

    def _with_absent_classes(self, coef: np.ndarray, intercept: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """From `coef` (features, solved classes) to all of the model's."""
        n_classes = self.dataset.class_statistics.n_classes
        if len(self.present) == n_classes:
            return coef, intercept
        if len(self.present) == 2:
            coef = coef * [-0.5, 0.5]
            intercept = intercept * [-0.5, 0.5]
        all_coef = np.zeros((len(coef), n_classes), coef.dtype)
        all_coef[:, self.present] = coef
        all_intercepts = np.full(n_classes, ABSENT, coef.dtype)
        all_intercepts[self.present] = intercept
        return all_coef, all_intercepts

    def _without_absent_classes(self, model: Coefficients) -> tuple[np.ndarray, np.ndarray]:
        """The inverse of `_with_absent_classes`."""
        if len(self.present) < len(model.intercept):
            model = model.take(self.present)
        coef = to_dense(model.coef.T)
        if len(model.intercept) == 2:
            return np.diff(coef), np.diff(model.intercept)
        return coef, model.intercept
