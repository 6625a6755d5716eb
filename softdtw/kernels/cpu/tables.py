"""Costs read from a table, and alignments written to one; the counterpart of `series`."""

from typing import NamedTuple

import numpy as np

from softdtw.kernels.cpu.compiling import Array, allocating, borrowing, inlined
from softdtw.kernels.cpu.groups import Group, Strip, entry
from softdtw.kernels.cpu.moves import transpose
from softdtw.kernels.cpu.strips import MASS, MOVED
from softdtw.kernels.cpu.vectors import LANES, TILE, lane_of


class Table(NamedTuple):
    items: Array
    """The whole batch, flat."""
    row_size: int
    corners: Array
    """Where each lane's pair begins."""
    starts: Array
    """Room for where each lane's row begins."""


@allocating
def prepare(inputs: tuple[Array], metric: int, group: Group) -> Table:
    table, corners = inputs[0], np.empty(LANES, np.int64)
    n, m = table.shape[2:]
    for lane in range(LANES):
        pair = group.members[min(lane & (group.across - 1), len(group.members) - 1)]
        i, j = entry(table.shape[:2], group.pairs.columns, pair)
        corners[lane] = (i * table.shape[1] + j) * n * m
    return Table(table.reshape(table.size), m, corners, np.empty(LANES, np.int64))


@borrowing
def exchange(tables: tuple[Array], group: Group, table: Table, writing: bool) -> None:
    """A table is read and written in place."""


@inlined
def _start(table: Table, strip: Strip, lane: int) -> int:
    """The flat index of a lane's cell at the strip's first step."""
    row = max(lane_of(strip.row, lane), 0)
    return table.corners[lane] + row * table.row_size + lane_of(strip.column, lane)


@borrowing
def fill(table: Table, strip: Strip, steps: tuple[int, int], costs: Array) -> None:
    """Fill `costs` for a range of the strip's steps."""
    starts, size = table.starts, len(table.items)
    low, high = size, 0
    for lane in range(LANES):
        starts[lane] = _start(table, strip, lane)
        low, high = min(low, starts[lane]), max(high, starts[lane])
    # Lanes read past the ends of their rows, which only matters at the ends of the whole table.
    for step in range(steps[0], steps[1], TILE):
        if low + step >= 0 and high + step + TILE <= size:
            for lane in range(0, LANES, TILE):
                transpose(table.items, starts[lane:], step, costs, step * LANES + lane)
        else:
            for lane in range(LANES):
                for t in range(step, step + TILE):
                    costs[t * LANES + lane] = table.items[min(max(starts[lane] + t, 0), size - 1)]


@borrowing
def fill_tangent(
    table: Table, tangents: Table, strip: Strip, steps: tuple[int, int], costs: Array
) -> None:
    fill(tangents, strip, steps, costs)


@borrowing
def _write(strip: Strip, steps: tuple[int, int], cells: Array, table: Table) -> None:
    for lane in range(LANES):
        lead, start = -lane_of(strip.column, lane), _start(table, strip, lane)
        first = max(steps[0], lane_of(strip.start, lane) + lead)
        for step in range(first, min(steps[1], lane_of(strip.stop, lane) + lead)):
            table.items[np.uint64(start + step)] = cells[np.uint64(step * LANES + lane)]


@borrowing
def drain(
    table: Table, strip: Strip, steps: tuple[int, int], cells: Array, alignment: Table
) -> None:
    _write(strip, steps, cells[MASS], alignment)


@borrowing
def drain_tangent(
    table: Table,
    tangents: Table,
    strip: Strip,
    steps: tuple[int, int],
    cells: Array,
    alignment: Table,
) -> None:
    _write(strip, steps, cells[MOVED], alignment)
