"""Slow, plain float64 definitions that share no code with the package."""

import itertools
import math

import torch

from benchmarks.textbook import cost_table as cost_table
from benchmarks.textbook import paths as paths
from benchmarks.textbook import relative_error as relative_error
from benchmarks.textbook import sakoe_chiba_mask as sakoe_chiba_mask
from benchmarks.textbook import value_and_alignment as value_and_alignment
from benchmarks.textbook import value_and_gradients as value_and_gradients


def path_totals(cost, penalty=0.0, subsequence=False, steps=None):
    """The total of every path that is allowed, and the `[paths, n, m]` cells that each visits."""
    penalties, weights = (steps.penalties, steps.weights) if steps else ([0] * 3, [1] * 3)
    totals, visits = [], []
    for path in paths(*cost.shape, subsequence):
        taken = [(b[0] == a[0]) * 2 + (b[1] == a[1]) for a, b in itertools.pairwise(path)]
        if all(penalties[s] < math.inf for s in taken):
            rows, columns = torch.tensor(path).T
            each = torch.tensor([1.0] + [weights[s] for s in taken], dtype=cost.dtype)
            fixed = sum(penalties[s] for s in taken) + penalty * sum(s > 0 for s in taken)
            totals.append(each @ cost[rows, columns] + fixed)
            visits.append(torch.zeros_like(cost).index_put((rows, columns), cost.new_ones(())))
    return torch.stack(totals), torch.stack(visits)


def enumerated(cost, gamma, penalty=0.0, subsequence=False, steps=None):
    """The value as a soft minimum over every path; differentiable to any order."""
    totals, _ = path_totals(cost, penalty, subsequence, steps)
    return totals.min() if gamma == 0 else -gamma * torch.logsumexp(-totals / gamma, 0)


def enumerated_alignment(cost, gamma, **options):
    """The probability of visiting each cell; differentiable to any order."""
    totals, visits = path_totals(cost, **options)
    if gamma == 0:
        return visits[totals.argmin()]
    return torch.einsum("k,knm->nm", torch.softmax(-totals / gamma, 0), visits)
