"""`mclogit-dask compare`"""

from contextlib import ExitStack
from types import SimpleNamespace

from sklearn.base import BaseEstimator, clone

from ..model_selection.comparison import compare, default_models
from . import figures, terminal
from .cluster import connect
from .examples import Examples, read_examples
from .options import given
from .settings import STRATEGIES, make_classifier, suiting_labels, with_search

HOLDOUT = 0.2


def run(options: SimpleNamespace) -> None:
    figures.check(options.plot)
    if not (options.test or options.holdout):
        options.holdout = HOLDOUT
    with ExitStack() as cleanup:
        cleanup.enter_context(connect(options))
        examples = read_examples(options, cleanup)
        assert examples.test is not None
        with terminal.stage("Comparing", spinner=False) as comparing:
            table = compare(
                examples.X,
                examples.y,
                examples.test.X,
                examples.test.y,
                _models(options, examples),
                sample_weight=examples.sample_weight,
                verbose=terminal.is_interactive(),
                **given(options, ("n_jobs",)),
            )
            comparing.done = f"Compared {len(table)} strategies"
    if options.as_json:
        terminal.show_json(table.to_dict("index"))
    else:
        # One column per strategy: there are too many metrics to go across a screen.
        columns = table.dropna(axis=1, how="all").to_dict("list")
        terminal.show_table([(name, *values) for name, values in columns.items()], ["", *table.index])
    if options.plot:
        figures.draw_comparison(table, options.plot)


def _models(options: SimpleNamespace, examples: Examples) -> dict[str, BaseEstimator]:
    models = {}
    for strategy in suiting_labels(list(STRATEGIES), examples):
        if options.l1_ratio and "l1_ratio" not in STRATEGIES[strategy].options:
            continue
        model = make_classifier(strategy, options, examples).set_params(verbose=False)
        models[strategy.replace("-", "_")] = model
        if strategy == "ovr":
            models["ovr_hinge"] = clone(model).set_params(loss="hinge")
    # Among very many classes, the library leaves out the flat models.
    affordable = default_models(n_classes=examples.n_classes)
    return {
        name: with_search(model, options, examples)
        for name, model in models.items()
        if name in affordable or name == "label_tree"
    }
