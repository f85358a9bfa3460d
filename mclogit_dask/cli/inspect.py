"""`mclogit-dask inspect`"""

import math
from collections.abc import Hashable, Mapping, Sequence
from difflib import get_close_matches
from types import SimpleNamespace

import numpy as np
import pandas as pd
import scipy.sparse as sp
from sklearn.base import BaseEstimator

from ..estimators.inference import pipeline_summary
from ..estimators.softmax import SoftmaxClassifier
from . import figures, like, terminal
from .class_coefficients import class_coefficients
from .saved import SavedModel

# Of a longer list, the most frequent classes are shown, and of a longer table of estimates its start.
CLASSES_SHOWN = 20
ESTIMATES_SHOWN = 100
NOT_SETTINGS = ("verbose", "n_jobs", "checkpoint", "warm_start", "hierarchy")


def run(options: SimpleNamespace) -> None:
    figures.check(options.plot, options.model)
    model = SavedModel.load(options.model)
    core = model.core
    labels = model.label_names or core.classes_.tolist()

    wants_all_or_some = options.as_json or options.shows_all or options.classes
    abridged = not wants_all_or_some and len(labels) > CLASSES_SHOWN
    if options.classes:
        chosen = [_find_class(name, labels) for name in options.classes]
    elif abridged:
        most_frequent_first = np.argsort(-core.class_prior_, kind="stable")
        chosen = list(most_frequent_first[:CLASSES_SHOWN])
    else:
        chosen = list(range(len(labels)))

    names = _feature_names(model)
    coef_of = class_coefficients(core)
    strongest = {labels[k]: _strongest(coef_of(k), names, options.top) for k in chosen}
    sections = {"model": _overview(model), "settings": _settings(core), "convergence": _convergence(core)}
    promises = model.classifier.describe_promises() if hasattr(model.classifier, "describe_promises") else []
    estimates = _estimates(model, [labels[k] for k in chosen])
    if estimates is not None:
        sections["likelihood"] = {name: value for name, value in estimates.attrs.items() if name != "baselines"}
        sections["baselines"] = estimates.attrs["baselines"]
    if options.as_json:
        inference = {} if estimates is None else {"estimates": estimates.to_dict("records")}
        terminal.show_json(
            {**sections, "promises": promises, "columns": model.kinds, "strongest_features": strongest, **inference}
        )
    else:
        _show_sections({**sections, "columns": _columns_by_kind(model.kinds)})
        if promises:
            terminal.show_table([[sentence] for sentence in promises], ["Promises"])
            print()
        if estimates is None:
            _show_strongest(strongest)
        else:
            _show_estimates(estimates, most=len(estimates) if wants_all_or_some else ESTIMATES_SHOWN)
    if abridged:
        terminal.note(f"These are the most frequent of {len(labels):,} classes. For others, give --class or --all.")
    if options.plot:
        is_search = hasattr(model.classifier, "cv_results_")
        figures.draw_fit(model.classifier if is_search else core, options.plot)


def _estimates(model: SavedModel, labels: list[object]) -> pd.DataFrame | None:
    """The table of a multinomial logit for these classes, if the model is one."""
    if not (isinstance(model.core, SoftmaxClassifier) and math.isinf(model.core.C)):
        return None
    try:
        table = pipeline_summary(model.whole)
    except ValueError as error:
        terminal.note(str(error))
        return None
    return table[table["class"].isin(labels)]


def _show_estimates(estimates: pd.DataFrame, most: int) -> None:
    shown = estimates[:most].astype({"class": str}).drop(columns=["ci_low", "ci_high"])
    terminal.show_table(shown.itertuples(index=False), list(shown.columns))
    if len(estimates) > most:
        terminal.note(f"These are the first of {len(estimates):,} estimates. For others, give --class or --all.")


def _columns_by_kind(kinds: Mapping[Hashable, str]) -> dict[str, list[Hashable]]:
    columns: dict[str, list[Hashable]] = {}
    for name, kind in kinds.items():
        columns.setdefault(kind, []).append(name)
    return columns


def _show_sections(sections: Mapping[str, Mapping[str, object]]) -> None:
    for title, section in sections.items():
        if section:
            terminal.show_table([(str(name), value) for name, value in section.items()], [title.capitalize(), ""])
            print()


def _show_strongest(strongest: Mapping[Hashable, dict[str, float]]) -> None:
    rows = []
    for label, features in strongest.items():
        listed = ", ".join(f"{name} {coef:+.3g}" for name, coef in features.items())
        rows.append([str(label), listed])
    terminal.show_table(rows, ["Class", "Strongest features"])


def _overview(model: SavedModel) -> dict[str, object]:
    core = model.core
    n_nonzero = core.coef_.count_nonzero() if sp.issparse(core.coef_) else np.count_nonzero(core.coef_)
    overview: dict[str, object] = {
        "type": type(core).__name__,
        "options": like.command_line(model),
        "label": model.label,
        "multi_label": model.label_names is not None,
        "classes": len(core.classes_),
        "features": core.n_features_in_,
        "nonzero_weights": int(n_nonzero),
    }
    if hasattr(core, "tree_"):
        overview["nodes"] = len(core.nodes_)
    if hasattr(core, "forest_"):
        overview["trees"] = len(core.forest_.roots)
        overview["nodes"] = core.forest_.n_decisions
    if hasattr(model.classifier, "temperature_"):
        overview["temperature"] = model.classifier.temperature_
        overview["calibration"] = "held-out" if model.classifier.exact_ else "out-of-fold"
    if getattr(model.classifier, "label_threshold_", None) is not None:
        overview["label_threshold"] = model.classifier.label_threshold_
    return overview


def _settings(core: BaseEstimator) -> dict[str, object]:
    return {name: value for name, value in core.get_params().items() if name not in NOT_SETTINGS and value is not None}


def _convergence(core: BaseEstimator) -> dict[str, object]:
    if not hasattr(core, "fit_report_"):
        return {}
    report = core.fit_report_
    gap = getattr(core, "gap_", np.inf)
    return {
        "converged": core.converged_,
        # Older files have no gap, and JSON has no infinity.
        "gap": gap if np.isfinite(gap) else None,
        "iterations": core.n_iter_,
        "objective": core.objective_,
        "seconds": report.seconds,
        "route": report.route,
        "unconverged": [name for name, status in report.statuses.items() if status != "converged"],
    }


def _find_class(name: str, labels: Sequence[object]) -> int:
    names = list(map(str, labels))
    if name not in names:
        close = get_close_matches(name, names)
        hint = f"Did you mean {' or '.join(map(repr, close))}?" if close else f"It has {terminal.shown(names)}."
        raise ValueError(f"The model has no class {name!r}. {hint}")
    return names.index(name)


def _feature_names(model: SavedModel) -> np.ndarray | range:
    if model.encoder:
        return model.encoder.get_feature_names_out()
    return getattr(model.core, "feature_names_in_", range(model.core.n_features_in_))


def _strongest(coef: np.ndarray, names: np.ndarray | range, top: int) -> dict[str, float]:
    """The `top` largest coefficients of either sign, by their features' names and largest first."""
    features = np.flatnonzero(coef)
    if len(features) > top:
        largest = np.argpartition(-abs(coef[features]), top)[:top]
        features = features[largest]
    in_order = sorted(features, key=lambda feature: -abs(coef[feature]))
    return {str(names[feature]): float(coef[feature]) for feature in in_order}
