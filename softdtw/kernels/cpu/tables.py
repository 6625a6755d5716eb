"""Costs read from a table, and alignments written to one; the counterpart of `series`."""

from typing import Any, NamedTuple

import numpy as np

from softdtw.kernels.cpu.compiling import Array, allocating, borrowing, inlined
from softdtw.kernels.cpu.groups import Group, Strip, entry, member_in, reached_columns
from softdtw.kernels.cpu.moves import copy_strided, transpose
from softdtw.kernels.cpu.vectors import LANES, TILE, lane_of


class FlatTable(NamedTuple):
    items: Array
    """The whole batch."""
    row_size: int
    corners: Array
    """Where each lane's pair begins."""
    starts: Array
    """Room for where each lane's row begins."""


@allocating
def prepare(inputs: tuple[Array], kind: int, group: Group) -> FlatTable:
    table, corners = inputs[0], np.empty(LANES, np.int64)
    n, m = table.shape[2:]
    for lane in range(LANES):
        i, j = entry(table.shape[:2], group.pairs.columns, member_in(group, lane))
        corners[lane] = (i * table.shape[1] + j) * n * m
    return FlatTable(table, m, corners, np.empty(LANES, np.int64))


@borrowing
def exchange(tables: tuple[Array], group: Group, table: FlatTable, writing: bool) -> None:
    """A table is read and written in place."""


@allocating
def gradients(results: Any) -> tuple[Array]:
    """The result that has the shape of the input."""
    return (results.x,)


@inlined
def _start(corner: int, row_size: int, strip: Strip, lane: int) -> int:
    """The flat index of a lane's cell at the strip's first step."""
    row = max(lane_of(strip.row, lane), 0)
    return corner + row * row_size + lane_of(strip.column, lane)


@borrowing
def fill(table: FlatTable, strip: Strip, steps: tuple[int, int], costs: Array) -> None:
    """Fill `costs` for a range of the strip's steps."""
    starts, size = table.starts, table.items.size
    low, high = size, 0
    for lane in range(LANES):
        starts[lane] = _start(table.corners[lane], table.row_size, strip, lane)
        low, high = min(low, starts[lane]), max(high, starts[lane])
    # Lanes read past the ends of their rows, which only matters at the ends of the whole table.
    for step in range(steps[0], steps[1], TILE):
        if low + step >= 0 and high + step + TILE <= size:
            for lane in range(0, LANES, TILE):
                transpose(table.items, starts[lane:], step, costs, step * LANES + lane)
        else:
            for lane in range(LANES):
                for t in range(step, step + TILE):
                    costs[t * LANES + lane] = table.items.flat[
                        min(max(starts[lane] + t, 0), size - 1)
                    ]


@borrowing
def fill_tangent(
    table: FlatTable, tangents: FlatTable, strip: Strip, steps: tuple[int, int], costs: Array
) -> None:
    fill(tangents, strip, steps, costs)


@borrowing
def write(group: Group, strip: Strip, steps: tuple[int, int], cells: Array, table: Array) -> None:
    """Copy a range of the strip's steps into a result for the whole batch, which holds zeros."""
    n, m = table.shape[2], table.shape[3]
    columns = reached_columns(strip, steps, cells)
    for lane in range(LANES):
        first = lane_of(columns[0] - strip.column, lane)
        count = lane_of(columns[1] - columns[0], lane)
        start = _start(member_in(group, lane) * n * m, m, strip, lane)
        copy_strided(cells, first * LANES + lane, LANES, table, start + first, 1, count)


@inlined
def add_gradient(
    table: FlatTable,
    group: Group,
    strip: Strip,
    steps: tuple[int, int],
    by_cost: Array,
    costs: Array,
    sums: FlatTable,
) -> None:
    write(group, strip, steps, by_cost, sums.items)


@inlined
def add_curvature(
    table: FlatTable,
    tangents: FlatTable,
    strip: Strip,
    steps: tuple[int, int],
    cells: Array,
    sums: FlatTable,
) -> None:
    """A table's costs are linear in it."""
