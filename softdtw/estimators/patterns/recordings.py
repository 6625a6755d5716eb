"""Series with a log of named events beside them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from softdtw.estimators.base import checked_series

Event = tuple[Any, str]
"""A time and a name."""


@dataclass(eq=False)
class Recording:
    """A series and the events that were logged during it: a sample for `PatternClassifier`.

    Args:
        values: `[time]` or `[time, features]`.
        events: `(time, name)` pairs in any order, or a table with those two columns.
        times: `[time]`, the rising time of each step, as numbers or dates. Without it, an event's
            time counts steps from 0, and may have a fraction.

    >>> from softdtw.estimators import Recording
    >>> run = Recording([0.1, 0.2, 3.0], [(14.5, "valve closed")], times=[0, 10, 20])
    """

    values: Any
    events: Any = ()
    times: Any = None

    def log(self) -> list[Event]:
        rows = self.events.to_numpy() if hasattr(self.events, "columns") else self.events
        return [(time, str(name)) for time, name in rows]


class Inputs(NamedTuple):
    """Checked series and their events, as padded tensors."""

    values: Tensor
    """`[count, time, features]`, float64."""
    lengths: Tensor
    """`[count]`."""
    event_steps: Tensor
    """`[count, events]`: the step during which each event happened, in the order of its log."""
    event_codes: Tensor
    """`[count, events]`: indices into the event names; -1 for padding and for unknown names."""

    def select(self, index: Tensor) -> "Inputs":
        """Some of the series, with no more padding than they need."""
        values, lengths, *events = (each[index] for each in self)
        return Inputs(values[:, : int(lengths.max())], lengths, *events)

    def to(self, device: torch.device) -> "Inputs":
        return Inputs(*(each.to(device) for each in self))


def recordings_in(X: Any) -> list[Recording]:
    """`X` as a list if it holds recordings, or an empty one if it holds bare series."""
    if isinstance(X, Recording):
        raise TypeError("X must be a list of recordings; put a single one in a list")
    if not isinstance(X, Sequence) and getattr(X, "ndim", 0) != 1:
        return []
    found = [each for each in X if isinstance(each, Recording)]
    if 0 < len(found) < len(X):
        raise TypeError("X mixes recordings with bare series; wrap each in Recording(values)")
    return found


def event_names_in(X: Any) -> list[str]:
    return sorted({name for log in logs_in(X) for _, name in log})


def logs_in(X: Any) -> list[list[Event]]:
    logs = []
    for index, recording in enumerate(recordings_in(X)):
        try:
            logs.append(recording.log())
        except (TypeError, ValueError) as error:
            raise ValueError(f"X[{index}].events must hold (time, name) pairs: {error}") from None
    return logs


def as_inputs(X: Any, event_names: list[str], features: int | None = None) -> Inputs:
    """Series or recordings, whose events are coded by their place in `event_names`."""
    recordings = recordings_in(X)
    series = checked_series([each.values for each in recordings] or X, features)
    values, lengths = series.filled().double(), series.counts()
    if not recordings:
        if event_names:
            raise TypeError("fit was given events, so X must hold Recording(values, events) too")
        no_events = lengths.new_empty(len(lengths), 0)
        return Inputs(values, lengths, no_events, no_events)
    code_of = {name: code for code, name in enumerate(event_names)}
    steps, codes = [], []
    for index, (recording, log) in enumerate(zip(recordings, logs_in(X), strict=True)):
        try:
            steps.append(torch.from_numpy(_steps_of(log, recording, int(lengths[index]))))
        except (TypeError, ValueError) as error:
            raise ValueError(f"X[{index}]: {error}") from None
        codes.append(torch.tensor([code_of.get(name, -1) for _, name in log], dtype=torch.int64))
    events = pad_sequence(steps, batch_first=True), pad_sequence(codes, True, padding_value=-1)
    return Inputs(values, lengths, *events).to(values.device)


def _steps_of(log: list[Event], recording: Recording, length: int) -> np.ndarray:
    """For each event, the last step that began no later than it."""
    if not log:
        return np.empty(0, np.int64)
    clock = np.arange(length) if recording.times is None else np.asarray(recording.times)
    if clock.shape not in ((length,), (len(recording.values),)):  # the latter counts NaN padding
        raise ValueError(f"times must hold one time for each of {length} steps, got {clock.shape}")
    clock = clock[:length]
    if not (clock[1:] > clock[:-1]).all():
        raise ValueError("times must rise from each step to the next")
    try:
        dates = clock.dtype if clock.dtype == object else "datetime64[us]"
        moments = np.array([time for time, _ in log], dates if clock.dtype.kind in "MO" else None)
        end = clock[-1] + (clock[-1] - clock[-2] if length > 1 else 1)
        inside = (moments >= clock[0]) & (moments <= end)
    except (TypeError, ValueError):
        raise ValueError(
            f"event times such as {log[0][0]!r} cannot be compared with the steps' times, which "
            f"begin at {clock[0]}; give Recording the times of the steps in the same form"
        ) from None
    if not inside.all():
        time, name = log[inside.argmin()]
        raise ValueError(
            f"the event {name!r} at {time} lies outside the series, which runs from {clock[0]} to "
            f"{end}; leave it out, or give Recording the times of the steps"
        )
    return np.searchsorted(clock, moments, side="right").astype(np.int64) - 1
