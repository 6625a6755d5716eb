"""How far one path is from another, whatever their placement and timing."""

import torch
from torch import Tensor

import softdtw
from experiments.curves import resample

POINTS = 800  # along each path: enough that their spacing adds little to the error


def path_error(path: Tensor, truth: Tensor) -> tuple[float, Tensor]:
    """The root-mean-square distance over the true path's diameter, and `path` laid on `truth`.

    Both are taken as polylines. The search for the best time warp and similarity transform (turn,
    mirror, scale and shift) alternates between the two, so it can only overstate the error.
    """
    features = max(path.shape[1], truth.shape[1])
    path, truth = (
        torch.nn.functional.pad(each.double(), (0, features - each.shape[1]))
        for each in (path, truth)
    )
    ours, theirs = resample(path, POINTS), resample(truth, POINTS)
    i = j = torch.arange(POINTS)
    least, laid = torch.inf, path
    for _ in range(100):
        centre, target = ours[i].mean(0), theirs[j].mean(0)
        left, strengths, right = torch.linalg.svd((ours[i] - centre).T @ (theirs[j] - target))
        linear = (
            left @ right * strengths.sum() / (ours[i] - centre).square().sum().clamp(min=1e-300)
        )
        moved = (ours - centre) @ linear + target
        i, j = softdtw.warping_path(moved, theirs).T
        error = float((moved[i] - theirs[j]).square().sum(1).mean().sqrt())
        if error >= 0.999 * least:
            break
        least, laid = error, (path - centre) @ linear + target
    return least / float(torch.pdist(theirs).max()), laid


def flattening_error(truth: Tensor, dimensions: int) -> float:
    """The error that `truth` keeps against its own projection on the best `dimensions` axes."""
    points = resample(truth.double(), POINTS)
    left_out = torch.linalg.svdvals(points - points.mean(0))[dimensions:]
    return float(left_out.norm() / POINTS**0.5 / torch.pdist(points).max())
