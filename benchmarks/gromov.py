"""Gromov-DTW: `python -m benchmarks.gromov speed|sizes|others|quality|letters [DATA]`."""

import argparse
import math
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

import softdtw
import softdtw.files
from benchmarks.gromov_baseline import plain_gromov_dtw
from benchmarks.gromov_reference import disguised, loops, optimum, walks
from benchmarks.timing import duration, print_table, seconds, with_gradient
from softdtw import gromov_alignment, gromov_dtw, nearest_neighbors

Rows = Iterator[tuple[Any, ...]]


def speed(device: str) -> Rows:
    yield "pairs of 128 × 2", "plain", "softdtw", "times faster"
    x, y = walks(2, 32, 128, 2)
    first, second = x.to(device), y.to(device)
    equal: dict[str, Any] = {"starts": 1, "max_iter": 10, "tol": 0}

    def one_by_one(function: Callable[..., Tensor], x: Tensor, y: Tensor, **options: Any) -> Any:
        return [function(a, b, **options) for a, b in zip(x, y, strict=True)]

    def row(name: str, plain: float, own: float) -> Any:
        return name, duration(plain), duration(own), f"{plain / own:.1f}"

    for kind, gamma in (("soft", 1.0), ("hard", 0.0)):
        plain = seconds(partial(one_by_one, plain_gromov_dtw, x, y, gamma=gamma), 1.5)
        for name, options in (("one start, ten steps", equal), ("defaults", {})):
            own = seconds(partial(gromov_dtw, first, second, gamma, **options), 1.0)
            yield row(f"32, {kind}, {name}", plain, own)
        if gamma:
            own = seconds(partial(one_by_one, gromov_dtw, first, second, gamma=gamma), 1.0)
            yield row("1, soft, defaults", plain / len(x), own / len(x))


def sizes(device: str) -> Rows:
    yield "value and gradient, defaults", "hard", "soft"

    def row(name: str, *shape: int, dtype: torch.dtype = torch.float32, **options: Any) -> Any:
        x, y = walks(2, *shape, dtype=dtype, device=device)
        jobs = [with_gradient(partial(gromov_dtw, gamma=g, **options), x, y) for g in (0.0, 1.0)]
        for gamma in (0.0, 1.0):
            gromov_dtw(x[:1, :8], y[:1, :8], gamma, distance=options.get("distance", "sqeuclidean"))
        label = " × ".join(map(str, shape)) + name
        return label, *(duration(seconds(job, warm_up=False)) for job in jobs)

    yield row("", 1, 16, 2)
    yield row("", 32, 128, 2)
    yield row(", float64", 32, 128, 2, dtype=torch.float64)
    yield row(', `"euclidean"`', 32, 128, 2, distance="euclidean")
    yield row("", 32, 128, 16)
    yield row("", 32, 128, 512)
    yield row("", 32, 1280, 2)
    yield row(", `band=64`", 32, 1280, 2, band=64)
    uneven = torch.tensor([1280] + [128] * 31)
    yield row(", all but one of length 128", 32, 1280, 2, x_lengths=uneven, y_lengths=uneven)
    yield row("", 1, 2048, 2)
    yield row(', `"euclidean"`', 1, 2048, 2, distance="euclidean")
    yield row("", 4096, 24, 2)
    yield row("", 4096, 64, 2)


def others(device: str) -> Rows:
    yield "job", "time"
    xs, ys = walks(2, 64, 24, 2, device=device)
    for metric in (softdtw.soft_dtw_divergence, softdtw.gromov_dtw_divergence):
        job = with_gradient(softdtw.nn.SinkhornLoss(metric), xs, ys)
        yield f"`SinkhornLoss({metric.__name__})`, 64 + 64 series of 24 × 2", duration(seconds(job))
    for count in (64, 640):
        a, b = torch.randn(2, count, 5, device=device)
        costs = [torch.cdist(*each).square() for each in ((a, b), (a, a), (b, b))]
        job = with_gradient(softdtw.sinkhorn_divergence_from_cost, *costs)
        yield f"`sinkhorn_divergence_from_cost`, {count} + {count}", duration(seconds(job))
    angle = torch.linspace(0, 12, 100)
    path = 15.5 + (angle * torch.stack([angle.cos(), angle.sin()])).T
    pixels = torch.cartesian_prod(torch.arange(32), torch.arange(32))
    video = (-(pixels - path[:, None]).square().sum(-1) / 4.5).exp()
    softdtw.frame_wasserstein(video[:2], video[:2])
    job = partial(softdtw.frame_wasserstein, video, video)
    yield "`frame_wasserstein`, 100 frames of 32 × 32", duration(seconds(job, warm_up=False))
    job = partial(softdtw.gromov_barycenter, loops(30, 64).to(device))
    yield "`gromov_barycenter`, 30 series of 64 × 2", duration(seconds(job, warm_up=False))


def _percent(hits: Tensor) -> str:
    return f"{hits.double().mean():.1%}"


def _resampled(curves: list[np.ndarray], steps: int, by: Any) -> Tensor:
    """Centred, and with a root-mean-square radius of 1."""
    even = softdtw.resample(curves, steps, by)
    even -= even.mean(1, keepdim=True)
    return (even / even.square().sum(2).mean(1).sqrt()[:, None, None]).float()


def quality(data: Path | None) -> Rows:
    yield "share of pairs", "`starts=1`", "default", "`starts=15`"

    def row(name: str, hits: Callable[..., Tensor]) -> Any:
        return name, *(_percent(hits(**each)) for each in ({"starts": 1}, {}, {"starts": 15}))

    x, y = torch.randn(2, 2000, 6, 2)
    best = torch.stack([optimum(a, b) for a, b in zip(x, y, strict=True)])
    assert (gromov_dtw(x, y) >= best * (1 - 1e-6)).all()
    yield row("optimal, 2,000 random 6 × 6", lambda **k: gromov_dtw(x, y, **k) <= best * 1.000001)
    shapes = torch.cat([loops(1000, 48), walks(1000, 48, 2)])
    copies = disguised(shapes, 3)
    yield row("below 1e-6, 2,000 copies", lambda **k: gromov_dtw(shapes, copies, **k) < 1e-6)
    others = shapes.roll(1, 0)
    yield row(
        "symmetric to 1e-5, 2,000 unrelated curves",
        lambda **k: gromov_dtw(shapes, others, **k).isclose(gromov_dtw(others, shapes, **k)),
    )
    if data is None:
        return
    files = sorted((data / "quickdraw" / "simplified").glob("*.ndjson"))
    drawn = [each for file in files for each in softdtw.files.read(file).series]
    curves = _resampled(drawn, 64, "arc")
    a, b = curves[torch.randint(len(curves), (2, 1000))]
    for gamma in (1.0, 0.1, 0.01):
        name = f"converged, 1,000 pairs of drawings, γ = {gamma:g}"
        yield row(name, lambda gamma=gamma, **k: gromov_alignment(a, b, gamma, **k).converged)


def _gromov_wasserstein(x: Tensor, y: Tensor) -> Tensor:
    import ot

    own, other = (torch.cdist(each, each).square().double().numpy() for each in (x, y))
    sides = zip(own, other, strict=True)
    return torch.tensor([ot.gromov_wasserstein2(c / c.max(), d / d.max()) for c, d in sides])


def letters(data: Path) -> Rows:
    from scipy.io import loadmat

    yield "1-NN accuracy", "as written", "rotated"
    found = loadmat(data / "character_trajectories" / "trajectories_train.mat", squeeze_me=True)
    chosen = torch.randperm(len(found["ytrain"]))[:400].tolist()
    strokes = [found["xtrain"][k][:2].T.cumsum(0) for k in chosen]
    upright = _resampled(strokes, 32, "time")
    labels = torch.tensor(found["ytrain"][chosen].astype(int))
    turns = torch.polar(torch.ones(400, 1), 2 * math.pi * torch.rand(400, 1))
    rotated = torch.view_as_real(torch.view_as_complex(upright) * turns)

    def accuracy(series: Tensor, metric: Callable[..., Tensor]) -> str:
        nearest = nearest_neighbors(series[200:], series[:200], metric=metric)[1][:, 0]
        return _percent(labels[nearest] == labels[200:])

    for name, metric in (("Gromov-DTW", gromov_dtw), ("DTW", softdtw.dtw)):
        yield name, accuracy(upright, metric), accuracy(rotated, metric)
    yield "Gromov-Wasserstein (POT)", "", accuracy(rotated, _gromov_wasserstein)


def main() -> None:
    timed = {"speed": speed, "sizes": sizes, "others": others}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", choices=[*timed, "quality", "letters"])
    parser.add_argument(
        "data", nargs="?", type=Path, help="has quickdraw/, character_trajectories/"
    )
    parser.add_argument("--device", default="cpu")
    given = parser.parse_args()
    if given.table == "letters" and given.data is None:
        parser.error("letters needs the data folder")
    torch.manual_seed(0)
    if given.table in timed:
        rows = timed[given.table](given.device)
    else:
        rows = (quality if given.table == "quality" else letters)(given.data)
    print_table(next(rows), rows)


if __name__ == "__main__":
    main()
