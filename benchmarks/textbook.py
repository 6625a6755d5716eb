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


def paths(n: int, m: int, subsequence: bool | str = False) -> Iterator[Path]:
    """Every warping path, as a list of cells."""

    def extend(path: Path) -> Iterator[Path]:
        i, j = path[-1]
        if i == n - 1 and (subsequence in (True, "prefix") or j == m - 1):
            yield path
        for cell in [(i + 1, j + 1), (i + 1, j), (i, j + 1)]:
            if cell[0] < n and cell[1] < m:
                yield from extend([*path, cell])

    for start in range(m if subsequence in (True, "suffix") else 1):
        yield from extend([(0, start)])


@numba.njit(cache=True)
def _softmin(options: np.ndarray, gamma: float, probabilities: np.ndarray) -> float:
    best = options.argmin()
    least = options[best]
    probabilities[:] = 0
    if least == math.inf:
        return least
    if gamma == 0:
        probabilities[best] = 1
        return least
    total = 0.0
    for k in range(len(options)):
        probabilities[k] = math.exp((least - options[k]) / gamma)
        total += probabilities[k]
    for k in range(len(options)):
        probabilities[k] /= total
    return least - gamma * math.log(total)


@numba.njit(cache=True)
def _recursion(
    cost: np.ndarray, gamma: float, steps: np.ndarray, open_start: bool, open_end: bool
) -> Any:
    """The value and its gradient in the cost. `steps` holds three penalties and three weights."""
    n, m = cost.shape
    total, probability = np.full((n + 1, m + 1), math.inf), np.zeros((n, m, 3))
    options, visits, gradient = np.empty(3), np.zeros((n + 1, m + 1)), np.zeros((n, m))
    for i in range(n):
        for j in range(m):
            if cost[i, j] < math.inf:
                for s, before in enumerate((total[i, j], total[i, j + 1], total[i + 1, j])):
                    options[s] = before + steps[0, s] + steps[1, s] * cost[i, j]
                if i == 0 and (j == 0 or open_start):
                    options[0] = cost[i, j]
                total[i + 1, j + 1] = _softmin(options, gamma, probability[i, j])
    first_end = 1 if open_end else m
    value = _softmin(total[n, first_end:], gamma, visits[n, first_end:])
    for i in range(n - 1, -1, -1):
        for j in range(m - 1, -1, -1):
            for s in range(3):
                flow = visits[i + 1, j + 1] * probability[i, j, s]
                visits[i + (s == 2), j + (s == 1)] += flow
                gradient[i, j] += flow * (1.0 if i == s == 0 else steps[1, s])
    return value, gradient


def value_and_alignment(
    cost: Tensor,
    gamma: float = 1.0,
    warp_penalty: float = 0.0,
    band: int | Tensor | None = None,
    subsequence: bool | str = False,
    steps: Any = None,
) -> tuple[Tensor, Tensor]:
    """The value of one `[n, m]` matrix, and its gradient, which without weights is the alignment.

    `band` is a radius or a mask, and `steps` has `penalties` and `weights`.
    """
    cost = cost.detach().cpu().double()
    if band is not None:
        kept = sakoe_chiba_mask(len(cost), cost.shape[1], band) if isinstance(band, int) else band
        cost = cost.where(kept, math.inf)
    rule = np.array([steps.penalties, steps.weights] if steps else [[0] * 3, [1] * 3], float)
    rule[0, 1:] += float(warp_penalty)
    ends = subsequence in (True, "suffix"), subsequence in (True, "prefix")
    value, gradient = _recursion(cost.contiguous().numpy(), float(gamma), rule, *ends)
    return torch.tensor(value, dtype=torch.float64), torch.from_numpy(gradient)


def value_and_gradients(
    x: Tensor, y: Tensor, cost: str = "sqeuclidean", **options: Any
) -> tuple[Tensor, ...]:
    """`(value, grad_x, grad_y)` of one pair."""
    x, y = (series.detach().cpu().double().requires_grad_() for series in (x, y))
    table = cost_table(x, y, cost)
    value, by_cost = value_and_alignment(table, **options)
    return value, *torch.autograd.grad(table, (x, y), by_cost)


def relative_error(actual: Tensor, expected: Tensor) -> float:
    error = (actual.detach().cpu().double() - expected).norm()
    return float(error / expected.norm().clamp_min(1e-300))
