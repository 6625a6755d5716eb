"""From tensors to a compiled sweep on several threads."""

import math
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np
import torch
from torch import Tensor

from softdtw.kernels import Grid
from softdtw.kernels.cpu import series, tables
from softdtw.kernels.cpu.compiling import Array
from softdtw.kernels.cpu.groups import Pairs
from softdtw.kernels.cpu.planning import HARD_STEP, SOFT_STEP, odds_budget, plan
from softdtw.kernels.cpu.sweep import GRADIENT, PATH, VALUE, Job, kernel_for
from softdtw.kernels.cpu.threads import share
from softdtw.kernels.cpu.vectors import LANES

_CYCLES_WORTH_A_THREAD = 600_000
_NO_BAND = np.empty((1, 1, 0, 2), np.int32)


@lru_cache(64)
def _for_all_pairs(number: int, dtype: Any) -> Array:
    return np.full((1, 1), number, dtype)


def launch(
    goal: int, tensors: Sequence[Tensor], metric: int, grid: Grid, directions: Sequence[Tensor] = ()
) -> Job:
    """Sweep every pair of a cost table, or of two series; `directions` end with the penalty's."""
    inputs, tangents = tuple(map(Tensor.numpy, tensors)), tuple(map(Tensor.numpy, directions))
    first = inputs[0]
    n, m = first.shape[2], inputs[1].shape[2] if len(inputs) == 2 else first.shape[3]
    options = (
        _for_all_pairs(0, first.dtype) if grid.penalty is None else grid.penalty.numpy(),
        _for_all_pairs(n, "i8") if grid.x_lengths is None else grid.x_lengths.numpy(),
        _for_all_pairs(m, "i8") if grid.y_lengths is None else grid.y_lengths.numpy(),
        _NO_BAND if grid.band is None else grid.band.numpy(),
    )
    p, q = map(max, *[each.shape[:2] for each in (*inputs, *tangents, *options)])
    pairs = Pairs(q, float(grid.gamma), grid.subsequence, *options)
    job = _run(goal, inputs, tangents, int(metric), pairs, (p, q))
    if first.itemsize == 4 and grid.gamma and np.fmax.reduce(job.values, None) == math.inf:
        # These pairs cost too much, against γ, for float32 to tell their paths apart.
        coarse = job.values == math.inf
        inputs, tangents = (
            tuple(each.astype("f8") for each in given) for given in (inputs, tangents)
        )
        pairs = pairs._replace(penalty=pairs.penalty.astype("f8"))
        finer = _run(goal, inputs, tangents, int(metric), pairs, (p, q), coarse.ravel())
        job.values[coarse], job.warps[coarse] = finer.values[coarse], finer.warps[coarse]
        for result, better in zip(job.results, finer.results, strict=True):
            np.copyto(result, better, "same_kind", coarse[..., None, None])
    return job


def _order(pairs: Pairs, batch: tuple[int, int]) -> Array:
    """Like pairs side by side, and the largest first so that the threads end together."""
    if pairs.x_lengths.size == pairs.y_lengths.size == math.prod(pairs.band.shape[:2]) == 1:
        return np.arange(batch[0] * batch[1])
    keys = [pairs.x_lengths, pairs.y_lengths]
    if pairs.band.size:
        keys.append(pairs.band[:, :, 0, 1] // 8)  # the first row grows with the radius
    zeros = np.zeros(batch, np.int64)
    return np.lexsort([(zeros - key).ravel() for key in keys])


def _run(
    goal: int,
    inputs: tuple[Array, ...],
    tangents: tuple[Array, ...],
    metric: int,
    pairs: Pairs,
    batch: tuple[int, int],
    chosen: Array = None,
) -> Job:
    source, dtype = series if len(inputs) == 2 else tables, inputs[0].dtype
    features = inputs[0].shape[3] if source is series else 1
    results = [each.shape[2:] if goal == GRADIENT else (0, 0) for each in inputs]
    job = Job(
        goal,
        metric,
        odds_budget(features, pairs.band.size > 0),
        np.empty(batch),
        np.zeros(batch, dtype),
        np.zeros((*batch, inputs[0].shape[2] if goal == PATH else 0, 2), np.int32),
        tuple([np.zeros(batch + shape, dtype) for shape in results]),
    )
    order = _order(pairs, batch)
    order = order if chosen is None else order[chosen[order]]
    threads, orders = torch.get_num_threads(), 2 if tangents else 1
    step_cycles = (SOFT_STEP if pairs.gamma else HARD_STEP) * (1 if goal == VALUE else 2 * orders)
    odds_bytes = 0 if goal == VALUE else 3 * orders * LANES * dtype.itemsize
    shapes = pairs.columns, pairs.x_lengths, pairs.y_lengths, pairs.band
    groups, cycles = plan(
        shapes, order, threads, step_cycles, features, odds_bytes, job.odds_budget
    )

    kernel, counter = kernel_for(source, dtype, bool(tangents)), np.zeros(1, np.int64)
    directions = (tangents[:-1], tangents[-1]) if tangents else None
    share(
        lambda: kernel(inputs, directions, tuple(pairs), tuple(job), order, groups, counter),
        min(threads, len(groups), int(cycles / _CYCLES_WORTH_A_THREAD) + 1),
    )
    return job
