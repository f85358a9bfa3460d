"""The exponential and logarithm of vectors, to the precision of their dtype."""

import math

from .jit import step
from .simd import Lanes, floor, maximum, polynomial, power_of_two

# Lower exponents give this one's value. It is negligible beside 1, and its products are not yet denormal,
# which would be slow. In float64 it stays negligible even times a feature of 1e100.
_lowest_exponent = polynomial([-50.0], [-300.0])

_LN2 = math.log(2)
_LN2_HEAD = 0.693359375  # so few bits that whole multiples are exact
_LN2_TAIL = -2.1219444005469057e-4


def _exp_series(degree: int) -> list[float]:
    return [1 / math.factorial(k) for k in range(degree, -1, -1)]


def _atanh_series(degree: int) -> list[float]:
    """The series of atanh(x) / x, in powers of x squared."""
    return [1 / (2 * k + 1) for k in range(degree, -1, -1)]


_exp_near_zero = polynomial(single=_exp_series(6), double=_exp_series(12))
_atanh_over_x = polynomial(single=_atanh_series(6), double=_atanh_series(16))


@step
def exp(x: Lanes) -> Lanes:
    """exp(x) for x <= 0, as exp(x - n log 2) * 2 ** n with the nearest whole n."""
    x = maximum(x, _lowest_exponent(x))
    twos = floor(x * (1 / _LN2) + 0.5)
    return _exp_near_zero(x - twos * _LN2_HEAD - twos * _LN2_TAIL) * power_of_two(twos)


@step
def log1p(x: Lanes) -> Lanes:
    """log(1 + x) for 0 <= x <= 1, as 2 atanh(x / (x + 2))."""
    ratio = x / (x + 2.0)
    # The 1e-30 keeps the square of a tiny ratio from being denormal.
    return 2.0 * ratio * _atanh_over_x(ratio * ratio + 1e-30)
