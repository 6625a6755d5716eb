"""The GAN of any series: its training step, and what is reported after the last."""

from typing import Any, Literal

import torch
from lightning.pytorch.utilities.types import OptimizerLRScheduler
from matplotlib.figure import Figure
from torch import Tensor

from experiments.gan.base import SinkhornGAN
from experiments.gan.costs import Warping
from experiments.gan.series.data import SeriesSet
from experiments.gan.series.embedding import RoughnessEmbedding
from experiments.gan.series.generator import SeriesGenerator
from experiments.gan.series.picture import draw_rows
from experiments.gan.series.quality import quality
from softdtw.nn.defaults import GAMMA, PENALTY_OVER_GAMMA

BAND = 1 / 8  # of the length
OTHER_CLASS_COST = 10.0  # far above any distance within a class, which is about 1
LEAST_CODE_NOISE, CODE_NOISE_RATE = 0.3, 0.02
MOST_MEMORIZED = 512  # the network is too small to learn more series by heart


class SeriesGAN(SinkhornGAN):
    """A generator of series with their timing, in the units of the data.

    Args:
        cost: the price of moving one series onto another. `euclidean` is step by step.
        gamma: its temperature. The data's own spread is the unit, so it suits any data.
        warp_penalty: its penalty on a step that is not diagonal. None is 3γ.
        epsilon: the weight of the entropy of the transport.
        spread: how hard samples repel each other. Less gives smoother and less varied samples.
        novelty: the codes get more noise while samples are nearer to training series than this
            share of those series' distance to each other. At 0, long training may copy them.
        learning_rate: the network's; the codes have ten times as much.
    """

    targets: Tensor
    gaps: Tensor

    def __init__(
        self,
        cost: Literal["soft_dtw", "euclidean"] = "soft_dtw",
        gamma: float = GAMMA,
        warp_penalty: float | None = None,
        epsilon: float = 0.03,
        spread: float = 1.0,
        novelty: float = 0.85,
        learning_rate: float = 0.004,
    ) -> None:
        penalty = PENALTY_OVER_GAMMA * gamma if warp_penalty is None else warp_penalty
        super().__init__(cost, Warping(gamma, penalty), epsilon, spread)
        self.novelty, self.learning_rate = novelty, learning_rate

    def build(self, data: SeriesSet) -> None:
        self.names = {"classes": data.classes, "features": data.features}
        self.generator, shapes = SeriesGenerator.for_data(data.train)
        lengths, labels = self.generator.lengths, data.train.labels
        self.embedding = RoughnessEmbedding(shapes, lengths, float(self.generator.network.unit))
        self.warping = self.warping._replace(band=int(BAND * self.embedding.steps))
        targets, gaps = self.embedding(shapes, lengths), torch.zeros(len(shapes))
        if len(shapes) <= MOST_MEMORIZED:  # each series' distance to the nearest of its class
            distances = self.distances(targets, targets) + other_class_costs(labels)
            gaps = distances.fill_diagonal_(torch.inf).amin(1)
        self.register_buffer("targets", targets, persistent=False)
        self.register_buffer("gaps", gaps, persistent=False)

    def training_step(self, indices: Tensor) -> Tensor:
        """Two samples from each real series' code. The transport matches within classes."""
        lengths = self.generator.lengths[indices]
        samples = self.embedding(self.generator.shapes(indices, lengths), lengths)
        with torch.no_grad():
            others = self.embedding(self.generator.shapes(indices, lengths), lengths)
        everyone = self.gathered(indices)
        apart = other_class_costs(self.generator.labels[everyone])
        across = self.costs(samples, self.targets[indices]) + apart
        within = self.spread * self.costs(samples, others) + apart
        self.found_novelty = (across.detach() / self.gaps[everyone]).amin(1).median()
        # The gradient in `others` equals that in `samples` on average, so that one counts twice.
        # Real against real does not depend on the generator, and is left out.
        return self.sinkhorn.from_cost(across, 2 * within - within.detach(), apart)

    def optimizer_step(self, *args: Any, **kwargs: Any) -> None:
        """Also steers the codes' noise towards the novelty that was asked for."""
        super().optimizer_step(*args, **kwargs)
        noise = self.generator.network.code_noise
        noise.add_(CODE_NOISE_RATE * (self.novelty - self.found_novelty))
        self.log("code_noise", noise.clamp_(LEAST_CODE_NOISE, 1).clone())

    def configure_optimizers(self) -> OptimizerLRScheduler:
        codes = self.generator.network.codes
        groups: list[dict[str, Any]] = [
            {"params": [each for each in self.parameters() if each is not codes]},
            {"params": [codes], "lr": 10 * self.learning_rate, "weight_decay": 0},
        ]
        optimizer = torch.optim.AdamW(groups, self.learning_rate, (0.8, 0.99), weight_decay=0.05)
        return self.annealed(optimizer)

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        checkpoint["names"] = self.names

    def evaluate(self, data: SeriesSet) -> dict[str, float]:
        return quality(self.generator.from_codes, data.train, data.held_out)

    def draw(self, data: SeriesSet) -> Figure:
        real = data.train.select(torch.randperm(len(data.train.series)))
        rows = {"Real": real, "Samples": self.generator.sample(len(real.series))}
        return draw_rows(rows, data.classes, data.features)


def other_class_costs(labels: Tensor) -> Tensor:
    """`[count, count]`: what keeps the transport from matching series of two classes."""
    return OTHER_CLASS_COST * (labels[:, None] != labels)
