"""Which cell a lane works on, and when.

A pair's rows are cut into strips of 32, one warp each, counted so that the last row is the last
lane of the last strip; the first strip may begin with lanes that have no row. All strips of a pair
share a clock: lane k of strip s reaches column j at time `j + k + LAG * s`. So a cell's neighbours
above and to the left are one tick old, and what crosses between strips is a whole chunk old.
"""

from typing import Any, NamedTuple

import triton
import triton.language as tl

from softdtw.kernels.cuda.arguments import Inputs, Layout, Numbers, Shape, Window
from softdtw.kernels.cuda.pairs import Pair, kept_columns, open_pair

LANES = tl.constexpr(32)
CHUNK = tl.constexpr(8)
"""The ticks that are unrolled together, and that strips exchange at a time."""
LAG = tl.constexpr(LANES.value + CHUNK.value)


class Strip(NamedTuple):
    pair: Pair
    local: Any
    """The pair's number in the workspace, as int64."""
    number: Any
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
    """Its position in the pair's workspace is `time + shift`."""


@triton.jit
def last_strip(pair: Pair) -> tl.tensor:
    return (pair.n - 1) // LANES


@triton.jit
def top_row(pair: Pair, number: tl.tensor) -> tl.tensor:
    """The row of a strip's first lane, which for the first strip is 0 or below."""
    return pair.n + LANES * (number - last_strip(pair) - 1)


@triton.jit
def begin_of(numbers: Numbers, pair: Pair, number: tl.tensor) -> tl.tensor:
    """Two ticks before a strip's first kept cell, to pass on what crosses its upper edge."""
    top = top_row(pair, number)
    start, _stop = kept_columns(numbers, pair, tl.maximum(top, 0))
    return tl.maximum(start + tl.maximum(-top, 0) + LAG * number - 2, 0) & -CHUNK


@triton.jit
def end_of(numbers: Numbers, pair: Pair, number: tl.tensor) -> tl.tensor:
    """A tick after a strip's last kept cell, to pass on what crosses its lower edge."""
    _start, stop = kept_columns(numbers, pair, top_row(pair, number) + (LANES - 1))
    return (stop + LAG * number + (LANES + CHUNK - 1)) & -CHUNK


@triton.jit
def first_in_window(numbers: Numbers, window: Window, pair: Pair) -> tl.tensor:
    """The strip in slot 0: the first that has not ended before the window starts, or the last."""
    low, high = pair.n * 0, tl.where(window.start > 0, last_strip(pair), 0)
    while low < high:
        middle = (low + high) // 2
        running = end_of(numbers, pair, middle) >= window.start
        low, high = tl.where(running, low, middle + 1), tl.where(running, middle, high)
    return low


@triton.jit
def open_strip(
    inputs: Inputs,
    numbers: Numbers,
    shape: Shape,
    layout: Layout,
    window: Window,
    task: tl.tensor,
    CHECKS: tl.constexpr,
) -> Strip:
    """The strip of one of a launch's `pairs * slots` tasks; all pairs' slot 0 come first."""
    local, slot = (task % window.pairs).to(tl.int64), task // window.pairs
    pair = open_pair(inputs, numbers, shape, window.first_pair + local, CHECKS)
    number = first_in_window(numbers, window, pair) + slot
    begin, end = begin_of(numbers, pair, number), end_of(numbers, pair, number)
    lane = tl.arange(0, LANES)
    rows, delay = top_row(pair, number) + lane, LAG * number + lane
    start, stop = kept_columns(numbers, pair, rows)
    enters, leaves = tl.maximum(start + delay, window.start), tl.minimum(stop + delay, window.stop)
    shift = slot * layout.pitch + (CHUNK - window.start)
    return Strip(pair, local, number, begin, end, rows, delay, enters, leaves, shift)


@triton.jit
def touches(window: Window, strip: Strip) -> tl.tensor:
    """Whether the strip exists, and works in the window or on one of its borders."""
    exists = strip.number <= last_strip(strip.pair)
    return exists & (strip.begin <= window.stop) & (strip.end >= window.start)


@triton.jit
def ticks_of(window: Window, strip: Strip) -> tl.tuple:
    """`(begin, end)` of the strip within this window."""
    return tl.maximum(strip.begin, window.start), tl.minimum(strip.end, window.stop)


@triton.jit
def columns_between(strip: Strip, enters: tl.tensor, leaves: tl.tensor) -> tl.tuple:
    """`(start, stop)` around the columns in which the lanes are between these times."""
    busy = enters < leaves
    start = tl.min(tl.where(busy, enters - strip.delay, 2**30), 0)
    return start, tl.max(tl.where(busy, leaves - strip.delay, 0), 0)


@triton.jit
def anywhere(condition: tl.tensor) -> tl.tensor:
    """Whether it holds in some lane."""
    return tl.max(condition.to(tl.int32), 0) > 0
