"""Operations on padded series, `[count, time, features]`, each with a length of its own."""

import torch
from torch import Tensor


def step_mask(lengths: Tensor, steps: int) -> Tensor:
    """`[count, steps, 1]`: which steps are not padding."""
    return (torch.arange(steps, device=lengths.device) < lengths[:, None])[..., None]


def standardized(series: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Each feature of each series with mean 0 and variance 1; its mean; and its deviation.

    The last two are `[count, features]`. Padding and constant features become 0.
    """
    mask, steps = step_mask(lengths, series.shape[1]), lengths[:, None, None]
    # From the first step, a constant feature is exactly 0 and not rounding error to magnify.
    moved = (series - series[:, :1]) * mask
    mean = moved.sum(1, keepdim=True) / steps
    centred = (moved - mean) * mask
    deviation = centred.norm(dim=1, keepdim=True) / steps.to(series).sqrt()
    return centred / deviation.where(deviation > 0, 1), series[:, 0] + mean[:, 0], deviation[:, 0]


def interpolated(series: Tensor, positions: Tensor) -> Tensor:
    """`[count, k, features]`: the values at `[count, k]` fractional steps, held beyond the ends."""
    last = series.shape[1] - 1
    positions = positions.clamp(0, last)[..., None]
    before = positions.long().expand(-1, -1, series.shape[2])
    after = (before + 1).clamp(max=last)
    return series.gather(1, before).lerp(series.gather(1, after), positions.frac().to(series))


def stretched(series: Tensor, lengths: Tensor, steps: int) -> Tensor:
    """`[count, steps, features]`: each series at evenly spaced times from its start to its end."""
    times = (torch.arange(steps, device=series.device) + 0.5) / steps
    return interpolated(series, (times * lengths[:, None] - 0.5).minimum(lengths[:, None] - 1))


def window_means(series: Tensor, lengths: Tensor, steps: int, overlap: int = 0) -> Tensor:
    """`[count, steps, features]`: the mean of each of `steps` equal parts of each series.

    Each window also takes in `overlap` parts on either side.
    """
    totals = torch.nn.functional.pad(series.cumsum(1), (0, 0, 1, 0))
    parts = torch.arange(steps, device=series.device)
    start, stop = (
        edges.clamp(0, steps) * lengths[:, None] / steps
        for edges in (parts - overlap, parts + 1 + overlap)
    )
    return (interpolated(totals, stop) - interpolated(totals, start)) / (stop - start)[..., None]


def second_differences(series: Tensor, lengths: Tensor, lag: int = 1) -> tuple[Tensor, Tensor]:
    """`x[t] - 2 x[t + lag] + x[t + 2 lag]`, and the new lengths. A series too short gives one 0."""
    steps, longer = series.shape[1], torch.nn.functional.pad(series, (0, 0, 0, 2 * lag))
    differences = series - 2 * longer[:, lag : lag + steps] + longer[:, 2 * lag :]
    return differences * step_mask(lengths - 2 * lag, steps), (lengths - 2 * lag).clamp(min=1)
