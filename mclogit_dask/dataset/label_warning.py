"""Noticing that y holds identifiers rather than classes, before a long fit is spent on them."""

import warnings

import numpy as np

from .statistics import InputStatistics

# scikit-learn draws the same two lines for its warning about labels that look like a regression's.
MOST_ROWS_UNCHECKED = 20
MOST_CLASSES_PER_ROW = 0.5


def warn_of_identifiers(statistics: InputStatistics) -> None:
    """Warn if the classes have fewer than two rows on average."""
    n_rows = statistics.by_class.count
    class_counts = statistics.by_class.class_counts
    if statistics.multilabel or n_rows <= MOST_ROWS_UNCHECKED:
        return
    n_classes = np.count_nonzero(class_counts)
    if n_classes > MOST_CLASSES_PER_ROW * n_rows:
        n_single = np.count_nonzero(class_counts == 1)
        warnings.warn(
            f"The labels name {n_classes:,} classes in {n_rows:,} rows, and {n_single:,} of those classes have "
            "only one row. They look like identifiers or measurements: check that you gave the right column as the "
            "label.",
            stacklevel=4,
        )
