"""Noticing that y holds identifiers rather than classes, before a long fit is spent on them."""

import warnings

import numpy as np

from .statistics import InputStatistics

# scikit-learn draws the same two lines for its warning about labels that look like a regression's.
MOST_ROWS_UNCHECKED = 20
MOST_CLASSES_PER_ROW = 0.5


def warn_of_identifiers(statistics: InputStatistics) -> None:
    """Warn if the classes have fewer than two rows on average."""
    if statistics.multilabel or statistics.count <= MOST_ROWS_UNCHECKED:
        return
    n_classes = np.count_nonzero(statistics.class_counts)
    if n_classes > MOST_CLASSES_PER_ROW * statistics.count:
        n_single = np.count_nonzero(statistics.class_counts == 1)
        warnings.warn(
            f"The labels name {n_classes:,} classes in {statistics.count:,} rows, and {n_single:,} of those classes have "
            "only one row. They look like identifiers or measurements: check that you gave the right column as the "
            "label.",
            stacklevel=4,
        )
