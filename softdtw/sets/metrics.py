"""What the algorithms over sets need to know about a `metric` to avoid repeating work."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor

from softdtw.core.inputs import Batch
from softdtw.divergences import discrepancy, soft_dtw_divergence
from softdtw.functional import dtw, hard, soft_dtw
from softdtw.gromov import gromov_dtw, gromov_dtw_divergence
from softdtw.gromov.batching import solve
from softdtw.gromov.spaces import Space, is_squared, per_side, space_of

MetricFunction = Callable[..., Tensor]


class Recipe(NamedTuple):
    """A metric, taken apart into what is done once for each series and once for each pair."""

    compare: Callable[..., Tensor]
    """`[...]` from two prepared batches that broadcast, and any per-pair options."""
    prepare: Callable[[Batch, int], Any] = lambda series, side: series
    """Side 0 or 1 as `compare` takes it: anything with the `select` method of `Batch`."""
    debiased: bool = False
    """Whether half of each series' comparison with itself is still to be subtracted."""
    symmetric: bool = False
    tables: int = 0
    """How many n × m tables `compare` holds for each pair."""


def unwrapped(
    metric: MetricFunction, options: dict[str, Any]
) -> tuple[MetricFunction, dict[str, Any]]:
    """The function behind any `functools.partial`, and all of its options."""
    if not callable(metric):
        raise TypeError(f"metric must be a function such as softdtw.dtw, got {metric!r}")
    if isinstance(metric, partial) and not metric.args:
        return metric.func, {**metric.keywords, **options}
    return metric, options


def within_side(metric: MetricFunction, options: dict[str, Any], side: int) -> dict[str, Any]:
    """The options that compare two series which both come from side 0, or both from side 1."""
    if metric in (gromov_dtw, gromov_dtw_divergence) and "distance" in options:
        return {**options, "distance": per_side(options["distance"])[side]}
    return options


def recipe_for(metric: MetricFunction, options: dict[str, Any]) -> Recipe:
    """The recipe of one of the package's metrics, or else `plain_recipe`."""
    if metric in (dtw, soft_dtw, soft_dtw_divergence):
        named = isinstance(options.get("cost", ""), str)
        return Recipe(
            partial(discrepancy, **(hard(options) if metric is dtw else options)),
            debiased=metric is soft_dtw_divergence,
            symmetric=named and not options.get("subsequence"),
            tables=0 if named and options.get("kind") != "mean" else 6,
        )
    if metric in (gromov_dtw, gromov_dtw_divergence):
        return _gromov_recipe(metric is gromov_dtw_divergence, **options)
    return plain_recipe(metric, options)


def _gromov_recipe(
    divergence: bool, /, distance: Any = "sqeuclidean", rescale: bool = True, **search: Any
) -> Recipe:
    distances = per_side(distance)
    gamma = search.pop("gamma", 1.0 if divergence else 0.0)

    def prepare(series: Batch, side: int) -> Space:
        return space_of(series, distances[side], rescale, ("xs", "ys")[side])

    return Recipe(
        lambda x, y: solve(x, y, gamma, **search).value,
        prepare,
        debiased=divergence,
        symmetric=distances[0] == distances[1],
        tables=4 if all(map(is_squared, distances)) else 12,
    )


def plain_recipe(metric: MetricFunction, options: dict[str, Any]) -> Recipe:
    """Call `metric` on `[pairs, time, features]` twice over, with lengths only where ragged."""

    def compare(x: Batch, y: Batch, **per_pair: Tensor) -> Tensor:
        batch = torch.broadcast_shapes(x.values.shape[:-2], y.values.shape[:-2])
        per_pair |= {"x_lengths": x.lengths, "y_lengths": y.lengths}  # type: ignore[dict-item]
        flat = {k: each.expand(batch).flatten() for k, each in per_pair.items() if each is not None}
        sides = (side.values.expand(*batch, -1, -1).flatten(0, -3) for side in (x, y))
        values = metric(*sides, **options, **flat)
        if not isinstance(values, Tensor) or values.shape != (batch.numel(),):
            got = f"shape {tuple(values.shape)}" if isinstance(values, Tensor) else type(values)
            raise ValueError(
                f"metric must return a value for each of {batch.numel()} pairs, got {got}"
            )
        return values.reshape(batch)

    return Recipe(compare, tables=8)
