"""How well whole episodes follow the demonstration: by alignment, or by two baselines.

Each function gives `[episodes]`, higher for better. All remove the units in the same way. The
baselines treat an episode that ends early as staying where it ended.
"""

from typing import Any

import torch
from torch import Tensor

import softdtw
from experiments.imitation.paths import thinned
from softdtw.core.inputs import Batch
from softdtw.rewards import standardized, whitened

GROMOV_WASSERSTEIN_STEPS = 32  # its solver is cubic in them, and is called many times a pair


def by_alignment(
    episodes: list[Tensor], demonstration: Tensor, other_space: bool, **options: Any
) -> Tensor:
    metric = softdtw.gromov_dtw if other_space else softdtw.soft_dtw
    return softdtw.alignment_rewards(episodes, demonstration, metric, **options).sum(1)


def step_by_step(episodes: list[Tensor], demonstration: Tensor, other_space: bool) -> Tensor:
    """Each step against the same moment of the demonstration, with no warping."""
    episodes = [held(each, len(demonstration)) for each in episodes]
    return by_alignment(episodes, demonstration, other_space, band=0)


def by_transport(episodes: list[Tensor], demonstration: Tensor, other_space: bool) -> Tensor:
    """The Wasserstein or Gromov-Wasserstein distance between the steps, whatever their order."""
    import ot  # it is slow to import, and only this baseline needs it

    rank = min(episodes[0].shape[1], demonstration.shape[1])

    def squared_distances(series: Tensor) -> Tensor:
        points = thinned(whitened(Batch(series, None), rank).values, GROMOV_WASSERSTEIN_STEPS)
        return torch.cdist(points.double(), points.double()).square()

    episodes = [held(each, len(demonstration)) for each in episodes]
    if other_space:
        target = squared_distances(demonstration).numpy()
        costs = [ot.gromov_wasserstein2(squared_distances(x).numpy(), target) for x in episodes]
    else:
        y = standardized(demonstration, demonstration).double()
        tables = (torch.cdist(standardized(x, demonstration).double(), y) for x in episodes)
        costs = [ot.emd2([], [], each.numpy()) for each in tables]
    return -len(demonstration) * torch.tensor(costs).float()


def held(episode: Tensor, length: int) -> Tensor:
    """With its last step repeated until it has at least `length`."""
    return episode[torch.arange(max(length, len(episode))).clamp(max=len(episode) - 1)]


SCORES = {"alignment": by_alignment, "step_by_step": step_by_step, "transport": by_transport}
