"""Barycenters and k-means beside tslearn, and at sizes that only this package reaches.

python -m benchmarks.averaging {barycenter,kmeans,large} [DATA/ucr]
"""

import argparse
import statistics
import time
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch

import softdtw
from benchmarks.timing import duration, print_table, seconds
from softdtw.core.inputs import Batch, as_set
from softdtw.files import read

Sets = dict[str, tuple[list[np.ndarray], int]]
UCR = "ItalyPowerDemand", "CBF", "ECG200", "GunPoint", "Coffee", "PickupGestureWiimoteZ", "Trace"


def generated(count: int, steps: int, k: int) -> torch.Tensor:
    """`[count, steps]`: k random waves, each member warped and with noise added."""
    random = torch.Generator().manual_seed(0)
    phases = 6.3 * torch.rand(k, 1, 4, generator=random)[torch.arange(count) % k]
    times = torch.linspace(0, 1, steps) ** (0.3 * torch.randn(count, 1, generator=random)).exp()
    waves = (6.3 * times[..., None] * torch.arange(1, 5) + phases).sin().sum(-1) / 2**0.5
    return waves + 0.3 * torch.randn(count, steps, generator=random)


def load(folder: Path | None) -> Sets:
    """Each set, and its number of classes."""
    if folder is None:
        sizes = (60, 24), (100, 96), (50, 150)
        return {
            "generated " + str(n): ([*generated(c, n, 3)[..., None].double().numpy()], 3)
            for c, n in sizes
        }
    found = {name: read(folder / name / f"{name}_TRAIN.tsv") for name in UCR}
    return {name: (each.series, len(set(each.labels or ()))) for name, each in found.items()}


def once(job: Callable[[], Any]) -> tuple[Any, float]:
    start = time.perf_counter()
    return job(), time.perf_counter() - start


def in_float32(series: list[np.ndarray]) -> Batch:
    values, lengths = as_set(series, None, "series")
    return Batch(values.float(), lengths)


def size(series: list[np.ndarray]) -> str:
    return f"{len(series)} × {max(map(len, series))}"


def barycenter_rows(sets: Sets, gamma: float) -> Iterator[list[str]]:
    """Both at their defaults, on the same objective, which is evaluated in float64."""
    from tslearn.barycenters import dtw_barycenter_averaging, softdtw_barycenter
    from tslearn.utils import to_time_series_dataset

    peer = softdtw_barycenter if gamma else dtw_barycenter_averaging
    peer(np.random.default_rng(0).normal(size=(3, 9, 1)))
    for name, (series, _) in sets.items():
        job = partial(peer, to_time_series_dataset(series))
        theirs, peer_time = once(job)
        peer_time = seconds(job, warm_up=False) if peer_time < 0.2 else peer_time
        ours = partial(softdtw.barycenter, gamma=gamma, divergence=False, length=len(theirs))
        single, double = (partial(ours, each) for each in (in_float32(series), series))
        times = seconds(single), seconds(double)
        losses = [softdtw.soft_dtw(z, series, gamma=gamma).mean() for z in (theirs, single())]
        ratios = (f"{duration(each)} ({peer_time / each:.0f}×)" for each in times)
        yield [name, size(series), *(f"{x:.3f}" for x in losses), duration(peer_time), *ratios]


def kmeans_rows(sets: Sets, soft: bool) -> Iterator[list[str]]:
    """Means over seeds: as many as tslearn gets through in a few seconds, up to 10."""
    from tslearn.clustering import TimeSeriesKMeans

    peer = partial(TimeSeriesKMeans, metric="softdtw" if soft else "dtw")
    metric = softdtw.soft_dtw if soft else softdtw.dtw
    peer(2, random_state=0).fit(np.random.default_rng(0).normal(size=(6, 9, 1)))
    softdtw.kmeans(generated(9, 9, 2), 2, metric)
    for name, (series, k) in sets.items():
        lengths = set(map(len, series))
        if len(lengths) > 1 or (soft and len(series) * max(lengths) ** 2 > 1.2e6):
            continue  # tslearn would take minutes
        array, single = np.stack(series), in_float32(series)
        theirs: list[tuple[Any, float]] = []
        while len(theirs) < 10 and sum(taken for _, taken in theirs) < 7:
            model, taken = once(partial(peer(k, random_state=len(theirs)).fit, array))
            theirs.append((model.cluster_centers_, taken))
        runs = [once(partial(softdtw.kmeans, single, k, metric, seed=seed)) for seed in range(10)]
        ours = [(found.centers, taken) for found, taken in runs]
        inertias, times = [], []
        for side in (theirs, ours):
            totals = [softdtw.pairwise(z, array, metric).amin(0).sum().item() for z, _ in side]
            inertias.append(f"{statistics.mean(totals):.1f}")
            times.append(statistics.mean(taken for _, taken in side))
        ratio = f"{duration(times[1])} ({times[0] / times[1]:.0f}×)"
        yield [
            name,
            f"{size(series)}, k = {k}",
            str(len(theirs)),
            *inertias,
            duration(times[0]),
            ratio,
        ]


def large_rows() -> Iterator[list[str]]:
    waves = generated(25_000, 60, 10)
    walks = torch.randn(25_000, 60, generator=torch.Generator().manual_seed(0)).cumsum(1) / 4
    for metric in (softdtw.dtw, softdtw.soft_dtw_divergence):
        softdtw.kmeans(waves[:20], 2, metric)
        for name, series in (("ten warped waves", waves), ("random walks", walks)):
            yield [
                name,
                metric.__name__,
                duration(once(partial(softdtw.kmeans, series, 10, metric))[1]),
            ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", choices=("barycenter", "kmeans", "large"))
    parser.add_argument("folder", nargs="?", type=Path, help="of UCR sets; generated data without")
    options = parser.parse_args()
    warnings.filterwarnings("ignore", module="tslearn")
    if options.table == "barycenter":
        header = "size", "tslearn's loss", "our loss", "tslearn", "float32", "float64"
        for title, gamma in (("soft-DTW, γ = 1", 1.0), ("DBA", 0.0)):
            print_table((title, *header), barycenter_rows(load(options.folder), gamma))
    elif options.table == "kmeans":
        header = "size", "tslearn's seeds", "tslearn's inertia", "our inertia", "tslearn", "float32"
        for title, soft in (("DTW", False), ("soft-DTW, γ = 1", True)):
            print_table((title, *header), kmeans_rows(load(options.folder), soft))
    else:
        print_table(("25,000 × 60, k = 10", "metric", "time"), large_rows())


if __name__ == "__main__":
    main()
