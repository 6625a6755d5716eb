"""Pen trajectories as curves, without their timing, position and size."""

import torch
from torch import Tensor


def resample(curves: Tensor, length: int) -> Tensor:
    """`[..., length, d]`: points evenly spaced along each polyline of `[..., n, d]`, n ≥ 2."""
    steps = curves.diff(dim=-2)
    spans = steps.norm(dim=-1)
    reached = spans.cumsum(-1)
    wanted = torch.linspace(0, 1, length, device=curves.device) * reached[..., -1:]
    segment = torch.searchsorted(reached, wanted).clamp(max=spans.shape[-1] - 1)
    short = (reached.gather(-1, segment) - wanted) / spans.gather(-1, segment).clamp(min=1e-12)
    index = segment[..., None]
    return curves.take_along_dim(index + 1, -2) - short[..., None] * steps.take_along_dim(index, -2)


def standardize(curves: Tensor) -> Tensor:
    """Each curve centred, and scaled so that its root-mean-square radius is 1."""
    centred = curves - curves.mean(-2, keepdim=True)
    radius = centred.norm(dim=(-2, -1), keepdim=True) / curves.shape[-2] ** 0.5
    return centred / radius.clamp(min=1e-12)


def rotate_randomly(curves: Tensor) -> Tensor:
    """Each curve of `[count, n, 2]` turned about the origin by an angle of its own."""
    turns = torch.exp(2j * torch.pi * torch.rand(len(curves), 1))
    return torch.view_as_real(torch.view_as_complex(curves.contiguous()) * turns)
