"""Files that go with another: its labels, or the test set of a training set."""

import csv
import os
from pathlib import Path

import numpy as np

from softdtw.files.arrays import load
from softdtw.files.dataset import Dataset, FileError, quoted
from softdtw.files.numerals import is_number

# The archives ship each set in several formats; the first of these is read.
_SET_FORMATS = (".tsv", ".ts", ".csv", ".npz", ".ndjson", ".txt", ".parquet", ".xlsx")


def train_and_test(folder: str | os.PathLike[str], name: str | None = None) -> tuple[Path, Path]:
    """The files `NAME_TRAIN` and `NAME_TEST` of a folder. `name` chooses if it has several sets."""
    files = {each.name.lower(): each for each in sorted(Path(folder).iterdir())}
    sets = {
        train.stem[:-6].lower(): (train, test)
        for suffix in _SET_FORMATS[::-1]
        for key, train in files.items()
        if key.endswith(end := f"_train{suffix}") and not key.startswith(".")
        if (test := files.get(f"{key.removesuffix(end)}_test{suffix}"))
    }
    if len(meant := [each for each in sets if str(name or each).lower() == each]) == 1:
        return sets[meant[0]]
    if not sets:
        raise FileError(f"{folder} must hold NAME_TRAIN and NAME_TEST ({', '.join(_SET_FORMATS)})")
    known = ", ".join(quoted(train.stem[:-6]) for train, _ in sets.values())
    raise FileError(f"{folder}: its sets are {known}", ("name", "NAME"))


def read_labels(path: Path, source: Path, found: Dataset, encoding: str) -> Dataset:
    """`found` with the labels in `path`: one a line, or each after the name of its series."""
    arrays = load(source) if source.suffix.lower() == ".npz" else {}
    if str(path) in arrays or path.suffix.lower() == ".npy":
        array = arrays[str(path)] if str(path) in arrays else [*load(path).values()]
        rows = [[str(label)] for label in np.ravel(array)]
    else:
        lines = path.read_text(encoding).splitlines()
        separator = next((each for each in "\t;" if each in "".join(lines[:9])), ",")
        cells = (map(str.strip, row) for row in csv.reader(lines, delimiter=separator))
        rows = [row for each in cells if (row := [*filter(None, each)])]
    count = len(found.series)
    if found.names and rows and len(rows[-1]) == 2:
        by_name = {row[0]: row[-1:] for row in rows}
        for name in [name for name in found.names if name not in by_name][:1]:
            raise FileError(f"{path} has no label for {quoted(name)}")
        rows = [by_name[name] for name in found.names]
    elif len(rows) == count + 1 and rows[0] not in rows[1:] and not is_number(rows[0][0]):
        rows = rows[1:]  # a header
    if len(rows) != count or any(len(row) != 1 for row in rows):
        size = f"{len(rows)} rows of {max(map(len, rows), default=0)}"
        raise FileError(f"{path} must hold one label for each of {count} series, not {size}")
    summary = f"{found.summary}, labels from {path}"
    return found._replace(labels=[row[0] for row in rows], summary=summary)
