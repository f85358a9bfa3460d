"""`mclogit-dask evaluate`"""

from collections.abc import Mapping
from contextlib import ExitStack
from types import SimpleNamespace

import click

import mclogit_dask

from . import figures, terminal
from .cluster import connect
from .examples import read_test
from .inputs import label_column, open_table
from .saved import SavedModel


def run(options: SimpleNamespace) -> None:
    figures.check(options.plot, options.model)
    model = SavedModel.load(options.model)
    model.label_separator = options.multi_label or model.label_separator
    label = options.label or model.label
    if options.plot and (model.label_names or not hasattr(model.classifier, "predict_proba")):
        raise click.UsageError("--plot needs a model with probabilities and one label per row.")
    with ExitStack() as cleanup:
        cleanup.enter_context(connect(options))
        with terminal.stage("Evaluating"):
            table = cleanup.enter_context(open_table(options.data, options, [label, *model.kinds], model.has_header))
            labels = model.labels(label_column(table, label))
            X, y = read_test(model, model.core.n_features_in_, table, labels, model.classes, options)
            metrics = mclogit_dask.evaluate(model.classifier, X, y)
        if options.as_json:
            terminal.show_json(metrics)
        else:
            show_metrics(metrics)
        if options.plot:
            figures.draw_confidence(model.classifier, X, y, options.plot)


def show_metrics(metrics: Mapping[str, object]) -> None:
    terminal.show_table(metrics.items())
