"""From tensors to a compiled sweep on several threads."""

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor

from softdtw.kernels import Derivatives, Grid, Variables
from softdtw.kernels.cpu.compiling import Array
from softdtw.kernels.cpu.scheduling import VALUES, as_array, remembered_schedule, schedule_for
from softdtw.kernels.cpu.threads import OVERFLOWED, new_signals, share


def launch(
    x: Tensor,
    y: Tensor | None,
    grid: Grid,
    wanted: tuple[int, ...],
    tangents: Derivatives | None = None,
    chosen: Array = None,
) -> list[Any]:
    """Sweep every pair, or the `chosen` ones. Results that are not `wanted` are None."""
    first, second = x.numpy(), None if y is None else y.numpy()
    along = None if tangents is None else _tangents(tangents, first, y is not None)
    batches = () if along is None else tuple(each.shape[:2] for each in (*along[0], *along[1:]))
    shapes = first.shape, None if second is None else second.shape, batches
    job = shapes, first.dtype, grid, wanted, torch.get_num_threads()
    schedule = remembered_schedule(*job) if chosen is None and grid.is_shared() else None
    schedule = schedule or schedule_for(*job, chosen)

    found: list[Any] = [None] * len(schedule.unwanted)
    results, signals = schedule.unwanted.copy(), new_signals()
    for place, own_shape, kernel_shape, dtype in schedule.layouts:
        array = np.zeros(own_shape, dtype)
        found[place], results[place] = torch.from_numpy(array), array.reshape(kernel_shape)
    inputs: tuple[Array, ...] = (first.reshape(schedule.x_shape),)
    inputs = inputs if second is None else (inputs[0], second.reshape(schedule.y_shape))
    arguments = *schedule.settings, inputs, along, tuple(results), signals
    share(schedule.kernel, arguments, signals, schedule.threads, schedule.cycles)
    if signals.item(OVERFLOWED):
        _again_in_float64(x, y, grid, wanted, tangents, found)
    return found


def _tangents(tangents: Derivatives, like: Array, has_y: bool) -> tuple[Any, ...]:
    """Those of the inputs, the penalties and the bias. A tangent of 0 has no rows."""
    absent, rank = np.zeros((1, 1, 0, like.shape[-1]), like.dtype), like.ndim - 2
    x, y, penalties, bias = (absent if each is None else as_array(each, rank) for each in tangents)
    penalties = np.zeros((1, 1, 3), like.dtype) if tangents.penalties is None else penalties
    return (x, y) if has_y else (x,), penalties, bias


def _again_in_float64(
    x: Tensor,
    y: Tensor | None,
    grid: Grid,
    wanted: tuple[int, ...],
    tangents: Derivatives | None,
    found: list[Any],
) -> None:
    """Mend the pairs that cost too much, against γ, for float32 to tell their paths apart."""

    def doubled(tensor: Tensor | None) -> Tensor | None:
        return None if tensor is None else tensor.double()

    coarse, grid = found[VALUES] == math.inf, grid._replace(penalties=doubled(grid.penalties))
    tangents = tangents and Variables._make(map(doubled, tangents))
    finer = launch(x.double(), doubled(y), grid, wanted, tangents, coarse.numpy().ravel())
    for place in *wanted, VALUES:
        found[place][coarse] = finer[place][coarse].to(found[place].dtype)
