"""What each verb computes: a function of the verb's name, from a `Workload` to an `Outcome`."""

from collections import Counter
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

import softdtw
from softdtw.cli import pictures
from softdtw.cli.loading import label_key
from softdtw.cli.saving import Outcome, ResultTable
from softdtw.cli.workload import Workload, title_of
from softdtw.files import Dataset


def align(work: Workload) -> Outcome:
    x, y = (each.values[0] for each in work.sets)
    hard: Any = {**work.settings, "gamma": 0.0}
    if work.options.steps == "monotonic" and len(x) < len(y):
        raise ValueError(
            f"--steps monotonic needs A at least as long as B, got {len(x)} and {len(y)}"
        )
    value = _finite(work.metric(x, y, **work.settings)).item()
    if not (work.options.output or work.options.plot):
        path = torch.empty(0, 2)
    elif work.gromov:
        path = softdtw.gromov_alignment(x, y, **hard).alignment.nonzero()
    else:
        path = softdtw.warping_path(x, y, **hard)
    cells = path.cpu().numpy()
    table = ResultTable([("a", cells[:, 0].tolist()), ("b", cells[:, 1].tolist())], cells)
    draw = partial(pictures.alignment, work=work, path=path)
    return Outcome(f"{work.title}: {value:.10g}", {"output": table}, draw)


def find(work: Workload) -> Outcome:
    query, recording = (each.values[0] for each in work.sets)
    options = work.options
    found = softdtw.find(query, recording, options.matches, options.threshold, **work.settings)
    values, starts, stops = (each.tolist() for each in found)
    table = ResultTable(
        [("start", starts), ("stop", stops), ("value", values)], np.array([starts, stops, values]).T
    )
    summary = f"{len(values)} {'match' if len(values) == 1 else 'matches'} under {work.title}"
    draw = partial(pictures.matches, work=work, starts=starts, stops=stops)
    return Outcome(summary, {"output": table}, draw)


def barycenter(work: Workload) -> Outcome:
    series = work.sets[0]
    shared: Any = {"length": work.options.length, "progress": work.progress, **work.settings}
    if work.gromov:
        center = softdtw.gromov_barycenter(series, dim=series.values.shape[2], **shared).series
    else:
        center = softdtw.barycenter(
            series, divergence=work.options.metric == "divergence", **shared
        )
    metric, title = work.metric, work.title
    if "gamma" not in work.settings and not work.gromov:  # a soft value would need the chosen γ
        metric, title = softdtw.dtw, title_of("dtw", work.settings)
    mean = softdtw.pairwise(center[None], series, metric, **work.settings).mean()
    summary = f"barycenter of {len(center)} steps; mean {title} to it: {mean:.10g}"
    array = center.cpu().numpy()
    table = ResultTable([("step", range(len(center))), *_feature_columns(work, array)], array)
    return Outcome(summary, {"output": table}, partial(pictures.average, work=work, center=center))


def cluster(work: Workload) -> Outcome:
    options = work.options
    centers, labels, inertia = softdtw.kmeans(
        work.sets[0],
        options.clusters,
        work.metric,
        length=options.length,
        seed=options.seed,
        restarts=options.restarts,
        progress=work.progress,
        **work.settings,
    )
    sizes = ", ".join(map(str, labels.bincount().tolist()))
    array = centers.cpu().numpy()
    owners, steps = np.indices(array.shape[:2]).reshape(2, -1).tolist()
    values = _feature_columns(work, array.reshape(len(steps), -1))
    tables = {
        "output": _listing(work.datasets[0], labels.cpu().numpy(), cluster=labels.tolist()),
        "centers": ResultTable([("cluster_id", owners), ("step", steps), *values], array),
    }
    return Outcome(
        f"clusters of {sizes} series; inertia under {work.title}: {inertia:.10g}",
        tables,
        partial(pictures.clusters, work=work, labels=labels, centers=centers),
    )


def classify(work: Workload) -> Outcome:
    (train, test), k = work.datasets, work.options.neighbors
    values, indices = softdtw.nearest_neighbors(
        work.sets[1], work.sets[0], k, work.metric, progress=work.progress, **work.settings
    )
    known = train.labels or []
    keys = [label_key(label) for label in known]
    spelled = dict(zip(keys[::-1], known[::-1], strict=True))
    # Of labels with equally many votes, Counter gives the first, which is the nearest.
    votes = [Counter(keys[j] for j in row).most_common(1)[0][0] for row in indices.tolist()]
    predicted = [spelled[key] for key in votes]
    summary = f"{k}-NN under {work.title}: {len(votes)} series labelled"
    actual = None
    if test.labels is not None:
        actual = [spelled.get(label_key(label), label) for label in test.labels]
        wrong = sum(a != b for a, b in zip(actual, predicted, strict=True))
        summary += f", {wrong} wrongly; error {wrong / len(votes):.4f}"
        if unknown := sum(label_key(label) not in spelled for label in test.labels):
            summary += f"; {unknown} have a label that {work.options.files[0]} lacks"
    table = _listing(
        test,
        np.array(predicted),
        predicted=predicted,
        nearest=(indices[:, 0] + 1).tolist(),
        distance=_finite(values)[:, 0].tolist(),
    )
    draw = partial(pictures.predictions, work=work, predicted=predicted, actual=actual)
    return Outcome(summary, {"output": table}, draw)


def _feature_columns(work: Workload, values: np.ndarray) -> list[tuple[str, Sequence[Any]]]:
    count, own = values.shape[1], None if work.gromov else work.datasets[0].features
    names = own or (["value"] if count == 1 else [f"value_{k + 1}" for k in range(count)])
    return list(zip(names, values.T.tolist(), strict=True))


def _finite(values: Tensor) -> Tensor:
    if not values.isfinite().all():
        raise ValueError("the values are too large to compare; rescale them or pass --z-normalize")
    return values


def _listing(dataset: Dataset, array: np.ndarray, **results: Sequence[Any]) -> ResultTable:
    """A row for each series: its number, what its file says of it, and the results."""
    known = {"series": range(1, len(array) + 1), "name": dataset.names, "label": dataset.labels}
    return ResultTable([(name, cells) for name, cells in (known | results).items() if cells], array)
