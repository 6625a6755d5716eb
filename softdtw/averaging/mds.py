"""Multidimensional scaling: from distance matrices back to points."""

import torch
from torch import Tensor
from torch.nn.functional import pad


def embedded(distances: Tensor, dim: int, squared: bool | None = True) -> Tensor:
    """`[k, length, dim]` by classical MDS. If `squared` is None, the reading that fits better."""
    if squared is None:
        as_squares, as_lengths = embedded(distances, dim), embedded(distances, dim, False)
        errors = [
            (torch.cdist(points, points) ** power - distances).square().sum((-2, -1), keepdim=True)
            for points, power in ((as_squares, 2), (as_lengths, 1))
        ]
        return as_squares.where(errors[0] < errors[1], as_lengths)
    gram = -0.5 * (distances if squared else distances.square())
    gram = gram - gram.mean(-1, keepdim=True)
    spreads, axes = torch.linalg.eigh(gram - gram.mean(-2, keepdim=True))
    points = (axes[..., -dim:] * spreads[:, None, -dim:].clamp_min(0).sqrt()).flip(-1)
    # An axis has no sign of its own: this one makes the result the same on every device.
    return pad(points * (1 - 2 * (points[:, :1] > 0)), (0, dim - points.shape[-1]))
