"""Which pairs share a vector."""

import numpy as np

from softdtw.kernels.cpu.compiling import Array, entry_point
from softdtw.kernels.cpu.sweep import CACHE_BYTES
from softdtw.kernels.cpu.vectors import LANES

_STEPS_TO_START_A_STRIP = 4
_RECOMPUTING = 1.5


@entry_point
def plan(
    sizes: Array, order: Array, threads: int, features: int, odds_bytes: int
) -> tuple[Array, float]:
    """Cut `order` into groups, each as wide as takes the fewest steps for its cells.

    `sizes` holds each pair's n, m and cells kept. `odds_bytes` is the room for one step's odds.
    Returns each group's `(start, stop, across)`, and the steps that all of them take.
    """
    groups, count, start, total = np.empty((len(order), 3), np.int64), 0, 0, 0.0
    most_across = min(LANES, (len(order) + threads - 1) // threads * 2 - 1)
    while start < len(order):
        best, best_steps, across, stop, cells, kept = np.inf, 0.0, 1, start, 0.0, 0.0
        n_least, n_most, m_least, m_most = np.inf, 0.0, np.inf, 0.0
        while across <= most_across:
            while stop < min(start + across, len(order)):
                pair = min(order[stop], sizes.shape[1] - 1)
                n, m, own = sizes[0, pair], sizes[1, pair], sizes[2, pair]
                n_least, n_most = min(n_least, n), max(n_most, n)
                m_least, m_most = min(m_least, m), max(m_most, m)
                cells, kept, stop = cells + own, max(kept, own / n), stop + 1
            height = LANES // across
            # Bands of unequal pairs drift apart, and a strip covers them all.
            drift = m_most - m_least + (n_most - n_least + height) * m_most / n_most
            width = min(m_most, kept + drift) + height + _STEPS_TO_START_A_STRIP
            steps = np.ceil(n_most / height) * width
            if steps * odds_bytes > CACHE_BYTES:
                steps *= _RECOMPUTING
            # A wider group needs more of the cache, so it has to save some steps to be worth it.
            price = (
                steps / cells * (1 + across * m_most * (features + odds_bytes / 32) / CACHE_BYTES)
            )
            if price < best:
                best, best_steps = price, steps
                groups[count, 0], groups[count, 1], groups[count, 2] = start, stop, across
            across *= 2
        start, count, total = groups[count, 1], count + 1, total + best_steps
    return groups[:count], total
