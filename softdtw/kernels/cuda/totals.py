"""Totals R with twice the precision of float32, in float32 instructions.

The transition probabilities depend on differences between totals, which a sum in float32 would
lose as a pair grows long or γ small. Most cards run float64 at 1/64 of their float32 rate. So for
float32 input a total is a tuple `(high, low)` that stands for the sum of its parts. For float64
input it is `(high,)`. Either fits in a 64-bit word.

Totals stay finite, since the rounding error of an infinite sum is NaN: `far` stands for +inf.
"""

import triton
import triton.language as tl


@triton.constexpr_function
def far(dtype: tl.dtype) -> float:
    """A sixteenth of the largest number, so that a few can be added."""
    return 2.0**124 if dtype.is_fp32() else 2.0**1020


@triton.jit
def as_total(number: tl.tensor) -> tl.tuple:
    return (number, tl.zeros_like(number)) if number.dtype.is_fp32() else (number,)


@triton.jit
def plus(total: tl.tuple, number: tl.tensor) -> tl.tuple:
    """The sum, whose rounding error goes into the low part (Knuth's two-sum)."""
    high = total[0] + number
    if len(total) == 2:
        added = high - total[0]
        result = high, total[1] + ((total[0] - (high - added)) + (number - added))
    else:
        result = (high,)
    return result


@triton.jit
def plus_small(total: tl.tuple, number: tl.tensor) -> tl.tuple:
    """The sum with a number that needs no more precision than its own."""
    return (total[0], total[1] + number) if len(total) == 2 else (total[0] + number,)


@triton.jit
def normalised(total: tl.tuple) -> tl.tuple:
    """The same total, with as much as can be in its high part."""
    if len(total) == 2:
        high = total[0] + total[1]
        total = high, total[1] - (high - total[0])
    return total


@triton.jit
def capped(total: tl.tuple) -> tl.tuple:
    high = tl.minimum(total[0], far(total[0].dtype))
    return (high, total[1]) if len(total) == 2 else (high,)


@triton.jit
def gap(total: tl.tuple, other: tl.tuple) -> tl.tensor:
    """`total - other`, as one number."""
    difference = total[0] - other[0]
    if len(total) == 2:
        difference += total[1] - other[1]
    return difference


@triton.jit
def either(condition: tl.tensor, total: tl.tuple, other: tl.tuple) -> tl.tuple:
    """`tl.where` for totals."""
    chosen = ()
    for part in tl.static_range(len(total)):
        chosen += (tl.where(condition, total[part], other[part]),)
    return chosen


@triton.jit
def is_finite(total: tl.tuple) -> tl.tensor:
    return total[0] < far(total[0].dtype) / 2


@triton.jit
def as_float64(total: tl.tuple) -> tl.tensor:
    number = total[0].to(tl.float64)
    if len(total) == 2:
        number += total[1].to(tl.float64)
    return tl.where(is_finite(total), number, float("inf"))


@triton.jit
def as_word(parts: tl.tuple) -> tl.tensor:
    """The bits of one float64, or of one or two float32 with the first on top."""
    if parts[0].dtype.is_fp64():
        word = parts[0].to(tl.int64, bitcast=True)
    else:
        word = parts[0].to(tl.int32, bitcast=True).to(tl.int64) << 32
        if len(parts) == 2:
            word |= parts[1].to(tl.uint32, bitcast=True).to(tl.int64)
    return word


@triton.jit
def as_message(parts: tl.tuple) -> tl.tensor:
    """A word that is never 0, which means that nothing has come yet. Zero travels as -0."""
    word = as_word(parts)
    return tl.where(word == 0, -(2**63), word)


@triton.jit
def from_word(word: tl.tensor, like: tl.tuple) -> tl.tuple:
    """The inverse of `as_word`, for parts of the type and number of `like`."""
    if like[0].dtype.is_fp64():
        parts = (word.to(tl.float64, bitcast=True),)
    else:
        parts = ((word >> 32).to(tl.int32).to(tl.float32, bitcast=True),)
        if len(like) == 2:
            parts += (word.to(tl.int32).to(tl.float32, bitcast=True),)
    return parts
