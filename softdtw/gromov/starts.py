"""The paths that the solver starts from. Each is DTW on features that any two series share."""

import torch
from torch import Tensor

from softdtw.gromov.spaces import Space

_FEATURES = 2
_NAMED = 5


def landmarks(space: Space, starts: int, side: int) -> Tensor:
    """`[..., starts, n, 2]`: for each start, the features of one side's steps."""
    counts, mask = space.as_batch().counts(), space.as_batch().mask()
    steps = torch.arange(mask.shape[-1], device=mask.device, dtype=torch.float64)
    time = steps / (counts[..., None] - 1).clamp_min(1)
    arc = torch.nn.functional.pad(space.strides().abs().sqrt(), (1, 0)).mul_(mask).cumsum(-1)
    arc /= arc[..., -1:].clamp_min(1e-300)
    first = space.distances_from(torch.zeros_like(counts))
    last = space.distances_from(counts - 1)
    # Time alone has ties, whose order would differ with x and y swapped.
    features = [
        (time, arc / 64),
        (first, last),
        (arc, time / 64),
        (first, time / 64),
        (last, time / 64),
    ][:starts]
    for k in range(_NAMED, starts):
        features.append((_bent(time, (k - _NAMED) // 2) if k % 2 == side else time, arc / 64))
    return torch.stack([torch.stack(each, -1) for each in features], -3)


def _bent(time: Tensor, number: int) -> Tensor:
    """One of a fixed sequence of increasing maps of [0, 1] onto itself."""
    slopes = torch.randn(4, generator=torch.Generator().manual_seed(number)).mul(1.5).softmax(0)
    return sum(slope * (4 * time - k).clamp(0, 1) for k, slope in enumerate(slopes.tolist()))
