"""Series, with the stretches and events that spoke for their class."""

import itertools
import math
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.backends.backend_pdf import PdfPages
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure

from experiments.patterns.reading import Split
from softdtw.core.atomic import replacing
from softdtw.estimators import Explanation, Recording

WIDTH = 10.2  # of a page, in inches
GRID, GRID_WITH_EVENTS = (6, 6), (4, 4)  # rows and columns
LANES = 3  # up to this many features get a lane each; more share one


def pages(split: Split, explanations: list[Explanation], classes: list[str]) -> Iterator[Figure]:
    """Grids of series, which take the classes in turn so that the first page shows them all."""
    labels = split.labels or [why.label for why in explanations]
    groups = [[k for k, own in enumerate(labels) if own == each] for each in sorted(set(labels))]
    order = [k for turn in itertools.zip_longest(*groups) for k in turn if k is not None]
    most_rows, columns = GRID_WITH_EVENTS if any(each.events for each in split.recordings) else GRID
    for first in range(0, len(order), most_rows * columns):
        shown = order[first : first + most_rows * columns]
        rows = math.ceil(len(shown) / columns)
        figure = Figure(figsize=(WIDTH, 0.6 * WIDTH * rows / columns))
        axes = figure.add_axes((0, 0, 1, 1), xlim=(0, columns), ylim=(-rows, 0))
        axes.set_axis_off()
        for place, k in enumerate(shown):
            why, name = explanations[k], split.names[k] if split.names else k + 1
            left, bottom = place % columns + 0.05, -(place // columns) - 0.95
            colour = f"C{classes.index(why.label) % 10}"
            _draw(axes, split.recordings[k], why, left, bottom, colour)
            right = why.label == labels[k]
            title = f"#{name}: {why.label}" + ("" if right else f" (truly {labels[k]})")
            ink = "black" if right else "red"
            axes.text(left, bottom + 0.78, title, size=8, color=ink, parse_math=False)
        yield figure


def write_pages(figures: Iterable[Figure], path: Path) -> None:
    with replacing(path) as file, PdfPages(file) as document:
        for figure in figures:
            document.savefig(figure)


def _draw(
    axes: Axes, recording: Recording, why: Explanation, left: float, bottom: float, colour: str
) -> None:
    """One series in grey and its stretches in colour, over a tick for each event."""
    heights = _heights(np.asarray(recording.values, float))
    step, floor = 0.9 / max(len(heights) - 1, 1), 0.16 if recording.events else 0
    across = left + step * np.arange(len(heights))
    lines = [np.stack([across, bottom + floor + (0.72 - floor) * each], 1) for each in heights.T]
    marked = [lines[each][start:stop] for start, stop in why.stretches for each in why.features]
    axes.add_collection(LineCollection(lines, colors="0.7", linewidths=0.8))
    axes.add_collection(LineCollection(marked, colors=colour, linewidths=1.4))
    if recording.events:
        ticks = [left + step * time for time, _ in recording.events]
        axes.vlines(ticks, bottom + 0.1, bottom + 0.14, colors="0.5", linewidths=0.8)
    for rank, (time, name) in enumerate(why.events[:2]):
        x, y = left + step * time, bottom + 0.02 - 0.07 * rank
        axes.vlines(x, bottom + 0.1, bottom + 0.72, colors=colour, linewidths=0.8, linestyles=":")
        centre = min(max(x, left + 0.15), left + 0.75)
        axes.text(centre, y, name, size=7, color=colour, ha="center", parse_math=False)


def _heights(values: np.ndarray) -> np.ndarray:
    """`[time, features]` from 0 to 1, with the first feature on top."""
    features = values.shape[1]
    axis, lanes = (0, features) if features <= LANES else (None, 1)
    scaled = (values - values.min(axis)) / np.maximum(np.ptp(values, axis), 1e-300)
    return (scaled + np.arange(lanes)[::-1]) / lanes
