"""A barycenter as a parameter, trained on batches of its members."""

from typing import Any, Literal

import numpy as np
import torch
from lightning.pytorch.utilities.types import OptimizerLRScheduler
from matplotlib.figure import Figure
from torch import Tensor

import softdtw
from experiments.barycenter.data import Members
from experiments.base import Experiment
from experiments.curves import standardize
from experiments.records import replacing

CANDIDATES = 16  # for the start


class Barycenter(Experiment):
    """The series with the least mean loss to the members.

    Args:
        metric: Gromov-DTW averages the members' shapes, however each is turned or mirrored.
        gamma: the temperature; by default the loss module's own.
        divergence: as in `SoftDTWLoss`. Gromov-DTW is plain unless this is true.
        learning_rate: Adam's.
    """

    def __init__(
        self,
        metric: Literal["soft_dtw", "gromov_dtw"] = "soft_dtw",
        gamma: float | None = None,
        divergence: bool | None = None,
        learning_rate: float = 0.03,
    ) -> None:
        super().__init__()
        self.gromov, self.learning_rate = metric == "gromov_dtw", learning_rate
        options: dict[str, Any] = {} if gamma is None else {"gamma": gamma}
        self.loss = (
            softdtw.nn.GromovDTWLoss(divergence=bool(divergence), starts=2, tol=1e-2, **options)
            if self.gromov
            else softdtw.nn.SoftDTWLoss(divergence=divergence, **options)
        )

    def build(self, data: Members) -> None:
        """Start from the most central of some members."""
        some = [data.scaled[k] for k in torch.randperm(len(data.scaled))[:CANDIDATES].tolist()]
        self.start = min(some, key=lambda member: self.objective(member, some))
        self.center = torch.nn.Parameter(self.start.clone())

    def training_step(self, batch: list[Tensor]) -> Tensor:
        return self.loss(self.center[None], batch)

    def configure_optimizers(self) -> OptimizerLRScheduler:
        return self.annealed(torch.optim.Adam(self.parameters(), self.learning_rate))

    @torch.no_grad()
    def objective(self, center: Tensor, members: list[Tensor]) -> float:
        return float(self.loss(center[None], members))

    def average(self, data: Members) -> Tensor:
        """`[time, features]` in the data's units."""
        center = self.center.detach().cpu()
        if self.gromov:  # the loss leaves the size and place free
            center = standardize(center)
        return center * data.scale + data.offset

    def evaluate(self, data: Members) -> dict[str, Any]:
        """Write `barycenter.npy`, and give the mean loss to all members, before and after."""
        with replacing(self.folder / "barycenter.npy") as file:
            np.save(file, self.average(data).numpy())
        return {
            "start_loss": self.objective(self.start, data.scaled),
            "loss": self.objective(self.center.cpu(), data.scaled),
        }

    def draw(self, data: Members) -> Figure:
        figure = Figure(figsize=(5, 4) if data.drawings else (8, 4), layout="constrained")
        axes = figure.subplots()
        softdtw.plot.barycenter(self.average(data), data.series, ax=axes, planar=data.drawings)
        return figure
