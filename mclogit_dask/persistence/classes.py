"""The only classes that a model file can name, and what it keeps of them.

The names are part of the file format. When a class moves, change its address here and keep its name.
"""

from numbers import Integral
from pkgutil import resolve_name
from typing import Any

from .archive import ModelFileError

# Addresses rather than classes, so that loading imports only what the file holds.
ADDRESSES = {
    "softmax": "mclogit_dask.estimators.softmax:SoftmaxClassifier",
    "ovr": "mclogit_dask.estimators.ovr:OvRClassifier",
    "hierarchical": "mclogit_dask.estimators.hierarchical:HierarchicalClassifier",
    "calibrated": "mclogit_dask.model_selection.calibration:CalibratedClassifier",
    "regularization_path": "mclogit_dask.model_selection.path:RegularizationPathCV",
    "tree": "mclogit_dask.trees.structure:Tree",
    "fit_report": "mclogit_dask.estimators.report:FitReport",
    "moment": "mclogit_dask.training.monitor:Moment",
    "pipeline": "sklearn.pipeline:Pipeline",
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
    return NAMES.get(f"{cls.__module__}:{cls.__qualname__}")


def class_named(name: str) -> type:
    if name not in ADDRESSES:
        raise ModelFileError(
            f"it holds a {name!r:.60}, which this release does not know. If a newer release wrote it, "
            "upgrade mclogit-dask."
        )
    return resolve_name(ADDRESSES[name])


def stored_parameters(estimator: Any) -> dict[str, Any]:
    parameters = estimator.get_params(deep=False)
    if "steps" in parameters:  # a pipeline's other parameters are scikit-learn's to change
        return {"steps": parameters["steps"]}
    # A checkpoint's URL may hold a password, and a splitter is code.
    parameters.pop("checkpoint", None)
    if not isinstance(parameters.get("cv", 0), Integral):
        del parameters["cv"]
    return parameters
