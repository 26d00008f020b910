"""The elementwise primitives as vector code, accurate to a few units in float32's last place."""

import math
import operator
from collections.abc import Callable, Sequence

import numpy as np
from numpy.polynomial import Chebyshev, Polynomial

from netloupe.nn.compiler.cpu.builder import Vector

_HALF_LN2 = math.log(2) / 2
_LN2_HIGH = 355 / 512  # few enough bits that n * _LN2_HIGH is exact
# Adding this leaves the nearest integer, plus float32's bias, in the low bits.
_ROUNDER = 1.5 * 2**23 + 127


def _fit(function: Callable[[float], float], degree: int, low: float, high: float) -> list[float]:
    fitted = Chebyshev.interpolate(np.vectorize(function), degree, (low, high))
    return [float(c) for c in fitted.convert(kind=Polynomial).coef]


_EXPM1 = _fit(lambda r: (math.expm1(r) - r) / r**2, 4, -_HALF_LN2 - 1e-3, _HALF_LN2 + 2e-3)
_TAIL = _fit(  # erfc(z) * exp(z^2) / 2 as a polynomial in t = 1 / (1 + z / 2)
    lambda t: math.erfc(2 / t - 2) * math.exp((2 / t - 2) ** 2) / 2, 9, 0.3, 1
)


def _polynomial(x: Vector, coefficients: Sequence[float]) -> Vector:
    result = x.f.constant(coefficients[-1])
    for coefficient in reversed(coefficients[:-1]):
        result = result * x + coefficient
    return result


def _clamp(x: Vector, low: float, high: float) -> Vector:
    """Clamp with ordered comparisons, so that NaN survives."""
    x = x.replace_if(x < low, low)
    return x.replace_if(x > high, high)


def _split_exp(x: Vector) -> tuple[Vector, Vector]:
    """Return 2^n and e^r - 1, where x = n ln 2 + r and x lies between -87 and 88."""
    rounded = x * (1 / math.log(2)) + _ROUNDER
    n = rounded - _ROUNDER
    r = x - n * _LN2_HIGH - n * (math.log(2) - _LN2_HIGH)
    return x.with_bits(rounded.bits() << 23), r + r * r * _polynomial(r, _EXPM1)


def exp(x: Vector) -> Vector:
    shift = x.f.constant(0).replace_if(x > 0, 1)  # 2^128 has no float32, though e^88.7 has one
    scale, rest = _split_exp(_clamp(x, -87, 89) - shift)
    result = (scale * rest + scale) * (shift * (math.e - 1) + 1)
    return result.replace_if(x < -87, 0)


def sigmoid(x: Vector) -> Vector:
    scale, rest = _split_exp(_clamp(-x, -87, 88))
    return 1 / (scale * rest + (scale + 1))


def tanh(x: Vector) -> Vector:
    scale, rest = _split_exp(_clamp(x + x, -20, 20))
    expm1 = scale * rest + (scale - 1)  # keeps its relative accuracy near zero
    return expm1 / (expm1 + 2)


def log(x: Vector) -> Vector:
    exponent = (x.bits() - 0x3F3504F3) >> 23  # leaves a mantissa between 1/sqrt(2) and sqrt(2)
    mantissa = x.with_bits(x.bits() - (exponent << 23))
    s = (mantissa - 1) / (mantissa + 1)
    n = Vector(x.f, x.f.builder.sitofp(exponent.value, x.f.vector))
    result = n * math.log(2) + s * _polynomial(s * s, [2 / k for k in (1, 3, 5, 7, 9)])
    edge = x.f.constant(math.nan).replace_if(x >= 0, -math.inf).replace_if(x > 0, result)
    return edge.replace_if(x >= math.inf, math.inf)


def normal_cdf(x: Vector) -> Vector:
    z = x.call(f"fabs.v{x.f.lanes}f32") * math.sqrt(0.5)
    tail = exp(-(z * z)) * _polynomial(1 / (1 + z * 0.5), _TAIL)
    return tail.replace_if(x > 0, 1 - tail)


PRIMITIVES: dict[str, Callable[..., Vector]] = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "div": operator.truediv,
    "neg": operator.neg,
    "sqrt": lambda x: x.call(f"sqrt.v{x.f.lanes}f32"),
    "exp": exp,
    "log": log,
    "sigmoid": sigmoid,
    "tanh": tanh,
    "normal_cdf": normal_cdf,
    "if_at_most": lambda a, b, then, otherwise: otherwise.replace_if(a <= b, then),
}

REDUCERS: dict[str, tuple[float, Callable[[Vector, Vector], Vector]]] = {
    "sum": (0.0, operator.add),
    "peak": (-math.inf, lambda a, b: a.replace_if(b > a, b)),
}
"""Each reduction's neutral element, and how it combines two vectors."""
