"""Reading and writing a number for each cell, in a caller's matrix or in a table of the workspace.

A table holds one window of a pair: a row for each of the 32 lanes, and in it a number for each
position.
"""

from typing import Any, NamedTuple

import triton
import triton.language as tl

from softdtw.kernels.cuda.arguments import Layout, Outputs, Shape
from softdtw.kernels.cuda.strips import CHUNK, LAG, LANES, Strip, top_row


class Cells(NamedTuple):
    """At some time, the cell of lane k is at `origin + k * stride + time`."""

    origin: Any
    stride: Any


@triton.jit
def table_at(outputs: Outputs, layout: Layout, part: tl.tensor, local: tl.tensor) -> tl.tensor:
    """The address of a pair's table in one part of the workspace."""
    return (outputs.workspace + part).to(outputs.x.dtype) + local * LANES * layout.positions


@triton.jit
def in_table(outputs: Outputs, layout: Layout, strip: Strip, part: tl.tensor) -> Cells:
    return Cells(table_at(outputs, layout, part, strip.local) + strip.shift, layout.positions)


@triton.jit
def in_matrix(shape: Shape, strip: Strip, matrices: tl.tensor, item: tl.tensor) -> Cells:
    row = item * shape.n + top_row(strip.pair, strip.number)
    return Cells(matrices + (row * shape.m - LAG * strip.number), shape.m - 1)


@triton.jit
def one_of(condition: tl.tensor, cells: Cells, other: Cells) -> Cells:
    origin = tl.where(condition, cells.origin, other.origin)
    return Cells(origin, tl.where(condition, cells.stride, other.stride))


@triton.jit
def kept_times(strip: Strip) -> tl.tuple:
    """The strip's `(enters, leaves)`, for each cell of a `[LANES, CHUNK]` tile."""
    return [tl.broadcast_to(each[:, None], [LANES, CHUNK]) for each in (strip.enters, strip.leaves)]


@triton.jit
def chunk_at(cells: Cells, kept: tl.tuple, time: tl.tensor) -> tl.tuple:
    """The addresses of the `[LANES, CHUNK]` cells from `time` on, and which are `kept`."""
    times = time + tl.arange(0, CHUNK)[None, :]
    rows = cells.origin + tl.arange(0, LANES).to(tl.int64)[:, None] * cells.stride
    return rows + times, (times >= kept[0]) & (times < kept[1])


@triton.jit
def unstack(chunk: tl.tensor) -> tl.tuple:
    """A `[LANES, CHUNK]` tile as one vector a tick, which leaves each in its lane's registers."""
    even, odd = tl.split(tl.reshape(chunk, [LANES, 2, 2, 2]))
    at_0_4, at_2_6 = tl.split(even)
    at_1_5, at_3_7 = tl.split(odd)
    at_0, at_4 = tl.split(at_0_4)
    at_1, at_5 = tl.split(at_1_5)
    at_2, at_6 = tl.split(at_2_6)
    at_3, at_7 = tl.split(at_3_7)
    return at_0, at_1, at_2, at_3, at_4, at_5, at_6, at_7


@triton.jit
def stack(at: tl.tuple) -> tl.tensor:
    """The inverse of `unstack`."""
    even = tl.join(tl.join(at[0], at[4]), tl.join(at[2], at[6]))
    odd = tl.join(tl.join(at[1], at[5]), tl.join(at[3], at[7]))
    return tl.reshape(tl.join(even, odd), [LANES, CHUNK])
