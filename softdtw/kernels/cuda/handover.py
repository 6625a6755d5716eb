"""How numbers pass from lane to lane, from strip to strip, and from window to window.

They are tuples of parts that fit in a word, as in `softdtw.kernels.cuda.totals`. A channel is 0
for the numbers themselves and 1 for their tangents.

`receive` is the only place where one block waits for another.

Ordering. An edge is a 64-bit word that is 0 before the launch and is written once, never with 0.
The word is its own flag: it is written by one relaxed store and polled by volatile loads, so a
reader sees either nothing or all of it. A block reads nothing else that another block of its
launch writes, so there is no second location to order it with, and no fence.

Deadlock. Blocks choose their strip by ticket, in the order in which they start. A strip waits only
for its neighbour, which has an earlier ticket and so is running or done, and only for chunks
between that neighbour's begin and end, all of which the neighbour sends. The earliest unfinished
ticket therefore always advances, whatever the number of blocks that fit on the device.
"""

from typing import Any, NamedTuple

import triton
import triton.language as tl

from softdtw.kernels.cuda.arguments import Layout, Numbers, Outputs, Shape, Window
from softdtw.kernels.cuda.ends import first_end, last_row_at
from softdtw.kernels.cuda.lanewise import load_each, store_each
from softdtw.kernels.cuda.strips import (
    CHUNK,
    LAG,
    LANES,
    Strip,
    anywhere,
    begin_of,
    end_of,
    last_strip,
)
from softdtw.kernels.cuda.totals import as_message, as_word, from_word

DOWN, UP = tl.constexpr(1), tl.constexpr(-1)


class Port(NamedTuple):
    """For a time from `opens` up to `closes`, a lane's word is at `address + time`."""

    address: Any
    opens: Any
    closes: Any


@triton.jit
def take_ticket(outputs: Outputs, layout: Layout, window: Window, WAY: tl.constexpr) -> tl.tensor:
    """This block's task. Strips are taken in the order in which the numbers flow."""
    counter = outputs.workspace + (0 if WAY == DOWN else 1)
    ticket = tl.atomic_add(counter, 1, sem="relaxed").to(tl.int32)
    return ticket if WAY == DOWN else window.pairs * layout.slots - 1 - ticket


@triton.jit
def front_lanes(WAY: tl.constexpr) -> tl.tensor:
    """The lanes of a queue that hold a chunk about to enter; at `-WAY`, one that has left."""
    lane = tl.arange(0, LANES)
    return lane < CHUNK if WAY == DOWN else lane >= LANES - CHUNK


@triton.jit
def only(lanes: tl.tensor, port: Port) -> Port:
    return Port(port.address, port.opens, tl.maximum(tl.where(lanes, port.closes, 0), port.opens))


@triton.jit
def open_ports(
    outputs: Outputs,
    numbers: Numbers,
    shape: Shape,
    layout: Layout,
    strip: Strip,
    CHANNEL: tl.constexpr,
    CHANNELS: tl.constexpr,
    WAY: tl.constexpr,
) -> tl.tuple:
    """`(inbox, outbox)`. Below the last strip lie the ends or the seeds, a word for each column."""
    pair, tick = strip.pair, tl.arange(0, LANES) % CHUNK
    record = strip.local * CHANNELS + CHANNEL
    edges = outputs.workspace + (layout.parts.down_edges if WAY == DOWN else layout.parts.up_edges)
    own = edges + record * layout.positions + strip.shift + tick
    neighbour = own - WAY * (layout.pitch + CHUNK)
    outbox = Port(own, strip.begin, strip.end)
    if WAY == DOWN:
        closes = tl.where(strip.number > 0, end_of(numbers, pair, strip.number - 1) + CHUNK, 0)
        inbox = Port(neighbour, strip.begin, closes)
    else:
        inbox = Port(neighbour, begin_of(numbers, pair, strip.number + 1) - CHUNK, strip.end)

    # The last lane's total leaves a tick after its cell; its seed arrives on that cell's tick.
    delay = LAG * strip.number + (LANES if WAY == DOWN else LANES - 1) - tick
    part = layout.parts.ends if WAY == DOWN else layout.parts.seeds
    last, below = strip.number == last_strip(pair), outbox if WAY == DOWN else inbox
    below = Port(
        tl.where(last, last_row_at(outputs, shape, part, record) - delay, below.address),
        tl.where(last, first_end(numbers, pair) + delay, below.opens),
        tl.where(last, pair.m + delay, below.closes),
    )
    if WAY == DOWN:
        outbox = below
    else:
        inbox = below
    return only(front_lanes(WAY), inbox), only(front_lanes(-WAY), outbox)


@triton.jit
def is_open(port: Port, time: tl.tensor) -> tl.tensor:
    return (time - port.opens).to(tl.uint32) < (port.closes - port.opens).to(tl.uint32)


@triton.jit
def send(outbox: Port, time: tl.tensor, queue: tl.tuple) -> None:
    store_each(outbox.address + time, as_message(queue), is_open(outbox, time), RELAXED=True)


@triton.jit
def peek(inbox: Port, time: tl.tensor, nothing: tl.tuple) -> tl.tensor:
    """The words for a chunk, 0 where they have not come yet; `nothing` where none will."""
    # From this `tl.load`, Triton learns to keep a strip's numbers one to a lane.
    return tl.load(inbox.address + time, is_open(inbox, time), as_message(nothing), volatile=True)


@triton.jit
def receive(inbox: Port, time: tl.tensor, nothing: tl.tuple, words: tl.tensor) -> tl.tuple:
    """The queue for a chunk. `words`, an earlier `peek`, mostly saves the trip to memory."""
    while anywhere(words == 0):
        words = peek(inbox, time, nothing)
    return from_word(words, nothing)


@triton.jit
def pass_on(parts: tl.tuple, queue: tl.tuple, WAY: tl.constexpr) -> tl.tuple:
    """Move `parts` one lane on. The queue feeds the first lane and collects from the last."""
    lane = tl.arange(0, LANES)
    first: tl.constexpr = 0 if WAY == DOWN else LANES - 1
    moved, rest = (), ()
    for k in tl.static_range(len(parts)):
        behind = tl.gather(parts[k], (lane - WAY) & (LANES - 1), 0)
        ahead = tl.gather(queue[k], (lane + WAY) & (LANES - 1), 0)
        moved += (tl.where(lane == first, queue[k], behind),)
        rest += (tl.where(lane == LANES - 1 - first, parts[k], ahead),)
    return moved, rest


@triton.jit
def save(place: tl.tensor, state: tl.tuple, wanted: tl.tensor = True) -> None:
    """Keep a strip's registers, in `LANES` words for each member of `state`."""
    for k in tl.static_range(len(state)):
        store_each(place + LANES * k + tl.arange(0, LANES), as_word(state[k]), wanted)


@triton.jit
def restore(place: tl.tensor, like: tl.tuple) -> tl.tuple:
    state = ()
    for k in tl.static_range(len(like)):
        state += (from_word(load_each(place + LANES * k + tl.arange(0, LANES)), like[k]),)
    return state


@triton.jit
def suspend(place: tl.tensor, state: tl.tuple, queue: tl.tuple, WAY: tl.constexpr) -> None:
    """At a window's border, keep the chunk that has just left, then the `state`."""
    store_each(place + tl.arange(0, LANES) % CHUNK, as_word(queue), front_lanes(-WAY))
    save(place + CHUNK, state)


@triton.jit
def resume(
    place: tl.tensor, like: tl.tuple, outbox: Port, time: tl.tensor, WAY: tl.constexpr
) -> tl.tuple:
    """The state that was suspended. Its last chunk, of `time`, is sent again in this launch."""
    words = load_each(place + tl.arange(0, LANES) % CHUNK, front_lanes(-WAY))
    send(outbox, time, from_word(words, like[0]))
    return restore(place + CHUNK, like)
