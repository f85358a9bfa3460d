"""Several strategies on the same data, side by side."""

import pickle
import time
from collections import Counter
from collections.abc import Hashable, Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import scipy.sparse as sp
from sklearn.base import BaseEstimator, clone
from sklearn.model_selection import ShuffleSplit
from sklearn.pipeline import Pipeline
from sklearn.utils import get_tags

from ..dataset.dask_input import is_lazy
from ..dataset.validated_input import ValidatedInput
from ..estimators.base import LinearClassifier, set_feature_names
from ..estimators.hierarchical import HierarchicalClassifier
from ..estimators.label_tree import LabelTreeClassifier
from ..estimators.ovr import OvRClassifier
from ..estimators.prediction import Predictor
from ..estimators.softmax import SoftmaxClassifier
from ..evaluation.metrics import tally
from ..evaluation.predictions import innermost
from ..execution.context import execution
from ..execution.progress import Show, progress_bar
from ..preprocessing import TableEncoder
from ..training.monitor import Monitor
from .path import RegularizationPathCV
from .walk import with_options

SHARES_INPUT = (LinearClassifier, RegularizationPathCV)  # These can be fitted on input that has been read already.
MANY_CLASSES = 5000  # From here on a flat model takes gigabytes, and a search for its C hours.


class _Inputs(NamedTuple):
    training: Any
    test: Any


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
    """Fit several models on the same rows, which are read once, and measure each on the same test rows.

    Parameters
    ----------
    X, y
        The training rows, in any form that `fit` takes. A table with text, categories or dates, or a list of
        strings, goes through one `TableEncoder`. A model that has a pipeline of its own gets it as it is.
    X_test, y_test
        The held-out rows.
    models : dict from name to classifier, or list of classifiers, optional
        They are cloned, and fitted with the C that they have. By default they are softmax, logistic and hinge
        one-vs-rest and a learned hierarchy, each with its own C from `RegularizationPathCV`. From 5,000 classes they
        are the hierarchy and a label tree, and C is chosen on one split.
    sample_weight : array-like, optional
        Of the training rows.
    n_jobs : int, default=-1
        Threads in this process.
    verbose : bool, default=False
        Show a progress bar.

    Returns
    -------
    DataFrame
        A row for each model. Beside the metrics of `evaluate`, the columns are `C`, `tune_seconds`, `fit_seconds`,
        `predict_seconds` and `model_bytes`. Logistic one-vs-rest has the mean and standard deviation of the sum of its
        raw sigmoids. A hierarchy has `tree_distance`, the mean number of edges from a wrong prediction to the label.

    Examples
    --------
    >>> from mclogit_dask import OvRClassifier, SoftmaxClassifier, compare, make_classes
    >>> X, y = make_classes(3000, 20, 10)
    >>> models = {"joint": SoftmaxClassifier(), "apart": OvRClassifier()}
    >>> compare(X[:2000], y[:2000], X[2000:], y[2000:], models).index.tolist()
    ['joint', 'apart']
    """
    waiting = {} if models is None else {name: clone(model) for name, model in _named(models).items()}
    sharing = [model for model in waiting.values() if isinstance(model, SHARES_INPUT)]
    for model in sharing:
        model.check_options()
    tables = features = _Inputs(X, X_test)
    if _needs_encoding(X) and not (waiting and all(map(_has_pipeline, waiting.values()))):
        features = _encoded(tables)
    rows: dict[Hashable, dict[str, float]] = {}
    with progress_bar("Comparing", verbose) as show, execution(n_jobs, is_lazy(X)) as executor:
        if models is None or sharing:
            validated = ValidatedInput(executor, features.training, y, sample_weight)
            _check_test_rows(validated, features.test, y_test)
        if models is None:
            statistics = validated.statistics
            waiting.update(default_models(statistics.multilabel, statistics.n_classes, n_jobs=n_jobs).items())
        n_models = len(waiting)
        for name in list(waiting):
            model = waiting.pop(name)  # So only one fitted model is held at a time.
            inputs = tables if _has_pipeline(model) else features
            show_model = _share_of(show, len(rows), n_models, name)
            show_model(0, "fitting")
            began = time.perf_counter()
            if isinstance(model, RegularizationPathCV):
                model.fit_validated(validated, show_model)
            elif isinstance(model, LinearClassifier):
                model.fit_validated(validated, Monitor(executor.ledger, show_model))
            else:
                model.fit(inputs.training, y, **_weight_argument(model, sample_weight))
            rows[name] = _describe(model, time.perf_counter() - began, inputs.test, y_test)
    return pd.DataFrame.from_dict(rows, orient="index").rename_axis("strategy")


def default_models(multilabel: bool = False, n_classes: int = 0, **options: Any) -> dict[str, BaseEstimator]:
    """The strategies that suit y, each with those of these options that it has, and with its own search for C."""
    models: dict[str, LinearClassifier]
    search_options: dict[str, Any] = {}
    if n_classes < MANY_CLASSES:
        models = {
            "softmax": SoftmaxClassifier(),
            "ovr": OvRClassifier(),
            "ovr_hinge": OvRClassifier(loss="hinge"),
            "hierarchical": HierarchicalClassifier(),
        }
    else:
        models = {"hierarchical": HierarchicalClassifier(), "label_tree": LabelTreeClassifier()}
        search_options["cv"] = ShuffleSplit(n_splits=1, test_size=0.2, random_state=0)  # Such data has rows enough.
    return {
        name: RegularizationPathCV(with_options(model, **options), **search_options)
        for name, model in models.items()
        if get_tags(model).classifier_tags.multi_label or not multilabel
    }


def _needs_encoding(X: Any) -> bool:
    """Whether X is a table with a column that does not hold numbers, or is one column of text."""
    if hasattr(X, "column_names"):  # An Arrow table.
        X = X.slice(0, 0).to_pandas()
    elif hasattr(X, "to_pandas") and hasattr(X, "head"):  # A Polars table.
        X = X.head(0).to_pandas()
    if hasattr(X, "dtypes"):
        dtypes = X.dtypes if X.ndim == 2 else [X.dtype]
        return not all(map(pd.api.types.is_numeric_dtype, dtypes))
    return isinstance(X, list | np.ndarray) and isinstance(next(iter(X), None), str)


def _encoded(tables: _Inputs) -> _Inputs:
    training = pd.Series(tables.training) if isinstance(tables.training, list | np.ndarray) else tables.training
    # A single column of strings is text, even if its values repeat as categories do.
    text = list(training.to_frame().columns) if hasattr(training, "to_frame") else None
    encoder = TableEncoder(text=text).fit(training)
    return _Inputs(encoder.transform(training), encoder.transform(tables.test))


def _has_pipeline(model: BaseEstimator) -> bool:
    return any(isinstance(part, Pipeline) for part in [model, *model.get_params().values()])


def _named(models: object) -> Mapping[Hashable, BaseEstimator]:
    if not isinstance(models, Mapping | list | tuple) or not models:
        raise ValueError(f"models must be a dict or list with at least one classifier, or None, not {models!r}.")
    if isinstance(models, Mapping):
        return models
    named: dict[Hashable, BaseEstimator] = {}
    repeats = Counter[str]()
    for model in models:
        name = " ".join(repr(model).split())
        repeats[name] += 1
        named[name if repeats[name] == 1 else f"{name} #{repeats[name]}"] = model
    return named


def _share_of(show: Show, n_done: int, n_models: int, name: Hashable) -> Show:
    """One model's part of the progress bar."""
    return lambda share, words: show((n_done + share) / n_models, f"{name}: {words}")


def _weight_argument(model: BaseEstimator, sample_weight: Any) -> dict[str, Any]:
    if sample_weight is None:
        return {}
    if isinstance(model, Pipeline):
        last_name, _ = model.steps[-1]
        return {f"{last_name}__sample_weight": sample_weight}
    return {"sample_weight": sample_weight}


def _check_test_rows(validated: ValidatedInput, X_test: Any, y_test: Any) -> None:
    """Try a model without coefficients, so that faulty test rows are refused before the fits and not after."""
    statistics = validated.statistics
    if statistics.n_classes < 2:
        return  # The first fit says why that is too few.
    no_coef = sp.csr_array((statistics.n_classes, statistics.n_features))
    # Distinct intercepts leave no ties to break, and negative ones predict no label.
    blank = OvRClassifier.from_coefficients(no_coef, -1 - np.arange(statistics.n_classes), statistics.classes)
    blank.set_params(loss="hinge")
    blank.multilabel_ = statistics.multilabel
    set_feature_names(blank, validated.feature_names)
    try:
        tally(blank, X_test, y_test)
    except ValueError as error:
        cause = str(error).replace("OvRClassifier", "the model")
        raise ValueError(f"The test rows do not suit the training rows. {cause}") from None


def _describe(model: BaseEstimator, seconds: float, X_test: Any, y_test: Any) -> dict[str, float]:
    last = model[-1] if isinstance(model, Pipeline) else model
    tune_seconds = float(last.cv_results_["seconds"].sum()) if isinstance(last, RegularizationPathCV) else 0.0
    model, X_test = innermost(model, X_test)
    began = time.perf_counter()
    sums = tally(model, X_test, y_test)
    if isinstance(model, Predictor) or not is_lazy(X_test):
        began = time.perf_counter()
        model.score(X_test, y_test)  # It predicts every row, and keeps no prediction.
    return {
        **sums.metrics(),
        "C": getattr(model, "C", np.nan),
        "tune_seconds": tune_seconds,
        "fit_seconds": seconds - tune_seconds,
        "predict_seconds": time.perf_counter() - began,
        "model_bytes": _pickled_bytes(model),
        **sums.particulars(),
    }


def _pickled_bytes(model: BaseEstimator) -> int:
    buffers: list[pickle.PickleBuffer] = []  # Arrays are counted where they lie, and not copied.
    pickled = pickle.dumps(model, protocol=5, buffer_callback=buffers.append)
    return len(pickled) + sum(buffer.raw().nbytes for buffer in buffers)
