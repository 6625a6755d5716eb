"""The GAN of pen trajectories: its training step, and what is reported after the last."""

from typing import Any, Literal

import torch
from lightning.pytorch.utilities.types import OptimizerLRScheduler
from matplotlib.figure import Figure
from torch import Tensor

import softdtw
from experiments.gan.base import SinkhornGAN
from experiments.gan.costs import Warping
from experiments.gan.data import Trajectories
from experiments.gan.networks import Critic, Generator
from experiments.gan.quality import draw_grid, dtw_in_any_pose, posed, quality


class GAN(SinkhornGAN):
    """A generator of planar curves, without their timing, position and size.

    Args:
        cost: the price of moving one curve onto another.
        gamma: its temperature, as a squared distance between two points.
        epsilon: the weight of the entropy of the transport.
        spread: how hard samples repel each other. At 0 they collapse to one curve for each code.
        critic: measure the cost in an embedding that learns to raise the loss.
        codes: the generator's learned codes, and each rank's samples a step. Keep several for
            each class.
        learning_rate: the generator's; the critic has a tenth of it.
        warp_penalty: soft-DTW's penalty on a step that is not diagonal. None is no penalty;
            the configs set 3γ, as in `SoftDTWLoss`.
    """

    def __init__(
        self,
        cost: Literal["soft_dtw", "gromov_dtw", "euclidean"] = "soft_dtw",
        gamma: float = 0.1,
        epsilon: float = 0.02,
        spread: float = 0.7,
        critic: bool = False,
        codes: int = 96,
        learning_rate: float = 0.01,
        warp_penalty: float | None = None,
    ) -> None:
        super().__init__(cost, Warping(gamma, warp_penalty or 0.0), epsilon, spread)
        if codes < 1:
            raise ValueError(f"codes must be at least 1, got {codes}")
        self.codes, self.learning_rate = codes, learning_rate
        self.critic = Critic() if critic else None

    def build(self, data: Trajectories) -> None:
        self.generator = Generator(data.train.shape[1], self.codes)
        self.any_pose = data.rotate or self.cost == "gromov_dtw"

    def training_step(self, real: Tensor) -> Tensor:
        return self.loss(self.generator.sample(self.codes), self.generator.sample(self.codes), real)

    def loss(self, samples: Tensor, others: Tensor, real: Tensor) -> Tensor:
        """The Sinkhorn loss over the batches of all ranks. `others` repel the samples."""
        if self.critic:
            samples, others, real = map(self.critic, (samples, others, real))
        across, within = self.costs(samples, real), self.costs(samples, others)
        # Real against real does not depend on the generator, so only a critic needs it.
        within_real = across.new_zeros(across.shape[1], across.shape[1])
        if self.critic:
            within_real = self.costs(*real.chunk(2)).repeat(2, 2)
        return self.sinkhorn.from_cost(across, self.spread * within, self.spread * within_real)

    def configure_optimizers(self) -> OptimizerLRScheduler:
        groups: list[dict[str, Any]] = [{"params": self.generator.parameters()}]
        if self.critic:  # both players step from one gradient, in opposite directions
            rate = self.learning_rate / 10
            groups.append({"params": self.critic.parameters(), "lr": rate, "maximize": True})
        return self.annealed(torch.optim.Adam(groups, self.learning_rate, betas=(0.9, 0.99)))

    def evaluate(self, data: Trajectories) -> dict[str, float]:
        samples = self.generator.sample(2 * len(data.held_out)).cpu()
        return quality(samples, data.held_out, data.held_out_labels, data.upright, self.any_pose)

    def draw(self, data: Trajectories) -> Figure:
        samples, train = self.generator.sample(64).cpu(), data.upright
        metric = dtw_in_any_pose if self.any_pose else softdtw.dtw
        nearest = train[softdtw.nearest_neighbors(samples, train, metric=metric)[1][:, 0]]
        figure = Figure(figsize=(10, 5.6), layout="constrained")
        left, right = figure.subplots(1, 2)
        if self.any_pose:
            draw_grid(left, posed(samples, nearest), 8, "Samples, turned upright")
        else:
            draw_grid(left, samples, 8, "Samples")
        draw_grid(right, nearest, 8, "The nearest training curve to each", color="0.4")
        return figure
