"""Where a softmax fit stands, in a form from which any route can go on."""

from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp

from ..execution.checkpoints import Arrays
from ..execution.memory import Measured
from .class_shard import Coefficients


@dataclass
class SavedState(Measured):
    """In the user's coordinates, since the basis of the next run may differ by rounding."""

    model: Coefficients
    damping: np.ndarray | None = None  # Of the classes that are solved for. A warm start has none.
    iteration: int = 0

    def to_arrays(self) -> Arrays:
        """As a checkpoint keeps it."""
        coef, intercept = self.model
        arrays = {"intercept": intercept, "damping": self.damping, "iteration": self.iteration}
        if isinstance(coef, np.ndarray):
            return arrays | {"coef": coef}
        return arrays | {"coef": coef.data, "indices": coef.indices, "indptr": coef.indptr, "shape": coef.shape}

    @staticmethod
    def from_arrays(arrays: Arrays) -> SavedState:
        coef = arrays["coef"]
        if "indptr" in arrays:
            coef = sp.csr_array((coef, arrays["indices"], arrays["indptr"]), shape=tuple(arrays["shape"]))
        return SavedState(Coefficients(coef, arrays["intercept"]), arrays["damping"], int(arrays["iteration"]))
