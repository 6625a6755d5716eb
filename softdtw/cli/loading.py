"""The command's input files, read and checked against what the verb needs."""

from argparse import Namespace
from pathlib import Path
from typing import Any

import numpy as np

from softdtw import files
from softdtw.cli.arguments import PER_FILE, VERBS
from softdtw.files import Dataset, FileError
from softdtw.files.dataset import counted, quoted
from softdtw.files.numerals import is_number


def load(options: Namespace) -> list[Dataset]:
    """For each file, the series that the verb works on."""
    paths = options.files
    requests = [(path, _reading(options, k)) for k, path in enumerate(paths)]
    datasets: list[Dataset] = []
    for path, reading in requests:  # two series are often picked from one file: read it once
        same = datasets and (path, reading) == requests[0]
        datasets.append(datasets[0] if same else files.read(path, **reading))
    if select := _SELECTIONS.get(options.verb):
        datasets = select(options, datasets)
    if len(datasets) == 2 and options.metric != "gromov":
        datasets[1] = _with_same_features(paths, *datasets)
    if not options.z_normalize:
        return datasets
    # A query has to stay in the units of the recording that it is a part of.
    standard = None if VERBS[options.verb].whole else datasets[1].series[0]
    return [_z_normalized(each, standard) for each in datasets]


def label_key(label: str) -> Any:
    """What labels are compared by: one file's 1 is another's 1.0."""
    try:
        number = float(label)
    except ValueError:
        return label
    return (
        int(number) if number.is_integer() and abs(number) < 2**53 and is_number(label) else label
    )


def _reading(options: Namespace, index: int) -> dict[str, Any]:
    """The keywords of `files.read` for one of the files."""

    def is_table(path: Path) -> bool:
        return path.suffix.lower() not in files.OTHER_FORMATS

    names = ["layout", "interpolate", "decimal", "dates", "encoding"]
    if is_table(options.files[index]) or not any(map(is_table, options.files)):
        names += ["label", "time", "id", "values", "keep", "ignore", "header"]
    reading = {name: getattr(options, name) for name in names}
    for name in PER_FILE:
        given = getattr(options, name) or [None]
        reading[name] = given[min(index, len(given) - 1)]
    if index and len(options.labels or ()) == 1 and options.files[index] != options.files[0]:
        reading["labels"] = None  # they are the first file's labels
    reading["single"] = VERBS[options.verb].single and vars(options).get("pick") is None
    return reading


def _for_picks(options: Namespace, datasets: list[Dataset]) -> list[Dataset]:
    picks = options.pick or (None, None)
    return [_picked(*each) for each in zip(options.files, datasets, picks, strict=True)]


def _for_barycenter(options: Namespace, datasets: list[Dataset]) -> list[Dataset]:
    if options.only is None:
        return datasets
    return [_with_label(options.files[0], datasets[0], options.only)]


def _for_cluster(options: Namespace, datasets: list[Dataset]) -> list[Dataset]:
    _check_enough(options.files[0], datasets[0], options.clusters)
    return datasets


def _for_classify(options: Namespace, datasets: list[Dataset]) -> list[Dataset]:
    if datasets[0].labels is None:
        cause = f"{options.files[0]}: no labels to learn from"
        raise FileError(cause, ("label", "COLUMN"), ("labels", "FILE"))
    _check_enough(options.files[0], datasets[0], options.neighbors)
    return datasets


_SELECTIONS = {
    "align": _for_picks,
    "find": _for_picks,
    "barycenter": _for_barycenter,
    "cluster": _for_cluster,
    "classify": _for_classify,
}


def _check_enough(path: Path, dataset: Dataset, wanted: int) -> None:
    if wanted > (count := len(dataset.series)):
        raise FileError(f"{path}: -k {wanted} needs as many series, but there are {count}")


def _subset(dataset: Dataset, indices: list[int], note: str) -> Dataset:
    def chosen(each: Any) -> Any:
        return each and [each[k] for k in indices]

    return dataset._replace(
        series=chosen(dataset.series),
        labels=chosen(dataset.labels),
        names=chosen(dataset.names),
        strokes=chosen(dataset.strokes),
        summary=f"{dataset.summary}; using {note}",
    )


def _picked(path: Path, dataset: Dataset, number: int | None) -> Dataset:
    count = len(dataset.series)
    if number is None and count == 1:
        return dataset
    if number is None or number > count:
        raise FileError(f"{path}: it holds {count} series", ("pick", "I J", "to choose"))
    return _subset(dataset, [number - 1], f"series {number}")


def _with_label(path: Path, dataset: Dataset, label: str) -> Dataset:
    labels = dataset.labels or []
    indices = [k for k, each in enumerate(labels) if label_key(each) == label_key(label)]
    if not indices:
        known = ", ".join(map(quoted, [*dict.fromkeys(labels)][:10])) or "none"
        raise FileError(f"{path}: no series has the label {quoted(label)}; its labels: {known}")
    return _subset(dataset, indices, f"the {len(indices)} labelled {quoted(label)}")


def _with_same_features(paths: list[Path], first: Dataset, second: Dataset) -> Dataset:
    """`second`, with its columns in the order of `first` if the two have the same names."""
    own, other = first.series[0].shape[1], second.series[0].shape[1]
    if own != other:
        raise FileError(
            f"{paths[0]} has {counted(own, 'feature')} but {paths[1]} has {other}; only "
            "--metric gromov compares such series, or see --layout and --values"
        )
    wanted, found = ([name.casefold() for name in each.features or []] for each in (first, second))
    if wanted == found or sorted(wanted) != sorted(found) or len(set(found)) < len(found):
        return second
    order = [found.index(name) for name in wanted]
    return second._replace(
        series=[each[:, order] for each in second.series],
        features=first.features,
        summary=f"{second.summary}; features matched by name",
    )


def _z_normalized(dataset: Dataset, standard: np.ndarray | None) -> Dataset:
    """Each series by its own mean and deviation, or by those of `standard`."""

    def normalized(series: np.ndarray) -> np.ndarray:
        like = series if standard is None else standard
        # From the first step, a constant feature is exactly 0 and not rounding error to magnify.
        mean = (like - like[0]).mean(0)
        deviation = np.hypot.reduce(like - like[0] - mean, 0, initial=0) / len(like) ** 0.5
        return (series - like[0] - mean) / np.where(deviation > 0, deviation, 1)

    series = [normalized(each) for each in dataset.series]
    return dataset._replace(series=series, summary=f"{dataset.summary}; z-normalised")
