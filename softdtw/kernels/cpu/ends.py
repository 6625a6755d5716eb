"""The last row: from the forward edge to the values, and to the flow that starts back up."""

import math

import numpy as np

from softdtw.kernels.cpu.compiling import Array, borrowing, inlined
from softdtw.kernels.cpu.groups import MARGIN, NEVER, Group, least_by_pair, sum_by_pair
from softdtw.kernels.cpu.moves import load, store
from softdtw.kernels.cpu.scaled import at_exponent
from softdtw.kernels.cpu.strips import EXPONENT, LOG2_E, MANTISSA, TANGENT
from softdtw.kernels.cpu.vectors import (
    LANES,
    Vector,
    absolute,
    any_lane,
    full,
    is_double,
    lane_of,
    minimum,
    where,
)
from softdtw.kernels.cpu.workspace import Workspace

# Float32 holds whole exponents exactly up to 2**24. Well before that, the rounding of one cell's
# cost is no longer small beside γ. Pairs past this limit are left for a float64 sweep.
_FLOAT32_EXPONENTS = 2**22


@inlined
def _end_exponents(group: Group, edge: Array, step: int, first: Vector) -> Vector:
    column = step - group.lag
    ends = (column >= first) & (column < group.y_lengths)
    return where(ends, load(edge[EXPONENT], step * group.across + MARGIN - LANES), math.inf)


@borrowing
def finish(group: Group, work: Workspace, faults: Vector, values: Array, end_values: Array) -> bool:
    """Write the members' values, and into the flow the probability of ending in each column.

    Returns whether any of them needs float64.
    """
    gamma, height, edge, flow = group.pairs.gamma, group.height, work.edge, work.flow[0]
    first = full(group.lag, 0) if group.pairs.open_end else group.y_lengths - 1
    steps = range(height, group.columns + height, height)
    least = full(edge, math.inf)
    for step in steps:
        least = minimum(least, _end_exponents(group, edge, step, first))
    least = least_by_pair(group, least)
    limited = gamma > 0 and not is_double(edge)
    usable = absolute(least) < (_FLOAT32_EXPONENTS if limited else math.inf)

    total, best = full(edge, 0), full(first, NEVER)
    for step in steps:
        exponent = _end_exponents(group, edge, step, first)
        at = step * group.across + MARGIN - LANES
        part = at_exponent(load(edge[MANTISSA], at), exponent, least)
        store(flow, at, part)
        total += part
        best = where(exponent == least, minimum(best, step - group.lag), best)
    total, best = sum_by_pair(group, total), least_by_pair(group, best)
    for step in steps:
        at = step * group.across + MARGIN - LANES
        probability = (
            load(flow, at) / total if gamma else where(step - group.lag == best, full(edge, 1), 0)
        )
        store(flow, at, where(usable & (faults == 0), probability, 0))

    least = where(faults == 0, where(usable, least, math.inf), math.nan)
    scale, overflowed = lane_of(full(edge, LOG2_E / gamma), 0), False  # as rounded in the sweep
    for p in range(len(group.members)):
        i, j = divmod(group.members[p], group.pairs.columns)
        values[i, j] = _total(lane_of(least, p), lane_of(total, p), gamma, scale)
        overflowed |= limited and values[i, j] == math.inf
        for column in range(end_values.shape[2] if len(end_values) else 0):
            found = math.inf
            if column < lane_of(group.y_lengths, p):
                at = MARGIN + column * group.across + p
                found = _total(edge[EXPONENT, at], edge[MANTISSA, at], gamma, scale)
            end_values[i, j, column] = math.nan if lane_of(faults, p) else found
    return overflowed


@inlined
def _total(exponent: float, mantissa: float, gamma: float, scale: float) -> float:
    """R in float64, from the number format of the sweep."""
    if gamma and exponent < math.inf:
        return (np.float64(exponent) - math.log2(np.float64(mantissa))) / scale
    return np.float64(exponent)


@borrowing
def finish_tangent(group: Group, work: Workspace) -> None:
    """Write the tangent of the flow that `finish` wrote."""
    if not (group.pairs.gamma and group.pairs.open_end):
        return
    edge, flow, d_flow = work.edge, work.flow[0], work.flow[1]
    places = range(MARGIN, MARGIN + group.columns * group.across, LANES)
    mean = full(edge, 0)
    for at in places:
        probability = load(flow, at)
        mean += where(probability > 0, probability * load(edge[TANGENT], at), 0)
    mean = sum_by_pair(group, mean)
    for at in places:
        probability = load(flow, at)
        change = probability * (mean - load(edge[TANGENT], at)) / group.pairs.gamma
        store(d_flow, at, where(probability > 0, change, 0))


@borrowing
def fed_columns(group: Group, flow: Array, start: int, stop: int) -> tuple[int, int]:
    """Narrow the columns `start:stop` to those from the first to the last that has any flow."""
    low, high = max(start, 0) * group.across, min(stop, group.columns) * group.across
    while low + LANES <= high and not any_lane(load(flow, low + MARGIN) != 0):
        low += LANES
    while low + LANES <= high and not any_lane(load(flow, high - LANES + MARGIN) != 0):
        high -= LANES
    while low < high and flow[low + MARGIN] == 0:
        low += 1
    while low < high and flow[high - 1 + MARGIN] == 0:
        high -= 1
    return low // group.across, (high + group.across - 1) // group.across
