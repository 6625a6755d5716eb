"""The published Gromov-DTW iteration, written plainly: one pair, one start, dense products."""

import math

import numba
import numpy as np
import torch
from torch import Tensor


@numba.njit(cache=True)
def _soft_alignment(cost: np.ndarray, gamma: float) -> np.ndarray:
    """Algorithms 1 and 2 of Cuturi and Blondel (2017)."""
    n, m = cost.shape
    total = np.full((n + 2, m + 2), math.inf)
    total[0, 0] = 0
    for i in range(1, n + 1):
        for j in range(1, m + 1):
            a, b, c = total[i - 1, j - 1], total[i - 1, j], total[i, j - 1]
            least = min(a, b, c)
            weight = (
                math.exp((least - a) / gamma)
                + math.exp((least - b) / gamma)
                + math.exp((least - c) / gamma)
            )
            total[i, j] = cost[i - 1, j - 1] + least - gamma * math.log(weight)
    padded, alignment = np.zeros((n + 2, m + 2)), np.zeros((n + 2, m + 2))
    padded[1:-1, 1:-1] = cost
    total[-1], total[:, -1] = -math.inf, -math.inf
    total[-1, -1], alignment[-1, -1] = total[n, m], 1
    for i in range(n, 0, -1):
        for j in range(m, 0, -1):
            for k, h in ((i + 1, j), (i, j + 1), (i + 1, j + 1)):
                alignment[i, j] += alignment[k, h] * math.exp(
                    (total[k, h] - total[i, j] - padded[k, h]) / gamma
                )
    return alignment[1:-1, 1:-1].copy()


@numba.njit(cache=True)
def _hard_alignment(cost: np.ndarray) -> np.ndarray:
    n, m = cost.shape
    total = np.full((n + 1, m + 1), math.inf)
    total[0, 0] = 0
    for i in range(n):
        for j in range(m):
            total[i + 1, j + 1] = cost[i, j] + min(total[i, j], total[i, j + 1], total[i + 1, j])
    path, i, j = np.zeros((n, m)), n, m
    while i > 0 and j > 0:
        path[i - 1, j - 1] = 1
        a, b, c = total[i - 1, j - 1], total[i - 1, j], total[i, j - 1]
        i, j = (i - 1, j - 1) if a <= min(b, c) else (i - 1, j) if b <= c else (i, j - 1)
    return path


def _costs(own: Tensor, other: Tensor, plan: Tensor) -> Tensor:
    squares = (own.square() @ plan.sum(1))[:, None] + other.square() @ plan.sum(0)
    return squares - 2 * own @ plan @ other


def plain_gromov_dtw(x: Tensor, y: Tensor, gamma: float, steps: int = 10) -> Tensor:
    """The distortion of the last iterate, from the diagonal; `gamma` is that of `gromov_dtw`."""
    own, other = (torch.cdist(each, each).square() for each in (x, y))
    own, other = own / own.max(), other / other.max()
    plan = torch.eye(len(x), len(y))
    with torch.no_grad():
        for _ in range(steps):
            cost = _costs(own, other, plan).double().numpy()
            found = _soft_alignment(cost, gamma / 2) if gamma else _hard_alignment(cost)
            plan = torch.from_numpy(found).to(x.dtype)
    return (_costs(own, other, plan) * plan).sum()
