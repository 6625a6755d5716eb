"""Values for thousands of pairs with few features: a whole pair in each thread.

    R[i, j] = |x[i] - y[j]|² + softmin_γ(R[i-1, j-1], R[i-1, j] + π[up], R[i, j-1] + π[left])

A thread keeps a few rows in registers and walks along them, so no cost is stored, no number moves
between lanes and no lane idles at a slanted edge. The series are `[time, features, items]`, so that
a warp reads one time step of 32 pairs at once.
"""

from typing import Any, NamedTuple

import triton
import triton.language as tl

from softdtw.kernels.cuda.arguments import (
    Inputs,
    Items,
    Numbers,
    Outputs,
    Shape,
    Variant,
    Window,
)
from softdtw.kernels.cuda.cells import Steps, total_and_probabilities
from softdtw.kernels.cuda.lanewise import load_each, store_each
from softdtw.kernels.cuda.pairs import Pair, X, Y, item_of, kept_columns, open_pair
from softdtw.kernels.cuda.strips import LANES
from softdtw.kernels.cuda.totals import as_float64, as_total, as_word, either, far, from_word

FEATURES = tl.constexpr(3)
COLUMNS = tl.constexpr(2)
"""Unrolled together, so that one column's cells can issue while the other's wait."""


class Strided(NamedTuple):
    """Each lane's series. Its numbers lie `stride` apart."""

    address: Any
    stride: Any
    length: Any
    features: Any


@triton.jit
def load_point(series: Strided, step: tl.tensor) -> tl.tuple:
    """All `FEATURES` of a time step; those that the series lack are 0."""
    real = (step >= 0) & (step < series.length)
    address, point = series.address + step * (series.features * series.stride), ()
    for feature in tl.static_range(FEATURES):
        point += (load_each(address + feature * series.stride, real & (feature < series.features)),)
    return point


@triton.jit
def load_rows(
    numbers: Numbers, pair: Pair, x: Strided, top: tl.tensor, HEIGHT: tl.constexpr
) -> tl.tuple:
    """The points of `HEIGHT` rows, and the `(start, stop)` of their columns."""
    points, kept = (), ((top * 0, top * 0),) * HEIGHT
    for k in range(HEIGHT):  # not unrolled, since a band is a lot of code
        kept = kept[1:]
        kept += (kept_columns(numbers, pair, top + k),)
    for k in tl.static_range(HEIGHT):
        points += (load_point(x, top + k),)
    return points, kept


@triton.jit
def load_total(above: tl.tuple, column: tl.tensor, no_path: tl.tuple) -> tl.tuple:
    """A total from the row above, which holds the columns from `start` up to `stop`."""
    row, start, stop = above
    columns = tl.full([LANES], column, tl.int32)
    word = load_each(row + column * LANES, (columns >= start) & (columns < stop), as_word(no_path))
    return from_word(word, no_path)


@triton.jit
def load_columns(y: Strided, above: tl.tuple, first: tl.tensor, no_path: tl.tuple) -> tl.tuple:
    found = ()
    for k in tl.static_range(COLUMNS):
        found += ((load_point(y, first + k), load_total(above, first + k, no_path)),)
    return found


@triton.jit
def hard_total(cost: tl.tensor, before: tl.tuple, penalties: tl.tuple) -> tl.tuple:
    """In plain float32, as on the CPU: a hard value has no probabilities to keep accurate."""
    diagonal, up, left = before
    least = tl.minimum(diagonal[0], left[0] + penalties[2], tl.PropagateNan.ALL)
    return (cost + tl.minimum(least, up[0] + penalties[1], tl.PropagateNan.ALL),)


@triton.jit
def values_by_thread(
    inputs: Inputs,
    outputs: Outputs,
    numbers: Numbers,
    shape: Shape,
    items: Items,
    window: Window,
    variant: Variant,
) -> None:
    """The values of 32 pairs. The workspace has `m + COLUMNS` totals for each."""
    HEIGHT: tl.constexpr = 8 if variant.soft else 14
    FAR: tl.constexpr = far(tl.float32) if variant.soft else float("inf")
    lane = tl.arange(0, LANES)
    index = window.first_pair + tl.minimum(tl.program_id(0) * LANES + lane, window.pairs - 1)
    pair = open_pair(inputs, numbers, shape, index, True)
    x = Strided(inputs.x + item_of(shape, pair.place, X), items.x, pair.n, shape.features)
    y = Strided(inputs.y + item_of(shape, pair.place, Y), items.y, pair.m, shape.features)
    row = outputs.workspace + tl.program_id(0).to(tl.int64) * (shape.m + COLUMNS) * LANES + lane
    penalties = [tl.minimum(each, FAR) for each in numbers.penalties]
    zero, no_path = (tl.zeros([LANES], tl.float32),), (tl.full([LANES], FAR, tl.float32),)
    if variant.soft:
        zero, no_path = as_total(zero[0]), as_total(no_path[0])
    sound = tl.full([LANES], True, tl.int1)

    # Rows are counted from the end, so that every pair's last row comes last.
    first, stop = shape.m * 0, shape.m * 0
    for remaining in range(tl.cdiv(tl.max(pair.n, 0), HEIGHT) * HEIGHT, 0, -HEIGHT):
        top, above = pair.n - remaining, (row, first, stop)
        points, kept = load_rows(numbers, pair, x, top, HEIGHT)
        first, stop = tl.min(kept[0][0], 0), tl.max(kept[HEIGHT - 1][1], 0)

        # Paths start from a total of 0 in row -1 and column -1.
        corner = either((top == 0) & (first == 0), zero, load_total(above, first - 1, no_path))
        lefts = ()
        for k in tl.static_range(HEIGHT):
            lefts += (either((top + k == -1) & (first == 0), zero, no_path),)
        coming = load_columns(y, above, first, no_path)
        for start in range(first, stop, COLUMNS):
            found, coming = coming, load_columns(y, above, start + COLUMNS, no_path)
            for step in tl.static_range(COLUMNS):
                column = start + step
                point, total = found[step]
                diagonal, corner, totals = corner, total, ()
                for k in tl.static_range(HEIGHT):
                    cost = zero[0]
                    for feature in tl.static_range(FEATURES):
                        difference = points[k][feature] - point[feature]
                        cost += difference * difference
                    cost = tl.where((kept[k][0] <= column) & (kept[k][1] > column), cost, FAR)
                    before = diagonal, total, lefts[k]
                    if variant.soft:
                        sound &= cost == cost
                        steps = Steps(1.0, (0.0, 0.0, 0.0), penalties)
                        total = total_and_probabilities(
                            cost, before, steps, numbers, variant, True
                        )[0]
                    else:
                        total = hard_total(cost, before, penalties)
                    diagonal = lefts[k]
                    totals += (total,)
                lefts = totals
                store_each(row + column * LANES, as_word(total))

    last = from_word(load_each(row + (pair.m - 1).to(tl.int64) * LANES), no_path)
    value = as_float64(last) if variant.soft else last[0].to(tl.float64)
    tl.store(outputs.value + pair.index, tl.where(sound, value, float("nan")))
