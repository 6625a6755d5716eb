"""The backward sweep: mass flows from the end to the start, split by each cell's shares."""

import triton
import triton.language as tl

from softdtw.kernels.cuda.arguments import Job, Operand, sizes_of
from softdtw.kernels.cuda.cells import flows, flows_tangent
from softdtw.kernels.cuda.handover import (
    UP,
    Checkpoints,
    open_ports,
    pass_on,
    peek,
    receive,
    record_of,
    restore,
    save,
    send,
    take_ticket,
)
from softdtw.kernels.cuda.shares import shares_at, unstack_shares
from softdtw.kernels.cuda.strips import (
    CHUNK,
    LANES,
    chunk_at,
    lane_addresses,
    stack,
    ticks_of,
)

BACKWARD_RECORD = tl.constexpr(CHUNK.value + 3 * LANES.value)


@triton.jit
def store_chunk(addresses: tl.tensor, written: tl.tuple, time: tl.tensor, masses: tl.tuple) -> None:
    cells, wanted = chunk_at(addresses, written[0], written[1], time)
    tl.store(cells, stack(masses[::-1]), wanted)


@triton.jit
def backward(
    job: Job,
    shares: tl.tensor,
    values: tl.tensor,
    edges: tl.tensor,
    seeds: tl.tensor,
    checkpoints: Checkpoints,
    alignment: Operand,
    d_alignment: Operand,
    warps: tl.tensor,
) -> None:
    """One strip back through one window. `d_alignment` may be None; names in `d_` belong to it.

    With it, `warps` gets the tangent, and only a staged `alignment` is written.
    """
    MOVING: tl.constexpr = d_alignment is not None
    CHANNELS: tl.constexpr = 2 if MOVING else 1
    sizes = sizes_of(job)
    pair, strip, touches = take_ticket(job, sizes, edges, UP)
    if not touches:
        return
    begin, end = ticks_of(sizes, strip)
    # A table gets the zeros around the band too, which spares its readers a look at the band.
    written = tl.where(job.staged, begin, strip.enters), tl.where(job.staged, end, strip.leaves)
    resumed = strip.end > sizes.stop
    zero = tl.zeros([LANES], shares.dtype.element_ty)
    # A NaN that enters each row from the right spreads to all of its cells.
    value = tl.load(values + pair.index)
    fresh = zero, zero, tl.where(value == value, zero, float("nan"))

    place, d_place = shares_at(shares, sizes, pair, strip, tl.maximum(end - CHUNK, begin), CHANNELS)
    coming = tl.load(place)
    addresses = lane_addresses(job, sizes, pair, strip, alignment)
    inbox, outbox = open_ports(job, sizes, pair, strip, edges, seeds, 0, UP)
    record = record_of(checkpoints, pair, strip, checkpoints.before, BACKWARD_RECORD * CHANNELS)
    queue, vectors = restore(record, resumed, fresh, UP)
    to_diagonal, to_above, to_left = vectors
    if resumed:
        send(outbox, end, queue)
    words = peek(inbox, end - CHUNK, zero)
    if MOVING:
        d_coming = tl.load(d_place)
        d_addresses = lane_addresses(job, sizes, pair, strip, d_alignment)
        d_inbox, d_outbox = open_ports(job, sizes, pair, strip, edges, seeds, 1, UP)
        d_queue, vectors = restore(record + BACKWARD_RECORD, resumed, fresh, UP)
        d_to_diagonal, d_to_above, d_to_left = vectors
        if resumed:
            send(d_outbox, end, d_queue)
        d_words = peek(d_inbox, end - CHUNK, zero)

    warped = zero
    for done in range(CHUNK, end - begin + CHUNK, CHUNK):
        time = end - done
        ahead, d_ahead = shares_at(
            shares, sizes, pair, strip, tl.maximum(time - CHUNK, begin), CHANNELS
        )
        found, queue = unstack_shares(coming), receive(inbox, time, zero, words)
        if MOVING:
            d_found, d_queue = unstack_shares(d_coming), receive(d_inbox, time, zero, d_words)
            d_coming, d_words = tl.load(d_ahead), peek(d_inbox, time - CHUNK, zero)
        coming, words = tl.load(ahead), peek(inbox, time - CHUNK, zero)
        masses, d_masses = (), ()
        for tick in tl.static_range(CHUNK - 1, -1, -1):
            packed = found[0][tick], found[1][tick]
            from_below, queue = pass_on(to_above, queue, UP)
            mass = from_below + to_left
            diagonal, up, to_left = flows(mass, packed)
            # The cell above gets this cell's up and the diagonal of the one to the right.
            to_above, to_diagonal = up + to_diagonal, diagonal
            masses += (mass,)
            if MOVING:
                moves = d_found[0][tick], d_found[1][tick]
                from_below, d_queue = pass_on(d_to_above, d_queue, UP)
                d_mass = from_below + d_to_left
                diagonal, up, d_to_left = flows_tangent(mass, d_mass, packed, moves)
                d_to_above, d_to_diagonal = up + d_to_diagonal, diagonal
                d_masses += (d_mass,)
                warped += up + d_to_left
            else:
                warped += up + to_left
        send(outbox, time, queue)
        if MOVING:
            send(d_outbox, time, d_queue)
            store_chunk(d_addresses, written, time, d_masses)
        if not MOVING or job.staged:
            store_chunk(addresses, written, time, masses)

    # Lanes without a row pass on the mass that leaves by the start, which is no step.
    share = warps + pair.index * sizes.strips + strip.number
    tl.atomic_add(share, tl.sum(tl.where(strip.rows >= 0, warped, 0.0), 0), sem="relaxed")
    if (begin < end) & (strip.begin <= sizes.start) & (sizes.start > 0):
        save(record, queue, (to_diagonal, to_above, to_left), UP)
        if MOVING:
            save(record + BACKWARD_RECORD, d_queue, (d_to_diagonal, d_to_above, d_to_left), UP)
