"""What softmax and one-vs-rest share: one row of coefficients per class."""

from typing import Any, Self

import numpy as np
import scipy.sparse as sp

from ..dataset.sparse_input import checked_csr
from .base import LinearClassifier


class FlatClassifier(LinearClassifier):
    """One row of coefficients per class, or one row in all for two classes."""

    @classmethod
    def from_coefficients(cls, coef: Any, intercept: Any, classes: Any) -> Self:
        """Make a model from given coefficients, without a fit.

        Parameters
        ----------
        coef : array-like or sparse matrix, of shape (n_classes, n_features)
            Two classes may share one row, which is then the second's against the first.
        intercept : array-like of shape (n_classes,)
            One for each row of `coef`.
        classes : array-like of shape (n_classes,)
            Distinct labels, in the order of the rows.

        Returns
        -------
        A model that can predict and be saved.

        Examples
        --------
        >>> from mclogit_dask import SoftmaxClassifier
        >>> model = SoftmaxClassifier.from_coefficients([[1, 0], [0, 1], [0, 0]], [0, 0, 0], ["a", "b", "c"])
        >>> model.predict([[0.0, 2.0]]).tolist()
        ['b']
        """
        if sp.issparse(coef):
            coef = sp.csr_array(checked_csr(coef, "coef"), dtype=float)
        else:
            coef = np.array(coef, float, ndmin=2)
        intercept = np.array(intercept, float, ndmin=1)
        classes = np.asarray(classes)
        labels, order = np.unique(classes, return_index=True)
        n_rows = coef.shape[0]
        classes_fit = classes.shape == labels.shape and len(labels) == max(n_rows, 2)
        if not (coef.ndim == 2 and intercept.shape == (n_rows,) and classes_fit):
            raise ValueError(
                f"coef has shape {coef.shape}, intercept {intercept.shape} and classes {classes.shape}. Pass distinct "
                "classes, with one row of coef and one intercept each, or one in all for two classes."
            )
        if not np.isfinite(coef.sum() + intercept.sum()):
            raise ValueError("coef or intercept contains NaN or infinity. Pass finite weights.")
        if n_rows > 1:
            coef = coef[order]
            intercept = intercept[order]
        elif order[0] == 1:  # Sorting has swapped the two classes.
            coef = -coef
            intercept = -intercept

        model = cls()
        model.coef_ = coef if sp.issparse(coef) else np.asfortranarray(coef)
        model.intercept_ = intercept
        model.classes_ = labels
        model.class_prior_ = np.full(len(labels), 1 / len(labels))
        model.n_features_in_ = coef.shape[1]
        return model

    def _n_coef_rows(self) -> int:
        shares_one_row = len(self.classes_) == 2 and np.size(self.intercept_) == 1
        return 1 if shares_one_row else len(self.classes_)
