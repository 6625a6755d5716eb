"""`KNeighborsClassifier` and `KMeans` against scikit-learn's own, where DTW is Euclidean."""

import numpy as np
import pytest

pytest.importorskip("sklearn")

from sklearn import cluster, neighbors

import softdtw
from softdtw.estimators import KMeans, KNeighborsClassifier

RANDOM = np.random.default_rng(0)
X, NEW = (RANDOM.normal(size=(count, 8)).astype(np.float32) for count in (40, 15))
Y = RANDOM.choice(["a", "b", "c"], 40)


@pytest.mark.parametrize("weights", ["uniform", "distance"])
def test_votes_are_scikit_learns(weights):
    ours = KNeighborsClassifier(4, weights=weights, band=0).fit(X, Y)
    theirs = neighbors.KNeighborsClassifier(4, weights=weights, metric="sqeuclidean").fit(X, Y)
    queries = np.concatenate([NEW, X[:3]])  # exact matches too
    np.testing.assert_allclose(
        ours.predict_proba(queries), theirs.predict_proba(queries), atol=1e-5
    )
    assert (ours.predict(queries) == theirs.predict(queries)).all()
    assert (ours.kneighbors(queries, 2)[1] == theirs.kneighbors(queries, 2)[1]).all()


def test_options_reach_the_metric():
    options = {"gamma": 0.3, "warp_penalty": 0.2, "band": 2}
    model = KNeighborsClassifier(metric=softdtw.soft_dtw, metric_params={"cost": "l1"}, **options)
    values, indices = model.fit(X, Y).kneighbors(NEW)
    expected = softdtw.soft_dtw(NEW[..., None], X[indices[:, 0], :, None], cost="l1", **options)
    np.testing.assert_allclose(values[:, 0], expected, rtol=1e-5)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"n_neighbors": 0}, "n_neighbors"),
        ({"n_neighbors": 41}, "fit was given 40 series"),
        ({"weights": "rank"}, "weights"),
        ({"band": 1, "metric_params": {"band": 2}}, "band is given both"),
        ({"metric": softdtw.soft_dtw, "weights": "distance"}, "can be negative"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        KNeighborsClassifier(**options).fit(X, Y).predict(NEW)


def test_clusters_are_scikit_learns():
    ours = KMeans(3, band=0, init=X[:3], tol=0).fit(X)
    theirs = cluster.KMeans(3, init=X[:3], tol=0).fit(X)
    assert (ours.labels_ == theirs.labels_).all()
    np.testing.assert_allclose(ours.cluster_centers_[..., 0], theirs.cluster_centers_, atol=1e-4)
    np.testing.assert_allclose(ours.transform(NEW), theirs.transform(NEW) ** 2, rtol=1e-3)
    assert ours.score(NEW) == pytest.approx(theirs.score(NEW), rel=1e-4)


@pytest.mark.parametrize("metric", [softdtw.dtw, softdtw.soft_dtw, softdtw.soft_dtw_divergence])
def test_new_series_are_measured_as_the_training_series_were(metric):
    model = KMeans(3, metric=metric, max_iter=3).fit(5 * X)
    assert (model.predict(5 * X) == model.labels_).all()
    assert model.score(5 * X) == pytest.approx(-model.inertia_, rel=1e-4)


def test_the_published_accuracy_of_one_neighbour(data):
    train, test = (
        softdtw.files.read(data / f"ucr/ECG200/ECG200_{x}.tsv") for x in ("TRAIN", "TEST")
    )
    model = KNeighborsClassifier().fit(train.series, train.labels)
    assert model.score(test.series, test.labels) == pytest.approx(0.77)
