"""How pairs are laid out in the lanes of a vector.

A *group* is `across` pairs swept together, a *strip* of `height` rows at a time, with
`across * height == LANES`. Many short pairs fill the lanes side by side; a long one fills them with
its own rows. Lane `k * across + p` holds the row k above the strip's bottom in pair p, and at step
t works on column `t + k - height`, so each row runs one column ahead of the row below it.

Strips are counted up from each pair's last row, so that all pairs end on the same edge. Whatever
belongs to columns is stored at `MARGIN + column * across + p`, which puts the items that a step
needs side by side: its `window`.
"""

from typing import Any, NamedTuple

import numpy as np

from softdtw.kernels.cpu.compiling import Array, allocating, filled, inlined
from softdtw.kernels.cpu.moves import load, rotated
from softdtw.kernels.cpu.vectors import (
    LANES,
    TILE,
    Vector,
    any_lane,
    full,
    highest,
    lowest,
    minimum,
    where,
    with_lane,
)

NEVER = 2**31 - 1
MARGIN = 2 * LANES
_int64: Any = np.int64  # in compiled code it is what `int` means


class Pairs(NamedTuple):
    """A `Grid` as arrays. Pair number `i * columns + j` is entry `[i, j]` of the batch."""

    columns: int
    gamma: float
    subsequence: bool
    penalty: Array
    x_lengths: Array
    y_lengths: Array
    band: Array
    """It has no rows when there is no band."""


class Group(NamedTuple):
    pairs: Pairs
    members: Array
    across: int
    height: int
    strips: int
    columns: int
    most_steps: int
    lag: Vector
    """A lane's column is the step less this."""
    last_row: Vector
    """A lane's row in strip 0."""
    y_lengths: Vector
    starts: Array
    stops: Array
    """The band: one vector for each strip."""


class Strip(NamedTuple):
    """All that the recursions know of a group. Its steps are counted from 0."""

    number: int
    across: int
    height: int
    gamma: float
    first: int
    """The top row begins one column short of this, where it reads its diagonal."""
    steps: int
    row: Vector
    column: Vector
    """Each lane's column at step 0."""
    start: Vector
    stop: Vector
    opening: Vector
    """Paths may begin in the columns below this, which takes `opening_steps`."""
    opening_steps: int


@inlined
def entry(shape: tuple[int, int], columns: int, pair: int) -> tuple[int, int]:
    """The index of a pair in an array that broadcasts over a batch of so many columns."""
    i, j = divmod(pair, columns) if pair >= columns else (0, pair)
    return i if shape[0] > 1 else 0, j if shape[1] > 1 else 0


@inlined
def in_lanes(array: Array, like: Array, pairs: Pairs, members: Array, across: int) -> Vector:
    """Each member's entry of `array` in all of its lanes, and 0 in the lanes of no member."""
    vector = full(like, 0)
    for p in range(len(members)):
        number = array[entry(array.shape[:2], pairs.columns, members[p])]
        for lane in range(p, LANES, across):
            vector = with_lane(vector, lane, number)
    return vector


@allocating
def make_group(pairs: Pairs, members: Array, across: int) -> Group:
    height = LANES // across
    heights = in_lanes(pairs.x_lengths, pairs.band, pairs, members, across)
    widths = in_lanes(pairs.y_lengths, pairs.band, pairs, members, across)
    level = full(heights, 0)
    for lane in range(across, LANES):
        level = with_lane(level, lane, lane // across)
    strips = (highest(heights) + height - 1) // height
    starts = filled(pairs.band, 1, strips * LANES, NEVER)[0]
    stops = filled(pairs.band, 1, strips * LANES, 0)[0]
    for p in range(len(members)):
        n = pairs.x_lengths[entry(pairs.x_lengths.shape[:2], pairs.columns, members[p])]
        m = pairs.y_lengths[entry(pairs.y_lengths.shape[:2], pairs.columns, members[p])]
        band = pairs.band[entry(pairs.band.shape[:2], pairs.columns, members[p])]
        for i in range(np.uint64(n)):
            slot = np.uint64((n - 1 - np.int64(i)) * across + p)
            starts[slot] = band[i, 0] if len(band) else 0
            stops[slot] = band[i, 1] if len(band) else m
    columns, widest = _int64(highest(widths)), 0
    for at in range(0, strips * LANES, LANES):
        widest = max(widest, highest(load(stops, at)) - lowest(load(starts, at)))
    lag, last_row = height - level, heights - 1 - level
    return Group(
        pairs,
        members,
        across,
        height,
        strips,
        columns,
        widest + height,
        lag,
        last_row,
        widths,
        starts,
        stops,
    )


@inlined
def fits(group: Group, members: Array, across: int) -> bool:
    """Whether `members` would be laid out just as the group's own are."""
    pairs = group.pairs
    shapes = pairs.x_lengths.size * pairs.y_lengths.size * pairs.band.shape[0] * pairs.band.shape[1]
    return shapes == 1 and across == group.across and len(members) == len(group.members)


@inlined
def strip_of(group: Group, number: int, columns: int) -> Strip:
    """Strip `number`, as far as it is needed for the first `columns` columns."""
    start, stop = load(group.starts, number * LANES), load(group.stops, number * LANES)
    first = _int64(lowest(start))
    steps = min(highest(stop), columns) + group.height - first
    row, anywhere = group.last_row - number * group.height, group.pairs.subsequence
    return Strip(
        number,
        group.across,
        group.height,
        group.pairs.gamma,
        first,
        steps,
        row,
        first - group.lag,
        start,
        stop,
        where(row == 0, full(row, NEVER if anywhere else 1), -NEVER),
        any_lane(row == 0) * (steps if anywhere else group.height + 1),
    )


@inlined
def window(strip: Strip, step: int) -> int:
    """Where the items of the lanes' columns begin."""
    return (strip.first + step) * strip.across + MARGIN - LANES


@inlined
def column_slots(group: Group) -> int:
    """The size of an array with an item for each column, and a margin on either side."""
    return (group.columns + TILE) * group.across + 2 * MARGIN


@inlined
def is_kept(strip: Strip, step: int) -> Vector:
    column = strip.column + step
    return (column >= strip.start) & (column < strip.stop)


@inlined
def sum_by_pair(group: Group, vector: Vector) -> Vector:
    """In each lane, the sum over the lanes of its pair."""
    span = group.across
    while span < LANES:
        vector += rotated(vector, span)
        span *= 2
    return vector


@inlined
def least_by_pair(group: Group, vector: Vector) -> Vector:
    """In each lane, the minimum over the lanes of its pair."""
    span = group.across
    while span < LANES:
        vector = minimum(vector, rotated(vector, span))
        span *= 2
    return vector
