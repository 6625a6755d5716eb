"""The 2-Wasserstein distance between the frames of videos."""

import math
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import torch
from torch import Tensor

from softdtw.core.arrays import as_floats
from softdtw.core.checks import broadcast_batches
from softdtw.core.eager import eager
from softdtw.core.fixed_gradient import is_followed, with_gradients

_KEPT_PIXELS, _BLOCKS_ACROSS = 64, 8


@eager
def frame_wasserstein(x: Any, y: Any, shape: tuple[int, int] | None = None) -> Tensor:
    """`[..., n, m]`: the 2-Wasserstein distance, in pixels, between the frames of two videos.

    A frame is a distribution of brightness, so the distance grows with how far an object has
    moved, even once it no longer overlaps itself. Subtract any background first. The transport is
    exact for frames with up to 64 lit pixels; in others, the rest are pooled over an 8 × 8 grid,
    each cell at its centroid. A black frame counts as evenly lit.

    Args:
        x: `[..., n, height * width]`, which is `video.flatten(-2)`; no pixel may be negative.
        y: the same with m frames.
        shape: `(height, width)`, if the frames are not square.

    >>> video = torch.zeros(2, 8, 8)
    >>> video[0, 0, 0] = video[1, 3, 4] = 1
    >>> softdtw.frame_wasserstein(video.flatten(-2), video.flatten(-2))
    tensor([[0., 5.],
            [5., 0.]])
    """
    x, y = as_floats(x, "x"), as_floats(y, "y")
    first, second = _clouds(x, shape, "x"), _clouds(y, shape, "y")
    if x.shape[-1] != y.shape[-1]:
        raise ValueError(f"the frames of x have {x.shape[-1]} pixels but those of y {y.shape[-1]}")
    batch = broadcast_batches(x=x.shape[:-2], y=y.shape[:-2])
    clouds = torch.cat([first.flatten(0, -3), second.flatten(0, -3)])
    numbers = torch.arange(len(clouds))
    # Equal frames, such as those of padding or of a video against itself, are solved once.
    flat = clouds.detach().flatten(1).nan_to_num(-1)
    kinds = flat.unique(dim=0, return_inverse=True)[1] if len(flat) else numbers
    followed = is_followed(clouds)
    if followed and x is y:
        kinds = numbers % max(len(clouds) // 2, 1)
    elif followed:
        kinds = numbers
    names = numbers.scatter_reduce(0, kinds, numbers, "amin", include_self=False)[kinds]
    rows, columns = names.split([x.shape[:-1].numel(), y.shape[:-1].numel()])
    rows, columns = rows.view(*x.shape[:-1], 1), columns.view(*y.shape[:-2], 1, y.shape[-2])
    codes = rows.minimum(columns) * len(clouds) + rows.maximum(columns)
    codes, places = codes.unique(return_inverse=True)
    ends = torch.stack([codes // max(len(clouds), 1), codes % max(len(clouds), 1)], 1)
    squares, gradients = _transport(clouds.detach().numpy(), ends.tolist(), followed)
    if followed:
        squares = with_gradients(squares, [clouds[ends]], [gradients])
    same = squares <= 1e-12
    distances = squares.masked_fill(same, 1).sqrt().masked_fill(same, 0)
    found = distances[places].view(*batch, x.shape[-2], y.shape[-2])
    return found.to(x.device, torch.promote_types(x.dtype, y.dtype))


def _clouds(frames: Tensor, shape: tuple[int, int] | None, name: str) -> Tensor:
    """`[..., n, points, 3]` on the CPU: the weight, row and column of each point of each frame."""
    pixels = frames.shape[-1] if frames.ndim > 1 else 0
    height, width = shape or (math.isqrt(pixels),) * 2
    if not pixels or height * width != pixels:
        raise ValueError(
            f"{name} must be [..., time, height * width], got shape {tuple(frames.shape)}: pass "
            "video.flatten(-2), and shape=(height, width) if the frames are not square"
        )
    frames = frames.cpu().double()
    if (frames < 0).any():
        raise ValueError(f"the pixels of {name} must be at least 0, got {frames[frames < 0][0]:g}")
    frames = frames.masked_fill(frames.sum(-1, keepdim=True) == 0, 1)
    weights = frames / frames.sum(-1, keepdim=True)
    places = torch.cartesian_prod(torch.arange(height), torch.arange(width))
    bright = weights.detach().argsort(dim=-1, descending=True, stable=True)[..., :_KEPT_PIXELS]
    kept = torch.cat([weights.gather(-1, bright)[..., None], places[bright]], -1)
    row, column = (places * _BLOCKS_ACROSS // torch.tensor([height, width])).T
    rest = weights.scatter(-1, bright, 0)[..., None] * torch.nn.functional.pad(
        places, (1, 0), value=1
    )
    sums = rest.new_zeros(*weights.shape[:-1], _BLOCKS_ACROSS**2, 3)
    total, moments = sums.index_add(-2, row * _BLOCKS_ACROSS + column, rest).split([1, 2], -1)
    # Weights this small only slow the solver.
    negligible = total < 1e-12
    pooled = torch.cat(
        [total.masked_fill(negligible, 0), moments / total.masked_fill(negligible, 1)], -1
    )
    return torch.cat([kept, pooled], -2)


def _transport(clouds: np.ndarray, ends: list[list[int]], followed: bool) -> tuple[Tensor, Tensor]:
    """The squared distances between pairs of clouds, and their gradients in both if `followed`."""
    import ot  # on NumPy arrays, since its torch backend would start CUDA

    lit = [np.flatnonzero(cloud[:, 0] > 0) for cloud in clouds]
    finite = np.isfinite(clouds).all((1, 2))
    squares = np.zeros(len(ends))
    gradients = np.zeros((len(ends) if followed else 0, 2, *clouds.shape[1:]))

    def move(pair: int) -> None:
        i, j = ends[pair]
        if i == j or not (finite[i] and finite[j]):
            squares[pair] = 0 if finite[i] and finite[j] else math.nan
            return
        a, b = clouds[i, lit[i], 0], clouds[j, lit[j], 0]
        here, there = clouds[i, lit[i], 1:], clouds[j, lit[j], 1:]
        cost = ot.dist(here, there)
        plan, log = ot.emd(
            a, b, cost, numItermax=10**7, log=True, center_dual=False, check_marginals=False
        )
        squares[pair] = log["cost"]
        if followed:
            gradients[pair, 0, lit[i]] = np.c_[log["u"], 2 * (a[:, None] * here - plan @ there)]
            gradients[pair, 1, lit[j]] = np.c_[log["v"], 2 * (b[:, None] * there - plan.T @ here)]

    with ThreadPoolExecutor(torch.get_num_threads()) as pool:
        list(pool.map(move, range(len(ends))))
    return torch.from_numpy(squares), torch.from_numpy(gradients)
