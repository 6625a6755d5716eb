"""How good samples are, judged against real series that were held out."""

import math
from collections.abc import Callable
from statistics import mean

import torch
from torch import Tensor

import softdtw
from experiments.gan.quality import novelty, roughness, two_sample_accuracy
from experiments.gan.series.data import Labelled
from experiments.gan.series.random_kernels import (
    RandomKernels,
    ridge_predictions,
    ridge_two_sample_accuracy,
)

DRAWS, MOST_DRAWN = 10, 100
SAMPLES_PER_SERIES, MOST_TRAINED_ON, MOST_CLASSIFIED = 10, 1000, 300
MOST_DTW_STEPS = 300

Source = Callable[[Tensor], list[Tensor]]
"""Gives a sample for each index of a training series, of that series' class."""


def quality(source: Source, train: Labelled, held_out: Labelled) -> dict[str, float]:
    """The figures of `docs/gan.md`, each a mean over several draws of samples."""
    if len(held_out.series) < 2:
        return {}
    judge = Judge(train, held_out)
    draws = [judge.likeness(source) for _ in range(DRAWS)]
    results = {name: mean(each[name] for each in draws) for name in draws[0]}
    labelled = train.labels.any() and (held_out.labels >= 0).any()
    return results | judge.usefulness(source) if labelled else results


class Judge:
    """Measures with each feature in units of its deviation over all training steps."""

    def __init__(self, train: Labelled, held_out: Labelled) -> None:
        steps = torch.cat(train.series)
        self.centre, deviation = steps.mean(0), (steps - steps[0]).std(0)
        self.unit = deviation.where(deviation > 0, 1)
        self.stride = math.ceil(max(map(len, train.series)) / MOST_DTW_STEPS)
        self.train, self.held_out = (
            Labelled(self.scaled(each.series), each.labels) for each in (train, held_out)
        )
        self.kernels = RandomKernels(self.train.series)

    def scaled(self, series: list[Tensor]) -> list[Tensor]:
        return [((each - self.centre) / self.unit).float() for each in series]

    def shortened(self, series: list[Tensor]) -> list[Tensor]:
        """Long series averaged down, to bound the time that DTW takes."""
        return [torch.avg_pool1d(each.T, self.stride, ceil_mode=True).T for each in series]

    def some_held_out(self, count: int) -> Labelled:
        return self.held_out.select(torch.randperm(len(self.held_out.series))[:count])

    def likeness(self, source: Source) -> dict[str, float]:
        """Compares one draw of samples with as many held-out series."""
        total = len(self.train.series)
        real = self.some_held_out(min(total, MOST_DRAWN)).series
        samples = self.scaled(source(torch.randperm(total)[: len(real)]))
        independent = self.scaled(source(torch.randint(total, (len(real),))))
        short, short_real, short_train = map(self.shortened, (samples, real, self.train.series))
        return {
            "two_sample_accuracy": two_sample_accuracy(short, short_real),
            "two_sample_independent": two_sample_accuracy(self.shortened(independent), short_real),
            "two_sample_ridge": ridge_two_sample_accuracy(*map(self.kernels, (samples, real))),
            "roughness": roughness(samples, real),
            "novelty": novelty(short, short_real, short_train),
        }

    def usefulness(self, source: Source) -> dict[str, float]:
        """The accuracy on held-out series of two classifiers that are trained on samples alone."""
        indices = torch.randperm(len(self.train.series)).repeat(SAMPLES_PER_SERIES)
        indices, real = indices[:MOST_TRAINED_ON], self.some_held_out(MOST_CLASSIFIED)
        samples, labels = self.scaled(source(indices)), self.train.labels[indices]
        nearest = softdtw.nearest_neighbors(self.shortened(real.series), self.shortened(samples))[1]
        predictions = {
            "accuracy_dtw": labels[nearest[:, 0]],
            "accuracy_ridge": ridge_predictions(
                self.kernels(samples), labels, self.kernels(real.series)
            ),
        }
        return {
            name: float((each == real.labels).double().mean()) for name, each in predictions.items()
        }
