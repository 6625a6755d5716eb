"""From a window's table of mass to the gradients of the series, or to the hard path."""

import triton
import triton.language as tl

from softdtw.kernels.cuda.arguments import Job, Operand, Sizes, sizes_of
from softdtw.kernels.cuda.costs import (
    EUCLIDEAN,
    L1,
    Points,
    Series,
    Space,
    differences,
    distances_tangent,
    load_feature,
    open_space,
    points_of,
    signs,
    slope_factors,
    table_tile,
    tile_of,
)
from softdtw.kernels.cuda.strips import (
    LAG,
    LANES,
    Pair,
    Strip,
    columns_of,
    first_in_window,
    first_strip_past,
    kept_columns,
    numbered_strip,
    open_pair,
    open_strip,
)


@triton.jit
def load_tile(
    sizes: Sizes, pair: Pair, strip: Strip, table: Operand, columns: tl.tensor
) -> tl.tensor:
    cells, own = table_tile(sizes, pair, strip, table, columns)
    return tl.load(cells, own, 0.0)


@triton.jit
def any_of(tile: tl.tensor) -> tl.tensor:
    return tl.max(tl.max(tile.to(tl.int32), 0), 0) > 0


@triton.jit
def add_tile(
    space: Space,
    own: Points,
    owns_rows: tl.tensor,
    weights: tl.tensor,
    tile: tl.tuple,
    by_sign: tl.tensor,
) -> None:
    """Add `weights` times x - y, or its sign, to the rows; or take it from the columns."""
    coming = load_feature(space, tile, 0)
    for feature in range(space.features):
        slopes = differences(coming, weights.dtype, True)
        coming = load_feature(space, tile, feature + 1)
        if by_sign:
            slopes = signs(slopes)
        slopes *= weights
        part = row_sums(slopes) if owns_rows else -tl.sum(slopes, 0)
        # Atomic only so as not to wait for a load.
        tl.atomic_add(own.address + feature * own.stride, part, own.real, sem="relaxed")


@triton.jit
def row_sums(tile: tl.tensor) -> tl.tensor:
    """Splits make one transposition of it, where `tl.sum` would shuffle each number five times."""
    for halvings in tl.static_range(1, 4):
        even, odd = tl.split(tl.reshape(tile, [LANES, LANES >> halvings, 2]))
        tile = even + odd
    return tl.sum(tile, 1)


@triton.jit
def add_gradients(
    job: Job,
    space: Space,
    series: Series,
    tangents: Series,
    alignment: Operand,
    d_alignment: Operand,
    values: tl.tensor,
    gradients: Series,
) -> None:
    """Add a window's part of the gradient, or of its tangent, to 32 time steps of x or of y.

    One block owns them and adds its tiles in order, so the result is the same on every run.
    """
    DTYPE: tl.constexpr = alignment.data.dtype.element_ty
    negligible: tl.constexpr = 1e-12 if DTYPE.is_fp32() else 1e-30
    sizes, space = sizes_of(job), open_space(space)
    pair = open_pair(job, sizes, tl.program_id(0) % sizes.pairs)
    task = tl.program_id(0) // sizes.pairs
    owns_rows = task < sizes.slots
    first = first_in_window(sizes, pair)
    lane = tl.arange(0, LANES)
    if owns_rows:
        slot, slot_stop = task, task + 1
        own_strip = open_strip(sizes, pair, first, slot)
        column, column_stop = columns_of(own_strip)
        own = points_of(gradients.x, pair, own_strip.rows, pair.n)
    else:
        column = (task - sizes.slots) * LANES
        column_stop = column + 1
        slot, slot_stop = slots_over(sizes, pair, first, column)
        own = points_of(gradients.y, pair, column + lane, pair.m)

    value = tl.load(values + pair.index)
    if value != value:
        for feature in range(space.features):
            tl.store(own.address + feature * own.stride, float("nan"), own.real)
        return

    for each_slot in range(slot, slot_stop):
        strip = open_strip(sizes, pair, first, each_slot)
        for start in range(column, column_stop, LANES):
            columns = start + lane
            mass = load_tile(sizes, pair, strip, alignment, columns)
            heavy = mass > negligible
            if tangents is not None:
                d_mass = load_tile(sizes, pair, strip, d_alignment, columns)
                heavy |= ~(tl.abs(d_mass) <= negligible)
            if any_of(heavy):  # most tiles lie far from the path
                tile = tile_of(series, pair, strip, columns)
                factors = slope_factors(space, tile, DTYPE)
                weights = mass * factors
                if tangents is not None:
                    d_tile = tile_of(tangents, pair, strip, columns)
                    if space.metric != L1:
                        add_tile(space, own, owns_rows, weights, d_tile, False)
                    if space.metric == EUCLIDEAN:
                        d_mass -= weights * distances_tangent(space, tile, d_tile, factors)
                    weights = d_mass * factors
                add_tile(space, own, owns_rows, weights, tile, space.metric == L1)


@triton.jit
def slots_over(sizes: Sizes, pair: Pair, first: tl.tensor, column: tl.tensor) -> tl.tuple:
    """`(start, stop)` around the slots whose strips keep some of 32 columns in this window."""
    start = tl.maximum(first_strip_past(pair, column, 0), (sizes.start - column) // LAG - 1)
    start = tl.maximum(start, first)
    limit = tl.minimum(
        tl.minimum(pair.last_strip, (sizes.stop - column) // LAG) + 1, first + sizes.slots
    )
    stop = start
    top_start, _stop = kept_columns(pair, pair.first_row + LANES * stop)
    while (stop < limit) & (top_start < column + LANES):
        stop += 1
        top_start, _stop = kept_columns(pair, pair.first_row + LANES * stop)
    return start - first, stop - first


@triton.jit
def trace_path(job: Job, alignment: Operand, spans: tl.tensor) -> None:
    """Widen a strip's `spans` by the hard path's cells in this window. Later windows come first."""
    sizes = sizes_of(job)
    pair, strip = numbered_strip(sizes, job, tl.program_id(0))
    first, stop = columns_of(strip)
    lowest = tl.full([LANES], 2**30, tl.int32)
    highest = tl.zeros([LANES], tl.int32)
    for start in range(first, stop, LANES):
        columns = start + tl.arange(0, LANES)
        on_path = load_tile(sizes, pair, strip, alignment, columns) > 0
        if any_of(on_path):
            lowest = tl.minimum(lowest, tl.min(tl.where(on_path, columns[None, :], 2**30), 1))
            highest = tl.maximum(highest, tl.max(tl.where(on_path, columns[None, :] + 1, 0), 1))
    row_spans = spans + (pair.index * sizes.n + strip.rows) * 2
    tl.store(row_spans, lowest, highest > 0)
    tl.atomic_max(row_spans + 1, highest, highest > 0, sem="relaxed")
