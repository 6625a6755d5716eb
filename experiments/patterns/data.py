"""Labelled series: a pair of files, or noise with a warped motif planted in each series."""

import math
import sys
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import Tensor

from experiments.base import Data
from softdtw import files

MOTIFS = {"peak": [0, 1, 2, 1, 0], "step": [0, -1, -1, 1, 1, 0], "wave": [0, 1, -1, 1, -1, 0]}


class Split(NamedTuple):
    series: list[Tensor]  # as given
    inputs: list[Tensor]  # as the model sees them
    labels: Tensor  # indices into `classes`


class LabelledSeries(Data):
    """Training and test series, of any lengths and features.

    Args:
        path: a folder with `NAME_TRAIN` and `NAME_TEST` files, as in the UCR and UEA archives.
        resolution: longer series are averaged down to about this many steps.
        batch_size: the most series in a step.
        reading: options of `softdtw.files.read`, for a file that can be read in several ways.
    """

    def __init__(
        self,
        path: str | None = None,
        resolution: int = 128,
        batch_size: int = 64,
        reading: dict[str, Any] | None = None,
    ) -> None:
        super().__init__()
        if resolution < 2 or batch_size < 2:
            raise ValueError(f"{resolution=} and {batch_size=} must both be at least 2")
        train, test = read_folder(Path(path), reading) if path else (planted(45), planted(90))
        self.classes = sorted(set(train[1]))
        if len(self.classes) < 2:
            raise ValueError(f"{path}: the training file must hold at least two classes")
        if unseen := sorted(set(test[1]) - set(self.classes)):
            raise ValueError(f"{path}: the test class {unseen[0]!r} has no training series")
        if (ours := train[0][0].shape[1]) != (theirs := test[0][0].shape[1]):
            raise ValueError(f"{path}: training series have {ours} features, test series {theirs}")

        self.batch_size = batch_size
        self.stride = math.ceil(sum(map(len, train[0])) / len(train[0]) / resolution)
        steps = torch.cat([self.levels_and_slopes(each) for each in train[0]])
        self.mean, self.spread = steps.mean(0), steps.std(0)
        self.spread[self.spread == 0] = 1
        self.spread[ours:] *= 2  # slopes are noisier than levels, so they count for less
        self.train, self.test = self.split(*train), self.split(*test)

    def levels_and_slopes(self, series: Tensor) -> Tensor:
        """Slopes let a pattern tell a shape from a mere level."""
        levels = torch.nn.functional.avg_pool1d(series.T, self.stride, ceil_mode=True).T
        padded = torch.cat([levels[:1], levels, levels[-1:]])
        return torch.cat([levels, padded[2:] - padded[:-2]], 1)

    def split(self, series: list[Tensor], labels: list[str]) -> Split:
        inputs = [((self.levels_and_slopes(x) - self.mean) / self.spread).float() for x in series]
        return Split(series, inputs, torch.tensor([*map(self.classes.index, labels)]))

    def batch(self) -> tuple[list[Tensor], Tensor]:
        chosen = torch.randperm(len(self.train.labels))[: self.batch_size]
        return [self.train.inputs[k] for k in chosen.tolist()], self.train.labels[chosen]


def read_folder(
    folder: Path, reading: dict[str, Any] | None
) -> list[tuple[list[Tensor], list[str]]]:
    """The series and labels of the training file, then those of the test file."""
    splits = []
    for part in ("TRAIN", "TEST"):
        # The archives ship each set in several formats; the first of these is read.
        suffixes = (".tsv", ".ts", ".csv", ".npz", ".ndjson")
        found = next(filter(None, (sorted(folder.glob(f"*_{part}{end}")) for end in suffixes)), [])
        if len(found) != 1:
            raise ValueError(
                f"{folder} must be a folder with one NAME_{part} file ({', '.join(suffixes)}), "
                f"found {len(found)}"
            )
        contents = files.read(found[0], **reading or {})
        if contents.labels is None:
            raise ValueError(f"{found[0]} has no labels: {contents.summary}")
        print(f"{found[0]}: {contents.summary}", file=sys.stderr)
        splits.append(([*map(torch.from_numpy, contents.series)], contents.labels))
    return splits


def planted(count: int) -> tuple[list[Tensor], list[str]]:
    """Drifting noise of 80 to 119 steps; somewhere in each, its class's motif at some speed."""
    labels = [[*MOTIFS][k % len(MOTIFS)] for k in range(count)]
    series = []
    for label in labels:
        length, width = int(torch.randint(80, 120, ())), int(torch.randint(14, 26, ()))
        start = int(torch.randint(length - width, ()))
        noise = 0.1 * torch.randn(length).cumsum(0) + 0.15 * torch.randn(length)
        knots = torch.tensor(MOTIFS[label], dtype=torch.float32)[None, None]
        motif = torch.nn.functional.interpolate(knots, width, mode="linear", align_corners=True)
        noise[start : start + width] += motif[0, 0]
        series.append(noise[:, None])
    return series, labels
