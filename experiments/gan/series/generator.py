"""The generator: shapes from the network, with lengths, levels and sizes in the user's units."""

from typing import Any, Self

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence

from experiments.gan.series.data import Labelled
from experiments.gan.series.network import LATENT, ShapeNetwork
from experiments.gan.series.padded import standardized, stretched
from experiments.gan.series.profiles import Profiles

CHUNK = 128  # samples drawn at once
CODED_STEPS = 128
SMALLEST_UNIT = 0.01


class SeriesGenerator(nn.Module):
    """Draws series like the training series, of which it keeps a code and a profile each.

    The buffers repeat on the network's device what training needs of the profiles.
    """

    labels: Tensor
    lengths: Tensor
    varies: Tensor

    def __init__(self, profiles: Profiles) -> None:
        super().__init__()
        labels, features = profiles.labels, len(profiles.whole)
        lengths, varies = profiles.rows[:, 0].long(), profiles.rows[:, None, -features:] > 0
        self.profiles = profiles
        self.network = ShapeNetwork(len(labels), len(labels.unique()), int(lengths.max()), features)
        for name, each in {"labels": labels, "lengths": lengths, "varies": varies}.items():
            self.register_buffer(name, each, persistent=False)

    @classmethod
    def for_data(cls, train: Labelled) -> tuple[Self, Tensor]:
        """An untrained generator, and the shapes that it is to learn, padded with zeros."""
        lengths = torch.tensor([*map(len, train.series)])
        shapes, means, deviations = standardized(pad_sequence(train.series, True), lengths)
        shapes, labels, steps = shapes.float(), train.labels, torch.cat(train.series)
        rows = torch.cat([lengths[:, None], means, deviations], 1)
        bounds, whole = torch.stack(steps.aminmax(dim=0)), (steps == steps.round()).all(0)
        generator = cls(Profiles(rows, labels, bounds, whole))

        count, longest, _ = shapes.shape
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
    def from_weights(cls, weights: dict[str, Any]) -> Self:
        generator = cls(Profiles(**weights["_extra_state"]))
        generator.load_state_dict(weights)
        return generator

    def get_extra_state(self) -> dict[str, Tensor]:
        return self.profiles._asdict()

    def set_extra_state(self, state: dict[str, Tensor]) -> None:
        self.profiles = Profiles(**{name: each.cpu() for name, each in state.items()})

    def shapes(self, indices: Tensor, lengths: Tensor) -> Tensor:
        """Padded shapes from these training series' codes. Their constant features stay 0."""
        return self.network(indices, self.labels[indices], lengths) * self.varies[indices]

    def sample(self, count: int, label: int | None = None) -> Labelled:
        """Samples of one class or of all. The codes take turns, which covers the data evenly."""
        labels = self.profiles.labels
        pool = torch.arange(len(labels)) if label is None else torch.where(labels == label)[0]
        indices = pool[torch.randperm(len(pool))[torch.arange(count) % len(pool)]]
        return Labelled(self.from_codes(indices), labels[indices])

    @torch.no_grad()
    def from_codes(self, indices: Tensor) -> list[Tensor]:
        """A `[time, features]` sample on the CPU from each of these training series' codes."""
        samples, device = [], self.labels.device
        for chunk in indices.split(CHUNK):
            rows = self.profiles.varied(chunk)
            shapes = self.shapes(chunk.to(device), rows[:, 0].long().to(device))
            samples += self.profiles.series(shapes.cpu(), rows)
        return samples
