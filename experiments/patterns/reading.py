"""A file of series, with the log of events that may lie beside it."""

import csv
import sys
from pathlib import Path
from typing import Any, NamedTuple

from softdtw import files
from softdtw.estimators import Recording


class Split(NamedTuple):
    recordings: list[Recording]
    labels: list[str] | None
    names: list[str] | None = None
    features: list[str] | None = None


def read_split(path: Path, reading: dict[str, Any], features: list[str] | None = None) -> Split:
    """The series in a file. Columns that bear the names in `features` are put in that order."""
    found = files.read(path, **reading)
    print(f"{path}: {found.summary}", file=sys.stderr)
    series, own = found.series, found.features
    if features and own and own != features and sorted(own) == sorted(features):
        series, own = [each[:, [*map(own.index, features)]] for each in series], features
    names = found.names or [str(number + 1) for number in range(len(series))]
    logs = _read_logs(log_beside(path), names, reading.get("encoding", "utf-8-sig"))
    recordings = [Recording(each, logs[name]) for each, name in zip(series, names, strict=True)]
    return Split(recordings, found.labels, names, own)


def log_beside(path: Path) -> Path:
    return path.with_suffix(".events.csv")


def _read_logs(path: Path, names: list[str], encoding: str) -> dict[str, list[tuple[float, str]]]:
    """The events of each series, from a table of `series,step,event`. It need not exist."""
    logs: dict[str, list[tuple[float, str]]] = {name: [] for name in names}
    if not path.exists():
        return logs
    header, *rows = [*csv.reader(path.read_text(encoding).splitlines())] or [[]]
    if [each.strip().lower() for each in header] != ["series", "step", "event"]:
        raise ValueError(f"{path} must begin with the header series,step,event")
    for number, row in enumerate(rows, 2):
        if not row:
            continue
        try:
            series, step, event = map(str.strip, row)
            logs[series].append((float(step), event))
        except KeyError:
            known = f"they are named like {names[0]!r}"
            raise ValueError(f"{path}, row {number}: no series is {row[0]!r}; {known}") from None
        except ValueError:
            raise ValueError(
                f"{path}, row {number}: expected a series, a number of steps and an event"
            ) from None
    print(f"{path}: {sum(map(len, logs.values()))} events", file=sys.stderr)
    return logs
