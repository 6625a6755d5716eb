"""A policy trained by gradient descent through its own rollouts."""

from typing import Any, Literal

import torch
from lightning.pytorch.utilities.types import OptimizerLRScheduler
from matplotlib.figure import Figure
from torch import Tensor, nn

import softdtw
from experiments.base import Experiment
from experiments.imitation.data import Demonstration
from experiments.imitation.picture import Scene
from experiments.imitation.score import path_error
from experiments.imitation.vehicles import VEHICLES
from experiments.records import replacing

CLOCK_FEATURES = 8
FIRST_SHARE = 0.2  # of the demonstration, when the curriculum begins


class Imitator(Experiment):
    """A network that chooses each action from the vehicle's state and the time.

    Args:
        vehicle: what the policy drives.
        loss: Gromov-DTW works in any view; the others need the demonstration in the plane.
        steps: the positions in a rollout.
        gamma: the temperature of the loss.
        curriculum: the share of training over which the lesson grows from the beginning of the
            demonstration to all of it. With 0, soft-DTW settles on a wrong path.
        width: of the hidden layer.
        learning_rate: Adam's.
    """

    def __init__(
        self,
        vehicle: Literal["point_mass", "car"] = "point_mass",
        loss: Literal["soft_dtw", "gromov_dtw", "mse"] = "soft_dtw",
        steps: int = 48,
        gamma: float = 0.01,
        curriculum: float = 0.5,
        width: int = 64,
        learning_rate: float = 0.005,
    ) -> None:
        super().__init__()
        if steps < 3 or not 0 <= curriculum <= 1:
            raise ValueError(f"need steps ≥ 3 and 0 ≤ curriculum ≤ 1, got {steps}, {curriculum}")
        self.vehicle, self.loss, self.steps, self.gamma = VEHICLES[vehicle], loss, steps, gamma
        self.curriculum, self.learning_rate = curriculum, learning_rate
        first = nn.Linear(len(self.vehicle.at_rest) + CLOCK_FEATURES, width)
        last = nn.Linear(width, 2)
        with torch.no_grad():
            first.weight[:, :-CLOCK_FEATURES] *= 3  # the state matters more than the clock
            last.weight *= 0.1  # at first the vehicle goes nearly straight ahead
            last.bias.copy_(torch.tensor([0.5, 0.0]))
        self.policy = nn.Sequential(first, nn.Tanh(), last)

    def build(self, data: Demonstration) -> None:
        if data.view != "plane" and self.loss != "gromov_dtw":
            raise ValueError(f"the {data.view} view needs --model.loss gromov_dtw, not {self.loss}")

    def rollout(self, steps: int) -> Tensor:
        """`[steps, 2]`: the first positions of a drive."""
        times = torch.linspace(0, torch.pi, self.steps, device=self.device)
        clocks = times.outer(torch.arange(1, CLOCK_FEATURES + 1, device=self.device)).cos()
        states = [torch.tensor(self.vehicle.at_rest, device=self.device)]
        for clock in clocks[: steps - 1]:
            action = self.policy(torch.cat([states[-1], clock]))
            states.append(self.vehicle.step(states[-1], action, 1 / self.steps))
        return torch.stack(states)[:, :2]

    def training_step(self, batch: tuple[Tensor, Tensor]) -> Tensor:
        shown, distances = batch
        growing = self.curriculum * self.trainer.max_steps
        share = (
            min(1, FIRST_SHARE + (1 - FIRST_SHARE) * self.global_step / growing) if growing else 1
        )
        self.log("share", float(share))
        path = self.rollout(max(3, round(share * self.steps)))
        if self.loss == "mse":  # step k of the rollout against the same moment of the demonstration
            moments = nn.functional.interpolate(
                shown.T[None], self.steps, mode="linear", align_corners=True
            )
            return nn.functional.mse_loss(path, moments[0].T[: len(path)])

        covered = distances.diagonal(1).cumsum(0)
        count = min(len(shown), 2 + int((covered <= share * covered[-1]).sum()))
        # Both losses are sums; dividing keeps them comparable as the lesson grows.
        if self.loss == "soft_dtw":
            return softdtw.soft_dtw_divergence(path, shown[:count], gamma=self.gamma) / count
        within = ("euclidean", "precomputed")
        lesson = distances[:count, :count]
        return softdtw.gromov_dtw(path, lesson, self.gamma, distance=within, starts=2) / count**2

    def configure_optimizers(self) -> OptimizerLRScheduler:
        return self.annealed(torch.optim.Adam(self.parameters(), self.learning_rate, (0.9, 0.99)))

    def evaluate(self, data: Demonstration) -> dict[str, Any]:
        return {"path_error": path_error(self.rollout(self.steps).cpu(), data.truth)[0]}

    def draw(self, data: Demonstration) -> Figure:
        """Write `animation.gif`, and return its last frame."""
        scene = Scene(data, self.rollout(self.steps).cpu())
        with replacing(self.folder / "animation.gif") as file:
            scene.animate(file)
        return scene.figure
