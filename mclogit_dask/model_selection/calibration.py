"""Temperature scaling: one number that makes a model's probabilities honest and changes no prediction."""

import copy
import math
from collections.abc import Callable
from typing import Any, Self

import numpy as np
from sklearn.pipeline import Pipeline

from ..dataset.chunk import Chunk
from ..dataset.dask_input import is_lazy
from ..dataset.validated_input import read_and_sum
from ..estimators.base import LinearClassifier
from ..estimators.prediction import Predictor, Scorer
from ..evaluation.predictions import innermost
from ..execution.context import execution
from ..kernels.ranking import log_softmax
from ..kernels.rows import Rows
from ..training.monitor import ABSENT

LIMIT = 1e6  # of the temperature and of its inverse
PRECISION = 1e-3  # of the last Newton step, which leaves about its square
# One wrong row costs at least this much log loss. Without one the loss has no minimum, and the search stops
# here rather than claim certainty.
LEAST_LOSS = math.log(2)


def calibrate(model: Any, X: Any, y: Any) -> Any:
    """A model that predicts as `model` does, with probabilities calibrated on these held-out rows.

    A hinge model gains probabilities. A pipeline comes back as a pipeline. `model` is left as it is.
    """
    if isinstance(model, Pipeline):
        *steps, (name, last) = model.steps
        calibrated = copy.copy(model)
        calibrated.steps = [*copy.deepcopy(steps), (name, calibrate(last, model[:-1].transform(X) if steps else X, y))]
        return calibrated
    model, X = innermost(model, X)
    return CalibratedClassifier(copy.copy(model.model if isinstance(model, CalibratedClassifier) else model)).fit(X, y)


class CalibratedClassifier(Predictor):
    """The softmax of a fitted `model`'s log-probabilities, or else its scores, divided by `temperature_`."""

    def __init__(self, model: Any, n_jobs: int | None = None) -> None:
        self.model, self.n_jobs = model, getattr(model, "n_jobs", None) if n_jobs is None else n_jobs

    save = LinearClassifier.save

    def fit(self, X: Any, y: Any) -> Self:
        """Find the temperature with the least log loss. Rows of classes that the model lacks are ignored."""
        model = self.model
        if not isinstance(model, Predictor):
            raise TypeError(
                f"calibrate takes this package's classifiers, not a {type(model).__name__}. "
                "For others, use scikit-learn's CalibratedClassifierCV."
            )
        if getattr(model, "multilabel_", False):
            raise ValueError("calibrate needs one label per row, but the model is multi-label. Use its raw sigmoids.")
        model._check_columns(X)
        for name in ("classes_", "class_prior_", "n_features_in_", "feature_names_in_"):
            if hasattr(model, name):
                setattr(self, name, getattr(model, name))
        with execution(self.n_jobs, is_lazy(X), local=not is_lazy(X)) as executor:
            chunks, first = read_and_sum(executor, X, y, None, _sum_derivatives, self._at(1.0))
            if not first[0]:
                raise ValueError("No row has a label that the model was trained on. Pass held-out rows of its classes.")
            self.temperature_ = _search(
                lambda temperature: chunks.reduce(_sum_derivatives, self._at(temperature)), first
            )
        return self

    def _at(self, temperature: float) -> Self:
        trial = copy.copy(self)
        trial.temperature_ = temperature
        return trial

    def _to_log_proba(self, scores: np.ndarray) -> None:
        if self.model._has_probabilities():
            self.model._to_log_proba(scores)
        scores *= 1 / self.temperature_
        scores[:, self.class_prior_ == 0] = -np.inf  # at any temperature
        log_softmax(scores)
        scores[:, self.class_prior_ == 0] = ABSENT

    def _dtype(self, X: Any) -> np.dtype:
        return self.model._dtype(X)

    def _scorer(self, dtype: np.dtype) -> Scorer:
        return self.model._scorer(dtype)

    def _decisions(self, dtype: np.dtype) -> Scorer:
        return self.model._decisions(dtype)

    def _labels(self, dtype: np.dtype) -> Callable[[Rows], np.ndarray]:
        return self.model._labels(dtype)

    def _rank(self, tile: Rows, scores: np.ndarray, k: int) -> np.ndarray:
        return self.model._rank(tile, scores, k)


def _sum_derivatives(chunks: list[Chunk], model: CalibratedClassifier) -> np.ndarray:
    """Rows, log loss, and its slope and curvature as the inverse temperature is multiplied by 1 + t."""
    sums = np.zeros(4)
    for chunk in filter(len, chunks):
        dtype, truth = model._dtype(chunk.X), chunk.positions_in(model.classes_)
        known = (truth >= 0) & (model.class_prior_[truth] > 0)
        log_proba, (runs, take) = model._log_proba(dtype), model._tiling(chunk.X, dtype)
        for rows in runs:
            logs = log_proba(take(rows))
            own, terms = logs[np.arange(len(logs)), truth[rows]], np.exp(logs)
            terms *= logs
            mean, square = terms.sum(axis=1), np.einsum("ik,ik->i", terms, logs)
            sums += np.array([np.ones(len(own)), -own, mean - own, square - mean**2]) @ known[rows]
    return sums


def _search(derivatives: Callable[[float], np.ndarray], at_one: np.ndarray) -> float:
    """Newton's method on the inverse temperature, in which the loss is convex, within a shrinking bracket."""
    low, inverse, high, (_, loss, slope, curvature) = 1 / LIMIT, 1.0, LIMIT, at_one
    while high > low * (1 + PRECISION):
        step = -slope / max(curvature, 1e-30)
        if slope <= 0:
            step = min(step, (LEAST_LOSS - loss) / min(slope, -1e-30))
        if abs(step) < PRECISION:
            return float(1 / (inverse * (1 + step)))
        low, high = (inverse, high) if step > 0 else (low, inverse)
        inverse *= min(max(1 + step, 0.2), 10)
        if not low < inverse < high:
            inverse = math.sqrt(low * high)
        _, loss, slope, curvature = derivatives(1 / inverse)
    return float(1 / inverse)
