"""An environment, and one demonstration of observations in it."""

from pathlib import Path
from typing import Any, Literal

import torch
from torch import Tensor

from experiments.base import Data
from experiments.imitation.data import ADDED_FEATURES, read_trajectory
from experiments.imitation.paths import at_uneven_pace
from experiments.simulator.episodes import Controller, Simulator, random_seeds
from experiments.simulator.experts import SCRIPTED, trained
from experiments.simulator.policy import Policy
from softdtw.core.checks import check_count
from softdtw.rewards import standardized

RECORDED_STEPS = 200  # of an expert's episode, at most
SPARE_TIME = 1.2  # without it, stopping just short of a goal costs as little as reaching it
HELD_STEPS = 20
TAKES = 8  # episodes, from which the demonstration is chosen


class Task(Data):
    """A Gymnasium environment with a user's demonstration, or else with an expert's.

    Args:
        env: the id of any environment with continuous actions; `module:id` imports it first.
        path: `[time, features]` observations, in any file that `softdtw.files` reads.
        index: which series, from 0, if the file has several.
        horizon: the steps of a training episode. By default a fifth more than the demonstration's.
        start: the seed of the `reset` at which the demonstration began. An expert's is known.
        view: an expert's observations are shown as they are, or mixed by a random affine map into
            three more dimensions.
        unevenness: of the pace at which they are shown: from 0, steady, to 1, with full stops.
        reading: options of `softdtw.files.read`, for a file that can be read in several ways.

    Attributes:
        shown: the demonstration, `[time, features]`.
        expert: a controller to compare with, if there is one.
    """

    def __init__(
        self,
        env: str = "Pendulum-v1",
        path: str | None = None,
        index: int | None = None,
        horizon: int | None = None,
        start: int | None = None,
        view: Literal["same", "embedded"] = "same",
        unevenness: float = 0.9,
        reading: dict[str, Any] | None = None,
    ) -> None:
        super().__init__()
        check_count(3 if horizon is None else horizon, "horizon", 3)
        check_count(start or 0, "start", 0)
        if not 0 <= unevenness <= 1:
            raise ValueError(f"unevenness must be from 0 to 1, got {unevenness}")
        self.simulator = Simulator(env)
        self.start, self.expert = start, SCRIPTED.get(env)

        steps = min(horizon or RECORDED_STEPS, self.simulator.time_limit)
        wandering = self.simulator.run(self.wanderer(), random_seeds(TAKES), steps)
        self.centre = torch.stack([each[0] for each in wandering.observations]).mean(0)
        scale = torch.cat(wandering.observations).std(0)
        self.scale = scale.where(scale > 0, 1)
        if path:
            self.shown = read_trajectory(Path(path), index, reading)
        else:
            self.expert = self.expert or trained(self.simulator, self.new_policy(), steps)
            self.start, recorded = self.record(self.expert, steps)
            self.shown = at_uneven_pace(recorded, len(recorded), unevenness)
            self.shown = embedded(self.shown) if view == "embedded" else self.shown
        was_cut_off = not path and len(self.shown) > steps
        usual = round((len(self.shown) - 1) * (1 if was_cut_off else SPARE_TIME))
        self.horizon = min(horizon or usual, self.simulator.time_limit)

    def wanderer(self) -> Controller:
        """Random actions that are each held for a while, and so get farther than noise does."""
        held: list[Tensor] = []

        def act(observations: Tensor) -> Tensor:
            if not held:
                held.extend([self.simulator.random_controller(observations)] * HELD_STEPS)
            return held.pop()

        return act

    def new_policy(self, degree: int | None = None) -> Policy:
        """One whose inputs are centred on the starts, and scaled by what random actions do."""
        return Policy(self.centre, self.scale, self.simulator.low, self.simulator.high, degree)

    def record(self, expert: Controller, steps: int) -> tuple[int, Tensor]:
        """The start and the observations of the episode that moves farthest, and so shows most."""
        starts = random_seeds(TAKES) if self.start is None else [self.start]
        takes = zip(starts, self.simulator.run(expert, starts, steps).observations, strict=True)
        return max(takes, key=lambda take: (take[1] / self.scale).diff(dim=0).norm(dim=1).sum())

    def batch(self) -> Tensor:
        """The seed of one generation's candidates."""
        return torch.tensor(random_seeds(1)[0])


def embedded(observations: Tensor) -> Tensor:
    """As other sensors might report them: each a mix of all features, with an offset."""
    features = observations.shape[1]
    mix = torch.randn(features, features + ADDED_FEATURES)
    return standardized(observations, observations) @ mix + torch.randn(mix.shape[1])
