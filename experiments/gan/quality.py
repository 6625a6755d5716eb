"""How good samples are, judged by their nearest neighbours under DTW."""

from collections.abc import Callable
from statistics import mean
from typing import Any

import torch
from matplotlib.axes import Axes
from torch import Tensor

import softdtw
from experiments.curves import resample, standardize

JUDGED_POINTS = 32
SEARCHED_FOR_COPIES = 100

Metric = Callable[..., Tensor]


def two_sample_accuracy(
    samples: list[Tensor], held_out: list[Tensor], metric: Metric = softdtw.dtw
) -> float:
    """How often a series' nearest neighbour, in two equally large sets mixed, is of its own set."""
    mixed = samples + held_out
    first, second = softdtw.nearest_neighbors(mixed, mixed, 2, metric)[1].T
    own = torch.arange(len(mixed), device=first.device)
    other = first.where(first != own, second)
    return float(((other < len(samples)) == (own < len(samples))).float().mean())


def novelty(
    samples: list[Tensor], held_out: list[Tensor], train: list[Tensor], metric: Metric = softdtw.dtw
) -> float:
    """The samples' median distance to the nearest training series, over that of held-out series."""
    nearest = (
        softdtw.nearest_neighbors(each[:SEARCHED_FOR_COPIES], train, 1, metric)[0]
        for each in (samples, held_out)
    )
    return ratio(*(float(each.sqrt().quantile(0.5)) for each in nearest))


def roughness(samples: list[Tensor], held_out: list[Tensor]) -> float:
    """The samples' mean root-mean-square second difference, over that of held-out series."""

    def of_one(series: Tensor) -> float:
        return float(series.diff(2, 0).square().mean().sqrt()) if len(series) > 2 else 0.0

    return ratio(mean(map(of_one, samples)), mean(map(of_one, held_out)))


def ratio(found: float, wanted: float) -> float:
    """`found / wanted`, kept finite for JSON: 0 / 0 is 1."""
    return (found + 1e-12) / (wanted + 1e-12)


def posed(curves: Tensor, targets: Tensor) -> Tensor:
    """Each centred curve rotated, and mirrored if that is closer, onto its target."""
    z, target = (torch.view_as_complex(each.contiguous()) for each in (curves, targets))
    turn, mirrored_turn = ((each * target).sum(-1, keepdim=True) for each in (z.conj(), z))
    keep = turn.abs() >= mirrored_turn.abs()
    return torch.view_as_real(torch.where(keep, z * turn.sgn(), z.conj() * mirrored_turn.sgn()))


def dtw_in_any_pose(x: Tensor, y: Tensor) -> Tensor:
    return softdtw.dtw(posed(x, y), y)


def quality(
    samples: Tensor, held_out: Tensor, labels: Tensor, train: Tensor, any_pose: bool
) -> dict[str, float]:
    """The figures of `docs/gan.md`, from at least as many samples as there are held-out curves.

    All curves are resampled alike, so that only their shapes can tell them apart. Roughness is
    measured before that, since resampling would smooth a zigzag.
    """
    rough = roughness([*samples], [*held_out])
    samples, held_out, train = (
        standardize(resample(each, JUDGED_POINTS)) for each in (samples, held_out, train)
    )
    metric = dtw_in_any_pose if any_pose else softdtw.dtw
    errors, matches = softdtw.nearest_neighbors(samples, held_out, 1, metric)
    real_counts = labels.bincount()
    counts = labels[matches[:, 0]].bincount(minlength=len(real_counts))
    coverage = (counts / len(samples) / (real_counts / len(held_out)))[real_counts > 0]
    return {
        "two_sample_accuracy": two_sample_accuracy(
            [*samples[: len(held_out)]], [*held_out], metric
        ),
        "shape_error": float((errors / JUDGED_POINTS).sqrt().median()),
        "roughness": rough,
        "rarest_class_share": float(coverage.min()),
        "novelty": novelty([*samples], [*held_out], [*train], metric),
    }


def draw_grid(ax: Axes, curves: Tensor, columns: int, title: str = "", **style: Any) -> None:
    """Standardised curves in rows."""
    for place, curve in enumerate(curves.cpu()):
        row, column = divmod(place, columns)
        ax.plot(curve[:, 0] + 3.6 * column, curve[:, 1] - 4 * row, **{"color": "C0", **style})
    ax.set_title(title, loc="left", fontsize=11)
    ax.set_aspect("equal")
    ax.margins(0.01, 0.03)
    ax.set_axis_off()
