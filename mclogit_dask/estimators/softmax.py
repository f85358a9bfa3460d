"""Multinomial logistic regression."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from os import PathLike
from typing import TYPE_CHECKING, ClassVar

import numpy as np
import pandas as pd
import scipy.sparse as sp
from sklearn.base import BaseEstimator

from ..dataset.dataset import Dataset
from ..dataset.labels import Label, as_labels
from ..dataset.statistics import InputStatistics
from ..dataset.validated_input import ValidatedInput
from ..training import costs
from ..training.class_shard import ClassShard, Coefficients
from ..training.memory_checks import require_room_for_softmax
from ..training.monitor import Monitor
from ..training.settings import Settings
from ..training.softmax import SoftmaxFit
from ..training.standard_errors import COLLINEAR, NoStandardErrors, covariances, require_estimable
from .class_weights import ClassWeight
from .flat import FlatClassifier
from .linear_scorers import SoftmaxScorer
from .options import PRUNE, SHARED_RULES, RandomState, Rule, one_of
from .row_scorer import ModelTraits, RowScorer
from .to_sklearn import softmax_to_sklearn
from .wald_table import likelihood_figures, wald_table
from .wrappers import feature_names

if TYPE_CHECKING:  # A model of plain numbers is spared the import of the encoder.
    from ..preprocessing import TableEncoder

# The classifier cannot see the step in front of it, so it can only suggest this.
ENCODER_HINT = (
    "If they are a TableEncoder's categories, call pipeline[-1].summary(pipeline[0]), which compares each with a "
    "baseline and gives names and units too"
)


class SoftmaxClassifier(FlatClassifier):
    """Multinomial logistic regression: one softmax over all classes, fitted by map-reduce over row blocks.

    Parameters
    ----------
    C : float, default=1.0
        The inverse of the penalty's strength, as in scikit-learn. `numpy.inf` means no penalty.
    l1_ratio : float, default=0.0
        0 for the L2 penalty, 1 for L1, and between them the elastic net.
    solver : {"auto", "newton", "newton-cg"}, default="auto"
        "newton" forms the exact Hessian, which has (classes × features)² entries. "auto" chooses by cost.
    reference_class : label, optional
        Report `coef_` and `intercept_` relative to this class. Predictions do not depend on it.
    prune : float, default=0.0
        Drop coefficients that are smaller than this at the end of the fit. `coef_` is then CSR.
    fit_intercept : bool, default=True
        Intercepts are never penalised.
    class_weight : dict or "balanced", optional
        A factor, by label, for the sample weights of a class's rows.
    warm_start : bool, default=False
        Start from the last fit, which must have had the same classes and number of features.
    random_state : int, RandomState or None, default=0
        The seed of whatever the fit draws. No draw depends on how the rows are chunked.
    tol : float, default=1e-4
        The fit ends once it has shown that the objective is within this share of its minimum.
    max_iter : int, default=500
        The most iterations. Reaching them gives a `ConvergenceWarning`.
    n_jobs : int, default=-1
        Threads in this process. -1 takes every core, or this process's share of them.
    verbose : bool, default=False
        Show a progress bar.
    checkpoint : str or path, optional
        A folder or fsspec URL. If the fit is interrupted, running it again resumes from there.

    Attributes
    ----------
    coef_ : ndarray or sparse matrix, of shape (n_classes, n_features)
        Two classes share one row, which is the second's against the first.
    intercept_ : ndarray of shape (n_classes,)
    reference_class_ : label
        The class that `summary` compares the others with.
    std_err_ : ndarray of shape (n_classes, n_features + 1), or None
        The standard errors of the coefficients and then the intercept, against the reference class.
    std_err_obstacle_ : str or None
        Why there are none, if so.
    covariances_ : ndarray of shape (n_classes, n_features + 1, n_features + 1), or None
        Those within each class, in the order of `std_err_`. With collinear columns they hold only for the
        combinations of coefficients that the data determine.
    likelihood_ : dict or None
        The figures for the whole model that `summary` gives.
    classes_, class_prior_ : ndarray of shape (n_classes,)
        The sorted labels, and their shares of the training weight.
    objective_ : float
        The weighted loss plus the penalty.
    gap_ : float
        How far the objective can be above its minimum, relative to it.
    converged_ : bool
        Whether `gap_` is at most `tol`.
    n_iter_ : int
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features,)
        If X had column names.
    fit_report_ : FitReport
        How the fit ran.

    Examples
    --------
    >>> from mclogit_dask import SoftmaxClassifier, make_classes
    >>> X, y = make_classes(2000, 20, 10)
    >>> model = SoftmaxClassifier().fit(X, y)
    >>> model.converged_
    True
    >>> labels, probabilities = model.predict_top_k(X, k=3)
    >>> labels.shape
    (2000, 3)
    """

    _rules: ClassVar[Mapping[str, Rule]] = {
        **SHARED_RULES,
        "solver": one_of("auto", "newton", "newton-cg"),
        "prune": PRUNE,
    }

    def __init__(
        self,
        C: float = 1.0,
        *,
        l1_ratio: float = 0.0,
        solver: str = "auto",
        reference_class: Label = None,
        prune: float = 0.0,
        fit_intercept: bool = True,
        class_weight: ClassWeight = None,
        warm_start: bool = False,
        random_state: RandomState = 0,
        tol: float = 1e-4,
        max_iter: int = 500,
        n_jobs: int | None = -1,
        verbose: bool = False,
        checkpoint: str | PathLike[str] | None = None,
    ) -> None:
        self.C = C
        self.l1_ratio = l1_ratio
        self.solver = solver
        self.reference_class = reference_class
        self.prune = prune
        self.fit_intercept = fit_intercept
        self.class_weight = class_weight
        self.warm_start = warm_start
        self.random_state = random_state
        self.tol = tol
        self.max_iter = max_iter
        self.n_jobs = n_jobs
        self.verbose = verbose
        self.checkpoint = checkpoint

    def summary(self, features: TableEncoder | Sequence[str] | np.ndarray | None = None) -> pd.DataFrame:
        """Give the coefficients relative to the reference class, with Wald tests, 95% intervals and odds ratios.

        It needs a fit with `C=numpy.inf`.

        Parameters
        ----------
        features : fitted TableEncoder or list of names, optional
            Given the encoder that made X, the terms are the table's: numbers in their own units, and each category
            against its column's first. Otherwise they are the columns of X, in the units that the fit saw.

        Returns
        -------
        DataFrame
            With the columns `class, term, coef, std_err, z, p_value, ci_low, ci_high, odds_ratio, odds_ratio_low,
            odds_ratio_high`. Its `attrs` hold `reference_class`, the `baselines` of categorical columns,
            `log_likelihood`, `n_parameters`, `aic`, `bic`, and the likelihood-ratio test against the model of
            intercepts alone: `null_log_likelihood`, `lr_statistic`, `lr_df` and `lr_p_value`.

        Examples
        --------
        >>> import numpy as np
        >>> from mclogit_dask import SoftmaxClassifier, make_classes
        >>> table = SoftmaxClassifier(C=np.inf).fit(*make_classes(1000, 2, 3)).summary()
        >>> table["term"].tolist()
        ['x0', 'x1', 'intercept', 'x0', 'x1', 'intercept']
        >>> table.attrs["lr_df"]
        4
        """
        self._require_fit()
        if isinstance(features, BaseEstimator):
            table = self._summary_of_table(features)
        else:
            table = self._summary_of_features(feature_names(self) if features is None else features)
        table.attrs |= {"reference_class": self.reference_class_, **(getattr(self, "likelihood_", None) or {})}
        table.columns.name = f"against {self.reference_class_!r}"
        return table

    def _summary_of_features(self, names: Sequence[str] | np.ndarray) -> pd.DataFrame:
        self._require_width(len(names))
        errors = getattr(self, "std_err_", None)
        if errors is None:
            raise self._no_standard_errors(hints_at_encoder=True)
        table = wald_table(self._estimates(), errors, self.classes_, [*names, "intercept"])
        table.attrs["baselines"] = {}
        return table

    def _summary_of_table(self, encoder: TableEncoder) -> pd.DataFrame:
        from ..preprocessing import TableEncoder
        from ..preprocessing.contrasts import table_contrasts

        if not isinstance(encoder, TableEncoder):
            raise TypeError(f"Pass a TableEncoder or the features' names, not a {type(encoder).__name__}.")
        self._require_width(len(encoder.get_feature_names_out()))
        by_class = getattr(self, "covariances_", None)
        if by_class is None or self.likelihood_ is None:
            raise self._no_standard_errors()
        contrasts = table_contrasts(encoder.parts_, self.fit_intercept)
        if not _are_determined(len(contrasts.terms), self.likelihood_["n_parameters"], self.class_prior_):
            raise ValueError(f"There are no standard errors: {COLLINEAR}.")
        variances = (contrasts.matrix @ by_class * contrasts.matrix).sum(axis=2)
        table = wald_table(self._estimates() @ contrasts.matrix.T, np.sqrt(variances), self.classes_, contrasts.terms)
        table.attrs["baselines"] = contrasts.baselines
        return table

    def _estimates(self) -> np.ndarray:
        """The coefficients and then the intercept (classes, features + 1), against the reference class."""
        estimates = np.column_stack([self.coef_, self.intercept_]).astype(float)
        if len(estimates) == 1:  # The one row of two classes is the second's.
            estimates = np.vstack([np.zeros_like(estimates), estimates])
        return estimates - estimates[as_labels(self.classes_).index(self.reference_class_)]

    def _require_width(self, n_features: int) -> None:
        if n_features != self.n_features_in_:
            raise ValueError(
                f"The model has {self.n_features_in_} features, not {n_features}. Pass those that it was fitted on."
            )

    def _no_standard_errors(self, hints_at_encoder: bool = False) -> ValueError:
        obstacle = getattr(self, "std_err_obstacle_", "the model was not fitted on data")
        if obstacle is None:
            obstacle = "this model's file lacks what is needed to convert them to the table's terms. Fit it again"
        if obstacle == COLLINEAR and hints_at_encoder:
            obstacle = f"{obstacle}. {ENCODER_HINT}"
        return ValueError(f"There are no standard errors: {obstacle}.")

    def to_sklearn(self) -> BaseEstimator:
        """Give a fitted scikit-learn estimator with the same predictions.

        Returns
        -------
        sklearn.linear_model.LogisticRegression
        """
        self._require_fit()
        return softmax_to_sklearn(self)

    def check_input(self, validated: ValidatedInput) -> None:
        super().check_input(validated)
        classes = validated.statistics.classes
        if self.reference_class is not None and self.reference_class not in as_labels(classes):
            raise ValueError(
                f"reference_class={self.reference_class!r} is not a label of y. Choose one of {classes[:10].tolist()}."
            )

    def settings_for(self, statistics: InputStatistics) -> Settings:
        settings = replace(super().settings_for(statistics), solver=self.solver, prune=self.prune)
        try:
            require_estimable(statistics, settings)
        except NoStandardErrors:
            return settings
        return replace(settings, needs_hessian=True, precise=True)

    def _newton_flops(self, statistics: InputStatistics) -> float:
        return costs.softmax_newton_flops(statistics)

    def _require_room(self, validated: ValidatedInput, settings: Settings) -> None:
        require_room_for_softmax(validated.statistics, settings, validated.executor)

    def _train(
        self, dataset: Dataset, settings: Settings, initial: Coefficients | None, monitor: Monitor
    ) -> ClassShard:
        labels = as_labels(dataset.input_statistics.classes)
        present = dataset.class_statistics.present
        reference = present[0] if self.reference_class is None else labels.index(self.reference_class)
        if reference not in present:
            raise ValueError(f"reference_class={self.reference_class!r} has no rows with weight. Choose another class.")
        fit = SoftmaxFit(dataset, settings, monitor)
        model = fit.run(initial)
        if self.reference_class is not None and len(model.classes) > 1:
            _subtract_class(model, reference)
        self.reference_class_ = labels[reference]
        self._keep_inference(fit, model, reference)
        return model

    def _keep_inference(self, fit: SoftmaxFit, model: ClassShard, reference: int) -> None:
        """Set the attributes that `summary` needs."""
        self.std_err_: np.ndarray | None = None
        self.std_err_obstacle_: str | None = None
        self.covariances_: np.ndarray | None = None
        self.likelihood_: dict[str, float] | None = None
        try:
            found = covariances(fit, model.statuses[0], reference)
        except NoStandardErrors as obstacle:
            self.std_err_obstacle_ = str(obstacle)
            return
        class_weights = fit.dataset.class_statistics.class_weights
        has_intercept = fit.settings.fit_intercept
        self.covariances_ = found.by_class
        log_likelihood = -float(model.objectives.sum())
        self.likelihood_ = likelihood_figures(log_likelihood, found.n_parameters, class_weights, has_intercept)
        if _are_determined(fit.dataset.basis.n_features + has_intercept, found.n_parameters, class_weights):
            self.std_err_ = np.sqrt(found.by_class.diagonal(axis1=1, axis2=2))
        else:
            self.std_err_obstacle_ = COLLINEAR

    def _make_scorer(self, traits: ModelTraits) -> RowScorer:
        return SoftmaxScorer(traits, self.coef_, self.intercept_)


def _are_determined(n_terms: int, n_parameters: float, class_weights: np.ndarray) -> bool:
    """Whether terms that span the model's features are free of collinearity, given the rank of its Hessian."""
    return n_terms * (np.count_nonzero(class_weights) - 1) == n_parameters


def _subtract_class(model: ClassShard, reference: int) -> None:
    """Shifting all classes alike changes no probability."""
    model.intercept = model.intercept - model.intercept[reference]
    if isinstance(model.coef, np.ndarray):
        model.coef -= model.coef[reference].copy()
    else:
        model.coef = sp.csr_array(model.coef - model.coef[np.full(len(model.classes), reference)])
