"""A fitted model's settings as options: to print them, and for `--like MODEL`."""

import shlex
from types import SimpleNamespace
from typing import Any

from sklearn.base import BaseEstimator

from .examples import ENCODER_OPTIONS
from .options import TREE_SOURCES, flag_of, given
from .saved import SavedModel
from .settings import OWN_OPTIONS, STRATEGIES
from .taxonomy import renamed

# The options of every strategy that change the model, and not only how a fit runs.
MODEL_OPTIONS = ("prune", "class_weight", "fit_intercept", "tol", "max_iter")
PROMISE_OPTIONS = ("precision", "coverage")


def command_line(model: SavedModel) -> str:
    """The options that give such a model without a search, quoted for a shell."""
    words = []
    for name, value in (_classifier_options(model) | _encoder_options(model) | _calibration_options(model)).items():
        if isinstance(value, bool):
            words.append(flag_of(name))
        elif isinstance(value, float):
            words += [flag_of(name), repr(float(value)).removesuffix(".0")]
        elif isinstance(value, str | int):  # A model from Python may have others, which no option can give.
            words += [flag_of(name), str(value)]
    return shlex.join(words)


def inherit(options: SimpleNamespace) -> None:
    """Give each option that the user left out the value that it had for the model of `--like`."""
    model = SavedModel.load(options.like)
    inherited = {"label": model.label, "header": model.has_header, "multi_label": model.label_separator}
    inherited |= _encoder_options(model)
    inherited |= {name: value for name, value in model.reading.items() if name not in TREE_SOURCES}
    if _keeps_strategy(model, options):
        inherited |= _classifier_options(model)
        if not given(options, TREE_SOURCES):
            inherited |= _tree_options(model)
    if not given(options, ("calibrate", "calibration")):
        inherited |= _calibration_options(model)
    elif options.calibration != "none":
        inherited |= _promise_options(model)
    for name, value in inherited.items():
        if getattr(options, name) is None:
            setattr(options, name, value)
    if model.encoder:
        options.like_kinds = {str(column): kind for column, kind in model.kinds.items()}


def _strategy_of(model: SavedModel) -> str:
    return next(name for name, strategy in STRATEGIES.items() if isinstance(model.core, strategy.classifier))


def _keeps_strategy(model: SavedModel, options: SimpleNamespace) -> bool:
    """Another strategy has no use for this one's C."""
    strategy = _strategy_of(model)
    takes_all = set(given(options, OWN_OPTIONS)) <= set(STRATEGIES[strategy].options)
    return options.strategy == strategy or (options.strategy is None and takes_all)


def _classifier_options(model: SavedModel) -> dict[str, Any]:
    strategy = _strategy_of(model)
    names = tuple(name for name in MODEL_OPTIONS + STRATEGIES[strategy].options if name not in TREE_SOURCES)
    return {"strategy": strategy, "C": float(model.core.C)} | _changed(model.core, names)


def _encoder_options(model: SavedModel) -> dict[str, Any]:
    return _changed(model.encoder, ENCODER_OPTIONS) if model.encoder else {}


def _calibration_options(model: SavedModel) -> dict[str, Any]:
    if not hasattr(model.classifier, "temperature_"):
        return {}
    way = {"calibrate": True} if model.classifier.exact_ else {"calibration": "out-of-fold"}
    return way | _promise_options(model)


def _promise_options(model: SavedModel) -> dict[str, Any]:
    promises = {name: getattr(model.classifier, name, None) for name in PROMISE_OPTIONS}
    if promises["precision"] is not None:
        promises["confidence"] = model.classifier.confidence
    return {name: value for name, value in promises.items() if value is not None}


def _tree_options(model: SavedModel) -> dict[str, Any]:
    """A tree that came from the rows is made from the new rows. One from a file is kept in the model."""
    from_rows = {name: value for name, value in model.reading.items() if name in TREE_SOURCES}
    if from_rows or getattr(model.core, "hierarchy", None) is None:
        return from_rows or _changed(model.core, ("separator",))
    return {"hierarchy": renamed(model.core.hierarchy, dict(enumerate(model.label_names or [])))}


def _changed(estimator: BaseEstimator, names: tuple[str, ...]) -> dict[str, Any]:
    """Those of these parameters that the estimator has, and not at their defaults."""
    defaults = type(estimator)().get_params()
    values = estimator.get_params()
    return {name: values[name] for name in names if name in values and values[name] != defaults[name]}
