"""Series of another length, by linear interpolation."""

from typing import Literal

import torch
from torch import Tensor
from torch.nn.functional import pad

from softdtw.core.checks import check_count
from softdtw.core.inputs import Batch, Lengths, Series, as_side, is_ragged, unwrapped


def resample(
    series: Series, length: int, by: Literal["time", "arc"] = "time", *, lengths: Lengths = None
) -> Tensor:
    """`[..., length, features]`: each series, interpolated linearly between its own two ends.

    It is differentiable. A `[time]` series gives `[length]`.

    Args:
        series: `[..., time, features]`, `[time]`, a list of series or a `PackedSequence`.
        by: `"time"` spaces the new steps evenly in time, and `"arc"` evenly along the curve, which
            takes the pace and the pauses out of a drawing or a route.
        lengths: `[...]`, the steps of each padded series.

    >>> softdtw.resample(torch.tensor([0.0, 0.0, 0.0, 6.0]), 4, by="arc")
    tensor([0., 2., 4., 6.])
    """
    check_count(length, "length")
    if by not in ("time", "arc"):
        raise ValueError(f"by must be 'time' or 'arc', got {by!r}")
    given = unwrapped(series)
    batch = as_side(given, lengths, "series", "lengths")
    found = (by_time if by == "time" else by_arc)(batch.near_kernels(), length)
    found = found.clone() if found is batch.values else found.to(batch.values.device)
    flat = (
        not is_ragged(given) and getattr(given, "ndim", 2 if isinstance(given, Batch) else 1) == 1
    )
    return found[:, 0] if flat else found


def by_time(series: Batch, length: int) -> Tensor:
    """`resample`, which gives the values themselves if they have that length."""
    if series.lengths is None and series.values.shape[-2] == length:
        return series.values
    return _at(series, _evenly(series, length) * (series.counts() - 1)[..., None])


def by_arc(series: Batch, length: int, strides: Tensor | None = None) -> Tensor:
    """`resample` along the curve, or along one with these `[..., time - 1]` strides."""
    if strides is None:
        strides = torch.linalg.vector_norm(series.filled().double().diff(dim=-2), dim=-1)
    arc = pad(strides.where(series.mask()[..., 1:], 0), (1, 1)).cumsum(-1)
    wanted = _evenly(series, length) * arc[..., -1:]
    # The last step that has not gone past each place, so that the stride from it is not a pause.
    below = torch.searchsorted(arc.detach(), wanted.detach(), right=True) - 1
    below = below.minimum(series.counts()[..., None] - 1).clamp_min(0)
    start = arc.gather(-1, below)
    stride = arc.gather(-1, below + 1) - start
    return _at(series, below + (wanted - start) / stride.where(stride > 0, 1))


def _evenly(series: Batch, length: int) -> Tensor:
    return torch.linspace(0, 1, length, dtype=torch.float64, device=series.values.device)


def _at(series: Batch, places: Tensor) -> Tensor:
    """The values at `[..., length]` fractional steps."""
    values, last = series.values, series.counts()[..., None, None] - 1
    below = places.detach().nan_to_num(0, 0, 0).long()[..., None]
    lower, upper = (values.take_along_dim(k.minimum(last), -2) for k in (below, below + 1))
    return lower.lerp(upper, (places[..., None] - below).to(values.dtype))
