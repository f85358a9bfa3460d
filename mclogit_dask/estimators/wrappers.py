"""Looking inside pipelines, searches and calibrated models."""

from typing import NamedTuple

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.pipeline import Pipeline


class Unwrapped(NamedTuple):
    transformers: list[BaseEstimator]  # In the order in which rows pass through them.
    classifier: BaseEstimator

    def transformed_names(self) -> np.ndarray | None:
        """What the transformers call the classifier's features, if there are any and they can tell."""
        names = None
        for transformer in self.transformers:
            try:
                names = transformer.get_feature_names_out(names)
            except AttributeError:  # A nested pipeline has the method even if one of its steps does not.
                return None
        return names


def unwrapped(model: BaseEstimator) -> Unwrapped:
    """The classifier that holds a model's coefficients, and the steps in front of it."""
    if isinstance(model, Pipeline):
        *steps, last = (step for _, step in model.steps)
        inner = unwrapped(last)
        transformers = [step for step in steps if step not in (None, "passthrough")]
        return Unwrapped(transformers + inner.transformers, inner.classifier)
    for attribute in ("best_estimator_", "model"):  # Of a search, and of a calibrated model.
        if isinstance(getattr(model, attribute, None), BaseEstimator):
            return unwrapped(getattr(model, attribute))
    return Unwrapped([], model)


def feature_names(classifier: BaseEstimator) -> np.ndarray:
    """The names that the classifier was fitted with, or else x0, x1 and so on."""
    if hasattr(classifier, "feature_names_in_"):
        return classifier.feature_names_in_
    return np.array([f"x{j}" for j in range(classifier.n_features_in_)], object)
