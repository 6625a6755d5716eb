"""The average of a set of series under soft or hard DTW."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor

from softdtw.averaging.centers import improved_centers
from softdtw.averaging.members import (
    Members,
    checked_members,
    checked_start,
    normalised_weights,
    shared_metric,
)
from softdtw.averaging.resampling import by_time
from softdtw.averaging.smoothing import gamma_for, roughness_limit, smoothed
from softdtw.bands import Itakura
from softdtw.core.checks import check_count, check_stopping
from softdtw.core.costs import Cost
from softdtw.core.inputs import Batch, Lengths, Series, as_batch, as_set
from softdtw.core.progress import progress_bar
from softdtw.divergences import soft_dtw_divergence
from softdtw.functional import soft_dtw
from softdtw.sets.pairwise import matrix_of
from softdtw.steps import StepRule

_REFITS, _PASSES_OF_A_REFIT = 2, 3


@torch.no_grad()
def barycenter(
    series: Series,
    gamma: float | None = None,
    divergence: bool = False,
    weights: Any = None,
    length: int | None = None,
    init: Series | None = None,
    *,
    lengths: Lengths = None,
    cost: Cost = "sqeuclidean",
    band: int | Itakura | None = None,
    warp_penalty: float = 0.0,
    steps: StepRule = None,
    max_iter: int = 100,
    tol: float | None = None,
    progress: bool = False,
) -> Tensor:
    """`[length, features]`: the series with the least weighted loss to all of `series`.

    It is a local minimum, found by L-BFGS, or by DBA for `gamma=0` and the squared cost. The result
    is not differentiable.

    Args:
        series: `[count, time]`, `[count, time, features]`, a list or a `PackedSequence`.
        gamma: the temperature; 0 averages under hard DTW. By default it follows how far the series
            are from each other, and the average is kept about as smooth as they are. It then does
            not depend on their units.
        divergence: minimise `soft_dtw_divergence` in place of `soft_dtw`. Its average mimics the
            roughness of the series, unless there is a `warp_penalty` of about 3γ.
        weights: `[count]`, at least 0; only their ratios matter.
        length: the steps of the result. By default those of `init`, or the weighted mean length.
        init: `[time]` or `[time, features]` to start from, stretched to `length`. By default the
            weighted mean of the stretched series, or the one nearest to it if that does better.
        lengths: `[count]`, the steps of each padded series.
        cost: as in `soft_dtw`, like `band`, `warp_penalty` and `steps`. The average is x.
        max_iter: the most passes over the series.
        tol: L-BFGS stops when a pass gains less than this fraction of all that has been gained
            (0.001 by default), and DBA when two in turn gain less of the objective (0.01).
        progress: show a progress bar.

    >>> early, late = [0.0, 4.0, 0.0, 0.0, 0.0], [0.0, 0.0, 0.0, 2.0, 0.0]
    >>> softdtw.barycenter([early, late], gamma=0).max()
    tensor(3., dtype=torch.float64)
    """
    given = as_set(series, lengths, "series", "lengths")
    members = checked_members(given)
    check_stopping(max_iter, tol or 0)
    fractions = normalised_weights(weights, members.values)
    if weights is not None:
        members, fractions = members.select(fractions > 0), fractions[fractions > 0]
    first = None if init is None else as_batch(init, None, "init").values
    if first is not None and first.ndim != 2:
        raise ValueError(f"init must be one series, got shape {tuple(first.shape)}")
    if length is None:
        length = (
            round((fractions @ members.counts().double()).item()) if first is None else len(first)
        )
    check_count(length, "length")

    group = Members(members, fractions, torch.zeros_like(fractions, dtype=torch.int64))
    even = by_time(members, length)
    start = mean = (fractions @ even.flatten(1).double()).view(1, length, -1).to(even)
    nearest = None
    if first is None:  # the mean of series that are far out of step has lost their shape
        nearest = even[(even - start).square().sum((1, 2)).argmin(0, keepdim=True)]
    else:
        start = checked_start(Batch(first[None], None), members, length)
    options: dict[str, Any] = {
        "cost": cost,
        "band": band,
        "warp_penalty": warp_penalty,
        "steps": steps,
    }
    options["gamma"] = gamma_for(members, cost) if gamma is None else gamma
    metric = shared_metric(soft_dtw_divergence if divergence else soft_dtw, options)
    with progress_bar(progress, None, "barycenter", "pass") as bar:
        improved = partial(improved_centers, group, metric=metric, tol=tol, on_pass=bar.update)
        if gamma is not None or not options["gamma"]:
            found = improved(
                start,
                max_iter=max_iter,
                second_start=nearest,
                fair_guess=None if first is None else mean,
            )
            return found[0].to(given.values.device)
        # At so small a γ either start can end in a poor minimum, so both are followed to the end.
        limit = roughness_limit(members, length)
        both = torch.cat(
            [
                _kept_smooth(
                    improved, improved(each, max_iter=max_iter, fair_guess=mean), limit, max_iter
                )
                for each in (start, nearest)
                if each is not None
            ]
        )
    losses = matrix_of(Batch(both, None), members, metric).double() @ fractions
    return both[int(losses.argmin())].to(given.values.device)


def _kept_smooth(
    improved: Callable[..., Tensor], center: Tensor, limit: float, max_iter: int
) -> Tensor:
    """Any DTW average may grow a spike, whose tip stands in for a long stretch of a few members."""
    for refits_left in range(_REFITS, -1, -1):
        if (smooth := smoothed(center[0], limit)) is None:
            break
        center = improved(
            smooth[None], max_iter=min(max_iter, _PASSES_OF_A_REFIT if refits_left else 0)
        )
    return center
