"""The DILATE loss of Le Guen and Thome (2019)."""

import torch
from torch import Tensor

from softdtw.bands import Band
from softdtw.core.costs import Cost
from softdtw.core.inputs import Batch, Lengths, Series, as_pair
from softdtw.core.problem import Problem
from softdtw.nn.base import Loss, refuse_ambiguous


class DILATELoss(Loss):
    """`alpha · shape + (1 - alpha) · timing` between `[batch, n, d]` and `[batch, m, d]`.

    The shape term is soft-DTW. The timing term sums `(i / n - j / m)²` over the soft alignment,
    with each pair's own lengths, so a forecast pays for having the right shape too early or late.
    The other options are those of `SoftDTWLoss`.

    >>> forecast, truth = torch.randn(8, 20, 1, requires_grad=True), torch.randn(8, 20, 1)
    >>> softdtw.nn.DILATELoss(alpha=0.5, gamma=0.01)(forecast, truth).backward()
    """

    def __init__(
        self,
        alpha: float = 0.5,
        gamma: float | Tensor = 0.01,
        reduction: str = "mean",
        *,
        cost: Cost = "sqeuclidean",
        band: Band = None,
        warp_penalty: float | Tensor = 0.0,
    ) -> None:
        super().__init__(reduction, gamma=gamma, cost=cost, band=band, warp_penalty=warp_penalty)
        if not 0 <= alpha <= 1:
            raise ValueError(f"alpha must be from 0 to 1, got {alpha}")
        self.alpha = alpha

    def forward(
        self, x: Series, y: Series, x_lengths: Lengths = None, y_lengths: Lengths = None
    ) -> Tensor:
        """The loss of padded batches, lists of series or `PackedSequence`s."""
        refuse_ambiguous(x=x, y=y)
        x, y = as_pair(x, y, x_lengths, y_lengths)
        problem = Problem.with_table(x, y, **self.options())
        shape, alignment = map(problem.result, problem.value_and_alignment())
        lag = _progress(x)[..., :, None] - _progress(y)[..., None, :]
        timing = (alignment * lag.square()).sum((-2, -1))
        return self.reduce(self.alpha * shape + (1 - self.alpha) * timing)


def _progress(series: Batch) -> Tensor:
    """Each step's index over its series' length."""
    values = series.values
    steps = torch.arange(values.shape[-2], dtype=values.dtype, device=values.device)
    return steps / (len(steps) if series.lengths is None else series.lengths[..., None])
