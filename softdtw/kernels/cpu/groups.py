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

from softdtw.kernels.band import band_columns
from softdtw.kernels.cpu.buffers import filled
from softdtw.kernels.cpu.compiling import Array, allocating, borrowing, inlined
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
_band_columns = borrowing(band_columns)


class Pairs(NamedTuple):
    """A `Grid` as arrays. Pair number `i * columns + j` is entry `[i, j]` of the batch."""

    columns: int
    gamma: float
    open_start: bool
    open_end: bool
    rise: int
    run: int
    penalties: Array
    """`[p, q, 3]`."""
    sizes: Array
    """`[p, q, 3]` int32: n, m, and the radius of the band or -1."""
    reach: Array
    """`[p, q, n, 2]` int32, which narrows the band unless it has no rows."""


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
def size_of(sizes: Array, columns: int, pair: int) -> tuple[int, int, int]:
    """A pair's n, m and radius."""
    i, j = entry(sizes.shape[:2], columns, pair)
    return _int64(sizes[i, j, 0]), _int64(sizes[i, j, 1]), _int64(sizes[i, j, 2])


@inlined
def kept_columns(row: int, n: int, m: int, radius: int, rise: int, run: int) -> tuple[int, int]:
    return _band_columns(row, n, m, radius, rise, run) if radius >= 0 else (0, m)


@inlined
def penalties_in_lanes(penalties: Array, group: Group) -> tuple[Vector, Vector, Vector]:
    """Each member's three penalties in all of its lanes."""
    diagonal, up = full(penalties, penalties[0, 0, 0]), full(penalties, penalties[0, 0, 1])
    left = full(penalties, penalties[0, 0, 2])
    for lane in range(LANES if penalties.size > 3 else 0):
        i, j = entry(penalties.shape[:2], group.pairs.columns, member_in(group, lane))
        diagonal = with_lane(diagonal, lane, penalties[i, j, 0])
        up, left = (
            with_lane(up, lane, penalties[i, j, 1]),
            with_lane(left, lane, penalties[i, j, 2]),
        )
    return diagonal, up, left


@inlined
def member_in(group: Group, lane: int) -> int:
    """The pair in a lane, or for a spare lane the last one."""
    return group.members[min(lane & (group.across - 1), len(group.members) - 1)]


@allocating
def make_group(pairs: Pairs, members: Array, across: int) -> Group:
    height = LANES // across
    heights = widths = level = full(pairs.sizes, 0)
    for lane in range(LANES):
        level = with_lane(level, lane, lane // across)
        if lane & (across - 1) < len(members):
            n, m, _ = size_of(pairs.sizes, pairs.columns, members[lane & (across - 1)])
            heights, widths = with_lane(heights, lane, n), with_lane(widths, lane, m)
    strips = (highest(heights) + height - 1) // height
    starts = filled(pairs.sizes, 1, strips * LANES, NEVER)[0]
    stops = filled(pairs.sizes, 1, strips * LANES, 0)[0]
    for p in range(len(members)):
        n, m, radius = size_of(pairs.sizes, pairs.columns, members[p])
        reach = pairs.reach[entry(pairs.reach.shape[:2], pairs.columns, members[p])]
        for i in range(n):
            slot = np.uint64((n - 1 - i) * across + p)
            starts[slot], stops[slot] = kept_columns(i, n, m, radius, pairs.rise, pairs.run)
            if len(reach):
                starts[slot] = max(starts[slot], reach[i, 0])
                stops[slot] = min(stops[slot], reach[i, 1])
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
    alike = group.pairs.sizes.size == 3 and not group.pairs.reach.size
    return alike and across == group.across and len(members) == len(group.members)


@inlined
def strip_of(group: Group, number: int, columns: int) -> Strip:
    """Strip `number`, as far as it is needed for the first `columns` columns."""
    start, stop = load(group.starts, number * LANES), load(group.stops, number * LANES)
    first = _int64(lowest(start))
    steps = min(highest(stop), columns) + group.height - first
    row, anywhere = group.last_row - number * group.height, group.pairs.open_start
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
def reached_columns(strip: Strip, steps: tuple[int, int], cells: Array) -> tuple[Vector, Vector]:
    """Each lane's `(start, stop)` around its cells that are not 0; both are 0 if it has none."""
    start = stop = full(strip.row, 0)
    for step in range(steps[0], steps[1]):
        reached, column = load(cells, step * LANES) != 0, strip.column + step
        start, stop = where(reached & (stop == 0), column, start), where(reached, column + 1, stop)
    return start, stop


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
