"""The divergences of Blondel, Mensch and Vert (2021): `f(x, y) - f(x, x) / 2 - f(y, y) / 2`."""

import math
from typing import Any, Unpack

import torch
from torch import Tensor

from softdtw.core.costs import Cost
from softdtw.core.inputs import Batch, Lengths, Series, as_pair, rank_of
from softdtw.core.problem import PathOptions, Problem

KINDS = ("soft", "sharp", "mean")


def discrepancy(x: Batch, y: Batch, kind: str = "soft", **options: Any) -> Tensor:
    """The `f` of a divergence: `[...]` in float64."""
    if kind not in KINDS:
        raise ValueError(f"kind must be one of {', '.join(KINDS)}, got {kind!r}")
    if kind == "soft":
        return Problem.of_series(x, y, **options).value()
    if kind == "sharp":
        return Problem.of_series(x, y, **options).aligned_cost()
    # Every path that is allowed weighs the same. Only a callable can forbid cells of its own.
    problem = Problem.with_table(x, y, **options)
    table = problem.x
    # In float32 the alignment is not quite symmetric, which would swamp a small divergence.
    free = table.new_zeros((1,) * (table.ndim - 2) + table.shape[-2:], dtype=torch.float64)
    if callable(options.get("cost")):
        forbidden = table.detach() == math.inf
        free, table = free.masked_fill(forbidden, math.inf), table.masked_fill(forbidden, 0)
    grid = problem.grid._replace(gamma=1.0, penalty=None)
    value, alignment = problem._replace(x=free, grid=grid, gamma=None).value_and_alignment()
    mean = (alignment.to(table.dtype) * table).sum(-1).double().sum(-1)
    return mean.masked_fill(value == math.inf, math.inf)


def _stacked(*batches: Batch) -> Batch:
    values = torch.stack([each.values for each in batches])
    if all(each.lengths is None for each in batches):
        return Batch(values, None)
    return Batch(values, torch.stack([each.counts() for each in batches]))


def soft_dtw_divergence(
    x: Series,
    y: Series,
    kind: str = "soft",
    *,
    x_lengths: Lengths = None,
    y_lengths: Lengths = None,
    cost: Cost = "sqeuclidean",
    **options: Unpack[PathOptions],
) -> Tensor:
    """Soft-DTW less its bias: `[...]`, which is 0 with a zero gradient at `x == y`.

    Shapes and options are those of `soft_dtw`. The result is not clamped: that it is never
    negative has not been proved for the squared cost.

    Args:
        kind: what is debiased. `"soft"` is soft-DTW, `"sharp"` the cost summed over the soft
            alignment, and `"mean"` the cost averaged over all paths. The last needs an n × m
            table for each pair.

    >>> x = torch.randn(4, 30, 2)
    >>> softdtw.soft_dtw_divergence(x, x)
    tensor([0., 0., 0., 0.])
    """
    first, second = as_pair(x, y, x_lengths, y_lengths)
    rank = first.values.ndim - 2
    stackable = (
        kind != "mean"
        and not callable(cost)
        and first.values.shape == second.values.shape
        and all(rank_of(option) <= rank for option in options.values())
    )
    if stackable:  # one sweep over three times the pairs costs less than three sweeps
        rows, columns = _stacked(first, first, second), _stacked(second, first, second)
        terms = discrepancy(rows, columns, kind, cost=cost, **options).unbind()
    else:
        terms = tuple(
            discrepancy(*sides, kind, cost=cost, **options)
            for sides in ((first, second), (first, first), (second, second))
        )
    return debiased(*terms).to(first.values.dtype).to(first.values.device)


def debiased(across: Tensor, within_x: Tensor, within_y: Tensor) -> Tensor:
    """The divergence, from its three terms."""
    return across.sub(within_x + within_y, alpha=0.5)
