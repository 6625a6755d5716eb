"""How numbers pass from lane to lane, from strip to strip, and from window to window.

`receive` is the only place where one block waits for another.

Ordering. An edge is a 64-bit word that is 0 before the launch and is written once, never with 0.
The word is its own flag: it is written by one atomic store and polled by volatile loads, so a
reader sees either nothing or all of it. Blocks of a launch share nothing else, so there is no
second location to order it with, and no fence.

Deadlock. Blocks choose their strip by ticket, in the order in which they start. A strip waits only
for its neighbour, which has an earlier ticket and so is running or done, and only for chunks in
that neighbour's `span`, all of which the neighbour sends. The earliest unfinished ticket therefore
always advances, whatever the number of blocks that fit on the device.
"""

from typing import Any, NamedTuple

import triton
import triton.language as tl

from softdtw.kernels.cuda.arguments import Job, Sizes, unseal
from softdtw.kernels.cuda.strips import (
    CHUNK,
    LAG,
    LANES,
    Pair,
    Strip,
    first_end,
    numbered_strip,
    span,
)

DOWN, UP = tl.constexpr(1), tl.constexpr(-1)


class Port(NamedTuple):
    """For a time from `opens` up to `closes`, a lane's word is at `address + time`."""

    address: Any
    opens: Any
    closes: Any


class Checkpoints(NamedTuple):
    """Where strips keep their registers between windows. The numbers count records."""

    data: Any
    pair_stride: Any
    strip_stride: Any
    before: Any
    after: Any


@triton.jit
def take_ticket(job: Job, sizes: Sizes, edges: tl.tensor, WAY: tl.constexpr) -> tl.tuple:
    """This block's pair and strip, and whether that strip touches the window."""
    ticket = tl.atomic_add(edges, 1, sem="relaxed").to(tl.int32)
    if WAY == UP:
        ticket = sizes.pairs * sizes.slots - 1 - ticket
    pair, strip = numbered_strip(sizes, job, ticket)
    touches = (strip.begin <= sizes.stop) & (strip.end >= sizes.start)
    return pair, strip, touches & (strip.number <= pair.last_strip)


@triton.jit
def front_lanes(WAY: tl.constexpr) -> tl.tensor:
    """The lanes of a queue that hold a chunk about to enter; at `-WAY`, one that has left."""
    lane = tl.arange(0, LANES)
    return lane < CHUNK if WAY == DOWN else lane >= LANES - CHUNK


@triton.jit
def only(lanes: tl.tensor, port: Port) -> Port:
    return Port(port.address, tl.where(lanes, port.opens, 0), tl.where(lanes, port.closes, 0))


@triton.jit
def open_ports(
    job: Job,
    sizes: Sizes,
    pair: Pair,
    strip: Strip,
    edges: tl.tensor,
    ends: tl.tensor,
    CHANNEL: tl.constexpr,
    WAY: tl.constexpr,
) -> tl.tuple:
    """`(inbox, outbox)`. Below the last strip lies `ends`, with a word for each column."""
    tick = tl.arange(0, LANES) % CHUNK
    record = CHANNEL * sizes.pairs + pair.local
    own = edges + CHUNK + record * sizes.positions + strip.shift + tick
    begin, end = span(pair, strip.number - WAY)
    inbox = Port(own - WAY * (sizes.pitch + CHUNK), begin + WAY * CHUNK, end + WAY * CHUNK)
    outbox = Port(own, strip.begin, strip.end)

    # The last lane's total leaves a tick after its cell; its mass arrives on that cell's tick.
    delay = LAG * strip.number + (LANES if WAY == DOWN else LANES - 1) - tick
    last = strip.number == pair.last_strip
    below = outbox if WAY == DOWN else inbox
    below = Port(
        tl.where(last, ends + record * sizes.m - delay, below.address),
        tl.where(last, first_end(job, pair) + delay, below.opens),
        tl.where(last, pair.m + delay, below.closes),
    )
    if WAY == DOWN:
        outbox = below
    else:
        inbox = below
    return only(front_lanes(WAY), inbox), only(front_lanes(-WAY), outbox)


@triton.jit
def as_words(numbers: tl.tensor) -> tl.tensor:
    """Float64 bits that are never 0: zero travels as -0."""
    words = numbers.to(tl.float64).to(tl.int64, bitcast=True)
    return tl.where(words == 0, -(2**63), words)


@triton.jit
def send(outbox: Port, time: tl.tensor, queue: tl.tensor) -> None:
    due = (time >= outbox.opens) & (time < outbox.closes)
    tl.atomic_xchg(outbox.address + time, as_words(queue), due, sem="relaxed")


@triton.jit
def peek(inbox: Port, time: tl.tensor, nothing: tl.tensor) -> tl.tensor:
    """The words for a chunk, 0 where they have not come yet; `nothing` where none will."""
    due = (time >= inbox.opens) & (time < inbox.closes)
    return tl.load(inbox.address + time, due, as_words(nothing), volatile=True)


@triton.jit
def receive(inbox: Port, time: tl.tensor, nothing: tl.tensor, words: tl.tensor) -> tl.tensor:
    """The queue for a chunk. `words`, an earlier `peek`, mostly saves the trip to memory."""
    while tl.max((words == 0).to(tl.int32), 0) > 0:
        words = peek(inbox, time, nothing)
    return words.to(tl.float64, bitcast=True).to(nothing.dtype)


@triton.jit
def pass_on(numbers: tl.tensor, queue: tl.tensor, WAY: tl.constexpr) -> tl.tuple:
    """Move `numbers` one lane on. The queue feeds the first lane and collects from the last."""
    lane = tl.arange(0, LANES)
    first: tl.constexpr = 0 if WAY == DOWN else LANES - 1
    moved = tl.where(lane == first, queue, tl.gather(numbers, (lane - WAY) & (LANES - 1), 0))
    rest = tl.gather(queue, (lane + WAY) & (LANES - 1), 0)
    return moved, tl.where(lane == LANES - 1 - first, numbers, rest)


@triton.jit
def record_of(
    checkpoints: Checkpoints, pair: Pair, strip: Strip, window: tl.tensor, SIZE: tl.constexpr
) -> tl.tensor:
    record = pair.local * unseal(checkpoints.pair_stride) + unseal(window)
    return checkpoints.data + (record + strip.number * unseal(checkpoints.strip_stride)) * SIZE


@triton.jit
def save(record: tl.tensor, queue: tl.tensor, vectors: tl.tuple, WAY: tl.constexpr) -> None:
    """Keep the chunk that has just left, then `vectors`: `CHUNK + LANES * len(vectors)` numbers."""
    lane = tl.arange(0, LANES)
    tl.store(record + lane % CHUNK, queue, front_lanes(-WAY))
    for k in tl.static_range(len(vectors)):
        tl.store(record + CHUNK + LANES * k + lane, vectors[k])


@triton.jit
def restore(record: tl.tensor, resumed: tl.tensor, fresh: tl.tuple, WAY: tl.constexpr) -> tl.tuple:
    """What `save` was given, or the vectors `fresh` for a strip that begins in this window."""
    lane = tl.arange(0, LANES)
    queue, vectors = fresh[0], fresh
    if resumed:
        queue, vectors = tl.load(record + lane % CHUNK), ()
        for k in tl.static_range(len(fresh)):
            vectors += (tl.load(record + CHUNK + LANES * k + lane),)
    return queue, vectors
