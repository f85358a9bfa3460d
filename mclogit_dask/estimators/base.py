"""What the three classifiers share: the course of a fit."""

import time
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.utils import Tags, check_random_state

from ..dataset.dask_input import is_lazy
from ..dataset.dataset import Dataset
from ..dataset.fingerprint import digest
from ..dataset.statistics import InputStatistics
from ..dataset.validated_input import ValidatedInput
from ..execution.checkpoints import Checkpoint
from ..execution.context import execution
from ..execution.executor import Ledger
from ..execution.progress import Show, progress_bar
from ..training.job import Job, Previous, starting_from
from ..training.monitor import Monitor, Outcome
from ..training.settings import SMALL_FLOPS, Settings
from .linear import LinearPredictor
from .options import SHARED_RULES, Rule, check_options, class_factors, is_whole, require_two_classes
from .report import make_report, warn_unconverged

_NOT_THE_MODEL = {"n_jobs", "verbose", "checkpoint", "warm_start", "classes_per_task", "tie_break", "reference_class"}


class LinearClassifier(LinearPredictor):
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

    _rules: ClassVar[Mapping[str, Rule]] = SHARED_RULES

    def _store(self, arguments: dict[str, Any]) -> None:
        self.__dict__.update({name: value for name, value in arguments.items() if name != "self"})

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
        with progress_bar(type(self).__name__, self.verbose) as show, execution(self.n_jobs, is_lazy(X)) as executor:
            return self._fit_survey(ValidatedInput(executor, X, y, sample_weight), show, began, last_use=True)

    def save(self, path: Any) -> None:
        """Write the model to one file, for `mclogit_dask.load`."""
        from .. import save

        save(self, path)

    def _check_options(self) -> None:
        check_options(self, self._rules)

    def _fit_survey(
        self,
        validated: ValidatedInput,
        show: Show = Monitor.show,
        began: float | None = None,
        last_use: bool = False,
        reweigh: Callable[[Dataset], Dataset] | None = None,
        rough: bool = False,
    ) -> Self:
        """Fit on input that has been read already.

        `reweigh` makes it the fit of a fold, by changing the rows' weights. With `rough`, even a small fit stops
        at `tol`.
        """
        began, statistics, ledger = began or time.perf_counter(), validated.statistics, validated.executor.ledger
        spent_before, ledger.phases = Ledger() if last_use else replace(ledger), {}
        self._check_survey(validated)
        settings = self._settings(statistics)
        largest_factor = class_factors(self.class_weight, statistics, statistics.class_weights).max(initial=1)
        settings = replace(settings, precise=settings.precise and not rough, largest_class_factor=largest_factor)
        name = self._checkpoint_name(validated) if self.checkpoint is not None else ""
        dataset = validated.dataset(settings.layout(statistics))
        dataset = reweigh(dataset) if reweigh else dataset
        if last_use:
            validated.release()
        factors = class_factors(self.class_weight, statistics, dataset.class_statistics.class_weights)
        dataset = dataset.weighted_by_class(factors)
        require_two_classes(statistics, dataset.class_statistics.class_weights)
        ledger.spend("prepare", time.perf_counter() - began)

        with Checkpoint(self.checkpoint, name) as checkpoint:
            monitor, dtype = Monitor(show, checkpoint, began=began), settings.model_dtype(statistics, dataset.basis)
            job = Job(dataset, settings, dtype, monitor, self._previous(statistics))
            outcome, problems = self._solve(statistics, job)
        self._adopt(validated, dataset, outcome)
        self.fit_report_ = make_report(outcome, problems, monitor, ledger, spent_before)
        if not self.converged_:
            warn_unconverged(self.fit_report_.statuses, self.tol, self.max_iter)
        return self

    def _adopt(self, validated: ValidatedInput, dataset: Dataset, outcome: Outcome) -> None:
        self.classes_, self.n_features_in_ = validated.statistics.classes, validated.statistics.n_features
        self.class_prior_ = dataset.class_statistics.class_weights / dataset.class_statistics.weight
        self.__dict__.pop("feature_names_in_", None)
        if validated.feature_names is not None:
            self.feature_names_in_ = validated.feature_names
        self.coef_, self.intercept_ = outcome.coef, outcome.intercept
        self.n_iter_, self.objective_ = int(outcome.iterations.max()), float(outcome.objectives.sum())
        self.gap_ = float(outcome.gaps.max())
        self.converged_ = not outcome.statuses.any()

    def _check_survey(self, validated: ValidatedInput) -> None:
        statistics = validated.statistics
        if statistics.multilabel and not self.__sklearn_tags__().classifier_tags.multi_label:
            raise ValueError(
                f"y should be a 1d array of labels, but it has {len(statistics.classes)} columns. "
                "For several labels per row, use OvRClassifier."
            )
        require_two_classes(statistics, statistics.class_weights)
        self._check_size(validated)

    def _check_size(self, validated: ValidatedInput) -> None:
        """Refuse a model that cannot fit in memory."""

    def _newton_flops(self, statistics: InputStatistics) -> float:
        """The cost of one exact Newton iteration over all classes."""
        raise NotImplementedError

    def _solve(self, statistics: InputStatistics, job: Job) -> tuple[Outcome, list[Any]]:
        """The fitted model, and the names of its problems. Sets the subclass's own attributes."""
        raise NotImplementedError

    def _settings(self, statistics: InputStatistics) -> Settings:
        seed = (
            self.random_state if is_whole(self.random_state) else check_random_state(self.random_state).randint(2**31)
        )
        precise = self._newton_flops(statistics) < SMALL_FLOPS
        return Settings(
            float(self.C), float(self.l1_ratio), bool(self.fit_intercept), self.tol, self.max_iter, int(seed), precise
        )

    def _previous(self, statistics: InputStatistics) -> Previous:
        """The coefficients to start from."""
        same_kind = getattr(self, "multilabel_", False) == statistics.multilabel
        if not (self.warm_start and hasattr(self, "coef_") and same_kind):
            return None
        if not np.array_equal(self.classes_, statistics.classes) or self.n_features_in_ != statistics.n_features:
            raise ValueError(
                "warm_start=True needs the classes and number of features of the previous fit, and these differ. "
                "Set warm_start=False to start afresh."
            )
        self._check_coefficients()
        return starting_from(self.coef_, self.intercept_)

    def _checkpoint_name(self, validated: ValidatedInput) -> str:
        options = {name: value for name, value in self.get_params().items() if name not in _NOT_THE_MODEL}
        if not is_whole(self.random_state):  # each run draws its own seed, so none could resume another
            options["random_state"] = np.random.SeedSequence().entropy
        return f"{type(self).__name__}-{digest(validated.fingerprint, validated.statistics.dtype, sorted(options.items()))}"
