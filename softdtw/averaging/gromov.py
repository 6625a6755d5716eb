"""The average shape of a set of series under Gromov-DTW."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import pad

from softdtw.averaging.members import normalised_weights, shared_options
from softdtw.bands import Band
from softdtw.core.checks import check_count, check_stopping
from softdtw.core.costs import Cost
from softdtw.core.inputs import Batch, Lengths, Series, as_batch, refuse_channels_first
from softdtw.core.progress import progress_bar
from softdtw.gromov.batching import solve
from softdtw.gromov.chunk import Search
from softdtw.gromov.inputs import per_side, read_set
from softdtw.gromov.spaces import Space, space_of

_CANDIDATES, _JUDGES, _STEPS_JUDGED = 24, 64, 48
_CELLS_AT_A_TIME = 2**21
_SPARE_FEATURES = 2


class GromovBarycenter(NamedTuple):
    """An average shape."""

    series: Tensor
    """`[length, dim]`: points whose distances are as near to `distances` as MDS finds."""
    distances: Tensor
    """`[length, length]`."""


def gromov_barycenter(
    series: Series,
    length: int | None = None,
    dim: int = 2,
    gamma: float = 0.0,
    weights: Any = None,
    *,
    distance: Cost = "sqeuclidean",
    rescale: bool = True,
    lengths: Lengths = None,
    band: Band = None,
    init: Series | None = None,
    max_iter: int = 30,
    tol: float = 1e-3,
    progress: bool = False,
) -> GromovBarycenter:
    """The shape with the least weighted Gromov-DTW to a set: `(series, distances)`, no gradient.

    It alternates between aligning every member to a distance matrix and averaging their own
    matrices along those alignments, then places the steps in space by multidimensional scaling.
    The result is centred; its orientation means nothing.

    Args:
        series: `[count, time]`, `[count, time, features]`, a `PackedSequence`, or a list whose
            members may differ in length and in features.
        length: of the result. The default is the members' mean length.
        dim: the features of the result.
        weights: `[count]`, at least 0; equal by default.
        lengths: `[count]`, the steps of each padded series.
        init: a series to start from (a matrix, if precomputed). The default is the medoid.
        max_iter: the most rounds of aligning and averaging.
        tol: stop once a round lowers the objective by less than this fraction.
        progress: show a progress bar.

    `gamma`, `distance`, `rescale` and `band` are those of `gromov_dtw`.

    >>> drawings = [torch.randn(30, 2).cumsum(0), torch.randn(40, 5).cumsum(0)]
    >>> softdtw.gromov_barycenter(drawings, length=25).series.shape
    torch.Size([25, 2])
    """
    check_count(1 if length is None else length, "length")
    check_count(dim, "dim")
    check_stopping(max_iter, tol)
    options = shared_options({"gamma": gamma, "band": band})
    if per_side(distance)[0] is not distance:
        raise ValueError(f"a set has one distance, got {distance!r:.80}")
    with torch.no_grad(), progress_bar(progress, max_iter, "barycenter", "round") as bar:
        members = member_spaces(series, lengths, distance, rescale)
        shares = normalised_weights(weights, members.size)
        if init is None:
            start = members.select(_medoid(members, shares, band))
        else:
            given = as_batch(init, None, "init")
            if given.values.ndim != 2 or not given.values.isfinite().all():
                raise ValueError(f"init must be one finite series, got shape {given.values.shape}")
            given = Batch(given.values.to(members.device), None)
            start = space_of(given, distance, rescale, "init")
        labels = torch.zeros_like(shares, dtype=torch.int64)
        length = length or round(float(members.as_batch().counts().double() @ shares))
        centres = resampled(start.select(None), length)
        distances = gromov_centres(
            members,
            labels,
            centres,
            shares,
            max_iter=max_iter,
            tol=tol,
            on_round=bar.update,
            **options,
        )
        points = embedded(distances, dim, squared=members.has_points or None)
    return GromovBarycenter(members.result(points[0]), members.result(distances[0]))


def gromov_centres(
    members: Space,
    labels: Tensor,
    centres: Tensor,
    weights: Tensor | None = None,
    *,
    gamma: float = 0.0,
    band: Band = None,
    max_iter: int = 30,
    tol: float = 1e-3,
    on_round: Callable[[], Any] = lambda: None,
) -> Tensor:
    """Improve `[k, length, length]` float64 matrices, each as the barycenter of its own members.

    `labels` and `weights` are `[count]`. A centre without members stays as it is.
    """
    weights = torch.ones_like(members.size) if weights is None else weights
    best, least = centres.clone(), centres.new_full(centres.shape[:1], math.inf)
    going = torch.zeros_like(least).index_add_(0, labels, weights) > 0
    for count in range(max_iter + 1):  # the last one only judges the update before it
        if not going.any():
            break
        chosen = (going[labels] & (weights > 0)).nonzero()[:, 0]
        objective, update = _round(
            members.select(chosen), labels[chosen], weights[chosen], centres, gamma, band
        )
        better = going & (objective < least)
        best[better] = centres[better]
        going &= objective + tol * objective.abs() < least
        least = objective.where(better, least)
        centres = update
        if count:
            on_round()
    return best


def _round(
    members: Space, labels: Tensor, weights: Tensor, centres: Tensor, gamma: float, band: Band
) -> tuple[Tensor, Tensor]:
    """The objective of each centre, and the matrices that are best for the alignments found."""
    # The search is much faster between points, so it uses some with nearly a centre's distances.
    stand_ins, distance = centres, "precomputed"
    if members.has_points:
        features = members.values.shape[-1] + _SPARE_FEATURES
        stand_ins, distance = embedded(centres, features), "sqeuclidean"
    spaces = space_of(Batch(stand_ins, None), distance, False)._replace(dtype=members.dtype)
    objective = torch.zeros_like(spaces.size)
    sums, masses = torch.zeros_like(centres), torch.zeros_like(centres)
    step = max(1, _CELLS_AT_A_TIME // (centres.shape[-1] * members.values.shape[-2]))
    for start in range(0, len(labels), step):
        piece = slice(start, start + step)
        some, owners, shares = members.select(piece), labels[piece], weights[piece]
        found = solve(spaces.select(owners), some, gamma, Search(band, aligned=True))
        plan = found.alignment.double()
        mass = plan.sum(-1, keepdim=True)
        objective.index_add_(0, owners, shares * found.value)
        left, right = _carried(some, plan, mass)
        for centre in owners.unique().tolist():
            own = (owners == centre).nonzero()[:, 0]
            sums[centre] += _summed_products(shares[own], left[own], right[own])
            masses[centre] += _summed_products(shares[own], mass[own], mass[own])
    # From the distortion of the stand-ins to that of the centres, along the same alignments.
    searched = _matrices(spaces)
    objective += ((centres - searched) * ((centres + searched) * masses - 2 * sums)).sum((1, 2))
    return objective, _tidied((sums / masses).where(masses > 0, centres))


def _carried(members: Space, plan: Tensor, mass: Tensor) -> tuple[Tensor, Tensor]:
    """`A D Aᵀ` as `left @ right.mT`. For points, both factors are narrow."""
    if not members.has_points:
        return plan @ members.values, plan
    points, squares = plan @ members.values, plan @ members.values.square().sum(-1, keepdim=True)
    return torch.cat([squares, mass, -2 * points], -1), torch.cat([mass, squares, points], -1)


def _summed_products(weights: Tensor, left: Tensor, right: Tensor) -> Tensor:
    return torch.einsum("sir,skr->ik", weights[:, None, None] * left, right)


def _matrices(spaces: Space) -> Tensor:
    """`[k, n, n]`: the distances in their own units."""
    return spaces.with_matrix().values


def _tidied(matrices: Tensor) -> Tensor:
    matrices = (matrices + matrices.mT) / 2
    matrices.diagonal(0, -2, -1).zero_()
    return matrices


def resampled(spaces: Space, length: int) -> Tensor:
    """`[k, length, length]`: the matrices of k series, stretched evenly in time."""
    matrices = _matrices(spaces)
    steps = torch.arange(matrices.shape[-1], device=matrices.device)
    times = torch.linspace(0, 1, length, dtype=matrices.dtype, device=matrices.device)
    times = times * (spaces.as_batch().counts()[:, None] - 1)
    blend = (1 - (times[..., None] - steps).abs()).clamp_min(0)
    return _tidied(blend @ matrices @ blend.mT)


def embedded(distances: Tensor, dim: int, squared: bool | None = True) -> Tensor:
    """`[k, length, dim]` by classical MDS. If `squared` is None, the reading that fits better."""
    if squared is None:
        as_squares, as_lengths = embedded(distances, dim), embedded(distances, dim, False)
        errors = [
            (torch.cdist(points, points) ** power - distances).square().sum((-2, -1), keepdim=True)
            for points, power in ((as_squares, 2), (as_lengths, 1))
        ]
        return as_squares.where(errors[0] < errors[1], as_lengths)
    gram = -0.5 * (distances if squared else distances.square())
    gram = gram - gram.mean(-1, keepdim=True)
    spreads, axes = torch.linalg.eigh(gram - gram.mean(-2, keepdim=True))
    points = (axes * spreads.clamp_min(0).sqrt()[:, None]).flip(-1)[..., :dim]
    # An axis has no sign of its own: this one makes the result the same on every device.
    return pad(points * (1 - 2 * (points[:, :1] > 0)), (0, dim - points.shape[-1]))


def member_spaces(series: Series, lengths: Lengths, distance: Cost, rescale: bool) -> Space:
    """A finite set that is not empty, whose members may differ in their features."""
    batch, distance = read_set(series, lengths, distance, "series", "lengths")
    refuse_channels_first(batch)
    members = space_of(batch, distance, rescale, "series")
    if not len(members.size):
        raise ValueError("series is empty")
    if (broken := members.size.isnan()).any():
        raise ValueError(f"series[{int(broken.byte().argmax())}] holds NaN or infinity")
    return members


def _medoid(members: Space, shares: Tensor, band: Band) -> int:
    """Of a large set, among the heaviest members and judged by them, at a coarse resolution."""
    mixed = torch.randperm(len(shares), generator=torch.Generator().manual_seed(0)).to(
        shares.device
    )
    judges = mixed[shares[mixed].argsort(descending=True, stable=True)][:_JUDGES]
    judges = judges[shares[judges] > 0]
    panel = members.select(judges)
    stride = max(1, int(panel.as_batch().counts().min()) // _STEPS_JUDGED)
    panel, band = panel.thinned(stride), band // stride if isinstance(band, int) else band
    totals = [
        solve(panel.select(k), panel, 0.0, Search(band, starts=2)).value @ shares[judges]
        for k in range(min(len(judges), _CANDIDATES))
    ]
    return int(judges[torch.stack(totals).argmin()])
