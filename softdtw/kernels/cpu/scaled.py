"""The number format: `exp(-cost / γ)` held as `mantissa * 2**-exponent`.

The exponent is a whole number in a float, and infinite for 0. Adding such numbers
needs no logarithm, and their ratios stay accurate however large the summed cost grows.
"""

import math

import numpy as np

from softdtw.kernels.cpu.compiling import inlined
from softdtw.kernels.cpu.vectors import Vector, fma, full, is_double, reinterpret, rint, where

_TAYLOR = np.array([math.log(2) ** k / math.factorial(k) for k in range(14)])


@inlined
def _format(like: Vector) -> tuple[int, int]:
    """The float type's mantissa bits and exponent bias."""
    return (52, 1023) if is_double(like) else (23, 127)


@inlined
def negligible_bits(like: Vector) -> int:
    """A probability below `2**-this` counts as 0: far under rounding, far above slow denormals."""
    return 100 if is_double(like) else 40


@inlined
def from_bits(bits: Vector) -> tuple[Vector, Vector]:
    """The number `2**-bits`."""
    exponent = rint(bits)
    fraction = exponent - bits
    mantissa = full(bits, _TAYLOR[7])
    if is_double(bits):
        mantissa = full(bits, _TAYLOR[13])
        for k in range(12, 6, -1):
            mantissa = fma(mantissa, fraction, _TAYLOR[k])
    for k in range(6, -1, -1):
        mantissa = fma(mantissa, fraction, _TAYLOR[k])
    return mantissa, exponent


@inlined
def times(first: tuple[Vector, Vector], second: tuple[Vector, Vector]) -> tuple[Vector, Vector]:
    return first[0] * second[0], first[1] + second[1]


@inlined
def at_exponent(mantissa: Vector, exponent: Vector, least: Vector) -> Vector:
    """The number's mantissa if its exponent were `least`, which is not above its own."""
    digits, bias = _format(mantissa)
    gap = least - exponent
    # The sum leaves gap + bias in the lowest bits, and the shift makes that an exponent field.
    power = reinterpret(reinterpret(gap + ((1 << digits) + bias)) << digits)
    return mantissa * where(gap > -negligible_bits(gap), power, 0)


@inlined
def normalised(mantissa: Vector, exponent: Vector) -> tuple[Vector, Vector]:
    """The same number with its mantissa in [1, 2). Even NaN comes out as such a mantissa."""
    digits, bias = _format(mantissa)
    bits, whole = reinterpret(mantissa), full(mantissa, 1 << digits)
    field = reinterpret((bits >> digits) | reinterpret(whole)) - (whole + bias)
    return reinterpret(bits & ((1 << digits) - 1) | (bias << digits)), exponent - field
