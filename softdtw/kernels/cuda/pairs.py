"""One pair of a batch: its place in each input, its lengths, its band and its penalties."""

from types import FunctionType
from typing import Any, NamedTuple

import triton
import triton.language as tl

from softdtw.kernels import band
from softdtw.kernels.cuda.arguments import Inputs, Numbers, Shape
from softdtw.kernels.cuda.totals import far

X, Y, PENALTIES, X_LENGTHS, Y_LENGTHS, RADII, D_X, D_Y, D_PENALTIES, D_BIAS = map(
    tl.constexpr, range(len(Inputs._fields))
)
# The definition that the CPU uses too, with a `min` and `max` that work on every lane.
_SCOPE = {"__name__": band.__name__, "min": tl.minimum, "max": tl.maximum}
band_columns = triton.jit(FunctionType(band.band_columns.__code__, _SCOPE))


class Pair(NamedTuple):
    index: Any
    """Its number in the batch, as int64."""
    place: Any
    """`(p, q)`."""
    n: Any
    m: Any
    radius: Any


@triton.jit
def given(pointer: tl.tensor) -> tl.tensor:
    return pointer.to(tl.int64) != 0


@triton.jit
def item_of(shape: Shape, place: tl.tuple, INPUT: tl.constexpr) -> tl.tensor:
    """Which item of an input belongs to the pair in this place, as the input broadcasts."""
    p, q = place
    item = tl.where(shape.varies & (1 << 2 * INPUT) != 0, p, 0)
    return tl.where(shape.varies & (2 << 2 * INPUT) != 0, item * shape.q + q, item)


@triton.jit
def option(
    inputs: Inputs, shape: Shape, place: tl.tuple, INPUT: tl.constexpr, default: tl.tensor
) -> tl.tensor:
    """A pair's own length or radius."""
    return tl.load(inputs[INPUT] + item_of(shape, place, INPUT), given(inputs[INPUT]), default)


@triton.jit
def open_pair(
    inputs: Inputs, numbers: Numbers, shape: Shape, index: tl.tensor, CHECKS: tl.constexpr
) -> Pair:
    """One pair, or one in each lane. Every kernel clamps its options, and one `CHECKS` them."""
    p = index // shape.q
    place = p, index - p * shape.q
    n = option(inputs, shape, place, X_LENGTHS, shape.n)
    m = option(inputs, shape, place, Y_LENGTHS, shape.m)
    radius = option(inputs, shape, place, RADII, numbers.radius)
    if CHECKS:
        tl.device_assert((n >= 1) & (n <= shape.n), "x_lengths must be from 1 to the padded length")
        tl.device_assert((m >= 1) & (m <= shape.m), "y_lengths must be from 1 to the padded length")
        tl.device_assert((radius >= 0) | (numbers.radius < 0), "band must be at least 0")
    n = tl.minimum(tl.maximum(n, 1), shape.n).to(tl.int32)
    m = tl.minimum(tl.maximum(m, 1), shape.m).to(tl.int32)
    return Pair(index, place, n, m, tl.maximum(radius, 0))


@triton.jit
def kept_columns(numbers: Numbers, pair: Pair, rows: tl.tensor) -> tl.tuple:
    """`(start, stop)` of one row or many; `(0, 0)` where the pair has no such row."""
    real = (rows >= 0) & (rows < pair.n)
    start, stop = rows * 0, rows * 0 + pair.m
    if numbers.radius >= 0:
        row, n, m = tl.where(real, rows, 0).to(tl.int64), pair.n.to(tl.int64), pair.m.to(tl.int64)
        columns = band_columns(row, n, m, pair.radius, numbers.slope[0], numbers.slope[1])
        start, stop = columns[0].to(tl.int32), columns[1].to(tl.int32)
    return tl.where(real, start, 0), tl.where(real, stop, 0)


@triton.jit
def own_penalties(inputs: Inputs, shape: Shape, pair: Pair, INPUT: tl.constexpr) -> tl.tuple:
    """The pair's three penalties, or their tangents; 0 where they are not given."""
    first = inputs[INPUT] + 3 * item_of(shape, pair.place, INPUT)
    return [tl.load(first + s, given(inputs[INPUT]), 0.0) for s in (0, 1, 2)]


@triton.jit
def penalties_of(inputs: Inputs, numbers: Numbers, shape: Shape, pair: Pair) -> tl.tuple:
    own = own_penalties(inputs, shape, pair, PENALTIES)
    return [tl.minimum(numbers.penalties[s] + own[s], far(own[0].dtype)) for s in (0, 1, 2)]
