"""One-vs-rest: an independent binary model per class."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from os import PathLike
from typing import Any, ClassVar

import numpy as np
import scipy.sparse as sp
from sklearn.base import BaseEstimator
from sklearn.utils import Tags
from sklearn.utils.metaestimators import available_if

from ..dataset.chunk import Chunk
from ..dataset.dataset import Dataset
from ..dataset.reading import LabelledRows, sum_over_input
from ..dataset.statistics import InputStatistics
from ..dataset.validated_input import ValidatedInput
from ..objectives.losses import Hinge, Logistic, SquaredHinge
from ..training import costs
from ..training.class_shard import ClassShard, Coefficients
from ..training.memory_checks import require_room_for_ovr
from ..training.monitor import Monitor
from ..training.ovr import fit_ovr
from ..training.settings import Settings
from .class_weights import ClassWeight
from .flat import FlatClassifier
from .linear_scorers import OvRScorer
from .options import PRUNE, SHARED_RULES, RandomState, Rule, is_number, is_one_of, is_whole, one_of
from .row_scorer import ModelTraits, RowScorer
from .tiled_prediction import predict_tiles
from .to_sklearn import ovr_to_sklearn

# A new binary loss from `objectives.losses` is offered by naming it here.
LOSSES = {"logistic": Logistic(), "squared_hinge": SquaredHinge(), "hinge": Hinge()}
HINGE_SLACK = 1e-3  # The plain hinge leaves its support vectors on the margin only to within the fit's precision.


class OvRClassifier(FlatClassifier):
    """One-vs-rest: a binary problem for each class, solved in independent tasks. y may have several labels per row.

    Parameters
    ----------
    C : float, default=1.0
        The inverse of the penalty's strength, as in scikit-learn. `numpy.inf` means no penalty.
    l1_ratio : float, default=0.0
        0 for the L2 penalty, 1 for L1, and between them the elastic net.
    loss : {"logistic", "squared_hinge", "hinge"}, default="logistic"
        Only the logistic loss gives probabilities. `calibrate` gives them to the others.
    classes_per_task : "auto" or int, default="auto"
        1 runs one task per class. "auto" groups classes so that one read of X serves many. The model is the same.
    negative_ratio : float, optional
        Keep every positive and about this many negatives per positive, and correct for the changed prior.
        Where a fit on all the negatives would be quicker, it takes them all.
    tie_break : {"prior", "first", "random"}, default="prior"
        Equal scores go to the class with more training weight, to the first, or by a seeded hash of the row.
    prune : float, default=0.0
        Drop coefficients that are smaller than this as each task ends. `coef_` is then CSR.
    fit_intercept : bool, default=True
        Intercepts are never penalised.
    class_weight : dict or "balanced", optional
        A factor, by label, for the sample weights of a class's rows.
    warm_start : bool, default=False
        Start from the last fit, which must have had the same classes and number of features.
    random_state : int, RandomState or None, default=0
        The seed of whatever the fit draws. No draw depends on how the rows are chunked.
    tol : float, default=1e-4
        The fit ends once it has shown that each class's objective is within this share of its minimum.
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
        Two exclusive classes share one row, which is the second's.
    intercept_ : ndarray of shape (n_classes,)
    multilabel_, sparse_output_ : bool
        Whether y was a 0/1 matrix, and whether it was a sparse one. `predict` gives the same.
    classes_, class_prior_ : ndarray of shape (n_classes,)
        The sorted labels, and their shares of the training weight.
    objective_ : float
        The weighted loss plus the penalty, summed over the classes.
    gap_ : float
        How far the objective can be above its minimum, relative to it, at worst.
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
    >>> from mclogit_dask import OvRClassifier, make_classes
    >>> X, y = make_classes(2000, 20, 10)
    >>> model = OvRClassifier(loss="squared_hinge", prune=0.01).fit(X, y)
    >>> model.coef_.format, model.predict(X).shape
    ('csr', (2000,))
    """

    _rules: ClassVar[Mapping[str, Rule]] = {
        **SHARED_RULES,
        "loss": one_of(*LOSSES),
        "classes_per_task": Rule(
            lambda value: is_one_of(value, "auto") or (is_whole(value) and value >= 1),
            '"auto" or a whole number of at least 1',
        ),
        "negative_ratio": Rule(
            lambda value: value is None or (is_number(value) and value > 0), "None or a positive number"
        ),
        "tie_break": one_of("prior", "first", "random"),
        "prune": PRUNE,
    }

    def __init__(
        self,
        C: float = 1.0,
        *,
        l1_ratio: float = 0.0,
        loss: str = "logistic",
        classes_per_task: int | str = "auto",
        negative_ratio: float | None = None,
        tie_break: str = "prior",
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
        self.loss = loss
        self.classes_per_task = classes_per_task
        self.negative_ratio = negative_ratio
        self.tie_break = tie_break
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

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags

    @property
    def has_probabilities(self) -> bool:
        return self.loss == "logistic"

    @available_if(lambda self: self.has_probabilities)
    def predict_proba(self, X: Any, normalize: bool = True) -> Any:
        """Give each class's sigmoid, divided by the sum of them all.

        Parameters
        ----------
        X : of shape (n_rows, n_features)
            As in `predict`.
        normalize : bool, default=True
            False gives the raw sigmoids, which a multi-label model always does.

        Returns
        -------
        ndarray of shape (n_rows, n_classes)
        """
        scorer = self.row_scorer(X)
        assert isinstance(scorer, OvRScorer)
        return predict_tiles(scorer, scorer.proba if normalize else scorer.sigmoids, X, self.n_jobs, self.classes_)

    def support(self, X: Any, y: Any) -> sp.csr_array:
        """Mark the rows that lie on or inside each class's margin.

        Parameters
        ----------
        X, y
            As in `fit`.

        Returns
        -------
        sparse boolean matrix of shape (n_rows, n_classes)
        """
        mark = partial(_mark_support, 1 + HINGE_SLACK if self.loss == "hinge" else 1)
        by_chunk = dict(sum_over_input(mark, self.row_scorer(X), LabelledRows(X, y), self.n_jobs))
        return sp.vstack([marks for number in sorted(by_chunk) for marks in by_chunk[number]], format="csr")

    def to_sklearn(self) -> BaseEstimator:
        """Give a fitted scikit-learn estimator with the same predictions, but its own rule for exact ties.

        Returns
        -------
        OneVsRestClassifier, LogisticRegression or LinearSVC
        """
        self._require_fit()
        return ovr_to_sklearn(self, self.loss, getattr(self, "multilabel_", False))

    def settings_for(self, statistics: InputStatistics) -> Settings:
        return replace(
            super().settings_for(statistics),
            loss=LOSSES[self.loss],
            classes_per_task=None if self.classes_per_task == "auto" else int(self.classes_per_task),
            negative_ratio=self.negative_ratio,
            prune=self.prune,
        )

    def _newton_flops(self, statistics: InputStatistics) -> float:
        return costs.ovr_newton_flops(statistics)

    def _require_room(self, validated: ValidatedInput, settings: Settings) -> None:
        require_room_for_ovr(validated.statistics, settings)

    def _train(
        self, dataset: Dataset, settings: Settings, initial: Coefficients | None, monitor: Monitor
    ) -> ClassShard:
        model = fit_ovr(dataset, settings, initial, monitor)
        self.seed_ = settings.seed
        return model

    def _make_scorer(self, traits: ModelTraits) -> RowScorer:
        return OvRScorer(traits, self.coef_, self.intercept_, self.tie_break, getattr(self, "seed_", 0))


def _mark_support(margin: float, chunks: list[Chunk], scorer: RowScorer) -> list[tuple[int, list[sp.csr_array]]]:
    """Each chunk's number, with the marks of its tiles."""
    by_chunk = []
    for chunk in chunks:
        is_positive = chunk.indicators(scorer.traits.classes)
        marks = []
        for rows, tile in scorer.tiles(chunk.X):
            scores = scorer.scores(tile).values
            marks.append(sp.csr_array(np.where(is_positive[rows].toarray(), scores, -scores) <= margin))
        by_chunk.append((chunk.number, marks))
    return by_chunk
