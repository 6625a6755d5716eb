"""The divergences of Blondel, Mensch and Vert (2021): `f(x, y) - f(x, x) / 2 - f(y, y) / 2`."""

import math
from typing import Any, Unpack

import torch
from torch import Tensor

from softdtw.costs import Cost
from softdtw.inputs import Batch, Lengths, Series, as_pair
from softdtw.problem import PathOptions, Problem

KINDS = ("soft", "sharp", "mean")


def discrepancy(x: Batch, y: Batch, kind: str = "soft", **options: Any) -> Tensor:
    """The `f` of a divergence: `[...]` in float64."""
    if kind not in KINDS:
        raise ValueError(f"kind must be one of {', '.join(KINDS)}, got {kind!r}")
    if kind == "soft":
        return Problem.of_series(x, y, **options).value()
    problem = Problem.with_table(x, y, **options)
    table, forbidden = problem.x, problem.x.detach() == math.inf
    if kind == "mean":  # every path that is allowed weighs the same
        free = torch.zeros_like(table).masked_fill(forbidden, math.inf)
        grid = problem.grid._replace(gamma=1.0, penalty=None)
        problem = problem._replace(x=free, grid=grid, gamma=None)
    value, alignment = problem.value_and_alignment()
    expected = (alignment * table.masked_fill(forbidden, 0)).sum(-1).double().sum(-1)
    return expected.masked_fill(value == math.inf, math.inf)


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
            alignment, and `"mean"` the cost averaged over all paths. The last two need an
            n × m table for each pair.

    >>> x = torch.randn(4, 30, 2)
    >>> softdtw.soft_dtw_divergence(x, x)
    tensor([0., 0., 0., 0.])
    """
    first, second = as_pair(x, y, x_lengths, y_lengths)
    rank = first.values.ndim - 2
    stackable = (
        kind == "soft"
        and not callable(cost)
        and first.values.shape == second.values.shape
        and all(_rank(option) <= rank for option in options.values())
    )
    if stackable:  # one sweep over three times the pairs costs less than three sweeps
        rows, columns = _stacked(first, first, second), _stacked(second, first, second)
        across, within_x, within_y = discrepancy(rows, columns, cost=cost, **options).unbind()
    else:
        across, within_x, within_y = (
            discrepancy(*sides, kind, cost=cost, **options)
            for sides in ((first, second), (first, first), (second, second))
        )
    return debiased(across, within_x, within_y).to(first.values.dtype).to(first.values.device)


def debiased(across: Tensor, within_x: Tensor, within_y: Tensor) -> Tensor:
    """The divergence, from its three terms."""
    return across.sub(within_x + within_y, alpha=0.5)


def _rank(option: Any) -> int:
    if isinstance(option, list | tuple):
        return 1 + (_rank(option[0]) if option else 0)
    return getattr(option, "ndim", 0)
