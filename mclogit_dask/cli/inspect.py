"""`mclogit-dask inspect`"""

from collections.abc import Hashable, Mapping, Sequence
from difflib import get_close_matches
from types import SimpleNamespace

import numpy as np
import scipy.sparse as sp
from sklearn.base import BaseEstimator

from . import figures, terminal
from .class_coefficients import class_coefficients
from .saved import SavedModel

# Of a longer list, a terminal shows the most frequent classes.
CLASSES_ON_SCREEN = 20
NOT_SETTINGS = ("verbose", "n_jobs", "checkpoint", "warm_start", "hierarchy")


def run(options: SimpleNamespace) -> None:
    figures.check(options.plot, options.model)
    model = SavedModel.load(options.model)
    core = model.core
    labels = model.label_names or core.classes_.tolist()

    wants_all_or_some = options.as_json or options.classes
    abridged = terminal.shows_results() and not wants_all_or_some and len(labels) > CLASSES_ON_SCREEN
    if options.classes:
        chosen = [_find_class(name, labels) for name in options.classes]
    elif abridged:
        most_frequent_first = np.argsort(-core.class_prior_, kind="stable")
        chosen = list(most_frequent_first[:CLASSES_ON_SCREEN])
    else:
        chosen = list(range(len(labels)))

    names = _feature_names(model)
    coef_of = class_coefficients(core)
    strongest = {labels[k]: _strongest(coef_of(k), names, options.top) for k in chosen}
    sections = {"model": _overview(model), "settings": _settings(core), "convergence": _convergence(core)}
    if options.as_json:
        terminal.show_json({**sections, "columns": model.kinds, "strongest_features": strongest})
    else:
        _show_sections({**sections, "columns": _columns_by_kind(model.kinds)})
        _show_strongest(strongest)
    if abridged:
        terminal.note(f"These are the most frequent of {len(labels):,} classes. For others, use --class or a pipe.")
    if options.plot:
        is_search = hasattr(model.classifier, "cv_results_")
        figures.draw_fit(model.classifier if is_search else core, options.plot)


def _columns_by_kind(kinds: Mapping[Hashable, str]) -> dict[str, list[Hashable]]:
    columns: dict[str, list[Hashable]] = {}
    for name, kind in kinds.items():
        columns.setdefault(kind, []).append(name)
    return columns


def _show_sections(sections: Mapping[str, Mapping[str, object]]) -> None:
    for title, section in sections.items():
        if section:
            terminal.show_table(section.items(), [title.capitalize(), ""])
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
