"""The losses of one row, as functions of its scores s. Each is weighted by the row's weight w.

A loss gives its value and gradient on tiles of scores. The gradient's entries are the residuals, and also the
variables of the dual problem. The duality gap moves a residual r by some change c, and needs the conjugate in the form

    loss(s) + conjugate(r + c) - (r + c) . s

which is zero at c = 0, and does not cancel as its three terms would.
"""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from ..kernels import losses as kernels
from .pairs import PairSample


@dataclass(frozen=True)
class Softmax:
    """w * (log(sum(exp(s))) - s[true class]). A pair's dual is w times its class's probability."""

    def value_and_gradient(
        self, scores: np.ndarray, truth: np.ndarray, sample_weight: np.ndarray, rivals: np.ndarray, losses: np.ndarray
    ) -> None:
        """Overwrite a tile of scores with residuals, and add each row's loss to that of its class."""
        kernels.softmax_loss(scores, truth, sample_weight, rivals, losses)

    def curvatures(self, pairs: PairSample) -> np.ndarray:
        return pairs.duals

    def limit(self, pairs: PairSample, changes: np.ndarray, share: float) -> np.ndarray:
        """Cut the changes back to this share of the way to the conjugate's edge. Returns which met it."""
        lowest = -share * pairs.duals
        clipped = changes < lowest
        if pairs.any(clipped):
            # A row's probabilities must still sum to one, so its increases shrink as well.
            np.maximum(changes, lowest, out=changes)
            increases = np.maximum(changes, 0)
            changes -= increases * pairs.row_ratios(changes, increases, clipped).clip(0, 1)
        return clipped

    def conjugate_gaps(self, pairs: PairSample, changes: np.ndarray) -> np.ndarray:
        return _relative_entropy(pairs.duals, changes)


class BinaryLoss:
    """A function of the error e, which is the score of a negative row and minus that of a positive one.

    A pair's dual is its residual, whose size is the loss's slope in e. That slope lies between 0 and `steepest` * w.
    """

    kind: ClassVar[int]
    steepest: ClassVar[float] = 1.0
    smoothing = 1.0  # only the plain hinge has any

    def options(self, curvature_floor: float) -> kernels.BinaryOptions:
        return kernels.BinaryOptions(self.kind, self.smoothing, curvature_floor)

    def value_and_gradient(
        self, errors: np.ndarray, sample_weight: np.ndarray, floor: float, losses: np.ndarray, curvatures: np.ndarray
    ) -> None:
        """Overwrite a tile of errors with slopes, add up each class's loss, and fill `curvatures`."""
        kernels.binary_loss(errors, sample_weight, self.options(floor), losses, curvatures)

    def curvatures(self, pairs: PairSample) -> np.ndarray:
        raise NotImplementedError

    def limit(self, pairs: PairSample, changes: np.ndarray, share: float) -> np.ndarray:
        """Cut the changes back to this share of the way to the conjugate's edge. Returns which met it."""
        slopes = abs(pairs.duals)
        signs = np.sign(pairs.duals)
        growth = changes * signs
        headroom = np.maximum(self.steepest * pairs.sample_weight - slopes, 0)
        limited = growth.clip(-share * slopes, share * headroom)
        np.multiply(limited, signs, out=changes)
        return limited != growth

    def conjugate_gaps(self, pairs: PairSample, changes: np.ndarray) -> np.ndarray:
        """This form is for a loss that is quadratic wherever it is curved."""
        return np.divide(changes**2, 2 * self.curvatures(pairs), out=np.zeros(len(changes)), where=changes != 0)


@dataclass(frozen=True)
class Logistic(BinaryLoss):
    """w * log(1 + exp(e))"""

    kind = kernels.LOGISTIC

    def curvatures(self, pairs: PairSample) -> np.ndarray:
        slopes = abs(pairs.duals)
        return slopes * np.maximum(1 - slopes / pairs.sample_weight, 0)

    def conjugate_gaps(self, pairs: PairSample, changes: np.ndarray) -> np.ndarray:
        slopes = abs(pairs.duals)
        growth = changes * np.sign(pairs.duals)
        return _relative_entropy(slopes, growth) + _relative_entropy(pairs.sample_weight - slopes, -growth)


@dataclass(frozen=True)
class SquaredHinge(BinaryLoss):
    """w * max(1 + e, 0)^2"""

    kind = kernels.SQUARED_HINGE
    steepest = np.inf

    def curvatures(self, pairs: PairSample) -> np.ndarray:
        return 2 * pairs.sample_weight * (pairs.duals != 0)


@dataclass(frozen=True)
class Hinge(BinaryLoss):
    """w * max(1 + e, 0), with the corner replaced by a parabola from e = -1 to e = `smoothing` - 1."""

    kind = kernels.SMOOTHED_HINGE
    smoothing: float = 1.0

    def curvatures(self, pairs: PairSample) -> np.ndarray:
        in_corner = (pairs.duals != 0) & (abs(pairs.duals) < pairs.sample_weight)
        return pairs.sample_weight * in_corner / self.smoothing


Loss = Softmax | BinaryLoss


def _relative_entropy(masses: np.ndarray, changes: np.ndarray) -> np.ndarray:
    """(m + c) * log(1 + c / m) - c, which is zero where there is no change."""
    ratios = np.divide(changes, masses, out=np.zeros(len(changes)), where=changes != 0)
    return (masses + changes) * np.log1p(ratios) - changes
