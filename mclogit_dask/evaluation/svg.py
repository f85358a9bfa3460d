"""The report's two plots, as SVG. Both axes are shares, and only numbers and fixed words are drawn."""

import math

import numpy as np

from .confidence import OccupiedBins
from .metrics import in_fewer_bins

WIDTH = 440
HEIGHT = 340
LEFT = 58
RIGHT = WIDTH - 20
TOP = 16
BOTTOM = HEIGHT - 48
N_STEPS = 5  # Between the lines of the grid.
SMALLEST_RADIUS = 2.5
LARGEST_RADIUS = 12


def reliability_svg(by_confidence: np.ndarray) -> str:
    bins = OccupiedBins.of(in_fewer_bins(by_confidence))
    confidences = bins.summed_confidence / bins.n_rows
    accuracies = bins.n_right / bins.n_rows
    radii = np.maximum(LARGEST_RADIUS * np.sqrt(bins.n_rows / bins.n_rows.max()), SMALLEST_RADIUS)
    marks = [_line([0, 1], [0, 1], "ideal"), _line(confidences, accuracies, "curve")]
    for confidence, accuracy, n_rows, radius in zip(confidences, accuracies, bins.n_rows, radii, strict=True):
        tip = f"{n_rows:,.0f} rows: {confidence:.1%} claimed, {accuracy:.1%} right"
        marks.append(_dot(confidence, accuracy, radius, tip))
    return _plot(marks, "probability of the prediction", "accuracy")


def coverage_svg(by_confidence: np.ndarray) -> str:
    curve = OccupiedBins.of(by_confidence).coverage_curve()
    # The axis starts at the tenth below the curve, since the last few points of accuracy are what matters.
    lowest = min(math.floor(10 * curve.accuracy.min()), 9) / 10
    heights = (curve.accuracy - lowest) / (1 - lowest)
    marks = [_line(curve.coverage, heights, "curve")]
    for point in np.unique(np.searchsorted(curve.coverage, np.arange(1, 11) / 10)):
        tip = f"{curve.coverage[point]:.1%} answered, {curve.accuracy[point]:.1%} right"
        marks.append(_dot(curve.coverage[point], heights[point], SMALLEST_RADIUS + 1, tip))
    return _plot(marks, "share of rows answered", "accuracy on those rows", lowest)


def _plot(marks: list[str], x_name: str, y_name: str, lowest: float = 0.0) -> str:
    """The y axis runs from `lowest` to 1."""
    axes = []
    for step in np.linspace(0, 1, N_STEPS + 1):
        axes += [
            _line([step, step], [0, 1], "grid"),
            _line([0, 1], [step, step], "grid"),
            f'<text x="{_x(step)}" y="{BOTTOM + 18}" text-anchor="middle">{step:.0%}</text>',
            f'<text x="{LEFT - 8}" y="{_y(step)}" dy="4" text-anchor="end">{lowest + step * (1 - lowest):.0%}</text>',
        ]
    axes += [
        f'<text x="{_x(0.5)}" y="{HEIGHT - 8}" text-anchor="middle">{x_name}</text>',
        f'<text transform="translate(12 {_y(0.5)}) rotate(-90)" text-anchor="middle">{y_name}</text>',
    ]
    content = "".join(axes + marks)
    return f'<svg viewBox="0 0 {WIDTH} {HEIGHT}" role="img" aria-label="{y_name} against {x_name}">{content}</svg>'


def _line(xs: np.ndarray | list[float], ys: np.ndarray | list[float], kind: str) -> str:
    points = " ".join(f"{_x(x)},{_y(y)}" for x, y in zip(xs, ys, strict=True))
    return f'<polyline class="{kind}" points="{points}"/>'


def _dot(x: float, y: float, radius: float, tip: str) -> str:
    return f'<circle cx="{_x(x)}" cy="{_y(y)}" r="{radius:.1f}"><title>{tip}</title></circle>'


def _x(share: float) -> str:
    return f"{LEFT + share * (RIGHT - LEFT):.1f}"


def _y(share: float) -> str:
    return f"{BOTTOM + share * (TOP - BOTTOM):.1f}"
