"""Slow, plain float64 definitions that share no code with the package."""

import torch

from benchmarks.textbook import cost_table as cost_table
from benchmarks.textbook import paths as paths
from benchmarks.textbook import relative_error as relative_error
from benchmarks.textbook import sakoe_chiba_mask as sakoe_chiba_mask
from benchmarks.textbook import value_and_alignment as value_and_alignment
from benchmarks.textbook import value_and_gradients as value_and_gradients


def enumerated(cost, gamma, penalty=0.0, subsequence=False):
    """The value as a soft minimum over every path; differentiable to any order."""
    totals = []
    for path in paths(*cost.shape, subsequence):
        rows, columns = torch.tensor(path).T
        warps = (rows.diff() != columns.diff()).sum().double()
        totals.append(cost[rows, columns].sum() + penalty * warps)
    totals = torch.stack(totals)
    return totals.min() if gamma == 0 else -gamma * torch.logsumexp(-totals / gamma, 0)
