"""`mclogit-dask evaluate`"""

from collections.abc import Mapping
from contextlib import ExitStack
from types import SimpleNamespace

import click
import pandas as pd

import mclogit_dask

from ..dataset.dask_input import in_memory
from ..io.files import check_writable, refuse_to_overwrite, without_query
from . import figures, taxonomy, terminal
from .cluster import connect
from .examples import MeasuredRows, read_test
from .inputs import label_column, open_table
from .options import TREE_SOURCES, given
from .saved import SavedModel


def run(options: SimpleNamespace) -> None:
    figures.check(options.plot, options.model)
    _check_report(options)
    taxonomy.refuse_two_trees(options)
    model = SavedModel.load(options.model)
    model.label_separator = options.multi_label or model.label_separator
    label = options.label or model.label
    if options.plot and (model.label_names or not hasattr(model.classifier, "predict_proba")):
        raise click.UsageError("--plot needs a model with probabilities and one label per row.")
    if model.label_names and given(options, TREE_SOURCES):
        raise click.UsageError("Accuracy by level needs one label per row.")
    with ExitStack() as cleanup:
        cleanup.enter_context(connect(options))
        with terminal.stage("Evaluating") as evaluating:
            table = cleanup.enter_context(open_table(options.data, options, [label, *model.kinds], model.has_header))
            labels = model.labels(label_column(table, label))
            rows = read_test(model, model.core.n_features_in_, table, labels, model.classes, options)
            tree = _read_tree(model, rows, options)
            if options.report:
                metrics = _write_report(model, rows, tree, options)
                evaluating.done = f"Wrote {without_query(options.report)}"
            else:
                metrics = mclogit_dask.evaluate(model.classifier, rows.X, rows.y, hierarchy=tree)
        if options.as_json:
            terminal.show_json(metrics)
        else:
            show_metrics(metrics)
        if options.plot:
            figures.draw_confidence(model.classifier, rows.X, rows.y, options.plot)


def _check_report(options: SimpleNamespace) -> None:
    if options.report is None:
        return
    if not options.report.lower().endswith((".html", ".htm")):
        raise click.UsageError(f"--report needs a file that ends in .html, not {options.report}.")
    refuse_to_overwrite(options.report, options.data, options.model, options.hierarchy)
    check_writable(options.report)


def _read_tree(model: SavedModel, rows: MeasuredRows, options: SimpleNamespace) -> taxonomy.Tree | None:
    """None leaves it to the model. A code that the model lacks has prefixes too, so it can be right at those."""
    if not given(options, TREE_SOURCES):
        return None
    labels = {str(label): label for label in model.classes}
    if not options.hierarchy:
        (y,) = in_memory([rows.y])
        labels |= {str(label): label for label in pd.unique(y).tolist()}
    tree = taxonomy.tree_from_names(options, list(labels))
    return tree and taxonomy.renamed(tree, labels)


def _write_report(
    model: SavedModel, rows: MeasuredRows, tree: taxonomy.Tree | None, options: SimpleNamespace
) -> dict[str, float]:
    """Returns the metrics, which come from the same pass."""
    diagnosis = mclogit_dask.diagnose(model.classifier, rows.X, rows.y, hierarchy=tree)
    mclogit_dask.write_report(
        diagnosis,
        options.report,
        title=f"{without_query(options.model)} on {without_query(options.data)}",
        table=rows.table if model.kinds else None,
        label_names=model.label_names,
    )
    return diagnosis.metrics


def show_metrics(metrics: Mapping[str, object]) -> None:
    terminal.show_table(metrics.items())
