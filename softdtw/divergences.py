"""The divergences of Blondel, Mensch and Vert (2021): `f(x, y) - f(x, x) / 2 - f(y, y) / 2`."""

import math

import torch
from torch import Tensor

from softdtw.bands import Band
from softdtw.core.autograd import sweep
from softdtw.core.costs import Cost
from softdtw.core.debiasing import debiased
from softdtw.core.inputs import Batch, Lengths, Series, as_pair
from softdtw.core.operators import batch_shape
from softdtw.core.options import PathOptions, Subsequence, forbidding
from softdtw.core.problem import Problem
from softdtw.kernels import Variables
from softdtw.steps import StepRule

KINDS = ("soft", "sharp", "mean")


def soft_dtw_divergence(
    x: Series,
    y: Series,
    kind: str = "soft",
    *,
    gamma: float | Tensor = 1.0,
    cost: Cost = "sqeuclidean",
    x_lengths: Lengths = None,
    y_lengths: Lengths = None,
    band: Band = None,
    warp_penalty: float | Tensor = 0.0,
    steps: StepRule = None,
    subsequence: Subsequence = False,
) -> Tensor:
    """Soft-DTW less its bias: `[...]`, which is 0 with a zero gradient at `x == y`.

    Shapes and options are those of `soft_dtw`, but there is no divergence of a `subsequence`. The
    result is not clamped: that it is never negative has not been proved for the squared cost.

    Args:
        kind: what is debiased. `"soft"` is soft-DTW, `"sharp"` the cost summed over the soft
            alignment, and `"mean"` the cost averaged over all paths. The last needs an n × m
            table for each pair.

    >>> x = torch.randn(4, 30, 2)
    >>> softdtw.soft_dtw_divergence(x, x)
    tensor([0., 0., 0., 0.])
    """
    check_divergence(subsequence, kind)
    options = PathOptions(gamma, band, warp_penalty, steps)
    return divergence_of(*as_pair(x, y, x_lengths, y_lengths), cost, options, kind)


def check_divergence(subsequence: Subsequence, kind: str = "soft") -> None:
    if kind not in KINDS:
        raise ValueError(f"kind must be one of {', '.join(KINDS)}, got {kind!r}")
    if subsequence:
        raise ValueError(
            "a divergence also compares all of y with itself, so it cannot go with subsequence; "
            "use soft_dtw or dtw, also as a metric, or divergence=False in a loss module"
        )


def divergence_of(
    x: Batch, y: Batch, cost: Cost, options: PathOptions, kind: str = "soft"
) -> Tensor:
    """`soft_dtw_divergence` of checked series."""
    across = _problem(x, y, cost, options, kind)
    if across.y is None:  # each term needs a table of its own
        within_x, within_y = (discrepancy(each, each, cost, options, kind) for each in (x, y))
        return across.result(debiased(within_x, _measured(across, cost, kind), within_y))
    if kind == "sharp":
        return across.result(across.aligned_cost(debiased=True))
    return across.rounded_value(debiased=True)


def discrepancy(x: Batch, y: Batch, cost: Cost, options: PathOptions, kind: str = "soft") -> Tensor:
    """The `f` of a divergence: `[...]` in float64."""
    return _measured(_problem(x, y, cost, options, kind), cost, kind)


def _problem(x: Batch, y: Batch, cost: Cost, options: PathOptions, kind: str) -> Problem:
    return (Problem.with_table if kind == "mean" else Problem.of_series)(x, y, cost, options)


def _measured(problem: Problem, cost: Cost, kind: str) -> Tensor:
    if kind == "mean":
        return _mean_cost(problem, may_forbid=callable(cost))
    return problem.aligned_cost() if kind == "sharp" else problem.value()


def _mean_cost(problem: Problem, may_forbid: bool) -> Tensor:
    """The cost averaged over all the paths that are allowed."""
    table, grid = problem.x, problem.grid
    # In float32 the alignment is not quite symmetric, which would swamp a small divergence.
    free = table.new_zeros((1,) * (table.ndim - 2) + table.shape[-2:], dtype=torch.float64)
    if may_forbid:
        forbidden = table.detach() == math.inf
        free, table = free.masked_fill(forbidden, math.inf), table.masked_fill(forbidden, 0)
    rule = grid.rule._replace(gamma=1.0, penalties=forbidding(grid.rule))
    uniform = grid._replace(rule=rule, penalties=None)
    value, by_cost, *_ = sweep(free, None, uniform, Variables(True, False, False, False))
    mean = (by_cost.to(table.dtype) * table).sum(-1).double().sum(-1)
    mean = mean.masked_fill(value == math.inf, math.inf)
    return mean.expand(batch_shape(table, problem.gamma, *grid[1:])).clone()
