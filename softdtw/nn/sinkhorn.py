"""The Sinkhorn divergence as a loss module."""

from typing import Any

from torch import Tensor

from softdtw.core.inputs import Lengths, Series
from softdtw.divergences import soft_dtw_divergence
from softdtw.nn.base import Loss, refuse_ambiguous
from softdtw.sets.metrics import MetricFunction
from softdtw.sets.transport import sinkhorn_divergence, sinkhorn_divergence_from_cost


class SinkhornLoss(Loss):
    """`sinkhorn_divergence` between the sets `[p, n, features]` and `[q, m, features]`: a scalar.

    >>> loss = softdtw.nn.SinkhornLoss(softdtw.gromov_dtw_divergence, gamma=0.5)
    >>> samples, data = torch.randn(6, 20, 2, requires_grad=True), torch.randn(8, 24, 3)
    >>> loss(samples, data).backward()
    """

    def __init__(
        self,
        metric: MetricFunction = soft_dtw_divergence,
        epsilon: float | None = None,
        **options: Any,
    ) -> None:
        if "reduction" in options:
            raise TypeError("SinkhornLoss takes no reduction: two sets have one loss")
        super().__init__(metric=metric, epsilon=epsilon, **options)

    def forward(
        self, xs: Series, ys: Series, x_lengths: Lengths = None, y_lengths: Lengths = None
    ) -> Tensor:
        """The loss of two padded sets, lists of series or `PackedSequence`s."""
        refuse_ambiguous(xs=xs, ys=ys)
        options = self.options()
        return sinkhorn_divergence(xs, ys, x_lengths=x_lengths, y_lengths=y_lengths, **options)

    def from_cost(self, across: Tensor, within_x: Tensor, within_y: Tensor) -> Tensor:
        """The loss from `[p, q]`, `[p, p]` and `[q, q]` matrices of costs computed elsewhere."""
        return sinkhorn_divergence_from_cost(across, within_x, within_y, self.options()["epsilon"])
