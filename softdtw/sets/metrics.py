"""A `metric` and its options, resolved once into an object that says what work it can share."""

import inspect
from collections.abc import Callable
from functools import cache, partial
from typing import Any

import torch
from torch import Tensor

from softdtw.core.costs import check_cost
from softdtw.core.inputs import Batch, Lengths, Series, as_set
from softdtw.core.options import PathOptions, hard_gamma
from softdtw.divergences import check_divergence, discrepancy, soft_dtw_divergence
from softdtw.functional import dtw, soft_dtw
from softdtw.gromov import gromov_dtw, gromov_dtw_divergence
from softdtw.gromov.batching import solve
from softdtw.gromov.chunk import Search
from softdtw.gromov.inputs import check_rescale, per_side, read_set
from softdtw.gromov.spaces import Space, is_squared, space_of
from softdtw.steps import as_steps

MetricFunction = Callable[..., Tensor]


class Metric:
    """Any function that gives a value for each pair. It is called on flat batches of pairs.

    The subclasses are the package's own, which can do some of the work once for each series.
    """

    debiased = False
    """Whether half of each series' comparison with itself is still to be subtracted."""
    symmetric = False
    tables = 8
    """How many n × m tables `compare` holds for each pair."""
    hides_parameters = True
    """Whether a user's function is involved, which may hold parameters that cannot be seen."""
    takes_matrices = False, False
    """Whether each side is a distance matrix, whose columns are steps like its rows."""

    def __init__(self, function: MetricFunction, options: dict[str, Any]) -> None:
        self.function, self.options = function, options

    def read(
        self, series: Series, lengths: Lengths, name: str, side: int
    ) -> tuple[Batch, "Metric"]:
        """The set on side 0 or 1, and the metric that takes it in that form."""
        return as_set(series, lengths, name, ("x_lengths", "y_lengths")[side]), self

    def prepare(self, series: Batch, side: int) -> Any:
        """Side 0 or 1 as `compare` takes it: anything with the `select` method of `Batch`."""
        return series

    def compare(self, x: Any, y: Any, **per_pair: Tensor) -> Tensor:
        """`[...]` from two prepared batches that broadcast, and any options for each pair."""
        batch = torch.broadcast_shapes(x.values.shape[:-2], y.values.shape[:-2])
        per_pair |= {"x_lengths": x.lengths, "y_lengths": y.lengths}
        flat = {k: each.expand(batch).flatten() for k, each in per_pair.items() if each is not None}
        sides = (side.values.expand(*batch, -1, -1).flatten(0, -3) for side in (x, y))
        values = self.function(*sides, **(self.options | flat))
        if not isinstance(values, Tensor) or values.shape != (batch.numel(),):
            got = f"shape {tuple(values.shape)}" if isinstance(values, Tensor) else type(values)
            raise ValueError(
                f"metric must return a value for each of {batch.numel()} pairs, got {got}"
            )
        return values.reshape(batch)

    def within(self, side: int) -> "Metric":
        """The metric between two series that both come from side 0, or both from side 1."""
        return self


class DTWMetric(Metric):
    """`dtw`, `soft_dtw` or `soft_dtw_divergence`."""

    def __init__(self, function: MetricFunction, options: dict[str, Any]) -> None:
        super().__init__(function, options)
        given = _with_defaults(function, options)
        self.cost, self.kind = given["cost"], given.get("kind", "soft")
        self.path_options = PathOptions(*(given[name] for name in PathOptions._fields))
        self.debiased = function is soft_dtw_divergence
        check_cost(self.cost)
        if function is dtw:
            hard_gamma(given["gamma"])
        if self.debiased:
            check_divergence(given["subsequence"], self.kind)
        steps, self.hides_parameters = as_steps(given["steps"]), callable(self.cost)
        mirrored = steps.penalties[1] == steps.penalties[2] and steps.weights[1] == steps.weights[2]
        self.symmetric = mirrored and not (callable(self.cost) or given["subsequence"])
        self.tables = 6 if callable(self.cost) or self.kind == "mean" else 0

    @property
    def is_plain_dtw(self) -> bool:
        """Whether it is the cost of the best whole path, under the usual three steps."""
        gamma, _, _, steps, subsequence = self.path_options
        hard = not isinstance(gamma, Tensor) and gamma == 0
        return (
            hard and self.kind == "soft" and as_steps(steps) == as_steps(None) and not subsequence
        )

    def compare(self, x: Any, y: Any, **per_pair: Tensor) -> Tensor:
        return discrepancy(x, y, self.cost, self.path_options, self.kind)


class GromovMetric(Metric):
    """`gromov_dtw` or `gromov_dtw_divergence`."""

    def __init__(self, function: MetricFunction, options: dict[str, Any]) -> None:
        super().__init__(function, options)
        given = _with_defaults(function, options)
        self.gamma, self.rescale = given.pop("gamma"), given.pop("rescale")
        self.distances, self.search = per_side(given.pop("distance")), Search(**given)
        check_rescale(self.rescale)
        self.search.check()
        self.debiased = function is gromov_dtw_divergence
        self.symmetric = self.distances[0] == self.distances[1]
        self.tables = 4 if all(map(is_squared, self.distances)) else 12
        self.hides_parameters = any(map(callable, self.distances))
        self.takes_matrices = self.distances[0] == "precomputed", self.distances[1] == "precomputed"

    def read(self, series: Series, lengths: Lengths, name: str, side: int) -> tuple[Batch, Metric]:
        distances, lengths_name = [*self.distances], ("x_lengths", "y_lengths")[side]
        batch, distances[side] = read_set(series, lengths, distances[side], name, lengths_name)
        return batch, GromovMetric(self.function, {**self.options, "distance": distances})

    def prepare(self, series: Batch, side: int) -> Space:
        return space_of(series, self.distances[side], self.rescale, ("xs", "ys")[side])

    def compare(self, x: Any, y: Any, **per_pair: Tensor) -> Tensor:
        return solve(x, y, self.gamma, self.search).value

    def within(self, side: int) -> "Metric":
        return GromovMetric(self.function, {**self.options, "distance": self.distances[side]})


_OWN: dict[Any, type[Metric]] = {
    dtw: DTWMetric,
    soft_dtw: DTWMetric,
    soft_dtw_divergence: DTWMetric,
    gromov_dtw: GromovMetric,
    gromov_dtw_divergence: GromovMetric,
}


def unwrapped_partial(
    metric: MetricFunction, options: dict[str, Any]
) -> tuple[MetricFunction, dict[str, Any]]:
    """The function inside any `functools.partial`, and all of its options."""
    while isinstance(metric, partial) and not metric.args:
        options = metric.keywords | options
        metric = metric.func
    return metric, options


def as_metric(metric: MetricFunction, options: dict[str, Any]) -> Metric:
    """The metric of a function and its options."""
    if not callable(metric):
        raise TypeError(f"metric must be a function such as softdtw.dtw, got {metric!r}")
    metric, options = unwrapped_partial(metric, options)
    return (_OWN.get(metric, Metric) if inspect.isfunction(metric) else Metric)(metric, options)


@cache
def _defaults(function: MetricFunction) -> dict[str, Any]:
    parameters = inspect.signature(function).parameters
    inputs = "x", "y", "x_lengths", "y_lengths"
    return {name: each.default for name, each in parameters.items() if name not in inputs}


def _with_defaults(function: MetricFunction, options: dict[str, Any]) -> dict[str, Any]:
    """All of a function's options, once it is known to have those that were given."""
    defaults = _defaults(function)
    if unknown := [name for name in options if name not in defaults]:
        raise TypeError(
            f"there is no option {', '.join(unknown)} for the metric {function.__name__}, "
            f"which takes {', '.join(defaults)}"
        )
    return defaults | options
