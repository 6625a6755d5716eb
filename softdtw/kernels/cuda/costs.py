"""From series to a window's table of costs, a tile of 32 × 32 cells at a time."""

from typing import Any, NamedTuple

import triton
import triton.language as tl

from softdtw.kernels import Metric
from softdtw.kernels.cuda.arguments import Job, Operand, Sizes, sizes_of, unseal
from softdtw.kernels.cuda.strips import (
    LAG,
    LANES,
    Pair,
    Strip,
    columns_of,
    numbered_strip,
    start_of,
    table_row,
    ticks_of,
)

EUCLIDEAN, L1 = tl.constexpr(Metric.EUCLIDEAN.value), tl.constexpr(Metric.L1.value)


class Series(NamedTuple):
    """Two series, or their tangents, or their gradients."""

    x: Operand
    y: Operand


class Space(NamedTuple):
    features: Any
    metric: Any


class Points(NamedTuple):
    """Some time steps of one series. Feature f is at `address + f * stride`."""

    address: Any
    stride: Any
    real: Any


@triton.jit
def open_space(space: Space) -> Space:
    return Space(unseal(space.features).to(tl.int32), unseal(space.metric).to(tl.int32))


@triton.jit
def points_of(series: Operand, pair: Pair, steps: tl.tensor, length: tl.tensor) -> Points:
    address = start_of(series, pair.place) + steps * unseal(series.row_stride)
    return Points(address, unseal(series.column_stride), (steps >= 0) & (steps < length))


@triton.jit
def tile_of(series: Series, pair: Pair, strip: Strip, columns: tl.tensor) -> tl.tuple:
    """The points of x down a tile, and those of y across it."""
    x = points_of(series.x, pair, strip.rows, pair.n)
    return x, points_of(series.y, pair, columns, pair.m)


@triton.jit
def table_tile(
    sizes: Sizes, pair: Pair, strip: Strip, table: Operand, columns: tl.tensor
) -> tl.tuple:
    """The addresses of a tile in a window's table, and which of them are the strip's."""
    lane = tl.arange(0, LANES)[:, None]
    times = columns[None, :] + (lane + strip.number * LAG)
    begin, end = ticks_of(sizes, strip)
    own = (times >= begin) & (times < end) & (strip.rows[:, None] >= 0)
    return table.data + table_row(sizes, pair, strip, lane) + times, own


@triton.jit
def load_feature(space: Space, tile: tl.tuple, feature: tl.tensor) -> tl.tuple:
    """One feature of a tile's x and y. Loops ask one ahead, so as not to wait for it."""
    x, y = tile
    feature = tl.minimum(feature, space.features - 1)
    x_feature = tl.load(x.address + feature * x.stride, x.real, 0.0)
    return x_feature, tl.load(y.address + feature * y.stride, y.real, 0.0)


@triton.jit
def differences(feature: tl.tuple, DTYPE: tl.constexpr, FINITE: tl.constexpr) -> tl.tensor:
    """x - y. If `FINITE`, infinities count as 0: their cells are forbidden, and 0 × inf is NaN."""
    x, y = feature
    if FINITE:
        x = tl.where(tl.abs(x) < float("inf"), x, 0.0)
        y = tl.where(tl.abs(y) < float("inf"), y, 0.0)
    return x.to(DTYPE)[:, None] - y.to(DTYPE)[None, :]


@triton.jit
def signs(numbers: tl.tensor) -> tl.tensor:
    return tl.where(numbers > 0, 1.0, tl.where(numbers < 0, -1.0, 0.0)).to(numbers.dtype)


@triton.jit
def power_sums(space: Space, tile: tl.tuple, DTYPE: tl.constexpr, POWER: tl.constexpr) -> tl.tensor:
    total = tl.zeros([LANES, LANES], DTYPE)
    coming = load_feature(space, tile, 0)
    for feature in range(space.features):
        difference = differences(coming, DTYPE, False)
        coming = load_feature(space, tile, feature + 1)
        total += difference * difference if POWER == 2 else tl.abs(difference)
    return total


@triton.jit
def distances(space: Space, tile: tl.tuple, DTYPE: tl.constexpr) -> tl.tensor:
    if space.metric == L1:
        total = power_sums(space, tile, DTYPE, 1)
    else:
        total = power_sums(space, tile, DTYPE, 2)
        if space.metric == EUCLIDEAN:
            total = tl.sqrt(total)
    return total


@triton.jit
def slope_factors(space: Space, tile: tl.tuple, DTYPE: tl.constexpr) -> tl.tensor:
    """The cost's slope in x is this times x - y or, for L1, times the sign of x - y."""
    factors = tl.full([LANES, LANES], tl.where(space.metric == L1, 1.0, 2.0), DTYPE)
    if space.metric == EUCLIDEAN:
        squares = power_sums(space, tile, DTYPE, 2)
        # The float32 root takes a subnormal for 0.
        apart = squares > (1e-37 if DTYPE.is_fp32() else 0.0)
        factors = tl.where(apart, tl.rsqrt(squares), 0.0)
    return factors


@triton.jit
def distances_tangent(
    space: Space, tile: tl.tuple, d_tile: tl.tuple, factors: tl.tensor
) -> tl.tensor:
    total = tl.zeros([LANES, LANES], factors.dtype)
    for feature in range(space.features):
        direction = differences(load_feature(space, tile, feature), factors.dtype, True)
        if space.metric == L1:
            direction = signs(direction)
        total += direction * differences(load_feature(space, d_tile, feature), factors.dtype, True)
    return factors * total


@triton.jit
def fill_costs(job: Job, space: Space, series: Series, tangents: Series, table: Operand) -> None:
    """Some tiles of a strip's costs or, if `tangents` is not None, of how they move."""
    DTYPE: tl.constexpr = table.data.dtype.element_ty
    sizes, space = sizes_of(job), open_space(space)
    pair, strip = numbered_strip(sizes, job, tl.program_id(0))
    first, stop = columns_of(strip)
    for start in range(first + tl.program_id(1) * LANES, stop, tl.num_programs(1) * LANES):
        columns = start + tl.arange(0, LANES)
        tile = tile_of(series, pair, strip, columns)
        if tangents is None:
            found = distances(space, tile, DTYPE)
        else:
            d_tile = tile_of(tangents, pair, strip, columns)
            found = distances_tangent(space, tile, d_tile, slope_factors(space, tile, DTYPE))
        cells, own = table_tile(sizes, pair, strip, table, columns)
        tl.store(cells, found, own)
