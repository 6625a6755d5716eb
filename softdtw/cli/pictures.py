"""Each verb's picture, drawn on a matplotlib figure."""

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor

import softdtw
from softdtw.cli.workload import Workload
from softdtw.core.inputs import Batch

_FEATURES, _SHAPES, _COUNTED_CLASSES, _ALIGNMENT_CELLS = 8, 200, 20, 2**24


def alignment(figure: Any, work: Workload, path: Tensor) -> None:
    x, y = (each.values[0] for each in work.sets)
    picks = [f" #{number}" for number in work.options.pick or ()] or ["", ""]
    first, second = (file.name + pick for file, pick in zip(work.options.files, picks, strict=True))
    figure.set_size_inches(12, 5)
    left, right = figure.subplots(1, 2)
    softdtw.plot.path(x, y, path, ax=left, names=(first, second), planar=_is_planar(work))
    settings = work.settings
    table: Any = "alignment" if settings["gamma"] and len(x) * len(y) < _ALIGNMENT_CELLS else "cost"
    if work.gromov:
        table = softdtw.gromov_alignment(x, y, **settings).alignment
        settings = {"band": settings.get("band")}
    softdtw.plot.matrix(x, y, table, path, ax=right, names=(first, second), **settings)


def matches(figure: Any, work: Workload, starts: list[int], stops: list[int]) -> None:
    """The recording with its matches, and below it the query over each of them."""
    query, recording = (each.values[0] for each in work.sets)
    figure.set_size_inches(10, 6)
    above, below = figure.subplots(2)
    softdtw.plot.matches(recording, starts, stops, ax=above)
    stretches = [recording[start:stop] for start, stop in zip(starts, stops, strict=True)]
    softdtw.plot.barycenter(query, stretches, ax=below)
    below.set_title("the query, in red, over its matches", loc="left", fontsize="medium")


def average(figure: Any, work: Workload, center: Tensor) -> None:
    members, planar = work.sets[0], _is_planar(work)
    if work.gromov:
        members = _laid_on(center[None], members.select(_some(work)), work)
    count = 1 if planar else min(center.shape[1], _FEATURES)
    names = None if work.gromov else work.datasets[0].features
    figure.set_size_inches(8, max(5 if planar else 4, 1.5 * count))
    for k, ax in enumerate(figure.subplots(count, squeeze=False, sharex=True)[:, 0]):
        softdtw.plot.barycenter(center, members, ax=ax, feature=k, planar=planar)
        if not planar and (names or count > 1):
            ax.set_ylabel(names[k] if names else f"feature {k + 1}", parse_math=False)
        ax.label_outer()


def clusters(figure: Any, work: Workload, labels: Tensor, centers: Tensor) -> None:
    members = work.sets[0]
    if work.gromov:
        members = _laid_on(centers[labels], members, work)
    _fit_panels(figure, len(centers))
    softdtw.plot.clusters(members, labels, centers, ax=figure.subplots(), planar=_is_planar(work))


def predictions(
    figure: Any, work: Workload, predicted: list[str], actual: list[str] | None
) -> None:
    """The confusion matrix or, with no labels to check against, the series by their new labels."""
    ax = figure.subplots()
    if actual is None:
        _fit_panels(figure, len(set(predicted)))
        softdtw.plot.clusters(work.sets[1], predicted, ax=ax, planar=work.planar)
        return
    classes = sorted({*predicted, *actual}, key=lambda name: name.rjust(9 * name.isdecimal()))
    places = {name: k for k, name in enumerate(classes)}
    counts = np.zeros((len(classes), len(classes)), int)
    np.add.at(counts, ([places[each] for each in actual], [places[each] for each in predicted]), 1)
    figure.set_size_inches(6.4, 5.6)
    figure.colorbar(ax.imshow(counts, "Blues", vmin=0), label="series")
    ax.set(xlabel="predicted", ylabel="label")
    ticks = range(0, len(classes), math.ceil(len(classes) / 30))
    names = [classes[k][:24] for k in ticks]
    ax.set_xticks(ticks, names, parse_math=False, rotation=90 * (max(map(len, names)) > 2))
    ax.set_yticks(ticks, names, parse_math=False)
    for i, j in np.argwhere(counts) if len(classes) <= _COUNTED_CLASSES else ():
        color = "white" if 2 * counts[i, j] > counts.max() else "black"
        ax.text(j, i, counts[i, j], ha="center", va="center", color=color)


def _is_planar(work: Workload) -> bool:
    return work.planar or (work.gromov and all(each.values.shape[2] == 2 for each in work.sets))


def _fit_panels(figure: Any, count: int) -> None:
    figure.set_size_inches(min(4 + 2 * count, 12), 3.5 if count < 4 else min(3 * count**0.5, 12))


def _some(work: Workload) -> slice:
    return slice(None, None, math.ceil(len(work.sets[0].values) / _SHAPES))


def _laid_on(centers: Tensor, members: Batch, work: Workload) -> Batch:
    """Each member turned, moved and scaled to fit its centre, as Gromov-DTW ignores all three."""
    plan = softdtw.gromov_alignment(centers, members, **work.settings).alignment
    plan = plan / plan.sum((1, 2), keepdim=True)
    masses, values = plan.sum(1)[..., None], members.filled()
    values = values - (masses * values).sum(1, keepdim=True)
    middle = (plan.sum(2)[..., None] * centers).sum(1, keepdim=True)
    left, fit, right = torch.linalg.svd(
        (plan @ values).mT @ (centers - middle), full_matrices=False
    )
    spread = (masses * values.square()).sum((1, 2)).clamp_min(torch.finfo(values.dtype).tiny)
    scale = (fit.sum(1) / spread)[:, None, None]
    return Batch(scale * values @ left @ right + middle, members.lengths)
