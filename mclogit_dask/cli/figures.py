"""`--plot FILE`"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from typing import TYPE_CHECKING

import click
import pandas as pd
from sklearn.base import BaseEstimator

import mclogit_dask

from ..io.files import check_writable, extension, replacing
from ..io.stored import ConvertedTable
from ..model_selection.auto_search import Attempt, Choice
from .terminal import shown

if TYPE_CHECKING:
    from matplotlib.axes import Axes

FORMATS = (".png", ".svg", ".pdf")


def check(url: str | None, model: str | None = None) -> None:
    """Refuse now what would otherwise fail only after the work is done."""
    if url is None:
        return
    if not url.lower().endswith(FORMATS) or url == model:
        raise click.UsageError(f"--plot needs a file of its own that ends in {', '.join(FORMATS)}, not {url}.")
    if not find_spec("matplotlib"):
        raise ImportError("--plot needs Matplotlib. Install it with: pip install matplotlib")
    check_writable(url)


def draw_fit(fitted: BaseEstimator, url: str) -> None:
    with _panels(1, url) as (axes,):
        if hasattr(fitted, "cv_results_"):
            fitted.plot(ax=axes)
        else:
            mclogit_dask.plots.convergence(fitted, ax=axes)


def draw_choice(choice: Choice, url: str) -> None:
    names = [_name_of(attempt) for attempt in choice.attempts]
    with _panels(1, url, width=8, height=1 + 0.3 * len(names)) as (axes,):
        axes.plot([attempt.score for attempt in choice.attempts], range(len(names)), "o")
        axes.set_yticks(range(len(names)), names)
        axes.invert_yaxis()
        axes.grid(axis="y", alpha=0.3)
        axes.set_xlabel(f"held-out {choice.metric}")


def _name_of(attempt: Attempt) -> str:
    features = {"words": attempt.word_ngrams, "characters": attempt.char_ngrams}
    settings = [f"{unit} {longest}" for unit, longest in features.items() if longest]
    return ", ".join([attempt.strategy, *settings, f"C = {attempt.C:g}"])


def draw_confidence(classifier: BaseEstimator, X: ConvertedTable, y: ConvertedTable, url: str) -> None:
    with _panels(2, url) as (left, right):
        mclogit_dask.plots.reliability(classifier, X, y, ax=left)
        mclogit_dask.plots.accuracy_coverage(classifier, X, y, ax=right)


def draw_comparison(table: pd.DataFrame, url: str) -> None:
    metrics = ["accuracy", "macro_f1", "log_loss", "fit_seconds"]
    with _panels(len(metrics), url, width=3.2, height=2.6) as panels:
        for axes, metric in zip(panels, metrics, strict=True):
            bars = axes.barh(table.index, table[metric].fillna(0))
            axes.bar_label(bars, [shown(value) for value in table[metric]], padding=3)
            axes.margins(x=0.6)
            axes.invert_yaxis()
            axes.set_title(metric)


@contextmanager
def _panels(count: int, url: str, width: float = 6, height: float = 4.5) -> Iterator[list[Axes]]:
    """A row of `count` panels, each of this size in inches, which is saved to `url` after the block."""
    from matplotlib.figure import Figure

    figure = Figure(figsize=(width * count, height), layout="constrained")
    yield list(figure.subplots(1, count, squeeze=False).flat)
    with replacing(url) as file:
        figure.savefig(file, format=extension(url).removeprefix("."), dpi=150)
