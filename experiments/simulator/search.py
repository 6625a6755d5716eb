"""CMA-ES from the `cmaes` library, as a torch optimiser that Lightning can step and save."""

from collections.abc import Callable
from functools import partial
from typing import Any

import cmaes
import numpy as np
import torch
from torch import Tensor

from experiments.simulator.episodes import Episodes, Simulator
from experiments.simulator.policy import Policy

MOST_WITH_FULL_COVARIANCE = 300  # weights
REACH = 6  # spreads. Once its actions are saturated, a policy's weights would drift without end.


class Evolution(torch.optim.Optimizer):
    """Searches one tensor of weights, which is kept at the mean of the search.

    `populations` says at which generations a new search begins, and with how many candidates. The
    state is every generation's candidates and scores. That is plain data, and telling it again to
    the library restores the search exactly.
    """

    def __init__(self, weights: Tensor, populations: dict[int, int], spread: float) -> None:
        super().__init__([weights], {})
        self.weights, self.populations, self.spread = weights, populations, spread
        self.generations: list[tuple[Tensor, Tensor]] = []
        self.begin(populations[0])

    def begin(self, population: int) -> None:
        count = self.weights.numel()
        kind = cmaes.CMA if count <= MOST_WITH_FULL_COVARIANCE else cmaes.SepCMA
        bounds = np.tile([-REACH * self.spread, REACH * self.spread], (count, 1))
        self.search = kind(
            np.zeros(count), self.spread, bounds, n_max_resampling=1, population_size=population
        )

    def ask(self, seed: int) -> Tensor:
        """`[population, *weights.shape]`: the next generation."""
        self.search.reseed_rng(seed)
        candidates = np.array([self.search.ask() for _ in range(self.search.population_size)])
        return torch.from_numpy(candidates).float().view(-1, *self.weights.shape)

    @torch.no_grad()
    def step(  # type: ignore[override]
        self, closure: Callable[[], Any] | None = None, *, candidates: Tensor, scores: Tensor
    ) -> None:
        """Move towards the candidates with the higher `[population]` scores."""
        if closure:
            closure()
        self.generations.append((candidates.cpu(), scores.cpu()))
        costs = -scores.nan_to_num(-torch.inf)  # a simulation that blew up comes last
        points = candidates.flatten(1).double().numpy(force=True)
        self.search.tell(list(zip(points, costs.tolist(), strict=True)))
        self.weights.copy_(torch.from_numpy(self.search.mean).float().view_as(self.weights))
        if population := self.populations.get(len(self.generations)):
            self.begin(population)

    def state_dict(self) -> dict[str, Any]:
        return {"generations": self.generations}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        for candidates, scores in state_dict["generations"]:
            self.step(candidates=candidates, scores=scores)


def try_candidates(
    simulator: Simulator, policy: Policy, candidates: Tensor, starts: list[int], steps: int
) -> Episodes:
    """Every candidate's episodes in turn. All get the same starts, so that none wins by luck."""
    weights = candidates.to(policy.weights).repeat_interleave(len(starts), 0)
    return simulator.run(partial(policy, weights=weights), starts * len(candidates), steps)
