"""`mclogit-dask fit`"""

import warnings
from contextlib import ExitStack
from types import SimpleNamespace

from sklearn.base import BaseEstimator

import mclogit_dask

from ..io.columns import folded
from ..io.files import check_writable, refuse_to_overwrite
from ..model_selection.auto_search import Choice
from . import calibrating, figures, like, terminal
from .choosing import choose_model
from .cluster import connect
from .evaluate import show_metrics
from .examples import Examples, read_examples
from .saved import SavedModel
from .settings import allowed_strategies, is_automatic, make_classifier, suiting_labels, with_search


def run(options: SimpleNamespace) -> None:
    refuse_to_overwrite(options.output, options.data, options.test, options.hierarchy)
    if options.like:
        like.inherit(options)
    strategies = allowed_strategies(options)
    calibration = calibrating.asked_calibration(options, by_default=is_automatic(options))
    check_writable(options.output)
    figures.check(options.plot, options.output)
    with ExitStack() as cleanup:
        cleanup.enter_context(connect(options))
        examples = read_examples(options, cleanup)
        model = examples.model
        strategies = suiting_labels(strategies, examples)
        if model.label_names is not None:
            calibrating.refuse_promises_for_several_labels(options)
        choice = choose_model(strategies, options, examples) if is_automatic(options) else None
        fitted = _fit(choice, strategies[0], options, examples)
        model.classifier = getattr(fitted, "best_estimator_", fitted)
        _warn_of_twins(model)
        if calibration != "none":
            model.classifier = calibrating.calibrated(model.classifier, calibration, options, examples)
        with terminal.stage("Saving") as saving:
            model.save(options.output)
            saving.done = f"Saved {options.output}"
        if choice and choice.attempts:
            terminal.note(f"To repeat this choice without the search, add: {like.command_line(model)}")
        if examples.test:
            with terminal.stage("Evaluating"):
                metrics = mclogit_dask.evaluate(model.classifier, examples.test.X, examples.test.y)
            show_metrics(metrics)
    if options.plot and choice and choice.attempts:
        figures.draw_choice(choice, options.plot)
    elif options.plot:
        figures.draw_fit(fitted, options.plot)


def _fit(choice: Choice | None, strategy: str, options: SimpleNamespace, examples: Examples) -> BaseEstimator:
    """The classifier of the `choice`, fitted. Without one, that of the `strategy`, or the search for its C."""
    if choice:
        strategy = choice.strategy
        estimator = choice.classifier.set_params(verbose=terminal.is_interactive())
    else:
        estimator = with_search(make_classifier(strategy, options, examples), options, examples)
        if options.C in (None, "auto"):
            terminal.note("Choosing C on held-out rows. To skip the search next time, give its result as --C.")
    with terminal.stage("Fitting", spinner=False) as fitting:
        estimator.fit(examples.X, examples.y, examples.sample_weight)
        best = getattr(estimator, "best_estimator_", estimator)
        size = f"{examples.n_rows:,} rows and {len(best.classes_):,} classes"
        fitting.done = f"Fitted {strategy} with C = {best.C:g} to {size}"
    return estimator


def _warn_of_twins(model: SavedModel) -> None:
    """Point out classes, nodes of a tree and categories that may be one thing typed in two ways."""
    labels = dict.fromkeys([*model.classes, *getattr(model.classifier, "nodes_", [])])
    names = [label for label in labels if isinstance(label, str)]
    # The encoder names a category's feature `column=value`.
    prefixes = tuple(f"{column}=" for column, kind in model.kinds.items() if kind == "categorical")
    if model.encoder and prefixes:
        names += [name for name in model.encoder.get_feature_names_out() if name.startswith(prefixes)]
    spellings: dict[str, list[str]] = {}
    for name in names:
        spellings.setdefault(folded(name).removesuffix("."), []).append(str(name))
    twins = [" and ".join(map(repr, group)) for group in spellings.values() if len(group) > 1]
    if twins:
        warnings.warn(f"These look alike but are kept apart: {terminal.shown(twins)}", stacklevel=1)
