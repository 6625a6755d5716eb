"""Debiased entropic optimal transport between two sets of series."""

import math
from numbers import Real
from typing import Any

import torch
from torch import Tensor

from softdtw.core.arrays import as_floats, moved
from softdtw.core.debiasing import debiased
from softdtw.core.eager import eager
from softdtw.core.fixed_gradient import with_gradients
from softdtw.core.inputs import Lengths, Series
from softdtw.divergences import soft_dtw_divergence
from softdtw.sets.metrics import MetricFunction, as_metric
from softdtw.sets.pairwise import matrix_of
from softdtw.sets.sinkhorn import entropic_transport

_EPSILON_OVER_SPREAD = 0.1
_MARGINAL_ERROR = {torch.float32: 1e-5, torch.float64: 1e-9}
# The solver's many small steps take less time on a CPU than it takes to launch them on a GPU.
_MOST_SERIES_FOR_THE_HOST = 128


@eager
def sinkhorn_divergence(
    xs: Series,
    ys: Series,
    metric: MetricFunction = soft_dtw_divergence,
    epsilon: float | None = None,
    *,
    x_lengths: Lengths = None,
    y_lengths: Lengths = None,
    **options: Any,
) -> Tensor:
    """How far one set of series is from another, as distributions: a scalar, 0 for equal sets.

    It is `OT(xs, ys) - OT(xs, xs) / 2 - OT(ys, ys) / 2`, where OT is the cost of entropic transport
    with `metric` as the price of moving one series to another. It has a first derivative. It is
    NaN if any cost is not finite, and a solver that fails to converge raises `RuntimeError`.

    Args:
        epsilon: the weight of the entropy, in the units of `metric`. None follows the costs: it
            is a tenth of their standard deviation, pooled over the three matrices.

    The other arguments are those of `pairwise`.

    >>> xs, ys = torch.randn(8, 20, 2, requires_grad=True), torch.randn(10, 25, 2)
    >>> softdtw.sinkhorn_divergence(xs, ys, gamma=0.1).backward()
    """
    check_epsilon(epsilon)
    first, resolved = as_metric(metric, options).read(xs, x_lengths, "xs", 0)
    second, resolved = resolved.read(ys, y_lengths, "ys", 1)
    sets = first, second
    within = [matrix_of(sets[side], None, resolved.within(side)) for side in (0, 1)]
    across = matrix_of(*sets, resolved)
    return sinkhorn_divergence_from_cost(across, within[0], within[1], epsilon)


@eager
def sinkhorn_divergence_from_cost(
    across: Any, within_x: Any, within_y: Any, epsilon: float | None = None
) -> Tensor:
    """`sinkhorn_divergence` from its `[p, q]`, `[p, p]` and `[q, q]` matrices of costs.

    >>> xs, ys = torch.randn(8, 20), torch.randn(10, 25)
    >>> costs = softdtw.pairwise(xs, ys), softdtw.pairwise(xs), softdtw.pairwise(ys)
    >>> softdtw.sinkhorn_divergence_from_cost(*costs) == softdtw.sinkhorn_divergence(xs, ys)
    tensor(True)
    """
    check_epsilon(epsilon)
    given = {"across": across, "within_x": within_x, "within_y": within_y}
    costs = [as_floats(each, name) for name, each in given.items()]
    shapes = [tuple(each.shape) for each in costs]
    if len(shapes[0]) != 2 or 0 in shapes[0] or shapes[1:] != [(k, k) for k in shapes[0]]:
        raise ValueError(
            "the costs must be [p, q], [p, p] and [q, q] for two sets that are not empty, "
            f"got shapes {shapes[0]}, {shapes[1]} and {shapes[2]}"
        )
    like = costs[0]
    joined = torch.cat([each.flatten().to(like.device) for each in costs])  # for a single wait
    if not like.is_cuda or max(shapes[0]) <= _MOST_SERIES_FOR_THE_HOST:
        joined = joined.cpu()
    if not joined.isfinite().all():
        return joined.sum().mul(math.nan).to(like)
    parts = joined.double().split([each.numel() for each in costs])
    costs = [each.view(shape) for each, shape in zip(parts, shapes, strict=True)]
    weight = _default_epsilon(costs) if epsilon is None else costs[0].new_tensor(epsilon)
    tol = _MARGINAL_ERROR[like.dtype]
    across, within_x, within_y = (_entropic_cost(each, weight, tol) for each in costs)
    return moved(debiased(within_x, across, within_y).to(like.dtype), like.device)


def check_epsilon(epsilon: float | None) -> None:
    if epsilon is not None and not (isinstance(epsilon, Real) and 0 < epsilon < math.inf):
        raise ValueError(f"epsilon must be None, or finite and above 0, got {epsilon!r}")


def _default_epsilon(costs: list[Tensor]) -> Tensor:
    variance = torch.stack([each.var(correction=0) for each in costs]).mean()
    return _EPSILON_OVER_SPREAD * variance.where(variance > 0, 1).sqrt()


def _entropic_cost(cost: Tensor, epsilon: Tensor, tol: float) -> Tensor:
    """The least `<plan, cost> + ε KL(plan | uniform)`."""
    scaled = cost / epsilon
    value, plan = entropic_transport(scaled.detach(), tol)
    return epsilon * with_gradients(value, [scaled], [plan])
