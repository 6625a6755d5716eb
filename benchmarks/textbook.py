"""Every path, and the textbook recursion in float64. They share no code with the package."""

import math
from collections.abc import Iterator
from typing import Any

import numba
import numpy as np
import torch
from torch import Tensor

Path = list[tuple[int, int]]


def cost_table(x: Tensor, y: Tensor, cost: str = "sqeuclidean") -> Tensor:
    x, y = x.double()[..., :, None, :], y.double()[..., None, :, :]
    if cost == "cosine":
        return 1 - torch.cosine_similarity(x, y, dim=-1)
    if cost == "sqeuclidean":
        return (x - y).square().sum(-1)
    return torch.linalg.vector_norm(x - y, {"euclidean": 2, "l1": 1}[cost], dim=-1)


def sakoe_chiba_mask(n: int, m: int, radius: int) -> Tensor:
    if n > m:
        return sakoe_chiba_mask(m, n, radius).T
    short, long = torch.arange(n)[:, None], torch.arange(m)
    return 2 * (long * (n - 1) - short * (m - 1)).abs() <= max(2 * radius * (n - 1), m - 1)


def paths(n: int, m: int, subsequence: bool = False) -> Iterator[Path]:
    """Every warping path, as a list of cells."""

    def extend(path: Path) -> Iterator[Path]:
        i, j = path[-1]
        if i == n - 1 and (subsequence or j == m - 1):
            yield path
        for cell in [(i + 1, j + 1), (i + 1, j), (i, j + 1)]:
            if cell[0] < n and cell[1] < m:
                yield from extend([*path, cell])

    for start in range(m if subsequence else 1):
        yield from extend([(0, start)])


@numba.njit(cache=True)
def _softmin(options: np.ndarray, gamma: float, shares: np.ndarray) -> float:
    best = options.argmin()
    least = options[best]
    shares[:] = 0
    if least == math.inf:
        return least
    if gamma == 0:
        shares[best] = 1
        return least
    total = 0.0
    for k in range(len(options)):
        shares[k] = math.exp((least - options[k]) / gamma)
        total += shares[k]
    for k in range(len(options)):
        shares[k] /= total
    return least - gamma * math.log(total)


@numba.njit(cache=True)
def _recursion(cost: np.ndarray, gamma: float, penalty: float, subsequence: bool) -> Any:
    n, m = cost.shape
    total, shares = np.full((n + 1, m + 1), math.inf), np.zeros((n, m, 3))
    options, mass = np.empty(3), np.zeros((n + 1, m + 1))
    for i in range(n):
        for j in range(m):
            options[0] = 0 if i == 0 and (j == 0 or subsequence) else total[i, j]
            options[1] = total[i, j + 1] + penalty
            options[2] = total[i + 1, j] + penalty
            total[i + 1, j + 1] = cost[i, j] + _softmin(options, gamma, shares[i, j])
    first_end = 1 if subsequence else m
    value = _softmin(total[n, first_end:], gamma, mass[n, first_end:])
    for i in range(n - 1, -1, -1):
        for j in range(m - 1, -1, -1):
            mass[i, j] += mass[i + 1, j + 1] * shares[i, j, 0]
            mass[i, j + 1] += mass[i + 1, j + 1] * shares[i, j, 1]
            mass[i + 1, j] += mass[i + 1, j + 1] * shares[i, j, 2]
    return value, mass[1:, 1:]


def value_and_alignment(
    cost: Tensor,
    gamma: float = 1.0,
    warp_penalty: float = 0.0,
    band: int | Tensor | None = None,
    subsequence: bool = False,
) -> tuple[Tensor, Tensor]:
    """The textbook recursion on one `[n, m]` matrix; `band` is a radius or a mask."""
    cost = cost.detach().cpu().double()
    if band is not None:
        kept = sakoe_chiba_mask(len(cost), cost.shape[1], band) if isinstance(band, int) else band
        cost = cost.where(kept, math.inf)
    value, mass = _recursion(
        cost.contiguous().numpy(), float(gamma), float(warp_penalty), subsequence
    )
    return torch.tensor(value, dtype=torch.float64), torch.from_numpy(mass)


def value_and_gradients(
    x: Tensor, y: Tensor, cost: str = "sqeuclidean", **options: Any
) -> tuple[Tensor, ...]:
    """`(value, grad_x, grad_y)` of one pair."""
    x, y = (series.detach().cpu().double().requires_grad_() for series in (x, y))
    table = cost_table(x, y, cost)
    value, mass = value_and_alignment(table, **options)
    return value, *torch.autograd.grad(table, (x, y), mass)


def relative_error(actual: Tensor, expected: Tensor) -> float:
    error = (actual.detach().cpu().double() - expected).norm()
    return float(error / expected.norm().clamp_min(1e-300))
