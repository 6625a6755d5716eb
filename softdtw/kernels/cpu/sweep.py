"""A group's whole sweep: down its strips for the value, and back up them for the derivatives.

`source` is the module `series` or `tables`, and `costs` is what it made of the inputs.
`tangents` is None except in a Hessian product; Numba drops the branches that do not apply.
"""

import math
from collections.abc import Callable
from functools import cache
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np

from softdtw.kernels.cpu import ends, strips
from softdtw.kernels.cpu.compiling import Array, borrowing, entry_point
from softdtw.kernels.cpu.groups import (
    Group,
    Pairs,
    Strip,
    entry,
    fits,
    in_lanes,
    is_kept,
    make_group,
    strip_of,
    sum_by_pair,
)
from softdtw.kernels.cpu.moves import load, store
from softdtw.kernels.cpu.strips import COST, MASS, MOVED
from softdtw.kernels.cpu.threads import take_ticket
from softdtw.kernels.cpu.vectors import LANES, Vector, any_lane, full, lane_of, where
from softdtw.kernels.cpu.workspace import Workspace, allocate, exchange_edge

VALUE, GRADIENT, PATH = 0, 1, 2


class Job(NamedTuple):
    """What to find, and the arrays that get it. Those that the goal does not need are empty."""

    goal: int
    metric: int
    odds_budget: int
    values: Array
    warps: Array
    spans: Array
    results: Any
    """Arrays of zeros, shaped like the inputs."""


class _Costs(NamedTuple):
    """A group's costs and penalty, or their tangents."""

    cells: Any
    penalty: Vector


@cache
def kernel_for(source: ModuleType, dtype: np.dtype, hessian: bool) -> Callable[..., None]:
    """The function that each thread runs. Plain tuples pass to it faster than named ones."""

    def kernel(
        inputs: Any, along: Any, grid: Any, task: Any, order: Array, groups: Array, counter: Array
    ) -> None:
        pairs, job, like, ticket = Pairs(*grid), Job(*task), inputs[0], take_ticket(counter)
        while ticket < len(groups):
            members, across = order[groups[ticket, 0] : groups[ticket, 1]], groups[ticket, 2]
            layout = make_group(pairs, members, across)
            while True:  # for as long as the layout serves
                group, tangents = Group(pairs, members, *layout[2:]), None
                penalty = in_lanes(pairs.penalty, like, pairs, members, across)
                costs = _Costs(source.prepare(inputs, job.metric, group), penalty)
                source.exchange(inputs, group, costs.cells, np.bool_(False))
                if along is not None:
                    penalty = in_lanes(along[1], like, pairs, members, across)
                    tangents = _Costs(source.prepare(along[0], job.metric, group), penalty)
                    source.exchange(along[0], group, tangents.cells, np.bool_(False))
                orders = np.int64(2 if hessian else 1)
                work = allocate(like, group, job.goal != VALUE, orders, job.odds_budget)
                faults = _down(source, costs, tangents, group, work, job.values)
                if job.goal != VALUE:
                    results = source.prepare(job.results, job.metric, group)
                    _up(source, costs, tangents, group, work, faults, job, results)
                    if job.goal == GRADIENT:
                        source.exchange(job.results, group, results, np.bool_(True))
                ticket = take_ticket(counter)
                if ticket >= len(groups):
                    break
                members = order[groups[ticket, 0] : groups[ticket, 1]]
                if not fits(layout, members, groups[ticket, 2]):
                    break

    return entry_point(kernel, f"{source.__name__.rpartition('.')[2]}_{dtype}_{hessian}")


@borrowing
def _down_strip(
    source: Any, costs: _Costs, tangents: Any, strip: Strip, work: Workspace, keep: bool
) -> Vector:
    """Go down one strip, and if asked `keep` its odds for the way up."""
    cells, steps, row = work.cells[COST], (np.int64(0), strip.steps), strip.number % work.block
    source.fill(costs.cells, strip, steps, cells)
    strips.forbid_outside(strip, cells)
    odds = work.odds[row, : work.odds.shape[1] * (keep or tangents is not None)]
    if strip.gamma:
        checksum = strips.soft_forward(strip, cells, costs.penalty, work.edge, odds)
    else:
        checksum = strips.hard_forward(strip, cells, costs.penalty, work.edge, odds)
    if tangents is not None:
        source.fill_tangent(costs.cells, tangents.cells, strip, steps, cells)
        moves = work.moves[row]
        strips.tangent_forward(strip, cells, tangents.penalty, work.edge, odds, moves)
    return checksum


@borrowing
def _down(
    source: Any, costs: _Costs, tangents: Any, group: Group, work: Workspace, values: Array
) -> Vector:
    """Find the values. Returns 1 in the lanes of the pairs that have a cost of NaN or -inf."""
    checksum = full(work.cells, 0)
    for bottom in range((group.strips - 1) // work.block * work.block, -1, -work.block):
        if bottom:
            exchange_edge(group, work, bottom, np.bool_(False))
        for number in range(min(bottom + work.block, group.strips) - 1, bottom - 1, -1):
            strip = strip_of(group, number, group.columns)
            checksum += _down_strip(source, costs, tangents, strip, work, bottom == 0)
    faults = where(sum_by_pair(group, checksum) > -math.inf, full(checksum, 0), 1)
    ends.finish(group, work.edge, faults, work.flow[0], values)
    if tangents is not None:
        ends.finish_tangent(group, work.edge, work.flow[0], work.flow[1])
    return faults


@borrowing
def _up(
    source: Any,
    costs: _Costs,
    tangents: Any,
    group: Group,
    work: Workspace,
    faults: Vector,
    job: Job,
    results: Any,
) -> None:
    """Follow the paths back, and turn each strip's alignment into the job's results."""
    cells, flow, warps = work.cells, work.flow[0], full(faults, 0)
    fed = ends.fed_columns(group, flow, np.int64(0), group.columns)
    for number in range(group.strips):
        row = number % work.block
        if number and not row:  # a new block, of which no path reaches the columns past `fed`
            exchange_edge(group, work, number, np.bool_(True))
            for above in range(min(number + work.block, group.strips) - 1, number - 1, -1):
                strip = strip_of(group, above, fed[1])
                _down_strip(source, costs, tangents, strip, work, np.bool_(True))
        strip, odds = strip_of(group, number, group.columns), work.odds[row]
        steps, warped = strips.backward(strip, odds, flow, fed, cells[MASS])
        if tangents is not None:
            warped = strips.tangent_backward(
                strip, odds, work.moves[row], work.flow[1], steps, cells[MASS], cells[MOVED]
            )
        warps += warped
        fed = ends.fed_columns(group, flow, strip.first + steps[0] - 1, fed[1])
        if any_lane(faults != 0):
            steps = _spoil(strip, steps, faults, cells)
        if tangents is not None:
            source.drain_tangent(costs.cells, tangents.cells, strip, steps, cells, results)
        elif job.goal == PATH:
            _trace(group, strip, steps, cells[MASS], job.spans)
        else:
            source.drain(costs.cells, strip, steps, cells, results)
    warps = where(faults == 0, sum_by_pair(group, warps), math.nan)
    for p in range(len(group.members)):
        job.warps[entry(job.warps.shape[:2], group.pairs.columns, group.members[p])] = lane_of(
            warps, p
        )


@borrowing
def _spoil(strip: Strip, steps: tuple[int, int], faults: Vector, cells: Array) -> tuple[Any, int]:
    """Widen the filled `steps` to the whole strip, with NaN in every cell of a faulty pair."""
    for step in range(strip.steps):
        spoilt = is_kept(strip, step) & (faults != 0)
        for row in range(MASS, len(cells)):
            mass = load(cells[row], step * LANES) if steps[0] <= step < steps[1] else full(cells, 0)
            store(cells[row], step * LANES, where(spoilt, math.nan, mass))
    return np.int64(0), strip.steps


@borrowing
def _trace(group: Group, strip: Strip, steps: tuple[int, int], masses: Array, spans: Array) -> None:
    """Write the columns that the hard path covers in each of the strip's rows."""
    start = stop = full(strip.row, 0)
    for step in range(steps[0], steps[1]):
        on_path, column = load(masses, step * LANES) > 0, strip.column + step
        start, stop = where(on_path & (stop == 0), column, start), where(on_path, column + 1, stop)
    for lane in range(LANES):
        if lane_of(stop, lane):
            span = spans[
                entry(
                    spans.shape[:2], group.pairs.columns, group.members[lane & (group.across - 1)]
                )
            ]
            span[lane_of(strip.row, lane), 0] = lane_of(start, lane)
            span[lane_of(strip.row, lane), 1] = lane_of(stop, lane)
