"""The generator: shapes from the network, with lengths, levels and sizes in the user's units."""

from typing import Self

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence

from experiments.gan.series.data import Labelled
from experiments.gan.series.network import LATENT, ShapeNetwork
from experiments.gan.series.padded import standardized, stretched

NEIGHBORS = 3
CHUNK = 128  # samples drawn at once
CODED_STEPS = 128
SMALLEST_UNIT = 0.01


class SeriesGenerator(nn.Module):
    """Draws series like the training series, of which it keeps a code and a profile each.

    Attributes:
        labels: `[count]`.
        profiles: `[count, 1 + 2 * features]`: the length, then each feature's mean, then each
            feature's standard deviation. They are float64, as for time stamps or GPS degrees.
        bounds: `[2, features]`, the least and the greatest training value.
        whole: `[features]`, which features hold only whole numbers.
    """

    labels: Tensor
    profiles: Tensor
    bounds: Tensor
    whole: Tensor

    def __init__(self, count: int, classes: int, longest: int, features: int) -> None:
        super().__init__()
        self.network = ShapeNetwork(count, classes, longest, features)
        self.register_buffer("labels", torch.zeros(count, dtype=torch.long))
        self.register_buffer("profiles", torch.zeros(count, 1 + 2 * features, dtype=torch.float64))
        self.register_buffer("bounds", torch.zeros(2, features, dtype=torch.float64))
        self.register_buffer("whole", torch.zeros(features, dtype=torch.bool))

    @classmethod
    def for_data(cls, train: Labelled) -> tuple[Self, Tensor]:
        """An untrained generator, and the shapes that it is to learn, padded with zeros."""
        lengths = torch.tensor([*map(len, train.series)])
        shapes, means, deviations = standardized(pad_sequence(train.series, True), lengths)
        shapes, labels, steps = shapes.float(), train.labels, torch.cat(train.series)
        count, longest, features = shapes.shape
        generator = cls(count, int(labels.max()) + 1, longest, features)
        generator.labels = labels.clone()
        generator.profiles = torch.cat([lengths[:, None], means, deviations], 1)
        generator.bounds = torch.stack(steps.aminmax(dim=0))
        generator.whole = (steps == steps.round()).all(0)

        network, aligned = generator.network, stretched(shapes, lengths, longest)
        network.class_means = torch.stack([aligned[labels == k].mean(0) for k in labels.unique()])
        residuals = aligned - network.class_means[labels]
        network.unit = residuals.square().mean().sqrt().clamp(min=SMALLEST_UNIT)
        # Codes start as principal components, so that noise moves a code towards similar series.
        coarse = nn.functional.adaptive_avg_pool1d(residuals.mT, min(longest, CODED_STEPS))
        components = torch.linalg.svd(coarse.flatten(1), full_matrices=False)[0][:, :LATENT]
        network.codes.data[:, : components.shape[1]] = components * count**0.5
        return generator, shapes

    @classmethod
    def from_weights(cls, weights: dict[str, Tensor]) -> Self:
        generator = cls(len(weights["labels"]), *weights["network.class_means"].shape)
        generator.load_state_dict(weights)
        return generator

    def lengths(self, indices: Tensor) -> Tensor:
        return self.profiles[indices, 0].long()

    def shapes(self, indices: Tensor, lengths: Tensor) -> Tensor:
        """Padded shapes from these training series' codes. Their constant features stay 0."""
        varies = self.profiles[indices, None, -len(self.whole) :] > 0
        return self.network(indices, self.labels[indices], lengths) * varies

    def sample(self, count: int, label: int | None = None) -> Labelled:
        """Samples of one class or of all. The codes take turns, which covers the data evenly."""
        pool = torch.arange(len(self.labels))
        pool = pool if label is None else pool[self.labels.cpu() == label]
        indices = pool[torch.randperm(len(pool))[torch.arange(count) % len(pool)]]
        return Labelled(self.from_codes(indices), self.labels.cpu()[indices])

    @torch.no_grad()
    def from_codes(self, indices: Tensor) -> list[Tensor]:
        """A `[time, features]` sample on the CPU from each of these training series' codes."""
        samples = []
        for chunk in indices.to(self.labels.device).split(CHUNK):
            profiles = self.varied_profiles(chunk)
            lengths = profiles[:, 0].round().long()
            means, deviations = profiles[:, None, 1:].chunk(2, 2)
            values = (means + deviations * self.shapes(chunk, lengths)).clamp(*self.bounds)
            values = values.round().where(self.whole, values).cpu()
            samples += [each[:n] for each, n in zip(values, lengths.tolist(), strict=True)]
        return samples

    def varied_profiles(self, indices: Tensor) -> Tensor:
        """Each profile moved at random, within the range of the nearest in its class."""
        scaled = self.profiles - self.profiles[0]
        scaled = (scaled / scaled.std(0)).nan_to_num(0.0)
        distances = torch.cdist(scaled[indices], scaled)
        distances[self.labels[indices, None] != self.labels] = torch.inf
        gaps, nearest = distances.topk(1 + NEIGHBORS, largest=False)
        near = self.profiles[nearest.where(gaps.isfinite(), indices[:, None])]
        towards = near[torch.arange(len(near)), torch.randint(1, 1 + NEIGHBORS, (len(near),))]
        moved = self.profiles[indices].lerp(towards, torch.randn_like(towards[:, :1]) / 2)
        return moved.clamp(*near.aminmax(dim=1))
