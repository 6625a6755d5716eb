"""Moving a batch of centres towards their members: by DBA where it applies, else by L-BFGS."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from softdtw.averaging.dba import dba
from softdtw.averaging.lbfgs import LBFGS
from softdtw.averaging.members import Members
from softdtw.averaging.small import as_either, is_small, on_device, on_host
from softdtw.core import operators
from softdtw.core.inputs import Batch
from softdtw.core.problem import Problem
from softdtw.kernels import Variables
from softdtw.sets.metrics import DTWMetric, Metric

_LBFGS_TOL, _DBA_TOL = 1e-3, 1e-2

ValueAndGradient = Callable[[Tensor], tuple[Tensor, Tensor]]


def uses_dba(metric: Metric) -> bool:
    return isinstance(metric, DTWMetric) and metric.is_plain_dtw and metric.cost == "sqeuclidean"


def improved_centers(
    members: Members,
    centers: Tensor,
    metric: Metric,
    max_iter: int,
    tol: float | None,
    second_start: Tensor | None = None,
    fair_guess: Tensor | None = None,
    on_pass: Callable[[], Any] = lambda: None,
) -> Tensor:
    """`[k, length, features]` with a weighted mean of `metric(center, member)` that is no higher.

    `second_start` is given one pass to show that it is better. If `centers` may be far off,
    progress is judged against the objective of `fair_guess`.
    """
    if isinstance(metric, DTWMetric) and uses_dba(metric):
        starts = [centers] if second_start is None else [centers, second_start]
        tol = _DBA_TOL if tol is None else tol
        return dba(members, starts, metric.path_options, max_iter, tol, on_pass)

    cost = metric.cost if isinstance(metric, DTWMetric) and metric.kind == "soft" else None
    objective = _objective(members, centers, metric, cost)
    # The squared cost's curvature is twice the cells that a step is matched to.
    stretch = max(1.0, members.series.counts().double().mean().item() / centers.shape[1])
    rate = 0.3 / stretch if cost == "sqeuclidean" else None
    reach = 0.0 if rate else 0.1 * _spread(members.series) * math.sqrt(centers[0].numel())
    tol, eps = _LBFGS_TOL if tol is None else tol, torch.finfo(centers.dtype).eps
    descents = [LBFGS(start, rate, reach, tol, eps) for start in _flat(centers)]
    for descent, point in zip(
        descents, () if second_start is None else _flat(second_start), strict=False
    ):
        descent.second_start = point
    if fair_guess is not None:
        for descent, value in zip(descents, objective(fair_guess)[0], strict=True):
            descent.baseline = value

    shape = tuple(centers.shape)

    def as_centers(points: list[np.ndarray]) -> Tensor:
        return on_device(np.array(points).reshape(shape), centers)

    for _ in range(max_iter + 1 if max_iter else 0):
        values, gradients = objective(as_centers([each.trial for each in descents]))
        for descent, value, gradient in zip(descents, values.tolist(), gradients, strict=True):
            if not descent.done:
                descent.report(value, gradient)
        on_pass()
        if all(each.done for each in descents):
            break
    return as_centers([each.point for each in descents])


def _flat(centers: Tensor) -> np.ndarray:
    return centers.flatten(1).double().cpu().numpy()


def _spread(series: Batch) -> float:
    steps = series.values[series.mask()]
    return (steps - steps.mean(0)).square().mean().sqrt().item() or 1.0


def _objective(
    members: Members, like: Tensor, metric: Any, cost: Any
) -> Callable[[Tensor], tuple[np.ndarray, np.ndarray]]:
    """From centres to each one's objective, up to a constant, and its flat gradient."""

    def by_sweep(x: Tensor, y: Batch | None) -> ValueAndGradient:
        # Posed once and without autograd, which would take longer than a small set's sweep.
        problem = Problem.of_sweep(Batch(x, None), y or Batch(x, None), cost, metric.path_options)
        wanted = Variables(True, y is None, False, False)

        def evaluate(x: Tensor) -> tuple[Tensor, Tensor]:
            other = x if y is None else problem.y
            value, found = operators.gradient(x, other, problem.grid, wanted)
            assert found.x is not None
            return value, found.x if found.y is None else found.x + found.y

        return evaluate

    def by_autograd(_: Tensor, y: Batch | None) -> ValueAndGradient:
        @torch.inference_mode(False)
        @torch.enable_grad()
        def evaluate(x: Tensor) -> tuple[Tensor, Tensor]:
            # Copies, because tensors made in inference mode cannot be saved for a backward pass.
            other = y and Batch(y.values.clone(), None if y.lengths is None else y.lengths.clone())
            x = x.expand(len(y.values if y else x), -1, -1).clone().requires_grad_()
            value = metric.compare(Batch(x, None), other or Batch(x, None))
            if not value.requires_grad:
                raise ValueError("the metric must be differentiable, so that centres can follow it")
            return value.detach(), torch.autograd.grad(value.sum(), x)[0]

        return evaluate

    posed = by_sweep if cost in ("sqeuclidean", "euclidean", "l1") else by_autograd
    chunks = members.chunks(like, metric.tables)
    k, small = len(like), is_small(members.series.values)
    across = [
        (chunk, posed(chunk.own(like), chunk.series), chunk.adder(k, small)) for chunk in chunks
    ]
    within = posed(like, None) if metric.debiased else None

    def objective(centers: Tensor) -> tuple[np.ndarray, np.ndarray]:
        values: Any = 0
        gradients: Any = 0
        if within is not None:
            values, gradients = (
                -0.5 * on_host(each.double()).reshape(k, -1) for each in within(centers)
            )
        for chunk, evaluate, add in across:
            value, gradient = evaluate(chunk.own(centers))
            values = values + add(as_either(value, small))
            gradients = gradients + add(as_either(gradient, small))
        return values[:, 0], gradients

    return objective
