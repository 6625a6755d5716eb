"""Gromov-DTW as a loss module."""

from torch import Tensor

from softdtw.bands import Band
from softdtw.core.inputs import Lengths, Series
from softdtw.gromov import gromov_dtw, gromov_dtw_divergence
from softdtw.gromov.batching import MAX_ITER, STARTS, TOL
from softdtw.gromov.spaces import Distance, per_side
from softdtw.nn.base import Loss, refuse_ambiguous


class GromovDTWLoss(Loss):
    """Gromov-DTW between `[batch, n, features]` and `[batch, m, other features]`.

    Args:
        gamma: the temperature. An `nn.Parameter` is trained with the model.
        divergence: use `gromov_dtw_divergence`, which is 0 at `x == y`, rather than `gromov_dtw`.
        reduction: `"mean"` or `"sum"` over the pairs, or `"none"`.

    The other options are those of `gromov_dtw`.

    >>> prediction, target = torch.randn(8, 50, 2, requires_grad=True), torch.randn(8, 60, 5)
    >>> softdtw.nn.GromovDTWLoss()(prediction, target).backward()
    """

    def __init__(
        self,
        gamma: float | Tensor = 1.0,
        divergence: bool = True,
        reduction: str = "mean",
        *,
        distance: Distance = "sqeuclidean",
        rescale: bool = True,
        band: Band = None,
        starts: int = STARTS,
        max_iter: int = MAX_ITER,
        tol: float = TOL,
    ) -> None:
        super().__init__(
            reduction,
            gamma=gamma,
            rescale=rescale,
            band=band,
            starts=starts,
            max_iter=max_iter,
            tol=tol,
        )
        self.divergence = divergence
        # Apart, so that a distance that is a module is registered even as one of a pair.
        self.x_distance, self.y_distance = per_side(distance)

    def forward(
        self, x: Series, y: Series, x_lengths: Lengths = None, y_lengths: Lengths = None
    ) -> Tensor:
        """The loss of padded batches, lists of series or `PackedSequence`s."""
        distance = self.x_distance, self.y_distance
        sides = zip("xy", (x, y), distance, strict=True)
        refuse_ambiguous(**{name: each for name, each, kind in sides if kind != "precomputed"})
        loss = gromov_dtw_divergence if self.divergence else gromov_dtw
        return self.reduce(
            loss(
                x, y, distance=distance, x_lengths=x_lengths, y_lengths=y_lengths, **self.options()
            )
        )
