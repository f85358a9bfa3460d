"""Which rows a model's probabilities and promises come from."""

from types import SimpleNamespace

import click
from sklearn.base import BaseEstimator

from ..dataset.reading import LabelledRows
from ..model_selection.calibration import calibrate_held_out
from ..model_selection.out_of_fold import calibrate_out_of_fold
from ..model_selection.promises import Promises
from . import terminal
from .examples import Examples
from .options import given


def asked_promises(options: SimpleNamespace) -> Promises:
    return Promises(**given(options, ("precision", "coverage", "confidence")))


def asked_calibration(options: SimpleNamespace, by_default: bool) -> str:
    """The value of --calibration that the options name or imply."""
    has_promises = asked_promises(options).any
    has_other_rows = bool(options.test or options.holdout)
    if options.confidence is not None and options.precision is None:
        raise click.UsageError("--confidence is that of --precision. Give both, or neither.")
    if options.calibration == "none" and (options.calibrate or has_promises):
        raise click.UsageError("--calibration none cannot go with --calibrate, --precision or --coverage.")
    if options.calibration == "held-out" and not has_other_rows:
        raise click.UsageError("--calibration held-out needs rows that were not trained on. Add --holdout or --test.")
    if options.calibration:
        return options.calibration
    # The rows of --test are only for measuring, unless the user says otherwise.
    if (options.calibrate and has_other_rows) or (has_promises and options.holdout):
        return "held-out"
    return "out-of-fold" if options.calibrate or has_promises or by_default else "none"


def refuse_promises_for_several_labels(options: SimpleNamespace) -> None:
    for name in given(options, ("precision", "coverage")):
        raise click.UsageError(f"--{name} is a promise about one label per row, but the rows have lists of labels.")


def calibrated(classifier: BaseEstimator, way: str, options: SimpleNamespace, examples: Examples) -> BaseEstimator:
    promises = asked_promises(options)
    encoder = examples.model.encoder
    with terminal.stage("Calibrating") as calibrating:
        if way == "held-out":
            assert examples.test is not None
            rows = LabelledRows(examples.test.X, examples.test.y)
            multilabel = examples.model.label_names is not None
            model = calibrate_held_out(classifier, rows, promises, encoder, tunes_threshold=multilabel)
            calibrating.done = "Calibrated on the held-out rows"
        else:
            rows = LabelledRows(examples.X, examples.y, examples.sample_weight)
            model = calibrate_out_of_fold(classifier, rows, promises, encoder)
            calibrating.done = "Calibrated out of fold"
    if model.label_threshold_ is not None:
        terminal.note(f"A label is predicted above a probability of {model.label_threshold_:.3g}.")
    for sentence in model.describe_promises():
        terminal.note(sentence)
    return model
