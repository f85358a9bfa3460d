"""`mclogit-dask inspect`"""

from difflib import get_close_matches
from types import SimpleNamespace
from typing import Any

import numpy as np
import scipy.sparse as sp

from . import figures, terminal
from .saved import SavedModel

# Of a longer list, a terminal shows the most frequent classes.
CLASSES_ON_SCREEN = 20
NOT_SETTINGS = ("verbose", "n_jobs", "checkpoint", "warm_start", "hierarchy")


def run(options: SimpleNamespace) -> None:
    figures.check(options.plot, options.model)
    model = SavedModel.load(options.model)
    core = model.core
    labels = model.label_names or core.classes_.tolist()
    chosen = [_find_class(name, labels) for name in options.classes] or list(range(len(labels)))
    abridged = terminal.shows_results() and not (options.as_json or options.classes) and len(labels) > CLASSES_ON_SCREEN
    if abridged:
        chosen = list(np.argsort(-core.class_prior_, kind="stable")[:CLASSES_ON_SCREEN])
    names = _feature_names(model)
    strongest = {labels[k]: _strongest(_weights(core, k), names, options.top) for k in chosen}
    sections = {"model": _overview(model), "settings": _settings(core), "convergence": _convergence(core)}
    if options.as_json:
        terminal.show_json(sections | {"columns": model.kinds, "strongest_features": strongest})
    else:
        _show(sections, model.kinds, strongest)
    if abridged:
        terminal.note(f"These are the most frequent of {len(labels):,} classes. For others, use --class or a pipe.")
    if options.plot:
        figures.draw_fit(model.classifier if hasattr(model.classifier, "cv_results_") else core, options.plot)


def _show(sections: dict[str, Any], kinds: dict[Any, str], strongest: dict[Any, dict[str, float]]) -> None:
    columns: dict[str, list[Any]] = {}
    for name, kind in kinds.items():
        columns.setdefault(kind, []).append(name)
    for title, section in (sections | {"columns": columns}).items():
        if section:
            terminal.show_table(section.items(), [title.capitalize(), ""])
            print()
    rows = [
        (str(label), ", ".join(f"{name} {weight:+.3g}" for name, weight in best.items()))
        for label, best in strongest.items()
    ]
    terminal.show_table(rows, ["Class", "Strongest features"])


def _overview(model: SavedModel) -> dict[str, Any]:
    core = model.core
    return {
        "type": type(core).__name__,
        "label": model.label,
        "multi_label": model.label_names is not None,
        "classes": len(core.classes_),
        "features": core.n_features_in_,
        "nonzero_weights": int(core.coef_.count_nonzero() if sp.issparse(core.coef_) else np.count_nonzero(core.coef_)),
        **({"nodes": len(core.nodes_)} if hasattr(core, "tree_") else {}),
        **({"temperature": model.classifier.temperature_} if hasattr(model.classifier, "temperature_") else {}),
    }


def _settings(core: Any) -> dict[str, Any]:
    return {name: value for name, value in core.get_params().items() if name not in NOT_SETTINGS and value is not None}


def _convergence(core: Any) -> dict[str, Any]:
    if not hasattr(core, "fit_report_"):
        return {}
    report = core.fit_report_
    return {
        "converged": core.converged_,
        # Older files have no gap, and JSON has no infinity.
        "gap": gap if np.isfinite(gap := getattr(core, "gap_", np.inf)) else None,
        "iterations": core.n_iter_,
        "objective": core.objective_,
        "seconds": report.seconds,
        "route": report.route,
        "unconverged": [name for name, status in report.statuses.items() if status != "converged"],
    }


def _find_class(name: str, labels: list[Any]) -> int:
    names = list(map(str, labels))
    if name not in names:
        close = get_close_matches(name, names)
        hint = f"Did you mean {' or '.join(map(repr, close))}?" if close else f"It has {terminal.shown(names)}."
        raise ValueError(f"The model has no class {name!r}. {hint}")
    return names.index(name)


def _feature_names(model: SavedModel) -> Any:
    if model.encoder:
        return model.encoder.get_feature_names_out()
    return getattr(model.core, "feature_names_in_", range(model.core.n_features_in_))


def _weights(core: Any, k: int) -> np.ndarray:
    """What speaks for class k; in a tree, for it rather than its siblings."""

    def dense(rows: slice) -> np.ndarray:
        return core.coef_[rows].toarray() if sp.issparse(core.coef_) else core.coef_[rows]

    if hasattr(core, "tree_"):
        edge, bounds = core.tree_.class_edges[k], core.tree_.bounds
        if edge < 0:
            return np.zeros(0)
        decision = np.searchsorted(bounds, edge, side="right") - 1
        siblings = dense(slice(bounds[decision], bounds[decision + 1]))
        return siblings[edge - bounds[decision]] - siblings.mean(axis=0)
    if core.coef_.shape[0] == 1:
        return dense(slice(0, 1))[0] * (1 if k else -1)
    return dense(slice(k, k + 1))[0]


def _strongest(weights: np.ndarray, names: Any, top: int) -> dict[str, float]:
    """The largest weights of either sign."""
    candidates = np.flatnonzero(weights)
    if len(candidates) > top:
        candidates = candidates[np.argpartition(-abs(weights[candidates]), top)[:top]]
    return {str(names[j]): float(weights[j]) for j in sorted(candidates, key=lambda j: -abs(weights[j]))}
