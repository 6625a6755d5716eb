"""Moving a batch of centres towards their members: by DBA where it applies, else by L-BFGS."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from softdtw import operators
from softdtw.descent import Descent
from softdtw.divergences import soft_dtw_divergence
from softdtw.functional import dtw, hard, soft_dtw
from softdtw.inputs import Batch
from softdtw.problem import Problem
from softdtw.recipes import MetricFunction, recipe_for

# The limits of one piece on a CPU. The cells keep it short enough for Ctrl-C.
_BYTES, _CELLS, _GPU_FACTOR = 2**25, 2**29, 32
# Overshooting the mean steps over the shallow minima that plain DBA creeps into.
_OVERSHOOT, _MOMENTUM = 1.5, 0.5

Slopes = Callable[[Tensor], tuple[Tensor, Tensor]]


class Members(NamedTuple):
    """Series that each belong to one of k centres."""

    series: Batch
    weights: Tensor
    """`[count]` float64, which add up to 1 for each centre."""
    owners: Tensor
    """`[count]` int64, from 0 to k - 1."""

    def pieces(self, centers: Tensor, tables: int = 0) -> list["Members"]:
        """Runs of members that are small enough to compare with `centers` at once."""
        (count, time, features), length = self.series.values.shape, centers.shape[1]
        factor = _GPU_FACTOR if centers.is_cuda else 1
        size = 8 * (tables * time * length + 2 * (time + length) * (features + 2))
        step = max(1, min(factor * _BYTES // size, max(factor * _CELLS // (time * length), 32)))
        if count <= step:
            return [self]
        runs = (slice(start, start + step) for start in range(0, count, step))
        return [Members(self.series.select(k), self.weights[k], self.owners[k]) for k in runs]

    def own(self, centers: Tensor) -> Tensor:
        """Each member's centre; a single one is left to broadcast."""
        return centers if len(centers) == 1 else centers[self.owners]

    def totals(self, values: Tensor, k: int) -> Tensor:
        """`[k, size]` float64: the weighted sums of `[count, ...]` over each centre's members."""
        if k == 1:
            return self.weights[None] @ values.reshape(len(values), -1).double()
        # A product, since index_add on a GPU would give another rounding in every run.
        owned = self.owners == torch.arange(k, device=values.device)[:, None]
        return (owned * self.weights) @ values.reshape(len(values), -1).double()


def shared_options(options: dict[str, Any]) -> dict[str, Any]:
    """A metric's options, once they are known to hold for every member and centre alike."""
    if options.get("subsequence"):
        raise ValueError("subsequence=True has no average: a centre must cover its members")
    if "x_lengths" in options or "y_lengths" in options:
        raise TypeError("give the steps of padded series as `lengths`")
    for name in ("gamma", "band", "warp_penalty"):
        if getattr(options.get(name), "ndim", 0) or isinstance(options.get(name), list | tuple):
            raise ValueError(f"{name} must be one value for all the series, got {options[name]}")
    numbers = {name for name in ("gamma", "warp_penalty") if isinstance(options.get(name), Tensor)}
    return {name: each.item() if name in numbers else each for name, each in options.items()}


def improved_centers(
    members: Members,
    centers: Tensor,
    metric: MetricFunction,
    options: dict[str, Any],
    max_iter: int,
    tol: float,
    fair_guess: Tensor | None = None,
    on_step: Callable[[], Any] = lambda: None,
) -> Tensor:
    """`[k, length, features]` with a weighted mean of `metric(center, member)` that is no higher.

    If `centers` may be far off, progress is judged against the objective of `fair_guess`.
    """
    options = hard(options) if metric is dtw else dict(options)
    if metric is soft_dtw_divergence and options.get("kind") == "soft":
        del options["kind"]
    plain = metric in (dtw, soft_dtw, soft_dtw_divergence) and "kind" not in options
    cost = options.get("cost", "sqeuclidean") if plain else None
    if cost == "sqeuclidean" and options.get("gamma") == 0:
        return _dba(members, centers, options, max_iter, tol, on_step)

    objective = _objective(members, centers, metric, options, cost)
    # The squared cost's curvature is twice the cells that a step is matched to.
    stretch = max(1.0, members.series.counts().double().mean().item() / centers.shape[1])
    rate = 0.3 / stretch if cost == "sqeuclidean" else None
    reach = 0.0 if rate else 0.1 * _spread(members.series) * math.sqrt(centers[0].numel())
    baselines = [None] * len(centers) if fair_guess is None else objective(fair_guess)[0].tolist()
    descents = [
        Descent(start, rate, reach, tol, torch.finfo(centers.dtype).eps, baseline)
        for start, baseline in zip(
            centers.flatten(1).double().cpu().numpy(), baselines, strict=True
        )
    ]

    def as_centers(points: list[np.ndarray]) -> Tensor:
        return torch.from_numpy(np.stack(points).reshape(centers.shape)).to(centers)

    for _ in range(max_iter + 1 if max_iter else 0):
        values, gradients = objective(as_centers([each.trial for each in descents]))
        for descent, value, gradient in zip(descents, values.tolist(), gradients, strict=True):
            if not descent.done:
                descent.report(value, gradient)
        on_step()
        if all(each.done for each in descents):
            break
    return as_centers([each.point for each in descents])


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


def _dba(
    members: Members,
    centers: Tensor,
    options: dict[str, Any],
    max_iter: int,
    tol: float,
    on_step: Callable[[], Any],
) -> Tensor:
    """DTW barycenter averaging (Petitjean, Ketterlin and Gançarski, 2011), with momentum."""
    k, length, features = centers.shape
    origin, penalty = centers[0, 0].double(), float(options.get("warp_penalty", 0))
    matchers = [_matcher(piece, centers, origin, options) for piece in members.pieces(centers)]
    diagonal = (length + members.totals(members.series.counts(), k).cpu().numpy()[..., None]) / 2
    shift = origin.cpu().numpy()
    best = trial = previous = centers.double().cpu().numpy() - shift
    lowest, settling = np.full((k, 1, 1), math.inf), False
    for step in range(max_iter):
        placed = torch.from_numpy(trial + shift).to(centers)
        sums: Any = sum(matched(placed) for matched in matchers)
        sums = sums.cpu().numpy().reshape(k, length, features + 2)
        cells, squares, totals = sums[..., :1], sums[..., 1:2], sums[..., 2:]
        if not (cells > 0).all():
            raise ValueError("the DTW cost is not finite; rescale the series")
        # For these paths the means are best, and this is their cost: DTW itself is no higher.
        means = totals / cells
        cost = squares - (means * totals).sum(2, keepdims=True) + 2 * penalty * cells
        cost = cost.sum(1, keepdims=True) - 2 * penalty * diagonal
        better, small = cost < lowest, (lowest - cost <= tol * np.abs(cost)).all()
        best, lowest = np.where(better, means, best), np.minimum(cost, lowest)
        on_step()
        if small and settling:
            break
        leap = _OVERSHOOT * (means - trial) + (_MOMENTUM * (means - previous) if step else 0)
        trial, previous, settling = np.where(better, trial + leap, best), best, small
    return torch.from_numpy(best + shift).to(centers)


def _matcher(
    piece: Members, like: Tensor, origin: Tensor, options: dict[str, Any]
) -> Callable[[Tensor], Tensor]:
    """From centres to the sums of 1, |y|² and y over the y that each of their steps matches."""
    problem = Problem.of_series(Batch(piece.own(like), None), piece.series, **options)
    y = piece.series.values - origin
    terms = torch.cat([torch.ones_like(y[..., :1]), y.square().sum(-1, keepdim=True), y], -1)
    running = torch.nn.functional.pad(terms.cumsum(1), (0, 0, 1, 0)).flatten(0, 1)
    offsets = torch.arange(0, len(running), y.shape[1] + 1, device=y.device)[:, None]

    def matched(centers: Tensor) -> Tensor:
        spans = problem._replace(x=piece.own(centers)).spans()
        ends = running.index_select(0, (spans.movedim(-1, 0) + offsets).flatten())
        before, after = ends.view(2, len(y), -1)
        return piece.totals(after - before, len(centers))

    return matched
