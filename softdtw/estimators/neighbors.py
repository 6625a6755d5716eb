"""Classification by the nearest training series."""

from typing import Any, Literal, Self

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.utils.validation import check_is_fitted

import softdtw
from softdtw.bands import Band
from softdtw.core.checks import check_count
from softdtw.estimators.base import SeriesEstimator, checked_series, encoded_labels, metric_options
from softdtw.sets.metrics import MetricFunction


class KNeighborsClassifier(ClassifierMixin, SeriesEstimator):
    """A vote among the nearest training series, found by `softdtw.nearest_neighbors`.

    Args:
        n_neighbors: how many series vote. A tie goes to the first of `classes_`.
        weights: `"uniform"`, or `"distance"` for votes in inverse proportion to the metric.
        metric: `dtw`, `soft_dtw_divergence` or any other that `pairwise` takes.
        band: an option of the metric, as in `soft_dtw`. None leaves the metric's default.
        gamma: likewise.
        warp_penalty: likewise.
        metric_params: its other options, such as `{"cost": "cosine"}`.

    Attributes:
        classes_: the sorted labels.

    >>> from softdtw.estimators import KNeighborsClassifier
    >>> classifier = KNeighborsClassifier().fit([[0, 1, 2], [2, 1, 0, 0]], ["up", "down"])
    >>> classifier.predict([[0, 0, 1, 2, 2]]).tolist()
    ['up']
    """

    def __init__(
        self,
        n_neighbors: int = 1,
        *,
        weights: Literal["uniform", "distance"] = "uniform",
        metric: MetricFunction = softdtw.dtw,
        band: Band = None,
        gamma: float | None = None,
        warp_penalty: float | None = None,
        metric_params: dict[str, Any] | None = None,
    ) -> None:
        self.n_neighbors, self.weights = n_neighbors, weights
        self.metric, self.metric_params = metric, metric_params
        self.band, self.gamma, self.warp_penalty = band, gamma, warp_penalty

    def fit(self, X: Any, y: Any) -> Self:
        """Keep the series `X` and their labels `y`, `[count]`."""
        check_count(self.n_neighbors, "n_neighbors")
        if self.weights not in ("uniform", "distance"):
            raise ValueError(f"weights must be 'uniform' or 'distance', got {self.weights!r}")
        series = checked_series(X)
        first = series.select(slice(1))  # so that a bad option is refused here, not in predict
        softdtw.nearest_neighbors(first, first, 1, self.metric, **metric_options(self))
        self.classes_, self._targets = encoded_labels(y, len(series.values))
        self._series = series
        return self

    def kneighbors(self, X: Any, n_neighbors: int | None = None) -> tuple[np.ndarray, np.ndarray]:
        """The nearest training series' distances and indices, each `[count, n_neighbors]`."""
        check_is_fitted(self)
        k = self.n_neighbors if n_neighbors is None else n_neighbors
        if k > len(self._targets):
            raise ValueError(f"n_neighbors is {k}, but fit was given {len(self._targets)} series")
        queries = checked_series(X, like=self._series.values)
        values, indices = softdtw.nearest_neighbors(
            queries, self._series, k, self.metric, **metric_options(self)
        )
        return values.numpy(force=True), indices.numpy(force=True)

    def predict_proba(self, X: Any) -> np.ndarray:
        """`[count, classes]`: each class's share of the votes."""
        values, indices = self.kneighbors(X)
        votes = (
            np.ones(values.shape) if self.weights == "uniform" else _inverse(values, self.metric)
        )
        totals = np.zeros((len(votes), len(self.classes_)))
        np.add.at(totals, (np.arange(len(votes))[:, None], self._targets[indices]), votes)
        return totals / totals.sum(1, keepdims=True)

    def predict(self, X: Any) -> np.ndarray:
        """`[count]`: the class with the most votes."""
        winners = self.predict_proba(X).argmax(1)
        return self.classes_[winners]


def _inverse(distances: np.ndarray, metric: MetricFunction) -> np.ndarray:
    """Votes for sorted distances. Exact matches, where there are any, take them all."""
    if getattr(metric, "func", metric) is softdtw.soft_dtw:
        raise ValueError(
            "weights='distance' needs a distance, and soft_dtw can be negative; "
            "use metric=softdtw.soft_dtw_divergence"
        )
    distances = distances.astype(float).clip(np.finfo(float).tiny, np.finfo(float).max)
    return distances[:, :1] / distances
