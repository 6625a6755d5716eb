"""Ground costs: `[p, q]` mean squared errors between two batches of series of one length."""

from typing import NamedTuple

import torch
from torch import Tensor

import softdtw


class Warping(NamedTuple):
    """The options of the alignment. Gromov-DTW uses only γ, and the Euclidean cost none."""

    gamma: float
    penalty: float = 0.0
    band: int | None = None


def euclidean(xs: Tensor, ys: Tensor, warping: Warping) -> Tensor:
    """Step by step, without warping."""
    return torch.cdist(xs.flatten(1), ys.flatten(1)).square() / xs.shape[1]


def soft_dtw(xs: Tensor, ys: Tensor, warping: Warping) -> Tensor:
    """The soft-DTW divergence."""
    gamma, penalty, band = warping
    divergences = softdtw.pairwise(
        xs, ys, softdtw.soft_dtw_divergence, gamma=gamma, warp_penalty=penalty, band=band
    )
    return divergences / xs.shape[1]


def gromov_dtw(xs: Tensor, ys: Tensor, warping: Warping) -> Tensor:
    """The soft Gromov-DTW divergence, for the pairs that transport is likely to use.

    Those are the nearest in each row without warping. The rest keep that cost, an upper bound.
    """
    length, kept = xs.shape[1], max(1, len(ys) // 16)
    within_x, within_y = (torch.cdist(each, each).square().flatten(1) for each in (xs, ys))
    unwarped = torch.cdist(within_x, within_y).square()
    near = unwarped.topk(kept, largest=False).indices
    # One call for all three terms. γ is scaled to costs that sum over a whole path, and the search
    # is short because its errors average out over the steps of training.
    across, own_x, own_y = softdtw.gromov_dtw(
        torch.cat([xs.repeat_interleave(kept, 0), xs, ys]),
        torch.cat([ys.index_select(0, near.flatten()), xs, ys]),
        gamma=4 * length * warping.gamma,
        rescale=False,
        starts=1,
        max_iter=1,
    ).split([near.numel(), len(xs), len(ys)])
    divergences = across.view_as(near) - (own_x[:, None] + own_y[near]) / 2
    return unwarped.scatter(1, near, divergences) / length**2


COSTS = {"soft_dtw": soft_dtw, "gromov_dtw": gromov_dtw, "euclidean": euclidean}
