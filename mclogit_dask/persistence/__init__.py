"""Any model to and from the model file.

- `archive` is the file.
- `values` turns objects into JSON and arrays, and back.
- `classes` says which classes are stored, and which of their parameters and attributes.
- `migrations` brings older files up to date.
- `checks` makes sure that what was built is safe.
"""

import os

from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from . import archive
from .archive import ModelFileError
from .values import Reader, Writer

__all__ = ["ModelFileError", "load", "save"]


def save(obj: BaseEstimator, path: str | os.PathLike[str]) -> None:
    """Write a fitted model to a model file.

    Parameters
    ----------
    obj : estimator
        A fitted model of this package, a `TableEncoder`, or a scikit-learn `Pipeline` of them. A `checkpoint`
        setting is not stored, nor is a `cv` that is not a number.
    path : str or path-like
        A file name or an fsspec URL. A file already there is replaced only once the new one is complete.

    Returns
    -------
    None

    Raises
    ------
    NotFittedError
        If `obj` has not been fitted.
    TypeError
        If `obj` holds something that a model file cannot, such as another library's estimator.

    See Also
    --------
    load : Read the file.

    Examples
    --------
    >>> import pandas as pd
    >>> from mclogit_dask import TableEncoder, load, save
    >>> encoder = TableEncoder().fit(pd.DataFrame({"age": [30, 50], "city": ["Lima", "Oslo"]}))
    >>> save(encoder, "people.model")
    >>> load("people.model").kinds_
    {'age': 'numeric', 'city': 'categorical'}
    """
    check_is_fitted(obj)
    writer = Writer()
    description = writer.describe(obj)
    archive.write(path, description, writer.arrays)


def load(path: str | os.PathLike[str]) -> BaseEstimator:
    """Read a model file. Nothing in the file is run as code.

    Parameters
    ----------
    path : str or path-like
        The name or fsspec URL of a file that `save` or `mclogit-dask fit` wrote, in this release or an earlier one.

    Returns
    -------
    estimator
        The fitted model, encoder or pipeline that was saved.

    Raises
    ------
    ModelFileError
        If the file is damaged, is no model file, or has the format of a later release. This is a `ValueError`.
    FileNotFoundError
        If there is no such file.

    See Also
    --------
    save : Write the file.

    Examples
    --------
    >>> from mclogit_dask import SoftmaxClassifier, load, make_classes, save
    >>> X, y = make_classes(300, 5, 3)
    >>> save(SoftmaxClassifier().fit(X, y), "classes.model")
    >>> load("classes.model").predict_proba(X).shape
    (300, 3)
    """
    with archive.reading(path) as contents:
        obj = Reader(contents.arrays).build(contents.description)
        check_is_fitted(obj)
    return obj
