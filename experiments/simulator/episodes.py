"""Many episodes of one Gymnasium environment, side by side."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import gymnasium
import numpy as np
import torch
from gymnasium.spaces import Box, flatdim
from torch import Tensor

Controller = Callable[[Tensor], Tensor]
"""From `[episodes, features]` observations to `[episodes, actions]`."""

DEFAULT_TIME_LIMIT = 1000  # steps, for an environment that has none


class Episodes(NamedTuple):
    observations: list[Tensor]
    """`[time, features]` for each episode, from its reset to its last step."""
    returns: Tensor
    """`[episodes]`: the sums of the environment's own rewards."""


class Simulator:
    """Copies of an environment, with flat observations and flat continuous actions.

    Gymnasium's vector environments restart an episode that ends. Here it costs no more steps.
    """

    def __init__(self, name: str) -> None:
        self.name = name
        self.copies = [self.make()]
        actions, spec = self.copies[0].action_space, self.copies[0].spec
        if not isinstance(actions, Box) or actions.dtype.kind != "f":  # type: ignore[union-attr]
            raise ValueError(f"{name} has the actions {actions}, but continuous ones are needed")
        self.actions, self.features = actions, flatdim(self.copies[0].observation_space)
        self.low = torch.tensor(actions.low).flatten().float()
        self.high = torch.tensor(actions.high).flatten().float()
        self.time_limit = (spec and spec.max_episode_steps) or DEFAULT_TIME_LIMIT

    def make(self) -> gymnasium.Env:
        try:
            env = gymnasium.make(self.name, disable_env_checker=True)
        except (gymnasium.error.Error, ImportError) as error:
            raise ValueError(f"cannot make {self.name}: {error}") from error
        space = env.observation_space
        is_flat = isinstance(space, Box) and len(space.shape) == 1
        return env if is_flat else gymnasium.wrappers.FlattenObservation(env)

    def run(self, controller: Controller, starts: Sequence[int], steps: int = 0) -> Episodes:
        """An episode from each reset seed in `starts`, of `steps` at most or else in full."""
        steps = steps or self.time_limit
        self.copies += [self.make() for _ in range(len(starts) - len(self.copies))]
        observations = np.zeros((steps + 1, len(starts), self.features), np.float32)
        observations[0] = [self.copies[k].reset(seed=seed)[0] for k, seed in enumerate(starts)]
        returns, lengths = [0.0] * len(starts), {}
        for step in range(1, steps + 1):
            actions = controller(torch.from_numpy(observations[step - 1])).numpy(force=True)
            actions = actions.astype(self.actions.dtype).reshape(-1, *self.actions.shape)
            for k, action in enumerate(actions):
                if k not in lengths:
                    observations[step, k], reward, *ended, _ = self.copies[k].step(action)
                    returns[k] += float(reward)
                    if any(ended):
                        lengths[k] = step + 1
            if len(lengths) == len(starts):
                break
        padded = torch.from_numpy(observations).unbind(1)
        series = [each[: lengths.get(k)] for k, each in enumerate(padded)]
        return Episodes(series, torch.tensor(returns))

    def random_controller(self, observations: Tensor) -> Tensor:
        """Uniform within the actions' bounds, and normal where there are none."""
        shape, span = (len(observations), len(self.low)), self.high - self.low
        normal = torch.randn(shape).clamp(self.low, self.high)
        return (self.low + span * torch.rand(shape)).where(span.isfinite(), normal)


def random_seeds(count: int) -> list[int]:
    """Seeds from torch's global generator."""
    return torch.randint(2**31, (count,)).tolist()
