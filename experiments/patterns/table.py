"""The tables in docs/patterns.md: `python -m experiments.patterns.table [FOLDER...]`.

Without folders it scores the generated machine runs. ROCKET is left out unless aeon is installed.
"""

import argparse
import time
from collections.abc import Callable, Sequence
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
import torch

from experiments.patterns.data import MachineRuns, read_folder
from experiments.patterns.generated import CHATTER, COMMANDS
from experiments.patterns.reading import Split
from experiments.tables import print_header, print_row
from softdtw.estimators import KNeighborsClassifier, PatternClassifier, Recording

Method = Callable[[Sequence[Split], int], float]
"""From a training and a test set and a seed, to the accuracy in percent."""


def accuracy(model: Any, splits: Sequence[Split], form: Callable[[list[Recording]], Any]) -> float:
    train, test = splits
    model.fit(form(train.recordings), np.array(train.labels))
    return 100 * model.score(form(test.recordings), np.array(test.labels))


def numbers(recordings: list[Recording]) -> list[np.ndarray]:
    return [np.asarray(each.values, float) for each in recordings]


def nearest_neighbor(splits: Sequence[Split], seed: int) -> float:
    """1-NN DTW on the series as given, without a band."""
    return accuracy(KNeighborsClassifier(), splits, numbers)


def rocket(splits: Sequence[Split], seed: int) -> float:
    """With aeon's defaults. It needs equal lengths, so shorter series repeat their last step."""
    from aeon.classification.convolution_based import RocketClassifier

    length = max(len(each.values) for split in splits for each in split.recordings)

    def channels_first(recordings: list[Recording]) -> np.ndarray:
        padded = (np.pad(x, ((0, length - len(x)), (0, 0)), "edge") for x in numbers(recordings))
        return np.stack([each.T for each in padded])

    return accuracy(RocketClassifier(random_state=seed), splits, channels_first)


def patterns(splits: Sequence[Split], seed: int) -> float:
    return accuracy(PatternClassifier(random_state=seed), splits, list)


def changed(change: Callable[[Recording], Recording], method: Method) -> Method:
    """`method` on recordings that are changed first."""
    return lambda splits, seed: method(
        [split._replace(recordings=[*map(change, split.recordings)]) for split in splits], seed
    )


def events_as_features(recording: Recording) -> Recording:
    """Standardised sensors, then a feature for each event name that is 4 where it happens."""
    names, values = [*COMMANDS, *CHATTER], np.asarray(recording.values, float)
    marks = np.zeros((len(values), len(names)))
    for step, name in recording.events:
        marks[int(step), names.index(name)] = 4
    return Recording(np.hstack([(values - values.mean(0)) / values.std(0), marks]))


def summary(values: Any) -> str:
    return f"{np.mean(values):.1f}" + (f" ± {np.std(values):.1f}" if len(values) > 1 else "")


def compare_on_files(folders: list[Path], seeds: range, baselines: dict[str, Method]) -> None:
    methods = {**baselines, "Patterns": patterns}
    print_header("Set", "Training series × steps", *methods, "CPU seconds")
    rows = []
    for folder in folders:
        splits = read_folder(folder, {"interpolate": True})
        row = []
        for method in methods.values():
            began = time.process_time()
            row.append(
                [
                    method(splits, seed)
                    for seed in (seeds[:1] if method is nearest_neighbor else seeds)
                ]
            )
        seconds = round((time.process_time() - began) / len(seeds))
        lengths = [len(each.values) for each in splits[0].recordings]
        print_row(
            folder.name, f"{len(lengths)} × {np.mean(lengths):.0f}", *map(summary, row), seconds
        )
        rows.append(row)
    print_row("Mean", "", *(summary(np.mean(each, 0)) for each in zip(*rows, strict=True)), "")


def compare_on_machine_runs(seeds: range, baselines: dict[str, Method]) -> None:
    as_features = partial(changed, events_as_features)
    methods = {
        **{f"{name}, events as features": as_features(each) for name, each in baselines.items()},
        "Patterns, sensors alone": changed(lambda each: Recording(each.values), patterns),
        "Patterns, log alone": changed(lambda x: Recording(0 * x.values, x.events), patterns),
        "Patterns, both": patterns,
    }
    print_header("Method", "Accuracy")
    for name, method in methods.items():
        scores = []
        for seed in seeds:
            torch.manual_seed(seed)
            data = MachineRuns()
            scores.append(method([data.train, data.test], seed))
        print_row(name, summary(scores))


def main(args: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="*", type=Path, help="one for each data set")
    parser.add_argument("--seeds", type=int, default=3)
    given = parser.parse_args(args)
    baselines: dict[str, Method] = {"1-NN DTW": nearest_neighbor}
    if find_spec("aeon"):
        baselines["ROCKET"] = rocket
    if given.folders:
        compare_on_files(given.folders, range(given.seeds), baselines)
    else:
        compare_on_machine_runs(range(given.seeds), baselines)


if __name__ == "__main__":
    main()
