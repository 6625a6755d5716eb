"""What the default loss and the default average make of each class of the UCR sets in a folder.

    python -m benchmarks.defaults DATA/ucr [PICTURE]

Roughness is the root-mean-square second difference, over that of the class's members. Each figure
is the worst among a set's classes.
"""

import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

import softdtw
from benchmarks.timing import print_table


def classes(folder: Path, name: str, part: str = "TRAIN") -> list[list[Tensor]]:
    """The `[time, 1]` members of each class. Gaps are left out."""
    rows = np.loadtxt(folder / name / f"{name}_{part}.tsv")
    return [
        [torch.from_numpy(row[~np.isnan(row), None]) for row in rows[rows[:, 0] == label, 1:]]
        for label in np.unique(rows[:, 0])
    ]


def roughness(series: Tensor | list[Tensor]) -> float:
    members = [series] if isinstance(series, Tensor) else series
    return float(torch.cat([each.diff(2, 0) for each in members]).square().mean().sqrt())


def best_forecast(members: list[Tensor], loss: Callable[..., Tensor]) -> Tensor:
    """What a model converges to if it cannot tell the members apart."""
    length = round(np.mean([len(each) for each in members]))
    forecast = softdtw.resample(members, length).mean(0, keepdim=True).requires_grad_()
    optimizer = torch.optim.LBFGS([forecast], max_iter=300, line_search_fn="strong_wolfe")

    def evaluate() -> Tensor:
        optimizer.zero_grad()
        value = loss(forecast, members)
        value.backward()
        return value

    optimizer.step(evaluate)
    return forecast.detach()[0]


def rows(folder: Path) -> Iterator[list[str]]:
    losses = softdtw.nn.SoftDTWLoss(), softdtw.nn.SoftDTWLoss(1.0, divergence=True)
    for name in sorted(path.parent.name for path in folder.glob("*/*_TRAIN.tsv")):
        figures: list[list[Any]] = []
        for members, held_out in zip(
            classes(folder, name), classes(folder, name, "TEST"), strict=True
        ):
            average, by_dba = softdtw.barycenter(members), softdtw.barycenter(members, gamma=0)
            found = [*(best_forecast(members, loss) for loss in losses), average]
            own, dba = (softdtw.dtw(each, held_out).mean() for each in (average, by_dba))
            figures.append([*(roughness(each) / roughness(members) for each in found), own / dba])
        yield [name, *(f"{worst:.2f}" for worst in np.max(figures, 0))]


def picture(folder: Path) -> Any:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(11, 5), layout="constrained")
    for row, name in zip(figure.subplots(2, 3, sharey="row"), ("GunPoint", "ECG200"), strict=True):
        members = classes(folder, name)[0]
        for ax, gamma in zip(row, (None, 1, 0), strict=True):
            softdtw.plot.barycenter(softdtw.barycenter(members, gamma), members, ax=ax)
            ax.set(title=f"{name}, {'default' if gamma is None else f'gamma={gamma}'}", xlabel="")
    return figure


if __name__ == "__main__":
    for path in sys.argv[2:]:
        picture(Path(sys.argv[1])).savefig(path, dpi=80)
    header = [
        "set",
        "`SoftDTWLoss()`",
        "divergence, γ = 1",
        "`barycenter`",
        "its held-out DTW over DBA's",
    ]
    print_table(header, rows(Path(sys.argv[1])))
