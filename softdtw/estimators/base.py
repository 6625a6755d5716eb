"""What the estimators share: reading `X` and `y`, and passing options to a metric."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils import Tags, check_array, check_random_state, column_or_1d
from sklearn.utils.multiclass import check_classification_targets
from torch import Tensor

from softdtw.core.inputs import Batch, as_set


class SeriesEstimator(BaseEstimator):
    """An estimator whose samples are series."""

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.three_d_array = True
        return tags


def checked_series(X: Any, features: int | None = None, like: Tensor | None = None) -> Batch:
    """A set of finite series, with so many `features` and on the device of `like` if given."""
    if not isinstance(X, Tensor | Sequence) and not _holds_arrays(X):
        X = np.ma.filled(X.astype(float), np.nan) if np.ma.isMaskedArray(X) else X
        X = check_array(X, allow_nd=True, ensure_all_finite=False, input_name="X")
    values, lengths = series = as_set(X, None, "X")
    if not len(values):
        raise ValueError("X holds no series")
    if len(faults := (~values.isfinite().all(-1) & series.mask()).nonzero()):
        index, step = faults[0].tolist()
        raise ValueError(
            f"X[{index}] has NaN or infinity at step {step}. NaN may only pad the end of a "
            "series: fill in the missing value or remove the step"
        )
    if features not in (None, values.shape[2]):
        raise ValueError(
            f"the series in X have {values.shape[2]} features, but those given to fit had "
            f"{features}; a series is [time, features]"
        )
    device = values.device if like is None else like.device
    return Batch(values.detach().to(device), None if lengths is None else lengths.to(device))


def _holds_arrays(X: Any) -> bool:
    """Whether `X` is an object array or a pandas table with a series in each cell."""
    cells = np.asarray(X) if hasattr(X, "__array__") else np.empty(0)
    return cells.dtype == object and cells.size > 0 and np.ndim(cells.flat[0]) > 0


def encoded_labels(y: Any, count: int) -> tuple[np.ndarray, np.ndarray]:
    """The sorted classes, and each series' index into them."""
    if y is None:
        raise ValueError("a classifier requires y to be passed, but the target y is None")
    y = y.cpu() if isinstance(y, Tensor) else y
    y = column_or_1d(check_array(y, ensure_2d=False, dtype=None, input_name="y"), warn=True)
    check_classification_targets(y)
    if len(y) != count:
        raise ValueError(f"X has {count} series but y has {len(y)} labels")
    return np.unique(y, return_inverse=True)


def seed_from(random_state: Any) -> int:
    """An integer as it is, or one drawn from a `RandomState` or from NumPy's global one."""
    random = check_random_state(random_state)
    return int(
        random_state if isinstance(random_state, int | np.integer) else random.randint(2**31)
    )


def metric_options(estimator: Any) -> dict[str, Any]:
    """The keywords for an estimator's metric. An option left at None is the metric's to choose."""
    named = {name: getattr(estimator, name) for name in ("band", "gamma", "warp_penalty")}
    given = {name: value for name, value in named.items() if value is not None}
    others = estimator.metric_params or {}
    if twice := given.keys() & others.keys():
        raise ValueError(f"{min(twice)} is given both on its own and in metric_params")
    return {**given, **others}
