"""What the ground cost compares: a shape's values, and how rough it is around each step."""

import math

import torch
from torch import Tensor, nn

from experiments.gan.series.padded import second_differences, window_means

MOST_STEPS = 128
ROUGHNESS_WEIGHT = 0.125
ROUGHNESS_REACH = 4  # steps of the embedding to either side
QUIET = 0.02  # roughness below this share of the typical hardly counts


class RoughnessEmbedding(nn.Module):
    """Brings shapes to one length, at most `MOST_STEPS`, and appends their local log roughness.

    Noise cannot be matched step by step, so values alone would favour samples that are too smooth.
    The roughness is measured at every scale that the shorter length averages away.

    Args:
        shapes: the training shapes, padded; they set the typical roughness.
        lengths: their lengths.
        unit: the size of a typical difference between two values.
    """

    typical: Tensor

    def __init__(self, shapes: Tensor, lengths: Tensor, unit: float) -> None:
        super().__init__()
        self.steps, self.unit = min(shapes.shape[1], MOST_STEPS), unit
        self.lags = [2**k for k in range(1 + math.ceil(math.log2(shapes.shape[1] / self.steps)))]
        roughness = self.roughness(shapes, lengths).flatten(0, 1)
        # The median is 0 for a feature that mostly rests, and the mean too for a straight line.
        typical = roughness.median(0).values + roughness.mean(0) / 100 + 1e-8
        self.register_buffer("typical", typical, persistent=False)

    def roughness(self, shapes: Tensor, lengths: Tensor) -> Tensor:
        """`[count, steps, lags * features]`: local means of squared second differences."""
        scales = (second_differences(shapes, lengths, lag) for lag in self.lags)
        means = [window_means(each**2, n, self.steps, ROUGHNESS_REACH) for each, n in scales]
        return torch.cat(means, 2).clamp(min=0)

    def forward(self, shapes: Tensor, lengths: Tensor) -> Tensor:
        """`[count, steps, (1 + lags) * features]`."""
        values = window_means(shapes, lengths, self.steps) / self.unit
        roughness = (self.roughness(shapes, lengths) / self.typical + QUIET).log()
        weight = ROUGHNESS_WEIGHT / len(self.lags) ** 0.5
        return torch.cat([values, weight * roughness], 2) / shapes.shape[2] ** 0.5
