"""Which pairs share a vector."""

from typing import Any

import numpy as np

from softdtw.kernels.cpu.compiling import Array, entry_point, inlined
from softdtw.kernels.cpu.groups import kept_columns, size_of
from softdtw.kernels.cpu.series import MANY_FEATURES
from softdtw.kernels.cpu.vectors import LANES

# Rough costs in cycles. They only have to rank the ways of grouping.
SOFT_STEP, HARD_STEP = 80, 20
_STRIP, _ALIGNED_FEATURE, _UNALIGNED_FEATURE = 200, 3, 7
_RECOMPUTING = 1.5
_CACHE_BYTES = 2**20  # about the second-level cache of one core


def transition_budget(features: int, banded: bool) -> int:
    """The bytes of transition probabilities that are better kept than recomputed.

    Recomputing costs more with many features, and in a band, where little of it can be skipped.
    """
    return _CACHE_BYTES * min((1 + features // 4) * (8 if banded else 1), 24)


@inlined
def _size(shapes: Any, pair: int) -> tuple[float, float, float]:
    """A pair's n and m, and the columns that its middle row keeps."""
    columns, sizes, rise, run = shapes
    n, m, radius = size_of(sizes, columns, pair)
    start, stop = kept_columns(n // 2, n, m, radius, rise, run)
    return float(n), float(m), float(stop - start)


@entry_point
def plan(
    shapes: Any,
    order: Array,
    most_across: int,
    step_cycles: int,
    features: int,
    step_bytes: int,
    budget: int,
) -> tuple[Array, float]:
    """Cut `order` into groups, each as wide as is cheapest for its cells.

    `shapes` is the `columns`, `sizes`, `rise` and `run` of `Pairs`.
    `step_bytes` is the room for one step's transitions.
    Returns each group's `(start, stop, across)`, and the cycles that all of them take.
    """
    groups, count, start, total = np.empty((len(order), 3), np.int64), 0, 0, 0.0
    while start < len(order):
        best, best_cycles, across, stop, cells, kept = np.inf, 0.0, 1, start, 0.0, 0.0
        n_least, n_most, m_least, m_most = np.inf, 0.0, np.inf, 0.0
        while across <= most_across:
            while stop < min(start + across, len(order)):
                n, m, width = _size(shapes, order[stop])
                n_least, n_most = min(n_least, n), max(n_most, n)
                m_least, m_most = min(m_least, m), max(m_most, m)
                cells, kept, stop = cells + n * width, max(kept, width), stop + 1
            height = LANES // across
            # Bands of unequal pairs drift apart, and a strip covers them all.
            drift = m_most - m_least + (n_most - n_least + height - 1) * m_most / n_most
            strips, steps = np.ceil(n_most / height), min(m_most, kept + drift) + height
            aligned = height <= 2 or (across == 1 and features >= MANY_FEATURES)
            filling = features * (_ALIGNED_FEATURE if aligned else _UNALIGNED_FEATURE)
            cycles = strips * (_STRIP + steps * (step_cycles + filling))
            if strips * steps * step_bytes > budget:
                cycles *= _RECOMPUTING
            # A wider group crowds the cache, so it has to save something to be worth it.
            crowding = across * steps * (4 * features + step_bytes / 16) / _CACHE_BYTES
            if cycles / cells * (1 + crowding) < best:
                best, best_cycles = cycles / cells * (1 + crowding), cycles
                groups[count, 0], groups[count, 1], groups[count, 2] = start, stop, across
            across *= 2
        start, count, total = groups[count, 1], count + 1, total + best_cycles
    return groups[:count], total
