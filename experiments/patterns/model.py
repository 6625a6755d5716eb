"""A linear classifier on the similarities to learned patterns."""

from typing import Any

import torch
from lightning.pytorch.utilities.types import OptimizerLRScheduler
from matplotlib.backends.backend_pdf import PdfPages
from matplotlib.figure import Figure
from torch import Tensor, nn

import softdtw
from experiments.base import Experiment
from experiments.patterns.data import LabelledSeries
from experiments.patterns.discovery import discover
from experiments.patterns.picture import Verdict, pages
from experiments.records import replacing

STRETCHES = 3  # drawn on a series, at most


class PatternClassifier(Experiment):
    """Trains patterns and a linear classifier together.

    Args:
        patterns_per_class: how many starting patterns each class gives.
        gamma: the temperature of soft-DTW.
        warp_penalty: the price of a step that stretches or squeezes a pattern.
        learning_rate: Adam's, for the classifier.
        pattern_learning_rate: Adam's, for the patterns; 0 keeps them as they were found.
        weight_decay: the L2 penalty on the classifier.
    """

    def __init__(
        self,
        patterns_per_class: int = 12,
        gamma: float = 1.0,
        warp_penalty: float = 2.0,
        learning_rate: float = 0.05,
        pattern_learning_rate: float = 0.03,
        weight_decay: float = 0.1,
    ) -> None:
        super().__init__()
        if patterns_per_class < 1:
            raise ValueError(f"patterns_per_class must be at least 1, got {patterns_per_class}")
        self.patterns_per_class, self.gamma = patterns_per_class, gamma
        self.warp_penalty, self.weight_decay = warp_penalty, weight_decay
        self.learning_rate, self.pattern_learning_rate = learning_rate, pattern_learning_rate

    def build(self, data: LabelledSeries) -> None:
        _, inputs, labels = data.train
        patterns = discover(inputs, labels, self.patterns_per_class, self.warp_penalty)
        self.embedding = softdtw.nn.PatternEmbedding.from_patterns(
            patterns, gamma=self.gamma, warp_penalty=self.warp_penalty
        )
        self.standardize = nn.BatchNorm1d(len(patterns), affine=False, momentum=0.2)
        self.linear = nn.Linear(len(patterns), len(data.classes))
        nn.init.zeros_(self.linear.weight)

    def forward(self, inputs: list[Tensor]) -> Tensor:
        return self.linear(self.standardize(self.embedding(inputs)))

    def training_step(self, batch: tuple[list[Tensor], Tensor]) -> Tensor:
        inputs, labels = batch
        logits = self(inputs)
        self.log("accuracy", (logits.argmax(1) == labels).float().mean())
        return nn.functional.cross_entropy(logits, labels)

    def configure_optimizers(self) -> OptimizerLRScheduler:
        groups: list[dict[str, Any]] = [
            {"params": self.embedding.parameters(), "lr": self.pattern_learning_rate},
            {"params": self.linear.parameters(), "weight_decay": self.weight_decay},
        ]
        return self.annealed(torch.optim.Adam(groups, self.learning_rate))

    def explain(self, inputs: list[Tensor]) -> tuple[Tensor, list[Tensor]]:
        """Each series' class, and `[k, 2]` steps `start:stop` of the matches that spoke for it."""
        inputs = [each.to(self.device) for each in inputs]
        similarity = self.standardize(self.embedding(inputs))
        predicted = self.linear(similarity).argmax(1)
        # A pattern's absence can count for a class too, but only its presence has a place to draw.
        weights = self.linear.weight - self.linear.weight.mean(0)
        evidence, best = (weights[predicted] * similarity.relu()).topk(
            min(STRETCHES, similarity.shape[1])
        )
        matches = self.embedding.matches(inputs).take_along_dim(best[..., None], 1)
        stretches = [each[votes > 0].cpu() for each, votes in zip(matches, evidence, strict=True)]
        return predicted.cpu(), stretches

    def evaluate(self, data: LabelledSeries) -> dict[str, Any]:
        predicted, _ = self.explain(data.test.inputs)
        return {"test_accuracy": float((predicted == data.test.labels).double().mean())}

    def draw(self, data: LabelledSeries) -> Figure:
        """Write every test series to `explanations.pdf`, and return the first page."""
        series, inputs, labels = data.test
        verdicts = [
            Verdict(each, data.classes[label], data.classes[predicted], stretches * data.stride)
            for each, label, predicted, stretches in zip(
                series, labels, *self.explain(inputs), strict=True
            )
        ]
        with replacing(self.folder / "explanations.pdf") as file, PdfPages(file) as document:
            for page in pages(verdicts, data.classes):
                document.savefig(page)
        return next(pages(verdicts, data.classes))
