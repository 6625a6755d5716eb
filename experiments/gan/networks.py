"""The generator and the critic."""

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize, pad

from experiments.curves import standardize

LATENT, HIDDEN, WAVES = 16, 128, 16


class Generator(nn.Module):
    """A network from a learned code and noise to a smooth, standardised curve.

    With noise alone it would have to draw the scribbles that lie between one class and another.
    """

    waves: Tensor

    def __init__(self, length: int, codes: int) -> None:
        super().__init__()
        self.codes = nn.Parameter(torch.randn(codes, LATENT))
        self.amplitudes = nn.Sequential(
            nn.Linear(2 * LATENT, HIDDEN),
            nn.SiLU(),
            nn.Linear(HIDDEN, HIDDEN),
            nn.SiLU(),
            nn.Linear(HIDDEN, 2 * WAVES),
        )
        orders = torch.arange(1, WAVES + 1)
        waves = (torch.linspace(0, torch.pi, length)[:, None] * orders).cos() / orders**0.75
        self.register_buffer("waves", waves)

    def noise(self, count: int) -> Tensor:
        """`[count, 2 * LATENT]`. The codes take turns, which steadies small batches."""
        turns = torch.randperm(len(self.codes))[torch.arange(count) % len(self.codes)]
        return torch.cat([self.codes[turns], 0.3 * torch.randn(count, LATENT).to(self.codes)], 1)

    def forward(self, noise: Tensor) -> Tensor:
        """`[count, length, 2]`."""
        return standardize(self.waves @ self.amplitudes(noise).view(-1, WAVES, 2))

    def sample(self, count: int) -> Tensor:
        return self(self.noise(count))


class Critic(nn.Module):
    """Appends learned features of the nearby pen movement to each point of a curve.

    They have a fixed norm, or the critic would win by scaling them up.
    """

    def __init__(self) -> None:
        super().__init__()
        self.features = nn.Sequential(
            nn.Conv1d(4, 16, 3, padding=1), nn.Tanh(), nn.Conv1d(16, 3, 1)
        )

    def forward(self, curves: Tensor) -> Tensor:
        """`[count, length, 2 + 3]`."""
        moves = pad(curves.diff(dim=1), (0, 0, 1, 0))
        features = self.features(torch.cat([curves, 3 * moves], 2).mT).mT
        return torch.cat([curves, 0.3 * normalize(features, dim=2)], 2)
