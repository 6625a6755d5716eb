"""A group's whole sweep: down its strips for the value, and back up them for the derivatives.

`source` is the module `series` or `tables`, and `costs` is what it made of the inputs. `tangents`
is None except in a Hessian product, and `weights` is None for the plain recursion. Numba drops the
branches that do not apply.
"""

import math
from collections.abc import Callable
from functools import cache
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np

from softdtw.kernels.cpu import ends, strips, tables
from softdtw.kernels.cpu.compiling import Array, borrowing, entry_point
from softdtw.kernels.cpu.groups import (
    Group,
    Pairs,
    Strip,
    fits,
    is_kept,
    make_group,
    penalties_in_lanes,
    reached_columns,
    strip_of,
    sum_by_pair,
)
from softdtw.kernels.cpu.moves import load, store
from softdtw.kernels.cpu.strips import ALIGNMENT, COST, D_ALIGNMENT
from softdtw.kernels.cpu.threads import OVERFLOWED, is_cancelled, take_ticket
from softdtw.kernels.cpu.vectors import LANES, Vector, any_lane, full, lane_of, where
from softdtw.kernels.cpu.workspace import Workspace, allocate, exchange_edge


class Results(NamedTuple):
    """Arrays of zeros for the whole `[p, q]` batch. Those that are not wanted are empty."""

    x: Array
    y: Array
    step_counts: Array
    alignment: Array
    spans: Array
    end_values: Array
    values: Array


class _Costs(NamedTuple):
    """What a group's cells and its three steps cost."""

    cells: Any
    penalties: tuple[Vector, Vector, Vector]


class _Tangents(NamedTuple):
    """The tangents of `_Costs`, of which `bias` takes the place of `cells` if it has any items."""

    cells: Any
    penalties: tuple[Vector, Vector, Vector]
    bias: tables.FlatTable


@cache
def kernel_for(
    source: ModuleType, dtype: np.dtype, hessian: bool, weighted: bool
) -> Callable[..., None]:
    """The function that each thread runs. Plain tuples pass to it faster than named ones."""

    def kernel(
        batch: Any,
        weights: Array,
        kind: int,
        goes_back: bool,
        budget: int,
        order: Array,
        groups: Array,
        inputs: Any,
        along: Any,
        outputs: Any,
        signals: Array,
    ) -> None:
        pairs, results, ticket = Pairs(*batch), Results(*outputs), take_ticket(signals)
        while ticket < len(groups):
            members = order[groups[ticket, 0] : groups[ticket, 1]]
            layout = make_group(pairs, members, groups[ticket, 2])
            while True:  # for as long as the layout serves
                group, tangents = Group(pairs, members, *layout[2:]), None
                cells = source.prepare(inputs, kind, group)
                source.exchange(inputs, group, cells, np.bool_(False))
                costs = _Costs(cells, penalties_in_lanes(pairs.penalties, group))
                if along is not None:
                    tangents = _Tangents(
                        source.prepare(along[0], kind, group),
                        penalties_in_lanes(along[1], group),
                        tables.prepare((along[2],), kind, group),
                    )
                    source.exchange(along[0], group, tangents.cells, np.bool_(False))
                work = allocate(inputs[0], group, goes_back, np.int64(2 if hessian else 1), budget)
                faults = _down(source, costs, weights, tangents, group, work, signals)
                if ends.finish(group, work, faults, results.values, results.end_values):
                    signals[OVERFLOWED] = 1
                if along is not None:
                    ends.finish_tangent(group, work)
                if goes_back:
                    gradients = source.gradients(results)
                    sums = source.prepare(gradients, kind, group)
                    _up(
                        source,
                        costs,
                        weights,
                        tangents,
                        group,
                        work,
                        signals,
                        faults,
                        results,
                        sums,
                    )
                    source.exchange(gradients, group, sums, np.bool_(True))
                ticket = take_ticket(signals)
                if ticket >= len(groups):
                    break
                members = order[groups[ticket, 0] : groups[ticket, 1]]
                if not fits(layout, members, groups[ticket, 2]):
                    break

    name = source.__name__.rpartition(".")[2]
    return entry_point(kernel, f"{name}_{dtype}_{hessian}_{weighted}")


@borrowing
def _down_strip(
    source: Any,
    costs: _Costs,
    weights: Array,
    tangents: Any,
    strip: Strip,
    work: Workspace,
    keep: bool,
) -> Vector:
    """Go down one strip, and if asked `keep` its transitions for the way up."""
    cells, steps = work.cells[COST], (np.int64(0), strip.steps)
    row = strip.number % work.block if keep else 0  # one row, used again, stays in the cache
    source.fill(costs.cells, strip, steps, cells)
    strips.forbid_outside(strip, cells)
    kept = work.transitions[row, : work.transitions.shape[1] * (keep or tangents is not None)]
    if strip.gamma:
        checksum = strips.soft_forward(strip, cells, costs.penalties, weights, work.edge, kept)
    else:
        checksum = strips.hard_forward(strip, cells, costs.penalties, weights, work.edge, kept)
    if tangents is not None:
        of_bias = tangents.bias.items.size > 0
        if of_bias:
            tables.fill(tangents.bias, strip, steps, cells)
        else:
            source.fill_tangent(costs.cells, tangents.cells, strip, steps, cells)
        changes = work.d_transitions[row, : work.d_transitions.shape[1] * keep]
        strips.tangent_forward(
            strip, cells, of_bias, tangents.penalties, weights, work.edge, kept, changes
        )
    return checksum


@borrowing
def _down(
    source: Any,
    costs: _Costs,
    weights: Array,
    tangents: Any,
    group: Group,
    work: Workspace,
    signals: Array,
) -> Vector:
    """Find the last row. Returns 1 in the lanes of the pairs that have a cost of NaN or -inf."""
    checksum = full(work.cells, 0)
    for number in range(group.strips - 1, -1, -1):
        if is_cancelled(signals):
            break
        bottom = number - number % work.block
        if bottom and number in (group.strips - 1, bottom + work.block - 1):
            exchange_edge(group, work, bottom, np.bool_(False))
        strip = strip_of(group, number, group.columns)
        checksum += _down_strip(source, costs, weights, tangents, strip, work, bottom == 0)
    return where(sum_by_pair(group, checksum) > -math.inf, full(checksum, 0), 1)


@borrowing
def _up(
    source: Any,
    costs: _Costs,
    weights: Array,
    tangents: Any,
    group: Group,
    work: Workspace,
    signals: Array,
    faults: Vector,
    results: Results,
    sums: Any,
) -> None:
    """Follow the paths back, and turn each strip's alignment into the results."""
    cells, flow = work.cells, work.flow[0]
    found = cells[ALIGNMENT if tangents is None else D_ALIGNMENT]
    diagonals = ups = lefts = full(faults, 0)
    fed = ends.fed_columns(group, flow, np.int64(0), group.columns)
    for number in range(group.strips):
        if is_cancelled(signals):
            break
        row = number % work.block
        if number and not row:  # a new block, of which no path reaches the columns past `fed`
            exchange_edge(group, work, number, np.bool_(True))
            for above in range(min(number + work.block, group.strips) - 1, number - 1, -1):
                strip = strip_of(group, above, fed[1])
                _down_strip(source, costs, weights, tangents, strip, work, np.bool_(True))
        strip, transitions = strip_of(group, number, group.columns), work.transitions[row]
        steps, counts = strips.backward(strip, transitions, flow, fed, cells[ALIGNMENT])
        if tangents is not None:
            counts = strips.tangent_backward(
                strip, transitions, work.d_transitions[row], work.flow[1], steps, cells
            )
        diagonals += where(strip.row == 0, 0, counts[0])  # there it is the start of the path
        ups, lefts = ups + counts[1], lefts + counts[2]
        fed = ends.fed_columns(group, flow, strip.first + steps[0] - 1, fed[1])
        if len(results.spans):
            _trace(group, strip, steps, found, results.spans)
            continue
        if any_lane(faults != 0):
            steps = _spoil(strip, steps, faults, cells)
        if len(results.alignment):
            tables.write(group, strip, steps, found, results.alignment)
        if len(results.x) or len(results.y):
            if weights is not None:
                strips.weigh(strip, weights, transitions, work.d_transitions[row], steps, cells)
            if tangents is not None:  # noqa: SIM102  (Numba drops only a test that stands alone)
                if not tangents.bias.items.size:
                    source.add_curvature(costs.cells, tangents.cells, strip, steps, cells, sums)
            source.add_gradient(costs.cells, group, strip, steps, found, cells[COST], sums)
    for step, count in enumerate((diagonals, ups, lefts)):
        total = where(faults == 0, sum_by_pair(group, count), math.nan)
        for p in range(len(group.members) if len(results.step_counts) else 0):
            i, j = divmod(group.members[p], group.pairs.columns)
            results.step_counts[i, j, step] = lane_of(total, p)


@borrowing
def _spoil(strip: Strip, steps: tuple[int, int], faults: Vector, cells: Array) -> tuple[Any, int]:
    """Widen the filled `steps` to the whole strip, with NaN in every cell of a faulty pair."""
    for step in range(strip.steps):
        spoilt, filled = is_kept(strip, step) & (faults != 0), steps[0] <= step < steps[1]
        for row in range(ALIGNMENT, len(cells)):
            found = load(cells[row], step * LANES) if filled else full(cells, 0)
            store(cells[row], step * LANES, where(spoilt, math.nan, found))
    return np.int64(0), strip.steps


@borrowing
def _trace(group: Group, strip: Strip, steps: tuple[int, int], path: Array, spans: Array) -> None:
    """Write the columns that the hard path covers in each of the strip's rows."""
    start, stop = reached_columns(strip, steps, path)
    for lane in range(LANES):
        if lane_of(stop, lane):
            row = group.members[lane & (group.across - 1)] * spans.shape[2] + lane_of(
                strip.row, lane
            )
            spans.flat[2 * row], spans.flat[2 * row + 1] = lane_of(start, lane), lane_of(stop, lane)
