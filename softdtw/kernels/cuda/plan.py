"""How a batch is cut into runs of pairs, and a long pair into windows of time.

A launch gives each strip that touches its window a slot. The strip in slot k keeps what belongs to
time t at position `k * pitch + t - start + CHUNK` of its pair's workspace. If two neighbouring rows
share at most `shared_columns`, a strip ends at most that many ticks and a chunk after the next one
begins. That much pitch keeps them apart, and the workspace follows the band's area.
"""

from itertools import accumulate
from typing import NamedTuple

from softdtw.kernels.cuda import backward, forward, gradients, probabilities, strips
from softdtw.kernels.cuda.arguments import Layout, Parts

LANES, CHUNK, LAG = strips.LANES.value, strips.CHUNK.value, strips.LAG.value
TILE = probabilities.TILE.value

LONGEST = 2**28
"""The most time steps in a series: the clock has 32 bits."""
PAIR_BYTES = 128 * 2**20
"""A pair whose tables would be larger is cut into windows, and swept again for its gradient."""
RUN_BYTES = 2**30
"""The workspace of a run of pairs stays within this, unless a single pair needs more."""
SHORTEST_WINDOW = 8 * CHUNK
SATURATING_CELLS = 2**15
"""With so many cells at a time, storing probabilities is expected to cost more than recomputing."""
TICKETS = 2


class Needs(NamedTuple):
    """What a sweep has to keep."""

    itemsize: int
    of_series: bool
    needs_backward: bool
    has_tangent: bool
    keeps_costs: bool
    """Whether the series' gradient reads the costs. If not, it takes their place."""


class Plan(NamedTuple):
    layout: Layout
    window: int
    """In ticks."""
    pairs: int
    """In a run."""
    words: int


def ceil_div(a: int, b: int) -> int:
    return -(-a // b)


def whole_chunks(ticks: int) -> int:
    return ceil_div(ticks, CHUNK) * CHUNK


def plan_for(count: int, n: int, m: int, shared_columns: int, needs: Needs) -> Plan:
    """For `count` pairs: the longest windows that fit `PAIR_BYTES`, or else the smallest plan."""
    if max(n, m) > LONGEST:
        raise ValueError(f"on a GPU a series has at most {LONGEST:,} steps, got {max(n, m):,}")
    columns = min(shared_columns, m)
    cells = count * max(n, m) * min(n, columns)
    saturates = cells >= SATURATING_CELLS * (n + m) or 8 * cells > RUN_BYTES
    recomputes = saturates and needs.itemsize == 4 and not needs.has_tangent

    window = whole_chunks(m + LANES + LAG * (ceil_div(n, LANES) - 1))
    found = [(window, _layout(n, m, columns, window, needs, recomputes))]
    while needs.of_series and 8 * sum(found[-1][1].parts) > PAIR_BYTES:
        window = window * 7 // 8 // CHUNK * CHUNK
        if window < SHORTEST_WINDOW:
            break
        found.append((window, _layout(n, m, columns, window, needs, recomputes)))
    window, layout = min(found, key=lambda each: sum(each[1].parts))
    if layout.positions >= 2**31:
        raise ValueError(f"a pair of {n:,} × {m:,} steps is too large for a GPU: use a band")

    runs = ceil_div(count, max(1, RUN_BYTES // (8 * sum(layout.parts))))
    pairs = ceil_div(count, runs)
    *starts, words = accumulate((pairs * size for size in layout.parts), initial=TICKETS)
    parts = Parts(*starts)
    if not needs.keeps_costs:
        parts = parts._replace(gradients=parts.costs, d_gradients=parts.d_costs)
    return Plan(layout._replace(parts=parts), window, pairs, words)


def _layout(n: int, m: int, columns: int, window: int, needs: Needs, recomputes: bool) -> Layout:
    """Its `parts` are still the sizes that they have for one pair."""
    count = ceil_div(n, LANES)
    finish = whole_chunks(m + LANES + LAG * (count - 1))
    overlap = whole_chunks(columns + CHUNK)
    slots = min(count, (window + overlap) // LAG + 2)
    # A strip's last tile may be short, and must not share its place with the next strip's first.
    spare = TILE - CHUNK if recomputes and needs.needs_backward else 0
    pitch = min(overlap, window + 2 * CHUNK) + spare
    positions = (slots - 1) * pitch + window + 2 * CHUNK + spare

    stride = checkpoints = 0
    if window < finish and needs.needs_backward:
        stride = ceil_div(overlap, window)
        checkpoints = (count - 1) * stride + ceil_div(finish, window)
    elif window < finish:  # a sweep that is never repeated overwrites each strip's checkpoint
        stride, checkpoints = 1, count

    channels = 2 if needs.has_tangent else 1
    back = channels if needs.needs_backward else 0
    numbers = positions * LANES * needs.itemsize // 8
    table = numbers if needs.of_series else 0
    tiles = ceil_div(positions, TILE) * probabilities.TILE_WORDS.value
    sizes = Parts(
        down_edges=channels * positions,
        up_edges=back * positions,
        reached=count * gradients.REACH_WORDS.value if back else 0,
        spoiled=1,
        ends=channels * m,
        seeds=back * m,
        checkpoints=channels * checkpoints * forward.CHECKPOINT_WORDS.value,
        carried=back * count * backward.CARRIED_WORDS.value if window < finish else 0,
        probabilities=back * (tiles if recomputes else 2 * numbers),
        costs=table,
        d_costs=table if needs.has_tangent else 0,
        gradients=table if needs.keeps_costs else 0,
        d_gradients=table if needs.keeps_costs and needs.has_tangent else 0,
    )
    return Layout(count, slots, pitch, positions, finish, checkpoints, stride, recomputes, sizes)
