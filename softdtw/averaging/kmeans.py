"""K-means for series."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from softdtw.averaging.kmeans_tasks import GromovTask, SeriesTask
from softdtw.averaging.members import checked_members, shared_metric
from softdtw.core.checks import check_count, check_stopping
from softdtw.core.inputs import Lengths, Series, as_set
from softdtw.core.progress import progress_bar
from softdtw.functional import dtw
from softdtw.sets.metrics import GromovMetric, MetricFunction


class Clusters(NamedTuple):
    """The result of `kmeans`."""

    centers: Tensor
    """`[k, length, features]`."""
    labels: Tensor
    """`[count]` int64, from 0 to k - 1."""
    inertia: Tensor
    """The sum of the metric between each series and its centre."""


@torch.no_grad()
def kmeans(
    series: Series,
    k: int,
    metric: MetricFunction = dtw,
    *,
    lengths: Lengths = None,
    length: int | None = None,
    init: Series | None = None,
    seed: int | None = 0,
    restarts: int = 1,
    max_iter: int = 50,
    tol: float = 2e-3,
    progress: bool = False,
    **options: Any,
) -> Clusters:
    """Divide a set into `k` clusters around their barycenters: `(centers, labels, inertia)`.

    No cluster is empty: one that would be is given the series that is farthest from its centre.
    Nothing is differentiable. Under Gromov-DTW the series may differ in their features, and a
    centre is a shape in a pose that means nothing.

    Args:
        series: `[count, time]`, `[count, time, features]`, a list or a `PackedSequence`.
        metric: `dtw`, `soft_dtw_divergence`, `soft_dtw`, `gromov_dtw`, `gromov_dtw_divergence`, or
            a differentiable one of your own, as in `pairwise`. The centre is its first argument.
        lengths: `[count]`, the steps of each padded series.
        length: the steps of a centre. By default those of `init`, or the mean length.
        init: k series to start from, in place of k-means++.
        seed: for k-means++. Only None touches torch's global generator, to draw a seed from it.
        restarts: run this many times, and keep the result with the least inertia.
        max_iter: the most rounds of averaging and assigning.
        tol: stop when a round gains less than this fraction of the inertia.
        progress: show a progress bar.
        **options: passed to `metric`.

    >>> rising = torch.linspace(0, 1, 20) + 0.1 * torch.randn(10, 20)
    >>> centers, labels, inertia = softdtw.kmeans(torch.cat([rising, -rising]), 2, band=3)
    >>> centers.shape, labels.bincount().tolist()
    (torch.Size([2, 20, 1]), [10, 10])
    """
    resolved = shared_metric(metric, options)
    kind: Any = GromovTask if isinstance(resolved, GromovMetric) else SeriesTask
    first = None if init is None else checked_members(as_set(init, None, "init"), "init")
    task = kind(series, lengths, resolved, first, length)
    check_count(k, "k")
    check_count(restarts, "restarts")
    check_stopping(max_iter, tol)
    if k > task.count:
        raise ValueError(f"k must be at most the number of series, {task.count}, got {k}")
    if first is not None and (len(first.values) != k or restarts > 1):
        raise ValueError(
            f"init must hold k = {k} series and go with restarts=1, "
            f"got {len(first.values)} and restarts={restarts}"
        )
    random = np.random.default_rng(int(torch.randint(2**62, ())) if seed is None else seed)
    with progress_bar(progress, None, "k-means", "round") as bar:
        runs = []
        for _ in range(restarts):
            start = _seeded(task, k, random) if first is None else task.given_centers(first)
            runs.append(_lloyd(task, start, first is None, max_iter, tol, bar.update))
    centers, labels, inertia, _ = min(runs, key=lambda run: run.inertia)
    found = centers, torch.from_numpy(labels), torch.tensor(inertia, dtype=centers.dtype)
    return Clusters(*(each.to(task.device) for each in found))


def _seeded(task: SeriesTask, k: int, random: np.random.Generator) -> Tensor:
    """Greedy k-means++: each new centre is the best of a few drawn in proportion to distance."""
    chosen, chances, nearest = [], np.ones(task.count), np.full(task.count, np.inf)
    for number in range(k):
        draws = 2 + int(math.log(k)) if number else 1
        drawn = torch.from_numpy(random.choice(task.count, draws, p=chances / chances.sum()))
        candidates = task.member_centers(drawn)
        distances = np.minimum(task.distances(candidates), nearest)
        best = int(distances.sum(1).argmin())
        chosen.append(candidates[best])
        nearest = distances[best]
        # Soft-DTW is not 0 at its least, and copies can leave no series at any distance.
        chances = nearest - nearest.min() + np.finfo(float).tiny
    return torch.stack(chosen)


class _Assignment(NamedTuple):
    centers: Tensor
    labels: np.ndarray
    inertia: float
    size: float
    """What gains in the inertia are judged by."""


def _assigned(task: SeriesTask, centers: Tensor) -> _Assignment:
    """Each series with its nearest centre."""
    distances = task.distances(centers)
    nearest, labels, pinned = distances.min(0), distances.argmin(0), np.zeros(task.count, bool)
    while not (sizes := np.bincount(labels, minlength=len(centers))).all():
        empty = int(sizes.argmin())
        moved = int(np.where(pinned | (sizes[labels] < 2), -np.inf, nearest).argmax())
        member = task.member_centers(torch.tensor([moved]))
        centers = centers.slice_scatter(member, 0, empty, empty + 1)
        distances[empty] = task.distances(member)[0]
        labels[moved], pinned[moved] = empty, True  # even if a copy of it is another's centre
        labels = np.where(pinned, labels, distances.argmin(0))
        nearest = distances[labels, np.arange(task.count)]
    inertia = float(nearest.sum())
    return _Assignment(centers, labels, inertia, inertia - task.count * min(nearest.min(), 0))


def _lloyd(
    task: SeriesTask,
    centers: Tensor,
    seeds: bool,
    max_iter: int,
    tol: float,
    on_round: Callable[[], Any],
) -> _Assignment:
    best = _assigned(task, centers)
    for _ in range(max_iter):
        labels = torch.from_numpy(best.labels).to(best.centers.device)
        found = _assigned(task, task.improved(best.centers, labels, seeds))
        gain = best.inertia - found.inertia
        best = found if gain > 0 else best
        on_round()
        if gain <= tol * found.size and not seeds:
            break
        seeds = False
    return best
