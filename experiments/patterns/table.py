"""The table in docs/patterns.md: `python -m experiments.patterns.table FOLDER...`."""

import argparse
import time
from pathlib import Path

import numpy as np

import softdtw
from experiments.patterns.data import LabelledSeries
from experiments.tables import fit, print_header, print_row


def nearest_neighbor_accuracy(folder: Path) -> float:
    """Of 1-NN DTW on the series as given, without a band."""
    data = LabelledSeries(str(folder))
    _, nearest = softdtw.nearest_neighbors(data.test.series, data.train.series)
    return float((data.train.labels[nearest[:, 0]] == data.test.labels).double().mean())


def accuracies(folder: Path, seeds: int, *options: str) -> list[float]:
    runs = (fit("patterns", seed, f"--data.path={folder}", *options) for seed in range(seeds))
    return [run.results["test_accuracy"] for run in runs]


def summary(values: list[float]) -> str:
    return f"{100 * np.mean(values):.1f} ± {100 * np.std(values):.1f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="+", type=Path, help="one for each data set")
    parser.add_argument("--seeds", type=int, default=5)
    given = parser.parse_args()
    print_header("Set", "1-NN DTW", "Patterns as found", "Patterns trained", "CPU seconds a run")
    rows = []
    for folder in given.folders:
        found = accuracies(folder, given.seeds, "--model.pattern_learning_rate=0")
        began = time.process_time()
        trained = accuracies(folder, given.seeds)
        seconds = round((time.process_time() - began) / given.seeds)
        baseline = nearest_neighbor_accuracy(folder)
        rows.append((baseline, found, trained))
        print_row(folder.name, f"{100 * baseline:.1f}", summary(found), summary(trained), seconds)
    baseline, found, trained = (np.mean(column, 0) for column in zip(*rows, strict=True))
    print_row("Mean", f"{100 * baseline:.1f}", summary(found), summary(trained), "")


if __name__ == "__main__":
    main()
