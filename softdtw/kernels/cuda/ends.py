"""Between the sweeps: from the totals of the last row to the value and the backward seeds.

V = -γ log Σ exp(-R[j] / γ)        over the columns j in which a path may end
seed[j] = exp((V - R[j]) / γ)      the probability that it ends in column j
"""

from typing import Any, NamedTuple

import triton
import triton.language as tl

from softdtw.kernels.cuda.arguments import Inputs, Layout, Numbers, Outputs, Shape, Variant, Window
from softdtw.kernels.cuda.cells import LN2, minus_gamma_log, weight_of
from softdtw.kernels.cuda.lanewise import load_each, store_each
from softdtw.kernels.cuda.pairs import Pair, given, open_pair
from softdtw.kernels.cuda.totals import (
    as_float64,
    as_message,
    as_total,
    as_word,
    either,
    far,
    from_word,
    gap,
    is_finite,
    plus,
)

BLOCK = tl.constexpr(64)


class LastRow(NamedTuple):
    ends: Any
    """The address of its totals."""
    start: Any
    stop: Any
    best: Any
    """The first column with the least total."""


@triton.jit
def first_end(numbers: Numbers, pair: Pair) -> tl.tensor:
    """The first column of the last row in which a path may end."""
    return tl.where(numbers.open_end != 0, 0, pair.m - 1)


@triton.jit
def last_row_at(outputs: Outputs, shape: Shape, part: tl.tensor, record: tl.tensor) -> tl.tensor:
    return outputs.workspace + part + record * shape.m


@triton.jit
def is_spoiled(outputs: Outputs, layout: Layout, local: tl.tensor) -> tl.tensor:
    """Whether the forward sweep has met a cost of NaN or -inf in this pair."""
    return tl.load(outputs.workspace + layout.parts.spoiled + local) != 0


@triton.jit
def load_totals(
    ends: tl.tensor, columns: tl.tensor, stop: tl.tensor, other: tl.constexpr, DTYPE: tl.constexpr
) -> tl.tuple:
    beyond = as_total(tl.full(columns.shape, other, DTYPE))
    return from_word(load_each(ends + columns, columns < stop, as_word(beyond)), beyond)


@triton.jit
def open_last_row(ends: tl.tensor, numbers: Numbers, pair: Pair) -> LastRow:
    DTYPE: tl.constexpr = numbers.rate.dtype
    start = first_end(numbers, pair)
    best = start + tl.arange(0, BLOCK)
    least = as_total(tl.full([BLOCK], far(DTYPE), DTYPE))
    for column in range(start, pair.m, BLOCK):
        columns = column + tl.arange(0, BLOCK)
        totals = load_totals(ends, columns, pair.m, far(DTYPE), DTYPE)
        better = gap(totals, least) < 0
        best, least = tl.where(better, columns, best), either(better, totals, least)
    exact = as_float64(least)
    return LastRow(
        ends, start, pair.m, tl.min(tl.where(exact == tl.min(exact, 0), best, start + 2**30), 0)
    )


@triton.jit
def above_best(
    row: LastRow, ends: tl.tensor, columns: tl.tensor, other: tl.constexpr, DTYPE: tl.constexpr
) -> tl.tensor:
    """How far the columns' totals, or their tangents, lie above the best column's."""
    best = load_totals(ends, row.best, row.stop, other, DTYPE)
    return gap(load_totals(ends, columns, row.stop, other, DTYPE), best)


@triton.jit
def weights_of(row: LastRow, numbers: Numbers, columns: tl.tensor) -> tl.tensor:
    """Each column's weight, beside the best one's 1."""
    DTYPE: tl.constexpr = numbers.rate.dtype
    soft = weight_of(above_best(row, row.ends, columns, far(DTYPE), DTYPE), numbers)
    return tl.where(numbers.rate > 0, soft, (columns == row.best).to(DTYPE))


@triton.jit
def write_value(
    outputs: Outputs, numbers: Numbers, pair: Pair, row: LastRow, spoiled: tl.tensor
) -> tl.tensor:
    """Returns the best column's probability, or 0 if there is no path."""
    DTYPE: tl.constexpr = numbers.rate.dtype
    weights = as_total(tl.zeros([BLOCK], DTYPE))
    for column in range(row.start, row.stop, BLOCK):
        weights = plus(weights, weights_of(row, numbers, column + tl.arange(0, BLOCK)))
    weight = tl.sum(as_float64(weights), 0).to(DTYPE)
    least = load_totals(row.ends, row.best, row.stop, far(DTYPE), DTYPE)
    # Adding 0 takes the sign off a total of 0, which has travelled as -0.
    value = as_float64(least) + minus_gamma_log(weight, numbers).to(tl.float64) + 0.0
    value = tl.where(is_finite(least), value, float("inf"))
    tl.store(
        outputs.value + pair.index, tl.where(spoiled, float("nan"), value), given(outputs.value)
    )
    return tl.where(is_finite(least), 1.0 / weight, 0.0)


@triton.jit
def write_value_and_seeds(
    outputs: Outputs,
    numbers: Numbers,
    shape: Shape,
    layout: Layout,
    pair: Pair,
    local: tl.tensor,
    HAS_TANGENT: tl.constexpr,
) -> None:
    DTYPE: tl.constexpr = numbers.rate.dtype
    record = local * (2 if HAS_TANGENT else 1)
    row = open_last_row(last_row_at(outputs, shape, layout.parts.ends, record), numbers, pair)
    seeds, d_ends = last_row_at(outputs, shape, layout.parts.seeds, record), row.ends + shape.m
    best_seed = write_value(outputs, numbers, pair, row, is_spoiled(outputs, layout, local))
    if HAS_TANGENT:
        d_sums = tl.zeros([BLOCK], DTYPE)
        for column in range(row.start, row.stop, BLOCK):
            columns = column + tl.arange(0, BLOCK)
            d_sums += weights_of(row, numbers, columns) * above_best(row, d_ends, columns, 0, DTYPE)
        d_mean = tl.sum(d_sums, 0) * best_seed
    for column in range(row.start, row.stop, BLOCK):
        columns = column + tl.arange(0, BLOCK)
        seed = weights_of(row, numbers, columns) * best_seed
        store_each(seeds + columns, as_message((seed,)), columns < row.stop)
        if HAS_TANGENT:
            d_gap = d_mean - above_best(row, d_ends, columns, 0, DTYPE)
            d_seed = seed * d_gap * (numbers.rate * LN2)
            store_each(seeds + shape.m + columns, as_message((d_seed,)), columns < row.stop)
    tl.debug_barrier()  # other lanes of this block read the seeds


@triton.jit
def conclude(
    inputs: Inputs,
    outputs: Outputs,
    numbers: Numbers,
    shape: Shape,
    layout: Layout,
    window: Window,
    variant: Variant,
) -> None:
    """One pair's value or end values, where no backward sweep follows."""
    DTYPE: tl.constexpr = numbers.rate.dtype
    local = tl.program_id(0).to(tl.int64)
    pair = open_pair(inputs, numbers, shape, window.first_pair + local, False)
    ends = last_row_at(outputs, shape, layout.parts.ends, local)
    spoiled = is_spoiled(outputs, layout, local)
    if given(outputs.value):
        write_value(outputs, numbers, pair, open_last_row(ends, numbers, pair), spoiled)
    else:
        for column in range(0, shape.m, BLOCK):
            columns = column + tl.arange(0, BLOCK)
            totals = as_float64(load_totals(ends, columns, pair.m, far(DTYPE), DTYPE)) + 0.0
            place = outputs.end_values + pair.index * shape.m + columns
            tl.store(place, tl.where(spoiled, float("nan"), totals), columns < shape.m)
