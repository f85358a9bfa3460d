"""The course of a fit, which all the classifiers share."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from os import PathLike
from typing import Any, ClassVar, Self

import numpy as np
import scipy.sparse as sp
from sklearn.utils import Tags, check_random_state

from ..dataset.dask_input import is_lazy
from ..dataset.dataset import Dataset
from ..dataset.fingerprint import digest
from ..dataset.labels import Label, as_labels
from ..dataset.sparse_input import check_once
from ..dataset.statistics import InputStatistics
from ..dataset.validated_input import ValidatedInput
from ..execution.checkpoints import Checkpoint
from ..execution.context import execution
from ..execution.progress import progress_bar
from ..training.class_shard import ClassShard, Coef, Coefficients
from ..training.monitor import Monitor
from ..training.plan import is_small, plan_layout
from ..training.settings import Settings
from .class_weights import ClassWeight, class_factors, require_two_classes
from .options import SHARED_RULES, RandomState, Rule, check_options, is_whole
from .prediction import Predictor
from .report import make_report, warn_unconverged

# These options change how a fit runs or how it is shown, so a checkpoint holds whatever their values.
NOT_THE_MODEL = {
    "n_jobs",
    "verbose",
    "checkpoint",
    "warm_start",
    "classes_per_task",
    "tie_break",
    "reference_class",
    "beam_width",
}

Reweigh = Callable[[Dataset], Dataset]


class LinearClassifier(Predictor):
    """Model selection also uses `check_options`, `check_input`, `settings_for` and `fit_validated`.

    A subclass adds to `_rules`, and defines the methods at the end.
    """

    C: float
    l1_ratio: float
    fit_intercept: bool
    class_weight: ClassWeight
    warm_start: bool
    random_state: RandomState
    tol: float
    max_iter: int
    verbose: bool
    checkpoint: str | PathLike[str] | None
    coef_: Coef
    intercept_: np.ndarray

    _rules: ClassVar[Mapping[str, Rule]] = SHARED_RULES

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit the model: on the active Dask `Client` if there is one, and else on this process's cores.

        Parameters
        ----------
        X : array, sparse matrix, pandas or Arrow table, or Dask array or frame, of shape (n_rows, n_features)
            Finite numbers. `TableEncoder` makes them from text, categories and dates.
        y : array-like or Dask collection, of shape (n_rows,)
            Labels of any one type. A classifier for several labels per row also takes a dense or sparse 0/1 matrix.
        sample_weight : array-like or Dask collection, of shape (n_rows,), optional
            A weight of 2 counts as a repeated row.

        Returns
        -------
        self
        """
        self.check_options()
        with progress_bar(type(self).__name__, self.verbose) as show, execution(self.n_jobs, is_lazy(X)) as executor:
            monitor = Monitor(executor.ledger, show)
            return self.fit_validated(ValidatedInput(executor, X, y, sample_weight), monitor, last_use=True)

    def check_options(self) -> None:
        """Raise if a parameter has a value that is not allowed."""
        check_options(self, self._rules)

    def check_input(self, validated: ValidatedInput) -> None:
        """Raise if the model cannot be fitted on this input."""
        statistics = validated.statistics
        if statistics.multilabel and not self.__sklearn_tags__().classifier_tags.multi_label:
            raise ValueError(
                f"y should be a 1d array of labels, but it has {statistics.n_classes} columns. "
                "For several labels per row, use OvRClassifier or LabelTreeClassifier."
            )
        require_two_classes(statistics, statistics.by_class)

    def learns_a_metric(self, statistics: InputStatistics) -> bool:
        """Whether C refers to rows of unit length, whatever the units of the columns."""
        return False

    def settings_for(self, statistics: InputStatistics) -> Settings:
        """The options as training takes them. Without a fixed `random_state`, each call draws a new seed."""
        seed = (
            self.random_state if is_whole(self.random_state) else check_random_state(self.random_state).randint(2**31)
        )
        return Settings(
            C=float(self.C),
            l1_ratio=float(self.l1_ratio),
            fit_intercept=bool(self.fit_intercept),
            tol=self.tol,
            max_iter=self.max_iter,
            seed=int(seed),
            precise=is_small(self._newton_flops(statistics)),
            largest_class_factor=class_factors(self.class_weight, statistics, statistics.by_class).max(initial=1),
        )

    def fit_validated(
        self, validated: ValidatedInput, monitor: Monitor, last_use: bool = False, fold: Reweigh | None = None
    ) -> Self:
        """Fit on input that has been read already.

        With `last_use` its chunks are released. `fold` changes the rows' weights to those of a fold.
        """
        statistics = validated.statistics
        self.check_input(validated)
        settings = self.settings_for(statistics)
        if fold and settings.has_corner:
            # The last digits of a hinge cost most of its time, and hardly change a count of rows.
            settings = replace(settings, precise=False)
        self._require_room(validated, settings)
        checkpoint_name = "" if self.checkpoint is None else self._checkpoint_name(validated)

        dataset = validated.dataset(plan_layout(validated, settings))
        if last_use:
            validated.release()
        if fold:
            dataset = fold(dataset)
        dataset = dataset.weighted_by_class(class_factors(self.class_weight, statistics, dataset.class_statistics))
        require_two_classes(statistics, dataset.class_statistics)
        monitor.ledger.spend("prepare", monitor.seconds)

        with Checkpoint(self.checkpoint, checkpoint_name) as monitor.checkpoint:
            model = self._train(dataset, settings, self._initial(statistics), monitor)
        self._adopt(model, validated, dataset)
        self.fit_report_ = make_report(model, self._problem_names(), monitor)
        if not self.converged_:
            warn_unconverged(self.fit_report_.statuses, self.tol, self.max_iter)
        return self

    def _adopt(self, model: ClassShard, validated: ValidatedInput, dataset: Dataset) -> None:
        """Set the attributes that all the classifiers have."""
        self.classes_ = validated.statistics.classes
        self.class_prior_ = dataset.class_statistics.class_weights / dataset.class_statistics.weight
        self.n_features_in_ = validated.statistics.n_features
        set_feature_names(self, validated.feature_names)
        if self.__sklearn_tags__().classifier_tags.multi_label:
            self.multilabel_ = validated.statistics.multilabel
            self.sparse_output_ = validated.has_sparse_labels
        self.coef_ = model.coef
        self.intercept_ = model.intercept
        self.n_iter_ = int(model.iterations.max())
        self.objective_ = float(model.objectives.sum())
        self.gap_ = float(model.gaps.max())
        self.converged_ = not model.statuses.any()

    def _initial(self, statistics: InputStatistics) -> Coefficients | None:
        """The coefficients to start from."""
        is_same_kind = getattr(self, "multilabel_", False) == statistics.multilabel
        if not (self.warm_start and hasattr(self, "coef_") and is_same_kind):
            return None
        if not np.array_equal(self.classes_, statistics.classes) or self.n_features_in_ != statistics.n_features:
            raise ValueError(
                "warm_start=True needs the classes and number of features of the previous fit, and these differ. "
                "Set warm_start=False to start afresh."
            )
        self.check_coefficients()
        return Coefficients.from_model(self.coef_, self.intercept_)

    def _checkpoint_name(self, validated: ValidatedInput) -> str:
        options = {name: value for name, value in self.get_params().items() if name not in NOT_THE_MODEL}
        if not is_whole(self.random_state):  # Each run draws its own seed, so none could resume another.
            options["random_state"] = np.random.SeedSequence().entropy
        identity = digest(validated.fingerprint, validated.statistics.dtype, sorted(options.items()))
        return f"{type(self).__name__}-{identity}"

    def _require_fit(self) -> None:
        super()._require_fit()
        self.check_coefficients()

    def check_coefficients(self) -> None:
        """Raise unless they suit the model. Kernels trust them, and a user or a model file may have set them."""
        n_rows = self._n_coef_rows()
        expected_shapes = {
            "coef_": (n_rows, self.n_features_in_),
            "intercept_": (n_rows,),
            "class_prior_": (len(self.classes_),),
        }
        for name, expected in expected_shapes.items():
            shape = np.shape(getattr(self, name))
            if shape != expected:
                raise ValueError(
                    f"{name} has shape {shape}, but the model's classes and features need {expected}. "
                    "Give it that shape, or fit the model again."
                )
        if sp.issparse(self.coef_):
            check_once(self.coef_, "coef_")

    def _problem_names(self) -> list[Label]:
        """The keys of the report's statuses and gaps. A single problem may stand for all of them."""
        return as_labels(self.classes_)

    def _n_coef_rows(self) -> int:
        """How many rows of coefficients the fitted model must have."""
        raise NotImplementedError

    def _newton_flops(self, statistics: InputStatistics) -> float:
        """The cost of one exact Newton iteration over all classes."""
        raise NotImplementedError

    def _require_room(self, validated: ValidatedInput, settings: Settings) -> None:
        """Refuse a model that cannot fit in memory."""
        raise NotImplementedError

    def _train(
        self, dataset: Dataset, settings: Settings, initial: Coefficients | None, monitor: Monitor
    ) -> ClassShard:
        """Solve for all classes, and set the subclass's own attributes."""
        raise NotImplementedError


def set_feature_names(model: object, names: np.ndarray | None) -> None:
    """As in scikit-learn, a model that was fitted without names lacks the attribute."""
    vars(model).pop("feature_names_in_", None)
    if names is not None:
        vars(model)["feature_names_in_"] = names
