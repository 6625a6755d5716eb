"""From series to a window's table of costs, a tile of 32 × 32 cells at a time.

    C[i, j] = Σ (x[i] - y[j])², its square root, or Σ |x[i] - y[j]|,    summed over the features

Costs come from differences, which makes them safe from an offset that both series share.
"""

from typing import Any, NamedTuple

import triton
import triton.language as tl

from softdtw.kernels import CostKind
from softdtw.kernels.cuda.arguments import Inputs, Layout, Numbers, Outputs, Shape, Variant, Window
from softdtw.kernels.cuda.cells import with_sign
from softdtw.kernels.cuda.pairs import D_X, D_Y, Pair, X, Y, given, item_of
from softdtw.kernels.cuda.strips import (
    CHUNK,
    LAG,
    LANES,
    anywhere,
    columns_between,
    open_strip,
    ticks_of,
)
from softdtw.kernels.cuda.tables import in_table, unstack

EUCLIDEAN, L1 = tl.constexpr(CostKind.EUCLIDEAN.value), tl.constexpr(CostKind.L1.value)
CLEARED_AT_ONCE = tl.constexpr(4 * LANES.value)


class Series(NamedTuple):
    """A pair's x or y, or a tangent of it. One that is not given has no steps."""

    address: Any
    length: Any
    features: Any


@triton.jit
def series_of(inputs: Inputs, shape: Shape, pair: Pair, INPUT: tl.constexpr) -> Series:
    OF_X: tl.constexpr = (INPUT == X) | (INPUT == D_X)
    steps = item_of(shape, pair.place, INPUT) * (shape.n if OF_X else shape.m)
    length = tl.where(given(inputs[INPUT]), pair.n if OF_X else pair.m, 0)
    return Series(inputs[INPUT] + steps * shape.features, length, shape.features)


@triton.jit
def load_points(series: Series, steps: tl.tensor, features: tl.tensor) -> tl.tensor:
    """Some features of some time steps; 0 where the series has none."""
    real = (steps >= 0) & (steps < series.length) & (features < series.features)
    return tl.load(series.address + steps.to(tl.int64) * series.features + features, real, 0.0)


@triton.jit
def signs(numbers: tl.tensor) -> tl.tensor:
    return tl.where(numbers == 0, 0.0, with_sign(tl.full(numbers.shape, 1, numbers.dtype), numbers))


@triton.jit
def reciprocal(distances: tl.tensor) -> tl.tensor:
    """0 at the kink of the Euclidean cost, and so near to it that the result would overflow."""
    smallest: tl.constexpr = 2.0**-126 if distances.dtype.is_fp32() else 2.0**-1022
    return tl.where(distances >= smallest, 1.0 / distances, 0.0)


@triton.jit
def pinned(numbers: tl.tensor) -> tl.tensor:
    """The same numbers. Without this, Triton would hold all 32 of a whole chunk in every lane."""
    return tl.gather(numbers, tl.arange(0, LANES), 0)


@triton.jit
def sum_over_features(
    series: tl.tuple, rows: tl.tensor, columns: tl.tensor, TERM: tl.constexpr, factors: tl.tensor
) -> tl.tensor:
    """A tile's sums of `TERM(factors, x - y, ...)`, for `series` that are x, y, x, y and so on.

    Features are loaded `CHUNK` at a time, since those of one time step lie side by side.
    """
    total = tl.zeros([LANES, LANES], series[0].address.dtype.element_ty)
    for first in range(0, series[0].features, CHUNK):
        features, loaded = first + tl.arange(0, CHUNK)[None, :], ()
        for k in tl.static_range(len(series)):
            steps = columns if k % 2 else rows
            loaded += (unstack(load_points(series[k], steps[:, None], features)),)
        for _ in range(tl.minimum(series[0].features - first, CHUNK)):
            differences = ()
            for k in tl.static_range(0, len(series), 2):
                differences += (pinned(loaded[k][0])[:, None] - loaded[k + 1][0][None, :],)
            total += TERM(factors, differences)
            loaded = [each[1:] + each[:1] for each in loaded]  # type: ignore[var-annotated]
    return total


@triton.jit
def square(factors: tl.tensor, differences: tl.tuple) -> tl.tensor:
    scaled = differences[0] * factors
    return scaled * scaled


@triton.jit
def absolute(factors: tl.tensor, differences: tl.tuple) -> tl.tensor:
    return tl.abs(differences[0])


@triton.jit
def square_tangent(factors: tl.tensor, differences: tl.tuple) -> tl.tensor:
    return differences[0] * factors * differences[1]


@triton.jit
def absolute_tangent(factors: tl.tensor, differences: tl.tuple) -> tl.tensor:
    return signs(differences[0]) * differences[1]


@triton.jit
def distances(
    series: tl.tuple, rows: tl.tensor, columns: tl.tensor, squares: tl.tensor
) -> tl.tensor:
    """The roots of the `squares`. Those near the ends of their range are summed again, scaled."""
    SINGLE: tl.constexpr = squares.dtype.is_fp32()
    tiny, huge = squares < (2.0**-100 if SINGLE else 2.0**-900), squares == float("inf")
    scale: tl.constexpr = 2.0**90 if SINGLE else 2.0**600
    one = tl.full([LANES, LANES], 1, squares.dtype)
    factors = tl.where(tiny, one * scale, tl.where(huge, one / scale, one))
    if anywhere(tl.max((tiny | huge).to(tl.int32), 0)):
        squares = sum_over_features(series, rows, columns, square, factors)
    roots = tl.sqrt_rn(squares) if SINGLE else tl.sqrt(squares)
    return roots * tl.where(tiny, one / scale, tl.where(huge, one * scale, one))


@triton.jit
def clear_words(workspace: tl.tensor, count: tl.tensor) -> None:
    """All blocks together clear the words that the sweeps will poll."""
    block = tl.program_id(1).to(tl.int64) * tl.num_programs(0) + tl.program_id(0)
    stride = tl.num_programs(1).to(tl.int64) * tl.num_programs(0) * CLEARED_AT_ONCE
    for first in range(block * CLEARED_AT_ONCE, count, stride):
        words = first + tl.arange(0, CLEARED_AT_ONCE)
        tl.store(workspace + words, 0, words < count)


@triton.jit
def clear(inputs: Inputs, outputs: Outputs, window: Window, variant: Variant) -> None:
    """What comes before a sweep over a given matrix, in the place of `fill_costs`."""
    clear_words(outputs.workspace, window.dirty_words)


@triton.jit
def fill_costs(
    inputs: Inputs,
    outputs: Outputs,
    numbers: Numbers,
    shape: Shape,
    layout: Layout,
    window: Window,
    variant: Variant,
) -> None:
    """Some tiles of a strip's costs and of any tangent. It also clears, which saves a launch."""
    clear_words(outputs.workspace, window.dirty_words)
    strip = open_strip(inputs, numbers, shape, layout, window, tl.program_id(0), False)
    pair, rows, lane = strip.pair, strip.rows, tl.arange(0, LANES)
    series = series_of(inputs, shape, pair, X), series_of(inputs, shape, pair, Y)
    cells = in_table(outputs, layout, strip, layout.parts.costs)
    begin, end = ticks_of(window, strip)
    first, stop = columns_between(strip, strip.enters, strip.leaves)
    for start in range(first + tl.program_id(1) * LANES, stop, tl.num_programs(1) * LANES):
        columns = start + lane
        if numbers.cost == L1:
            costs = sum_over_features(series, rows, columns, absolute, 1.0)
        else:
            costs = sum_over_features(series, rows, columns, square, 1.0)
            if numbers.cost == EUCLIDEAN:
                costs = distances(series, rows, columns, costs)
        times = (columns + LAG * strip.number)[None, :] + lane[:, None]
        offsets = lane.to(tl.int64)[:, None] * cells.stride + times
        own = (times >= begin) & (times < end)
        tl.store(cells.origin + offsets, costs, own)
        if variant.has_tangent:
            both = series
            both += series_of(inputs, shape, pair, D_X), series_of(inputs, shape, pair, D_Y)
            if numbers.cost == L1:
                d_costs = sum_over_features(both, rows, columns, absolute_tangent, 1.0)
            else:
                factors = tl.where(numbers.cost == EUCLIDEAN, reciprocal(costs), 2.0)
                d_costs = sum_over_features(both, rows, columns, square_tangent, factors)
            d_cells = in_table(outputs, layout, strip, layout.parts.d_costs)
            tl.store(d_cells.origin + offsets, d_costs, own)
