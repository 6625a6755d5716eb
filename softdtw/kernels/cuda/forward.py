"""The forward sweep: every cell's total and shares, and with a tangent, how they move."""

import math
from typing import NamedTuple

import triton
import triton.language as tl

from softdtw.kernels.cuda.arguments import Job, Operand, Option, sizes_of
from softdtw.kernels.cuda.cells import FAR, scaled, total_and_shares, total_and_shares_tangent
from softdtw.kernels.cuda.handover import (
    DOWN,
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
from softdtw.kernels.cuda.shares import shares_at, store_shares
from softdtw.kernels.cuda.strips import (
    CHUNK,
    LANES,
    Pair,
    Strip,
    chunk_at,
    lane_addresses,
    start_of,
    ticks_of,
    unstack,
)

FORWARD_RECORD = tl.constexpr(CHUNK.value + 2 * LANES.value)
LN2 = tl.constexpr(math.log(2))


class Prices(NamedTuple):
    """What cells and steps cost, or how that moves."""

    cost: Operand
    penalty: Option


@triton.jit
def penalty_of(prices: Prices, pair: Pair) -> tl.tensor:
    return tl.load(start_of(prices.penalty, pair.place), prices.penalty.given, 0.0)


@triton.jit
def load_chunk(strip: Strip, addresses: tl.tensor, time: tl.tensor) -> tl.tensor:
    cells, kept = chunk_at(addresses, strip.enters, strip.leaves, time)
    return tl.load(cells, kept, float("inf"))


@triton.jit
def forward(
    job: Job,
    prices: Prices,
    tangents: Prices,
    scale: tl.float64,
    edges: tl.tensor,
    ends: tl.tensor,
    checkpoints: Checkpoints,
    shares: tl.tensor,
    keep_shares: tl.int1,
    SOFT: tl.constexpr,
) -> None:
    """One strip through one window. `tangents` may be None; names in `d_` belong to it."""
    MOVING: tl.constexpr = tangents is not None
    CHANNELS: tl.constexpr = 2 if MOVING else 1
    sizes = sizes_of(job)
    pair, strip, touches = take_ticket(job, sizes, edges, DOWN)
    if not touches:
        return
    begin, end = ticks_of(sizes, strip)
    resumed = strip.begin < sizes.start
    # Until this time a lane may start a path, as if by a diagonal step from a total of 0.
    starts = tl.where(strip.rows == 0, strip.delay + tl.where(job.subsequence, pair.m, 1), 0)
    scale = tl.full([], scale, tl.float64)
    far, zero = tl.full([LANES], FAR, tl.float64), tl.zeros([LANES], tl.float64)

    addresses = lane_addresses(job, sizes, pair, strip, prices.cost)
    coming = load_chunk(strip, addresses, begin)
    penalty = scaled(penalty_of(prices, pair), scale)
    inbox, outbox = open_ports(job, sizes, pair, strip, edges, ends, 0, DOWN)
    record = record_of(checkpoints, pair, strip, checkpoints.before, FORWARD_RECORD * CHANNELS)
    queue, vectors = restore(record, resumed, (far, far), DOWN)
    total, diagonal = vectors
    if resumed:
        send(outbox, begin - CHUNK, queue)
    words = peek(inbox, begin, far)
    if MOVING:
        rate = scale * tl.full([], LN2, tl.float64)
        d_addresses = lane_addresses(job, sizes, pair, strip, tangents.cost)
        d_coming = load_chunk(strip, d_addresses, begin)
        d_penalty = penalty_of(tangents, pair).to(tl.float64) * rate
        d_inbox, d_outbox = open_ports(job, sizes, pair, strip, edges, ends, 1, DOWN)
        d_queue, vectors = restore(record + FORWARD_RECORD, resumed, (zero, zero), DOWN)
        d_total, d_diagonal = vectors
        if resumed:
            send(d_outbox, begin - CHUNK, d_queue)
        d_words = peek(d_inbox, begin, zero)

    for time in range(begin, end, CHUNK):
        # Each chunk's loads are issued a chunk ahead, so that no tick waits for memory.
        costs, queue = unstack(coming), receive(inbox, time, far, words)
        if MOVING:
            d_costs, d_queue = unstack(d_coming), receive(d_inbox, time, zero, d_words)
            d_coming = load_chunk(strip, d_addresses, time + CHUNK)
            d_words = peek(d_inbox, time + CHUNK, zero)
        coming, words = load_chunk(strip, addresses, time + CHUNK), peek(inbox, time + CHUNK, far)
        found, d_found = (), ()
        for tick in tl.static_range(CHUNK):
            cost = scaled(costs[tick], scale)
            starting = time + tick < starts
            up, queue = pass_on(total, queue, DOWN)
            total, packed = total_and_shares(
                cost,
                tl.where(starting, zero, diagonal),
                up + penalty,
                total + penalty,
                shares.dtype.element_ty,
                SOFT,
            )
            diagonal = up
            found += (packed,)
            if MOVING:
                d_up, d_queue = pass_on(d_total, d_queue, DOWN)
                d_total, moves = total_and_shares_tangent(
                    tl.where(cost < FAR, d_costs[tick].to(tl.float64) * rate, zero),
                    tl.where(starting, zero, d_diagonal),
                    d_up + d_penalty,
                    d_total + d_penalty,
                    packed,
                )
                d_diagonal = d_up
                d_found += (moves,)
        send(outbox, time, queue)
        if MOVING:
            send(d_outbox, time, d_queue)
        if keep_shares:
            place, d_place = shares_at(shares, sizes, pair, strip, time, CHANNELS)
            store_shares(place, found)
            if MOVING:
                store_shares(d_place, d_found)

    if (begin < end) & (strip.end >= sizes.stop) & (sizes.stop < sizes.finish):
        record = record_of(checkpoints, pair, strip, checkpoints.after, FORWARD_RECORD * CHANNELS)
        save(record, queue, (total, diagonal), DOWN)
        if MOVING:
            save(record + FORWARD_RECORD, d_queue, (d_total, d_diagonal), DOWN)
