"""What the three classifiers share: options, the course of a fit, and linear scores."""

import time
import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from numbers import Integral, Real
from os import PathLike
from typing import Any, Self

import numpy as np
import scipy.sparse as sp
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags, check_random_state

from ..engine.checkpoints import Checkpoint
from ..engine.context import execution
from ..engine.dataset import Dataset
from ..engine.fingerprint import digest
from ..engine.lazy import is_lazy
from ..engine.progress import Show, progress_bar
from ..engine.survey import Survey
from ..kernels.rows import DenseRows, Rows
from ..solvers.contract import Status
from ..strategies.outcome import Moment, Monitor, Outcome
from ..strategies.pieces import Previous
from ..strategies.settings import SMALL_FLOPS, Settings
from .prediction import Predictor, Scorer

Rule = tuple[Callable[[Any], bool], str]  # a test of an option's value, and what it asks for in words


def is_number(value: Any) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool)


def is_whole(value: Any) -> bool:
    return isinstance(value, Integral) and not isinstance(value, bool)


def one_of(*choices: str) -> Rule:
    return lambda value: isinstance(value, str) and value in choices, " or ".join(map(repr, choices))


_FLAG: Rule = (lambda value: isinstance(value, bool | np.bool_), "True or False")
_NOT_THE_MODEL = {
    "n_jobs",
    "verbose",
    "checkpoint",
    "warm_start",
    "classes_per_task",
    "tie_break",
    "reference_class",
}
_COMPLAINTS = {
    Status.MAX_ITER: "did not reach tol={tol} in max_iter={max_iter} iterations; raise max_iter, or lower C",
    Status.STALLED: "stopped short of tol={tol} because rounding hid further progress; raise tol, or pass float64",
    Status.SEPARATED: "met separation: without a penalty the coefficients grow for ever; use a finite C",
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
    phases: dict[str, float]  # seconds


class LinearClassifier(Predictor):
    """Subclasses define `_check_size`, `_newton_flops` and `_solve`, and add to `_rules`."""

    C: float
    l1_ratio: float
    fit_intercept: bool
    class_weight: Any
    warm_start: bool
    random_state: Any
    tol: float
    max_iter: int
    verbose: bool
    checkpoint: Any
    coef_: Any
    intercept_: np.ndarray

    _rules: Mapping[str, Rule] = {
        "C": (lambda value: is_number(value) and value > 0, "a positive number, or numpy.inf for no penalty"),
        "l1_ratio": (lambda value: is_number(value) and 0 <= value <= 1, "a number from 0 to 1"),
        "fit_intercept": _FLAG,
        "class_weight": (
            lambda value: (
                value is None
                or isinstance(value, Mapping)
                or (isinstance(value, str) and value == "balanced")
            ),
            'None, "balanced" or a dict from label to weight',
        ),
        "warm_start": _FLAG,
        "random_state": (
            lambda value: (
                value is None
                or isinstance(value, np.random.RandomState)
                or (is_whole(value) and 0 <= value < 2**32)
            ),
            "None, a RandomState or a whole number from 0 to 2**32 - 1",
        ),
        "tol": (lambda value: is_number(value) and 0 <= value < np.inf, "a number of at least 0"),
        "max_iter": (lambda value: is_whole(value) and value >= 0, "a whole number of at least 0"),
        "n_jobs": (
            lambda value: value is None or (is_whole(value) and value != 0),
            "a number of threads, or -1 for all",
        ),
        "verbose": (lambda value: isinstance(value, Integral | np.bool_), "True or False"),
        "checkpoint": (
            lambda value: value is None or isinstance(value, str | PathLike),
            "a folder's path or URL",
        ),
    }

    def _store(self, arguments: dict[str, Any]) -> None:
        vars(self).update({name: value for name, value in arguments.items() if name != "self"})

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit on the ambient Dask `Client` if there is one, else on this process's cores.

        X is an array, a sparse matrix, a pandas or Arrow table, or a Dask array or frame; y holds any labels.
        """
        began = time.perf_counter()
        self._check_options()
        with (
            progress_bar(type(self).__name__, self.verbose) as show,
            execution(self.n_jobs, is_lazy(X)) as executor,
        ):
            return self._fit_survey(Survey(executor, X, y, sample_weight), show, began, last_use=True)

    def save(self, path: Any) -> None:
        """Write the model to one file, for `mclogit_dask.load`."""
        from mclogit_dask import save

        save(self, path)

    def _check_options(self) -> None:
        for name, (allowed, wanted) in self._rules.items():
            if not allowed(value := getattr(self, name)):
                raise ValueError(
                    f"The {name!r} parameter of {type(self).__name__} must be {wanted}. Got {value!r} instead."
                )

    def _fit_survey(
        self,
        survey: Survey,
        show: Show = Monitor.show,
        began: float | None = None,
        last_use: bool = False,
        reweigh: Callable[[Dataset], Dataset] = lambda dataset: dataset,
        rough: bool = False,
    ) -> Self:
        """Fit on input that has been read already.

        `reweigh` may change the rows' weights first. With `rough`, even a small fit stops at `tol`.
        """
        began, summary, ledger = began or time.perf_counter(), survey.summary, survey.executor.ledger
        before = replace(ledger, phases={}) if not last_use else type(ledger)()
        ledger.phases = {}
        self._check_survey(survey)
        settings = replace(self._settings(survey), precise=False) if rough else self._settings(survey)
        name = self._checkpoint_name(survey) if self.checkpoint is not None else ""
        dataset = reweigh(survey.dataset(settings.layout(summary)))
        if last_use:
            survey.release()
        dataset = dataset.weighted_by_class(self._class_factors(survey, dataset.totals.class_weights))
        weights = dataset.totals.class_weights
        self._check_classes(summary.classes, weights, summary.multilabel)
        ledger.spend("prepare", time.perf_counter() - began)

        with Checkpoint(self.checkpoint, name) as checkpoint:
            monitor = Monitor(show, checkpoint, began=began)
            outcome, problems = self._solve(
                survey, dataset, settings, settings.model_dtype(summary, dataset.basis), monitor
            )

        self.classes_, self.class_prior_, self.n_features_in_ = (
            summary.classes,
            weights / dataset.totals.weight,
            summary.n_features,
        )
        vars(self).pop("feature_names_in_", None)
        if survey.feature_names is not None:
            self.feature_names_in_ = survey.feature_names
        self.coef_, self.intercept_ = outcome.coef, outcome.intercept
        self.n_iter_, self.objective_ = int(outcome.iterations.max()), float(outcome.objectives.sum())
        self.converged_ = not outcome.statuses.any()
        words = np.array([status.name.lower() for status in Status], object)
        statuses = np.broadcast_to(outcome.statuses, len(problems))
        costs = (
            ledger.rounds - before.rounds,
            ledger.tasks - before.tasks,
            ledger.bytes_moved - before.bytes_moved,
        )
        by_problem = dict(zip(problems, words[statuses], strict=True))
        seconds = time.perf_counter() - began
        self.fit_report_ = FitReport(
            outcome.route, outcome.passes, *costs, seconds, monitor.history, by_problem, ledger.phases
        )
        if not self.converged_:
            self._warn(problems, statuses)
        return self

    def _check_survey(self, survey: Survey) -> None:
        summary = survey.summary
        if summary.multilabel and not self.__sklearn_tags__().classifier_tags.multi_label:
            raise ValueError(
                f"y should be a 1d array of labels, but it has {len(summary.classes)} columns. "
                "For several labels per row, use OvRClassifier."
            )
        self._check_classes(summary.classes, summary.class_weights, summary.multilabel)
        self._check_size(survey)

    def _check_size(self, survey: Survey) -> None:
        """Refuse a model that cannot fit in memory."""

    def _newton_flops(self, survey: Survey) -> float:
        """The cost of one exact Newton iteration over all classes."""
        raise NotImplementedError

    def _solve(
        self, survey: Survey, dataset: Dataset, settings: Settings, dtype: np.dtype, monitor: Monitor
    ) -> tuple[Outcome, list[Any]]:
        """The fitted model, and the names of its problems. Sets the subclass's own attributes."""
        raise NotImplementedError

    def _settings(self, survey: Survey) -> Settings:
        seed = (
            self.random_state
            if is_whole(self.random_state)
            else check_random_state(self.random_state).randint(2**31)
        )
        precise = self._newton_flops(survey) < SMALL_FLOPS
        return Settings(
            float(self.C),
            float(self.l1_ratio),
            bool(self.fit_intercept),
            self.tol,
            self.max_iter,
            int(seed),
            precise,
        )

    def _previous(self, survey: Survey) -> Previous:
        """The coefficients to start from."""
        if not (self.warm_start and hasattr(self, "coef_")):
            return None
        if (
            not np.array_equal(self.classes_, survey.summary.classes)
            or self.n_features_in_ != survey.summary.n_features
        ):
            raise ValueError(
                "warm_start=True needs the classes and number of features of the previous fit, and these differ. "
                "Set warm_start=False to start afresh."
            )
        return self.coef_, np.where(abs(self.intercept_) < 5e5, self.intercept_, 0)

    def _checkpoint_name(self, survey: Survey) -> str:
        options = {name: value for name, value in self.get_params().items() if name not in _NOT_THE_MODEL}
        if not is_whole(self.random_state):  # each run draws its own seed, so none could resume another
            options["random_state"] = np.random.SeedSequence().entropy
        return f"{type(self).__name__}-{digest(survey.fingerprint, survey.summary.dtype, sorted(options.items()))}"

    def _check_classes(self, classes: np.ndarray, weights: np.ndarray, multilabel: bool) -> None:
        if not multilabel and len(live := classes[weights > 0]) < 2:
            found = f"only one class, {live.tolist()[0]!r}, has" if len(live) else "no class has"
            raise ValueError(
                f"Fitting needs at least 2 classes, but {found} rows with weight. Add rows of another class."
            )

    def _class_factors(self, survey: Survey, weights: np.ndarray) -> np.ndarray:
        labels = survey.summary.classes.tolist()
        if self.class_weight is None:
            return np.ones(len(labels))
        if survey.summary.multilabel:
            raise ValueError(
                "class_weight needs one class per row, but y has several labels. Pass sample_weight instead."
            )
        if isinstance(self.class_weight, str):
            return weights.sum() / np.count_nonzero(weights) / np.where(weights > 0, weights, np.inf)
        # Extra keys alone are fine, since a fold may lack a class; beside unweighted classes they are a slip.
        if (unknown := set(self.class_weight) - set(labels)) and not set(labels) <= set(self.class_weight):
            raise ValueError(
                f"class_weight names {sorted(unknown, key=str)[:5]}, which y lacks. Its keys must be labels of y."
            )
        factors = np.array([self.class_weight.get(label, 1) for label in labels], float)
        if not (np.isfinite(factors) & (factors >= 0)).all():
            raise ValueError(
                "class_weight holds a negative or non-finite weight. Use zero to leave a class out."
            )
        return factors

    def _warn(self, problems: list[Any], statuses: np.ndarray) -> None:
        complaints = []
        for status, complaint in _COMPLAINTS.items():
            if names := [repr(problems[i]) for i in np.flatnonzero(statuses == status)]:
                listed = ", ".join(names[:10]) + (f" and {len(names) - 10} more" if len(names) > 10 else "")
                complaints.append(
                    f"The fit of {listed} {complaint.format(tol=self.tol, max_iter=self.max_iter)}."
                )
        warnings.warn(" ".join(complaints), ConvergenceWarning, stacklevel=4)

    def _dtype(self, X: Any) -> np.dtype:
        # Widening a sparse model's weights on every call would cost more than the prediction.
        if self.coef_.dtype == np.float64 or sp.issparse(getattr(X, "_meta", X)):
            return self.coef_.dtype
        dtypes = getattr(X, "dtypes", None)
        single = getattr(X, "dtype", None) == np.float32 if dtypes is None else (dtypes == np.float32).all()
        return np.dtype(np.float32 if single else np.float64)

    def _linear_scorer(self, dtype: np.dtype) -> Scorer:
        """X @ coef_.T + intercept_"""
        W = self.coef_.T.tocsr() if sp.issparse(self.coef_) else np.require(self.coef_.T, dtype, "CA")
        intercept = self.intercept_.astype(dtype, copy=False)

        def score(tile: Rows) -> np.ndarray:
            if not sp.issparse(W):
                scores = np.empty((tile.shape[0], W.shape[1]), dtype)
                tile.multiply(slice(0, len(scores)), W, scores)
            elif isinstance(tile, DenseRows):
                scores = np.ascontiguousarray(tile.values @ W, dtype)
            else:
                scores = (tile.to_scipy() @ W).toarray()
            scores += intercept
            return scores

        return score


class FlatClassifier(LinearClassifier):
    """One row of coefficients per class, or one row in all for two classes."""

    _binary_scale: float  # two classes score -s and s times this

    @classmethod
    def from_coefficients(cls, coef: Any, intercept: Any, classes: Any) -> Self:
        """A model with these weights: `coef` is (classes, features), or (1, features) for two classes."""
        coef = sp.csr_array(coef, dtype=float) if sp.issparse(coef) else np.array(coef, float, ndmin=2)
        intercept, classes = np.array(intercept, float, ndmin=1), np.asarray(classes)
        labels, order = np.unique(classes, return_index=True)
        rows = coef.shape[0]
        if (
            coef.ndim != 2
            or intercept.shape != (rows,)
            or classes.shape != labels.shape
            or len(labels) != max(rows, 2)
        ):
            raise ValueError(
                f"coef has shape {coef.shape}, intercept {intercept.shape} and classes {classes.shape}. Pass distinct "
                "classes, with one row of coef and one intercept each, or one in all for two classes."
            )
        if not np.isfinite(coef.sum() + intercept.sum()):
            raise ValueError("coef or intercept contains NaN or infinity. Pass finite weights.")
        model = cls()
        if rows == 1:
            coef, intercept = (coef, intercept) if order[0] == 0 else (-coef, -intercept)
        else:
            coef, intercept = coef[order], intercept[order]
        model.coef_, model.intercept_ = coef if sp.issparse(coef) else np.asfortranarray(coef), intercept
        model.classes_, model.class_prior_, model.n_features_in_ = (
            labels,
            np.full(len(labels), 1 / len(labels)),
            coef.shape[1],
        )
        return model

    def _scorer(self, dtype: np.dtype) -> Scorer:
        score = self._linear_scorer(dtype)
        if len(self.intercept_) == len(self.classes_):
            return score
        sides = np.array([-self._binary_scale, self._binary_scale], dtype)
        return lambda tile: score(tile) * sides

    def _decisions(self, dtype: np.dtype) -> Scorer:
        if len(self.intercept_) > 1:
            return super()._decisions(dtype)
        score = self._linear_scorer(dtype)
        return lambda tile: score(tile)[:, 0]

    def _stock(self, estimator: Any, rows: slice = slice(None), classes: np.ndarray | None = None) -> Any:
        """A scikit-learn linear model that holds these rows of our weights."""
        coef = self.coef_[rows]
        estimator.coef_ = sp.csr_matrix(coef, copy=True) if sp.issparse(coef) else np.array(coef, order="C")
        estimator.intercept_, estimator.n_features_in_ = self.intercept_[rows].copy(), self.n_features_in_
        estimator.classes_ = self.classes_.copy() if classes is None else classes
        estimator.n_iter_ = np.array([getattr(self, "n_iter_", 0)])
        if hasattr(self, "feature_names_in_"):
            estimator.feature_names_in_ = self.feature_names_in_
        return estimator
