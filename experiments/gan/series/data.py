"""Series of any features, units and lengths: the user's, or generated ones."""

import sys
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from experiments.base import Data
from experiments.gan.data import stratified
from softdtw import files
from softdtw.files import Dataset

GENERATED = 120
FEWEST_SERIES = 6
FEWEST_IN_A_CLASS = 3  # on average
WINDOWS, SHORTEST_WINDOW, LONGEST_WINDOW = 32, 2, 128  # for cutting up a few recordings


class Labelled(NamedTuple):
    series: list[Tensor]
    """Each `[time, features]`, in float64 and in the user's units."""
    labels: Tensor
    """Indices into the classes: all 0 if there are none, and -1 for a class not trained on."""

    def select(self, indices: Tensor) -> "Labelled":
        return Labelled([self.series[k] for k in indices.tolist()], self.labels[indices])


class SeriesSet(Data):
    """Training series, and held-out series to judge samples by.

    Args:
        path: any file that `softdtw.files.read` takes, or a folder with `NAME_TRAIN` and
            `NAME_TEST` files, of which the second is held out. None generates series.
        hold_out: keep a quarter of a single file from training. Without it nothing is judged.
        conditional: generate each class by itself, if the series have labels.
        window: cut the series into windows of so many steps. Fewer than six series are always cut.
        batch_size: the real series that each process draws for a step.
        reading: options of `softdtw.files.read`, for a file that can be read in several ways.
    """

    def __init__(
        self,
        path: str | None = None,
        hold_out: bool = True,
        conditional: bool = True,
        window: int | None = None,
        batch_size: int = 16,
        reading: dict[str, Any] | None = None,
    ) -> None:
        super().__init__()
        if batch_size < 2 or (window is not None and window < 1):
            raise ValueError(f"need batch_size ≥ 2 and window ≥ 1, got {batch_size} and {window}")
        train, *test = [ringing(GENERATED)] if path is None else read(Path(path), reading or {})
        if window is None and len(train.series) < FEWEST_SERIES:
            steps = sum(map(len, train.series))
            window = min(max(steps // WINDOWS, SHORTEST_WINDOW), LONGEST_WINDOW)
        if window is not None:
            train, *test = (windows(each, window) for each in (train, *test))
            note(f"Cut into {len(train.series)} series of {window} steps; see --data.window")
        if len(train.series) < FEWEST_SERIES:
            raise ValueError(
                f"{path} is too small to learn from: it gives {len(train.series)} series of "
                f"{window} steps, and at least {FEWEST_SERIES} are needed"
            )

        names = train.labels if conditional and train.labels else []
        if len(set(names)) * FEWEST_IN_A_CLASS > len(names):
            note(f"Leaving out the labels: {len(set(names))} are too many to be classes")
            names = []
        held = torch.zeros(len(train.series), dtype=torch.bool)
        if hold_out and not test:
            order = torch.randperm(len(held))
            held[order] = stratified(labelled(train, sorted(set(names))).labels[order], every=4)
        self.classes = sorted({name for name, out in zip(names, held, strict=False) if not out})
        self.features, self.batch_size = train.features or [], batch_size
        whole = labelled(train, self.classes)
        self.train = whole.select((~held).nonzero()[:, 0])
        self.held_out = (
            labelled(test[0], self.classes) if test else whole.select(held.nonzero()[:, 0])
        )

    def batch(self) -> Tensor:
        """Indices of training series."""
        return torch.randperm(len(self.train.series))[: self.batch_size]


def note(text: str) -> None:
    print(text, file=sys.stderr)


def read(path: Path, reading: dict[str, Any]) -> list[Dataset]:
    """A file's series, or a folder's training and test series."""
    if path.is_dir() and "labels" in reading:
        raise ValueError("one file of labels cannot serve two of series: give the training file")
    datasets, options = [], dict(reading)
    for file in files.train_and_test(path, options.pop("name", None)) if path.is_dir() else [path]:
        found = files.read(file, **options)
        if len(found.series) < FEWEST_SERIES and file == path:
            # A few columns are the features of one recording, and must not be pooled as one.
            found = files.read(file, **{"single": True, **options})
        note(f"{file}: {found.summary}")
        datasets.append(found)
    ours, theirs = (datasets[k].series[0].shape[1] for k in (0, -1))
    if ours != theirs:
        raise ValueError(f"{path}: training series have {ours} features, test series {theirs}")
    names = [each.features for each in datasets if each.features]
    if len(names) == 2 and names[0] != names[1]:
        raise ValueError(f"{path}: the training features are {names[0]}, the test ones {names[1]}")
    return datasets


def windows(found: Dataset, steps: int) -> Dataset:
    """Each series cut into windows that do not overlap. A shorter remainder is dropped."""
    cuts = [
        (k, each[stop - steps : stop])
        for k, each in enumerate(found.series)
        for stop in range(steps, len(each) + 1, steps)
    ]
    labels = found.labels and [found.labels[k] for k, _ in cuts]
    return found._replace(series=[window for _, window in cuts], labels=labels)


def labelled(found: Dataset, classes: list[str]) -> Labelled:
    numbers = {name: k for k, name in enumerate(classes)}
    names = found.labels or [""] * len(found.series)
    labels = [numbers.get(name, -1) if classes else 0 for name in names]
    return Labelled([*map(torch.tensor, found.series)], torch.tensor(labels, dtype=torch.long))


def ringing(count: int) -> Dataset:
    """A struck spring's swing, in metres, and its temperature, in kelvin, for 40 to 59 steps."""
    series, labels = [], [("stiff", "soft")[k % 2] for k in range(count)]
    for label in labels:
        length, strike = int(torch.randint(40, 60, ())), 4 + 10 * torch.rand(())
        period = (8 if label == "stiff" else 16) * (0.85 + 0.3 * torch.rand(()))
        since = (torch.arange(length) - strike).clamp(min=0)
        swing = (1 + torch.rand(())) * (2 * torch.pi * since / period).sin() * (-since / 20).exp()
        heat = swing.square().cumsum(0) / 10 + torch.randn(())
        values = torch.stack([swing, heat], 1) + 0.04 * torch.randn(length, 2)
        series.append(values.double().numpy() * np.array([1e-3, 1]) + np.array([0, 293]))
    return Dataset(series, "generated", labels, features=["swing", "temperature"])
