"""What each verb computes."""

import sys
from argparse import Namespace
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
from softdtw.cli.saving import Outcome, Table
from softdtw.core.inputs import Batch, as_set
from softdtw.files import Dataset

_FUNCTIONS = {
    "dtw": "dtw",
    "soft-dtw": "soft_dtw",
    "divergence": "soft_dtw_divergence",
    "gromov": "gromov_dtw",
}


class Job:
    """The sets on their device, and the metric with its options. Each verb is a method."""

    def __init__(self, options: Namespace, datasets: list[Dataset]) -> None:
        if options.device != "cpu":
            count = torch.cuda.device_count() if torch.cuda.is_available() else 0
            if int(options.device.partition(":")[2] or 0) >= count:
                raise ValueError(f"--device {options.device}: torch finds {count} CUDA devices")
        self.options, self.datasets = options, datasets
        self.sets = [_on_device(each, options.device) for each in datasets]
        self.gromov, self.progress = options.metric == "gromov", sys.stderr.isatty()
        self.metric = getattr(softdtw, _FUNCTIONS[options.metric])
        self.settings = {
            "gamma": options.gamma,
            "band": options.band,
            "distance" if self.gromov else "cost": options.cost,
        }
        shown = [f"gamma {options.gamma:g}"] * (options.metric != "dtw")
        shown += [f"band {options.band}"] * (options.band is not None)
        self.title = f"{options.metric} ({', '.join([options.cost, *shown])})"
        self.planar = all(each.strokes for each in datasets)

    def align(self) -> Outcome:
        x, y = (each.values[0] for each in self.sets)
        hard: Any = {**self.settings, "gamma": 0.0}
        value = _finite(self.metric(x, y, **self.settings)).item()
        if not (self.options.output or self.options.plot):
            path = torch.empty(0, 2)
        elif self.gromov:
            path = softdtw.gromov_alignment(x, y, **hard).alignment.nonzero()
        else:
            path = softdtw.warping_path(x, y, **hard)
        cells = path.cpu().numpy()
        table = Table([("a", cells[:, 0].tolist()), ("b", cells[:, 1].tolist())], cells)
        draw = partial(pictures.alignment, job=self, path=path)
        return Outcome(f"{self.title}: {value:.10g}", {"output": table}, draw)

    def barycenter(self) -> Outcome:
        series = self.sets[0]
        shared: Any = {"length": self.options.length, "progress": self.progress, **self.settings}
        if self.gromov:
            center = softdtw.gromov_barycenter(series, dim=series.values.shape[2], **shared).series
        else:
            center = softdtw.barycenter(
                series, divergence=self.options.metric == "divergence", **shared
            )
        mean = softdtw.pairwise(center[None], series, self.metric, **self.settings).mean()
        summary = f"barycenter of {len(center)} steps; mean {self.title} to it: {mean:.10g}"
        array = center.cpu().numpy()
        table = Table([("step", range(len(center))), *self._feature_columns(array)], array)
        return Outcome(
            summary, {"output": table}, partial(pictures.average, job=self, center=center)
        )

    def cluster(self) -> Outcome:
        options = self.options
        centers, labels, inertia = softdtw.kmeans(
            self.sets[0],
            options.clusters,
            self.metric,
            length=options.length,
            seed=options.seed,
            restarts=options.restarts,
            progress=self.progress,
            **self.settings,
        )
        sizes = ", ".join(map(str, labels.bincount().tolist()))
        array = centers.cpu().numpy()
        owners, steps = np.indices(array.shape[:2]).reshape(2, -1).tolist()
        values = self._feature_columns(array.reshape(len(steps), -1))
        tables = {
            "output": _listing(self.datasets[0], labels.cpu().numpy(), cluster=labels.tolist()),
            "centers": Table([("cluster_id", owners), ("step", steps), *values], array),
        }
        return Outcome(
            f"clusters of {sizes} series; inertia under {self.title}: {inertia:.10g}",
            tables,
            partial(pictures.clusters, job=self, labels=labels, centers=centers),
        )

    def classify(self) -> Outcome:
        (train, test), k = self.datasets, self.options.neighbors
        values, indices = softdtw.nearest_neighbors(
            self.sets[1], self.sets[0], k, self.metric, progress=self.progress, **self.settings
        )
        known = train.labels or []
        keys = [label_key(label) for label in known]
        spelled = dict(zip(keys[::-1], known[::-1], strict=True))
        # Of labels with equally many votes, Counter gives the first, which is the nearest.
        votes = [Counter(keys[j] for j in row).most_common(1)[0][0] for row in indices.tolist()]
        predicted = [spelled[key] for key in votes]
        summary = f"{k}-NN under {self.title}: {len(votes)} series labelled"
        actual = None
        if test.labels is not None:
            actual = [spelled.get(label_key(label), label) for label in test.labels]
            wrong = sum(a != b for a, b in zip(actual, predicted, strict=True))
            summary += f", {wrong} wrongly; error {wrong / len(votes):.4f}"
            if unknown := sum(label_key(label) not in spelled for label in test.labels):
                summary += f"; {unknown} have a label that {self.options.files[0]} lacks"
        table = _listing(
            test,
            np.array(predicted),
            predicted=predicted,
            nearest=(indices[:, 0] + 1).tolist(),
            distance=_finite(values)[:, 0].tolist(),
        )
        draw = partial(pictures.predictions, job=self, predicted=predicted, actual=actual)
        return Outcome(summary, {"output": table}, draw)

    def _feature_columns(self, values: np.ndarray) -> list[tuple[str, Sequence[Any]]]:
        count, own = values.shape[1], None if self.gromov else self.datasets[0].features
        names = own or (["value"] if count == 1 else [f"value_{k + 1}" for k in range(count)])
        return list(zip(names, values.T.tolist(), strict=True))


def _on_device(dataset: Dataset, device: str) -> Batch:
    values, lengths = as_set(dataset.series, None, "series")
    return Batch(values.to(device), None if lengths is None else lengths.to(device))


def _finite(values: Tensor) -> Tensor:
    if not values.isfinite().all():
        raise ValueError("the values are too large to compare; rescale them or pass --z-normalize")
    return values


def _listing(dataset: Dataset, array: np.ndarray, **results: Sequence[Any]) -> Table:
    """A row for each series: its number, what its file says of it, and the results."""
    known = {"series": range(1, len(array) + 1), "name": dataset.names, "label": dataset.labels}
    return Table([(name, cells) for name, cells in (known | results).items() if cells], array)
