"""The report's three tables, in the form that report.js reads."""

import math
from collections.abc import Sequence
from typing import Any, TypedDict

import dask
import numpy as np
import pandas as pd

from ..dataset.dask_input import is_frame
from .diagnosis import Diagnosis

# Nobody reads further than these, and the page stays a few megabytes.
MOST_LISTED = 20_000  # Confusions or suspects. Every class is listed.
MOST_TABLE_COLUMNS = 8
MOST_CHARACTERS = 300
DIGITS = 4


class Column(TypedDict):
    name: str
    kind: str  # "text", "count", "position", "share" or "score".
    values: list[str] | list[float | None]


class ReportTable(TypedDict):
    id: str
    title: str
    note: str
    columns: list[Column]


def report_tables(diagnosis: Diagnosis, table: Any, label_names: Sequence[str] | None) -> list[ReportTable]:
    return [
        _classes(diagnosis.classes, label_names),
        _confusions(diagnosis.confusions, label_names),
        _suspects(diagnosis, table, label_names),
    ]


def _classes(classes: pd.DataFrame, label_names: Sequence[str] | None) -> ReportTable:
    classes = classes.assign(missed=(classes["rows"] * (1 - classes["recall"])).round())
    classes = classes.sort_values("missed", ascending=False, kind="stable")
    columns = [
        _labels(classes["label"], label_names),
        *(_numbers(classes[name], "count") for name in ("rows", "missed")),
        *(_numbers(classes[name], "share") for name in ("precision", "recall", "f1")),
    ]
    note = "Those with the most missed rows come first. Click a heading to sort by it."
    return ReportTable(id="classes", title="Classes", note=note, columns=columns)


def _confusions(confusions: pd.DataFrame, label_names: Sequence[str] | None) -> ReportTable:
    listed = confusions.head(MOST_LISTED)
    columns = [
        *(_labels(listed[name], label_names) for name in ("label", "predicted")),
        _numbers(listed["rows"], "count"),
    ]
    note = "Which label is taken for which, the most frequent first."
    if len(listed) < len(confusions):
        note += f" These are {len(listed):,} of {len(confusions):,} pairs."
    return ReportTable(id="confusions", title="Confusions", note=note, columns=columns)


def _suspects(diagnosis: Diagnosis, table: Any, label_names: Sequence[str] | None) -> ReportTable:
    suspects = diagnosis.suspects.head(MOST_LISTED)
    columns = [_numbers(suspects["row"], "position")]
    if table is not None:
        cells = _rows_at(table, suspects["row"].to_numpy(), diagnosis.n_rows)
        columns += [_cells(column) for _, column in cells.items()]
    columns += [_labels(suspects[name], label_names) for name in ("label", "predicted")]
    for name in suspects.columns[-2:]:
        columns.append(_numbers(suspects[name], "share" if name.endswith("probability") else "score"))
    note = (
        f"The {len(suspects):,} rows on which the model most firmly prefers another label, so the first to check for "
        "wrong labels. Rows are counted from 0."
    )
    return ReportTable(id="suspects", title="Suspect rows", note=note, columns=columns)


def _rows_at(table: Any, positions: np.ndarray, n_rows: int) -> pd.DataFrame:
    """The first columns of the rows at these positions. A Dask frame sends only those."""
    if isinstance(table, list):
        table = pd.Series(table, name="text")
    frame = table.to_frame() if hasattr(table, "to_frame") else table
    if not hasattr(frame, "iloc"):
        raise TypeError(f"table must be a pandas or Dask frame, or a list of strings, not a {type(table).__name__}.")
    frame = frame.iloc[:, :MOST_TABLE_COLUMNS]
    partitions = frame.to_delayed(optimize_graph=False) if is_frame(frame) else [frame]
    lengths = dask.compute(*map(dask.delayed(len), partitions)) if is_frame(frame) else [len(frame)]
    if sum(lengths) != n_rows:
        raise ValueError(f"table has {sum(lengths):,} rows, but {n_rows:,} were diagnosed. Pass the same rows.")
    if not is_frame(frame):
        return frame.iloc[positions]
    in_order = np.sort(positions)
    starts = np.cumsum([0, *lengths])
    own_positions = np.split(in_order, np.searchsorted(in_order, starts[1:-1]))
    pieces = [rows.take(own - start) for rows, own, start in zip(partitions, own_positions, starts, strict=False)]
    return pd.concat(dask.compute(*pieces)).iloc[np.searchsorted(in_order, positions)]


def _labels(labels: pd.Series, label_names: Sequence[str] | None) -> Column:
    if label_names is None:
        return Column(name=labels.name, kind="text", values=list(map(str, labels)))
    if len(labels) and not (labels.dtype.kind in "iu" and labels.between(0, len(label_names) - 1).all()):
        raise ValueError(f"label_names must name every column of a 0/1 matrix y, but it has {len(label_names)} names.")
    return Column(name=labels.name, kind="text", values=[str(label_names[label]) for label in labels])


def _cells(cells: pd.Series) -> Column:
    texts = ("" if is_missing else str(cell) for cell, is_missing in zip(cells, cells.isna(), strict=True))
    values = [text if len(text) <= MOST_CHARACTERS else f"{text[:MOST_CHARACTERS]}…" for text in texts]
    return Column(name=str(cells.name), kind="text", values=values)


def _numbers(numbers: pd.Series, kind: str) -> Column:
    values = [round(number, DIGITS) if math.isfinite(number) else None for number in numbers.tolist()]
    return Column(name=numbers.name.replace("_", " "), kind=kind, values=values)
