"""What turns a shape into a series in the user's units: a length, levels and sizes."""

from typing import NamedTuple

import torch
from torch import Tensor

NEIGHBORS = 3


class Profiles(NamedTuple):
    """The training series' profiles, in float64 as time stamps need, and so on the CPU.

    Attributes:
        rows: `[count, 1 + 2 * features]`: the length, then each feature's mean, then each
            feature's standard deviation.
        labels: `[count]`.
        bounds: `[2, features]`, the least and the greatest training value.
        whole: `[features]`, which features hold only whole numbers.
    """

    rows: Tensor
    labels: Tensor
    bounds: Tensor
    whole: Tensor

    def varied(self, indices: Tensor) -> Tensor:
        """These rows, each moved at random within the range of the nearest in its class."""
        scaled = self.rows - self.rows[0]
        scaled = (scaled / scaled.std(0)).nan_to_num(0.0)
        distances = torch.cdist(scaled[indices], scaled)
        distances[self.labels[indices, None] != self.labels] = torch.inf
        gaps, nearest = distances.topk(1 + NEIGHBORS, largest=False)
        near = self.rows[nearest.where(gaps.isfinite(), indices[:, None])]
        towards = near[torch.arange(len(near)), torch.randint(1, 1 + NEIGHBORS, (len(near),))]
        moved = self.rows[indices].lerp(towards, torch.randn_like(towards[:, :1]) / 2)
        moved = moved.clamp(*near.aminmax(dim=1))
        moved[:, 0].round_()
        return moved

    def series(self, shapes: Tensor, rows: Tensor) -> list[Tensor]:
        """Each padded shape as a `[time, features]` series with the profile in its row."""
        means, deviations = rows[:, None, 1:].chunk(2, 2)
        values = (means + deviations * shapes).clamp(*self.bounds)
        values = values.round().where(self.whole, values)
        return [each[:n] for each, n in zip(values, rows[:, 0].long().tolist(), strict=True)]
