"""Soft-DTW as a loss module."""

from torch import Tensor

from softdtw.bands import Band
from softdtw.core.costs import Cost
from softdtw.core.inputs import Lengths, Series, as_pair
from softdtw.divergences import soft_dtw_divergence
from softdtw.functional import soft_dtw
from softdtw.nn.base import Loss, refuse_ambiguous


class SoftDTWLoss(Loss):
    """Soft-DTW between `[batch, n, features]` and `[batch, m, features]`.

    Args:
        gamma: the temperature. An `nn.Parameter` is trained with the model.
        divergence: use `soft_dtw_divergence`, which is 0 at `x == y`, rather than `soft_dtw`.
        reduction: `"mean"` or `"sum"` over the pairs, or `"none"`.
        divide_by_length: divide each pair's loss by the mean of its two lengths, or by the
            length of `x` with `subsequence`.

    The other options are those of `soft_dtw`.

    >>> prediction, target = torch.randn(8, 50, 2, requires_grad=True), torch.randn(8, 60, 2)
    >>> softdtw.nn.SoftDTWLoss(gamma=0.1)(prediction, target).backward()
    """

    def __init__(
        self,
        gamma: float | Tensor = 1.0,
        divergence: bool = True,
        reduction: str = "mean",
        *,
        cost: Cost = "sqeuclidean",
        band: Band = None,
        warp_penalty: float | Tensor = 0.0,
        subsequence: bool = False,
        divide_by_length: bool = False,
    ) -> None:
        super().__init__(
            reduction,
            gamma=gamma,
            cost=cost,
            band=band,
            warp_penalty=warp_penalty,
            subsequence=subsequence,
        )
        self.divergence = divergence
        self.divide_by_length = divide_by_length

    def forward(
        self, x: Series, y: Series, x_lengths: Lengths = None, y_lengths: Lengths = None
    ) -> Tensor:
        """The loss of padded batches, lists of series or `PackedSequence`s."""
        refuse_ambiguous(x=x, y=y)
        x, y = as_pair(x, y, x_lengths, y_lengths)
        options = self.options()
        losses = (soft_dtw_divergence if self.divergence else soft_dtw)(x, y, **options)
        if self.divide_by_length:
            losses = losses / (x.counts() if self.subsequence else (x.counts() + y.counts()) / 2)
        return self.reduce(losses)
