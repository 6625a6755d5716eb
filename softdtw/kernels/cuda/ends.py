"""Between the sweeps: from the totals of the last row to the value and the backward seeds."""

import triton
import triton.language as tl

from softdtw.kernels.cuda.arguments import Job, sizes_of
from softdtw.kernels.cuda.cells import is_finite, value_of
from softdtw.kernels.cuda.handover import as_words
from softdtw.kernels.cuda.strips import first_end, open_pair

BLOCK = tl.constexpr(64)


@triton.jit
def load_ends(
    row: tl.tensor, columns: tl.tensor, wanted: tl.tensor, other: tl.constexpr
) -> tl.tensor:
    words = tl.load(row + columns, wanted, 0)
    return tl.where(wanted, words.to(tl.float64, bitcast=True), other)


@triton.jit
def conclude(
    job: Job,
    ends: tl.tensor,
    seeds: tl.tensor,
    values: tl.tensor,
    scale: tl.float64,
    soft: tl.int1,
    moving: tl.int1,
) -> None:
    """One pair's minimum over the columns where a path may end, and each column's share of it."""
    sizes = sizes_of(job)
    pair = open_pair(job, sizes, tl.program_id(0))
    first, lane = first_end(job, pair), tl.arange(0, BLOCK)
    ends, seeds = ends + pair.local * sizes.m, seeds + pair.local * sizes.m
    to_tangent = sizes.pairs.to(tl.int64) * sizes.m

    lowest, lowest_at = tl.full([BLOCK], float("inf"), tl.float64), lane
    for start in range(first, pair.m, BLOCK):
        columns = start + lane
        totals = load_ends(ends, columns, columns < pair.m, float("inf"))
        lowest_at = tl.where(totals < lowest, columns, lowest_at)
        lowest = tl.minimum(totals, lowest)
    least = tl.min(lowest, 0)
    best = tl.min(tl.where(lowest == least, lowest_at, pair.m), 0)
    d_best = load_ends(ends + to_tangent, best, moving, 0.0)

    weights, d_weights = tl.zeros([BLOCK], tl.float64), tl.zeros([BLOCK], tl.float64)
    for start in range(first, pair.m, BLOCK):
        columns = start + lane
        weight, d_total = weigh(ends, to_tangent, columns, pair.m, least, best, soft, moving)
        weights += weight
        d_weights += weight * (d_total - d_best)
    weight_sum = tl.sum(weights, 0)
    d_mean = tl.sum(d_weights, 0) / weight_sum

    value = value_of(least - tl.log2(weight_sum), tl.full([], scale, tl.float64))
    tl.store(values + pair.index, value + 0.0)  # a total of 0 has travelled as -0

    for start in range(first, pair.m, BLOCK):
        columns = start + lane
        weight, d_total = weigh(ends, to_tangent, columns, pair.m, least, best, soft, moving)
        seed = tl.where(is_finite(least), weight / weight_sum, 0.0)
        d_seed = seed * (d_mean - (d_total - d_best))
        tl.store(seeds + columns, as_words(seed), columns < pair.m)
        tl.store(seeds + to_tangent + columns, as_words(d_seed), (columns < pair.m) & moving)


@triton.jit
def weigh(
    ends: tl.tensor,
    to_tangent: tl.tensor,
    columns: tl.tensor,
    m: tl.tensor,
    least: tl.tensor,
    best: tl.tensor,
    soft: tl.tensor,
    moving: tl.tensor,
) -> tl.tuple:
    """Each column's weight beside the best one's 1, and the tangent of its total."""
    totals = load_ends(ends, columns, columns < m, float("inf"))
    weight = tl.where(soft, tl.exp2(least - totals), (columns == best).to(tl.float64))
    return weight, load_ends(ends + to_tangent, columns, (columns < m) & moving, 0.0)
