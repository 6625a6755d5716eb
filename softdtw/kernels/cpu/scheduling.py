"""All of a launch that does not depend on the numbers in its inputs."""

import math
from collections.abc import Callable
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from torch import Tensor

from softdtw.kernels import Grid
from softdtw.kernels.cpu import series, tables
from softdtw.kernels.cpu.compiling import Array
from softdtw.kernels.cpu.groups import NEVER, Pairs
from softdtw.kernels.cpu.planning import HARD_STEP, SOFT_STEP, plan, transition_budget
from softdtw.kernels.cpu.sweep import kernel_for
from softdtw.kernels.cpu.vectors import LANES

# The places of the results, as in `sweep.Results`. The first four are the gradients.
SPANS, END_VALUES, VALUES = 4, 5, 6
_CYCLES_WORTH_A_THREAD = 600_000
_MOST_PAIRS_REMEMBERED = 2**14

Shape = tuple[int, ...]
Shapes = tuple[Shape, Shape | None, tuple[Shape, ...]]
"""Those of x and of any y, and the batches of any tangents."""


class Schedule(NamedTuple):
    kernel: Callable[..., None]
    settings: tuple[Any, ...]
    """The kernel's arguments that come before its inputs."""
    x_shape: Shape
    y_shape: Shape
    """As the kernel takes them, with two batch dimensions."""
    unwanted: list[Array]
    """An empty array in the place of each result."""
    layouts: list[tuple[int, Shape, Shape, Any]]
    """Each wanted result's place, its shape for the caller and for the kernel, and its dtype."""
    threads: int
    cycles: float


def as_array(tensor: Tensor, rank: int) -> Array:
    """A view with two batch dimensions, of a tensor that has `rank` of them."""
    array = tensor.numpy()
    return array.reshape((1,) * (2 - rank) + array.shape)


@lru_cache(64)
def remembered_schedule(shapes: Shapes, *rest: Any) -> Schedule | None:
    """`schedule_for` a grid that holds no tensor, or None if it would be too large to keep."""
    pairs = math.prod(map(max, shapes[0][:-2], (shapes[1] or shapes[0])[:-2]))
    return schedule_for(shapes, *rest) if pairs <= _MOST_PAIRS_REMEMBERED else None


def schedule_for(
    shapes: Shapes,
    dtype: np.dtype,
    grid: Grid,
    wanted: tuple[int, ...],
    threads: int,
    chosen: Array = None,
) -> Schedule:
    """The schedule for all pairs, or for the `chosen` ones."""
    rank, rule, source = len(shapes[0]) - 2, grid.rule, series if shapes[1] else tables
    x_shape, y_shape = ((1,) * (2 - rank) + each for each in (shapes[0], shapes[1] or shapes[0]))
    n, width = x_shape[2:]
    m, features = (y_shape[2], width) if source is series else (width, 1)
    penalties, sizes = _penalties(grid, rank, dtype), _sizes(grid, rank, n, m)
    batches = [each[:2] for each in (x_shape, y_shape, *shapes[2], penalties.shape, sizes.shape)]
    p, q = map(max, *batches)
    order = _order(sizes, (p, q))
    order = order if chosen is None else order[chosen[order]]

    goes_back, orders = wanted not in ((), (END_VALUES,)), 2 if shapes[2] else 1
    step_cycles = (SOFT_STEP if rule.gamma else HARD_STEP) * (2 * orders if goes_back else 1)
    step_bytes = 3 * orders * LANES * dtype.itemsize if goes_back else 0
    budget = transition_budget(features, rule.radius >= 0 or grid.reach is not None)
    # Side by side, pairs would each sweep all that any of them reaches.
    most_across = min(LANES, math.ceil(len(order) / threads) * 2 - 1) if grid.reach is None else 1
    groups, cycles = plan(
        (q, sizes, *rule.slope), order, most_across, step_cycles, features, step_bytes, budget
    )

    # The plain recursion has no weights, and no penalty on the diagonal.
    weighted = rule.weights != (1, 1, 1) or bool(np.count_nonzero(penalties[..., 0]))
    weights = np.array(rule.weights, dtype) if weighted else None
    ends = rule.open_start, rule.open_end
    reach = np.empty((1, 1, 0, 2), np.int32) if grid.reach is None else as_array(grid.reach, rank)
    pairs = Pairs(q, float(rule.gamma), *ends, *rule.slope, penalties, sizes, reach)
    of_a_pair = (n, width), (m, width), (3,), (n, m), (n, 2), (m,), ()
    dtypes = dtype, dtype, dtype, dtype, np.int32, np.float64, np.float64
    batch = (p, q)[2 - rank :]
    return Schedule(
        kernel_for(source, dtype, orders == 2, weighted),
        (tuple(pairs), weights, int(rule.cost), goes_back, budget, order, groups),
        x_shape,
        y_shape,
        [np.empty((0, 0, *shape), kind) for shape, kind in zip(of_a_pair, dtypes, strict=True)],
        [(k, batch + of_a_pair[k], (p, q, *of_a_pair[k]), dtypes[k]) for k in (*wanted, VALUES)],
        min(threads, len(groups), int(cycles / _CYCLES_WORTH_A_THREAD) + 1),
        cycles,
    )


def _penalties(grid: Grid, rank: int, dtype: np.dtype) -> Array:
    with np.errstate(over="ignore"):
        shared = np.array([[grid.rule.penalties]], dtype)
    return shared if grid.penalties is None else shared + as_array(grid.penalties, rank)


def _sizes(grid: Grid, rank: int, n: int, m: int) -> Array:
    limits = {"x_lengths": (1, n), "y_lengths": (1, m), "radii": (0, math.inf)}
    columns: list[Any] = [n, m, grid.rule.radius]
    for k, (name, (least, most)) in enumerate(limits.items()):
        if (given := getattr(grid, name)) is not None:
            numbers = as_array(given, rank)
            for extreme in numbers.min(), numbers.max():
                if not least <= extreme <= most:
                    raise ValueError(f"{name} must be from {least} to {most}, got {extreme}")
            columns[k] = numbers if most <= NEVER else np.minimum(numbers, NEVER)
    sizes = np.empty((*np.broadcast([[0]], *columns).shape, 3), np.int32)
    sizes[..., 0], sizes[..., 1], sizes[..., 2] = columns
    return sizes


def _order(sizes: Array, batch: tuple[int, int]) -> Array:
    """Like pairs side by side, and the largest first so that the threads end together."""
    if sizes.size == 3:
        return np.arange(batch[0] * batch[1])
    keys = (np.zeros((*batch, 3), np.int32) - sizes).reshape(-1, 3)
    return np.lexsort((keys[:, 0], keys[:, 1], keys[:, 2] // 8))
