"""`--plot FILE`"""

from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from typing import Any

import click

import mclogit_dask

from ..io.files import check_writable, extension, replacing
from .terminal import shown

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


def draw_fit(fitted: Any, url: str) -> None:
    with _panels(1, url) as (axes,):
        if hasattr(fitted, "cv_results_"):
            fitted.plot(ax=axes)
        else:
            mclogit_dask.plots.convergence(fitted, ax=axes)


def draw_confidence(classifier: Any, X: Any, y: Any, url: str) -> None:
    with _panels(2, url) as (left, right):
        mclogit_dask.plots.reliability(classifier, X, y, ax=left)
        mclogit_dask.plots.accuracy_coverage(classifier, X, y, ax=right)


def draw_comparison(table: Any, url: str) -> None:
    metrics = ["accuracy", "macro_f1", "log_loss", "fit_seconds"]
    with _panels(len(metrics), url, size=(3.2, 2.6)) as panels:
        for axes, metric in zip(panels, metrics, strict=True):
            bars = axes.barh(table.index, table[metric].fillna(0))
            axes.bar_label(bars, [shown(value) for value in table[metric]], padding=3)
            axes.margins(x=0.6)
            axes.invert_yaxis()
            axes.set_title(metric)


@contextmanager
def _panels(count: int, url: str, size: tuple[float, float] = (6, 4.5)) -> Iterator[Any]:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(size[0] * count, size[1]), layout="constrained")
    yield figure.subplots(1, count, squeeze=False)[0]
    with replacing(url) as file:
        figure.savefig(file, format=extension(url)[1:], dpi=150)
