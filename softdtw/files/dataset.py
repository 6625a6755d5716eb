"""What every reader returns or raises, and the check that they share."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

Place = Callable[[int, int, int], str]
"""Says where in the file a series, step and feature are."""


class Option(NamedTuple):
    """A keyword of `read` that would settle an error. A value in capitals is a placeholder."""

    name: str
    value: object
    purpose: str = ""


class FileError(ValueError):
    """A file that is faulty, or can be read in more than one way. `options` holds the ways on."""

    def __init__(self, cause: str, *options: tuple) -> None:
        super().__init__(cause, *options)
        self.cause, self.options = cause, [Option(*each) for each in options]

    def describe(self, spell: Callable[[str, object], str]) -> str:
        """The message, with each option's name and value as `spell` writes them."""
        ways = [f"{spell(name, value)} {purpose}".rstrip() for name, value, purpose in self.options]
        return f"{self.cause}; pass {', or '.join(ways)}" if ways else self.cause

    def __str__(self) -> str:
        return self.describe(lambda name, value: f"--{name}" + f" {value}" * (value is not True))


class Dataset(NamedTuple):
    """The contents of a file."""

    series: list[np.ndarray]
    """Each `[time, features]`, float64 and finite, without padding."""
    summary: str
    """One line on what was found and how the file was read."""
    labels: list[str] | None = None
    names: list[str] | None = None
    """What the file calls each series."""
    features: list[str] | None = None
    """What the file calls each feature."""
    strokes: list[int] | None = None
    """For drawings, how many strokes each has."""


class Choices(NamedTuple):
    """What the caller of `read` has said about a table."""

    single: bool
    layout: str | None
    columns: dict[str, list[str]]
    """By each option that was given: the columns that it names."""
    labelled: bool
    """Whether the labels are in another file."""
    header: str | int | None
    decimal: str | None
    dates: str | None
    sheet: str | None
    encoding: str


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"


def quoted(text: object) -> str:
    """A user's text, short enough for a message and on one line."""
    shown = str(text)
    return repr(shown if len(shown) <= 30 else shown[:27] + "...")


def without_gaps(found: Dataset, place: Place, interpolate: bool) -> Dataset:
    """Cut off the steps of NaN that end a series, and refuse or interpolate any other NaN."""
    series, filled = list(found.series), 0
    for k, values in enumerate(series):
        if np.isfinite(values).all():
            continue
        if np.isinf(values).any():
            step, feature = np.argwhere(np.isinf(values))[0]
            raise FileError(f"{place(k, step, feature)}: the value is not finite")
        gaps = np.isnan(values.T, order="C")
        for feature in np.flatnonzero(gaps.all(1))[:1].tolist():
            raise FileError(f"{place(k, 0, feature)}: the series has no values")
        series[k] = values = values[: len(values) - gaps.all(0)[::-1].argmin()]
        for feature in np.flatnonzero(gaps[:, : len(values)].any(1)).tolist():
            gap = gaps[feature, : len(values)]
            missing, known = np.flatnonzero(gap), np.flatnonzero(~gap)
            if not interpolate:
                cause = f"{place(k, missing[0], feature)}: a gap inside a series"
                raise FileError(cause, ("interpolate", True, "to fill gaps from their neighbours"))
            values[missing, feature] = np.interp(missing, known, values[known, feature])
            filled += len(missing)
    note = f", {counted(filled, 'missing value')} interpolated" if filled else ""
    return found._replace(series=series, summary=found.summary + note)
