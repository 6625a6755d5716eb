"""Rows of real and generated series, side by side."""

import torch
from matplotlib.figure import Figure, FigureBase

from experiments.gan.series.data import Labelled

MOST_CLASSES, MOST_FEATURES, COLUMNS = 4, 2, 8


def draw_rows(
    rows: dict[str, Labelled],
    classes: list[str],
    features: list[str],
    figure: FigureBase | None = None,
) -> Figure:
    """The first few series of the first classes, with a strip for each of the first features.

    Series of one class and feature share their axes, which are in the data's units.
    """
    first = next(iter(rows.values()))
    shown = first.labels[first.labels >= 0].unique()[:MOST_CLASSES].tolist()
    count, each_class = min(first.series[0].shape[1], MOST_FEATURES), COLUMNS // len(shown)
    if figure is None:
        figure = Figure(figsize=(13, 0.6 + 1.1 * count * len(rows)), layout="constrained")
    grid = figure.subplots(len(rows) * count, len(shown), squeeze=False)
    gap = 1.1 * max(map(len, first.series))
    for column, label in enumerate(shown):
        for row, (name, (series, labels)) in enumerate(rows.items()):
            members = torch.where(labels == label)[0][:each_class].tolist()
            for feature in range(count):
                ax = grid[row * count + feature, column]
                for place, k in enumerate(members):
                    steps = place * gap + torch.arange(len(series[k]))
                    color = "0.25" if name == "Real" else f"C{feature}"
                    ax.plot(steps, series[k][:, feature], color=color, linewidth=0.9)
                if row:
                    ax.sharey(grid[feature, column])
                ax.set(xlim=(-0.05 * gap, each_class * gap), xticks=[])
                ax.tick_params(labelsize=8)
                ax.spines[["top", "right", "bottom"]].set_visible(False)
                what = features[feature] if features else f"feature {feature + 1}"
                title = f"{name}\n{what}" if count > 1 else name
                ax.set_ylabel("" if column else title, fontsize=9, parse_math=False)
        if classes:
            grid[0, column].set_title(f"Class {classes[label]}", fontsize=10, parse_math=False)
    return grid[0, 0].get_figure(root=True)
