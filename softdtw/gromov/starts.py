"""The paths that the solver starts from. Each is DTW on features that any two series share."""

import torch
from torch import Tensor
from torch.nn.functional import pad

from softdtw.gromov.spaces import Space


def landmarks(space: Space, starts: int, side: int) -> Tensor:
    """`[..., starts, n, 2]`: for each start, the features of the steps of side 0 or 1.

    The first three match the arc length and the distances from either end, which no warping
    changes. Then come bent diagonals, in mirrored twos so that x and y can be swapped, and the
    straight one if there is room.
    """
    space = space._replace(values=space.values.detach())
    counts, mask = space.as_batch().counts(), space.as_batch().mask()
    steps = torch.arange(mask.shape[-1], device=mask.device, dtype=torch.float64)
    time = steps / (counts[..., None] - 1).clamp_min(1)
    arc = pad(space.strides().abs().sqrt(), (1, 0)).mul_(mask).cumsum(-1)
    arc /= arc[..., -1:].clamp_min(1e-300)
    # A little of a second feature settles ties, whose order would differ with x and y swapped.
    features = [(arc, time / 64)]
    for end in (torch.zeros_like(counts), counts - 1)[: starts - 1]:
        features.append((space.distances_from(end), time / 64))
    for number in range((starts - 3) // 2):
        mirrored = (_bent(time, number), arc / 64), (time, arc / 64)
        features += mirrored[side], mirrored[1 - side]
    features.append((time, arc / 64))
    return torch.stack([torch.stack(each, -1) for each in features[:starts]], -3)


def _bent(time: Tensor, number: int) -> Tensor:
    """One of a fixed sequence of increasing maps of [0, 1] onto itself."""
    if number == 0:
        return time.square()
    noise = torch.randn(4, generator=torch.Generator().manual_seed(number), device="cpu")
    ramps = [(4 * time - k).clamp(0, 1) for k in range(4)]
    rises = (1.5 * noise).softmax(0).tolist()
    return torch.stack([rise * ramp for rise, ramp in zip(rises, ramps, strict=True)]).sum(0)
