"""What an experiment provides: a `Data` and an `Experiment`."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch
from lightning import LightningDataModule, LightningModule, Trainer
from lightning.pytorch.utilities.types import OptimizerLRScheduler
from matplotlib.figure import Figure


def reseed(*keys: int) -> None:
    """Put torch's generators in a state that depends on `keys` alone."""
    torch.manual_seed(int(np.random.SeedSequence(keys).generate_state(1)[0]))


class Data(LightningDataModule):
    """An experiment's data. Read or generate it in `__init__`, where every rank has one seed."""

    seed: int = 0  # the run's, set by the runner

    def batch(self) -> Any:
        """One step's training batch, drawn with torch's global generator if at random."""
        raise NotImplementedError

    def train_dataloader(self) -> "Batches":
        assert self.trainer is not None
        return Batches(self, self.trainer)


class Batches:
    """A run's batches, as one long epoch.

    The generators are reseeded from the seed, the step and the rank before each. So ranks draw
    different numbers, and a resumed run draws the same ones as an unbroken run.
    """

    def __init__(self, data: Data, trainer: Trainer) -> None:
        self.data, self.trainer = data, trainer

    def __len__(self) -> int:  # without a length Lightning would draw a batch ahead of its step
        return self.trainer.max_steps * self.trainer.accumulate_grad_batches

    def __iter__(self) -> Iterator[Any]:
        while True:
            for part in range(self.trainer.accumulate_grad_batches):
                reseed(self.data.seed, self.trainer.global_step, self.trainer.global_rank, part)
                yield self.data.batch()


class Experiment(LightningModule):
    """A model to train. `training_step` returns the loss; what it logs is recorded too."""

    folder: Path  # the run's, set by the runner before `evaluate`

    def build(self, data: Any) -> None:
        """Make the parameters that depend on the data. Runs before a checkpoint is loaded."""

    def evaluate(self, data: Any) -> dict[str, Any]:
        """The figures for `results.json`. Runs after training, on rank 0, with gradients off."""
        return {}

    def draw(self, data: Any) -> Figure:
        """The figure for `picture.png`. Runs after `evaluate`, in the same way."""
        raise NotImplementedError

    def annealed(self, optimizer: torch.optim.Optimizer) -> OptimizerLRScheduler:
        """For `configure_optimizers`: learning rates that fall to 0 along half a cosine."""
        steps = self.trainer.max_steps
        schedule = torch.optim.lr_scheduler.LambdaLR(
            optimizer, lambda step: float(1 + np.cos(np.pi * step / steps)) / 2
        )
        return {"optimizer": optimizer, "lr_scheduler": {"scheduler": schedule, "interval": "step"}}
