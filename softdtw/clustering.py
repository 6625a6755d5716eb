"""K-means for series."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from softdtw.centers import improved_centers
from softdtw.comparison import Comparison
from softdtw.functional import dtw
from softdtw.gromov import gromov_dtw, gromov_dtw_divergence
from softdtw.gromov.spaces import space_of
from softdtw.gromov_averaging import member_spaces as gromov_members
from softdtw.gromov_averaging import embedded, gromov_centres, resampled
from softdtw.inputs import Batch, Lengths, Series, as_set
from softdtw.members import (
    Members,
    check_count,
    check_stopping,
    checked_members,
    checked_start,
    shared_options,
    stretched,
)
from softdtw.progress import progress_bar
from softdtw.recipes import MetricFunction, unwrapped

# Centres need not converge between assignments: the next round carries on from where they stop.
_PASSES, _GROMOV_PASSES = 6, 2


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
    Nothing is differentiable.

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
        tol: stop when a round gains less than this share of the inertia.
        progress: show a progress bar.
        **options: passed to `metric`.

    >>> rising = torch.linspace(0, 1, 20) + 0.1 * torch.randn(10, 20)
    >>> centers, labels, inertia = softdtw.kmeans(torch.cat([rising, -rising]), 2, band=3)
    >>> centers.shape, labels.bincount().tolist()
    (torch.Size([2, 20, 1]), [10, 10])
    """
    metric, options = unwrapped(metric, options)
    kind = _Shapes if metric in (gromov_dtw, gromov_dtw_divergence) else _Series
    first = None if init is None else as_set(init, None, "init")
    task = kind(series, lengths, metric, shared_options(options), first, length)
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
            runs.append(_lloyd(task, start, max_iter, tol, bar.update))
    centers, labels, inertia = min(runs, key=lambda run: run.inertia.item())
    return Clusters(
        centers.to(task.device), labels.to(task.device), inertia.to(centers).to(task.device)
    )


class _ToMembers(Comparison):
    """A comparison whose rows can change while the work on its columns is kept."""

    def of(self, centers: Tensor) -> Tensor:
        self.xs, self.shape = Batch(centers, None), (len(centers), self.shape[1])
        self._sides = self.recipe.prepare(self.xs, 0), self._sides[1]
        if self.recipe.debiased:
            self._own = self._own_terms(self._sides[0], self.xs), self._own[1]
        return self.block(range(self.shape[0]), range(self.shape[1]))


class _Series:
    """A set to cluster, under a metric whose centres are moved as series."""

    def __init__(
        self,
        series: Series,
        lengths: Lengths,
        metric: MetricFunction,
        options: dict[str, Any],
        init: Batch | None,
        length: int | None,
    ) -> None:
        given = as_set(series, lengths, "series", "lengths")
        self.members, self.device = checked_members(given), given.values.device
        self.metric, self.options, self.count = metric, options, len(given.values)
        if length is None:
            length = round(
                (init or given).counts().sum().item() / max(len((init or given).values), 1)
            )
        check_count(length, "length")
        self.length = length
        self._comparison: _ToMembers | None = None

    def distances(self, centers: Tensor) -> Tensor:
        """`[k, count]` float64."""
        self._comparison = self._comparison or _ToMembers(
            Batch(centers, None), self.members, self.metric, self.options
        )
        found = self._comparison.of(centers).double()
        if not found.isfinite().all():
            raise ValueError("the metric is not finite for some series; rescale them, or check it")
        return found

    def member_centers(self, indices: Tensor) -> Tensor:
        return stretched(self.members.select(indices), self.length)

    def given_centers(self, init: Batch) -> Tensor:
        return checked_start(init, self.members, self.length)

    def improved(self, centers: Tensor, labels: Tensor) -> Tensor:
        members = Members(self.members, 1 / labels.bincount().double()[labels], labels)
        return improved_centers(members, centers, self.metric, self.options, _PASSES, None)


class _Shapes(_Series):
    """A set under Gromov-DTW. Centres are averaged as matrices and placed again as points."""

    def __init__(
        self,
        series: Series,
        lengths: Lengths,
        metric: MetricFunction,
        options: dict[str, Any],
        init: Batch | None,
        length: int | None,
    ) -> None:
        self.rescale = options.get("rescale", True)
        space = gromov_members(
            series, lengths, options.get("distance", "sqeuclidean"), self.rescale
        )
        unit = (space.size.sqrt() if space.has_points else space.size)[:, None, None]
        members = Batch((space.values * unit).to(space.dtype), space.lengths)
        self.space, self.within = space, "sqeuclidean" if space.has_points else "euclidean"
        distances = self.within, "sqeuclidean" if space.has_points else "precomputed"
        super().__init__(members, None, metric, {**options, "distance": distances}, init, length)

    def _matrices(self, centers: Batch) -> Tensor:
        return resampled(space_of(centers, self.within, self.rescale, "init"), self.length)

    def _points(self, matrices: Tensor) -> Tensor:
        features = self.space.values.shape[-1]
        return embedded(matrices, features, self.space.has_points).to(self.space.dtype)

    def member_centers(self, indices: Tensor) -> Tensor:
        return self._points(resampled(self.space.select(indices), self.length))

    def given_centers(self, init: Batch) -> Tensor:
        return self._points(self._matrices(checked_members(init, "init")).to(self.device))

    def improved(self, centers: Tensor, labels: Tensor) -> Tensor:
        gamma = self.options.get("gamma", 1.0 if self.metric is gromov_dtw_divergence else 0.0)
        matrices = gromov_centres(
            self.space,
            labels,
            self._matrices(Batch(centers, None)),
            gamma=gamma,
            band=self.options.get("band"),
            max_iter=_GROMOV_PASSES,
        )
        return self._points(matrices)


def _seeded(task: _Series, k: int, random: np.random.Generator) -> Tensor:
    """Greedy k-means++: each new centre is the best of a few drawn in proportion to distance."""
    chosen, odds, nearest = [], np.ones(task.count), None
    for _ in range(k):
        draws = 1 if nearest is None else 2 + int(math.log(k))
        drawn = torch.from_numpy(random.choice(task.count, draws, p=odds / odds.sum()))
        candidates = task.member_centers(drawn)
        distances = task.distances(candidates)
        distances = distances if nearest is None else distances.minimum(nearest)
        best = distances.sum(1).argmin()
        chosen.append(candidates[best])
        nearest = distances[best]
        # Soft-DTW is not 0 at its least, and copies can leave no series at any distance.
        odds = (nearest - nearest.min()).cpu().numpy() + np.finfo(float).tiny
    return torch.stack(chosen)


def _assigned(task: _Series, centers: Tensor) -> tuple[Clusters, float]:
    """Each series with its nearest centre, and the size that the inertia's gains are judged by."""
    distances = task.distances(centers)
    nearest, labels = distances.min(0)
    pinned = torch.zeros_like(labels, dtype=torch.bool)
    while not (sizes := labels.bincount(minlength=len(centers))).all():
        empty = int(sizes.argmin())
        moved = nearest.masked_fill(pinned | (sizes[labels] < 2), -math.inf).argmax(0, keepdim=True)
        centers = centers.slice_scatter(task.member_centers(moved), 0, empty, empty + 1)
        distances[empty] = task.distances(centers[empty, None])[0]
        labels[moved], pinned[moved] = empty, True  # even if a copy of it is another's centre
        labels = labels.where(pinned, distances.argmin(0))
        nearest = distances.gather(0, labels[None])[0]
    excess = nearest - nearest.min().clamp_max(0)
    return Clusters(centers, labels, nearest.sum()), excess.sum().item()


def _lloyd(
    task: _Series, centers: Tensor, max_iter: int, tol: float, on_round: Callable[[], Any]
) -> Clusters:
    best, _ = _assigned(task, centers)
    for _ in range(max_iter):
        found, size = _assigned(task, task.improved(best.centers, best.labels))
        gain = (best.inertia - found.inertia).item()
        best = found if gain > 0 else best
        on_round()
        if gain <= tol * size:
            break
    return best
