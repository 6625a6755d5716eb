"""DTW barycenter averaging (Petitjean, Ketterlin and Gançarski, 2011), with momentum."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from softdtw.averaging.members import Members
from softdtw.averaging.small import as_either, is_small, on_device, rows_at
from softdtw.core import operators
from softdtw.core.inputs import Batch
from softdtw.core.options import PathOptions
from softdtw.core.problem import Problem

# Overshooting the mean steps over the shallow minima that plain DBA creeps into.
_OVERSHOOT, _MOMENTUM = 1.5, 0.5
_CLEAR_LEAD = 0.9  # a smooth start goes on improving for longer than a member does


def dba(
    members: Members,
    starts: list[Tensor],
    options: PathOptions,
    max_iter: int,
    tol: float,
    on_pass: Callable[[], Any],
) -> Tensor:
    """`[k, length, features]`, from the first of `starts` unless one pass shows a better one."""
    like = starts[0]
    k, length, features = like.shape
    origin, penalty = like[0, 0].double(), float(options.warp_penalty)
    matchers = [_matcher(chunk, like, origin, options) for chunk in members.chunks(like)]
    shift = origin.cpu().numpy()
    # A path of c cells has 2c - n - m steps that are not diagonal.
    n_and_m = penalty and length + members.adder(k)(members.series.counts())

    def averaged(centers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The best centres for the paths of these, and their cost, which bounds their DTW."""
        placed = on_device(centers + shift, like)
        sums = sum(matched(placed) for matched in matchers)
        sums = np.reshape(sums, (k, length, features + 2))
        cells, squares, totals = sums[..., :1], sums[..., 1], sums[..., 2:]
        if not cells.min() > 0:
            raise ValueError("the DTW cost is not finite; rescale the series")
        means = totals / cells
        cost = (squares - (means * totals).sum(2)).sum(1, keepdims=True)
        return means, (cost + penalty * (2 * cells.sum(1) - n_and_m) if penalty else cost)[
            ..., None
        ]

    trial, *second_starts = (each.double().cpu().numpy() - shift for each in starts)
    best, lowest, settling = trial, np.full((k, 1, 1), np.inf), False
    for count in range(max_iter):
        means, cost = averaged(trial)
        for start in () if count else second_starts:
            own_means, own_cost = averaged(start)
            wins = own_cost < _CLEAR_LEAD * cost
            trial, means = np.where(wins, start, trial), np.where(wins, own_means, means)
            cost = np.where(wins, own_cost, cost)
        leap = _OVERSHOOT * (means - trial) + (_MOMENTUM * (means - best) if count else 0)
        better, small = cost < lowest, bool((lowest - cost <= tol * np.abs(cost)).all())
        best, lowest = np.where(better, means, best), np.minimum(cost, lowest)
        on_pass()
        if small and settling:
            break
        trial, settling = np.where(better, trial + leap, best), small
    return on_device(best + shift, like)


def _matcher(
    chunk: Members, like: Tensor, origin: Tensor, options: PathOptions
) -> Callable[[Tensor], np.ndarray]:
    """From centres to the sums of 1, |y|² and y over the y that each of their steps matches."""
    centers = Batch(chunk.own(like), None)
    _, series, grid = Problem.of_sweep(centers, chunk.series, "sqeuclidean", options)[:3]
    y, small = chunk.series.values - origin, is_small(chunk.series.values)
    terms = torch.cat([torch.ones_like(y[..., :1]), y.square().sum(-1, keepdim=True), y], -1)
    running = as_either(torch.nn.functional.pad(terms.cumsum(1), (0, 0, 1, 0)).flatten(0, 1), small)
    offsets = as_either(
        torch.arange(0, len(running), y.shape[1] + 1, device=y.device)[:, None], small
    )
    add, count = chunk.adder(len(like), small), len(y)

    def matched(centers: Tensor) -> np.ndarray:
        spans = as_either(operators.path(chunk.own(centers), series, grid), small)
        before, after = (rows_at(running, (spans[..., k] + offsets).reshape(-1)) for k in (0, 1))
        return add((after - before).reshape(count, -1))

    return matched
