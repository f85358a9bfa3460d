"""Reading only the columns that a fit uses from a Dask frame's files."""

from __future__ import annotations

from collections import Counter
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import dask.dataframe as dd

type Frame = dd.DataFrame | dd.Series


def with_columns_pruned(frames: list[Frame]) -> list[Frame]:
    """The same frames, which together read only the columns that one of them needs.

    They are simplified as the inputs of one expression, so that they go on sharing their work. Dask's full optimisation
    would also merge partitions, and differently for each.
    """
    first, *others = frames
    together = first.map_partitions(_unused, *others, meta=first._meta, align_dataframes=False)
    simplified = together.simplify()
    added_steps = _count_steps(simplified) - _count_steps(together)
    if added_steps:
        # Dask has given one frame its own copy of a step. A file would be read twice, and two copies of a shuffle
        # may order their rows differently, which would give rows the wrong labels.
        return frames
    expressions = simplified.expr.dependencies()
    return [type(frame)(expression) for frame, expression in zip(frames, expressions, strict=True)]


def _count_steps(frame: Frame) -> Counter[str]:
    """How many steps of each kind make the frame, apart from those that only select columns."""
    kinds = (type(step).__name__ for step in frame.expr.walk())
    return Counter(kind for kind in kinds if kind != "Projection")


def _unused(*partitions: object) -> None:
    """The function of an expression that is never computed."""
