"""`class_weight`, and the classes that are left with weight."""

from collections.abc import Mapping

import numpy as np

from ..dataset.class_statistics import ClassStatistics
from ..dataset.labels import Label, as_labels
from ..dataset.statistics import InputStatistics

type ClassWeight = Mapping[Label, float] | str | None


def require_two_classes(statistics: InputStatistics, by_class: ClassStatistics) -> None:
    present = statistics.classes[by_class.present]
    if len(present) < 2 and not statistics.multilabel:
        found = f"only one class, {present.tolist()[0]!r}, has" if len(present) else "no class has"
        raise ValueError(f"Fitting needs at least 2 classes, but {found} rows with weight. Add rows of another class.")


def class_factors(class_weight: ClassWeight, statistics: InputStatistics, by_class: ClassStatistics) -> np.ndarray:
    """What the sample weights of each class's rows are multiplied by, given the weights that they have so far."""
    if class_weight is None:
        return np.ones(statistics.n_classes)
    if statistics.multilabel:
        raise ValueError("class_weight needs one class per row, but y has several labels. Pass sample_weight instead.")
    if isinstance(class_weight, str):
        so_far = by_class.class_weights
        balanced_weight = so_far.sum() / np.count_nonzero(so_far)
        return balanced_weight / np.where(so_far > 0, so_far, np.inf)
    labels = as_labels(statistics.classes)
    unknown = set(class_weight) - set(labels)
    # Extra keys alone are fine, since a fold may lack a class. Beside classes that are not named, they are a slip.
    if unknown and not set(labels) <= set(class_weight):
        raise ValueError(f"class_weight names {sorted(unknown, key=str)[:5]}, which y lacks. Use labels of y as keys.")
    factors = np.array([class_weight.get(label, 1) for label in labels], float)
    if not (np.isfinite(factors) & (factors >= 0)).all():
        raise ValueError("class_weight holds a negative or non-finite weight. Use zero to leave a class out.")
    return factors
