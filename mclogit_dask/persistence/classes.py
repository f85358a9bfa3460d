"""The only classes that a model file can name, and what it keeps of them.

The names are part of the file format. When a class moves, change its address here and keep its name.

To store a new attribute, have `fit` set it under a name that ends in an underscore: `is_stored_attribute` takes all
of those. A new parameter or dataclass field is stored too, and needs a default. Older files will lack the
attribute, so if the code relies on it, add a step to `migrations.MIGRATIONS` that supplies it.
"""

import dataclasses
from numbers import Integral
from pkgutil import resolve_name

from sklearn.base import BaseEstimator

from .archive import ModelFileError
from .migrations import Description

# Addresses rather than classes, so that loading imports only what the file holds.
ADDRESSES = {
    "softmax": "mclogit_dask.estimators.softmax:SoftmaxClassifier",
    "ovr": "mclogit_dask.estimators.ovr:OvRClassifier",
    "hierarchical": "mclogit_dask.estimators.hierarchical:HierarchicalClassifier",
    "label_tree": "mclogit_dask.estimators.label_tree:LabelTreeClassifier",
    "calibrated": "mclogit_dask.model_selection.calibrated_classifier:CalibratedClassifier",
    "auto": "mclogit_dask.model_selection.auto:AutoClassifier",
    "regularization_path": "mclogit_dask.model_selection.path:RegularizationPathCV",
    "tree": "mclogit_dask.trees.structure:Tree",
    "forest": "mclogit_dask.trees.decisions:Forest",
    "fit_report": "mclogit_dask.estimators.report:FitReport",
    "moment": "mclogit_dask.training.monitor:Moment",
    "pipeline": "sklearn.pipeline:Pipeline",
    "model_pipeline": "mclogit_dask.estimators.pipeline:ModelPipeline",
    "table_encoder": "mclogit_dask.preprocessing.table:TableEncoder",
    "numeric_part": "mclogit_dask.preprocessing.numeric:NumericPart",
    "term_part": "mclogit_dask.preprocessing.terms:TermPart",
    "tokeniser": "mclogit_dask.preprocessing.tokens:Tokeniser",
    "word_rules": "mclogit_dask.preprocessing.words:WordRules",
    "list_syntax": "mclogit_dask.preprocessing.lists:ListSyntax",
    "notation": "mclogit_dask.preprocessing.notation:Notation",
    "vector_part": "mclogit_dask.preprocessing.vectors:VectorPart",
}
NAMES = {address: name for name, address in ADDRESSES.items()}


def name_of(cls: type) -> str | None:
    """The class's name in a model file, or None if it cannot be stored."""
    return NAMES.get(f"{cls.__module__}:{cls.__qualname__}")


def class_described(description: Description) -> type:
    """A pipeline that the command wrote gains the methods of a `ModelPipeline`, whichever release that was."""
    is_the_commands = description["type"] == "pipeline" and "command_" in description["attributes"]
    return class_named("model_pipeline" if is_the_commands else description["type"])


def class_named(name: str) -> type:
    if name not in ADDRESSES:
        raise ModelFileError(
            f"it holds a {name!r:.60}, which this release does not know. If a newer release wrote it, "
            "upgrade mclogit-dask."
        )
    return resolve_name(ADDRESSES[name])


def is_stored_attribute(name: str) -> bool:
    """Whether a model file keeps the attribute of this name."""
    is_fitted_attribute = name.endswith("_") and not name.startswith("__")
    # set_output decides whether the next step of a pipeline sees the column names that it was fitted with.
    return is_fitted_attribute or name == "_sklearn_output_config"


def stored_arguments(obj: object) -> dict[str, object]:
    """The constructor's arguments that a model file keeps, for a dataclass or an estimator."""
    if dataclasses.is_dataclass(obj):
        return {field.name: getattr(obj, field.name) for field in dataclasses.fields(obj)}
    return _stored_parameters(obj)


def _stored_parameters(estimator: BaseEstimator) -> dict[str, object]:
    parameters = estimator.get_params(deep=False)
    if "steps" in parameters:  # a pipeline's other parameters are scikit-learn's to change
        return {"steps": parameters["steps"]}
    # A checkpoint's URL may hold a password, and a splitter is code.
    parameters.pop("checkpoint", None)
    if "cv" in parameters and not isinstance(parameters["cv"], Integral):
        del parameters["cv"]
    return parameters
