"""A scikit-learn pipeline that passes on what this package's classifiers can do beyond scikit-learn's methods."""

import copy
from collections.abc import Callable
from typing import Any

import pandas as pd
from sklearn.pipeline import Pipeline
from sklearn.utils.metaestimators import available_if

from .inference import pipeline_summary
from .prediction import Saveable


def _last_step_has(name: str) -> Callable[[ModelPipeline], bool]:
    # The step's own AttributeError becomes the cause of the pipeline's, and may say how to get the method.
    return lambda pipeline: getattr(pipeline[-1], name) is not None


def _method_of_last_step(name: str) -> Callable[..., Any]:
    def method(self: ModelPipeline, X: Any, *arguments: Any, **options: Any) -> Any:
        features = self[:-1].transform(X) if len(self) > 1 else X
        return getattr(self[-1], name)(features, *arguments, **options)

    method.__name__ = name
    method.__doc__ = f"Transform X, and call the last step's `{name}`."
    return available_if(_last_step_has(name))(method)


def _attribute_of_last_step(name: str) -> property:
    return property(lambda self: getattr(self[-1], name), doc=f"The last step's `{name}`.")


class ModelPipeline(Saveable, Pipeline):
    """What `calibrate` gives for a pipeline, and `load` for the command's models.

    It has `predict_top_k`, `predict_node_proba`, `accepts`, `predict_set`, `describe_promises`, `summary` and the
    attributes of a calibration wherever its last step does. Those that take X take it as the first step does.

    Parameters
    ----------
    steps, transform_input, memory, verbose
        As in scikit-learn's `Pipeline`.

    Examples
    --------
    >>> import pandas as pd
    >>> from mclogit_dask import SoftmaxClassifier, TableEncoder
    >>> from mclogit_dask.estimators.pipeline import ModelPipeline
    >>> table = pd.DataFrame({"title": ["head nurse", "bus driver", "head chef"]})
    >>> model = ModelPipeline([("encoder", TableEncoder(text="title")), ("classifier", SoftmaxClassifier())])
    >>> labels, probabilities = model.fit(table, ["care", "road", "food"]).predict_top_k(table[:1], k=2)
    >>> labels.tolist()
    [['care', 'food']]
    """

    predict_top_k = _method_of_last_step("predict_top_k")
    predict_node_proba = _method_of_last_step("predict_node_proba")
    accepts = _method_of_last_step("accepts")
    predict_set = _method_of_last_step("predict_set")

    describe_promises = _attribute_of_last_step("describe_promises")
    nodes_ = _attribute_of_last_step("nodes_")
    temperature_ = _attribute_of_last_step("temperature_")
    threshold_ = _attribute_of_last_step("threshold_")
    accepted_share_ = _attribute_of_last_step("accepted_share_")
    set_threshold_ = _attribute_of_last_step("set_threshold_")
    mean_set_size_ = _attribute_of_last_step("mean_set_size_")
    label_threshold_ = _attribute_of_last_step("label_threshold_")
    shortfalls_ = _attribute_of_last_step("shortfalls_")
    exact_ = _attribute_of_last_step("exact_")

    def summary(self) -> pd.DataFrame:
        """Give the named terms of a `SoftmaxClassifier(C=numpy.inf)`, with their tests and odds ratios.

        Returns
        -------
        DataFrame
            As `SoftmaxClassifier.summary` gives it. Behind a `TableEncoder`, terms are in the table's own units.
        """
        return pipeline_summary(self)

    @staticmethod
    def of(pipeline: Pipeline) -> Pipeline:
        """A shallow copy with these methods. Another subclass stays what it is, since its steps may rely on that."""
        if type(pipeline) is not Pipeline:
            return copy.copy(pipeline)
        extended = ModelPipeline(pipeline.steps)
        extended.__dict__.update(vars(pipeline))
        return extended
