"""The DILATE loss of Le Guen and Thome (2019)."""

from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import mse_loss

from softdtw.bands import Band
from softdtw.core.costs import Cost
from softdtw.core.debiasing import debiased
from softdtw.core.inputs import Batch, Lengths, Series
from softdtw.core.options import PathOptions
from softdtw.core.problem import Problem
from softdtw.nn.base import Loss, check_options
from softdtw.nn.inputs import as_loss_pair
from softdtw.steps import StepRule

_GAMMA = 0.01
_HAVE_UNITS = ("sqeuclidean", "euclidean", "l1")


class DILATELoss(Loss):
    """`alpha · shape + (1 - alpha) · timing` between `[batch, n, d]` and `[batch, m, d]`.

    The shape term is soft-DTW. The timing term sums `(i / n - j / m)²` over the soft alignment,
    with each pair's own lengths, so a forecast pays for having the right shape too early or late.

    Args:
        gamma: a number gives the published loss, whose two terms are in balance only for series of
            about unit size. None divides both sides by the standard deviation of the batch's
            targets, `y`, and takes γ = 0.01, so that the units do not matter.
        divergence: subtract half of each side's loss against itself, so that `x == y` gives 0.

    The other options, and the call, are those of `SoftDTWLoss`.

    >>> forecast, truth = torch.randn(8, 20, 1, requires_grad=True), torch.randn(8, 20, 1)
    >>> softdtw.nn.DILATELoss(alpha=0.5)(forecast, truth).backward()
    """

    steps: StepRule = None  # a pickle of release 0.1.0 has neither
    divergence = False

    def __init__(
        self,
        alpha: float = 0.5,
        gamma: float | Tensor | None = None,
        reduction: str = "mean",
        *,
        divergence: bool = False,
        cost: Cost = "sqeuclidean",
        band: Band = None,
        warp_penalty: float | Tensor = 0.0,
        steps: StepRule = None,
    ) -> None:
        super().__init__(reduction)
        if not 0 <= alpha <= 1:
            raise ValueError(f"alpha must be from 0 to 1, got {alpha}")
        self.alpha, self.gamma, self.divergence, self.cost = alpha, gamma, divergence, cost
        self.band, self.warp_penalty, self.steps = band, warp_penalty, steps
        check_options(cost, self._options())

    def _options(self) -> PathOptions:
        gamma = _GAMMA if self.gamma is None else self.gamma
        return PathOptions(gamma, self.band, self.warp_penalty, self.steps)

    def forward(
        self,
        x: Series,
        y: Series,
        x_lengths: Lengths = None,
        y_lengths: Lengths = None,
        mask: Any = None,
    ) -> Tensor:
        """The loss of padded batches, lists of series or `PackedSequence`s."""
        x, y, counted = as_loss_pair(x, y, x_lengths, y_lengths, mask)
        if self.gamma is None and self.cost in _HAVE_UNITS and y.values.numel():
            unit = _deviation(y, counted)
            x, y = (Batch(each.filled() / unit, each.lengths) for each in (x, y))
        losses = self._published(x, y)
        if self.divergence:
            losses = debiased(self._published(x, x), losses, self._published(y, y))
        return self.reduce(losses, counted)

    def _published(self, x: Batch, y: Batch) -> Tensor:
        problem = Problem.of_series(x, y, self.cost, self._options())
        shape, alignment = map(problem.result, problem.value_and_alignment(x.values.dtype))
        weight = (1 - self.alpha) ** 0.5
        rows = _progress(x, weight)
        alike = x.lengths is y.lengths and x.values.shape[-2] == y.values.shape[-2]
        columns = rows if alike else _progress(y, weight)
        # One operation for the squared differences, where a GPU counts each.
        lags = mse_loss(
            *torch.broadcast_tensors(rows[..., None], columns[..., None, :]), reduction="none"
        )
        return (alignment * lags).sum((-2, -1)).add(shape, alpha=self.alpha)


def _deviation(series: Batch, counted: Tensor | None) -> Tensor:
    """The root-mean-square distance of all steps from their mean, or 1 if they are all alike."""
    steps = series.filled().flatten(0, -2)
    if series.lengths is None:
        deviations = steps.std(0, correction=0)
    else:
        kept = series.mask() if counted is None else series.mask() & counted[..., None]
        weights = (kept.to(steps.dtype) / kept.sum().clamp_min(1)).reshape(-1, 1)
        steps = steps - steps[weights.argmax(0)]  # so that a constant is exactly 0
        deviations = weights.sqrt() * (steps - (weights * steps).sum(0))
    deviation = torch.linalg.vector_norm(deviations)
    return deviation + (deviation == 0)


def _progress(series: Batch, factor: float) -> Tensor:
    """Each step's index over its series' length, times `factor`."""
    values, steps = series.values, series.values.shape[-2]
    indices = torch.arange(steps, dtype=values.dtype, device=values.device)
    if series.lengths is None:
        return indices * (factor / steps)
    return indices * factor / series.lengths[..., None]
