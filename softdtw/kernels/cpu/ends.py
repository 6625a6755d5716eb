"""The last row: from the forward edge to the values, and to the flow that starts back up."""

import math

import numpy as np

from softdtw.kernels.cpu.compiling import Array, borrowing, inlined
from softdtw.kernels.cpu.groups import MARGIN, NEVER, Group, entry, least_by_pair, sum_by_pair
from softdtw.kernels.cpu.moves import load, store
from softdtw.kernels.cpu.strips import EXPONENT, LOG2_E, MANTISSA, TANGENT
from softdtw.kernels.cpu.vectors import (
    LANES,
    Vector,
    absolute,
    full,
    is_double,
    lane_of,
    minimum,
    where,
)
from softdtw.kernels.cpu.weights import at_exponent

# Float32 holds whole exponents exactly up to 2**24. Well before that, the rounding of one cell's
# cost is no longer small beside γ. Pairs past this limit are left for a float64 sweep.
_FLOAT32_EXPONENTS = 2**22


@inlined
def _end_exponents(group: Group, edge: Array, step: int, first: Vector) -> Vector:
    column = step - group.lag
    ends = (column >= first) & (column < group.y_lengths)
    return where(ends, load(edge[EXPONENT], step * group.across + MARGIN - LANES), math.inf)


@borrowing
def finish(group: Group, edge: Array, faults: Vector, flow: Array, values: Array) -> None:
    """Write the members' values, and into `flow` the probability of ending in each column."""
    gamma, height = group.pairs.gamma, group.height
    first = group.y_lengths - 1
    if group.pairs.subsequence:
        first = least_by_pair(group, where(group.lag == height, load(group.starts, 0), NEVER))
    steps = range(height, group.columns + height, height)
    least = full(edge, math.inf)
    for step in steps:
        least = minimum(least, _end_exponents(group, edge, step, first))
    least = least_by_pair(group, least)
    usable = absolute(least) < (_FLOAT32_EXPONENTS if gamma and not is_double(edge) else math.inf)

    total, best = full(edge, 0), full(first, NEVER)
    for step in steps:
        exponent = _end_exponents(group, edge, step, first)
        at = step * group.across + MARGIN - LANES
        weight = at_exponent(load(edge[MANTISSA], at), exponent, least)
        store(flow, at, weight)
        total += weight
        best = where(exponent == least, minimum(best, step - group.lag), best)
    total, best = sum_by_pair(group, total), least_by_pair(group, best)
    for step in steps:
        at = step * group.across + MARGIN - LANES
        share = (
            load(flow, at) / total if gamma else where(step - group.lag == best, full(edge, 1), 0)
        )
        store(flow, at, where(usable & (faults == 0), share, 0))

    least = where(faults == 0, where(usable, least, math.inf), math.nan)
    for p in range(len(group.members)):
        value = np.float64(lane_of(least, p))
        if gamma and value < math.inf:
            scale = lane_of(full(edge, LOG2_E / gamma), 0)  # as rounded in the sweep
            value = (value - math.log2(np.float64(lane_of(total, p)))) / scale
        values[entry(values.shape[:2], group.pairs.columns, group.members[p])] = value


@borrowing
def finish_tangent(group: Group, edge: Array, flow: Array, moved: Array) -> None:
    """Write into `moved` the tangent of the `flow` that `finish` wrote."""
    if not (group.pairs.gamma and group.pairs.subsequence):
        return
    places = range(MARGIN, MARGIN + group.columns * group.across, LANES)
    mean = full(edge, 0)
    for at in places:
        share = load(flow, at)
        mean += where(share > 0, share * load(edge[TANGENT], at), 0)
    mean = sum_by_pair(group, mean)
    for at in places:
        share = load(flow, at)
        change = share * (mean - load(edge[TANGENT], at)) / group.pairs.gamma
        store(moved, at, where(share > 0, change, 0))


@borrowing
def fed_columns(group: Group, flow: Array, start: int, stop: int) -> tuple[int, int]:
    """Narrow the columns `start:stop` to those from the first to the last that has any flow."""
    low, high = max(start, 0) * group.across, min(stop, group.columns) * group.across
    while low < high and flow[low + MARGIN] == 0:
        low += 1
    while low < high and flow[high - 1 + MARGIN] == 0:
        high -= 1
    return low // group.across, (high + group.across - 1) // group.across
