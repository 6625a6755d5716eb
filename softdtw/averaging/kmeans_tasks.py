"""What k-means needs from a set under a metric: distances to centres, and better centres."""

from typing import Any

import torch
from torch import Tensor

from softdtw.averaging.centers import improved_centers
from softdtw.averaging.gromov import embedded, gromov_centres, member_spaces, resampled
from softdtw.averaging.members import Members, checked_members, checked_start, stretched
from softdtw.core.checks import check_count
from softdtw.core.inputs import Batch, Lengths, Series, as_set
from softdtw.functional import dtw
from softdtw.gromov import gromov_dtw_divergence
from softdtw.gromov.spaces import space_of
from softdtw.sets.comparison import Comparison
from softdtw.sets.metrics import MetricFunction

# Centres need not converge between assignments: the next round carries on from where they stop.
_PASSES, _GROMOV_PASSES = 6, 2


class _ToMembers(Comparison):
    """A comparison whose rows can change while the work on its columns is kept."""

    def of(self, centers: Tensor) -> Tensor:
        self.xs, self.shape = Batch(centers, None), (len(centers), self.shape[1])
        self._sides = self.recipe.prepare(self.xs, 0), self._sides[1]
        if self.recipe.debiased:
            self._own = self._own_terms(self._sides[0], self.xs), self._own[1]
        return self.block(range(self.shape[0]), range(self.shape[1]))


class SeriesTask:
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
            length = round((init or self.members).counts().cpu().double().mean().item())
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

    def improved(self, centers: Tensor, labels: Tensor, seeds: bool) -> Tensor:
        """Centres that are nearer to their members. `seeds` says that they are mere members."""
        members, rival = Members(self.members, 1 / labels.bincount().double()[labels], labels), None
        if (
            seeds
            and self.metric is dtw
            and self.options.get("cost", "sqeuclidean") == "sqeuclidean"
        ):
            # DBA keeps much of the noise of its start, and the mean has less.
            sums = (
                piece.totals(stretched(piece.series, self.length), len(centers))
                for piece in members.pieces(centers)
            )
            centers, rival = torch.stack([*sums]).sum(0).view(centers.shape).to(centers), centers
        return improved_centers(members, centers, self.metric, self.options, _PASSES, None, rival)


class GromovTask(SeriesTask):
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
        self.rescale, distance = (
            options.get("rescale", True),
            options.get("distance", "sqeuclidean"),
        )
        space = member_spaces(series, lengths, distance, self.rescale)
        unit = (space.size.sqrt() if space.has_points else space.size)[:, None, None]
        members = Batch((space.values * unit).to(space.dtype), space.lengths)
        self.space, self.squared = space, distance in ("sqeuclidean", "cosine")
        self.within = "sqeuclidean" if self.squared else "euclidean"
        distances = self.within, "sqeuclidean" if space.has_points else "precomputed"
        super().__init__(members, None, metric, {**options, "distance": distances}, init, length)

    def _matrices(self, centers: Batch) -> Tensor:
        return resampled(space_of(centers, self.within, self.rescale, "init"), self.length)

    def _points(self, matrices: Tensor) -> Tensor:
        features = self.space.values.shape[-1]
        return embedded(matrices, features, self.squared).to(self.space.dtype)

    def member_centers(self, indices: Tensor) -> Tensor:
        return self._points(resampled(self.space.select(indices), self.length))

    def given_centers(self, init: Batch) -> Tensor:
        return self._points(self._matrices(init).to(self.device))

    def improved(self, centers: Tensor, labels: Tensor, seeds: bool) -> Tensor:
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
