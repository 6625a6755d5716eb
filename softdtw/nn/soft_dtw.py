"""Soft-DTW as a loss module."""

from typing import Any

from torch import Tensor

from softdtw.bands import Band
from softdtw.core.costs import Cost
from softdtw.core.inputs import Lengths, Series
from softdtw.core.options import PathOptions, Subsequence
from softdtw.core.problem import Problem
from softdtw.divergences import check_divergence, divergence_of
from softdtw.nn.base import Loss, check_options
from softdtw.nn.defaults import GAMMA, chosen_loss
from softdtw.nn.inputs import as_loss_pair, mean_length
from softdtw.steps import StepRule


class SoftDTWLoss(Loss):
    """Soft-DTW between `[batch, n, features]` and `[batch, m, features]`.

    By default it is the divergence, which is 0 at `x == y`, with a warp penalty of 3γ, which keeps
    the predictions of an uncertain model smooth. The repr shows what was chosen.

    Args:
        gamma: the temperature. An `nn.Parameter` is trained with the model.
        divergence: True is exactly `soft_dtw_divergence` and False exactly `soft_dtw`, with no
            penalty unless you give one. None is the default loss, or `soft_dtw` for a
            `subsequence`; a cost function needs True or False.
        reduction: `"mean"` or `"sum"` over the pairs, or `"none"`.
        divide_by_length: divide each pair's loss by the mean of its two lengths, or by the
            length of `x` with `subsequence`.

    The other options are those of `soft_dtw`.

    >>> prediction, target = torch.randn(8, 50, 2, requires_grad=True), torch.randn(8, 60, 2)
    >>> softdtw.nn.SoftDTWLoss()(prediction, target).backward()
    """

    steps: StepRule = None  # a pickle of release 0.1.0 has none

    def __init__(
        self,
        gamma: float | Tensor = GAMMA,
        divergence: bool | None = None,
        reduction: str = "mean",
        *,
        cost: Cost = "sqeuclidean",
        band: Band = None,
        warp_penalty: float | Tensor | None = None,
        steps: StepRule = None,
        subsequence: Subsequence = False,
        divide_by_length: bool = False,
    ) -> None:
        super().__init__(reduction)
        self.gamma, self.divergence, self.cost, self.band = gamma, divergence, cost, band
        self.warp_penalty, self.steps, self.subsequence = warp_penalty, steps, subsequence
        self.divide_by_length = divide_by_length
        check_options(cost, PathOptions(gamma))
        check_options(cost, self._chosen()[1])

    def _chosen(self) -> tuple[bool, PathOptions]:
        gamma, steps, subsequence = self.gamma, self.steps, self.subsequence
        divergence, penalty = chosen_loss(
            self.divergence, gamma, self.cost, self.warp_penalty, steps, subsequence
        )
        if divergence:
            check_divergence(subsequence)
        return divergence, PathOptions(gamma, self.band, penalty, steps, subsequence)

    def forward(
        self,
        x: Series,
        y: Series,
        x_lengths: Lengths = None,
        y_lengths: Lengths = None,
        mask: Any = None,
    ) -> Tensor:
        """The loss of padded batches, lists of series or `PackedSequence`s.

        `mask`, `[batch, time]`, is false at the steps to drop from both series of each pair, such
        as those with a missing target. A pair with no step left adds nothing.
        """
        x, y, counted = as_loss_pair(x, y, x_lengths, y_lengths, mask)
        divergence, options = self._chosen()
        if divergence:
            losses = divergence_of(x, y, self.cost, options)
        else:
            losses = Problem.of_series(x, y, self.cost, options).rounded_value()
        if self.divide_by_length:
            losses = losses / mean_length(x, x if self.subsequence else y)
        return self.reduce(losses, counted)

    def shown_options(self) -> dict[str, Any]:
        divergence, options = self._chosen()
        penalty = options.warp_penalty
        penalty = float(f"{penalty:.12g}") if isinstance(penalty, float) else penalty
        return super().shown_options() | {"divergence": divergence, "warp_penalty": penalty}
