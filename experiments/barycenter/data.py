"""A set of series to average."""

import json
import sys
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from experiments.base import Data
from experiments.curves import resample, rotate_randomly, standardize
from softdtw import files

POINTS = 64  # of a drawing


class Members(Data):
    """Generated drawings of a fish, or the series in a file.

    Args:
        path: any file that `softdtw.files` reads. Of Quick, Draw! drawings, those that the game
            recognised are resampled by arc length, centred and scaled. Other series are averaged
            as they are.
        label: keep only the series of this class.
        count: keep only the first so many; of drawings, those with the fewest strokes.
        rotate: turn each member by a random angle.
        batch_size: the most members in a step.
        reading: options of `softdtw.files.read`, for a file that can be read in several ways.
    """

    def __init__(
        self,
        path: str | None = None,
        label: str | int | None = None,
        count: int | None = None,
        rotate: bool = False,
        batch_size: int = 32,
        reading: dict[str, Any] | None = None,
    ) -> None:
        super().__init__()
        if batch_size < 1 or (count is not None and count < 1):
            raise ValueError(f"{count=} and {batch_size=} must both be at least 1")
        series, self.drawings = (
            read(path, label, reading) if path else (list(fishes(24).unbind()), True)
        )
        self.series, self.batch_size = series[:count], batch_size
        if rotate:
            if not self.drawings:
                raise ValueError(f"rotate is for drawings, which {path} does not hold")
            self.series = [*rotate_randomly(torch.stack(self.series))]
        # Training sees series of unit size, so that one gamma and learning rate suit any units.
        steps = torch.cat(self.series).double()
        self.offset = steps.mean(0)
        self.scale = float((steps - self.offset).square().sum(1).mean().sqrt()) or 1.0
        self.scaled = [((each - self.offset) / self.scale).float() for each in self.series]

    def batch(self) -> list[Tensor]:
        return [
            self.scaled[k] for k in torch.randperm(len(self.scaled))[: self.batch_size].tolist()
        ]


def read(
    path: str, label: str | int | None = None, reading: dict[str, Any] | None = None
) -> tuple[list[Tensor], bool]:
    """The series, and whether they are drawings, which come in order of their number of strokes."""
    contents = files.read(path, **reading or {})
    print(f"{path}: {contents.summary}", file=sys.stderr)
    kept = [*range(len(contents.series))]
    if label is not None:
        kept = [k for k, each in enumerate(contents.labels or []) if each == str(label)]
        if not kept:
            known = ", ".join(sorted(set(contents.labels or ["none"]))[:20])
            raise ValueError(f"{path} has no series labelled {label}; its labels are {known}")
    if contents.strokes is None:
        return [torch.from_numpy(contents.series[k]) for k in kept], False
    rows = filter(str.strip, Path(path).read_text("utf-8-sig").split("\n"))
    recognized = [json.loads(row).get("recognized", True) for row in rows]
    if not (kept := [k for k in kept if recognized[k]]):
        raise ValueError(f"{path} has no drawing that the game recognised")
    kept.sort(key=contents.strokes.__getitem__)
    # Repeating the last point gives even a single dot a line to resample.
    lines = (np.pad(contents.series[k], ((0, 1), (0, 0)), mode="edge") for k in kept)
    return [standardize(resample(torch.from_numpy(each), POINTS)).float() for each in lines], True


def fishes(count: int) -> Tensor:
    """`[count, POINTS, 2]`: one outline, in proportions and at speeds that differ."""
    angle = torch.linspace(0, 2 * torch.pi, 400)  # the fish curve, from the nose
    curve = torch.stack([angle.cos() - angle.sin().square() / 2**0.5, angle.cos() * angle.sin()], 1)
    outline = resample(curve, 400)
    speeds = torch.nn.functional.interpolate(torch.randn(count, 1, 6), POINTS, mode="linear")
    covered = (0.8 * speeds[:, 0]).exp().cumsum(1)
    shares = (covered - covered[:, :1]) / (covered[:, -1:] - covered[:, :1])
    shapes = outline[(399 * shares).round().long()] @ (torch.eye(2) + torch.randn(count, 2, 2) / 10)
    return standardize(shapes + 0.015 * torch.randn_like(shapes))
