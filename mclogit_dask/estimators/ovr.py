"""One-vs-rest: an independent binary model per class."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np
import scipy.sparse as sp
from sklearn.utils import Tags
from sklearn.utils.metaestimators import available_if

from ..dataset.chunk import Chunk, as_labels
from ..dataset.statistics import InputStatistics
from ..dataset.validated_input import ValidatedInput
from ..kernels.ranking import log_sigmoid, log_softmax
from ..kernels.rows import Rows
from ..kernels.threads import tiles
from ..objectives.losses import Hinge, Logistic, SquaredHinge
from ..training.job import Job
from ..training.monitor import Outcome
from ..training.ovr import fit_per_class, require_room
from ..training.plan import Options
from ..training.settings import Settings, newton_flops
from .flat import FlatClassifier
from .options import SHARED_RULES, Rule, is_number, is_whole, one_of
from .prediction import TILE_VALUES, Scorer, then
from .to_sklearn import stock_logistic, stock_svm

_LOSSES = {"logistic": Logistic(), "squared_hinge": SquaredHinge(), "hinge": Hinge()}
# The hinge leaves its support vectors on the margin only to within the fit's precision.
MARGIN_SLACK = {"hinge": 1e-3}


class OvRClassifier(FlatClassifier):
    """One binary problem per class, each solved inside an independent task. y may be a 0/1 matrix of labels.

    Parameters
    ----------
    C, l1_ratio, fit_intercept, class_weight, warm_start, random_state, tol, max_iter, n_jobs, verbose, checkpoint
        As in `SoftmaxClassifier`; `tol` holds for each class.
    loss : "logistic", "squared_hinge" or "hinge"
        Only the logistic loss gives probabilities.
    classes_per_task : "auto" or int
        1 runs one task per class. "auto" packs classes so that one read of X serves many. The model is the same.
    negative_ratio : float, optional
        Keep every positive and about this many negatives per positive, and correct for the changed prior.
    tie_break : "prior", "first" or "random"
        Equal scores go to the class with more training weight, to the first, or by a seeded hash of the row.
    prune : float
        Drop weights smaller than this as each task ends; `coef_` is then CSR.
    """

    _rules: ClassVar[Mapping[str, Rule]] = {
        **SHARED_RULES,
        "loss": one_of(*_LOSSES),
        "classes_per_task": (
            lambda value: value >= 1 if is_whole(value) else one_of("auto")[0](value),
            '"auto" or a whole number of at least 1',
        ),
        "negative_ratio": (
            lambda value: value is None or (is_number(value) and value > 0),
            "None or a positive number",
        ),
        "tie_break": one_of("prior", "first", "random"),
        "prune": (lambda value: is_number(value) and value >= 0, "a number of at least 0"),
    }
    _binary_scale = 1.0
    loss: str
    classes_per_task: int | str
    negative_ratio: float | None
    tie_break: str
    prune: float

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
        class_weight: Any = None,
        warm_start: bool = False,
        random_state: Any = 0,
        tol: float = 1e-4,
        max_iter: int = 500,
        n_jobs: int | None = -1,
        verbose: bool = False,
        checkpoint: Any = None,
    ) -> None:
        self._store(locals())

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags

    @available_if(lambda self: self._has_probabilities())
    def predict_proba(self, X: Any, normalize: bool = True) -> Any:
        """Each class's sigmoid, divided by their sum unless `normalize=False` or the model is multi-label."""
        return self._map(X, "_proba" if normalize else "_sigmoids", per_class=True)

    def support(self, X: Any, y: Any) -> sp.csr_array:
        """A boolean matrix (rows, classes) that marks the rows on or inside each class's margin."""
        pieces = sorted(self._sum_over_chunks(_mark_support, X, y), key=lambda piece: piece[0])
        return sp.vstack([marks for _, marks in pieces], format="csr")

    def to_sklearn(self) -> Any:
        """A fitted scikit-learn estimator with the same predictions, but its own rule for exact ties."""
        from sklearn.multiclass import OneVsRestClassifier
        from sklearn.preprocessing import LabelBinarizer

        self._require_fit()

        def binary(sees_labels: bool = False) -> Any:
            if self.loss == "logistic":
                return stock_logistic(self, sees_labels)
            return stock_svm(self, self.loss, sees_labels)

        n_rows = len(self.intercept_)
        if n_rows == 1 or not (self._has_probabilities() or self._multilabel):
            return self._stock(binary(sees_labels=True))
        stock = OneVsRestClassifier(binary())
        stock.estimators_ = [self._stock(binary(), row, np.array([0, 1])) for row in tiles(n_rows, 1)]
        stock.label_binarizer_ = LabelBinarizer().fit(
            np.eye(2, n_rows, dtype=int) if self._multilabel else self.classes_
        )
        stock.classes_, stock.n_features_in_ = self.classes_.copy(), self.n_features_in_
        return stock

    @property
    def _multilabel(self) -> bool:
        return getattr(self, "multilabel_", False)

    def _options(self) -> Options:
        size = None if isinstance(self.classes_per_task, str) else int(self.classes_per_task)
        return Options(_LOSSES[self.loss], size, self.negative_ratio, self.prune)

    def _check_size(self, validated: ValidatedInput) -> None:
        require_room(validated.statistics, self._options())

    def _newton_flops(self, statistics: InputStatistics) -> float:
        K, p = len(statistics.classes), statistics.n_features
        return (K if K > 2 else 1) * newton_flops(statistics.count, p + 1)

    def _settings(self, statistics: InputStatistics) -> Settings:
        return replace(super()._settings(statistics), has_corner=self.loss == "hinge")

    def _solve(self, statistics: InputStatistics, job: Job) -> tuple[Outcome, list[Any]]:
        outcome = fit_per_class(job, self._options(), statistics.multilabel)
        self.multilabel_, self.seed_ = statistics.multilabel, job.settings.seed
        return outcome, as_labels(statistics.classes)

    def _has_probabilities(self) -> bool:
        return self.loss == "logistic"

    def _to_log_proba(self, scores: np.ndarray) -> None:
        log_sigmoid(scores)
        if not self._multilabel:
            log_softmax(scores)  # in log space, since every sigmoid may underflow

    def _tie_breakers(self, tile: Rows) -> tuple[np.ndarray, np.ndarray]:
        priority, salts = super()._tie_breakers(tile)
        if self.tie_break == "prior":
            return priority, salts
        return 0 * priority, tile.hashes(getattr(self, "seed_", 0)) if self.tie_break == "random" else salts

    def _sigmoids(self, dtype: np.dtype) -> Scorer:
        return then(then(self._scorer(dtype), log_sigmoid), lambda values: np.exp(values, out=values))

    def _labels(self, dtype: np.dtype) -> Callable[[Rows], np.ndarray]:
        if not self._multilabel:
            return super()._labels(dtype)
        score = self._scorer(dtype)
        return lambda tile: (score(tile) > 0).astype(int)

    def _decisions(self, dtype: np.dtype) -> Scorer:
        return self._scorer(dtype) if len(self.intercept_) > 1 else super()._decisions(dtype)


def _mark_support(chunks: list[Chunk], model: OvRClassifier) -> list[tuple[tuple[int, int], sp.csr_array]]:
    pieces = []
    for whole in chunks:
        for rows in tiles(len(whole), 20 * TILE_VALUES // len(model.classes_) + 1):
            chunk = whole.rows(rows)
            scores = model._map_matrix("_scorer", (), chunk.X)
            margins = np.where(chunk.indicators(model.classes_), scores, -scores)
            pieces.append(((whole.number, rows.start), sp.csr_array(margins <= 1 + MARGIN_SLACK.get(model.loss, 0))))
    return pieces
