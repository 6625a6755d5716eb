"""Moving a batch of centres towards their members: by DBA where it applies, else by L-BFGS."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from softdtw.averaging.dba import dba
from softdtw.averaging.lbfgs import Descent
from softdtw.averaging.members import Members
from softdtw.core import operators
from softdtw.core.inputs import Batch
from softdtw.core.problem import Problem
from softdtw.divergences import soft_dtw_divergence
from softdtw.functional import dtw, hard, soft_dtw
from softdtw.sets.metrics import MetricFunction, recipe_for

_DESCENT_TOL, _DBA_TOL = 1e-3, 1e-2

Slopes = Callable[[Tensor], tuple[Tensor, Tensor]]


def improved_centers(
    members: Members,
    centers: Tensor,
    metric: MetricFunction,
    options: dict[str, Any],
    max_iter: int,
    tol: float | None,
    rival: Tensor | None = None,
    fair_guess: Tensor | None = None,
    on_pass: Callable[[], Any] = lambda: None,
) -> Tensor:
    """`[k, length, features]` with a weighted mean of `metric(center, member)` that is no higher.

    `rival` is a second start, which is given one pass to show that it is better. If `centers` may
    be far off, progress is judged against the objective of `fair_guess`.
    """
    options = hard(options) if metric is dtw else dict(options)
    if metric is soft_dtw_divergence and options.get("kind") == "soft":
        del options["kind"]
    plain = metric in (dtw, soft_dtw, soft_dtw_divergence) and "kind" not in options
    cost = options.get("cost", "sqeuclidean") if plain else None
    if cost == "sqeuclidean" and options.get("gamma") == 0:
        starts = [centers] if rival is None else [centers, rival]
        return dba(members, starts, options, max_iter, _DBA_TOL if tol is None else tol, on_pass)

    objective = _objective(members, centers, metric, options, cost)
    # The squared cost's curvature is twice the cells that a step is matched to.
    stretch = max(1.0, members.series.counts().double().mean().item() / centers.shape[1])
    rate = 0.3 / stretch if cost == "sqeuclidean" else None
    reach = 0.0 if rate else 0.1 * _spread(members.series) * math.sqrt(centers[0].numel())
    tol, eps = _DESCENT_TOL if tol is None else tol, torch.finfo(centers.dtype).eps
    descents = [Descent(start, rate, reach, tol, eps) for start in _flat(centers)]
    for descent, point in zip(descents, () if rival is None else _flat(rival), strict=False):
        descent.rival = point
    if fair_guess is not None:
        for descent, value in zip(descents, objective(fair_guess)[0], strict=True):
            descent.baseline = value

    def as_centers(points: list[np.ndarray]) -> Tensor:
        return torch.from_numpy(np.stack(points).reshape(centers.shape)).to(centers)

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
    members: Members, like: Tensor, metric: MetricFunction, options: dict[str, Any], cost: Any
) -> Callable[[Tensor], tuple[np.ndarray, np.ndarray]]:
    """From centres to each one's objective, up to a constant, and its flat gradient."""
    recipe = recipe_for(metric, options)

    def by_sweep(x: Tensor, y: Batch | None) -> Slopes:
        # Posed once and without autograd, which would take longer than a small set's sweep.
        problem = Problem.of_series(Batch(x, None), y or Batch(x, None), **options)

        def slopes(x: Tensor) -> tuple[Tensor, Tensor]:
            other = x if y is None else problem.y
            value, own, others, _ = operators.series_gradient(
                x, other, problem.metric, *problem.grid
            )
            return value, own + others if y is None else own

        return slopes

    def by_autograd(_: Tensor, y: Batch | None) -> Slopes:
        @torch.inference_mode(False)
        @torch.enable_grad()
        def slopes(x: Tensor) -> tuple[Tensor, Tensor]:
            # Copies, because tensors made in inference mode cannot be saved for a backward pass.
            other = y and Batch(y.values.clone(), None if y.lengths is None else y.lengths.clone())
            x = x.expand(len(y.values if y else x), -1, -1).clone().requires_grad_()
            value = recipe.compare(Batch(x, None), other or Batch(x, None))
            if not value.requires_grad:
                raise ValueError("the metric must be differentiable, so that centres can follow it")
            return value.detach(), torch.autograd.grad(value.sum(), x)[0]

        return slopes

    posed = by_sweep if cost in ("sqeuclidean", "euclidean", "l1") else by_autograd
    pieces = members.pieces(like, recipe.tables)
    across = [(piece, posed(piece.own(like), piece.series)) for piece in pieces]
    within = posed(like, None) if recipe.debiased else None

    def packed(value: Tensor, gradient: Tensor) -> Tensor:
        return torch.cat([value[:, None].double(), gradient.flatten(1)], 1)

    def objective(centers: Tensor) -> tuple[np.ndarray, np.ndarray]:
        total: Any = 0 if within is None else -0.5 * packed(*within(centers))
        for piece, slopes in across:
            total = total + piece.totals(packed(*slopes(piece.own(centers))), len(centers))
        found = total.cpu().numpy()
        return found[:, 0], found[:, 1:]

    return objective
