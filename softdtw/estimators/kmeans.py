"""K-means as an estimator."""

from typing import Any, Self

import numpy as np
import torch
from sklearn.base import ClassNamePrefixFeaturesOutMixin, ClusterMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted

import softdtw
from softdtw.bands import Band
from softdtw.core.checks import check_count
from softdtw.estimators.base import SeriesEstimator, checked_series, metric_options, seed_from
from softdtw.sets.metrics import MetricFunction


class KMeans(ClassNamePrefixFeaturesOutMixin, TransformerMixin, ClusterMixin, SeriesEstimator):
    """Clusters around their barycenters, found by `softdtw.kmeans`.

    Args:
        n_clusters: the number of clusters.
        metric: `dtw`, `soft_dtw_divergence` or any other that `kmeans` takes.
        band: an option of the metric, as in `soft_dtw`. None leaves the metric's default.
        gamma: likewise.
        warp_penalty: likewise.
        metric_params: its other options, such as `{"cost": "cosine"}`.
        length: the steps of a centre. By default those of `init`, or the mean length.
        init: `n_clusters` series to start from, in place of k-means++.
        n_init: run this many times, and keep the result with the least inertia.
        max_iter: the most rounds of averaging and assigning.
        tol: stop when a round gains less than this share of the inertia.
        random_state: for k-means++: an integer, a `RandomState`, or None for a new draw.

    Attributes:
        cluster_centers_: `[n_clusters, length, features]`.
        labels_: `[count]`, the cluster of each training series.
        inertia_: the sum of the metric between each training series and its centre.

    >>> from softdtw.estimators import KMeans
    >>> model = KMeans(2).fit([[0, 1, 2], [0, 1, 1, 2], [9, 8], [9, 9, 8]])
    >>> model.cluster_centers_.shape, bool(model.predict([[9, 8, 8]]) == model.labels_[2])
    ((2, 3, 1), True)
    """

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        metric: MetricFunction = softdtw.dtw,
        band: Band = None,
        gamma: float | None = None,
        warp_penalty: float | None = None,
        metric_params: dict[str, Any] | None = None,
        length: int | None = None,
        init: Any = None,
        n_init: int = 1,
        max_iter: int = 50,
        tol: float = 2e-3,
        random_state: int | np.random.RandomState | None = 0,
    ) -> None:
        self.n_clusters, self.metric, self.metric_params = n_clusters, metric, metric_params
        self.band, self.gamma, self.warp_penalty = band, gamma, warp_penalty
        self.length, self.init, self.n_init = length, init, n_init
        self.max_iter, self.tol, self.random_state = max_iter, tol, random_state

    def fit(self, X: Any, y: Any = None) -> Self:
        """Cluster the series `X`. `y` is not used."""
        check_count(self.n_clusters, "n_clusters")
        check_count(self.n_init, "n_init")
        series = checked_series(X)
        if (count := len(series.values)) < self.n_clusters:
            raise ValueError(f"n_clusters is {self.n_clusters}, but X has only n_samples={count}")
        found = softdtw.kmeans(
            series,
            self.n_clusters,
            self.metric,
            length=self.length,
            init=self.init,
            seed=seed_from(self.random_state),
            restarts=self.n_init,
            max_iter=self.max_iter,
            tol=self.tol,
            **metric_options(self),
        )
        self.cluster_centers_ = found.centers.numpy(force=True)
        self.labels_, self.inertia_ = found.labels.numpy(force=True), float(found.inertia)
        self._n_features_out = self.n_clusters
        return self

    def transform(self, X: Any) -> np.ndarray:
        """`[count, n_clusters]`: the metric between each series and each centre."""
        return self._distances(X)

    def predict(self, X: Any) -> np.ndarray:
        """`[count]`: the nearest centre."""
        return self._distances(X).argmin(1)

    def score(self, X: Any, y: Any = None) -> float:
        """Minus the inertia of `X`, so that higher is better."""
        return -float(self._distances(X).min(1).sum())

    def _distances(self, X: Any) -> np.ndarray:
        """`transform`, which `set_output` may wrap so that it returns a data frame."""
        check_is_fitted(self)
        series = checked_series(X)
        centers = torch.tensor(self.cluster_centers_, device=series.values.device)
        matrix = softdtw.pairwise(centers, series, self.metric, **metric_options(self))
        return matrix.T.numpy(force=True)
