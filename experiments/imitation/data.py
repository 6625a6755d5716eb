"""One demonstration, and the view of it that the agent is given."""

import sys
from pathlib import Path
from typing import Any, Literal

import torch
from torch import Tensor

import softdtw
from experiments.base import Data
from experiments.gan.data import character_trajectories
from experiments.imitation.paths import CURVES, at_uneven_pace, from_origin, thinned
from experiments.imitation.video import VIDEO_SUFFIXES, film, foreground, read_video, track
from softdtw import files

ADDED_FEATURES = 3  # of the embedded view


class Demonstration(Data):
    """A curve driven at an uneven pace, or a user's trajectory or video.

    Args:
        path: a `[time, features]` trajectory in any file that `softdtw.files` reads, or
            character trajectories (`.mat`); for the video view, also a video file or a `.npy` of
            `[time, height, width]` or `[time, height, width, 3]`.
        index: which series, from 0, if the file has several.
        view: what the agent is shown: the path itself (`plane`, in any dimension), the path turned
            and shifted in three more dimensions, or a video of a car that drives it.
        frame_distance: between the frames of a video. Pixel distance is there as a baseline.
        frames: the steps that the agent is shown. A longer file is thinned evenly in time.
        unevenness: from 0, a steady pace along the curve, to 1, full stops between sprints.
        reading: options of `softdtw.files.read`, for a file that can be read in several ways.
        curve: what is demonstrated without a `path`; by default the spiral.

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
        curve: Literal["spiral", "helix", "joints"] | None = None,
    ) -> None:
        super().__init__()
        if frames < 4 or not 0 <= unevenness <= 1:
            raise ValueError(f"need frames ≥ 4 and 0 ≤ unevenness ≤ 1, got {frames}, {unevenness}")
        if path and curve:
            raise ValueError("give --data.path or --data.curve, not both")
        self.view = view
        if path and view != "video" and Path(path).suffix.lower() in VIDEO_SUFFIXES:
            raise ValueError(f"{path} is a video: use configs/imitation-video.yaml")
        video = read_video(Path(path)) if path and view == "video" and index is None else None
        if video is not None:
            self.shown = thinned(video, frames)
            self.truth = track(self.shown)
        elif path:
            self.truth = from_origin(read_trajectory(Path(path), index, reading))
            self.shown = seen_as(view, thinned(self.truth, frames))
        else:
            self.truth = CURVES[curve or "spiral"]()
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
    """The view of a `[time, features]` path."""
    features = path.shape[1]
    if view == "embedded":
        axes = torch.linalg.qr(torch.randn(features + ADDED_FEATURES, features)).Q
        return path @ axes.T + torch.randn(len(axes))
    if view == "video" and features != 2:
        raise ValueError(
            f"the trajectory has {features} features, but the video view needs 2: "
            "use configs/imitation.yaml"
        )
    return film(path) if view == "video" else path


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
    return trajectory
