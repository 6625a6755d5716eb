"""The network that draws shapes: series in which every feature has mean 0 and variance 1."""

import math

import torch
from torch import Tensor, nn
from torch.nn.functional import interpolate, leaky_relu, normalize

from experiments.gan.series.padded import interpolated, standardized

LATENT, HIDDEN, CHANNELS, NOISE_CHANNELS = 12, 64, 32, 4
COARSEST = 16  # steps
WARP_WAVES, WARP_SIZE = 8, 0.05
MARGIN = 3  # the steps that the last block and the output layer look to either side


class Block(nn.Module):
    """A residual convolution that takes in fresh noise, scaled and shifted by the style."""

    def __init__(self) -> None:
        super().__init__()
        self.convolution = nn.Conv1d(CHANNELS + NOISE_CHANNELS, CHANNELS, 5, padding=2)
        self.modulation = nn.Linear(HIDDEN, 2 * CHANNELS)
        self.mixing = nn.Conv1d(CHANNELS, CHANNELS, 1)

    def forward(self, hidden: Tensor, style: Tensor) -> Tensor:
        noisy = torch.cat([hidden, torch.randn_like(hidden[:, :NOISE_CHANNELS])], 1)
        scale, shift = self.modulation(style)[..., None].chunk(2, 1)
        return hidden + self.mixing(leaky_relu(self.convolution(noisy) * (1 + scale) + shift, 0.2))


class ShapeNetwork(nn.Module):
    """From a label, a noisy code and more noise to a shape, by doubling the resolution.

    The coarse blocks span the whole series, however long. A learned random time warp then maps
    them onto the series' own steps, where the last block adds the finest detail.

    Attributes:
        codes: `[count, LATENT]`, a learned code for each training series.
        code_noise: from 0 to 1, how much of a code is replaced by noise.
        class_means: `[classes, longest, features]`, the mean shapes that the output is added to.
        unit: how far training shapes lie from their class's mean, which scales the output.
    """

    code_noise: Tensor
    class_means: Tensor
    unit: Tensor

    def __init__(self, count: int, classes: int, longest: int, features: int) -> None:
        super().__init__()
        self.codes = nn.Parameter(torch.randn(count, LATENT))
        self.label_codes = nn.Embedding(classes, LATENT)
        self.style = nn.Sequential(
            nn.Linear(2 * LATENT, HIDDEN), nn.SiLU(), nn.Linear(HIDDEN, HIDDEN), nn.SiLU()
        )
        self.coarsest = nn.Linear(HIDDEN, CHANNELS * COARSEST)
        halvings = max(1, math.ceil(math.log2(longest / COARSEST)))
        self.resolutions = [max(COARSEST, -(-longest // 2**k)) for k in range(halvings, 0, -1)]
        self.blocks = nn.ModuleList(Block() for _ in self.resolutions)
        self.warp = nn.Linear(HIDDEN + WARP_WAVES, WARP_WAVES)
        self.last_block = Block()
        self.output = nn.Conv1d(CHANNELS, features, 3, padding=1)
        self.register_buffer("code_noise", torch.tensor(0.5))
        self.register_buffer("class_means", torch.zeros(classes, longest, features))
        self.register_buffer("unit", torch.tensor(1.0))

    def forward(self, indices: Tensor, labels: Tensor, lengths: Tensor) -> Tensor:
        """`[count, time, features]`, padded with zeros, from the codes at `indices`."""
        codes = normalize(self.codes[indices], dim=1) * LATENT**0.5
        codes = (1 - self.code_noise**2).sqrt() * codes + self.code_noise * torch.randn_like(codes)
        style = self.style(torch.cat([self.label_codes(labels), codes], 1))
        hidden = self.coarsest(style).view(-1, CHANNELS, COARSEST)
        for steps, block in zip(self.resolutions, self.blocks, strict=True):
            hidden = block(interpolate(hidden, steps, mode="linear"), style)

        times = self.warped_times(style, lengths)
        hidden, means = (
            interpolated(each, times * each.shape[1] - 0.5)
            for each in (hidden.mT, self.class_means[labels])
        )
        shapes = means + self.unit / 2 * self.output(self.last_block(hidden.mT, style)).mT
        return standardized(shapes[:, MARGIN:-MARGIN], lengths)[0]

    def warped_times(self, style: Tensor, lengths: Tensor) -> Tensor:
        """`[count, time + 2 * MARGIN]`: when each step falls, from about 0 to about 1."""
        steps = torch.arange(-MARGIN, int(lengths.max()) + MARGIN).to(style)
        times = (steps + 0.5) / lengths[:, None]
        orders = torch.arange(WARP_WAVES).to(style)
        waves = (torch.pi * times[..., None] * orders).cos() / (1 + orders)
        amplitudes = self.warp(torch.cat([style, torch.randn_like(style[:, :WARP_WAVES])], 1))
        return times + WARP_SIZE * self.unit * (waves @ amplitudes[..., None])[..., 0]
