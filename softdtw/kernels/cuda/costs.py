"""From series to a window's table of costs, a tile of 32 × 32 cells at a time."""

from typing import Any, NamedTuple

import triton
import triton.language as tl

from softdtw.kernels import Metric
from softdtw.kernels.cuda.arguments import Job, Operand, sizes_of, unseal
from softdtw.kernels.cuda.strips import (
    LANES,
    Pair,
    cells_at,
    columns_of,
    lane_addresses,
    numbered_strip,
    start_of,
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
def points_of(series: Operand, pair: Pair, steps: tl.tensor, length: tl.tensor) -> Points:
    address = start_of(series, pair.place) + steps * unseal(series.row_stride)
    return Points(address, unseal(series.column_stride), (steps >= 0) & (steps < length))


@triton.jit
def tile_of(series: Series, pair: Pair, rows: tl.tensor, columns: tl.tensor) -> tl.tuple:
    """The points of x down a tile, and those of y across it."""
    x = points_of(series.x, pair, rows[:, None], pair.n)
    return x, points_of(series.y, pair, columns[None, :], pair.m)


@triton.jit
def differences(
    tile: tl.tuple, feature: tl.tensor, DTYPE: tl.constexpr, FINITE: tl.constexpr
) -> tl.tensor:
    """x - y. If `FINITE`, infinities count as 0: their cells are forbidden, and 0 × inf is NaN."""
    x_points, y_points = tile
    x = tl.load(x_points.address + feature * x_points.stride, x_points.real, 0.0)
    y = tl.load(y_points.address + feature * y_points.stride, y_points.real, 0.0)
    if FINITE:
        x, y = (
            tl.where(tl.abs(x) < float("inf"), x, 0.0),
            tl.where(tl.abs(y) < float("inf"), y, 0.0),
        )
    return x.to(DTYPE) - y.to(DTYPE)


@triton.jit
def signs(numbers: tl.tensor) -> tl.tensor:
    return tl.where(numbers > 0, 1.0, tl.where(numbers < 0, -1.0, 0.0)).to(numbers.dtype)


@triton.jit
def distances(space: Space, tile: tl.tuple, DTYPE: tl.constexpr) -> tl.tensor:
    features, metric = unseal(space.features), unseal(space.metric)
    total = tl.zeros([LANES, LANES], DTYPE)
    if metric == L1:
        for feature in range(features):
            total += tl.abs(differences(tile, feature, DTYPE, False))
    else:
        for feature in range(features):
            difference = differences(tile, feature, DTYPE, False)
            total += difference * difference
        if metric == EUCLIDEAN:
            total = tl.sqrt(total)
    return total


@triton.jit
def slope_factors(space: Space, tile: tl.tuple, DTYPE: tl.constexpr) -> tl.tensor:
    """The cost's slope in x is this times x - y or, for L1, times the sign of x - y."""
    metric = unseal(space.metric)
    factors = tl.full([LANES, LANES], 2.0, DTYPE)
    if metric == L1:
        factors = tl.full([LANES, LANES], 1.0, DTYPE)
    elif metric == EUCLIDEAN:
        distance = distances(space, tile, DTYPE)
        factors = tl.where(distance > 0, 1.0 / distance, 0.0)
    return factors


@triton.jit
def distances_tangent(
    space: Space, tile: tl.tuple, d_tile: tl.tuple, factors: tl.tensor
) -> tl.tensor:
    total = tl.zeros([LANES, LANES], factors.dtype)
    for feature in range(unseal(space.features)):
        difference = differences(tile, feature, factors.dtype, True)
        direction = tl.where(unseal(space.metric) == L1, signs(difference), difference)
        total += direction * differences(d_tile, feature, factors.dtype, True)
    return factors * total


@triton.jit
def fill_costs(job: Job, space: Space, series: Series, tangents: Series, table: Operand) -> None:
    """Some tiles of a strip's costs or, if `tangents` is not None, of how they move."""
    DTYPE: tl.constexpr = table.data.dtype.element_ty
    sizes = sizes_of(job)
    pair, strip = numbered_strip(sizes, job, tl.program_id(0))
    addresses = lane_addresses(job, sizes, pair, strip, table)
    first, stop = columns_of(strip)
    for start in range(first + tl.program_id(1) * LANES, stop, tl.num_programs(1) * LANES):
        columns = start + tl.arange(0, LANES)
        tile = tile_of(series, pair, strip.rows, columns)
        if tangents is None:
            found = distances(space, tile, DTYPE)
        else:
            d_tile = tile_of(tangents, pair, strip.rows, columns)
            found = distances_tangent(space, tile, d_tile, slope_factors(space, tile, DTYPE))
        cells, kept = cells_at(strip, addresses, columns[None, :] + strip.delay[:, None])
        tl.store(cells, found, kept)
