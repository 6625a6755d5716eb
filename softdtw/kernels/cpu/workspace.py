"""A group's buffers, and the edges that are kept so that its strips can be swept again.

The way down keeps only the edge above each *block* of strips, and the way up recomputes one
block's odds at a time. That keeps the work in the cache, which is faster than reading a stored
table back, and memory grows as m·√n.
"""

import math
from typing import NamedTuple

from softdtw.kernels.cpu.compiling import Array, allocating, borrowing, filled, scratch
from softdtw.kernels.cpu.groups import NEVER, Group, strip_of
from softdtw.kernels.cpu.strips import MANTISSA
from softdtw.kernels.cpu.vectors import LANES, TILE, full, load, store

CACHE_BYTES = 2**20  # about the second-level cache of one core


class Workspace(NamedTuple):
    block: int
    """The strips in a block. `odds` and `moves` have a row for each."""
    cells: Array
    edge: Array
    flow: Array
    odds: Array
    moves: Array
    kept_edges: Array


@allocating
def allocate(like: Array, group: Group, going_up: bool, orders: int) -> Workspace:
    """Room for the value, and if `going_up` for `orders` derivatives."""
    block, odds_size, widest = group.strips, 3 * group.most_steps * LANES * going_up, 0
    fitting = CACHE_BYTES // max(orders * odds_size * like.itemsize, 1)
    if going_up and block > fitting:
        balanced = int(math.sqrt(group.strips / group.height))  # as much in edges as in odds
        block = max(fitting // 2, balanced, 1)
    for bottom in range(block, group.strips, block):
        low, high = _reach(group, bottom, block)
        widest = max(widest, high - low)
    edge_size = (group.columns + 2 * group.height) * group.across + 2 * LANES
    edge = filled(like, 1 + orders, edge_size, math.inf)
    for at in range(0, edge.shape[1], LANES):
        store(edge[MANTISSA], at, full(like, 1))
    return Workspace(
        block,
        scratch(like, 1 + orders, (group.most_steps + LANES + TILE) * LANES),
        edge,
        filled(like, orders, edge_size, 0.0),
        scratch(like, block, odds_size),
        scratch(like, block, odds_size * (orders - 1)),
        scratch(like, (group.strips - 1) // block * len(edge), widest),
    )


@borrowing
def _reach(group: Group, bottom: int, count: int) -> tuple[int, int]:
    """The part of the edge that `count` strips from `bottom` upward touch."""
    low, high = NEVER, 0
    for number in range(bottom, min(bottom + count, group.strips)):
        strip = strip_of(group, number, group.columns)
        low, high = min(low, strip.first), max(high, strip.first + strip.steps)
    return low * group.across, high * group.across + LANES


@borrowing
def exchange_edge(group: Group, work: Workspace, bottom: int, restoring: bool) -> None:
    """Keep the edge above the block that ends in strip `bottom`, or if `restoring` put it back."""
    low, high = _reach(group, bottom, work.block)
    for part in range(len(work.edge)):
        edge = work.edge[part]
        kept = work.kept_edges[(bottom // work.block - 1) * len(work.edge) + part]
        for at in range(low, high, LANES):
            if restoring:
                store(edge, at, load(kept, at - low))
            else:
                store(kept, at - low, load(edge, at))
