"""What every reader returns, and the checks that they share."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np


class FileError(ValueError):
    """A file that is faulty, or can be read in more than one way."""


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


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"


def quoted(text: object) -> str:
    """A user's text, short enough for a message and on one line."""
    shown = str(text)
    return repr(shown if len(shown) <= 30 else shown[:27] + "...")


def unpadded(values: np.ndarray, place: Callable[[int, int, int], str]) -> list[np.ndarray]:
    """`[count, time, features]` as a list, without the steps of NaN that end a series.

    `place` says where in the file a series, step and feature are.
    """
    finite = np.isfinite(values)
    if finite.all():
        return list(values)
    filled = ~np.isnan(values).all(2)
    lengths = np.where(filled.any(1), values.shape[1] - filled[:, ::-1].argmax(1), 1)
    faults = ~finite & (np.arange(values.shape[1]) < lengths[:, None])[..., None]
    if faults.any():
        at = tuple(map(int, np.unravel_index(faults.argmax(), faults.shape)))
        if np.isinf(values[at]):
            cause = "the value is not finite"
        elif filled[at[0]].any():
            cause = "a gap inside a series; fill in the missing value or remove the step"
        else:
            cause = "the series has no values"
        raise FileError(f"{place(*at)}: {cause}")
    return [each[:length] for each, length in zip(values, lengths, strict=True)]
