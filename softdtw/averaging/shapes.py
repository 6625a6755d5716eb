"""A set of series as shapes that are to be averaged under Gromov-DTW."""

import torch
from torch import Tensor
from torch.nn.functional import pad

from softdtw.averaging.resampling import by_arc, by_time
from softdtw.bands import Band
from softdtw.core.costs import Cost
from softdtw.core.inputs import Batch, Lengths, Series, refuse_channels_first
from softdtw.gromov.batching import solve, thinned_band
from softdtw.gromov.chunk import Search
from softdtw.gromov.inputs import Rescale, read_set
from softdtw.gromov.spaces import Space, space_of

_CANDIDATES, _JUDGES, _STEPS_JUDGED = 16, 32, 32
_TYPICAL_FRACTION, _FEWEST_TYPICAL = 0.2, 5


def member_spaces(series: Series, lengths: Lengths, distance: Cost, rescale: Rescale) -> Space:
    """A finite set that is not empty, whose members may differ in their features."""
    batch, distance = read_set(series, lengths, distance, "series", "lengths")
    refuse_channels_first(batch)
    members = space_of(batch, distance, rescale, "series")
    if not len(members.size):
        raise ValueError("series is empty")
    if (broken := members.size.isnan()).any():
        raise ValueError(f"series[{int(broken.byte().argmax())}] holds NaN or infinity")
    return members


def stretched(spaces: Space, length: int) -> Tensor:
    """`[k, length, length]`: the matrices of k series, resampled evenly in time."""
    matrices = spaces.with_matrix().values
    for _ in range(2):
        matrices = by_time(Batch(matrices, spaces.lengths), length).mT
    return tidied(matrices)


def evenly_spaced(spaces: Space, length: int, squared: bool) -> Space:
    """Each curve resampled by arc length. `squared` says whether its distances are squares."""
    if spaces.has_points:
        return spaces._replace(values=by_arc(spaces.as_batch(), length), lengths=None)
    matrices, strides = spaces.values, spaces.distances().strides() ** (0.5 if squared else 1)
    for _ in range(2):
        matrices = by_arc(Batch(matrices, spaces.lengths), length, strides).mT
    return spaces._replace(values=tidied(matrices), lengths=None)


def tidied(matrices: Tensor) -> Tensor:
    """Exactly symmetric, and 0 on the diagonal."""
    matrices = (matrices + matrices.mT) / 2
    matrices.diagonal(0, -2, -1).zero_()
    return matrices


def medoid(members: Space, weights: Tensor, band: Band, robust: bool) -> tuple[int, Tensor]:
    """The most central member, and the `typical` mean squared distortion from it.

    A large set is judged by its heaviest members, and long series by a few of their steps.
    """
    shuffled = torch.randperm(len(weights), generator=torch.Generator().manual_seed(0))
    shuffled = shuffled.to(weights.device)
    judges = shuffled[weights[shuffled].argsort(descending=True, stable=True)][:_JUDGES]
    panel, weights = members.select(judges), weights[judges]
    stride = max(1, int(panel.as_batch().counts().min()) // _STEPS_JUDGED)
    panel, search = panel.thinned(stride), Search(thinned_band(band, stride), starts=2, max_iter=2)
    counts, candidates = panel.as_batch().counts(), (slice(_CANDIDATES), None)
    distortions = solve(panel.select(candidates), panel, 0.0, search).value
    distortions /= (counts[candidates] + counts).square() / 4
    best = ((distortions.sqrt() if robust else distortions) @ weights).argmin()
    return int(judges[best]), typical(distortions[best], weights)


def typical(distortions: Tensor, weights: Tensor) -> Tensor:
    """The distortion within which lie a fifth of the weight, and at least five members."""
    ordered, order = distortions.sort()
    before = pad(weights[order], (1, -1)).cumsum(0)
    count = (before < _TYPICAL_FRACTION * weights.sum()).sum()
    return ordered[count.clamp_min(min(_FEWEST_TYPICAL, len(ordered))) - 1]
