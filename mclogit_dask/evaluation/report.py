"""A diagnosis as one HTML page that needs nothing else.

The tables travel as JSON, of which report.js shows one page at a time, and only ever as text. So the browser has as
little to lay out for 30,000 classes as for 30, and nothing in the data is read as markup.
"""

import base64
import hashlib
import html
import json
import math
import os
from collections.abc import Sequence
from importlib.resources import files
from typing import Any

import numpy as np

from ..io.files import replacing
from .diagnosis import Diagnosis
from .report_tables import report_tables
from .svg import coverage_svg, reliability_svg

COUNTS = ("never_predicted", "unseen_labels", "unseen_rows")
LOSSES = ("log_loss", "brier")
METRIC_NAMES = {
    "top5_accuracy": "top-5 accuracy",
    "macro_f1": "macro F1",
    "micro_f1": "micro F1",
    "brier": "Brier score",
    "ece": "calibration error",
    "never_predicted": "classes never predicted",
    "unseen_labels": "labels the model lacks",
    "unseen_rows": "rows with those labels",
}
PAGE = """<!DOCTYPE html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy"
 content="default-src 'none'; style-src {style_hash}; script-src {script_hash}">
<title>{title}</title>
<style>{style}</style>
</head>
<body>
<header>
<h1>{title}</h1>
<p>{n_rows:,} rows, with {n_classes:,} classes given or predicted</p>
<nav><a href="#classes">Classes</a> <a href="#confusions">Confusions</a> <a href="#suspects">Suspect rows</a></nav>
</header>
<main>
<section><h2>Metrics</h2><dl>{metrics}</dl></section>
<section><h2>Confidence</h2>{plots}</section>
<noscript><p>The tables need JavaScript. Save this page and open it in a browser.</p></noscript>
</main>
<template>
<section>
<h2></h2>
<p class="note"></p>
<div class="controls">
<input type="search" placeholder="Filter" aria-label="Filter the rows">
<output></output>
<button class="previous">Previous</button>
<button class="next">Next</button>
</div>
<div class="scroller"><table><thead><tr></tr></thead><tbody></tbody></table></div>
</section>
</template>
<script type="application/json" id="tables">{tables}</script>
<script>{script}</script>
</body>
</html>
"""
PLOTS = """<div class="plots">
<figure>{reliability}<figcaption><b>Reliability.</b> Below the diagonal, the model claims more than it delivers.
A larger dot holds more rows.</figcaption></figure>
<figure>{coverage}<figcaption><b>Coverage.</b> The accuracy if only the most confident rows are answered, and the
rest go to people.</figcaption></figure>
</div>"""
NO_PLOTS = """<p class="note">The reliability and coverage plots need one label per row, and probabilities, which
calibration gives to any model.</p>"""


def write_report(
    diagnosis: Diagnosis,
    path: str | os.PathLike[str],
    *,
    title: str = "Model report",
    table: Any = None,
    label_names: Sequence[str] | None = None,
) -> None:
    """Write a diagnosis as one self-contained HTML page.

    It has the metrics, reliability and coverage plots, and tables of the classes, confusions and suspect rows, which
    can be sorted and filtered.

    Parameters
    ----------
    diagnosis : Diagnosis
        What `diagnose` gave.
    path : str or path
        A file or an fsspec URL. A file that is there already is replaced only once the new one is complete.
    title : str, default="Model report"
    table : pandas or Dask frame or series, or list of strings, optional
        The rows that were diagnosed, in the same order. The page then holds the suspects' cells in its first eight
        columns, for whoever receives it to read.
    label_names : list of str, optional
        With several labels per row, a name for each column of y.

    Examples
    --------
    >>> from mclogit_dask import SoftmaxClassifier, diagnose, make_classes, write_report
    >>> X, y = make_classes(3000, 20, 10)
    >>> model = SoftmaxClassifier().fit(X[:2000], y[:2000])
    >>> write_report(diagnose(model, X[2000:], y[2000:]), "report.html", title="Ten classes")
    """
    if not isinstance(diagnosis, Diagnosis):
        raise TypeError(f"write_report takes what diagnose(model, X, y) gives, not a {type(diagnosis).__name__}.")
    style = files(__package__).joinpath("report.css").read_text("utf-8")
    script = files(__package__).joinpath("report.js").read_text("utf-8")
    tables = json.dumps(
        report_tables(diagnosis, table, label_names), ensure_ascii=False, allow_nan=False, separators=(",", ":")
    )
    page = PAGE.format(
        title=html.escape(title),
        n_rows=diagnosis.n_rows,
        n_classes=len(diagnosis.classes),
        metrics="".join(_metric(name, value) for name, value in diagnosis.metrics.items() if not math.isnan(value)),
        plots=_plots(diagnosis.by_confidence),
        tables=tables.replace("<", "\\u003c"),  # Or a label could end the element that holds them.
        style=style,
        style_hash=_hash_source(style),
        script=script,
        script_hash=_hash_source(script),
    )
    with replacing(path) as file:
        file.write(page.encode("utf-8", "replace"))


def _metric(name: str, value: float) -> str:
    number_format = ",.0f" if name in COUNTS else ".3f" if name in LOSSES else ".1%"
    words = METRIC_NAMES.get(name, name.replace("_level", "_at_level").replace("ndcg", "nDCG").replace("_", " "))
    return f"<div><dt>{html.escape(words)}</dt><dd>{value:{number_format}}</dd></div>"


def _plots(by_confidence: np.ndarray) -> str:
    if not by_confidence.any():
        return NO_PLOTS
    return PLOTS.format(reliability=reliability_svg(by_confidence), coverage=coverage_svg(by_confidence))


def _hash_source(content: str) -> str:
    """What lets the browser use this inline style or script, and no other."""
    return f"'sha256-{base64.b64encode(hashlib.sha256(content.encode()).digest()).decode()}'"
