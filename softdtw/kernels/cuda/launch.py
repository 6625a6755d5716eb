"""The order of a call's launches. What depends only on shapes and the rule is worked out once."""

import math
from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import Any, NamedTuple

import torch
from torch import Tensor

from softdtw.kernels import CostKind, Rule, Variables
from softdtw.kernels.cuda import pair_per_thread, plan
from softdtw.kernels.cuda.arguments import Inputs, Items, Outputs, Shape, Variant, Window
from softdtw.kernels.cuda.backward import backward
from softdtw.kernels.cuda.calls import (
    Allocation,
    Call,
    Goal,
    allocations_of,
    numbers_of,
    shape_of,
    variant_of,
)
from softdtw.kernels.cuda.compiling import compiled, current_stream
from softdtw.kernels.cuda.costs import CLEARED_AT_ONCE, clear, fill_costs
from softdtw.kernels.cuda.ends import conclude
from softdtw.kernels.cuda.forward import forward
from softdtw.kernels.cuda.gradients import FEATURES, series_gradients
from softdtw.kernels.cuda.plan import LANES, Needs, ceil_div, plan_for

FEWEST_FOR_THREADS = 4096
"""Fewer pairs than this, one to a thread, leave most of a large GPU idle."""
MOST_BLOCKS_PER_STRIP = 4096
REGISTERS = {forward: 128, pair_per_thread.values_by_thread: 168}
"""So that 16 and 12 warps fit on a multiprocessor, for float32 without a tangent."""


class Launch(NamedTuple):
    run: Callable[..., None]
    """Takes the inputs, the outputs, the `rest`, and `stream=`."""
    rest: tuple[Any, ...]


class Schedule(NamedTuple):
    outputs: list[Allocation]
    launches: Callable[[], Iterator[Launch]]
    by_thread: bool = False


def sweep(goal: Goal, wanted: Variables[bool], rule: Rule, inputs: tuple[Any, ...]) -> list[Any]:
    """The `Outputs` for some `Inputs`. Both are plain sequences, which are quicker to make."""
    x = inputs[0]
    device, shapes = x.device, [None if each is None else each.shape for each in inputs]
    schedule = schedule_for(goal, wanted, rule, x.dtype, device, *shapes)
    if schedule.by_thread:
        inputs = (*map(_items_last, inputs[:2]), *inputs[2:])
    found: list[Any] = [None] * len(Outputs._fields)
    for field, shape, dtype, zeroed in schedule.outputs:
        found[field] = (x.new_zeros if zeroed else x.new_empty)(shape, dtype=dtype)
    outputs, stream = tuple(found), current_stream(device)
    for run, rest in schedule.launches():
        run(inputs, outputs, *rest, stream=stream)
    return found


def _items_last(series: Tensor) -> Tensor:
    return series.view(-1, series.shape[-2] * series.shape[-1]).T.contiguous()


@lru_cache(maxsize=1024)
def schedule_for(
    goal: Goal,
    wanted: Variables[bool],
    rule: Rule,
    dtype: torch.dtype,
    device: torch.device,
    *shapes: torch.Size | None,
) -> Schedule:
    call = Call(goal, wanted, rule, dtype, device, Inputs(*shapes))
    batch, shape = shape_of(call.shapes)
    if _suits_threads(call, math.prod(batch), shape):
        return _by_threads(call, batch, shape)
    return _by_strips(call, batch, shape)


def compiled_for(kernel: Any, variant: Variant, dtype: torch.dtype, device: torch.device) -> Any:
    limited = dtype == torch.float32 and not variant.has_tangent
    return compiled(kernel, variant, dtype, device, REGISTERS.get(kernel) if limited else None)


def _launcher(call: Call, kernel: Any, variant: Variant, *grid: int) -> Callable[..., None]:
    return compiled_for(kernel, variant, call.dtype, call.device)[(*grid, 1, 1)[:3]]


def _clearing(device: torch.device, window: Window) -> Launch:
    blocks = ceil_div(window.dirty_words, 8 * CLEARED_AT_ONCE.value)
    kernel = compiled_for(clear, Variant(), torch.float32, device)
    return Launch(kernel[blocks, 1, 1], (window, Variant()))


def probe(device: torch.device) -> None:
    """Compile and launch the smallest kernel, which raises if Triton cannot use the device."""
    run, rest = _clearing(device, Window(0, 0, 0, 0, 0, 0, False, dirty_words=1))
    inputs, outputs = (None,) * len(Inputs._fields), (None,) * (len(Outputs._fields) - 1)
    workspace = torch.empty(1, dtype=torch.int64, device=device)
    run(inputs, (*outputs, workspace), *rest, stream=current_stream(device))


def _suits_threads(call: Call, count: int, shape: Shape) -> bool:
    rule = call.rule
    return (
        call.goal == Goal.VALUE
        and count >= FEWEST_FOR_THREADS
        and 0 < shape.features <= pair_per_thread.FEATURES.value
        and (call.dtype, rule.cost) == (torch.float32, CostKind.SQEUCLIDEAN)
        and not (rule.open_start or rule.open_end or variant_of(call).general)
        and FEWEST_FOR_THREADS * 8 * max(shape.n, shape.m) <= plan.RUN_BYTES
    )


def _by_threads(call: Call, batch: tuple[int, ...], shape: Shape) -> Schedule:
    count, columns = math.prod(batch), shape.m + pair_per_thread.COLUMNS.value
    run = LANES * min(ceil_div(count, LANES), ceil_div(plan.RUN_BYTES, 8 * columns * LANES))
    items = Items(math.prod(call.shapes.x[:-2]), math.prod(call.shapes.y[:-2]))
    numbers, variant = numbers_of(call, shape), variant_of(call)

    def launches() -> Iterator[Launch]:
        for first in range(0, count, run):
            window = Window(first, min(run, count - first), 0, 0, 0, 0, False, 0)
            blocks = ceil_div(window.pairs, LANES)
            launcher = _launcher(call, pair_per_thread.values_by_thread, variant, blocks)
            yield Launch(launcher, (numbers, shape, items, window, variant))

    return Schedule(allocations_of(call, batch, shape, run * columns), launches, by_thread=True)


def _by_strips(call: Call, batch: tuple[int, ...], shape: Shape) -> Schedule:
    """A run of pairs goes forward through its windows, and repeats them on its way back."""
    rule, wanted, count = call.rule, call.wanted, math.prod(batch)
    of_series, variant = call.shapes.y is not None, variant_of(call)
    to_series = of_series and (wanted.x or wanted.y)
    needs_backward = call.goal not in (Goal.VALUE, Goal.END_VALUES)
    keeps_costs = to_series and rule.cost == CostKind.EUCLIDEAN
    needs = Needs(call.dtype.itemsize, of_series, needs_backward, variant.has_tangent, keeps_costs)
    # Whatever the lengths, one radius bounds the columns that neighbouring rows share.
    narrow = rule.radius >= 0 and call.shapes.radii is None and rule.slope[0] <= rule.slope[1]
    shared_columns = 2 * rule.radius + 2 if narrow else shape.m
    layout, ticks, run, words = plan_for(count, shape.n, shape.m, shared_columns, needs)
    numbers, last = numbers_of(call, shape), ceil_div(layout.finish, ticks) - 1

    tiles = min(ceil_div(min(layout.pitch, shape.m), LANES), MOST_BLOCKS_PER_STRIP)
    owners = wanted.x * (layout.strips + 1) + wanted.y * ceil_div(shape.m, LANES)
    owners *= ceil_div(shape.features, FEATURES.value)
    run = min(run, (2**31 - 1) // max(owners, 1))
    has_series_tangent = call.shapes.d_x is not None or call.shapes.d_y is not None
    # Only a backward sweep that can recompute has a forward cell in it.
    recomputable = call.dtype == torch.float32 and not variant.has_tangent
    back = variant if recomputable else variant._replace(soft=False, general=True)

    def launch(kernel: Any, variant: Variant, window: Window, *grid: int) -> Launch:
        launcher = _launcher(call, kernel, variant, *grid)
        return Launch(launcher, (numbers, shape, layout, window, variant))

    def go_forward(window: Window) -> Iterator[Launch]:
        tasks = window.pairs * layout.slots
        if of_series:
            yield launch(fill_costs, Variant(has_tangent=has_series_tangent), window, tasks, tiles)
        else:
            yield _clearing(call.device, window)
        yield launch(forward, variant, window, tasks)

    def go_backward(window: Window) -> Iterator[Launch]:
        yield launch(backward, back, window, window.pairs * layout.slots)
        if to_series:
            own = Variant(has_tangent=variant.has_tangent)
            yield launch(series_gradients, own, window, window.pairs * owners)

    def window_of(first: int, number: int, turns_back: bool) -> Window:
        times = number * ticks, min((number + 1) * ticks, layout.finish)
        checkpoints = (number, number + 1) if needs_backward else (0, 0)
        # The marks of spoiled pairs follow the polled words, and last for a whole run.
        fresh = number == 0 and (last == 0 or not turns_back)
        dirty_words = layout.parts.ends if fresh else layout.parts.spoiled
        return Window(first, min(run, count - first), *times, *checkpoints, turns_back, dirty_words)

    def launches() -> Iterator[Launch]:
        for first in range(0, count, run):
            for number in range(last if needs_backward else last + 1):
                yield from go_forward(window := window_of(first, number, False))
            if not needs_backward:
                yield launch(conclude, Variant(), window, window.pairs)
                continue
            for number in range(last, -1, -1):
                yield from go_forward(window := window_of(first, number, True))
                yield from go_backward(window)

    usual = last == 0 and run == count
    outputs = allocations_of(call, batch, shape, words)
    # The usual few launches are made ready once. A long pair's many are not worth keeping.
    return Schedule(outputs, list(launches()).__iter__ if usual else launches)
