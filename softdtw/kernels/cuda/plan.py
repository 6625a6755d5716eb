"""How a batch is cut into runs of pairs, and a long pair into windows of time.

A launch gives each strip that touches its window a slot. The strip in slot k keeps what belongs to
time t at position `k * pitch + t - start + CHUNK` of its pair's work space. No row of a band keeps
more than `band_width` columns, so a strip ends at most `band_width + CHUNK` ticks after the next
one begins. That much pitch keeps them apart, and the work space follows the band's area.
"""

from functools import lru_cache
from typing import NamedTuple

from softdtw.kernels.cuda import strips

LANES, CHUNK, LAG = strips.LANES.value, strips.CHUNK.value, strips.LAG.value

LONGEST = 2**28
"""The most time steps in a series: the clock has 32 bits."""
PAIR_BYTES = 128 * 2**20
"""A pair whose tables would be larger is cut into windows, and recomputed for its gradient."""
RUN_BYTES = 2**30
"""The work space of a run of pairs stays within this, unless a single pair needs more."""
SHORTEST_WINDOW = 8 * CHUNK


class Needs(NamedTuple):
    """What a sweep keeps, in bytes."""

    per_position: int
    per_column: int
    per_checkpoint: int
    """0 unless the forward sweep will be repeated from each window's start."""
    windowed: bool


class Plan(NamedTuple):
    strips: int
    finish: int
    """The time by which every strip has ended."""
    window: int
    slots: int
    pitch: int
    positions: int
    checkpoint_stride: int
    """Strip s keeps its registers at the start of window w in record `s * stride + w`."""
    checkpoints: int
    bytes_per_pair: int

    @property
    def windows(self) -> int:
        return ceil_div(self.finish, self.window)

    @property
    def pairs_per_run(self) -> int:
        return max(1, RUN_BYTES // self.bytes_per_pair)


def ceil_div(a: int, b: int) -> int:
    return -(-a // b)


def whole_chunks(ticks: int) -> int:
    return ceil_div(ticks, CHUNK) * CHUNK


@lru_cache(maxsize=256)
def plan_for(n: int, m: int, band_width: int, needs: Needs) -> Plan:
    """The longest windows that fit `PAIR_BYTES` or, if none do, those that need least memory."""
    if max(n, m) > LONGEST:
        raise ValueError(f"on a GPU a series has at most {LONGEST:,} steps, got {max(n, m):,}")
    count = ceil_div(n, LANES)
    finish = whole_chunks(m + LANES + LAG * (count - 1))
    overlap = whole_chunks(min(band_width, m) + CHUNK)

    def with_window(window: int) -> Plan:
        slots = min(count, (window + overlap) // LAG + 2)
        pitch = min(overlap, window + 2 * CHUNK)
        positions = (slots - 1) * pitch + window + 2 * CHUNK
        stride = ceil_div(overlap, window)
        checkpoints = (count - 1) * stride + ceil_div(finish, window) if window < finish else 0
        size = positions * needs.per_position + m * needs.per_column
        size += checkpoints * needs.per_checkpoint
        return Plan(count, finish, window, slots, pitch, positions, stride, checkpoints, size)

    plans = [with_window(finish)]
    while needs.windowed and plans[-1].bytes_per_pair > PAIR_BYTES:
        shorter = plans[-1].window * 7 // 8 // CHUNK * CHUNK
        if shorter < SHORTEST_WINDOW:
            break
        plans.append(with_window(shorter))
    plan = min(plans, key=lambda plan: plan.bytes_per_pair)
    if plan.positions >= 2**31:
        raise ValueError(f"a pair of {n:,} × {m:,} steps is too large for a GPU: use a band")
    return plan
