"""The backward sweep, from the seeds in the last row to the first cell:

    E[i, j]    = Σ over s of (E · P[s]) in the cell after s        the expected alignment
    ∂V/∂C[i, j] = E[i, j] · Σ w[s] · P[s]
    ∂V/∂π[s]    = Σ over all cells of E · P[s]

With a tangent it finds the tangents of all three. A lane's state is what it still has to pass
back: `(its last cell's diagonal flow, the flow to the cell above that, the flow to the left)`.
"""

from typing import Any, NamedTuple

import triton
import triton.language as tl

from softdtw.kernels.cuda.arguments import Inputs, Layout, Numbers, Outputs, Shape, Variant, Window
from softdtw.kernels.cuda.cells import Steps, flows, flows_tangent
from softdtw.kernels.cuda.ends import is_spoiled, write_value_and_seeds
from softdtw.kernels.cuda.forward import Costs, chunk_forward, costs_of, load_chunk
from softdtw.kernels.cuda.gradients import record_reach
from softdtw.kernels.cuda.handover import (
    DOWN,
    UP,
    Port,
    open_ports,
    pass_on,
    peek,
    receive,
    restore,
    resume,
    send,
    suspend,
    take_ticket,
)
from softdtw.kernels.cuda.pairs import given
from softdtw.kernels.cuda.probabilities import TILE, load_probabilities, tile_at
from softdtw.kernels.cuda.strips import (
    CHUNK,
    LANES,
    Strip,
    anywhere,
    last_strip,
    open_strip,
    ticks_of,
    touches,
)
from softdtw.kernels.cuda.tables import (
    Cells,
    chunk_at,
    in_matrix,
    in_table,
    one_of,
    stack,
    unstack,
)
from softdtw.kernels.cuda.totals import as_total, far, from_word

CARRIED_WORDS = tl.constexpr(CHUNK.value + 3 * LANES.value)


class Found(NamedTuple):
    """What a chunk of ticks has found, or the tangent of that."""

    visits: Any
    """E, for each tick."""
    gradients: Any
    """∂V/∂C, for each tick."""
    counts: Any
    """The flows along each step, summed."""


@triton.constexpr_function
def negligible(dtype: tl.dtype) -> float:
    """An E up to this counts as unreached. It is far below the rounding of the larger ones."""
    return 1e-12 if dtype.is_fp32() else 1e-30


@triton.jit
def chunk_backward(
    state: tl.tuple,
    queue: tl.tuple,
    probabilities: tl.tuple,
    rows: tl.tensor,
    steps: Steps,
    GENERAL: tl.constexpr,
    primal_visits: tl.tuple = None,
    d_losers: tl.tuple = None,
) -> tl.tuple:
    """`CHUNK` ticks: the new state and queue, and a `Found`. The last two are for a tangent."""
    visits, gradients, counts = (), (), ()
    for tick in tl.static_range(CHUNK - 1, -1, -1):
        from_below, queue = pass_on(state[1], queue, UP)
        visit = from_below[0] + state[2][0]
        back = flows(visit, probabilities[tick])
        if d_losers is not None:
            turned = flows_tangent(primal_visits[tick], probabilities[tick], d_losers[tick])
            back = [back[s] + turned[s] for s in (0, 1, 2)]
        gradient = visit
        if GENERAL:
            gradient *= steps.weight
            for s in tl.static_range(3):
                gradient += steps.excess[s] * back[s]
        # The cell above gets this cell's up and the diagonal of the one to the right.
        state = (tl.where(rows > 0, back[0], 0.0),), (back[1] + state[0][0],), (back[2],)
        counts = back if tick == CHUNK - 1 else [counts[s] + back[s] for s in (0, 1, 2)]
        visits += (visit,)
        gradients += (gradient,)
    return state, queue, Found(visits[::-1], gradients[::-1], counts)


@triton.jit
def recompute(
    place: tl.tensor,
    costs: Costs,
    inbox: Port,
    start: tl.tensor,
    stop: tl.tensor,
    numbers: Numbers,
    variant: Variant,
) -> tl.tuple:
    """The probabilities of `TILE` ticks up to `stop`, from the registers kept at `start`."""
    DTYPE: tl.constexpr = numbers.rate.dtype
    no_path = as_total(tl.full([LANES], far(DTYPE), DTYPE))
    state, tile = restore(place, (no_path, no_path)), (no_path,) * TILE
    coming, words = load_chunk(costs, start, far(DTYPE)), peek(inbox, start, no_path)
    for time in range(start, stop, CHUNK):
        chunk, queue = unstack(coming), from_word(words, no_path)
        if time + CHUNK < stop:
            coming = load_chunk(costs, time + CHUNK, far(DTYPE))
            words = peek(inbox, time + CHUNK, no_path)
        state, queue, found = chunk_forward(
            state, queue, chunk, costs, time, numbers, variant, False
        )
        tile = tile[CHUNK:] + found
    return tile


@triton.jit
def store_chunk(
    cells: Cells, kept: tl.tuple, time: tl.tensor, chunk: tl.tuple, is_table: tl.tensor
) -> None:
    """A table gets the zeros around the band too, which spares its reader a look at the band."""
    addresses, wanted = chunk_at(cells, kept, time)
    tl.store(addresses, stack(chunk), wanted | is_table)


@triton.jit
def widen(reach: tl.tuple, reached: tl.tensor, start: tl.tensor, stop: tl.tensor) -> tl.tuple:
    """Each lane's `(enters, leaves)`, with these earlier times where they are `reached`."""
    return tl.where(reached, start, reach[0]), tl.maximum(tl.where(reached, stop, 0), reach[1])


@triton.jit
def add_counts(outputs: Outputs, layout: Layout, strip: Strip, counts: tl.tuple) -> None:
    """Only this block adds to these, so the atomic sums are the same on every run."""
    own = outputs.step_counts + (strip.pair.index * layout.strips + strip.number) * 3
    for s in tl.static_range(3):
        tl.atomic_add(own + s, tl.sum(counts[s], 0), sem="relaxed")


@triton.jit
def widen_spans(outputs: Outputs, shape: Shape, strip: Strip, reach: tl.tuple) -> None:
    """Add the hard path's cells in this window to each row's span. Later windows come first."""
    spans, on_path = outputs.spans + (strip.pair.index * shape.n + strip.rows) * 2, reach[1] > 0
    tl.store(spans, reach[0] - strip.delay, on_path)
    tl.atomic_max(spans + 1, reach[1] - strip.delay, on_path, sem="relaxed")


@triton.jit
def strip_backward(
    inputs: Inputs,
    outputs: Outputs,
    numbers: Numbers,
    shape: Shape,
    layout: Layout,
    window: Window,
    variant: Variant,
    strip: Strip,
    RECOMPUTES: tl.constexpr,
) -> None:
    """If it `RECOMPUTES`, it skips the chunks that no path reaches and writes zeros for them."""
    DTYPE: tl.constexpr = numbers.rate.dtype
    CHANNELS: tl.constexpr = 2 if variant.has_tangent else 1
    pair, parts, rows = strip.pair, layout.parts, strip.rows
    begin, end = ticks_of(window, strip)
    resumed = strip.end > window.stop
    carried = outputs.workspace + parts.carried
    carried += (strip.local * layout.strips + strip.number) * (CHANNELS * CARRIED_WORDS)
    costs = costs_of(inputs, outputs, numbers, shape, layout, strip)
    zero = tl.zeros([LANES], DTYPE)
    # A NaN that enters each row from the right spreads to all of its cells.
    spoiler = tl.where(is_spoiled(outputs, layout, strip.local), float("nan"), zero)
    fresh = (zero,), (zero,), (spoiler,)

    of_series = given(inputs.y)
    table = in_table(
        outputs, layout, strip, parts.d_gradients if CHANNELS == 2 else parts.gradients
    )
    gradients = one_of(of_series, table, in_matrix(shape, strip, outputs.x, pair.index))
    alignment = in_matrix(shape, strip, outputs.alignment, pair.index)

    inbox, outbox = open_ports(outputs, numbers, shape, layout, strip, 0, CHANNELS, UP)
    state, queue = fresh, (zero,)
    if resumed:
        state = resume(carried, fresh, outbox, end, UP)
    words, last = peek(inbox, end - CHUNK, (zero,)), tl.maximum(end - CHUNK, begin)
    if RECOMPUTES:
        above = open_ports(outputs, numbers, shape, layout, strip, 0, CHANNELS, DOWN)[0]
        tile, tile_start = ((zero, zero),) * TILE, end
    else:
        coming = load_probabilities(outputs, layout, strip, last, 0, CHANNELS)
    if variant.has_tangent:
        d_inbox, d_outbox = open_ports(outputs, numbers, shape, layout, strip, 1, CHANNELS, UP)
        d_state, d_queue = fresh, (zero,)
        if resumed:
            d_state = resume(carried + CARRIED_WORDS, fresh, d_outbox, end, UP)
        d_words = peek(d_inbox, end - CHUNK, (zero,))
        d_coming = load_probabilities(outputs, layout, strip, last, 1, 2)

    counts, reach = (spoiler, spoiler, spoiler), (rows * 0, rows * 0)
    for done in range(CHUNK, end - begin + CHUNK, CHUNK):
        time = end - done
        ahead = tl.maximum(time - CHUNK, begin)
        queue = receive(inbox, time, (zero,), words)
        words = peek(inbox, time - CHUNK, (zero,))
        if RECOMPUTES:
            # Once a tile has been recomputed, this chunk's probabilities are the last in it.
            pending = queue[0] + state[0][0] + state[1][0] + state[2][0]
            if (time >= tile_start) | anywhere(~(pending <= negligible(DTYPE))):
                if time < tile_start:
                    tile_start = time - (time - begin) % TILE
                    place = tile_at(outputs, layout, strip, tile_start)
                    tile = recompute(
                        place, costs, above, tile_start, time + CHUNK, numbers, variant
                    )
                state, queue, found = chunk_backward(
                    state, queue, tile[TILE - CHUNK :], rows, costs.steps, variant.general
                )
                tile = tile[:CHUNK] + tile[: TILE - CHUNK]
            else:
                state, queue = fresh, (zero,)
                found = Found((zero,) * CHUNK, (zero,) * CHUNK, (zero, zero, zero))
        else:
            probabilities = coming
            coming = load_probabilities(outputs, layout, strip, ahead, 0, CHANNELS)
            state, queue, found = chunk_backward(
                state, queue, probabilities, rows, costs.steps, variant.general
            )
        send(outbox, time, queue)

        if given(outputs.spans):
            for tick in tl.static_range(CHUNK - 1, -1, -1):
                reach = widen(reach, found.visits[tick] > 0, time + tick, time + tick + 1)
        else:
            visits = found.counts[0] + found.counts[1] + found.counts[2]
            reach = widen(reach, visits > negligible(DTYPE), time, time + CHUNK)
        if variant.has_tangent:
            if of_series & (given(outputs.x) | given(outputs.y)):
                primal = in_table(outputs, layout, strip, parts.gradients)
                store_chunk(primal, costs.kept, time, found.gradients, True)
            d_losers, d_queue = d_coming, receive(d_inbox, time, (zero,), d_words)
            d_words = peek(d_inbox, time - CHUNK, (zero,))
            d_coming = load_probabilities(outputs, layout, strip, ahead, 1, 2)
            d_state, d_queue, found = chunk_backward(
                d_state, d_queue, probabilities, rows, costs.steps, True, found.visits, d_losers
            )
            send(d_outbox, time, d_queue)
        counts = [counts[s] + found.counts[s] for s in (0, 1, 2)]
        if given(outputs.x) | given(outputs.y):
            store_chunk(gradients, costs.kept, time, found.gradients, of_series)
        if given(outputs.alignment):
            store_chunk(alignment, costs.kept, time, found.visits, False)

    record_reach(outputs, layout, window, strip, reach)
    if given(outputs.step_counts):
        diagonals = tl.where(rows > 0, counts[0], spoiler)  # a start is no step
        add_counts(outputs, layout, strip, (diagonals, counts[1], counts[2]))
    if given(outputs.spans):
        widen_spans(outputs, shape, strip, reach)
    if (begin < end) & (strip.begin <= window.start) & (window.start > 0):
        suspend(carried, state, queue, UP)
        if variant.has_tangent:
            suspend(carried + CARRIED_WORDS, d_state, d_queue, UP)


@triton.jit
def backward(
    inputs: Inputs,
    outputs: Outputs,
    numbers: Numbers,
    shape: Shape,
    layout: Layout,
    window: Window,
    variant: Variant,
) -> None:
    """One strip back through one window."""
    task = take_ticket(outputs, layout, window, UP)
    strip = open_strip(inputs, numbers, shape, layout, window, task, False)
    if not touches(window, strip):
        return
    pair, ends_here = strip.pair, (strip.end > window.start) & (strip.end <= window.stop)
    if (strip.number == last_strip(pair)) & ends_here:
        write_value_and_seeds(
            outputs, numbers, shape, layout, pair, strip.local, variant.has_tangent
        )
    # A tile of float64 probabilities, or of their tangents too, would not fit in the registers.
    CAN_RECOMPUTE: tl.constexpr = numbers.rate.dtype.is_fp32() and not variant.has_tangent
    if CAN_RECOMPUTE and layout.recomputes != 0:
        strip_backward(inputs, outputs, numbers, shape, layout, window, variant, strip, True)
    else:
        strip_backward(inputs, outputs, numbers, shape, layout, window, variant, strip, False)
