"""How good samples are, judged by their nearest neighbours under DTW."""

from typing import Any

import torch
from matplotlib.axes import Axes
from torch import Tensor

import softdtw
from experiments.curves import resample, standardize

JUDGED_POINTS = 32
SEARCHED_FOR_COPIES = 100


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

    All curves are resampled alike, so that only their shapes can tell them apart.
    """
    samples, held_out, train = (
        standardize(resample(each, JUDGED_POINTS)) for each in (samples, held_out, train)
    )

    def nearest(queries: Tensor, references: Tensor, k: int = 1) -> tuple[Tensor, Tensor]:
        metric = dtw_in_any_pose if any_pose else softdtw.dtw
        return softdtw.nearest_neighbors(queries, references, k, metric)

    mixed = torch.cat([samples[: len(held_out)], held_out])
    own = torch.arange(len(mixed), device=mixed.device)
    first, second = nearest(mixed, mixed, k=2)[1].T
    other = first.where(first != own, second)
    told_apart = (other < len(held_out)) == (own < len(held_out))

    errors, matches = nearest(samples, held_out)
    real_counts = labels.bincount()
    counts = labels[matches[:, 0]].bincount(minlength=len(real_counts))
    shares = (counts / len(samples) / (real_counts / len(held_out)))[real_counts > 0]

    sample_gap, real_gap = (
        nearest(each[:SEARCHED_FOR_COPIES], train)[0].sqrt().median()
        for each in (samples, held_out)
    )
    return {
        "two_sample_accuracy": float(told_apart.float().mean()),
        "shape_error": float((errors / JUDGED_POINTS).sqrt().median()),
        "rarest_class_share": float(shares.min()),
        "novelty": float(sample_gap / real_gap),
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
