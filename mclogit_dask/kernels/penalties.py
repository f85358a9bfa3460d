"""Sweeps over whole matrices of coefficients, fused because with sparse rows each costs a good part of a pass.

Matrices are (features, classes) and C-contiguous. The penalty is the sum over features j of
ridge[j] / 2 * |coef[j]|_2^2 + lasso[j] * |coef[j]|_1. Sums per class are returned in float64.
"""

from typing import NamedTuple

import numpy as np

from .jit import kernel, step
from .matmul import dot
from .simd import Lanes, lanes, load, maximum, minimum, store, total, where, zeros

FEATURES_PER_SUM = 256  # float32 sums move to float64 after this many terms
FLAT_SLOPE = 1e-4  # as a share of the lasso: what rounding leaves of a slope that is zero


class Strengths(NamedTuple):
    """One value for each feature."""

    ridge: np.ndarray
    lasso: np.ndarray
    mean_squares: np.ndarray


@kernel
def penalty_values(coef: np.ndarray, ridge: np.ndarray, lasso: np.ndarray) -> np.ndarray:
    """Each class's penalty."""
    values = np.zeros(coef.shape[1])
    for j in range(len(coef)):
        for k in range(len(values)):
            size = np.float64(abs(coef[j, k]))
            values[k] += (ridge[j] / 2 * size + lasso[j]) * size
    return values


@step
def _centre(values: np.ndarray, first: int, last: int) -> float:
    """Remove the mean of a run of values, and return by how much their sum of squares falls."""
    sums = zero = zeros(values, 1)
    for at in range(first, last, lanes(zero)):
        sums += load(values, at, last - at, zero)
    mean = total(sums) / (last - first)
    for at in range(first, last, lanes(zero)):
        store(values, at, last - at, load(values, at, last - at, zero) - mean)
    return mean * mean * (last - first)


@step
def _centre_under_lasso(coef: np.ndarray, ridge: float, lasso: float) -> float:
    """Shift one feature's coefficients, from kink to kink, to their least penalty. Returns by how much it falls."""
    saved = 0.0
    for _ in range(len(coef) + 1):
        pull = 0.0  # the penalty's slope along a shift of all classes
        held = 0.0  # how much of that the coefficients at zero resist
        for value in coef:
            pull += ridge * value + lasso * np.sign(value)
            held += lasso * (value == 0)
        slope = abs(pull) - held
        if slope <= FLAT_SLOPE * lasso:
            break
        # Go to the minimum of this quadratic piece, or only until a coefficient reaches zero.
        shift = unhindered = slope / (ridge * len(coef))
        for value in coef:
            if value * pull > 0:
                shift = min(shift, abs(value))
        saved += shift * (slope - shift * ridge * len(coef) / 2)
        for k in range(len(coef)):
            coef[k] -= coef.dtype.type(shift * np.sign(pull))
        if shift == unhindered:
            break
    return saved


@kernel
def centre_softmaxes(coef: np.ndarray, ridge: np.ndarray, lasso: np.ndarray, bounds: np.ndarray) -> np.ndarray:
    """Shift each feature's coefficients to their least penalty, within each range `bounds[i]:bounds[i + 1]` of classes.

    A softmax's loss ignores such a shift. Returns by how much each range's penalty falls.
    """
    width = coef.shape[1]
    saved = np.zeros(len(bounds) - 1)
    for j in range(len(coef)):
        for i in range(len(saved)):
            first = j * width + bounds[i]
            length = bounds[i + 1] - bounds[i]
            if lasso[j] == 0:
                saved[i] += ridge[j] / 2 * _centre(coef, first, first + length)
            elif dot(coef, first, coef, first, length):
                saved[i] += _centre_under_lasso(coef[j, bounds[i] : bounds[i + 1]], ridge[j], lasso[j])
    return saved


@kernel
def steepest_descent(
    coef: np.ndarray, gradient: np.ndarray, ridge: np.ndarray, lasso: np.ndarray, out: np.ndarray, bounds: np.ndarray
) -> None:
    """Minus the gradient of loss and penalty; at a zero coefficient, the part of it that the lasso cannot hold.

    It is centred within each softmax `bounds[i]:bounds[i + 1]`, or rounding would step along that flat direction.
    """
    width = coef.shape[1]
    zero = zeros(coef, 1)
    for j in range(len(coef)):
        for at in range(j * width, (j + 1) * width, lanes(zero)):
            count = (j + 1) * width - at
            value = load(coef, at, count, zero)
            pull = zero - load(gradient, at, count, zero) - value * ridge[j]
            if lasso[j] > 0:
                held = minimum(maximum(pull, -lasso[j]), lasso[j])
                pull -= where(value > 0, lasso[j], where(value < 0, -lasso[j], held))
            store(out, at, count, pull)
        if lasso[j] == 0:
            for i in range(len(bounds) - 1):
                _centre(out, j * width + bounds[i], j * width + bounds[i + 1])


@kernel
def diagonal_step(descent: np.ndarray, ridge: np.ndarray, mean_squares: np.ndarray, damping: np.ndarray) -> None:
    """Overwrite `descent` with the Newton step of coefficients that the loss gives no curvature."""
    for j in range(len(descent)):
        for k in range(descent.shape[1]):
            descent[j, k] /= ridge[j] + mean_squares[j] * damping[k]


@step
def _per_feature(values: np.ndarray, j: int, down_the_features: bool, zero: Lanes) -> Lanes:
    """The values from feature j on, one in each lane, or else feature j's in all lanes."""
    return load(values, j, len(values) - j, zero) if down_the_features else zero + values[j]


@kernel
def take_step(
    coef: np.ndarray, gradient: np.ndarray, direction: np.ndarray, strengths: Strengths, step_sizes: np.ndarray
) -> np.ndarray:
    """Overwrite `direction` with coef + step size * direction.

    Returns (3, classes): the objective's slope along that step, the step's squared length, and the new penalty.
    """
    width = coef.shape[1]
    zero = zeros(coef, 1)
    n_lanes = lanes(zero)
    padded = (width + n_lanes - 1) // n_lanes * n_lanes
    sums = np.zeros((3, width))
    partial_sums = np.zeros((3, padded), coef.dtype)
    # A single class runs down the features instead, so that no lane is empty.
    single = width == 1
    stride = n_lanes if single else 1
    for j in range(0, len(coef), stride):
        l2 = _per_feature(strengths.ridge, j, single, zero)
        l1 = _per_feature(strengths.lasso, j, single, zero)
        mean_square = _per_feature(strengths.mean_squares, j, single, zero)
        for k in range(0, width, n_lanes):
            at = j * width + k
            count = len(coef) - j if single else width - k
            step_size = zero + step_sizes[0] if single else load(step_sizes, k, count, zero)
            old = load(coef, at, count, zero)
            new = old + load(direction, at, count, zero) * step_size
            store(direction, at, count, new)
            move = new - old
            size = maximum(new, zero - new)
            old_size = maximum(old, zero - old)
            slope = (load(gradient, at, count, zero) + old * l2) * move + (size - old_size) * l1
            penalty = new * new * l2 * 0.5 + size * l1
            for row, term in enumerate((slope, move * move * mean_square, penalty)):
                place = row * padded + k
                store(partial_sums, place, n_lanes, load(partial_sums, place, n_lanes, zero) + term)
        if j % FEATURES_PER_SUM == 0 or j + stride >= len(coef):
            for row in range(3):
                for k in range(padded):
                    # Lanes beyond the last class are zero, or else belong to the single class.
                    sums[row, min(k, width - 1)] += partial_sums[row, k]
                    partial_sums[row, k] = 0
    return sums


@kernel
def arrival_slopes(
    old: np.ndarray, new: np.ndarray, gradient: np.ndarray, ridge: np.ndarray, lasso: np.ndarray
) -> np.ndarray:
    """The objective's slope along the step from `old` to `new`, at its end, where the loss has this gradient."""
    slopes = np.zeros(old.shape[1])
    for j in range(len(old)):
        for k in range(old.shape[1]):
            smooth = (gradient[j, k] + ridge[j] * new[j, k]) * (new[j, k] - old[j, k])
            slopes[k] += smooth + lasso[j] * (abs(new[j, k]) - abs(old[j, k]))
    return slopes


@step
def _proximal_gain(value: float, slope: float, curvature: float, lasso: float) -> float:
    """The most by which a move m lowers slope * m + curvature / 2 * m**2 + lasso * |value + m|."""
    # The slope away from zero, and how much of it a move to zero would use up.
    outward = slope * np.sign(value) + lasso if value else lasso - abs(slope)
    to_zero = curvature * abs(value)
    if outward < to_zero:
        return outward * outward / (2 * curvature)
    gain = (outward - to_zero / 2) * abs(value)
    beyond_zero = outward - to_zero - 2 * lasso
    return gain + beyond_zero * beyond_zero / (2 * curvature) if beyond_zero > 0 else gain


@kernel
def conjugate_gaps(
    coef: np.ndarray,
    gradient: np.ndarray,
    strengths: Strengths,
    floor_rows: np.ndarray,
    floors: np.ndarray,
    scales: np.ndarray,
) -> np.ndarray:
    """penalty(coef) + conjugate(-v) + coef . v for each class, where v = scales * gradient.

    Where `floor_rows[j]` is not negative, that row of `floors` adds to feature j's curvature.
    """
    ridge = strengths.ridge
    lasso = strengths.lasso
    gaps = np.zeros(coef.shape[1])
    for j in range(len(coef)):
        if lasso[j] == 0 and floor_rows[j] < 0:  # the usual case, in a form that vectorises
            half_inverse = 0.5 / ridge[j]
            for k in range(len(gaps)):
                slope = scales[k] * gradient[j, k] + ridge[j] * coef[j, k]
                gaps[k] += slope * slope * half_inverse
            continue
        for k in range(len(gaps)):
            slope = scales[k] * gradient[j, k] + ridge[j] * coef[j, k]
            floor = floors[floor_rows[j], k] if floor_rows[j] >= 0 else 0.0
            gaps[k] += _proximal_gain(np.float64(coef[j, k]), slope, ridge[j] + floor, np.float64(lasso[j]))
    return gaps


@kernel
def largest_lasso_ratios(
    coef: np.ndarray, gradient: np.ndarray, ridge: np.ndarray, lasso: np.ndarray, floor_rows: np.ndarray
) -> np.ndarray:
    """Each class's largest |gradient + ridge * coef| / lasso over the features without a floor, but at least 1."""
    ratios = np.ones(coef.shape[1])
    for j in range(len(coef)):
        if floor_rows[j] < 0:
            inverse = 1 / np.float64(lasso[j])
            for k in range(len(ratios)):
                ratios[k] = max(ratios[k], abs(gradient[j, k] + ridge[j] * coef[j, k]) * inverse)
    return ratios
