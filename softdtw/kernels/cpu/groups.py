"""How pairs are laid out in the lanes of a vector.

A *group* is `across` pairs swept together, a *strip* of `height` rows at a time, with
`across * height == LANES`. Many short pairs fill the lanes side by side; a long one fills them with
its own rows. Lane `k * across + p` holds the row k above the strip's bottom in pair p, and at step
t works on column `t + k - height`, so each row runs one column ahead of the row below it.

Strips are counted up from each pair's last row, so that all pairs end on the same edge. Whatever
belongs to columns is stored at `(column + height) * across + p`, which puts the items that a step
needs side by side at `t * across`.
"""

from typing import NamedTuple

import numpy as np

from softdtw.kernels.cpu.compiling import Array, allocating, filled, inlined
from softdtw.kernels.cpu.vectors import (
    LANES,
    Vector,
    full,
    highest,
    load,
    lowest,
    minimum,
    shift_down,
    where,
    with_lane,
)

NEVER = 2**31 - 1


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
    number: int
    first: int
    """Its first step. The top row is then one column short of the band, and reads its diagonal."""
    steps: int
    row: Vector
    start: Vector
    stop: Vector
    opening: Vector
    """Paths may begin in the columns below this."""


@inlined
def entry(array: Array, pairs: Pairs, pair: int) -> tuple[int, int]:
    """The index of a pair in an array that broadcasts over the batch."""
    i, j = divmod(pair, pairs.columns) if pair >= pairs.columns else (0, pair)
    return min(i, array.shape[0] - 1), min(j, array.shape[1] - 1)


@inlined
def in_lanes(array: Array, like: Array, pairs: Pairs, members: Array, across: int) -> Vector:
    """Each member's entry of `array` in all of its lanes, and 0 in the lanes of no member."""
    vector = full(like, 0)
    for p in range(len(members)):
        number = array[entry(array, pairs, members[p])]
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
        n = pairs.x_lengths[entry(pairs.x_lengths, pairs, members[p])]
        m = pairs.y_lengths[entry(pairs.y_lengths, pairs, members[p])]
        band = pairs.band[entry(pairs.band, pairs, members[p])]
        for i in range(np.uint64(n)):
            slot = np.uint64((n - 1 - np.int64(i)) * across + p)
            starts[slot] = band[i, 0] if len(band) else 0
            stops[slot] = band[i, 1] if len(band) else m
    columns, widest = np.int64(highest(widths)), 0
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
    alike = shapes == 1 and across == group.across and len(members) == len(group.members)
    return alike or members[0] == group.members[0]


@inlined
def strip_of(group: Group, number: int, columns: int) -> Strip:
    """Strip `number`, as far as it is needed for the first `columns` columns."""
    start, stop = load(group.starts, number * LANES), load(group.stops, number * LANES)
    first = np.int64(lowest(start))
    steps = min(highest(stop), columns) + group.height - first
    row = group.last_row - number * group.height
    opening = where(row == 0, full(row, NEVER if group.pairs.subsequence else 1), -NEVER)
    return Strip(number, first, steps, row, start, stop, opening)


@inlined
def is_kept(strip: Strip, column: Vector) -> Vector:
    return (column >= strip.start) & (column < strip.stop)


@inlined
def sum_by_pair(group: Group, vector: Vector) -> Vector:
    """In each lane, the sum over the lanes of its pair."""
    span = group.across
    while span < LANES:
        vector += shift_down(vector, vector, span)
        span *= 2
    return vector


@inlined
def least_by_pair(group: Group, vector: Vector) -> Vector:
    """In each lane, the minimum over the lanes of its pair."""
    span = group.across
    while span < LANES:
        vector = minimum(vector, shift_down(vector, vector, span))
        span *= 2
    return vector
