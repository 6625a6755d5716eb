"""A group's whole sweep: down its strips for the value, and back up them for the derivatives.

The way down keeps only the edge above each *block* of strips. The way up recomputes one block's
odds at a time, and only left of the last column that any path reaches. That keeps the work in the
cache, which is faster than reading a stored table back, and memory grows as m·√n.

`source` is the module `series` or `tables`. `tangents` is None except in a Hessian product.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from softdtw.kernels.cpu import ends, strips
from softdtw.kernels.cpu.compiling import Array, allocating, borrowing, filled, inlined, scratch
from softdtw.kernels.cpu.groups import (
    NEVER,
    Group,
    Strip,
    in_lanes,
    is_kept,
    entry,
    strip_of,
    sum_by_pair,
)
from softdtw.kernels.cpu.strips import COST, MANTISSA, MASS, MOVED
from softdtw.kernels.cpu.vectors import (
    LANES,
    TILE,
    Vector,
    any_lane,
    full,
    lane_of,
    load,
    store,
    where,
)

CACHE_BYTES = 2**20  # about the second-level cache of one core
VALUE, GRADIENT, PATH = 0, 1, 2


class Job(NamedTuple):
    """What to find, and the arrays that get it. Those that the goal does not need are empty."""

    goal: int
    metric: int
    values: Array
    warps: Array
    spans: Array
    results: Any
    """Arrays of zeros, shaped like the inputs."""


class _Work(NamedTuple):
    penalty: Vector
    penalty_tangent: Vector
    cells: Array
    edge: Array
    odds: Array
    moves: Array
    """`odds` and `moves` have a row for each strip of a block."""


@borrowing
def _reach(group: Group, bottom: int, count: int) -> tuple[int, int]:
    """The part of the edge that `count` strips from `bottom` upward touch."""
    low, high = NEVER, 0
    for number in range(bottom, min(bottom + count, group.strips)):
        strip = strip_of(group, number, group.columns)
        low, high = min(low, strip.first), max(high, strip.first + strip.steps)
    return low * group.across, high * group.across + LANES


@borrowing
def _descend(
    source: Any,
    costs: Any,
    tangents: Any,
    metric: int,
    group: Group,
    strip: Strip,
    work: _Work,
    row: int,
) -> Vector:
    """Go down one strip, leaving its odds in `row` unless that is negative."""
    cells, steps = work.cells[COST], (np.int64(0), strip.steps)
    odds = work.odds[max(row, 0)]
    source.fill(costs, metric, group, strip, steps, cells)
    kept = odds[: len(odds) if row >= 0 or tangents is not None else 0]
    if group.pairs.gamma:
        faults = strips.soft_forward(group, strip, cells, work.penalty, work.edge, kept)
    else:
        faults = strips.hard_forward(group, strip, cells, work.penalty, work.edge, kept)
    if tangents is not None:
        source.fill_tangent(costs, tangents, metric, group, strip, steps, cells)
        moves = work.moves[max(row, 0)]
        strips.tangent_forward(group, strip, cells, work.penalty_tangent, work.edge, odds, moves)
    return faults


@borrowing
def _spoil(
    group: Group, strip: Strip, steps: tuple[int, int], faults: Vector, cells: Array
) -> None:
    """Widen the filled `steps` to the whole strip, with NaN in every cell of a faulty pair."""
    for step in range(strip.steps):
        spoilt = is_kept(strip, strip.first + step - group.lag) & (faults != 0)
        for row in range(MASS, len(cells)):
            mass = load(cells[row], step * LANES) if steps[0] <= step < steps[1] else full(cells, 0)
            store(cells[row], step * LANES, where(spoilt, math.nan, mass))


@borrowing
def _trace(group: Group, strip: Strip, steps: tuple[int, int], masses: Array, spans: Array) -> None:
    """Write the columns that the hard path covers in each of the strip's rows."""
    start = stop = full(strip.row, 0)
    for step in range(steps[0], steps[1]):
        on_path, column = load(masses, step * LANES) > 0, strip.first + step - group.lag
        start, stop = where(on_path & (stop == 0), column, start), where(on_path, column + 1, stop)
    for lane in range(LANES):
        if lane_of(stop, lane):
            span = spans[entry(spans, group.pairs, group.members[lane % group.across])]
            span[lane_of(strip.row, lane), 0] = lane_of(start, lane)
            span[lane_of(strip.row, lane), 1] = lane_of(stop, lane)


@inlined
def _copy(source: Array, source_at: int, target: Array, target_at: int, size: int) -> None:
    for k in range(0, size, LANES):
        store(target, target_at + k, load(source, source_at + k))


@allocating
def sweep(source: Any, inputs: Any, directions: Any, group: Group, job: Job) -> None:
    """`directions` is None, or the tangents of `inputs` and of the penalty."""
    like, pairs, members = inputs[0], group.pairs, group.members
    costs = source.read(inputs, group)
    penalty = penalty_tangent = in_lanes(pairs.penalty, like, pairs, members, group.across)
    tangents, orders = None, 1
    if directions is not None:
        tangents, orders = source.read(directions[0], group), 2
        penalty_tangent = in_lanes(directions[1], like, pairs, members, group.across)

    steps = 0
    for number in range(group.strips):
        steps = max(steps, strip_of(group, number, group.columns).steps)
    block = group.strips
    if job.goal != VALUE:
        fitting = CACHE_BYTES // (3 * orders * steps * LANES * like.itemsize)
        balanced = int(math.sqrt(group.strips / group.height))  # as much in edges as in odds
        block = block if block <= fitting else max(fitting // 2, balanced, 1)
    blocks = (group.strips + block - 1) // block
    widest = 0
    for bottom in range(block, group.strips, block):
        low, high = _reach(group, bottom, block)
        widest = max(widest, high - low)

    edge_size = (group.columns + 2 * group.height) * group.across + 2 * LANES
    odds_size = 0 if job.goal == VALUE else 3 * steps * LANES
    work = _Work(
        penalty,
        penalty_tangent,
        scratch(like, 1 + orders, (steps + TILE) * LANES),
        filled(like, 1 + orders, edge_size, math.inf),
        scratch(like, block, odds_size),
        scratch(like, block, odds_size * (orders - 1)),
    )
    edge, cells = work.edge, work.cells
    for at in range(0, edge.shape[1], LANES):
        store(edge[MANTISSA], at, full(like, 1))
    saved = scratch(like, blocks * len(edge), widest)
    flow = filled(like, orders, edge_size, 0.0)

    faults = full(like, 0)
    for number in range(group.strips - 1, -1, -1):
        which, row = divmod(number, block)
        if which and (row == block - 1 or number == group.strips - 1):
            low, high = _reach(group, which * block, block)
            for part in range(len(edge)):
                _copy(edge[part], low, saved[which * len(edge) + part], 0, high - low)
        strip = strip_of(group, number, group.columns)
        row = row if which == 0 and job.goal != VALUE else -1
        faults += _descend(source, costs, tangents, job.metric, group, strip, work, row)
    faults = sum_by_pair(group, faults)
    ends.finish(group, edge, faults, flow[0], job.values)
    if job.goal == VALUE:
        return
    if directions is not None:
        ends.finish_tangent(group, edge, flow[0], flow[1])

    results, warps = source.open_results(job.results, group), full(like, 0)
    fed = ends.fed_columns(group, flow[0], np.int64(0), group.columns)
    for which in range(blocks):
        bottom, top = which * block, min((which + 1) * block, group.strips)
        if which:
            low, high = _reach(group, bottom, block)
            for part in range(len(edge)):
                _copy(saved[which * len(edge) + part], 0, edge[part], low, high - low)
            for number in range(top - 1, bottom - 1, -1):
                strip = strip_of(group, number, fed[1])
                _descend(source, costs, tangents, job.metric, group, strip, work, number - bottom)
        for number in range(bottom, top):
            strip, odds = strip_of(group, number, group.columns), work.odds[number - bottom]
            first, stop, warped = strips.backward(group, strip, odds, flow[0], fed, cells[MASS])
            if directions is not None:
                moves = work.moves[number - bottom]
                warped = strips.tangent_backward(
                    group, strip, odds, moves, flow[1], (first, stop), cells[MASS], cells[MOVED]
                )
            warps += warped
            fed = ends.fed_columns(group, flow[0], strip.first + first - 1, fed[1])
            if any_lane(faults != 0):
                _spoil(group, strip, (first, stop), faults, cells)
                first, stop = 0, strip.steps
            if job.goal == PATH:
                _trace(group, strip, (first, stop), cells[MASS], job.spans)
            elif directions is None:
                source.drain(costs, job.metric, group, strip, (first, stop), cells, results)
            else:
                source.drain_tangent(
                    costs, tangents, job.metric, group, strip, (first, stop), cells, results
                )
    source.close_results(job.results, group, results)
    warps = where(faults == 0, sum_by_pair(group, warps), math.nan)
    for p in range(len(members)):
        job.warps[members[p]] = lane_of(warps, p)
