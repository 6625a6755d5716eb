"""Pen trajectories: the user's, or generated digits."""

import io
import tarfile
from pathlib import Path
from typing import Any

import numpy as np
import scipy.io
import torch
from torch import Tensor

import softdtw.files
from experiments.base import Data
from experiments.curves import resample, rotate_randomly, standardize

GENERATED = 2000
HELD_OUT = 500  # about so many curves, or a third if that is fewer
# Points that each digit's stroke passes through, as xy on a grid of 10 × 10.
DIGITS = [
    "49 17 03 11 40 62 76 68 49",
    "27 49 45 40",
    "17 39 59 67 54 21 00 40 70",
    "18 49 68 56 35 63 51 30 01",
    "39 25 03 43 73 55 57 54 50",
    "69 29 15 45 63 51 30 01",
    "59 27 03 11 40 62 54 34 02",
    "09 49 79 55 30",
    "68 39 17 45 62 40 11 23 56 68",
    "68 39 17 25 56 68 64 50",
]


class Trajectories(Data):
    """Planar curves, resampled by arc length, centred and scaled, with some held out.

    Args:
        path: MNIST strokes (`.tar.gz`), character trajectories (`.mat`), or any file of series
            with two features that `softdtw.files.read` takes. None generates digits.
        length: the points of each curve.
        batch_size: the real curves that each process draws for a step.
        rotate: turn every training curve by a random angle.
        reading: options of `softdtw.files.read`, for a file that can be read in several ways.
    """

    def __init__(
        self,
        path: str | None = None,
        length: int = 24,
        batch_size: int = 192,
        rotate: bool = False,
        reading: dict[str, Any] | None = None,
    ) -> None:
        super().__init__()
        if length < 2 or batch_size < 2 or batch_size % 2:
            raise ValueError(f"need length ≥ 2 and an even batch_size, got {length}, {batch_size}")
        curves, labels = generated_digits(GENERATED) if path is None else read(Path(path), reading)
        order = torch.randperm(len(curves))
        shapes, labels = standardize(resample(curves[order], length)), labels[order]
        held = stratified(labels, every=max(3, len(shapes) // HELD_OUT))
        self.held_out, self.held_out_labels = shapes[held], labels[held]
        self.upright = shapes[~held]
        self.train = rotate_randomly(self.upright) if rotate else self.upright
        self.batch_size, self.rotate = batch_size, rotate

    def batch(self) -> Tensor:
        turns = torch.arange(self.batch_size) % len(self.train)
        return self.train[torch.randperm(len(self.train))[turns]]


def stratified(labels: Tensor, every: int) -> Tensor:
    """A mask that picks one in `every` members of each class."""
    picked = torch.zeros(len(labels), dtype=torch.bool)
    picked[labels.argsort(stable=True)[::every]] = True
    return picked


def generated_digits(count: int) -> tuple[Tensor, Tensor]:
    """Digits by many writers: each stroke's points are jittered, slanted and joined smoothly."""
    curves, labels = [], torch.arange(count) % len(DIGITS)
    for label in labels.tolist():
        points = torch.tensor([[float(x), float(y)] for x, y in map(list, DIGITS[label].split())])
        points = (points + 0.4 * torch.randn_like(points)) @ (torch.eye(2) + torch.randn(2, 2) / 10)
        curves.append(spline(points))
    return torch.stack(curves), labels


def spline(points: Tensor) -> Tensor:
    """`[48, 2]`: a cubic through the points."""
    image = points.T[None, :, None]
    smooth = torch.nn.functional.interpolate(image, (1, 48), mode="bicubic", align_corners=True)
    return smooth[0, :, 0].T


def read(path: Path, reading: dict[str, Any] | None = None) -> tuple[Tensor, Tensor]:
    """`[count, steps, 2]`, in which short curves repeat their last point, and class numbers."""
    if path.name.endswith(".tar.gz"):
        series, labels = mnist_strokes(path)
    elif path.suffix == ".mat":
        series, labels = character_trajectories(path)
    else:
        found = softdtw.files.read(path, **reading or {})
        series, labels = found.series, np.array(found.labels or [""] * len(found.series))
    if len(series) < 6 or series[0].shape[1] != 2:
        raise ValueError(
            f"{path} must hold at least 6 series of 2 features, x and y; "
            f"it has {len(series)} of {series[0].shape[1]}. configs/gan-series.yaml takes any"
        )
    steps = np.arange(max(2, *map(len, series)))
    curves = np.stack([each.take(steps, 0, mode="clip") - each[0] for each in series])
    if not np.isfinite(curves).all():
        raise ValueError(f"{path} holds values that are not finite")
    classes = np.unique(labels, return_inverse=True)[1]
    return standardize(torch.tensor(curves)).float(), torch.tensor(classes)


def mnist_strokes(path: Path) -> tuple[list[np.ndarray], np.ndarray]:
    """From `NAME-padded-leading.tar.gz` and `NAME-labels.tar.gz` beside it. Strokes are joined."""
    moves = unpacked(path)
    if moves.ndim != 3 or moves.shape[2] != 4:
        raise ValueError(f"{path} should be MNIST strokes, [digits, steps, 4], not {moves.shape}")
    labels = unpacked(path.with_name(f"{path.name.split('-')[0]}-labels.tar.gz"))
    return [digit[digit.any(1), :2].cumsum(0) * [1, -1] for digit in moves], labels


def unpacked(path: Path) -> np.ndarray:
    """The array in an archive of one `.npy` file."""
    try:
        with tarfile.open(path) as archive:
            (file,) = filter(None, map(archive.extractfile, archive))
            return np.load(io.BytesIO(file.read()))
    except (tarfile.TarError, EOFError, ValueError) as error:
        raise ValueError(f"{path} is not an archive of one .npy file") from error


def character_trajectories(path: Path) -> tuple[list[np.ndarray], np.ndarray]:
    """From arrays of x velocity, y velocity and pen force."""
    with path.open("rb") as file:
        try:
            found = scipy.io.loadmat(file, squeeze_me=True)
            return [each[:2].T.cumsum(0) for each in found["xtrain"]], found["ytrain"]
        except (scipy.io.matlab.MatReadError, ValueError, KeyError, IndexError) as error:
            raise ValueError(f"{path} is not a MATLAB file with xtrain and ytrain") from error
