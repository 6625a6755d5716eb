"""What every estimator owes to scikit-learn, and to each form of `X`."""

import importlib
import pickle
import sys

import numpy as np
import pytest
import torch

pytest.importorskip("sklearn")

from sklearn.base import clone
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils.estimator_checks import parametrize_with_checks

from softdtw.estimators import KMeans, KNeighborsClassifier, PatternClassifier

ESTIMATORS = [KNeighborsClassifier(), KMeans(2, max_iter=5), PatternClassifier(4, max_iter=5)]
each_estimator = pytest.mark.parametrize("estimator", ESTIMATORS, ids=lambda x: type(x).__name__)
pytestmark = pytest.mark.usefixtures("small_search")

ANY_LENGTH = "a column is a step, and new series may have another length"
NOT_FOR_SERIES = {
    "check_n_features_in": ANY_LENGTH,
    "check_n_features_in_after_fitting": ANY_LENGTH,
    "check_classifiers_train": ANY_LENGTH,
    "check_transformer_general": ANY_LENGTH,
    "check_transformer_n_iter": "kmeans does not return its number of rounds",
}


@parametrize_with_checks(ESTIMATORS, expected_failed_checks=lambda _: NOT_FOR_SERIES)
def test_scikit_learns_checks(estimator, check):
    check(estimator)


def ramps(count=12):
    """Ragged series that rise or fall, and their labels."""
    signs = [1 - 2 * (k % 2) for k in range(count)]
    series = [
        s * torch.linspace(-1, 1, 14 + k) + 0.1 * torch.randn(14 + k) for k, s in enumerate(signs)
    ]
    return [each.numpy() for each in series], np.array(["up" if s > 0 else "down" for s in signs])


def output(estimator, X):
    return (
        getattr(estimator, "predict_proba", None)(X)
        if hasattr(estimator, "classes_")
        else estimator.transform(X)
    )


@each_estimator
def test_every_form_of_a_ragged_set_gives_the_same(estimator):
    series, labels = ramps()
    expected = output(clone(estimator).fit(series, labels), series)
    forms = (
        [*map(torch.from_numpy, series)],
        [each.tolist() for each in series],
    )
    for X in forms:
        np.testing.assert_allclose(output(clone(estimator).fit(X, labels), X), expected, atol=1e-3)


@each_estimator
def test_a_pipeline_is_searched_and_pickled(estimator):
    series, labels = ramps()
    pipeline = make_pipeline(FunctionTransformer(centred), estimator)
    grid = {f"{pipeline.steps[-1][0]}__warp_penalty": [0.5, 1.0]}
    search = GridSearchCV(pipeline, grid, cv=2, scoring="adjusted_rand_score", error_score="raise")
    assert search.fit(series, labels).best_score_ == 1
    assert (pickle.loads(pickle.dumps(search)).predict(series) == search.predict(series)).all()


def centred(X):
    return [each - each.mean() for each in X]


@each_estimator
def test_bad_series_are_named(estimator):
    series, labels = ramps()
    fitted = clone(estimator).fit(series, labels)
    with pytest.raises(ValueError, match="features"):
        fitted.predict(np.zeros((2, 10, 3)))
    series[3][5] = np.nan
    for call in (fitted.predict, lambda X: clone(estimator).fit(X, labels)):
        with pytest.raises(ValueError, match=r"X\[3\] has NaN or infinity at step 5"):
            call(series)


def test_a_missing_scikit_learn_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "sklearn", None)
    monkeypatch.delitem(sys.modules, "softdtw.estimators")
    with pytest.raises(ImportError, match="pip install scikit-learn"):
        importlib.import_module("softdtw.estimators")
