"""Plots of fitted models. Each draws on `ax`, or on a new figure, and returns the Axes."""

from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp
from dask import compute
from sklearn.utils.validation import check_is_fitted

from ..dataset.chunk import as_matrix, column_names
from .metrics import CONFIDENCE_BINS, ECE_BINS, Tally, tally

try:
    from matplotlib import colormaps
    from matplotlib.axes import Axes
except ImportError as error:
    raise ImportError('Plots need Matplotlib. Install it with: pip install "mclogit-dask[plot]"') from error

MOST_POINTS = 5000
MOST_NAMED_CLASSES = 10


def decision_regions(model: Any, X: Any, y: Any, ax: Axes | None = None, *, resolution: int = 400) -> Axes:
    """Colour the plane of X's two columns by predicted label, with a sample of the rows on top."""
    if np.ndim(X) != 2 or np.shape(X)[1] != 2:
        raise ValueError(f"Decision regions need two features, but X has shape {np.shape(X)}. Fit on two columns.")
    names, (X, y) = column_names(X), compute(X, y, traverse=False)
    if np.ndim(y) != 1:
        raise ValueError(f"Decision regions need one label per row, but y has shape {np.shape(y)}.")
    points = as_matrix(X, allow_empty=False)
    points = points.toarray() if sp.issparse(points) else points
    margins = 0.05 * np.where(np.ptp(points, axis=0) > 0, np.ptp(points, axis=0), 1)
    low, high = points.min(axis=0) - margins, points.max(axis=0) + margins
    grid = np.stack(np.meshgrid(*np.linspace(low, high, resolution).T), axis=-1).reshape(-1, 2)
    predicted = model.predict(grid if names is None else pd.DataFrame(grid, columns=names))

    classes, ax = pd.Index(model.classes_), _axes(ax)
    few = len(classes) <= MOST_NAMED_CLASSES
    # Steps of the golden ratio keep neighbouring classes apart in hue. A label that the model lacks is black.
    colours = (
        colormaps["tab10"](range(len(classes))) if few else colormaps["turbo"](np.arange(len(classes)) * 0.618 % 1)
    )
    colours = np.vstack([colours, [0, 0, 0, 1]])
    image = colours[classes.get_indexer(predicted)].reshape(resolution, resolution, 4)
    ax.imshow(image, extent=(low[0], high[0], low[1], high[1]), origin="lower", aspect="auto", alpha=0.25)
    shown = np.random.default_rng(0).permutation(len(points))[:MOST_POINTS]
    ax.scatter(
        points[shown, 0],
        points[shown, 1],
        s=12,
        c=colours[classes.get_indexer(np.asarray(y)[shown])],
        edgecolors="white",
        lw=0.3,
    )
    if few:
        ax.legend([ax.scatter([], [], color=colour) for colour in colours[:-1]], map(_plain, classes))
    across, up = ["x0", "x1"] if names is None else map(_plain, names)
    ax.set(xlabel=across, ylabel=up)
    return ax


def reliability(
    model: Any, X: Any, y: Any, ax: Axes | None = None, *, label: str | None = None, bins: int = ECE_BINS
) -> Axes:
    """Accuracy against the predicted label's probability. A marker grows with its share of the rows."""
    if bins not in range(1, CONFIDENCE_BINS + 1):
        raise ValueError(f"bins must be a whole number from 1 to {CONFIDENCE_BINS}, not {bins!r}.")
    sums = _confidences(model, X, y)
    weight, confidence, right = _occupied(sums.reliability(int(bins)))
    ax = _axes(ax)
    if not ax.lines:
        ax.plot([0, 1], [0, 1], color="0.6", linestyle=":")
    name = f"{label}, " if label else ""
    (line,) = ax.plot(confidence / weight, right / weight, label=_plain(f"{name}ECE {sums.metrics()['ece']:.3f}"))
    ax.scatter(confidence / weight, right / weight, s=4 + 300 * weight / weight.sum(), color=line.get_color())
    ax.set(xlabel="probability of the predicted label", ylabel="accuracy", xlim=(-0.02, 1.02), ylim=(-0.02, 1.02))
    return _with_legend(ax)


def accuracy_coverage(model: Any, X: Any, y: Any, ax: Axes | None = None, *, label: str | None = None) -> Axes:
    """Accuracy on the most confident rows, against the share of all rows that they make up."""
    weight, _, right = _occupied(_confidences(model, X, y).by_confidence)[:, ::-1].cumsum(axis=1)
    steady = weight >= 0.01 * weight[-1]  # a handful of rows would only draw noise
    ax = _axes(ax)
    ax.plot((weight / weight[-1])[steady], (right / weight)[steady], marker="o", markevery=[-1], label=_plain(label))
    ax.set(xlabel="share of rows answered", ylabel="accuracy on those rows", xlim=(0, 1.02))
    return _with_legend(ax)


def convergence(model: Any, ax: Axes | None = None, *, label: str | None = None) -> Axes:
    """The estimated gap over time: after each iteration of a softmax, or else as each task ended."""
    check_is_fitted(model)
    while not hasattr(model, "fit_report_"):
        inner = (
            model[-1] if hasattr(model, "steps") else getattr(model, "best_estimator_", getattr(model, "model", None))
        )
        if inner is None:
            raise ValueError(f"This {type(model).__name__} has no fit_report_. Pass a model that this package fitted.")
        model = inner
    report, ax = model.fit_report_, _axes(ax)
    seconds, gaps = [moment.seconds for moment in report.history], [moment.gap for moment in report.history]
    style = "o-" if "newton" in report.route else "o"
    (line,) = ax.semilogy(seconds, np.maximum(gaps, 1e-20), style, markersize=4, label=_plain(label))
    ax.axhline(max(model.tol, 1e-20), color=line.get_color(), linestyle=":")
    ax.set(xlabel="seconds", ylabel="estimated relative gap (dotted: tol)")
    return _with_legend(ax)


def regularization_path(search: Any, ax: Axes | None = None, *, label: str | None = None) -> Axes:
    """A fitted `RegularizationPathCV`'s held-out score against C: the mean, each fold, and a star at `C_`."""
    check_is_fitted(search)
    results, ax = search.cv_results_, _axes(ax)
    (line,) = ax.semilogx(results["C"], results["mean_score"], "o-", markersize=4, label=_plain(label))
    for scores in (results[name] for name in results if name.startswith("split")):
        ax.plot(results["C"], scores, color=line.get_color(), linewidth=0.6, alpha=0.4)
    ax.plot(search.C_, search.best_score_, "*", color=line.get_color(), markersize=15)
    ax.set(xlabel="C", ylabel=f"held-out {search.scoring_.replace('_', ' ')}")
    return _with_legend(ax)


def _confidences(model: Any, X: Any, y: Any) -> Tally:
    sums = tally(model, X, y)
    if not sums.by_confidence.any():
        raise ValueError("This plot needs one label per row, and probabilities, which calibrate gives a hinge model.")
    return sums


def _occupied(bins: np.ndarray) -> np.ndarray:
    return bins[:, bins[0] > 0]


def _axes(ax: Axes | None) -> Axes:
    if ax is not None:
        return ax
    from matplotlib.pyplot import subplots

    return subplots(layout="constrained")[1]


def _with_legend(ax: Axes) -> Axes:
    if ax.get_legend_handles_labels()[0]:
        ax.legend()
    return ax


def _plain(text: Any) -> str:
    """Matplotlib would read dollar signs as mathematics, and hide a label that starts with an underscore."""
    text = "" if text is None else str(text).replace("$", r"\$")
    return " " * text.startswith("_") + text
