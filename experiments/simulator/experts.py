"""Who gives the demonstration when there is no file: a scripted controller, or a trained one."""

import torch
from torch import Tensor
from tqdm import trange

from experiments.simulator.episodes import Controller, Simulator, random_seeds
from experiments.simulator.policy import Policy
from experiments.simulator.search import Evolution, try_candidates

GENERATIONS, POPULATION = 50, 32


def pendulum(observations: Tensor) -> Tensor:
    """Pump energy until there is enough to reach the top, and balance there."""
    cos, sin, speed = observations.unbind(1)
    lacking = 15 * (1 - cos) - speed.square() / 2
    pump, balance = lacking.where(speed >= 0, -lacking), -5 * sin.atan2(cos) - speed
    return 2 * balance.where(cos > 0.85, pump).clamp(-1, 1)[:, None]


def mountain_car(observations: Tensor) -> Tensor:
    """Push in the direction of travel."""
    return torch.where(observations[:, 1:] > 0, 1.0, -1.0)


def swimmer(observations: Tensor) -> Tensor:
    """A linear law in the three angles, found by search on the true reward and rounded."""
    return (observations[:, :3] @ torch.tensor([[5.0, 0], [3, 3], [-8, -8]])).tanh()


def inverted_pendulum(observations: Tensor) -> Tensor:
    """Proportional and derivative control of the cart's place and the pole's angle."""
    return (observations @ torch.tensor([[0.2], [4.0], [0.4], [0.7]])).clamp(-3, 3)


SCRIPTED: dict[str, Controller] = {
    "Pendulum-v1": pendulum,
    "MountainCarContinuous-v0": mountain_car,
    "InvertedPendulum-v5": inverted_pendulum,
    "Swimmer-v5": swimmer,
}


def trained(simulator: Simulator, policy: Policy, steps: int) -> Controller:
    """`policy`, after a search on the environment's own reward over episodes of `steps`."""
    search = Evolution(policy.weights, {0: POPULATION}, spread=2.0)
    for _ in trange(GENERATIONS, desc="Training an expert", leave=False, disable=None):
        candidates = search.ask(*random_seeds(1))
        episodes = try_candidates(simulator, policy, candidates, random_seeds(1), steps)
        search.step(candidates=candidates, scores=episodes.returns)
    return policy
