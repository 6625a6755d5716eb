"""Values for thousands of pairs with few features: a whole pair in each lane.

A lane keeps a few rows in registers and walks along them, so no cost is stored, no number moves
between lanes and no lane idles at a slanted edge.
"""

import triton
import triton.language as tl

from softdtw.kernels.cuda.arguments import Job, Option, sizes_of
from softdtw.kernels.cuda.cells import FAR, scaled, total_and_shares, value_of
from softdtw.kernels.cuda.costs import Points, Series, Space, open_space, points_of
from softdtw.kernels.cuda.strips import (
    CHUNK,
    LANES,
    Pair,
    kept_columns,
    open_pair,
    start_of,
    unstack,
)

FEATURES = tl.constexpr(3)
COLUMNS = tl.constexpr(2)
"""Unrolled together, so that one column's cells can issue while the other's wait."""


@triton.jit
def load_point(space: Space, point: Points) -> tl.tuple:
    """All `FEATURES` of a time step; those that the series lack are 0."""
    found = ()
    for feature in tl.static_range(FEATURES):
        wanted = point.real & (tl.full([LANES], feature, tl.int32) < space.features)
        found += (tl.load(point.address + point.stride * feature, wanted, 0.0),)
    return found


@triton.jit
def load_rows(
    space: Space, series: Series, pair: Pair, top: tl.tensor, HEIGHT: tl.constexpr
) -> tl.tuple:
    """`(features, starts, stops)` of `HEIGHT` rows, with a vector for each row."""
    firsts, seconds, thirds, starts, stops = (), (), (), (), ()
    for k in tl.static_range(0, HEIGHT, CHUNK):
        rows = top[None, :] + tl.arange(k, k + CHUNK)[:, None]
        first, second, third = load_point(space, points_of(series.x, pair, rows, pair.n))
        start, stop = kept_columns(pair, rows)
        firsts += unstack(first.T)
        seconds += unstack(second.T)
        thirds += unstack(third.T)
        starts += unstack(start.T)
        stops += unstack(stop.T)
    return (firsts, seconds, thirds), starts, stops


@triton.jit
def load_total(above: tl.tuple, column: tl.tensor, far: tl.tensor) -> tl.tensor:
    """A total from the row above, which holds the columns from `start` up to `stop`."""
    row, start, stop = above
    columns = tl.full([LANES], column, tl.int32)
    return tl.load(row + column * LANES, (columns >= start) & (columns < stop), far)


@triton.jit
def load_columns(
    space: Space, series: Series, pair: Pair, above: tl.tuple, first: tl.tensor, far: tl.tensor
) -> tl.tuple:
    found = ()
    for k in tl.static_range(COLUMNS):
        y = points_of(series.y, pair, tl.full([LANES], first + k, tl.int32), pair.m)
        found += ((load_point(space, y), load_total(above, first + k, far)),)
    return found


@triton.jit
def crowd_values(
    job: Job,
    space: Space,
    series: Series,
    penalties: Option,
    scale: tl.float64,
    rows: tl.tensor,
    values: tl.tensor,
    SOFT: tl.constexpr,
) -> None:
    """The squared Euclidean values of 32 pairs. `rows` has `m + COLUMNS` totals for each."""
    DTYPE: tl.constexpr = rows.dtype.element_ty
    HEIGHT: tl.constexpr = 8 if SOFT else 16
    sizes, space, lane = sizes_of(job), open_space(space), tl.arange(0, LANES)
    pair = open_pair(job, sizes, tl.minimum(tl.program_id(0) * LANES + lane, sizes.pairs - 1))
    row = rows + tl.program_id(0).to(tl.int64) * (sizes.m + COLUMNS) * LANES + lane
    scale = tl.full([], scale, tl.float64)
    penalty = tl.load(start_of(penalties, pair.place), penalties.given, 0.0)
    if SOFT:
        penalty = scaled(penalty, scale)
    far = tl.full([LANES], FAR if SOFT else float("inf"), DTYPE)

    # Rows are counted from the end, so that every pair's last row comes last.
    first, stop = sizes.m * 0, sizes.m * 0
    for remaining in range(tl.cdiv(tl.max(pair.n, 0), HEIGHT) * HEIGHT, 0, -HEIGHT):
        top, above = pair.n - remaining, (row, first, stop)
        xs, starts, stops = load_rows(space, series, pair, top, HEIGHT)
        # As with strips, these columns meet those above and reach the end, for a NaN's sake.
        top_start, _stop = kept_columns(pair, tl.maximum(top, 0))
        first = tl.maximum(tl.minimum(tl.min(top_start, 0), stop - 1), 0)
        stop = tl.max(pair.m if remaining == HEIGHT else stops[HEIGHT - 1], 0)

        # Paths start from a total of 0 in row -1 and column -1.
        corner = tl.where((top == 0) & (first == 0), 0.0, load_total(above, first - 1, far))
        lefts = ()
        for k in tl.static_range(HEIGHT):
            lefts += (tl.where((top + k == -1) & (first == 0), 0.0, far),)
        coming = load_columns(space, series, pair, above, first, far)
        for start in range(first, stop, COLUMNS):
            found = coming
            coming = load_columns(space, series, pair, above, start + COLUMNS, far)
            for step in tl.static_range(COLUMNS):
                column = start + step
                y, total = found[step]
                diagonal, corner, totals = corner, total, ()
                for k in tl.static_range(HEIGHT):
                    cost = tl.zeros([LANES], DTYPE)
                    for feature in tl.static_range(FEATURES):
                        difference = xs[feature][k].to(DTYPE) - y[feature].to(DTYPE)
                        cost += difference * difference
                    kept = (starts[k] <= column) & (stops[k] > column)
                    cost = tl.where(kept, cost, float("inf"))
                    if SOFT:
                        steps = total + penalty, lefts[k] + penalty
                        total, _shares = total_and_shares(
                            scaled(cost, scale), diagonal, steps[0], steps[1], tl.float32, True
                        )
                    else:
                        step_in = tl.minimum(total, lefts[k], tl.PropagateNan.ALL) + penalty
                        total = cost + tl.minimum(diagonal, step_in, tl.PropagateNan.ALL)
                    diagonal = lefts[k]
                    totals += (total,)
                lefts = totals
                tl.store(row + column * LANES, total)
        tl.debug_barrier()

    total = tl.load(row + (pair.m - 1).to(tl.int64) * LANES).to(tl.float64)
    tl.store(values + pair.index, value_of(total, scale) if SOFT else total)
