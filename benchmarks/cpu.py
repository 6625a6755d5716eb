"""The CPU targets, each beside its peers on the same threads.

python -m benchmarks.cpu [loss] [pairs] [neighbours] [hessian]
"""

import sys
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any

import numba
import numpy as np
import torch

import softdtw
from benchmarks.timing import duration, print_table, seconds, with_gradient

HEADER = ["job", "softdtw", "ns a cell", "fastest peer", "times faster", "target"]
Row = list[Any]


def beside(
    job: str,
    cells: float,
    ours: Callable[[], Any],
    peers: Mapping[str, Callable[[], Any]],
    target: int,
) -> Row:
    own = seconds(ours, budget=0.5)
    best, name = min((seconds(peer), name) for name, peer in peers.items())
    speed = [duration(own), f"{own / cells * 1e9:.2f}", f"{duration(best)} ({name})"]
    return [job, *speed, f"{best / own:.3g}", target]


def loss_peers(gamma: float = 1.0) -> dict[str, Callable[..., torch.Tensor]]:
    from pysdtw import SoftDTW
    from tslearn.metrics import SoftDTWLossPyTorch

    return {"tslearn": SoftDTWLossPyTorch(gamma), "pysdtw": SoftDTW(gamma, use_cuda=False)}


def loss() -> Iterator[Row]:
    """Value plus gradient; jobs are batch × steps × features."""
    targets = {(128, 24, 1): 10, (32, 128, 2): 25, (32, 512, 3): 40, (1, 2048, 2): 30}
    for shape, target in (targets | {(16, 400, 80): 10, (1, 16, 1): 2}).items():
        x, y = torch.randn(2, *shape)
        peers = {name: with_gradient(peer, x, y) for name, peer in loss_peers().items()}
        ours, cells = with_gradient(softdtw.soft_dtw, x, y), shape[0] * shape[1] ** 2
        yield beside(" × ".join(map(str, shape)), cells, ours, peers, target)


def pairs() -> Iterator[Row]:
    """All pairs within one set of random walks, in float64 as the peers compute."""
    from aeon.distances import dtw_pairwise_distance
    from dtaidistance.dtw import distance_matrix_fast
    from tslearn.metrics import cdist_dtw, cdist_soft_dtw

    threads, series = torch.get_num_threads(), walks(100, 275)
    peers = {
        "dtaidistance": partial(distance_matrix_fast, series),
        "aeon": partial(dtw_pairwise_distance, series, n_jobs=threads),
        "tslearn": partial(cdist_dtw, series, n_jobs=threads),
    }
    for dtype in (np.float32, np.float64):
        ours = partial(softdtw.pairwise, series.astype(dtype), metric=softdtw.dtw)
        yield beside(f"hard, 100 × 275, {dtype.__name__}", 5050 * 275**2, ours, peers, 15)
    series = series[:40]
    for dtype in (np.float32, np.float64):
        ours = partial(softdtw.pairwise, series.astype(dtype), metric=softdtw.soft_dtw)
        peer = {"tslearn": partial(cdist_soft_dtw, series)}
        yield beside(f"soft, 40 × 275, {dtype.__name__}", 820 * 275**2, ours, peer, 40)


def neighbours() -> Iterator[Row]:
    """20 neighbours of 100 queries among 7,352 series of 561 steps, radius 10."""
    from concurrent.futures import ProcessPoolExecutor

    noise = np.random.default_rng(0).normal(size=(7452, 561))
    for name, series in {"random walks": walks(7452, 561), "noise": noise}.items():
        queries, references = series[:100], series[100:]
        single = torch.tensor(series, dtype=torch.float32)
        ours = partial(softdtw.nearest_neighbors, single[:100], single[100:], 20, band=10)
        threads = torch.get_num_threads()
        with ProcessPoolExecutor(threads, initializer=_keep, initargs=(references,)) as pool:
            pool.submit(len, ()).result()
            peer = {"dtaidistance": lambda: list(pool.map(_pruned_search, queries))}  # noqa: B023
            yield beside(name, 100 * 7352 * 561 * 21, ours, peer, 10)


_kept: list[np.ndarray] = []


def _keep(references: np.ndarray) -> None:
    _kept.extend(references)


def _pruned_search(query: np.ndarray) -> list[int]:
    """dtaidistance's own search: LB_Keogh, then C DTW that stops at the 20th best so far."""
    from dtaidistance.subsequence.dtw import subsequence_search

    search = subsequence_search(query, _kept, {"window": 11}, use_lb=True, use_c=True)
    return [match.idx for match in search.kbest_matches(20)]


def walks(count: int, steps: int) -> np.ndarray:
    """Z-normalised random walks."""
    series = np.random.default_rng(0).normal(size=(count, steps)).cumsum(1)
    return (series - series.mean(1, keepdims=True)) / series.std(1, keepdims=True)


def hessian() -> Iterator[Row]:
    for batch, steps in (128, 24), (32, 128), (32, 512), (1, 2048):
        x, y = torch.randn(2, batch, steps, 3)
        jobs: dict[str, tuple[Callable[..., torch.Tensor], torch.Tensor]] = {
            "series": (partial(softdtw.soft_dtw, y=y), x),
            "cost matrix": (softdtw.soft_dtw_from_cost, torch.cdist(x, y).square()),
        }
        for name, (function, point) in jobs.items():
            first = seconds(with_gradient(function, point))
            (slope,) = torch.autograd.grad(
                function(point.requires_grad_()).sum(), point, create_graph=True
            )
            direction = torch.randn_like(point)
            second = seconds(
                partial(torch.autograd.grad, slope, point, direction, retain_graph=True)
            )
            yield [
                f"{name}, {batch} × {steps}",
                duration(first),
                duration(second),
                f"{second / first:.1f}",
            ]


def main() -> None:
    torch.manual_seed(0)
    numba.set_num_threads(torch.get_num_threads())
    print(f"{torch.get_num_threads()} threads\n")
    tables = {
        "loss": (HEADER, loss),
        "pairs": (HEADER, pairs),
        "neighbours": (HEADER, neighbours),
        "hessian": (["job", "value and gradient", "Hessian product", "ratio (at most 3)"], hessian),
    }
    for name in sys.argv[1:] or tables:
        header, rows = tables[name]
        print_table(header, rows())


if __name__ == "__main__":
    main()
