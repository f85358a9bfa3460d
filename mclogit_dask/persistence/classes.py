"""The only classes that a model file can name.

The names are part of the file format. When a class moves, change its address here and keep its name.
"""

from pkgutil import resolve_name

from mclogit_dask.persistence.archive import ModelFileError

# Addresses rather than classes, so that loading imports only what the file holds.
ADDRESSES = {
    "softmax": "mclogit_dask.estimators.softmax:SoftmaxClassifier",
    "ovr": "mclogit_dask.estimators.ovr:OvRClassifier",
    "hierarchical": "mclogit_dask.estimators.hierarchical:HierarchicalClassifier",
    "tree": "mclogit_dask.strategies.taxonomy:Tree",
    "fit_report": "mclogit_dask.estimators.base:FitReport",
    "moment": "mclogit_dask.strategies.outcome:Moment",
    "pipeline": "sklearn.pipeline:Pipeline",
    "table_encoder": "mclogit_dask.estimators.encoder.table:TableEncoder",
    "numeric_part": "mclogit_dask.estimators.encoder.numeric:NumericPart",
    "term_part": "mclogit_dask.estimators.encoder.terms:TermPart",
    "tokeniser": "mclogit_dask.estimators.encoder.tokens:Tokeniser",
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
