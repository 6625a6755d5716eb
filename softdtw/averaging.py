"""The average of a set of series under soft or hard DTW."""

from numbers import Integral
from typing import Any

import torch
from torch import Tensor

from softdtw.bands import Itakura
from softdtw.centers import Members, improved_centers, shared_options
from softdtw.costs import Cost
from softdtw.divergences import soft_dtw_divergence
from softdtw.functional import soft_dtw
from softdtw.inputs import Batch, Lengths, Series, as_batch, as_floats, as_set
from softdtw.progress import progress_bar


@torch.no_grad()
def barycenter(
    series: Series,
    gamma: float = 1.0,
    divergence: bool = True,
    weights: Any = None,
    length: int | None = None,
    init: Series | None = None,
    *,
    lengths: Lengths = None,
    cost: Cost = "sqeuclidean",
    band: int | Itakura | None = None,
    warp_penalty: float = 0.0,
    max_iter: int = 100,
    tol: float = 1e-3,
    progress: bool = False,
) -> Tensor:
    """`[length, features]`: the series with the least weighted loss to all of `series`.

    It is a local minimum, found by L-BFGS, or by DBA for `gamma=0` and the squared cost. The result
    is not differentiable.

    Args:
        series: `[count, time]`, `[count, time, features]`, a list or a `PackedSequence`.
        gamma: the temperature; 0 averages under hard DTW.
        divergence: minimise `soft_dtw_divergence`. Plain `soft_dtw` gives a smoother, flatter
            average.
        weights: `[count]`, at least 0; only their ratios matter.
        length: the steps of the result. By default those of `init`, or the weighted mean length.
        init: `[time]` or `[time, features]` to start from, stretched to `length`. By default the
            weighted mean of the series, each stretched to `length`.
        lengths: `[count]`, the steps of each padded series.
        cost: as in `soft_dtw`, like `band` and `warp_penalty`.
        max_iter: the most passes over the series.
        tol: stop when a pass gains less than this share of all that has been gained, or for DBA
            of the objective.
        progress: show a progress bar.

    >>> early, late = [0.0, 4.0, 0.0, 0.0, 0.0], [0.0, 0.0, 0.0, 2.0, 0.0]
    >>> softdtw.barycenter([early, late], gamma=0).max()
    tensor(3.)
    """
    given = as_set(series, lengths, "series", "lengths")
    members = checked_members(given)
    check_stopping(max_iter, tol)
    shares = _shares(weights, members.values)
    first = None if init is None else as_batch(init, None, "init").values
    if length is None:
        length = round((shares @ members.counts().double()).item()) if first is None else len(first)
    check_count(length, "length")
    if weights is not None:
        members, shares = members.select(shares > 0), shares[shares > 0]
    group = Members(members, shares, torch.zeros_like(shares, dtype=torch.int64))
    mean = group.totals(stretched(members, length), 1).view(1, length, -1).to(members.values)
    if first is not None and first.ndim != 2:
        raise ValueError(f"init must be one series, got shape {tuple(first.shape)}")
    start = mean if first is None else checked_start(Batch(first[None], None), members, length)
    metric = soft_dtw_divergence if divergence else soft_dtw
    options = shared_options(
        {"gamma": gamma, "cost": cost, "band": band, "warp_penalty": warp_penalty}
    )
    guess = None if first is None else mean
    with progress_bar(progress, None, "barycenter", "pass") as bar:
        found = improved_centers(group, start, metric, options, max_iter, tol, guess, bar.update)
    return found[0].to(given.values.device)


def checked_members(series: Batch, name: str = "series") -> Batch:
    """A set that is not empty and is finite, on a device that has kernels and float64."""
    if not len(series.values):
        raise ValueError(f"{name} must hold at least one series")
    values, lengths = series.filled().detach().contiguous(), series.lengths
    if not values.abs().max().isfinite():
        index, step, _ = (~values.isfinite()).nonzero()[0].tolist()
        raise ValueError(
            f"{name}[{index}] is not finite at step {step}; fill in gaps, and give series of "
            "different lengths as a list or with `lengths`"
        )
    if values.is_cuda:
        return Batch(values, lengths)
    return Batch(values.cpu(), None if lengths is None else lengths.cpu())


def checked_start(init: Batch, members: Batch, length: int) -> Tensor:
    """The user's starting centres as `[k, length, features]`, like `members` in all else."""
    own, wanted = init.values.shape[-1], members.values.shape[-1]
    if own != wanted:
        raise ValueError(f"init has {own} features but the series have {wanted}")
    return stretched(checked_members(init, "init"), length).to(members.values)


def check_count(number: Any, name: str, least: int = 1) -> None:
    if isinstance(number, bool) or not isinstance(number, Integral) or int(number) < least:
        raise ValueError(f"{name} must be a whole number of at least {least}, got {number!r}")


def check_stopping(max_iter: int, tol: float) -> None:
    check_count(max_iter, "max_iter", 0)
    if not tol >= 0:
        raise ValueError(f"tol must be at least 0, got {tol}")


def stretched(series: Batch, length: int) -> Tensor:
    """`[count, length, features]`: each series, interpolated linearly between its own ends."""
    values = series.values
    if series.lengths is None and values.shape[1] == length:
        return values
    last = (series.counts() - 1)[:, None, None]
    places = torch.linspace(0, 1, length, dtype=torch.float64, device=values.device)[:, None] * last
    below = places.long()
    lower, upper = (values.take_along_dim(k, 1) for k in (below, (below + 1).minimum(last)))
    return lower.lerp(upper, (places - below).to(values.dtype))


def _shares(weights: Any, values: Tensor) -> Tensor:
    """`[count]` float64 that add up to 1."""
    count = len(values)
    if weights is None:
        return values.new_full((count,), 1 / count, dtype=torch.float64)
    shares = as_floats(weights, "weights").to(values.device).double()
    if shares.shape != (count,):
        raise ValueError(f"weights must have shape ({count},), got {tuple(shares.shape)}")
    if not ((shares >= 0).all() and 0 < shares.sum() < torch.inf):
        raise ValueError(f"weights must be finite, at least 0 and not all 0, got {weights!r:.60}")
    return shares / shares.sum()
