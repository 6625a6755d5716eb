"""The built-in curves, and the pace at which a path is shown."""

import torch
from torch import Tensor
from torch.nn.functional import interpolate

from experiments.curves import resample

PATH_LENGTH = 8.0
POINTS = 2000  # evenly spaced along a built-in curve


def spiral() -> Tensor:
    """Two turns outwards, in the plane."""
    radius, angle = torch.linspace(0.25, 1, POINTS), torch.linspace(0, 4 * torch.pi, POINTS)
    return evenly_spaced(torch.stack([radius * angle.sin(), -radius * angle.cos()], 1))


def helix() -> Tensor:
    """Three turns in three dimensions, one and a half times as high as wide."""
    angle = torch.linspace(0, 6 * torch.pi, POINTS)
    return evenly_spaced(torch.stack([angle.sin(), -angle.cos(), torch.linspace(0, 3, POINTS)], 1))


def joints() -> Tensor:
    """Seven joint angles. Each swings from half a time to three times, with a phase of its own."""
    angle = torch.linspace(0, 2 * torch.pi, POINTS).outer(torch.linspace(0.5, 3, 7))
    return evenly_spaced((angle + 2 * torch.pi * torch.rand(7)).sin())


CURVES = {"spiral": spiral, "helix": helix, "joints": joints}


def evenly_spaced(curve: Tensor) -> Tensor:
    return from_origin(resample(curve, POINTS))


def from_origin(path: Tensor) -> Tensor:
    """The path moved to where the agent starts, and scaled to a length that it can cover."""
    length = thinned(path, 100).diff(dim=0).norm(dim=1).sum()  # coarsely, to leave out jitter
    return ((path - path[0]) * PATH_LENGTH / length).float()


def thinned(steps: Tensor, most: int) -> Tensor:
    return steps[torch.linspace(0, len(steps) - 1, min(most, len(steps))).round().long()]


def stretched(path: Tensor, length: int) -> Tensor:
    """`[length, features]`, interpolated evenly in time."""
    return interpolate(path.T[None], length, mode="linear", align_corners=True)[0].T


def at_uneven_pace(path: Tensor, frames: int, unevenness: float) -> Tensor:
    """`frames` steps of a path, with two sprints and two crawls at random places."""
    phase = torch.linspace(0, 4 * torch.pi, frames) + 2 * torch.pi * torch.rand(())
    covered = (1 + unevenness * phase.sin()).square().cumsum(0)
    fraction = (covered - covered[0]) / (covered[-1] - covered[0])
    return path[(fraction * (len(path) - 1)).round().long()]
