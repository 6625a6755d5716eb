"""Which cell a lane works on, and when.

A pair's rows are cut into strips of 32, one warp each, counted so that the last row is the last
lane of the last strip; the first strip may begin with lanes that have no row. All strips of a pair
share a clock: lane k of strip s reaches column j at time `j + k + LAG * s`. So a cell's neighbours
above and to the left are one tick old, and what crosses between strips is a whole chunk old.
"""

from typing import Any, NamedTuple

import triton
import triton.language as tl

from softdtw.kernels.cuda.arguments import Job, Operand, Sizes, unseal

LANES = tl.constexpr(32)
CHUNK = tl.constexpr(8)
"""The ticks that are unrolled together, and that strips exchange at a time."""
LAG = tl.constexpr(LANES.value + CHUNK.value)


class Pair(NamedTuple):
    index: Any
    """Its number in the batch, as int64."""
    local: Any
    """Its number in the work space, as int64."""
    place: Any
    """`(p, q)`."""
    n: Any
    m: Any
    last_strip: Any
    first_row: Any
    """The row of the first strip's first lane: 0 or below."""
    band: Any
    has_band: Any


class Strip(NamedTuple):
    number: Any
    slot: Any
    begin: Any
    end: Any
    """It runs from `begin` up to `end`, both multiples of `CHUNK`, whatever the window."""
    rows: Any
    delay: Any
    """Each lane is in column `time - delay`."""
    enters: Any
    leaves: Any
    """Each lane is in kept cells of this window from `enters` up to `leaves`."""
    shift: Any
    """Its position in the pair's work space is `time + shift`."""


@triton.jit
def start_of(tensor: Operand, place: tl.tuple) -> tl.tensor:
    """The address of a pair's part of an `Operand` or `Option`."""
    return tensor.data + place[0] * unseal(tensor.p_stride) + place[1] * unseal(tensor.q_stride)


@triton.jit
def open_pair(job: Job, sizes: Sizes, local: tl.tensor) -> Pair:
    local = local.to(tl.int64)
    index = unseal(job.first_pair) + local
    q = unseal(job.q)
    p = index // q
    place = p, index - p * q
    n = tl.load(start_of(job.x_lengths, place), job.x_lengths.given, sizes.n).to(tl.int32)
    m = tl.load(start_of(job.y_lengths, place), job.y_lengths.given, sizes.m).to(tl.int32)
    last_strip = (n - 1) // LANES
    first_row = n - (last_strip + 1) * LANES
    band = start_of(job.band, place)
    return Pair(index, local, place, n, m, last_strip, first_row, band, job.band.given)


@triton.jit
def kept_columns(pair: Pair, rows: tl.tensor) -> tl.tuple:
    """`(start, stop)` of one row or many; `(0, 0)` where the pair has no such row."""
    real = (rows >= 0) & (rows < pair.n)
    start = tl.load(pair.band + 2 * rows, real & pair.has_band, 0)
    stop = tl.load(pair.band + 2 * rows + 1, real & pair.has_band, tl.where(real, pair.m, 0))
    return start, stop


@triton.jit
def first_end(job: Job, pair: Pair) -> tl.tensor:
    """The first column of the last row in which a path may end."""
    start, _stop = kept_columns(pair, pair.n - 1)
    return tl.where(job.subsequence, start, pair.m - 1)


@triton.jit
def span(pair: Pair, number: tl.tensor) -> tl.tuple:
    """`(begin, end)` of a strip, or `(0, 0)` if there is none of that number.

    It begins two ticks before its first kept cell and ends one after its last, to pass on what
    crosses its edges. It also always meets the strip above, and the last one reaches the last
    column, so that a NaN gets to the end even through a band with gaps.
    """
    top = pair.first_row + LANES * number
    start, _stop = kept_columns(pair, tl.maximum(top, 0))
    _start, stop_above = kept_columns(pair, top - 1)
    _start, stop = kept_columns(pair, top + (LANES - 1))
    begin = tl.where(number == 0, start - top, tl.minimum(start, stop_above) + LAG * number)
    end = tl.where(number == pair.last_strip, pair.m, stop) + LAG * number + LANES
    exists = (number >= 0) & (number <= pair.last_strip)
    begin = tl.maximum(begin - 2, 0) & -CHUNK
    return tl.where(exists, begin, 0), tl.where(exists, (end + (CHUNK - 1)) & -CHUNK, 0)


@triton.jit
def first_strip_past(pair: Pair, mark: tl.tensor, PACE: tl.constexpr) -> tl.tensor:
    """The first strip whose last `stop`, plus `PACE` times its number, is over `mark`.

    If there is none, the last strip.
    """
    high = pair.last_strip
    low = high * 0
    while low < high:
        middle = (low + high) // 2
        _start, stop = kept_columns(pair, pair.first_row + LANES * middle + (LANES - 1))
        past = stop + PACE * middle > mark
        low, high = tl.where(past, low, middle + 1), tl.where(past, middle, high)
    return low


@triton.jit
def first_in_window(sizes: Sizes, pair: Pair) -> tl.tensor:
    """The strip in slot 0: the first that has not ended before the window starts."""
    number = pair.last_strip * 0
    if sizes.start > 0:
        number = first_strip_past(pair, sizes.start - LAG, LAG)
    return number


@triton.jit
def open_strip(sizes: Sizes, pair: Pair, first: tl.tensor, slot: tl.tensor) -> Strip:
    number = first + slot
    begin, end = span(pair, number)
    lane = tl.arange(0, LANES)
    rows = pair.first_row + LANES * number + lane
    delay = LAG * number + lane
    start, stop = kept_columns(pair, rows)
    enters = tl.maximum(start + delay, sizes.start)
    leaves = tl.minimum(stop + delay, sizes.stop)
    shift = slot * sizes.pitch + (CHUNK - sizes.start)
    return Strip(number, slot, begin, end, rows, delay, enters, leaves, shift)


@triton.jit
def numbered_strip(sizes: Sizes, job: Job, number: tl.tensor) -> tl.tuple:
    """The pair and strip of a launch's `pairs * slots` tasks; all pairs' slot 0 come first."""
    pair = open_pair(job, sizes, number % sizes.pairs)
    return pair, open_strip(sizes, pair, first_in_window(sizes, pair), number // sizes.pairs)


@triton.jit
def columns_of(strip: Strip) -> tl.tuple:
    """`(start, stop)` around the columns of the strip's kept cells in this window."""
    busy = strip.enters < strip.leaves
    start = tl.min(tl.where(busy, strip.enters - strip.delay, 2**30), 0)
    return start, tl.max(tl.where(busy, strip.leaves - strip.delay, 0), 0)


@triton.jit
def ticks_of(sizes: Sizes, strip: Strip) -> tl.tuple:
    """`(begin, end)` of the strip within this window."""
    return tl.maximum(strip.begin, sizes.start), tl.minimum(strip.end, sizes.stop)


@triton.jit
def table_row(sizes: Sizes, pair: Pair, strip: Strip, lane: tl.tensor) -> tl.tensor:
    """A lane's cell at some time is this far into a window's table, plus that time."""
    return (pair.local * LANES + lane) * sizes.positions + strip.shift


@triton.jit
def lane_addresses(job: Job, sizes: Sizes, pair: Pair, strip: Strip, cells: Operand) -> tl.tensor:
    """Each lane's cell at some time is at this address plus that time."""
    in_table = table_row(sizes, pair, strip, tl.arange(0, LANES))
    in_matrix = strip.rows.to(tl.int64) * sizes.m - strip.delay
    return start_of(cells, pair.place) + tl.where(job.staged, in_table, in_matrix)


@triton.jit
def chunk_at(
    addresses: tl.tensor, enters: tl.tensor, leaves: tl.tensor, time: tl.tensor
) -> tl.tuple:
    """The addresses of the `[LANES, CHUNK]` cells from `time` on, and which are in range."""
    times = time + tl.arange(0, CHUNK)[None, :]
    return addresses[:, None] + times, (times >= enters[:, None]) & (times < leaves[:, None])


@triton.jit
def unstack(chunk: tl.tensor) -> tl.tuple:
    """A `[LANES, CHUNK]` tile as one vector a tick, which leaves each in its lane's registers."""
    even, odd = tl.split(tl.reshape(chunk, [LANES, 2, 2, 2]))
    at_0_4, at_2_6 = tl.split(even)
    at_1_5, at_3_7 = tl.split(odd)
    at_0, at_4 = tl.split(at_0_4)
    at_1, at_5 = tl.split(at_1_5)
    at_2, at_6 = tl.split(at_2_6)
    at_3, at_7 = tl.split(at_3_7)
    return at_0, at_1, at_2, at_3, at_4, at_5, at_6, at_7


@triton.jit
def stack(at: tl.tuple) -> tl.tensor:
    """The inverse of `unstack`."""
    even = tl.join(tl.join(at[0], at[4]), tl.join(at[2], at[6]))
    odd = tl.join(tl.join(at[1], at[5]), tl.join(at[3], at[7]))
    return tl.reshape(tl.join(even, odd), [LANES, CHUNK])
