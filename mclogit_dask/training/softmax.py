"""Softmax over all classes at once, as rounds of map-reduce over row blocks."""

import math
import time
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from ..dataset.statistics import InputStatistics
from ..execution.executor import Executor
from ..execution.memory import gigabytes, require_memory
from ..objectives.linear import LinearObjective
from ..objectives.losses import Logistic, Softmax
from ..objectives.penalties import ElasticNet
from ..objectives.sample_size import PAIRS_PER_ROW
from ..objectives.subproblem import Method, Subproblem
from ..solvers.newton import Start
from ..solvers.stopping import Stop
from .job import Job
from .monitor import ABSENT, Outcome
from .settings import expected_pairs, matrix_is_cheaper
from .starting_points import Solved, cold_start, solve, warm_start


@dataclass
class JointOutcome(Outcome):
    hessian: np.ndarray | None  # in the solver's coordinates, over the classes that were solved


def require_room(statistics: InputStatistics, solver: str, executor: Executor) -> None:
    """Refuse, before anything large is allocated, a softmax that cannot fit."""
    K, p = len(statistics.classes), statistics.n_features
    width = K if K > 2 else 1
    limit = executor.scratch * 2 if executor.remote else None
    if solver == "newton":
        what = f"The exact Hessian of {K} classes and {p} features needs {gigabytes(8 * (width * p) ** 2)}"
        for where in {None, limit}:
            require_memory(3 * 8 * (width * (p + 1)) ** 2, what, 'Use solver="newton-cg", which never forms it.', where)
    size = width * p * statistics.dtype.itemsize
    what = f"A softmax of {K} classes and {p} features has {gigabytes(size)} of weights"
    cure = "Use fewer features, OvRClassifier(prune=...) or HierarchicalClassifier."
    require_memory(7 * size, what, cure)
    require_memory(3 * size, what, cure, limit)


def fit_joint(job: Job, solver: str, with_hessian: bool = False) -> JointOutcome:
    """`with_hessian` ends a precise fit with exact steps, whatever the solver, and returns the Hessian there."""
    dataset, settings = job.dataset, job.settings
    class_statistics, basis, with_hessian = dataset.class_statistics, dataset.basis, with_hessian and settings.precise
    live = np.flatnonzero(class_statistics.class_weights > 0)
    classes = live if len(live) > 2 else live[1:]  # two classes make one binary problem
    pairs = expected_pairs(dataset, classes, settings.precise)
    sampled = solver == "newton-cg" or (solver == "auto" and not matrix_is_cheaper(dataset, len(classes), pairs))
    method = (
        Method.SUBSAMPLED if sampled else Method.EXACT if solver == "newton" or with_hessian else Method.EXACT_AT_LAST
    )
    subproblem = Subproblem(
        classes, np.array([len(classes)]), class_statistics, Softmax() if len(classes) > 1 else Logistic(), method
    )
    penalty = settings.penalty(basis, dataset.dtype)

    start, watch = _start(job, subproblem, penalty, live), partial(_watch, job)
    training_rows = dataset.for_map_reduce(sampled * pairs / min(len(classes), PAIRS_PER_ROW + 1) / dataset.n_rows)
    began = time.perf_counter()
    stages: list[Solved] = []
    if with_hessian and sampled:  # cheap steps first, then exact ones
        stages.append(solve(training_rows, subproblem, start, penalty, Stop(1e-6, settings.max_iter // 2), watch))
        rough = stages[0].solution
        subproblem, start = (
            replace(subproblem, method=Method.EXACT),
            warm_start(subproblem, rough.coef, int(rough.iterations[0])),
        )
    stages.append(solve(training_rows, subproblem, start, penalty, settings.stop, watch))
    pass_seconds, ledger = sum(stage.pass_seconds for stage in stages), dataset.executor.ledger
    ledger.spend("pass" if sampled else "hessian", pass_seconds)
    ledger.spend("solve", time.perf_counter() - began - pass_seconds)

    solution = stages[-1].solution
    final = LinearObjective(training_rows, subproblem, penalty).exact_hessian(solution.coef) if with_hessian else None
    coef, intercept = _all_columns(*basis.restore(solution.coef, job.dtype), live, len(class_statistics.class_weights))
    passes = sum(stage.columns_passed for stage in stages) // len(classes)
    route = f"map-reduce, {'newton-cg' if sampled else 'newton'}"
    ends = solution.objectives, solution.gaps, solution.iterations, solution.statuses
    return JointOutcome(coef.T, intercept, *ends, passes + with_hessian, route, final)


def _start(job: Job, subproblem: Subproblem, penalty: ElasticNet, live: np.ndarray) -> Start:
    basis, dtype = job.dataset.basis, job.dataset.dtype
    if saved := next(job.monitor.checkpoint.load("softmax"), None):
        return Start(basis.express(saved["coef"], saved["intercept"], dtype), saved["damping"], int(saved["iteration"]))
    if job.previous:
        return warm_start(subproblem, basis.express(*_solved_columns(*job.previous, live), dtype))
    return cold_start(subproblem, penalty)


def _watch(job: Job, point: Start, objective: float, gap: float) -> None:
    """Show an iteration, and save it if a checkpoint is due."""
    basis = job.dataset.basis

    def state() -> dict[str, np.ndarray]:
        dtype = np.dtype(np.float64) if basis.fragile else job.dataset.dtype
        coef, intercept = basis.restore(point.coef.copy(), dtype)
        return {"coef": coef, "intercept": intercept, "damping": point.damping, "iteration": np.array(point.iteration)}

    share = min(1, max(0, math.log(gap + 1e-300) / math.log(min(job.settings.stop.aim, 0.5))))
    job.monitor.record(objective, gap, share, f"objective {objective:,.6g}, estimated gap {gap:.0e}")
    if point.iteration:
        job.monitor.checkpoint.update("softmax", state)


def _all_columns(coef: np.ndarray, intercept: np.ndarray, live: np.ndarray, K: int) -> tuple[np.ndarray, np.ndarray]:
    """Add the classes that were left out for having no weight."""
    if len(live) == K:
        return coef, intercept
    if len(live) == 2:
        coef, intercept = coef * [-0.5, 0.5], intercept * [-0.5, 0.5]
    all_coef, all_intercepts = np.zeros((len(coef), K), coef.dtype), np.full(K, ABSENT, coef.dtype)
    all_coef[:, live], all_intercepts[live] = coef, intercept
    return all_coef, all_intercepts


def _solved_columns(coef: np.ndarray, intercept: np.ndarray, live: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The inverse of `_all_columns`, from coefficients (columns, p)."""
    if len(coef) == 1:
        return coef.T, intercept
    if len(live) < len(coef):
        coef, intercept = coef[live], intercept[live]
    return (np.diff(coef.T), np.diff(intercept)) if len(live) == 2 else (coef.T, intercept)
