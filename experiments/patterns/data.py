"""Labelled series: a pair of files, or a generated set."""

from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from experiments.base import Data
from experiments.patterns.generated import machine_runs, planted
from experiments.patterns.reading import Split, log_beside, read_split
from softdtw import files
from softdtw.estimators import Recording


class LabelledSeries(Data):
    """Training and test series, of any lengths and features. By default, motifs planted in noise.

    Args:
        path: a folder with `NAME_TRAIN` and `NAME_TEST` files, as in the UCR and UEA archives.
        resolution: to save time, skip the scales at which a series has more steps than this.
        batch_size: the series in a step. By default from 48 long ones to 512 short ones.
        reading: options of `softdtw.files.read`, and the `name` of the set if there are several.
    """

    def __init__(
        self,
        path: str | None = None,
        resolution: int | None = None,
        batch_size: int | None = None,
        reading: dict[str, Any] | None = None,
    ) -> None:
        super().__init__()
        self.resolution, self.batch_size = resolution, batch_size
        self.train, self.test = read_folder(Path(path), reading or {}) if path else self.generate()

    def generate(self) -> list[Split]:
        sets = planted(45), planted(90)
        return [Split([*map(Recording, series)], labels) for series, labels in sets]

    def batch(self) -> Tensor:
        """The training series in a random order, of which the model takes the first."""
        return torch.randperm(len(self.train.recordings))


class MachineRuns(LabelledSeries):
    """The same, but by default a pump's sensors and log, which only together give the class."""

    def generate(self) -> list[Split]:
        return [Split(*machine_runs(80)), Split(*machine_runs(200))]


def read_folder(folder: Path, reading: dict[str, Any]) -> list[Split]:
    """The training and the test set, once they are known to go together."""
    options = {key: value for key, value in reading.items() if key != "name"}
    paths = files.train_and_test(folder, reading.get("name"))
    train = read_split(paths[0], options)
    if "labels" in options:  # y_train.txt goes with y_test.txt
        before, part, after = max(
            (str(options["labels"]).rpartition(each) for each in ("TRAIN", "train")),
            key=lambda parts: len(parts[0] + parts[1]),
        )
        options["labels"] = before + {"TRAIN": "TEST", "train": "test", "": ""}[part] + after
    test = read_split(paths[1], options, train.features)

    for path, split in zip(paths, (train, test), strict=True):
        if split.labels is None:
            raise files.FileError(f"{path} has no labels", ("label", "COLUMN"), ("labels", "FILE"))
    if len({log_beside(path).exists() for path in paths}) > 1:
        raise ValueError(f"{' and '.join(map(str, map(log_beside, paths)))} must both exist")
    if len(classes := set(train.labels or ())) < 2:
        raise ValueError(f"{folder}: the training file must hold at least two classes")
    if unseen := sorted(set(test.labels or ()) - classes):
        raise ValueError(f"{folder}: the test class {unseen[0]!r} has no training series")
    ours, theirs = (split.recordings[0].values.shape[1] for split in (train, test))
    if ours != theirs:
        raise ValueError(f"{folder}: training series have {ours} features, test series {theirs}")
    return [train, test]
