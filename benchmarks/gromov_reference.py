"""Gromov-DTW from its definition, and curves with known answers."""

import math
from functools import cache, partial
from typing import Any

import torch
from torch import Tensor

from benchmarks import textbook


def walks(*shape: int, **options: Any) -> Tensor:
    return torch.randn(*shape, **options).cumsum(-2)


def gaps(x: Tensor, y: Tensor, distance: str = "sqeuclidean", rescale: bool = True) -> Tensor:
    """`[..., n m, n m]`: `(C[i, k] - D[j, l])²` for cells (i, j) and (k, l)."""
    own, other = (textbook.cost_table(each, each, distance) for each in (x, y))
    if rescale:
        own, other = (m / m.amax((-2, -1), keepdim=True).clamp_min(1e-300) for m in (own, other))
    table = own[..., :, None, :, None] - other[..., None, :, None, :]
    return table.square().flatten(-4, -3).flatten(-2)


def distortion(alignment: Tensor, x: Tensor, y: Tensor, **options: Any) -> Tensor:
    cells = alignment.double().flatten(-2)
    return torch.einsum("...a,...ab,...b->...", cells, gaps(x, y, **options), cells)


@cache
def every_path(n: int, m: int) -> Tensor:
    paths = list(textbook.paths(n, m))
    tables = torch.zeros(len(paths), n, m, dtype=torch.float64)
    for table, path in zip(tables, paths, strict=True):
        table[tuple(torch.tensor(path).T)] = 1
    return tables.flatten(1)


def optimum(x: Tensor, y: Tensor, **options: Any) -> Tensor:
    paths = every_path(len(x), len(y))
    return ((paths @ gaps(x, y, **options)) * paths).sum(1).min()


def loops(count: int, steps: int) -> Tensor:
    """Wobbly closed curves of one to three turns."""
    time, draw = torch.linspace(0, 2 * math.pi, steps)[:, None], partial(torch.rand, count, 1, 1)
    angle = time * torch.randint(1, 4, (count, 1, 1))
    radius = 1 + 0.3 * draw() * torch.sin(time * torch.randint(1, 5, (count, 1, 1)) + 6 * draw())
    return radius * torch.cat([(1 + draw()) * angle.cos(), angle.sin()], -1)


def disguised(x: Tensor, features: int) -> Tensor:
    """Time-warped, then rotated or reflected into `features` dimensions, rescaled and shifted."""
    count, n, own = x.shape
    repeats = (torch.rand(count, n // 2) ** (1 + 3 * torch.rand(count, 1)) * n).long()
    steps = torch.cat([torch.arange(n).expand(count, -1), repeats], 1).sort().values
    turn = torch.linalg.qr(torch.randn(count, features, features))[0][:, :own]
    moved = x.take_along_dim(steps[..., None], 1) @ turn
    return moved * (0.1 + 5 * torch.rand(count, 1, 1)) + torch.randn(count, 1, features)
