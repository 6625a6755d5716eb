"""`softdtw.estimators.PatternClassifier`, trained by Lightning."""

from typing import Any

import torch
from lightning.pytorch.utilities.types import OptimizerLRScheduler
from matplotlib.figure import Figure
from torch import Tensor

from experiments.base import Experiment
from experiments.patterns.checkpoints import restore
from experiments.patterns.data import LabelledSeries
from experiments.patterns.picture import pages, write_pages
from softdtw import estimators


class PatternClassifier(Experiment):
    """Trains patterns and a linear classifier together. The options are the estimator's.

    Args:
        patterns_per_class: by default 300 patterns are shared out, at least 6 to a class.
        gamma: the temperature of soft-DTW.
        warp_penalty: the price of a step that stretches or squeezes a pattern.
        learning_rate: Adam's, for the classifier.
        pattern_learning_rate: Adam's, for the patterns; 0 keeps them as they were found.
        weight_decay: the L2 penalty on the classifier. By default 5 over the number of series.
    """

    def __init__(
        self,
        patterns_per_class: int | None = None,
        gamma: float = 0.5,
        warp_penalty: float = 1.0,
        learning_rate: float = 0.05,
        pattern_learning_rate: float = 0.1,
        weight_decay: float | None = None,
    ) -> None:
        super().__init__()
        self.estimator = estimators.PatternClassifier(
            patterns_per_class,
            gamma=gamma,
            warp_penalty=warp_penalty,
            learning_rate=learning_rate,
            pattern_learning_rate=pattern_learning_rate,
            weight_decay=weight_decay,
        )

    def build(self, data: LabelledSeries) -> None:
        self.data = data
        self.estimator.set_params(
            resolution=data.resolution, batch_size=data.batch_size, random_state=data.seed
        )
        self.examples = self.estimator.start(data.train.recordings, data.train.labels)
        self.network = self.estimator.network_

    def training_step(self, order: Tensor) -> Tensor:
        loss, accuracy = self.estimator.loss(self.examples, order)
        self.log("accuracy", accuracy)
        return loss

    def configure_optimizers(self) -> OptimizerLRScheduler:
        return self.annealed(self.estimator.optimizer(self.examples))

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        checkpoint.update(layout=self.estimator.layout(), feature_names=self.data.train.features)

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        """Take the checkpoint's patterns, which need not be those that `build` found."""
        self.network = restore(self.estimator, checkpoint, lambda: self.data).network_
        checkpoint["state_dict"] = self.state_dict()

    def evaluate(self, data: LabelledSeries) -> dict[str, Any]:
        self.explanations = self.estimator.explain(data.test.recordings)
        verdicts = zip(self.explanations, data.test.labels or (), strict=True)
        right = torch.tensor([why.label == label for why, label in verdicts])
        return {"test_accuracy": float(right.double().mean())}

    def draw(self, data: LabelledSeries) -> Figure:
        """Write every test series to `explanations.pdf`, and return the first page."""
        contents = data.test, self.explanations, self.estimator.classes_.tolist()
        write_pages(pages(*contents), self.folder / "explanations.pdf")
        return next(pages(*contents))
