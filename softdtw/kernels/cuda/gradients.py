"""From a window's table of G = ∂V/∂C to the gradients of the series:

    ∂V/∂x[i] = Σ over j of G[i, j] · ∂C[i, j]/∂x[i],    and likewise for y

With a tangent, it is the tangent of that sum: G changes, and the cost curves. Costs are symmetric
in x and y, so one kernel serves both. A block owns 32 time steps and a few features of one series,
and adds up the other series' steps in order, so the result is the same on every run.
"""

from typing import Any, NamedTuple

import triton
import triton.language as tl

from softdtw.kernels.cuda.arguments import Inputs, Layout, Numbers, Outputs, Shape, Variant, Window
from softdtw.kernels.cuda.costs import (
    EUCLIDEAN,
    L1,
    Series,
    load_points,
    reciprocal,
    series_of,
    signs,
)
from softdtw.kernels.cuda.ends import is_spoiled
from softdtw.kernels.cuda.pairs import D_X, D_Y, Pair, X, Y, given, open_pair
from softdtw.kernels.cuda.strips import (
    CHUNK,
    LAG,
    LANES,
    Strip,
    columns_between,
    last_strip,
    ticks_of,
    top_row,
)
from softdtw.kernels.cuda.tables import table_at, unstack

FEATURES = tl.constexpr(LANES.value // CHUNK.value)
"""A block's features: so many of a chunk of time steps fill the lanes."""


class Reach(NamedTuple):
    """Where a strip's G is in its table, and the columns outside which it is negligible."""

    shift: Any
    begin: Any
    end: Any
    start: Any
    stop: Any


class Tile(NamedTuple):
    """32 of a block's own steps by `CHUNK` of the other series', in a table."""

    owns_rows: Any
    first: Any
    down: Any
    """The offset of the first, and the distance from a row to the next."""
    begin: Any
    end: Any
    """The times that the strip has written, counted from the first cell's."""


class Side(NamedTuple):
    """The series whose gradient a block finds, or its tangent, and the other one."""

    own: Any
    """The block's `FEATURES`, with one of its time steps in each lane."""
    other: Series


REACH_WORDS = tl.constexpr(len(Reach._fields))


@triton.jit
def reach_at(outputs: Outputs, layout: Layout, local: tl.tensor, number: tl.tensor) -> tl.tensor:
    return outputs.workspace + layout.parts.reached + (local * layout.strips + number) * REACH_WORDS


@triton.jit
def record_reach(
    outputs: Outputs, layout: Layout, window: Window, strip: Strip, between: tl.tuple
) -> None:
    """Note that paths reach a strip's lanes `between` two times. Other strips keep zeros."""
    begin, end = ticks_of(window, strip)
    start, stop = columns_between(strip, between[0], between[1])
    reach = Reach(strip.shift, begin, end, start, stop)
    for k in tl.static_range(REACH_WORDS):
        tl.store(reach_at(outputs, layout, strip.local, strip.number) + k, reach[k])


@triton.jit
def load_reach(place: tl.tensor, wanted: tl.tensor) -> Reach:
    return Reach(*[tl.load(place + k, wanted, 0).to(tl.int32) for k in (0, 1, 2, 3, 4)])


@triton.jit
def strips_over(
    outputs: Outputs,
    layout: Layout,
    window: Window,
    pair: Pair,
    local: tl.tensor,
    column: tl.tensor,
) -> tl.tuple:
    """`(start, stop)` around the strips in which paths reach some of 32 columns in this window."""
    earliest = tl.maximum((window.start - column - 2 * LANES) // LAG, 0)
    latest = tl.minimum((window.stop - column) // LAG, last_strip(pair))
    start, stop = tl.full([LANES], 2**30, tl.int32), tl.zeros([LANES], tl.int32)
    for first in range(earliest, latest + 1, LANES):
        strips = first + tl.arange(0, LANES)
        reach = load_reach(reach_at(outputs, layout, local, strips), strips <= latest)
        over = (reach.start < column + LANES) & (reach.stop > column)
        start = tl.where(over, tl.minimum(start, strips), start)
        stop = tl.where(over, strips + 1, stop)
    return tl.min(start, 0), tl.max(stop, 0)


@triton.jit
def load_finite(series: Series, steps: tl.tensor, features: tl.tensor) -> tl.tensor:
    """Infinities count as 0: their cells are forbidden, and 0 × inf is NaN."""
    points = load_points(series, steps, features)
    return tl.where(tl.abs(points) < float("inf"), points, 0.0)


@triton.jit
def side_of(x: Series, y: Series, owns_rows: tl.tensor, steps: tl.tensor, first: tl.tensor) -> Side:
    own = Series(*[tl.where(owns_rows, x[k], y[k]) for k in (0, 1, 2)])
    points = ()
    for feature in tl.static_range(FEATURES):
        points += (load_finite(own, steps, first + feature),)
    return Side(points, Series(*[tl.where(owns_rows, y[k], x[k]) for k in (0, 1, 2)]))


@triton.jit
def add_chunk(
    sums: tl.tuple,
    weights: tl.tuple,
    side: Side,
    corner: tl.tuple,
    BY_SIGN: tl.constexpr,
    factors: tl.tuple = None,
) -> tl.tuple:
    """Add `weights` times `own - other`, times any `factors`, or else times its sign.

    That is for `CHUNK` steps of the other series, from `corner = (step, feature)` on.
    """
    lanes = tl.arange(0, LANES)
    others = load_finite(side.other, corner[0] + lanes // FEATURES, corner[1] + lanes % FEATURES)
    added = ()
    for feature in tl.static_range(FEATURES):
        total = sums[feature]
        for step in tl.static_range(CHUNK):
            lane = tl.full([LANES], step * FEATURES + feature, tl.int32)
            direction = side.own[feature] - tl.gather(others, lane, 0)
            if BY_SIGN:
                direction = signs(direction)
            if factors is not None:
                direction *= factors[step]
            total += weights[step] * direction
        added += (total,)
    return added


@triton.jit
def load_tile(table: tl.tensor, tile: Tile) -> tl.tuple:
    """A vector for each of the other series' steps. Either way, neighbours are read together."""
    own, others = tl.arange(0, LANES)[:, None], tl.arange(0, CHUNK)[None, :]
    inside = (own + others >= tile.begin) & (own + others < tile.end)
    if tile.owns_rows:
        found = unstack(tl.load(table + tile.first + own * tile.down + others, inside, 0.0))
    else:
        found = unstack(tl.load(table + tile.first + others * tile.down + own, inside, 0.0))
    return found


@triton.jit
def times(first: tl.tuple, second: tl.tuple) -> tl.tuple:
    """The products, which are 0 where the first is, whatever the second."""
    products = ()
    for k in tl.static_range(CHUNK):
        products += (tl.where(first[k] != 0, first[k] * second[k], 0.0),)
    return products


@triton.jit
def add_tile(
    sums: tl.tuple,
    tables: tl.tuple,
    tile: Tile,
    corner: tl.tuple,
    numbers: Numbers,
    side: Side,
    d_side: Side = None,
) -> tl.tuple:
    """Add what a tile gives. `tables` are those of C, G, any Ċ, and Ġ.

    The gradient of a cost is `factors` times the difference, or for L1 the difference's sign.
    """
    costs, gradients, d_costs, d_gradients = tables
    weights, factors = load_tile(gradients, tile), (tl.full([LANES], 2, sums[0].dtype),) * CHUNK
    if numbers.cost == EUCLIDEAN:
        factors = [reciprocal(each) for each in load_tile(costs, tile)]
    if d_side is None:
        if numbers.cost == L1:
            sums = add_chunk(sums, weights, side, corner, True)
        else:
            sums = add_chunk(sums, times(weights, factors), side, corner, False)
    else:
        d_weights = load_tile(d_gradients, tile)
        if numbers.cost == L1:
            sums = add_chunk(sums, d_weights, side, corner, True)
        else:
            weights = times(weights, factors)
            if given(d_costs) & (numbers.cost == EUCLIDEAN):
                curving = times(weights, load_tile(d_costs, tile))
                d_weights = [d_weights[k] - curving[k] for k in (0, 1, 2, 3, 4, 5, 6, 7)]
            sums = add_chunk(sums, d_weights, side, corner, False, factors)
            sums = add_chunk(sums, weights, d_side, corner, False)
    return sums


@triton.jit
def series_gradients(
    inputs: Inputs,
    outputs: Outputs,
    numbers: Numbers,
    shape: Shape,
    layout: Layout,
    window: Window,
    variant: Variant,
) -> None:
    """A window's part of the gradient, or of its tangent, in some time steps and features.

    The last window comes first, and writes every number, the padding's too. The others add.
    """
    groups, lane = tl.cdiv(shape.features, FEATURES), tl.arange(0, LANES)
    feature, task = tl.program_id(0) % groups * FEATURES, tl.program_id(0) // groups
    local, task = (task % window.pairs).to(tl.int64), task // window.pairs
    pair = open_pair(inputs, numbers, shape, window.first_pair + local, False)
    # Strips are counted from a pair's own end, so its padding may take one more.
    row_tasks = tl.where(given(outputs.x), layout.strips + 1, 0)
    owns_rows = task < row_tasks
    if owns_rows:
        first_step = top_row(pair, task)
        first, stop = task, tl.minimum(task, last_strip(pair)) + 1
    else:
        first_step = (task - row_tasks) * LANES
        first, stop = strips_over(outputs, layout, window, pair, local, first_step)
    steps = first_step + lane
    x, y = series_of(inputs, shape, pair, X), series_of(inputs, shape, pair, Y)
    side = side_of(x, y, owns_rows, steps, feature)
    if variant.has_tangent:
        d_x, d_y = series_of(inputs, shape, pair, D_X), series_of(inputs, shape, pair, D_Y)
        d_side = side_of(d_x, d_y, owns_rows, steps, feature)
    parts = layout.parts
    offsets = parts.costs, parts.gradients, parts.d_costs, parts.d_gradients
    tables = [table_at(outputs, layout, each, local) for each in offsets]
    d_costs = tl.where(given(inputs.d_x) | given(inputs.d_y), tables[2], inputs.d_x)  # or null
    tables = tables[0], tables[1], d_costs, tables[3]

    sums = (tl.zeros([LANES], numbers.rate.dtype),) * FEATURES
    for number in range(first, stop):
        reach = load_reach(reach_at(outputs, layout, local, number), True)
        top = top_row(pair, number)
        start = tl.where(owns_rows, reach.start, top)
        for step in range(start, tl.where(owns_rows, reach.stop, top + LANES), CHUNK):
            # A cell's time is its row plus its column, plus a number that the strip shares.
            row = tl.where(owns_rows, 0, step - top).to(tl.int64)
            time = first_step + step + (LAG * number - top)
            offset, down = row * layout.positions + (reach.shift + time), layout.positions + 1
            tile = Tile(owns_rows, offset, down.to(tl.int64), reach.begin - time, reach.end - time)
            if variant.has_tangent:
                sums = add_tile(sums, tables, tile, (step, feature), numbers, side, d_side)
            else:
                sums = add_tile(sums, tables, tile, (step, feature), numbers, side)

    padded, length = tl.where(owns_rows, shape.n, shape.m), tl.where(owns_rows, pair.n, pair.m)
    place = tl.where(owns_rows, outputs.x, outputs.y) + feature
    place += (pair.index * padded + steps) * shape.features
    spoiled = is_spoiled(outputs, layout, local)
    for k in tl.static_range(FEATURES):
        wanted = (steps >= 0) & (steps < padded) & (feature + k < shape.features)
        total = tl.where(steps < length, tl.where(spoiled, float("nan"), sums[k]), 0.0)
        if window.stop == layout.finish:
            tl.store(place + k, total, wanted)
        else:
            tl.atomic_add(place + k, total, wanted & (total != 0), sem="relaxed")
