"""What k-means needs from a set under a metric: distances to centres, and better centres."""

import numpy as np
from torch import Tensor

from softdtw.averaging.centers import improved_centers, uses_dba
from softdtw.averaging.gromov_rounds import Rounds, improved_center
from softdtw.averaging.mds import embedded
from softdtw.averaging.members import Members, checked_members, checked_start
from softdtw.averaging.resampling import by_time
from softdtw.averaging.shapes import member_spaces, stretched
from softdtw.averaging.small import on_device
from softdtw.core.checks import check_count
from softdtw.core.inputs import Batch, Lengths, Series, as_set
from softdtw.gromov.spaces import space_of
from softdtw.sets.comparison import Comparison
from softdtw.sets.metrics import GromovMetric, Metric

# Centres need not converge between assignments: the next round carries on from where they stop.
_PASSES, _GROMOV_PASSES = 6, 2


class SeriesTask:
    """A set to cluster, under a metric whose centres are moved as series."""

    def __init__(
        self,
        series: Series,
        lengths: Lengths,
        metric: Metric,
        init: Batch | None,
        length: int | None,
    ) -> None:
        given = as_set(series, lengths, "series", "lengths")
        self.members, self.device = checked_members(given), given.values.device
        self.metric, self.count = metric, len(given.values)
        if length is None:
            length = round((init or self.members).counts().cpu().double().mean().item())
        check_count(length, "length")
        self.length = length
        self._comparison: Comparison | None = None

    def distances(self, centers: Tensor) -> np.ndarray:
        """`[k, count]` float64."""
        rows = Batch(centers, None)
        if self._comparison is None:
            self._comparison = Comparison(rows, self.members, self.metric)
        else:  # the work on the members is kept
            self._comparison = self._comparison.with_rows(rows)
        found = self._comparison.whole().cpu().numpy().astype(float)
        if not np.isfinite(found).all():
            raise ValueError("the metric is not finite for some series; rescale them, or check it")
        return found

    def member_centers(self, indices: Tensor) -> Tensor:
        return by_time(self.members.select(indices), self.length)

    def given_centers(self, init: Batch) -> Tensor:
        return checked_start(init, self.members, self.length)

    def improved(self, centers: Tensor, labels: Tensor, seeds: bool) -> Tensor:
        """Centres that are nearer to their members. `seeds` says that they are mere members."""
        members, second_start = (
            Members(self.members, 1 / labels.bincount().double()[labels], labels),
            None,
        )
        if seeds and uses_dba(self.metric):
            # DBA keeps much of the noise of its start, and the mean has less.
            means = sum(
                chunk.adder(len(centers))(by_time(chunk.series, self.length))
                for chunk in members.chunks(centers)
            )
            centers, second_start = on_device(np.reshape(means, centers.shape), centers), centers
        return improved_centers(members, centers, self.metric, _PASSES, None, second_start)


class GromovTask(SeriesTask):
    """A set under Gromov-DTW. Centres are averaged as matrices and placed again as points."""

    def __init__(
        self,
        series: Series,
        lengths: Lengths,
        metric: GromovMetric,
        init: Batch | None,
        length: int | None,
    ) -> None:
        self.gromov, self.rescale = metric, metric.rescale
        distance = metric.options.get("distance", "sqeuclidean")
        space = member_spaces(series, lengths, distance, self.rescale)
        members = Batch(space.values.to(space.dtype), space.lengths)
        self.space, self.squared = space, distance in ("sqeuclidean", "cosine")
        self.within = "sqeuclidean" if self.squared else "euclidean"
        distances = self.within, "sqeuclidean" if space.has_points else "precomputed"
        to_centers = GromovMetric(metric.function, {**metric.options, "distance": distances})
        super().__init__(members, None, to_centers, init, length)
        self.device = space.device

    def _matrices(self, centers: Batch) -> Tensor:
        return stretched(space_of(centers, self.within, self.rescale, "init"), self.length)

    def _points(self, matrices: Tensor) -> Tensor:
        features = self.space.values.shape[-1]
        return embedded(matrices, features, self.squared).to(self.space.dtype)

    def member_centers(self, indices: Tensor) -> Tensor:
        return self._points(stretched(self.space.select(indices), self.length))

    def given_centers(self, init: Batch) -> Tensor:
        return self._points(self._matrices(init).to(self.space.values.device))

    def improved(self, centers: Tensor, labels: Tensor, seeds: bool) -> Tensor:
        rounds = Rounds(self.gromov.gamma, self.gromov.search.band, _GROMOV_PASSES)
        matrices = self._matrices(Batch(centers, None))
        for k, matrix in enumerate(matrices):
            own = self.space.select(labels == k)
            matrices[k] = improved_center(own, own.size.new_ones(len(own.size)), matrix, rounds)[0]
        return self._points(matrices)
