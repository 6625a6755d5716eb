"""The γ of an average, chosen from the series themselves."""

import math

import torch

from softdtw.core.costs import Cost, cost_table
from softdtw.core.inputs import Batch
from softdtw.functional import dtw

_PAIRS, _STEPS = 32, 128


def gamma_for(members: Batch, cost: Cost) -> float:
    """The geometric mean of two costs, and so in the units of the cost.

    One is that of a step on the best path between two members: any less would average the noise in.
    The other is half of that between any two steps, which for the squared cost is the variance:
    any more would blur the shape.
    """
    count, device = len(members.values), members.values.device
    chosen = torch.linspace(0, count - 1, min(count, _PAIRS), device=device).long()
    first, second = members.select(chosen), members.select(chosen.roll(len(chosen) // 2))
    aligned = (2 * dtw(first, second, cost=cost) / (first.counts() + second.counts())).mean()
    steps = first.values[first.mask()]
    steps = steps[torch.linspace(0, len(steps) - 1, min(len(steps), _STEPS), device=device).long()]
    unaligned = cost_table(Batch(steps, None), Batch(steps, None), cost).mean() / 2
    gamma = math.sqrt(abs(float(aligned))) * math.sqrt(abs(float(unaligned)))
    if not math.isfinite(gamma):
        raise ValueError("the cost between the series is not finite; rescale them")
    return gamma
