"""One demonstration, and the view of it that the agent is given."""

import sys
from pathlib import Path
from typing import Any, Literal

import torch
from torch import Tensor

import softdtw
from experiments.base import Data
from experiments.curves import resample
from experiments.gan.data import character_trajectories
from experiments.imitation.video import film, foreground, read_video, track
from softdtw import files

PATH_LENGTH = 8.0
EMBEDDING_FEATURES = 5


class Demonstration(Data):
    """A spiral driven at an uneven pace, or a user's trajectory or video.

    Args:
        path: a `[time, features]` trajectory in any file that `softdtw.files` reads, or
            character trajectories (`.mat`); for the video view, also a `.npy` of
            `[time, height, width]` or `[time, height, width, 3]`.
        index: which series, from 0, if the file has several.
        view: what the agent is shown of a path in the plane: the path itself, the path turned
            and shifted in five dimensions, or a video of a car that drives it.
        frame_distance: between the frames of a video. Pixel distance is there as a baseline.
        frames: the steps that the agent is shown. A longer file is thinned evenly in time.
        unevenness: from 0, a steady pace along the spiral, to 1, full stops between sprints.
        reading: options of `softdtw.files.read`, for a file that can be read in several ways.

    Attributes:
        shown: the view, `[time, features]` or `[time, height, width]`.
        distances: `[time, time]` between its steps.
        truth: the path itself, only for scoring and pictures.
    """

    def __init__(
        self,
        path: str | None = None,
        index: int | None = None,
        view: Literal["plane", "embedded", "video"] = "plane",
        frame_distance: Literal["wasserstein", "pixels"] = "wasserstein",
        frames: int = 100,
        unevenness: float = 0.9,
        reading: dict[str, Any] | None = None,
    ) -> None:
        super().__init__()
        if frames < 4 or not 0 <= unevenness <= 1:
            raise ValueError(f"need frames ≥ 4 and 0 ≤ unevenness ≤ 1, got {frames}, {unevenness}")
        self.view = view
        video = read_video(Path(path)) if path and view == "video" and index is None else None
        if video is not None:
            self.shown = thinned(video, frames)
            self.truth = track(self.shown)
        elif path:
            self.truth = read_trajectory(Path(path), index, reading)
            self.shown = seen_as(view, thinned(self.truth, frames))
        else:
            self.truth = spiral()
            self.shown = seen_as(view, at_uneven_pace(self.truth, frames, unevenness))

        steps = self.shown.flatten(1)
        if view == "video" and frame_distance == "wasserstein":
            lit, (_, height, width) = foreground(self.shown).flatten(1), self.shown.shape
            self.distances = softdtw.frame_wasserstein(lit, lit, (height, width))
        else:
            self.distances = torch.cdist(steps.double(), steps.double()).fill_diagonal_(0).float()

    def batch(self) -> tuple[Tensor, Tensor]:
        return self.shown, self.distances


def seen_as(view: str, path: Tensor) -> Tensor:
    """The view of a path. One that is not in the plane already counts as embedded."""
    if path.shape[1] != 2:
        if view != "embedded":
            raise ValueError(
                f"the trajectory has {path.shape[1]} features, but the {view} view needs 2: "
                "use configs/imitation-gromov.yaml"
            )
        return path
    if view == "embedded":
        axes = torch.linalg.qr(torch.randn(EMBEDDING_FEATURES, 2)).Q
        return path @ axes.T + torch.randn(EMBEDDING_FEATURES)
    return film(path) if view == "video" else path


def thinned(steps: Tensor, most: int) -> Tensor:
    return steps[torch.linspace(0, len(steps) - 1, min(most, len(steps))).round().long()]


def from_origin(path: Tensor) -> Tensor:
    """The path moved to where the agent starts, and scaled to a length that it can cover."""
    length = thinned(path, 100).diff(dim=0).norm(dim=1).sum()  # coarsely, to leave out jitter
    return ((path - path[0]) * PATH_LENGTH / length).float()


def spiral() -> Tensor:
    """Two turns outwards, as 2,000 evenly spaced points."""
    radius, angle = torch.linspace(0.25, 1, 2000), torch.linspace(0, 4 * torch.pi, 2000)
    return from_origin(
        resample(torch.stack([radius * angle.sin(), -radius * angle.cos()], 1), 2000)
    )


def at_uneven_pace(path: Tensor, frames: int, unevenness: float) -> Tensor:
    """Points of an evenly spaced path, with two sprints and two crawls at random places."""
    phase = torch.linspace(0, 4 * torch.pi, frames) + 2 * torch.pi * torch.rand(())
    covered = (1 + unevenness * phase.sin()).square().cumsum(0)
    share = (covered - covered[0]) / (covered[-1] - covered[0])
    return path[(share * (len(path) - 1)).round().long()]


def read_trajectory(path: Path, index: int | None, reading: dict[str, Any] | None) -> Tensor:
    if path.suffix == ".mat":
        series, _ = character_trajectories(path)
    else:
        series, summary, *_ = files.read(path, single=True, **reading or {})
        print(f"{path}: {summary}", file=sys.stderr)
    if not (len(series) == 1 if index is None else 0 <= index < len(series)):
        raise ValueError(
            f"{path} holds {len(series)} series: choose one with --data.index, from 0 to "
            f"{len(series) - 1}; for a video, use configs/imitation-video.yaml"
        )
    trajectory = torch.from_numpy(series[index or 0])
    if (trajectory == trajectory[0]).all():
        raise ValueError(f"{path}: the trajectory never moves")
    return from_origin(trajectory)
