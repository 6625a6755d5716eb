"""What makes the default average smooth: its γ, and a limit on its roughness.

Both come from the series themselves, so neither depends on their units.
"""

import math

import numpy as np
import torch
from torch import Tensor

from softdtw.core.costs import Cost
from softdtw.core.inputs import Batch
from softdtw.functional import dtw

_PAIRS = 32
_GAMMA_OVER_NOISE = 0.7
_ROUGHER_THAN_MEMBERS = 1.1
_STIFFNESSES = np.logspace(-3, 12, 300)


def gamma_for(members: Batch, cost: Cost) -> float:
    """About the mean cost of a step on the best path between two members.

    That is the size of their noise: far less would average it in, and far more blur their shape.
    """
    count = len(members.values)
    chosen = torch.linspace(0, count - 1, min(count, _PAIRS), device=members.values.device).long()
    first, second = members.select(chosen), members.select(chosen.roll(1))
    totals = dtw(first, second, cost=cost)
    gamma = abs((2 * totals / (first.counts() + second.counts())).mean().item())
    if not math.isfinite(gamma):
        raise ValueError("the cost between the series is not finite; rescale them")
    return _GAMMA_OVER_NOISE * gamma


def roughness_limit(members: Batch, length: int) -> float:
    """The most mean squared second difference for an average: about that of the median member."""
    counts = members.counts()
    if length < 3 or counts.min() < 3:
        return math.inf
    bends = members.values.diff(2, 1).double().square().sum(-1).where(members.mask()[:, 2:], 0)
    stretch = length / counts.double().mean().item()
    return (_ROUGHER_THAN_MEMBERS / stretch**2) ** 2 * (bends.sum(1) / (counts - 2)).quantile(
        0.5
    ).item()


def smoothed(center: Tensor, limit: float) -> Tensor | None:
    """The nearest series to `[length, features]` within a `roughness_limit`, or None if it is.

    This is Whittaker's smoother, taken on the sine transform, with the least stiffness that does.
    """
    values, length = center.double().cpu().numpy(), len(center)
    if limit == math.inf or np.square(np.diff(values, 2, 0)).sum(1).mean() <= limit:
        return None
    # Less its chord and mirrored, the series is periodic and keeps its slope at both ends.
    chord = np.linspace(values[0], values[-1], length)
    rest = values - chord
    spectrum = np.fft.rfft(np.concatenate([rest, -rest[-2:0:-1]]), axis=0)
    bending = (2 * np.sin(np.linspace(0, np.pi / 2, length))) ** 4
    gains = 1 / (1 + _STIFFNESSES[:, None] * bending)
    left = (
        gains**2
        @ (bending * np.square(np.abs(spectrum)).sum(1))
        / (2 * (length - 1) * (length - 2))
    )
    gain = gains[min(np.count_nonzero(left > limit), len(gains) - 1)]
    return torch.from_numpy(chord + np.fft.irfft(spectrum * gain[:, None], axis=0)[:length]).to(
        center
    )
