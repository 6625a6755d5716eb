"""Test series, with the stretches that decided their class."""

import itertools
import math
from collections.abc import Iterator
from typing import NamedTuple

import torch
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from torch import Tensor

COLUMNS, PER_PAGE = 6, 36


class Verdict(NamedTuple):
    series: Tensor
    label: str
    predicted: str
    stretches: Tensor


def pages(verdicts: list[Verdict], classes: list[str]) -> Iterator[Figure]:
    """Grids of series, which take the classes in turn so that the first page shows them all."""
    groups = [[k for k, each in enumerate(verdicts) if each.label == label] for label in classes]
    order = [k for turn in itertools.zip_longest(*groups) for k in turn if k is not None]
    for first in range(0, len(order), PER_PAGE):
        shown = order[first : first + PER_PAGE]
        rows = math.ceil(len(shown) / COLUMNS)
        figure = Figure(figsize=(1.7 * COLUMNS, rows))
        axes = figure.add_axes((0, 0, 1, 1), xlim=(0, COLUMNS), ylim=(-rows, 0))
        axes.set_axis_off()
        for place, k in enumerate(shown):
            series, label, predicted, stretches = verdicts[k]
            left, bottom = place % COLUMNS + 0.05, -(place // COLUMNS) - 0.95
            heights = (series - series.min()) / (series.max() - series.min()).clamp(min=1e-30)
            times = torch.linspace(0, 0.9, len(series))[:, None].expand_as(series)
            lines = torch.stack([left + times, bottom + 0.7 * heights], -1).transpose(0, 1).numpy()
            marked = [line[start:stop] for start, stop in stretches.tolist() for line in lines]
            colour = f"C{classes.index(predicted) % 10}"
            axes.add_collection(LineCollection(list(lines), colors="0.7", linewidths=0.8))
            axes.add_collection(LineCollection(marked, colors=colour, linewidths=1.6))
            title = f"#{k + 1}: {predicted}" + ("" if predicted == label else f" (truly {label})")
            ink = "black" if predicted == label else "red"
            axes.text(left, bottom + 0.76, title, size=8, color=ink, parse_math=False)
        yield figure
