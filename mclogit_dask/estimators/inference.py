"""The summary of a multinomial logit that is a step of a pipeline."""

import pandas as pd
from sklearn.base import BaseEstimator

from ..preprocessing import TableEncoder
from .softmax import SoftmaxClassifier
from .wrappers import unwrapped


def pipeline_summary(pipeline: BaseEstimator) -> pd.DataFrame:
    """Give `SoftmaxClassifier.summary` for the classifier inside a pipeline, with the terms named.

    Parameters
    ----------
    pipeline : fitted pipeline, search or calibrated model
        It must hold a `SoftmaxClassifier(C=numpy.inf)`. Behind a `TableEncoder` alone, terms are in the table's own
        units. Behind other transformers they are in the units that those give.

    Returns
    -------
    DataFrame
        As `SoftmaxClassifier.summary` gives it.

    Examples
    --------
    >>> import numpy as np, pandas as pd
    >>> from sklearn.pipeline import make_pipeline
    >>> from mclogit_dask import SoftmaxClassifier, TableEncoder
    >>> table = pd.DataFrame({"age": range(20, 80), "city": ["Lima", "Oslo"] * 30})
    >>> model = make_pipeline(TableEncoder(), SoftmaxClassifier(C=np.inf)).fit(table, ["bus", "car", "car"] * 20)
    >>> pipeline_summary(model)["term"].tolist()
    ['age', 'city=Oslo', 'intercept']
    """
    parts = unwrapped(pipeline)
    if not isinstance(parts.classifier, SoftmaxClassifier):
        raise ValueError(
            f"A {type(parts.classifier).__name__} has no standard errors. Fit a SoftmaxClassifier with C=numpy.inf."
        )
    match parts.transformers:
        case [TableEncoder() as encoder]:
            return parts.classifier.summary(encoder)
    return parts.classifier.summary(parts.transformed_names())
