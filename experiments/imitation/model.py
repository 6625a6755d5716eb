"""A policy trained by gradient descent through its own rollouts."""

import warnings
from typing import Any, Literal

import torch
from lightning.pytorch.utilities.types import OptimizerLRScheduler
from matplotlib.figure import Figure
from torch import Tensor, nn

import softdtw
from experiments.base import Experiment
from experiments.imitation.data import Demonstration
from experiments.imitation.paths import PATH_LENGTH, stretched
from experiments.imitation.picture import Scene
from experiments.imitation.score import flattening_error, path_error
from experiments.imitation.vehicles import make_vehicle
from softdtw.core.atomic import replacing
from softdtw.core.checks import check_count

CLOCK_FEATURES = 8
FIRST_FRACTION = 0.2  # of the demonstration, when the curriculum begins
POINTS_PER_STEP = 4
GROMOV_LENGTH = 0.8 * PATH_LENGTH  # of a path that was shown in other units
GOOD_ERROR = 0.015


class Imitator(Experiment):
    """A network that chooses each action from the vehicle's state and the time.

    Args:
        vehicle: what the policy drives.
        loss: Gromov-DTW works in any view; the others need the demonstration in the agent's space.
        steps: the positions in a rollout.
        gamma: the temperature of the loss.
        curriculum: the fraction of training over which the target grows from the beginning of the
            demonstration to all of it. With 0, soft-DTW settles on a wrong path.
        width: of the hidden layer.
        learning_rate: Adam's.
        dimensions: of the point mass. By default, as many as the demonstrated path has.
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
        dimensions: int | None = None,
    ) -> None:
        super().__init__()
        if steps < 3 or not 0 <= curriculum <= 1:
            raise ValueError(f"need steps ≥ 3 and 0 ≤ curriculum ≤ 1, got {steps}, {curriculum}")
        if dimensions is not None:
            check_count(dimensions, "dimensions")
        self.vehicle_name, self.dimensions, self.width = vehicle, dimensions, width
        self.loss, self.steps, self.gamma = loss, steps, gamma
        self.curriculum, self.learning_rate = curriculum, learning_rate
        self.make_agent(dimensions or 2)

    def make_agent(self, dimensions: int) -> None:
        self.vehicle = make_vehicle(self.vehicle_name, dimensions)
        first = nn.Linear(len(self.vehicle.at_rest) + CLOCK_FEATURES, self.width)
        last = nn.Linear(self.width, dimensions)
        with torch.no_grad():
            first.weight[:, :-CLOCK_FEATURES] *= 3  # the state matters more than the clock
            last.weight *= 0.1  # at first the vehicle goes nearly straight ahead
            last.bias.zero_()[0] = 0.5
        self.policy = nn.Sequential(first, nn.Tanh(), last)

    def build(self, data: Demonstration) -> None:
        features, any_space = data.truth.shape[1], self.loss == "gromov_dtw"
        if data.view != "plane" and not any_space:
            raise ValueError(f"the {data.view} view needs --model.loss gromov_dtw, not {self.loss}")
        if self.dimensions not in (None, features) and not any_space:
            raise ValueError(
                f"the agent has {self.dimensions} dimensions and the demonstration {features}: "
                "leave out --model.dimensions, or use configs/imitation-gromov.yaml"
            )
        dimensions = self.dimensions or (
            2 if self.vehicle_name == "car" and any_space else features
        )
        if dimensions != self.vehicle.dimensions:
            self.make_agent(dimensions)
        if (error := flattening_error(data.truth, dimensions)) > GOOD_ERROR:
            warnings.warn(
                f"the demonstration does not fit in {dimensions} dimensions, so expect an error of "
                f"{error:.0%} or more; a point mass without --model.dimensions can follow it",
                stacklevel=1,
            )

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        """Release 0.1.0 trained an agent in the plane, whatever the demonstration's dimensions."""
        self.make_agent(len(checkpoint["state_dict"]["policy.2.bias"]))

    def rollout(self, steps: int) -> Tensor:
        """`[steps, dimensions]`: the first positions of a drive."""
        times = torch.linspace(0, torch.pi, self.steps, device=self.device)
        clocks = times.outer(torch.arange(1, CLOCK_FEATURES + 1, device=self.device)).cos()
        states = [torch.tensor(self.vehicle.at_rest, device=self.device)]
        for clock in clocks[: steps - 1]:
            action = self.policy(torch.cat([states[-1], clock]))
            states.append(self.vehicle.step(states[-1], action, 1 / self.steps))
        return torch.stack(states)[:, : self.vehicle.dimensions]

    def training_step(self, batch: tuple[Tensor, Tensor]) -> Tensor:
        shown, distances = batch
        growing = self.curriculum * self.trainer.max_steps
        progress = self.global_step / growing if growing else 1.0
        fraction = min(1.0, FIRST_FRACTION + (1 - FIRST_FRACTION) * progress)
        self.log("share", fraction)
        path = self.rollout(max(3, round(fraction * self.steps)))
        if self.loss == "mse":  # step k of the rollout against the same moment of the demonstration
            return nn.functional.mse_loss(path, stretched(shown, self.steps)[: len(path)])

        covered = distances.diagonal(1).cumsum(0)
        count = min(len(shown), 2 + int((covered <= fraction * covered[-1]).sum()))
        # Points between the steps give each frame a close match, wherever the steps happen to fall.
        path = stretched(path, POINTS_PER_STEP * (len(path) - 1) + 1)
        # Both losses are sums; dividing keeps them comparable as the target grows.
        if self.loss == "soft_dtw":
            # No warp penalty: it would draw the agent to the expert's pace, and so off the path.
            return softdtw.soft_dtw_divergence(path, shown[:count], gamma=self.gamma) / count
        # A set size trains better than a free one, which can outgrow the vehicle's top speed.
        target = distances[:count, :count] * (GROMOV_LENGTH / covered[-1])
        within = ("euclidean", "precomputed")
        loss = softdtw.gromov_dtw(
            path, target, self.gamma, distance=within, rescale=False, starts=2
        )
        return loss / count**2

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
