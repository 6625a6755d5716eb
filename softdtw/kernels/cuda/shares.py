"""Where the forward sweep leaves each cell's shares for the backward sweep.

The order is chunk, channel, tick, lane, then the cell's two numbers. So a lane stores or loads both
at once, straight from its registers and beside its neighbours'.
"""

import triton
import triton.language as tl

from softdtw.kernels.cuda.arguments import Sizes
from softdtw.kernels.cuda.strips import CHUNK, LANES, Pair, Strip, stack, unstack


@triton.jit
def shares_at(
    shares: tl.tensor,
    sizes: Sizes,
    pair: Pair,
    strip: Strip,
    time: tl.tensor,
    CHANNELS: tl.constexpr,
) -> tl.tuple:
    """The addresses of a chunk's shares, and of their tangents if there are two channels."""
    position = (pair.local * sizes.positions + (strip.shift + time)) * CHANNELS
    # Any wider access would take the numbers of two lanes, and go through shared memory.
    across = tl.max_contiguous(tl.arange(0, 2 * LANES), 2)
    tile = tl.arange(0, CHUNK)[:, None] * (2 * LANES) + across[None, :]
    first = shares + position * (2 * LANES) + tile
    return first, first + CHUNK * 2 * LANES


@triton.jit
def store_shares(addresses: tl.tensor, at: tl.tuple) -> None:
    """`at` holds a pair of vectors for each tick."""
    both = tl.join(stack([each[0] for each in at]), stack([each[1] for each in at]))
    tl.store(addresses, tl.reshape(tl.permute(both, 1, 0, 2), [CHUNK, 2 * LANES]))


@triton.jit
def unstack_shares(chunk: tl.tensor) -> tl.tuple:
    """`(firsts, seconds)` of a loaded chunk, each with a vector for each tick."""
    firsts, seconds = tl.split(tl.permute(tl.reshape(chunk, [CHUNK, LANES, 2]), 1, 0, 2))
    return unstack(firsts), unstack(seconds)
