"""A group's buffers, and the edges that are kept so that its strips can be swept again.

The way down keeps only the edge above each *block* of strips, and the way up recomputes one
block's transitions at a time. That keeps the work in the cache, which is faster than reading a
stored table back, and memory grows as m·√n.
"""

import math
from typing import NamedTuple

from softdtw.kernels.cpu.buffers import filled, scratch
from softdtw.kernels.cpu.compiling import Array, allocating, borrowing, inlined
from softdtw.kernels.cpu.groups import MARGIN, NEVER, Group, column_slots
from softdtw.kernels.cpu.moves import load, store
from softdtw.kernels.cpu.strips import MANTISSA
from softdtw.kernels.cpu.vectors import LANES, TILE, full, highest, lowest

_BLOCK_BYTES = 2**19


class Workspace(NamedTuple):
    block: int
    """The strips in a block. `transitions` and their tangents have a row for each."""
    cells: Array
    edge: Array
    flow: Array
    transitions: Array
    d_transitions: Array
    kept_edges: Array


@allocating
def allocate(like: Array, group: Group, going_up: bool, orders: int, budget: int) -> Workspace:
    """Room for the value, and if `going_up` for `orders` derivatives.

    Transitions that take no more than `budget` bytes are all kept, and nothing is recomputed.
    """
    block, strip_size, widest = group.strips, 3 * group.most_steps * LANES * going_up, 0
    fitting = budget // max(orders * strip_size * like.itemsize, 1)
    if going_up and block > fitting:
        balanced = int(math.sqrt(group.strips / group.height))  # as much in edges as in transitions
        block = max(_BLOCK_BYTES // (orders * strip_size * like.itemsize), balanced, 1)
    for bottom in range(block, group.strips, block):
        low, high = _reach(group.starts, group.stops, group.across, bottom, block)
        widest = max(widest, high - low)
    edge_size = column_slots(group)
    edge = filled(like, 1 + orders, edge_size, math.inf)
    for at in range(0, edge.shape[1], LANES):
        store(edge[MANTISSA], at, full(like, 1))
    return Workspace(
        block,
        scratch(like, 1 + orders, (group.most_steps + LANES + TILE) * LANES),
        edge,
        filled(like, orders, edge_size, 0.0),
        scratch(like, block, strip_size),
        scratch(like, block, strip_size * (orders - 1)),
        scratch(like, (group.strips - 1) // block * len(edge), widest),
    )


@inlined
def _reach(starts: Array, stops: Array, across: int, bottom: int, count: int) -> tuple[int, int]:
    """The part of the edge that `count` strips from `bottom` upward touch."""
    low, high = NEVER, 0
    for at in range(bottom * LANES, min((bottom + count) * LANES, len(starts)), LANES):
        low, high = min(low, lowest(load(starts, at))), max(high, highest(load(stops, at)))
    return (low - 1) * across + MARGIN - LANES, high * across + MARGIN + LANES


@borrowing
def exchange_edge(group: Group, work: Workspace, bottom: int, restoring: bool) -> None:
    """Keep the edge above the block that ends in strip `bottom`, or if `restoring` put it back."""
    low, high = _reach(group.starts, group.stops, group.across, bottom, work.block)
    for part in range(len(work.edge)):
        edge = work.edge[part]
        kept = work.kept_edges[(bottom // work.block - 1) * len(work.edge) + part]
        for at in range(low, high, LANES):
            if restoring:
                store(edge, at, load(kept, at - low))
            else:
                store(kept, at - low, load(edge, at))
