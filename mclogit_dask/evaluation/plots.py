"""Plots of fitted models. Each draws on `ax`, or on a new figure, and returns the Axes."""

import numpy as np
import pandas as pd
import scipy.sparse as sp
from dask import compute
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from ..dataset.matrices import to_dense
from ..dataset.validation import as_matrix, column_names
from ..estimators.wrappers import unwrapped
from .confidence import OccupiedBins
from .metrics import CONFIDENCE_BINS, ECE_BINS, Tally, tally

try:
    from matplotlib import colormaps
    from matplotlib.axes import Axes
except ImportError as error:
    raise ImportError('Plots need Matplotlib. Install it with: pip install "mclogit-dask[plot]"') from error

MOST_POINTS = 5000
MOST_NAMED_CLASSES = 10
# Decision regions reach beyond the rows by this share of their range.
MARGIN = 0.05
# Steps of the golden ratio along a colour map keep neighbouring classes apart in hue.
GOLDEN_STEP = 0.618
BLACK = (0, 0, 0, 1)
# A logarithmic axis cannot show zero.
LEAST_GAP = 1e-20

type PlottedRows = ArrayLike | sp.sparray | sp.spmatrix


def decision_regions(
    model: BaseEstimator, X: PlottedRows, y: ArrayLike, ax: Axes | None = None, *, resolution: int = 400
) -> Axes:
    """Colour the plane of two features by predicted label, with a sample of the rows on top.

    Parameters
    ----------
    model : fitted classifier or pipeline
        It must have been fitted on two features.
    X : array, sparse matrix or frame of shape (n_rows, 2)
        The rows, which set the plot's limits. Up to 5,000 are drawn. Dask input is brought into memory.
    y : array-like of shape (n_rows,)
        The labels that colour the rows. One that the model lacks is black.
    ax : matplotlib.axes.Axes, default=None
        Where to draw. By default a new figure is made.
    resolution : int, default=400
        The number of predictions along each axis.

    Returns
    -------
    matplotlib.axes.Axes
        The Axes that were drawn on.

    Examples
    --------
    >>> from mclogit_dask import SoftmaxClassifier, make_classes, plots
    >>> X, y = make_classes(600, 2, 4)
    >>> ax = plots.decision_regions(SoftmaxClassifier().fit(X, y), X, y)
    >>> ax.figure.savefig("regions.png")
    """
    if np.ndim(X) != 2 or np.shape(X)[1] != 2:
        raise ValueError(f"Decision regions need two features, but X has shape {np.shape(X)}. Fit on two columns.")
    names = column_names(X)
    X, y = compute(X, y, traverse=False)
    if np.ndim(y) != 1:
        raise ValueError(f"Decision regions need one label per row, but y has shape {np.shape(y)}.")
    points = to_dense(as_matrix(X, allow_empty=False))
    low, high = _corners_around(points)
    grid = _grid(low, high, resolution)
    predicted = model.predict(grid if names is None else pd.DataFrame(grid, columns=names))

    ax = _axes(ax)
    classes = pd.Index(model.classes_)
    class_colours = _class_colours(len(classes))
    # A label that the model lacks has the index -1, and so the last colour.
    colours = np.vstack([class_colours, BLACK])
    image = colours[classes.get_indexer(predicted)].reshape(resolution, resolution, 4)
    ax.imshow(image, extent=(low[0], high[0], low[1], high[1]), origin="lower", aspect="auto", alpha=0.25)

    shown = np.random.default_rng(0).permutation(len(points))[:MOST_POINTS]
    point_colours = colours[classes.get_indexer(np.asarray(y)[shown])]
    ax.scatter(points[shown, 0], points[shown, 1], s=12, c=point_colours, edgecolors="white", lw=0.3)
    if len(classes) <= MOST_NAMED_CLASSES:
        markers = [ax.scatter([], [], color=colour) for colour in class_colours]
        ax.legend(markers, [_plain(label) for label in classes])
    axis_names = ["x0", "x1"] if names is None else names
    ax.set(xlabel=_plain(axis_names[0]), ylabel=_plain(axis_names[1]))
    return ax


def reliability(
    model: BaseEstimator,
    X: PlottedRows,
    y: ArrayLike,
    ax: Axes | None = None,
    *,
    label: str | None = None,
    bins: int = ECE_BINS,
) -> Axes:
    """Plot accuracy against the predicted label's probability.

    A calibrated model follows the diagonal. A marker grows with its share of the rows, and the legend gives the
    expected calibration error (ECE) as `evaluate` reports it.

    Parameters
    ----------
    model : fitted classifier or pipeline
        It must give probabilities. `calibrate` gives them to a hinge model.
    X : array, sparse matrix or frame of shape (n_rows, n_features)
        Rows that the model was not fitted on, in memory or in Dask.
    y : array-like of shape (n_rows,)
        One true label per row.
    ax : matplotlib.axes.Axes, default=None
        Where to draw. By default a new figure is made.
    label : str, default=None
        The curve's name in the legend, to tell several models on one Axes apart.
    bins : int, default=15
        The number of bins of probability, of equal width. At most 1,500.

    Returns
    -------
    matplotlib.axes.Axes
        The Axes that were drawn on.

    Examples
    --------
    >>> from mclogit_dask import SoftmaxClassifier, make_classes, plots
    >>> X, y = make_classes(600, 2, 4)
    >>> model = SoftmaxClassifier().fit(X[:400], y[:400])
    >>> ax = plots.reliability(model, X[400:], y[400:], bins=5)
    >>> ax.figure.savefig("reliability.png")
    """
    if bins not in range(1, CONFIDENCE_BINS + 1):
        raise ValueError(f"bins must be a whole number from 1 to {CONFIDENCE_BINS}, not {bins!r}.")
    sums = _confidences(model, X, y)
    occupied = OccupiedBins.of(sums.reliability(int(bins)))
    confidence = occupied.summed_confidence / occupied.n_rows
    accuracy = occupied.n_right / occupied.n_rows
    share_of_rows = occupied.n_rows / occupied.n_rows.sum()
    error = f"ECE {sums.metrics()['ece']:.3f}"

    ax = _axes(ax)
    if not ax.lines:  # the diagonal is drawn once, however many models share the Axes
        ax.plot([0, 1], [0, 1], color="0.6", linestyle=":")
    (line,) = ax.plot(confidence, accuracy, label=_plain(f"{label}, {error}" if label else error))
    ax.scatter(confidence, accuracy, s=4 + 300 * share_of_rows, color=line.get_color())
    ax.set(xlabel="probability of the predicted label", ylabel="accuracy", xlim=(-0.02, 1.02), ylim=(-0.02, 1.02))
    return _with_legend(ax)


def accuracy_coverage(
    model: BaseEstimator, X: PlottedRows, y: ArrayLike, ax: Axes | None = None, *, label: str | None = None
) -> Axes:
    """Plot accuracy on the most confident rows, against the share of all rows that they make up.

    The curve starts at 1% of the rows. The dot at its end is the accuracy on all of them.

    Parameters
    ----------
    model : fitted classifier or pipeline
        It must give probabilities. `calibrate` gives them to a hinge model.
    X : array, sparse matrix or frame of shape (n_rows, n_features)
        Rows that the model was not fitted on, in memory or in Dask.
    y : array-like of shape (n_rows,)
        One true label per row.
    ax : matplotlib.axes.Axes, default=None
        Where to draw. By default a new figure is made.
    label : str, default=None
        The curve's name in the legend, to tell several models on one Axes apart.

    Returns
    -------
    matplotlib.axes.Axes
        The Axes that were drawn on.

    Examples
    --------
    >>> from mclogit_dask import SoftmaxClassifier, make_classes, plots
    >>> X, y = make_classes(600, 2, 4)
    >>> model = SoftmaxClassifier().fit(X[:400], y[:400])
    >>> ax = plots.accuracy_coverage(model, X[400:], y[400:], label="softmax")
    >>> ax.figure.savefig("coverage.png")
    """
    curve = OccupiedBins.of(_confidences(model, X, y).by_confidence).coverage_curve()
    ax = _axes(ax)
    ax.plot(curve.coverage, curve.accuracy, marker="o", markevery=[-1], label=_plain(label))
    ax.set(xlabel="share of rows answered", ylabel="accuracy on those rows", xlim=(0, 1.02))
    return _with_legend(ax)


def convergence(model: BaseEstimator, ax: Axes | None = None, *, label: str | None = None) -> Axes:
    """Plot a fit's estimated gap over time, with `tol` as a dotted line.

    A softmax has a point after each iteration. Other models have one for each task, at the time that it ended.

    Parameters
    ----------
    model : fitted classifier
        One of this package, or a pipeline, search or calibrated model that holds one.
    ax : matplotlib.axes.Axes, default=None
        Where to draw. By default a new figure is made.
    label : str, default=None
        The curve's name in the legend, to tell several models on one Axes apart.

    Returns
    -------
    matplotlib.axes.Axes
        The Axes that were drawn on.

    Examples
    --------
    >>> from mclogit_dask import SoftmaxClassifier, make_classes, plots
    >>> X, y = make_classes(600, 2, 4)
    >>> ax = plots.convergence(SoftmaxClassifier(C=1).fit(X, y), label="C = 1")
    >>> ax = plots.convergence(SoftmaxClassifier(C=100).fit(X, y), ax, label="C = 100")
    >>> ax.figure.savefig("convergence.png")
    """
    check_is_fitted(model)
    classifier = _classifier_with_report(model)
    report = classifier.fit_report_
    seconds = [moment.seconds for moment in report.history]
    gaps = [moment.gap for moment in report.history]
    # Only the iterations of one solve are joined by a line.
    style = "o-" if "newton" in report.route else "o"

    ax = _axes(ax)
    (line,) = ax.semilogy(seconds, np.maximum(gaps, LEAST_GAP), style, markersize=4, label=_plain(label))
    ax.axhline(max(classifier.tol, LEAST_GAP), color=line.get_color(), linestyle=":")
    ax.set(xlabel="seconds", ylabel="estimated relative gap (dotted: tol)")
    return _with_legend(ax)


def regularization_path(search: BaseEstimator, ax: Axes | None = None, *, label: str | None = None) -> Axes:
    """Plot the held-out score against C: the mean, a faint line for each fold, and a star at `C_`.

    Parameters
    ----------
    search : RegularizationPathCV
        A fitted search.
    ax : matplotlib.axes.Axes, default=None
        Where to draw. By default a new figure is made.
    label : str, default=None
        The curve's name in the legend, to tell several models on one Axes apart.

    Returns
    -------
    matplotlib.axes.Axes
        The Axes that were drawn on.

    Examples
    --------
    >>> from mclogit_dask import RegularizationPathCV, SoftmaxClassifier, make_classes, plots
    >>> X, y = make_classes(600, 2, 4)
    >>> search = RegularizationPathCV(SoftmaxClassifier(), Cs=4).fit(X, y)
    >>> ax = plots.regularization_path(search)
    >>> ax.figure.savefig("path.png")
    """
    check_is_fitted(search)
    results = search.cv_results_
    fold_scores = [results[name] for name in results if name.startswith("split")]

    ax = _axes(ax)
    (line,) = ax.semilogx(results["C"], results["mean_score"], "o-", markersize=4, label=_plain(label))
    for scores in fold_scores:
        ax.plot(results["C"], scores, color=line.get_color(), linewidth=0.6, alpha=0.4)
    ax.plot(search.C_, search.best_score_, "*", color=line.get_color(), markersize=15)
    ax.set(xlabel="C", ylabel=f"held-out {search.scoring_.replace('_', ' ')}")
    return _with_legend(ax)


def _corners_around(points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The lower left and upper right corners (2,) of a box that holds the points (n_rows, 2) with a margin."""
    ranges = np.ptp(points, axis=0)
    margins = MARGIN * np.where(ranges > 0, ranges, 1)
    return points.min(axis=0) - margins, points.max(axis=0) + margins


def _grid(low: np.ndarray, high: np.ndarray, resolution: int) -> np.ndarray:
    """Points (resolution**2, 2) that fill the box between two corners, line by line from the bottom."""
    ticks = np.linspace(low, high, resolution)
    across, up = np.meshgrid(ticks[:, 0], ticks[:, 1])
    return np.column_stack([across.ravel(), up.ravel()])


def _class_colours(n_classes: int) -> np.ndarray:
    """RGBA colours (n_classes, 4)."""
    if n_classes <= MOST_NAMED_CLASSES:
        return colormaps["tab10"](np.arange(n_classes))
    return colormaps["turbo"]((np.arange(n_classes) * GOLDEN_STEP) % 1)


def _classifier_with_report(model: BaseEstimator) -> BaseEstimator:
    """The model itself, or the one inside it that has a `fit_report_`."""
    classifier = unwrapped(model).classifier
    if not hasattr(classifier, "fit_report_"):
        raise ValueError(f"This {type(classifier).__name__} has no fit_report_. Pass a model that this package fitted.")
    return classifier


def _confidences(model: BaseEstimator, X: PlottedRows, y: ArrayLike) -> Tally:
    sums = tally(model, X, y)
    if not sums.by_confidence.any():
        raise ValueError("This plot needs one label per row, and probabilities, which calibrate gives a hinge model.")
    return sums


def _axes(ax: Axes | None) -> Axes:
    if ax is not None:
        return ax
    from matplotlib.pyplot import subplots

    _figure, new_axes = subplots(layout="constrained")
    return new_axes


def _with_legend(ax: Axes) -> Axes:
    labelled, _labels = ax.get_legend_handles_labels()
    if labelled:
        ax.legend()
    return ax


def _plain(label: object) -> str:
    """The label as text that Matplotlib shows as it is."""
    if label is None:
        return ""
    # Matplotlib would read dollar signs as mathematics, and hide a label that starts with an underscore.
    text = str(label).replace("$", r"\$")
    return f" {text}" if text.startswith("_") else text
