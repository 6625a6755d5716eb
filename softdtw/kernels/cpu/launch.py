"""From tensors to a compiled sweep on several threads."""

import math
from collections.abc import Callable, Sequence
from functools import cache
from types import ModuleType
from typing import Any

import numpy as np
import torch
from torch import Tensor

from softdtw.kernels import Grid
from softdtw.kernels.cpu import series, tables
from softdtw.kernels.cpu.compiling import Array, entry_point
from softdtw.kernels.cpu.groups import Pairs, make_group
from softdtw.kernels.cpu.planning import plan
from softdtw.kernels.cpu.sweep import GRADIENT, PATH, VALUE, Job, sweep
from softdtw.kernels.cpu.threads import share, take_ticket
from softdtw.kernels.cpu.vectors import LANES

_STEPS_WORTH_A_THREAD = 8000
_NO_BAND = np.empty((1, 1, 0, 2), np.int32)


@cache
def _kernel(source: ModuleType, dtype: np.dtype, hessian: bool) -> Callable[..., None]:
    def kernel(
        inputs: Any,
        directions: Any,
        pairs: Any,
        job: Any,
        order: Array,
        groups: Array,
        next_: Array,
    ) -> None:
        ticket = take_ticket(next_)
        while ticket < len(groups):
            members = order[groups[ticket, 0] : groups[ticket, 1]]
            group = make_group(Pairs(*pairs), members, groups[ticket, 2])
            sweep(source, inputs, directions, group, Job(*job))
            ticket = take_ticket(next_)

    return entry_point(kernel, f"{source.__name__.rpartition('.')[2]}_{dtype}_{hessian}")


def _arrays(tensors: Sequence[Tensor], dtype: Any) -> tuple[Array, ...]:
    return tuple(each.numpy(force=True).astype(dtype, copy=False) for each in tensors)


def _sizes(pairs: Pairs, batch: tuple[int, int]) -> Array:
    """`[3, pairs]`, or `[3, 1]` if they are all alike: n, m and the cells kept."""
    n, m, band = pairs.x_lengths, pairs.y_lengths, pairs.band
    middle = band[:, :, band.shape[2] // 2] if band.size else None
    cells = n * (m if middle is None else np.clip(middle[..., 1] - middle[..., 0], 1, m))
    sizes = np.empty((3, *(batch if cells.size > 1 else (1, 1))))
    sizes[0], sizes[1], sizes[2] = n, m, cells
    return sizes.reshape(3, -1)


def launch(
    goal: int,
    inputs: Sequence[Tensor],
    metric: int,
    grid: Grid,
    tangents: Sequence[Tensor] = (),
) -> Job:
    """Sweep every pair of a cost table, or of two series; `tangents` end with the penalty's."""
    tensors = [each for each in (*inputs, *tangents, *grid) if isinstance(each, Tensor)]
    batch = max(each.shape[0] for each in tensors), max(each.shape[1] for each in tensors)
    single = inputs[0].dtype == torch.float32
    job = _run(goal, inputs, metric, grid, tangents, batch, np.dtype("f4" if single else "f8"))
    if single and grid.gamma and (coarse := job.values == math.inf).any():
        # These pairs cost too much, against γ, for float32 to tell their paths apart.
        finer = _run(goal, inputs, metric, grid, tangents, batch, np.dtype("f8"), coarse)
        job.values[coarse], job.warps[coarse] = finer.values[coarse], finer.warps[coarse]
        for result, better in zip(job.results, finer.results, strict=True):
            np.copyto(result, better, "same_kind", coarse.reshape(*batch, 1, 1))
    return job._replace(values=job.values.reshape(batch), warps=job.warps.reshape(batch))


def _run(
    goal: int,
    tensors: Sequence[Tensor],
    metric: int,
    grid: Grid,
    tangents: Sequence[Tensor],
    batch: tuple[int, int],
    dtype: np.dtype,
    chosen: Array = None,
) -> Job:
    inputs, count = _arrays(tensors, dtype), batch[0] * batch[1]
    source = series if len(inputs) == 2 else tables
    n, m = inputs[0].shape[2], inputs[1].shape[2] if source is series else inputs[0].shape[3]
    pairs = Pairs(
        batch[1],
        float(grid.gamma),
        grid.subsequence,
        np.zeros((1, 1), dtype) if grid.penalty is None else _arrays([grid.penalty], dtype)[0],
        np.array([[n]], np.int64) if grid.x_lengths is None else grid.x_lengths.numpy(),
        np.array([[m]], np.int64) if grid.y_lengths is None else grid.y_lengths.numpy(),
        _NO_BAND if grid.band is None else grid.band.numpy(),
    )
    directions = (
        (_arrays(tangents[:-1], dtype), *_arrays(tangents[-1:], dtype)) if tangents else None
    )
    job = Job(
        goal,
        int(metric),
        np.empty(count),
        np.zeros(count, dtype),
        np.zeros((*batch, n if goal == PATH else 0, 2), np.int32),
        tuple(
            np.zeros((*batch, *(each.shape[2:] if goal == GRADIENT else (0, 0))), dtype)
            for each in inputs
        ),
    )

    sizes = _sizes(pairs, batch)
    # Like pairs share a group, and the largest go first so that the threads end together.
    order = np.arange(count) if sizes.shape[1] == 1 else np.lexsort(-sizes[[0, 2, 1]])
    order = order if chosen is None else order[chosen[order]]
    features = inputs[0].shape[3] if source is series else 1
    odds_bytes = 0 if goal == VALUE else 3 * LANES * dtype.itemsize * (2 if tangents else 1)
    threads = torch.get_num_threads()
    groups, steps = plan(sizes, order, threads, features, odds_bytes)

    kernel, next_ = _kernel(source, dtype, bool(tangents)), np.zeros(1, np.int64)
    effort = steps * (1 + features / 16) * (1 if goal == VALUE else 2) * (1 if grid.gamma else 0.3)
    share(
        lambda: kernel(inputs, directions, tuple(pairs), tuple(job), order, groups, next_),
        min(threads, len(groups), int(effort / _STEPS_WORTH_A_THREAD) + 1),
    )
    return job
