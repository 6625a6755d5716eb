"""Pictures of alignments, matches, averages and clusters.

Each function draws into `ax`, or into a new figure, and returns the axes. Series are shown as one
`feature` over time or, with `planar=True`, as the curve of their first two features.
"""

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor

from softdtw.core.arrays import as_floats, as_tensor
from softdtw.core.costs import cost_table
from softdtw.core.inputs import (
    Batch,
    Lengths,
    Series,
    as_batch,
    as_pair,
    as_set,
)
from softdtw.core.options import column_ranges
from softdtw.functional import alignment, warping_path

try:
    from matplotlib.axes import Axes
    from matplotlib.collections import LineCollection
except ImportError as error:
    raise ImportError("softdtw.plot needs matplotlib: pip install matplotlib") from error

__all__ = ["barycenter", "clusters", "matches", "matrix", "path"]

# More than this would take long to draw and add nothing that can be seen.
_LINKS, _MEMBERS, _PIXELS, _NUMBERED = 120, 200, 800, 30
_AS_TYPED: dict[str, Any] = {"parse_math": False, "usetex": False}


@torch.no_grad()
def path(
    x: Series,
    y: Series,
    path: Any = None,
    *,
    ax: Axes | None = None,
    names: tuple[str, str] = ("x", "y"),
    feature: int = 0,
    planar: bool = False,
    **options: Any,
) -> Axes:
    """Two series, moved apart, with lines between the steps that their path matches.

    `path` is `[steps, 2]`; by default it is `warping_path(x, y, **options)`.
    """
    first, second = _one(x, "x"), _one(y, "y")
    cells = _cells(first, second, path, options)
    upper, lower = (_curve(each.values, feature, planar) for each in (first, second))
    axis = 0 if planar else 1
    gap = 0.2 * max(np.ptp(upper[:, axis]), np.ptp(lower[:, axis])) or 1.0
    if planar:
        lower[:, 0] += upper[:, 0].max() - lower[:, 0].min() + gap
        lower[:, 1] += upper[:, 1].mean() - lower[:, 1].mean()
    else:
        upper[:, 1] += lower[:, 1].max() - upper[:, 1].min() + gap
    shown = cells[_spread_over(len(cells), _LINKS)]
    links = np.stack([upper[shown[:, 0]], lower[shown[:, 1]]], 1)
    ax = _axes(ax, planar)
    ax.add_collection(LineCollection([*links], colors="0.6", linewidths=0.5))
    lines = [ax.plot(*each.T, linewidth=2)[0] for each in (upper, lower)]
    # A legend would drop a name that starts with an underscore, so the names go in afterwards.
    legend = ax.legend(lines, "xy", loc="lower left", bbox_to_anchor=(0, 1), ncols=2, frameon=False)
    for text, name in zip(legend.get_texts(), names, strict=True):
        text.set(text=name, **_AS_TYPED)
    ax.set_yticks([])
    if planar:
        ax.set_xticks([])
    return ax


@torch.no_grad()
def matrix(
    x: Series,
    y: Series,
    table: Any = "cost",
    path: Any = None,
    *,
    ax: Axes | None = None,
    names: tuple[str, str] = ("x", "y"),
    feature: int = 0,
    **options: Any,
) -> Axes:
    """A table with `x` beside its rows, `y` above its columns, and the path and band on it.

    `table` is `"cost"`, `"alignment"` or your own `[n, m]`. `path` is `[steps, 2]`; by default it
    is the best path. `options` are those of `soft_dtw`.
    """
    first, second = _one(x, "x"), _one(y, "y")
    n, m = len(first.values), len(second.values)
    cells = _cells(first, second, path, {**options, "gamma": 0.0})
    pixels = _pixels(first, second, table, options)
    ax = _axes(ax, planar=False, size=(6.4, 5.6))
    image = ax.imshow(pixels, "Blues", extent=(-0.5, m - 0.5, n - 0.5, -0.5), aspect="auto")
    if options.get("band") is not None:
        start, stop = column_ranges(options["band"], n, m).T - 0.5
        rows = np.arange(n + 1).repeat(2)[1:-1] - 0.5
        for edge, border in ((start, -0.5), (stop, m - 0.5)):
            ax.fill_betweenx(rows, edge.repeat(2), border, color="0.85", alpha=0.75, linewidth=0)
            ax.plot(edge.repeat(2), rows, color="0.3", linewidth=0.6, label="band")
    ax.plot(cells[:, 1], cells[:, 0], color="C3", linewidth=1, label="path")
    ax.set(xlim=(-0.5, m - 0.5), ylim=(n - 0.5, -0.5), xlabel="")
    ax.tick_params(left=False, labelleft=False)

    left = ax.inset_axes((-0.2, 0, 0.18, 1), sharey=ax)
    left.plot(*_curve(first.values, feature).T[::-1], color="C0")
    left.set_ylabel(names[0], **_AS_TYPED)
    left.set_xticks([])
    left.invert_xaxis()
    top = ax.inset_axes((0, 1.02, 1, 0.18), sharex=ax)
    top.plot(*_curve(second.values, feature).T, color="C1")
    top.set_yticks([])
    top.tick_params(bottom=False, labelbottom=False)
    ax.set_xlabel(names[1], **_AS_TYPED)
    meaning = table if isinstance(table, str) else ""
    ax.figure.colorbar(image, cax=ax.inset_axes((1.02, 0, 0.03, 1)), label=meaning)
    return ax


def matches(
    recording: Series, starts: Any, stops: Any, *, ax: Axes | None = None, feature: int = 0
) -> Axes:
    """A recording with the matches of `find` in colour, and the first 30 of them numbered."""
    curve = _curve(_one(recording, "recording").values, feature)
    spans = [as_tensor(each, "starts and stops").tolist() for each in (starts, stops)]
    ax = _axes(ax, planar=False, size=(10, 3))
    ax.plot(*curve.T, color="0.55", linewidth=0.7)
    for rank, (start, stop) in enumerate(zip(*spans, strict=True), 1):
        ax.axvspan(start - 0.5, stop - 0.5, color="C3", alpha=0.15, linewidth=0.5)
        ax.plot(*curve[start:stop].T, color="C3", linewidth=1.2)
        if rank <= _NUMBERED:
            place = (start + stop - 1) / 2, 1.01
            ax.text(*place, str(rank), ha="center", va="bottom", transform=ax.get_xaxis_transform())
    return ax


def barycenter(
    center: Series,
    series: Series,
    *,
    ax: Axes | None = None,
    lengths: Lengths = None,
    feature: int = 0,
    planar: bool = False,
) -> Axes:
    """One series drawn over a set, of which at most 200, evenly chosen, are shown."""
    members, middle = as_set(series, lengths, "series", "lengths"), _one(center, "center")
    ax = _axes(ax, planar)
    _bundle(ax, members, middle.values, "C3", feature, planar)
    return ax


def clusters(
    series: Series,
    labels: Any,
    centers: Series | None = None,
    *,
    ax: Axes | None = None,
    lengths: Lengths = None,
    feature: int = 0,
    planar: bool = False,
) -> Axes:
    """A panel for each label, with its members and its centre. The panels are `ax.child_axes`.

    `labels` is `[count]`: indices into `centers`, or without those any numbers or names.
    """
    members = as_set(series, lengths, "series", "lengths")
    labels = labels.numpy(force=True) if isinstance(labels, Tensor) else np.asarray(labels)
    if labels.shape != members.values.shape[:1] or not len(labels):
        raise ValueError(f"labels has shape {labels.shape} for {len(members.values)} series")
    groups = np.unique(labels).tolist()
    middles = None if centers is None else _unpadded(as_set(centers, None, "centers"))
    if middles is not None and not all(
        isinstance(k, int) and 0 <= k < len(middles) for k in groups
    ):
        raise ValueError(f"labels must be indices into the {len(middles)} centers, got {groups}")
    across = len(groups) if len(groups) < 4 else math.ceil(math.sqrt(len(groups)))
    down = math.ceil(len(groups) / across)
    ax = _axes(ax, planar=False, size=(min(3.2 * across, 14), min(2.4 * down + 0.4, 12)))
    ax.set_axis_off()
    panels = []
    for k, label in enumerate(groups):
        row, column = divmod(k, across)
        panel = ax.inset_axes(
            (column / across, 1 - (row + 0.87) / down, 0.96 / across, 0.85 / down)
        )
        chosen = members.select(torch.from_numpy(np.flatnonzero(labels == label)))
        _bundle(panel, chosen, middles and middles[label], f"C{k}", feature, planar)
        title = f"{label}: {len(chosen.values):,} series"
        panel.set_title(title, loc="left", fontsize="medium", pad=3, **_AS_TYPED)
        panel.tick_params(labelleft=column == 0, labelbottom=k + across >= len(groups))
        panel.set_aspect("equal" if planar else "auto")
        panels.append(panel)
    corners = np.concatenate([panel.dataLim.get_points() for panel in panels])
    for panel in panels:  # one scale for all
        panel.update_datalim(corners)
        panel.autoscale_view()
    return ax


def _axes(ax: Axes | None, planar: bool, size: tuple[float, float] = (8, 4)) -> Axes:
    if ax is None:
        from matplotlib import pyplot

        ax = pyplot.subplots(figsize=size, layout="constrained")[1]
    if planar:
        ax.set_aspect("equal")
    elif not ax.get_xlabel():
        ax.set_xlabel("step")
    return ax


def _one(series: Series, name: str) -> Batch:
    found = as_batch(series, None, name)
    if found.values.ndim != 2:
        raise ValueError(f"{name} must be one series, got shape {tuple(found.values.shape)}")
    return found


def _unpadded(series: Batch) -> list[Tensor]:
    return [each[:n] for each, n in zip(series.values, series.counts().tolist(), strict=True)]


def _spread_over(count: int, most: int) -> np.ndarray:
    return np.linspace(0, count - 1, min(count, most)).round().astype(np.int64)


def _curve(series: Tensor, feature: int, planar: bool = False) -> np.ndarray:
    """`[time, 2]` points to draw, in an array of their own."""
    values, features = series.numpy(force=True), series.shape[1]
    if planar and features < 2:
        raise ValueError("planar=True needs series with at least 2 features")
    if not -features <= feature < features:
        raise ValueError(f"feature must be from 0 to {features - 1}, got {feature}")
    if planar:
        return values[:, :2].astype(np.float64)
    return np.stack([np.arange(len(values)), values[:, feature]], 1)


def _cells(x: Batch, y: Batch, path: Any, options: dict[str, Any]) -> np.ndarray:
    found = warping_path(x, y, **options) if path is None else as_tensor(path, "path")
    cells, sizes = found.numpy(force=True), (len(x.values), len(y.values))
    if cells.shape[1:] != (2,) or cells.dtype.kind not in "iu" or not (cells < sizes).all():
        raise ValueError(f"path must be [steps, 2] indices below {sizes}, got {path!r:.60}")
    return cells


def _pixels(x: Batch, y: Batch, table: Any, options: dict[str, Any]) -> np.ndarray:
    n, m = len(x.values), len(y.values)
    if not isinstance(table, str):
        values = as_floats(table, "table")
        if values.shape != (n, m):
            raise ValueError(f"table must have shape {(n, m)}, got {tuple(values.shape)}")
    elif table == "alignment":
        values = alignment(x, y, **options)
    elif table == "cost":
        cost = options.get("cost", "sqeuclidean")
        if not callable(cost):  # which might depend on where a step is
            x, y = (each.select(_spread_over(len(each.values), _PIXELS)) for each in (x, y))
        values = cost_table(*as_pair(x, y, None, None), cost)
    else:
        raise ValueError(f"table must be 'cost', 'alignment' or a matrix, got {table!r}")
    # By the maximum, a thin ridge of probability stays visible.
    size = min(n, _PIXELS), min(m, _PIXELS)
    return torch.nn.functional.adaptive_max_pool2d(values[None], size)[0].numpy(force=True)


def _bundle(ax: Axes, members: Batch, center: Any, color: str, feature: int, planar: bool) -> None:
    shown = _unpadded(members.select(_spread_over(len(members.values), _MEMBERS)))
    curves = [_curve(each, feature, planar) for each in shown]
    alpha = min(0.6, 1.5 / math.sqrt(len(curves) or 1))
    ax.add_collection(LineCollection(curves, colors="0.45", linewidths=0.7, alpha=alpha))
    if center is not None:
        ax.plot(*_curve(center, feature, planar).T, color=color, linewidth=2)
    ax.autoscale_view()
