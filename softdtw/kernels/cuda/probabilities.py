"""What the forward sweep leaves for the backward one: the transition probabilities, or less.

Storing them takes 8 bytes a float32 cell, and loading them 8 more. That is the quicker way while a
sweep waits for its own wavefront. Once there are enough cells at a time to saturate the memory,
only a strip's registers are kept, every `TILE` ticks, and the backward sweep recomputes the tiles
that a path reaches.
"""

import triton
import triton.language as tl

from softdtw.kernels.cuda.arguments import Layout, Outputs
from softdtw.kernels.cuda.handover import restore, save
from softdtw.kernels.cuda.strips import CHUNK, LANES, Strip

TILE = tl.constexpr(4 * CHUNK.value)
TILE_WORDS = tl.constexpr(2 * LANES.value)


@triton.jit
def position_of(layout: Layout, strip: Strip, time: tl.tensor) -> tl.tensor:
    return strip.local * layout.positions + (strip.shift + time)


@triton.jit
def tile_at(outputs: Outputs, layout: Layout, strip: Strip, time: tl.tensor) -> tl.tensor:
    """The address of the registers from the start of a tile."""
    tile = position_of(layout, strip, time).to(tl.uint64) // TILE
    return outputs.workspace + layout.parts.probabilities + tile.to(tl.int64) * TILE_WORDS


@triton.jit
def probabilities_at(
    outputs: Outputs,
    layout: Layout,
    strip: Strip,
    time: tl.tensor,
    CHANNEL: tl.constexpr,
    CHANNELS: tl.constexpr,
) -> tl.tensor:
    """The address of a chunk's probabilities, or of their tangents."""
    words: tl.constexpr = LANES if outputs.x.dtype.element_ty.is_fp32() else 2 * LANES
    position = position_of(layout, strip, time) * CHANNELS + CHUNK * CHANNEL
    return outputs.workspace + layout.parts.probabilities + position * words


@triton.jit
def in_words(chunk: tl.tuple) -> tl.tuple:
    """Each tick's two vectors, grouped as they fit in words."""
    if chunk[0][0].dtype.is_fp32():
        groups = chunk
    else:
        groups = ()
        for tick in tl.static_range(CHUNK):
            groups += ((chunk[tick][0],), (chunk[tick][1],))
    return groups


@triton.jit
def store_probabilities(place: tl.tensor, chunk: tl.tuple, wanted: tl.tensor) -> None:
    """A mask, not a branch, lets each tick's store issue as soon as its numbers are there."""
    save(place, in_words(chunk), wanted)


@triton.jit
def load_probabilities(
    outputs: Outputs,
    layout: Layout,
    strip: Strip,
    time: tl.tensor,
    CHANNEL: tl.constexpr,
    CHANNELS: tl.constexpr,
) -> tl.tuple:
    place = probabilities_at(outputs, layout, strip, time, CHANNEL, CHANNELS)
    zero = tl.zeros([LANES], outputs.x.dtype.element_ty)
    groups = restore(place, in_words(((zero, zero),) * CHUNK))
    if zero.dtype.is_fp32():
        chunk = groups
    else:
        chunk = ()
        for tick in tl.static_range(CHUNK):
            chunk += ((groups[2 * tick][0], groups[2 * tick + 1][0]),)
    return chunk
