"""The forward sweep, from the first cell to the last:

    R[i, j] = softmin_γ over s of (R[before s] + w[s] · C[i, j] + π[s])

It finds each cell's total R and transition probabilities P and, with a tangent, Ṙ and Ṗ. A lane's
state is `(R in its last cell, R in the cell above that)`: its next cell's left and diagonal.
"""

from typing import Any, NamedTuple

import triton
import triton.language as tl

from softdtw.kernels.cuda.arguments import Inputs, Layout, Numbers, Outputs, Shape, Variant, Window
from softdtw.kernels.cuda.cells import (
    Steps,
    steps_into,
    total_and_probabilities,
    total_and_probabilities_tangent,
)
from softdtw.kernels.cuda.handover import (
    DOWN,
    open_ports,
    pass_on,
    peek,
    receive,
    resume,
    save,
    send,
    suspend,
    take_ticket,
)
from softdtw.kernels.cuda.pairs import (
    D_BIAS,
    D_PENALTIES,
    D_X,
    X,
    given,
    item_of,
    own_penalties,
    penalties_of,
)
from softdtw.kernels.cuda.probabilities import TILE, probabilities_at, store_probabilities, tile_at
from softdtw.kernels.cuda.strips import CHUNK, LANES, Strip, anywhere, open_strip, ticks_of, touches
from softdtw.kernels.cuda.tables import (
    Cells,
    chunk_at,
    in_matrix,
    in_table,
    kept_times,
    one_of,
    unstack,
)
from softdtw.kernels.cuda.totals import as_total, either, far

CHECKPOINT_WORDS = tl.constexpr(CHUNK.value + 2 * LANES.value)


class Costs(NamedTuple):
    """What a strip's cells and steps cost, or the tangent of that."""

    cells: Cells
    kept: Any
    steps: Steps
    starts: Any
    """Until this time a lane may start a path, as if by a diagonal step from a total of 0."""


@triton.jit
def costs_of(
    inputs: Inputs, outputs: Outputs, numbers: Numbers, shape: Shape, layout: Layout, strip: Strip
) -> Costs:
    pair = strip.pair
    matrix = in_matrix(shape, strip, inputs.x, item_of(shape, pair.place, X))
    cells = one_of(given(inputs.y), in_table(outputs, layout, strip, layout.parts.costs), matrix)
    steps = steps_into(strip.rows, numbers.weights, penalties_of(inputs, numbers, shape, pair))
    starts = strip.delay + tl.where(numbers.open_start != 0, pair.m, 1)
    return Costs(cells, kept_times(strip), steps, tl.where(strip.rows == 0, starts, 0))


@triton.jit
def costs_tangent_of(
    inputs: Inputs,
    outputs: Outputs,
    numbers: Numbers,
    shape: Shape,
    layout: Layout,
    strip: Strip,
    costs: Costs,
) -> Costs:
    """The tangent of the bias counts like that of a cost whose weights are all 1."""
    place, of_bias = strip.pair.place, given(inputs.d_bias)
    matrix = in_matrix(shape, strip, inputs.d_x, item_of(shape, place, D_X))
    cells = one_of(given(inputs.y), in_table(outputs, layout, strip, layout.parts.d_costs), matrix)
    bias = in_matrix(shape, strip, inputs.d_bias, item_of(shape, place, D_BIAS))
    enters, leaves = costs.kept
    kept = enters, tl.where(of_bias | given(inputs.d_x) | given(inputs.d_y), leaves, 0)
    weights = [tl.where(of_bias, 1.0, each) for each in numbers.weights]
    steps = steps_into(strip.rows, weights, own_penalties(inputs, shape, strip.pair, D_PENALTIES))
    return Costs(one_of(of_bias, bias, cells), kept, steps, costs.starts)


@triton.jit
def load_chunk(costs: Costs, time: tl.tensor, other: tl.constexpr) -> tl.tensor:
    cells, kept = chunk_at(costs.cells, costs.kept, time)
    return tl.load(cells, kept, other)


@triton.jit
def before_cell(state: tl.tuple, queue: tl.tuple, starting: tl.tensor) -> tl.tuple:
    """The totals before a tick's diagonal, up and left steps, and the queue after it."""
    left, diagonal = state
    up, queue = pass_on(left, queue, DOWN)
    return (either(starting, as_total(tl.zeros_like(left[0])), diagonal), up, left), queue


@triton.jit
def chunk_forward(
    state: tl.tuple,
    queue: tl.tuple,
    chunk: tl.tuple,
    costs: Costs,
    time: tl.tensor,
    numbers: Numbers,
    variant: Variant,
    SMALL_PENALTIES: tl.constexpr,
) -> tl.tuple:
    """`CHUNK` ticks: the new state and queue, and each tick's probabilities."""
    found, starts = (), costs.starts - time
    for tick in tl.static_range(CHUNK):
        before, queue = before_cell(state, queue, tick < starts)
        total, probabilities = total_and_probabilities(
            chunk[tick], before, costs.steps, numbers, variant, SMALL_PENALTIES
        )
        state = total, before[1]
        found += (probabilities,)
    return state, queue, found


@triton.jit
def chunk_forward_tangent(
    d_state: tl.tuple,
    d_queue: tl.tuple,
    d_chunk: tl.tuple,
    d_costs: Costs,
    time: tl.tensor,
    numbers: Numbers,
    found: tl.tuple,
) -> tl.tuple:
    d_found, starts = (), d_costs.starts - time
    for tick in tl.static_range(CHUNK):
        d_before, d_queue = before_cell(d_state, d_queue, tick < starts)
        d_total, d_losers = total_and_probabilities_tangent(
            d_chunk[tick], d_before, d_costs.steps, found[tick], numbers
        )
        d_state = d_total, d_before[1]
        d_found += (d_losers,)
    return d_state, d_queue, d_found


@triton.jit
def checkpoint_at(
    outputs: Outputs, layout: Layout, strip: Strip, number: tl.tensor, CHANNELS: tl.constexpr
) -> tl.tensor:
    index = strip.local * layout.checkpoints + strip.number * layout.checkpoint_stride + number
    return outputs.workspace + layout.parts.checkpoints + index * (CHANNELS * CHECKPOINT_WORDS)


@triton.jit
def strip_forward(
    inputs: Inputs,
    outputs: Outputs,
    numbers: Numbers,
    shape: Shape,
    layout: Layout,
    window: Window,
    variant: Variant,
    strip: Strip,
    SMALL_PENALTIES: tl.constexpr,
) -> None:
    DTYPE: tl.constexpr = numbers.rate.dtype
    CHANNELS: tl.constexpr = 2 if variant.has_tangent else 1
    begin, end = ticks_of(window, strip)
    resumed = strip.begin < window.start
    before = checkpoint_at(outputs, layout, strip, window.before, CHANNELS)
    no_path = as_total(tl.full([LANES], far(DTYPE), DTYPE))

    costs = costs_of(inputs, outputs, numbers, shape, layout, strip)
    inbox, outbox = open_ports(outputs, numbers, shape, layout, strip, 0, CHANNELS, DOWN)
    state, queue = (no_path, no_path), no_path
    if resumed:
        state = resume(before, state, outbox, begin - CHUNK, DOWN)
    coming, words = load_chunk(costs, begin, far(DTYPE)), peek(inbox, begin, no_path)
    if variant.has_tangent:
        zero = as_total(tl.zeros([LANES], DTYPE))
        d_costs = costs_tangent_of(inputs, outputs, numbers, shape, layout, strip, costs)
        d_inbox, d_outbox = open_ports(outputs, numbers, shape, layout, strip, 1, CHANNELS, DOWN)
        d_state, d_queue = (zero, zero), zero
        if resumed:
            d_state = resume(before + CHECKPOINT_WORDS, d_state, d_outbox, begin - CHUNK, DOWN)
        d_coming, d_words = load_chunk(d_costs, begin, 0.0), peek(d_inbox, begin, zero)

    keeps_tiles = (window.needs_backward != 0) & (layout.recomputes != 0)
    keeps_probabilities = (window.needs_backward != 0) & ~keeps_tiles
    sound = tl.full([LANES], True, tl.int1)  # until a lane meets a cost of NaN or -inf
    for time in range(begin, end, CHUNK):
        # Each chunk's loads are issued a chunk ahead, so that no tick waits for memory.
        chunk, queue = unstack(coming), receive(inbox, time, no_path, words)
        if variant.has_tangent:
            d_chunk = unstack(tl.where(coming < far(DTYPE), d_coming, 0.0))
            d_queue = receive(d_inbox, time, zero, d_words)
            d_coming = load_chunk(d_costs, time + CHUNK, 0.0)
            d_words = peek(d_inbox, time + CHUNK, zero)
        coming = load_chunk(costs, time + CHUNK, far(DTYPE))
        words = peek(inbox, time + CHUNK, no_path)
        for tick in tl.static_range(CHUNK):
            sound &= chunk[tick] > -far(DTYPE)
        tile_starts = (time - begin) % TILE == 0
        save(tile_at(outputs, layout, strip, time), state, keeps_tiles & tile_starts)

        state, queue, found = chunk_forward(
            state, queue, chunk, costs, time, numbers, variant, SMALL_PENALTIES
        )
        send(outbox, time, queue)
        place = probabilities_at(outputs, layout, strip, time, 0, CHANNELS)
        store_probabilities(place, found, keeps_probabilities)
        if variant.has_tangent:
            d_state, d_queue, d_found = chunk_forward_tangent(
                d_state, d_queue, d_chunk, d_costs, time, numbers, found
            )
            send(d_outbox, time, d_queue)
            place = probabilities_at(outputs, layout, strip, time, 1, CHANNELS)
            store_probabilities(place, d_found, keeps_probabilities)

    if anywhere(~sound):
        tl.atomic_or(outputs.workspace + layout.parts.spoiled + strip.local, 1, sem="relaxed")
    if (begin < end) & (strip.end >= window.stop) & (window.stop < layout.finish):
        after = checkpoint_at(outputs, layout, strip, window.after, CHANNELS)
        suspend(after, state, queue, DOWN)
        if variant.has_tangent:
            suspend(after + CHECKPOINT_WORDS, d_state, d_queue, DOWN)


@triton.jit
def forward(
    inputs: Inputs,
    outputs: Outputs,
    numbers: Numbers,
    shape: Shape,
    layout: Layout,
    window: Window,
    variant: Variant,
) -> None:
    """One strip through one window."""
    task = take_ticket(outputs, layout, window, DOWN)
    strip = open_strip(inputs, numbers, shape, layout, window, task, True)
    if not touches(window, strip):
        return
    # Both loops are in one kernel, so that a new γ or penalty compiles nothing.
    HAS_TWO_LOOPS: tl.constexpr = numbers.rate.dtype.is_fp32() and not variant.general
    if HAS_TWO_LOOPS and numbers.small_penalties != 0:
        strip_forward(inputs, outputs, numbers, shape, layout, window, variant, strip, True)
    else:
        strip_forward(inputs, outputs, numbers, shape, layout, window, variant, strip, False)
