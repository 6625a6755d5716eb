"""From tensors to a compiled sweep on several threads."""

import itertools
import math
from collections.abc import Callable
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from softdtw.kernels import Derivatives, Grid, Variables
from softdtw.kernels.cpu import series, tables
from softdtw.kernels.cpu.compiling import Array
from softdtw.kernels.cpu.groups import NEVER, Pairs
from softdtw.kernels.cpu.planning import HARD_STEP, SOFT_STEP, plan, transition_budget
from softdtw.kernels.cpu.sweep import kernel_for
from softdtw.kernels.cpu.threads import OVERFLOWED, new_signals, share
from softdtw.kernels.cpu.vectors import LANES

# The places of the results, in the order of `sweep.Results`.
X, Y, STEP_COUNTS, ALIGNMENT, SPANS, END_VALUES, VALUES = range(7)
GRADIENTS = {
    Variables(*wanted): tuple(itertools.compress(range(4), wanted))
    for wanted in itertools.product((False, True), repeat=4)
}
_CYCLES_WORTH_A_THREAD = 600_000
_MOST_PAIRS_REMEMBERED = 2**14
_UNWEIGHTED = (1.0, 1.0, 1.0)


class _Schedule(NamedTuple):
    """All of a launch that does not depend on the numbers in its inputs."""

    kernel: Callable[..., None]
    settings: tuple[Any, ...]
    """The kernel's arguments that come before its arrays."""
    unwanted: list[Array]
    """An empty array in the place of each result."""
    layouts: list[tuple[int, tuple[int, ...], tuple[int, ...], Any]]
    """Each wanted result's place, its shape for the caller and for the kernel, and its dtype."""
    threads: int
    cycles: float


def launch(
    x: Tensor,
    y: Tensor | None,
    grid: Grid,
    wanted: tuple[int, ...],
    tangents: Derivatives | None = None,
    chosen: Array = None,
) -> list[Array]:
    """Sweep every pair, or the `chosen` ones. Results that are not `wanted` are None."""
    rank = x.ndim - 2
    inputs = (_array(x, rank),) if y is None else (_array(x, rank), _array(y, rank))
    first, along = inputs[0], None if tangents is None else _tangents(tangents, inputs, rank)
    shapes = (first.shape,) if y is None else (first.shape, inputs[1].shape)
    batches = () if along is None else tuple(each.shape[:2] for each in (*along[0], *along[1:]))
    count = max(shapes[0][0], shapes[-1][0]) * max(shapes[0][1], shapes[-1][1])
    repeatable = grid.is_shared() and chosen is None and count <= _MOST_PAIRS_REMEMBERED
    schedule = (_remembered_schedule if repeatable else _schedule)(
        shapes, batches, rank, first.dtype, grid, wanted, torch.get_num_threads(), chosen
    )

    found: list[Array] = [None] * 7
    results = schedule.unwanted.copy()
    for place, shape, kernel_shape, dtype in schedule.layouts:
        found[place] = np.zeros(shape, dtype)
        results[place] = found[place].reshape(kernel_shape)
    signals = new_signals()
    arguments = *schedule.settings, inputs, along, tuple(results), signals
    share(schedule.kernel, arguments, signals, schedule.threads, schedule.cycles)

    if signals[OVERFLOWED]:  # some pairs cost too much, against γ, for float32 to tell paths apart
        coarse = found[VALUES] == math.inf
        x, y, penalties, *doubled = (
            None if each is None else each.double()
            for each in (x, y, grid.penalties, *(tangents or ()))
        )  # type: ignore[assignment]
        tangents = Variables(*doubled) if doubled else None
        finer = launch(x, y, grid._replace(penalties=penalties), wanted, tangents, coarse.ravel())
        for place, *_ in schedule.layouts:
            found[place][coarse] = finer[place][coarse]
    return found


def _array(tensor: Tensor, rank: int) -> Array:
    """A view with two batch dimensions."""
    array = tensor.numpy()
    return array if rank == 2 else array[None] if rank else array[None, None]


def _tangents(tangents: Derivatives, inputs: tuple[Array, ...], rank: int) -> tuple[Any, ...]:
    """Those of the inputs, the penalties and the bias. A tangent of 0 has no rows."""
    like = inputs[0]
    absent = np.zeros((1, 1, 0, like.shape[3]), like.dtype)
    x, y, penalties, bias = (absent if each is None else _array(each, rank) for each in tangents)
    penalties = np.zeros((1, 1, 3), like.dtype) if tangents.penalties is None else penalties
    return (x, y)[: len(inputs)], penalties, bias


def _pairs(grid: Grid, n: int, m: int, rank: int, dtype: np.dtype) -> tuple[Array, Array]:
    """The `penalties` and `sizes` of `Pairs`."""
    with np.errstate(over="ignore"):
        penalties = np.array([[grid.rule.penalties]], dtype)
    if grid.penalties is not None:
        penalties = penalties + _array(grid.penalties, rank)
    limits = {"x_lengths": (1, n), "y_lengths": (1, m), "radii": (0, math.inf)}
    columns: list[Any] = [n, m, min(grid.rule.radius, NEVER)]
    for k, (name, (least, most)) in enumerate(limits.items()):
        if (given := getattr(grid, name)) is not None:
            columns[k] = _array(given, rank)
            if not least <= columns[k].min() <= columns[k].max() <= most:
                raise ValueError(f"{name} must be from {least} to {most}, got {given.tolist()}")
            columns[k] = np.minimum(columns[k], NEVER)
    sizes = np.empty((*np.broadcast([[0]], *columns).shape, 3), np.int32)
    sizes[..., 0], sizes[..., 1], sizes[..., 2] = columns
    return penalties, sizes


def _order(sizes: Array, batch: tuple[int, int]) -> Array:
    """Like pairs side by side, and the largest first so that the threads end together."""
    if sizes.size == 3:
        return np.arange(batch[0] * batch[1])
    keys = (np.zeros((*batch, 3), np.int32) - sizes).reshape(-1, 3)
    return np.lexsort((keys[:, 0], keys[:, 1], keys[:, 2] // 8))


def _schedule(
    shapes: tuple[tuple[int, ...], ...],
    tangent_batches: tuple[tuple[int, ...], ...],
    rank: int,
    dtype: np.dtype,
    grid: Grid,
    wanted: tuple[int, ...],
    threads: int,
    chosen: Array,
) -> _Schedule:
    rule, source, hessian = grid.rule, series if len(shapes) == 2 else tables, bool(tangent_batches)
    n, width = shapes[0][2:]
    m, features = (shapes[1][2], width) if source is series else (width, 1)
    penalties, sizes = _pairs(grid, n, m, rank, dtype)
    batches = [each[:2] for each in (*shapes, *tangent_batches, penalties.shape, sizes.shape)]
    p, q = map(max, *batches)
    order = _order(sizes, (p, q))
    order = order if chosen is None else order[chosen[order]]

    goes_back, orders = wanted not in ((), (END_VALUES,)), 2 if hessian else 1
    step_cycles = (SOFT_STEP if rule.gamma else HARD_STEP) * (2 * orders if goes_back else 1)
    step_bytes = 3 * orders * LANES * dtype.itemsize if goes_back else 0
    budget = transition_budget(features, rule.radius >= 0)
    groups, cycles = plan(
        (q, sizes, *rule.slope), order, threads, step_cycles, features, step_bytes, budget
    )

    # The plain recursion has no weights, and no penalty on the diagonal.
    weighted = rule.weights != _UNWEIGHTED or bool(penalties[..., 0].any())
    weights = np.array(rule.weights, dtype) if weighted else None
    pairs = Pairs(
        q, float(rule.gamma), rule.open_start, rule.open_end, *rule.slope, penalties, sizes
    )
    each_pair = [
        ((n, width), dtype),
        ((m, width), dtype),
        ((3,), dtype),
        ((n, m), dtype),
        ((n, 2), np.int32),
        ((m,), np.float64),
        ((), np.float64),
    ]
    batch = (p, q)[2 - rank :]
    return _Schedule(
        kernel_for(source, dtype, hessian, weighted),
        (tuple(pairs), weights, int(rule.cost), goes_back, budget, order, groups),
        [np.empty((0, 0, *shape), kind) for shape, kind in each_pair],
        [
            (k, batch + each_pair[k][0], (p, q, *each_pair[k][0]), each_pair[k][1])
            for k in (*wanted, VALUES)
        ],
        min(threads, len(groups), int(cycles / _CYCLES_WORTH_A_THREAD) + 1),
        cycles,
    )


_remembered_schedule = lru_cache(64)(_schedule)
