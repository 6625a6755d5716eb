"""Series that differ in size, which is the standard deviation of a feature within a series."""

import torch
from torch import Tensor

from softdtw.core.inputs import Batch
from softdtw.estimators.patterns.recordings import Inputs

# Standard deviations of the logarithms of the sizes. Below the first, a relative view would only
# repeat an absolute one. Above the second, a few large series would leave the rest looking flat.
ALIKE, FAR_APART = 0.05, 2.0
BIN_WIDTH, MOST_BINS, BIN_HEIGHT = 0.2, 128, 4.0


def moments(inputs: Inputs) -> tuple[Tensor, Tensor]:
    """`[count, features]` twice: each series' own mean and size."""
    values, lengths = inputs.values, inputs.lengths
    weights = Batch(values, lengths).mask()[..., None] / lengths[:, None, None].to(values)
    moves = values - values[:, :1]  # exactly 0 for a constant series
    mean = (weights * moves).sum(1)
    return values[:, 0] + mean, (weights * (moves - mean[:, None]) ** 2).sum(1).sqrt()


def readings(inputs: Inputs) -> tuple[bool, ...]:
    """The values of `View.relative` that are worth trying."""
    sizes = _log_sizes(inputs)
    scatter = (sizes - sizes.nanmean(0)).square().nanmean(0).sqrt()
    scatter = scatter[~scatter.isnan()]
    if (scatter < ALIKE).all():
        return (False,)
    return (True,) if (scatter > FAR_APART).all() else (False, True)


def size_bins(inputs: Inputs) -> Tensor:
    """`[bins]`: evenly spaced logarithms of sizes. There are none if the patterns see sizes."""
    sizes = _log_sizes(inputs).nanmean(1)
    if False in readings(inputs):
        return sizes[:0]
    sizes = sizes[~sizes.isnan()]
    least, most = float(sizes.min()), float(sizes.max())
    count = min(2 + int((most - least) / BIN_WIDTH), MOST_BINS)
    return torch.linspace(least, most, count, dtype=sizes.dtype, device=sizes.device)


def binned_sizes(inputs: Inputs, bins: Tensor) -> Tensor:
    """`[count, bins]`: a bump around each series' size, from which any range can be learned."""
    distances = (_log_sizes(inputs).nanmean(1, keepdim=True) - bins) / (bins[1] - bins[0])
    return BIN_HEIGHT * torch.exp(-(distances**2)).nan_to_num().float()


def _log_sizes(inputs: Inputs) -> Tensor:
    """`[count, features]`, with NaN where a series is constant."""
    sizes = moments(inputs)[1]
    return sizes.log().where(sizes > 0, torch.nan)
