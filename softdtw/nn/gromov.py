"""Gromov-DTW as a loss module."""

from typing import Any

from torch import Tensor

from softdtw.bands import Band
from softdtw.core.inputs import Lengths, Series
from softdtw.core.options import PathOptions
from softdtw.gromov import gromov_dtw, gromov_dtw_divergence
from softdtw.gromov.chunk import MAX_ITER, STARTS, TOL, Search
from softdtw.gromov.inputs import Distance, Rescale, check_rescale, per_side, read_pair
from softdtw.nn.base import Loss, check_options
from softdtw.nn.defaults import GAMMA
from softdtw.nn.inputs import batched, mean_length, with_gaps, without_masked


class GromovDTWLoss(Loss):
    """Gromov-DTW between `[batch, n, features]` and `[batch, m, other features]`.

    Args:
        gamma: the temperature. An `nn.Parameter` is trained with the model. From about 1 on, the
            divergence rewards an uncertain model for a sawtooth.
        divergence: use `gromov_dtw_divergence`, which is 0 at `x == y`, rather than `gromov_dtw`.
        reduction: `"mean"` or `"sum"` over the pairs, or `"none"`.
        rescale: as in `gromov_dtw`, but by default a stray step does not set a series' scale.
        divide_by_length: divide each pair's loss by the square of its mean length, since it is a
            sum over every two cells of the path.

    The other options are those of `gromov_dtw`.

    >>> prediction, target = torch.randn(8, 50, 2, requires_grad=True), torch.randn(8, 60, 5)
    >>> softdtw.nn.GromovDTWLoss()(prediction, target).backward()
    """

    divide_by_length = False  # a pickle of release 0.1.0 has none

    def __init__(
        self,
        gamma: float | Tensor = GAMMA,
        divergence: bool = True,
        reduction: str = "mean",
        *,
        distance: Distance = "sqeuclidean",
        rescale: Rescale = "robust",
        band: Band = None,
        starts: int = STARTS,
        max_iter: int = MAX_ITER,
        tol: float = TOL,
        divide_by_length: bool = False,
    ) -> None:
        super().__init__(reduction)
        self.gamma, self.divergence, self.rescale, self.band = gamma, divergence, rescale, band
        self.starts, self.max_iter, self.tol = starts, max_iter, tol
        self.divide_by_length = divide_by_length
        # Apart, so that a distance that is a module is registered even as one of a pair.
        self.x_distance, self.y_distance = per_side(distance)
        check_options("sqeuclidean", PathOptions(gamma, band))
        check_rescale(rescale)
        Search(band, starts, max_iter, tol).check()

    def forward(
        self,
        x: Series,
        y: Series,
        x_lengths: Lengths = None,
        y_lengths: Lengths = None,
        mask: Any = None,
    ) -> Tensor:
        """The loss of padded batches, lists of series or `PackedSequence`s.

        `mask` is that of `SoftDTWLoss`.
        """
        distance = self.x_distance, self.y_distance
        x = x if distance[0] == "precomputed" else batched(x, "x")
        y = y if distance[1] == "precomputed" else batched(y, "y")
        x, y = (x, y) if mask is None else (with_gaps(x, "x"), with_gaps(y, "y"))
        x, y, distance = read_pair(x, y, x_lengths, y_lengths, distance)
        counted = None
        if mask is not None:
            matrices = distance[0] == "precomputed", distance[1] == "precomputed"
            x, y, counted = without_masked(x, y, mask, matrices)
        losses = (gromov_dtw_divergence if self.divergence else gromov_dtw)(
            x,
            y,
            self.gamma,
            distance=distance,
            rescale=self.rescale,
            band=self.band,
            starts=self.starts,
            max_iter=self.max_iter,
            tol=self.tol,
        )
        if self.divide_by_length:
            losses = losses / mean_length(x, y) ** 2
        return self.reduce(losses, counted)
