"""The paths that a search starts from. Each is DTW on *landmarks*: features that any series has."""

import torch
from torch import Tensor
from torch.nn.functional import pad

from softdtw.gromov.spaces import Space

# A little of a second feature settles ties, whose order would differ with x and y swapped.
_TIE_BREAKER = 1 / 64


def landmarks(space: Space, starts: int, side: int) -> Tensor:
    """`[..., starts, n, 2]`: for each start, the features of the steps of side 0 or 1.

    The first three match the arc length and the distances from either end, which no warping
    changes. Then come bent diagonals, in mirrored twos so that x and y can be swapped, and the
    straight one if there is room.
    """
    lengths, n, arc = space.lengths, space.values.shape[-2], arc_lengths(space)
    arc /= arc[..., -1:].clamp_min(1e-300)
    steps = torch.arange(n, device=arc.device, dtype=torch.float64)
    time = steps / (max(n - 1, 1) if lengths is None else (lengths[..., None] - 1).clamp_min(1))
    some_time, some_arc = (time * _TIE_BREAKER).expand_as(arc), arc * _TIE_BREAKER
    features = [arc, some_time]
    if starts > 1:
        ends = pad(space.as_batch().counts()[..., None] - 1, (1, 0))
        rows = space.distances().rows(ends)
        from_first, from_last = (rows / space.size.clamp_min(1e-300)[..., None, None]).unbind(-2)
        features += from_first, some_time, from_last, some_time
    straight = time.expand_as(arc)
    for number in range((starts - 3) // 2):
        mirrored = _bent(time, number).expand_as(arc), straight
        features += mirrored[side], some_arc, mirrored[1 - side], some_arc
    features += straight, some_arc
    return torch.stack(features[: 2 * starts], -2).unflatten(-2, (starts, 2)).mT


def arc_lengths(space: Space) -> Tensor:
    """`[..., n]`: how far each step is along its curve. The padding stays at the end."""
    return pad(space.distances().strides().sqrt(), (1, 0)).cumsum(-1)


def landmarks_along(alignment: Tensor) -> tuple[Tensor, Tensor]:
    """`[pairs, 1, n, 1]` and `[pairs, 1, m, 1]`, which lead back to about this alignment.

    Each step gets the mean of the antidiagonals on which it is visited.
    """
    steps = torch.arange(max(alignment.shape[1:]), device=alignment.device, dtype=torch.float64)
    powers = torch.stack([torch.ones_like(steps), steps], 1)

    def of_rows(table: Tensor) -> Tensor:
        visits, partners = (table.double() @ powers[: table.shape[2]]).unbind(2)
        return (steps[: table.shape[1]] + partners / visits.clamp_min(1e-30))[:, None, :, None]

    return of_rows(alignment), of_rows(alignment.mT)


def _bent(time: Tensor, number: int) -> Tensor:
    """One of a fixed sequence of increasing maps of [0, 1] onto itself."""
    if number == 0:
        return time.square()
    noise = torch.randn(4, generator=torch.Generator().manual_seed(number), device="cpu")
    ramps = [(4 * time - k).clamp(0, 1) for k in range(4)]
    rises = (1.5 * noise).softmax(0).tolist()
    return torch.stack([rise * ramp for rise, ramp in zip(rises, ramps, strict=True)]).sum(0)
