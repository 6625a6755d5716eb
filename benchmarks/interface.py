"""Every public function, loss and command at three sizes, the slowest for its cells first.

    python -m benchmarks.interface [functions] [variations] [limits] [starts]

Times include the gradient where there is one. "Slower" is the time for a cell over that of plain
`soft_dtw` on 32 × 512 × 3. Jobs that sweep their cells many times are slower by design: their own
benchmarks put them beside a peer.
"""

import contextlib
import io
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

import softdtw
from benchmarks.memory import peak_megabytes
from benchmarks.timing import duration, print_table, seconds, with_gradient
from softdtw import cli, nn

Job = Callable[[], Any]
Rows = Iterator[list[Any]]
SIZES = {"tiny": (3, 13, 2), "usual": (24, 150, 3), "ten times": (48, 335, 3)}
quickly = partial(seconds, budget=0.1)


def walks(*shape: int) -> Tensor:
    return torch.randn(2, *shape).cumsum(-2) / shape[-2] ** 0.5


def plain_cell_time() -> float:
    return seconds(with_gradient(softdtw.soft_dtw, *torch.randn(2, 32, 512, 3))) / (32 * 512**2)


def jobs(x: Tensor, y: Tensor, folder: Path) -> dict[str, tuple[Job, float]]:
    """Each job, and the cells of one sweep over its input in units of `len(x)` pairs."""
    count, steps, features = x.shape
    table, pattern = torch.cdist(x, y), max(steps // 8, 1)
    losses: dict[str, tuple[Callable[..., Tensor], float]] = {
        "soft_dtw": (softdtw.soft_dtw, 1),
        "dtw": (softdtw.dtw, 1),
        "alignment": (lambda a, b: softdtw.alignment(a, b) * table, 1),
        "nn.SoftDTWLoss": (nn.SoftDTWLoss(), 3),
        "nn.SoftDTWLoss, mask": (partial(nn.SoftDTWLoss(), mask=torch.rand(count, steps) < 0.9), 3),
        "nn.DILATELoss": (nn.DILATELoss(), 1),
        "pairwise": (softdtw.pairwise, count),
        "sinkhorn_divergence": (softdtw.sinkhorn_divergence, 2 * count),
        "nn.SinkhornLoss": (nn.SinkhornLoss(), 2 * count),
        "gromov_dtw": (softdtw.gromov_dtw, 1),
        "gromov_dtw_divergence": (softdtw.gromov_dtw_divergence, 3),
        "nn.GromovDTWLoss": (nn.GromovDTWLoss(), 3),
    }
    for kind in "soft", "sharp", "mean":
        losses[f"soft_dtw_divergence, {kind}"] = partial(softdtw.soft_dtw_divergence, kind=kind), 3
    embedding = nn.PatternEmbedding(8, pattern, features)
    found = {name: (with_gradient(loss, x, y), cells) for name, (loss, cells) in losses.items()}
    found |= {
        "soft_dtw_from_cost": (with_gradient(softdtw.soft_dtw_from_cost, table), 1),
        "alignment_from_cost": (with_gradient(softdtw.alignment_from_cost, table), 1),
        "nn.PatternEmbedding": (with_gradient(embedding, x), 8 * pattern / steps),
        "warping_path_from_cost": (partial(softdtw.warping_path_from_cost, table), 1),
        "find": (partial(softdtw.find, x[0, :pattern], y.flatten(0, 1), 5), pattern / steps),
        "resample": (with_gradient(partial(softdtw.resample, length=steps, by="arc"), x), 1),
        "warping_path": (partial(softdtw.warping_path, x, y), 1),
        "nearest_neighbors": (partial(softdtw.nearest_neighbors, x, y), count),
        "gromov_alignment": (partial(softdtw.gromov_alignment, x, y), 1),
        "alignment_rewards": (partial(softdtw.alignment_rewards, x, y[0]), 1),
        "alignment_rewards, Gromov": (
            partial(softdtw.alignment_rewards, x, y[0], softdtw.gromov_dtw),
            1,
        ),
        "barycenter": (partial(softdtw.barycenter, x), 1),
        "gromov_barycenter": (partial(softdtw.gromov_barycenter, x), 1),
        "kmeans": (partial(softdtw.kmeans, x, 3), 3),
    }
    file = str(folder / "series.csv")
    header = ",".join(["label", *(f"t{step}" for step in range(steps))])
    np.savetxt(
        file, np.c_[np.arange(count) % 2, x[..., 0]], "%.6g", ",", header=header, comments=""
    )
    for verb, arguments, cells in [
        ("align", [file, file, "--layout", "rows", "--pick", "1", "2"], 1 / count),
        ("find", [file, file, "--layout", "rows", "--pick", "1", "2"], 1 / count),
        ("barycenter", [file], 1),
        ("cluster", [file, "-k", "3"], 3),
        ("classify", [file, file], count),
    ]:
        found[f"softdtw {verb}"] = partial(command, [verb, *arguments]), cells
    return found


def command(arguments: list[str]) -> None:
    with (
        contextlib.redirect_stdout(io.StringIO()),
        contextlib.redirect_stderr(io.StringIO()) as log,
    ):
        if cli.main(arguments):
            raise RuntimeError(log.getvalue())


def functions() -> Rows:
    plain = plain_cell_time()
    rows: dict[str, list[float]] = {}
    with tempfile.TemporaryDirectory() as folder:
        for count, steps, features in SIZES.values():
            x, y = walks(count, steps, features)
            for name, (job, cells) in jobs(x, y, Path(folder)).items():
                time = quickly(job)
                slower = time / (cells * count * steps**2) / plain
                rows[name] = [*rows.get(name, [0])[:-1], time, slower]
    for name, (*times, slower) in sorted(rows.items(), key=lambda row: -row[1][-1]):
        yield [f"`{name}`", *map(duration, times), f"{slower:.3g}"]


def variations() -> Rows:
    uneven = torch.logspace(0.5, 3, 60).long()[torch.randperm(60)]
    cases: dict[str, tuple[tuple[int, int, int], dict[str, Any]]] = {
        f"{batch:,} × {steps:,} × {features}": ((batch, steps, features), {})
        for batch, steps, features in [
            *[(1, 3000, 1), (3, 900, 2), (700, 90, 1), (10_000, 27, 2)],
            *[(20, 300, features) for features in (13, 128, 512)],
        ]
    }
    options: dict[str, dict[str, Any]] = {
        **{f'cost="{cost}"': {"cost": cost} for cost in ("euclidean", "l1", "cosine")},
        "callable cost": {"cost": torch.cdist},
        "band=25": {"band": 25},
        "Itakura(2)": {"band": softdtw.Itakura(2)},
        "subsequence": {"subsequence": True},
        'subsequence="prefix"': {"subsequence": "prefix"},
        'steps="monotonic"': {"steps": "monotonic"},
        'steps="symmetric2"': {"steps": "symmetric2"},
        "γ = 0.0001": {"gamma": 1e-4},
        "γ = 100": {"gamma": 100.0},
        "γ as a tensor": {"gamma": torch.tensor(1.0, requires_grad=True)},
    }
    cases |= {name: ((30, 450, 3), option) for name, option in options.items()}
    ragged = {"x_lengths": uneven, "y_lengths": uneven}
    cases["lengths 3 to 1,000"] = (60, 1000, 3), ragged
    cases["lengths 3 to 1,000, band=25"] = (60, 1000, 3), {**ragged, "band": 25}
    plain, rows = plain_cell_time(), []
    for name, (shape, option) in cases.items():
        x, y = torch.randn(2, *shape)
        time = quickly(with_gradient(partial(softdtw.soft_dtw, **option), x, y))
        rows.append((time / kept_cells(shape, option) / plain, name, time))
    for slower, name, time in sorted(rows, reverse=True):
        yield [name, duration(time), f"{slower:.3g}"]


def kept_cells(shape: tuple[int, int, int], options: dict[str, Any]) -> int:
    lengths = options.get("x_lengths", torch.full(shape[:1], shape[1]))
    band = options.get("band")
    if isinstance(band, softdtw.Itakura):
        return int(lengths.square().sum() * (band.max_slope - 1) / (band.max_slope + 1))
    beyond = (lengths - 1 - band).clamp_min(0) if band else 0 * lengths
    return int((lengths.square() - beyond * (beyond + 1)).sum())


def limits() -> Rows:
    def time(x: Tensor, y: Tensor, **options: Any) -> float:
        return seconds(with_gradient(partial(softdtw.soft_dtw, **options), x, y))

    if sys.platform == "linux":
        time(*torch.randn(2, 1, 9, 3))
        peak = peak_megabytes(with_gradient(softdtw.soft_dtw, *torch.randn(2, 1, 30_000, 3)))
        yield ["1 × 30,000 × 3: memory", f"{peak:.0f} MB", "200 MB"]
    for shape in (8, 300, 3), (32, 500, 3), (16, 2000, 3):
        x, y = torch.randn(2, *shape)
        name, plain = " × ".join(map(str, shape)), time(x, y)
        banded = time(x, y, band=int(0.0513 * shape[1]))
        yield [f"{name}: speed-up from a band of a tenth", f"{plain / banded:.1f}", "at least 5"]
        yield [f"{name}: float64 over float32", f"{time(x.double(), y.double()) / plain:.1f}", "3"]
        padded = (torch.cat([each] * 4, 1) for each in (x, y))
        slowed = time(*padded, x_lengths=shape[1], y_lengths=shape[1]) / plain
        yield [f"{name}: padded to 4 times the length, over unpadded", f"{slowed:.2f}", "about 1"]
    short = time(*torch.randn(2, 1, 2048, 3)) / 2048**2
    long = time(*torch.randn(2, 1, 30_000, 3)) / 30_000**2
    yield ["1 × 30,000 × 3: time for a cell, over that at 2,048 steps", f"{long / short:.2f}", "2"]
    yield ["1 × 100,000 × 3, band=100", duration(time(*torch.randn(2, 1, 10**5, 3), band=100)), ""]


def starts() -> Rows:
    code = (
        "import time, torch; start = time.perf_counter(); import softdtw;"
        "x = torch.randn(4, 50, 2, requires_grad=True);"
        "softdtw.nn.SoftDTWLoss()(x, x + 1).backward(); print(time.perf_counter() - start)"
    )
    with tempfile.TemporaryDirectory() as folder:
        for cache, limit in ("empty", "15 s"), ("warm", "1 s"):
            environment = os.environ | {"NUMBA_CACHE_DIR": folder}
            time = float(subprocess.check_output([sys.executable, "-c", code], env=environment))
            yield [f"import and first call, {cache} cache", duration(time), limit]


def main() -> None:
    torch.manual_seed(0)
    sizes = [f"{name}, {' × '.join(map(str, shape))}" for name, shape in SIZES.items()]
    tables = {
        "functions": (["job", *sizes, "slower, at the largest"], functions),
        "variations": (["`soft_dtw` on", "time", "slower"], variations),
        "limits": (["job", "measured", "limit"], limits),
        "starts": (["job", "measured", "limit"], starts),
    }
    for name in sys.argv[1:] or tables:
        header, rows = tables[name]
        print_table(header, rows())


if __name__ == "__main__":
    main()
