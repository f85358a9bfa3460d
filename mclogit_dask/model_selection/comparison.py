"""Several strategies on the same data, side by side."""

import pickle
import time
from collections import Counter
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp
from sklearn.base import clone
from sklearn.pipeline import Pipeline

from ..dataset.dask_input import is_lazy
from ..dataset.validated_input import ValidatedInput
from ..estimators.base import LinearClassifier
from ..estimators.hierarchical import HierarchicalClassifier
from ..estimators.ovr import OvRClassifier
from ..estimators.softmax import SoftmaxClassifier
from ..evaluation.metrics import tally
from ..evaluation.predictions import innermost, is_ours
from ..execution.context import execution
from ..execution.progress import Show, progress_bar
from .path import RegularizationPathCV


def compare(
    X: Any,
    y: Any,
    X_test: Any,
    y_test: Any,
    models: Any = None,
    *,
    sample_weight: Any = None,
    n_jobs: int | None = -1,
    verbose: bool = False,
) -> pd.DataFrame:
    """Fit each model on (X, y), which is read once, and return one row per model of its test metrics.

    `models` is a dict from name to classifier, or a list; they are cloned, and fitted with the C they have.
    By default they are softmax, logistic and hinge one-vs-rest and a learned hierarchy, each with its own C
    from `RegularizationPathCV`. `sample_weight` is for the training rows.

    Beside the metrics of `evaluate` the columns are `C`, `tune_seconds`, `fit_seconds`, `predict_seconds` and
    `model_bytes`; for logistic one-vs-rest, the mean and standard deviation of the raw sigmoids' sum; and for
    a hierarchy `tree_distance`, the mean number of edges between a wrong prediction and the true label.
    """
    named = None if models is None else {name: clone(model) for name, model in _named(models).items()}
    sharing = [model for model in (named or {}).values() if _can_share(model)]
    for model in sharing:
        model._check_options()
    rows = {}
    with progress_bar("Comparing", verbose) as show, execution(n_jobs, is_lazy(X)) as executor:
        if named is None or sharing:
            validated = ValidatedInput(executor, X, y, sample_weight)
            _check_test_rows(validated, X_test, y_test)
        named = named or default_models(validated.statistics.multilabel, n_jobs=n_jobs)
        for done, name in enumerate(list(named)):
            show_part = _part_of(show, done, done + len(named), name)
            show_part(0, "fitting")
            model, began = named.pop(name), time.perf_counter()  # so that one fitted model is held at a time
            if _can_share(model):
                model._fit_survey(validated, show_part)
            else:
                model.fit(X, y, **_weight_argument(model, sample_weight))
            rows[name] = _describe(model, time.perf_counter() - began, X_test, y_test)
    return pd.DataFrame.from_dict(rows, orient="index").rename_axis("strategy")


def default_models(multilabel: bool = False, **options: Any) -> dict[str, Any]:
    """The strategies that suit y, with these options in common and each with its own search for C."""
    models: dict[str, Any] = {"ovr": OvRClassifier(**options), "ovr_hinge": OvRClassifier(loss="hinge", **options)}
    if not multilabel:
        models = {"softmax": SoftmaxClassifier(**options), **models, "hierarchical": HierarchicalClassifier(**options)}
    return {name: RegularizationPathCV(model) for name, model in models.items()}


def _named(models: Any) -> Mapping[Any, Any]:
    if not isinstance(models, Mapping | list | tuple) or not models:
        raise ValueError(f"models must be a dict or list with at least one classifier, or None, not {models!r}.")
    if isinstance(models, Mapping):
        return models
    named, repeats = {}, Counter[str]()
    for model in models:
        repeats[name := " ".join(repr(model).split())] += 1
        named[name if repeats[name] == 1 else f"{name} #{repeats[name]}"] = model
    return named


def _part_of(show: Show, done: int, total: int, name: Any) -> Show:
    return lambda share, words: show((done + share) / total, f"{name}: {words}")


def _can_share(model: Any) -> bool:
    return isinstance(model, LinearClassifier | RegularizationPathCV)


def _weight_argument(model: Any, sample_weight: Any) -> dict[str, Any]:
    step = f"{model.steps[-1][0]}__" if isinstance(model, Pipeline) else ""
    return {} if sample_weight is None else {f"{step}sample_weight": sample_weight}


def _check_test_rows(validated: ValidatedInput, X_test: Any, y_test: Any) -> None:
    """Try a model without weights, so that faulty test rows are refused before the fits and not after."""
    classes, n_features = validated.statistics.classes, validated.statistics.n_features
    if len(classes) < 2:
        return  # the first fit says why
    blank = OvRClassifier.from_coefficients(sp.csr_array((len(classes), n_features)), np.arange(len(classes)), classes)
    blank.multilabel_, blank.loss = validated.statistics.multilabel, "hinge"
    if validated.feature_names is not None:
        blank.feature_names_in_ = validated.feature_names
    try:
        tally(blank, X_test, y_test)
    except ValueError as error:
        raise ValueError(
            f"The test rows do not suit the training rows. {error}".replace("OvRClassifier", "the model")
        ) from None


def _describe(model: Any, seconds: float, X_test: Any, y_test: Any) -> dict[str, Any]:
    last = model[-1] if isinstance(model, Pipeline) else model
    tuning = float(last.cv_results_["seconds"].sum()) if isinstance(last, RegularizationPathCV) else 0.0
    model, X_test = innermost(model, X_test)
    began = time.perf_counter()
    sums = tally(model, X_test, y_test)
    if is_ours(model) or not is_lazy(X_test):
        began = time.perf_counter()
        model.score(X_test, y_test)  # predicts every row, and keeps no prediction
    return {
        **sums.metrics(),
        "C": getattr(model, "C", np.nan),
        "tune_seconds": tuning,
        "fit_seconds": seconds - tuning,
        "predict_seconds": time.perf_counter() - began,
        "model_bytes": _size(model),
        **sums.particulars(),
    }


def _size(model: Any) -> int:
    buffers: list[pickle.PickleBuffer] = []  # arrays are counted where they lie, not copied
    return len(pickle.dumps(model, 5, buffer_callback=buffers.append)) + sum(b.raw().nbytes for b in buffers)
