"""The average shape of a set of series under Gromov-DTW."""

from typing import Any, NamedTuple

import torch
from torch import Tensor

from softdtw.averaging.gromov_rounds import Rounds, improved_center
from softdtw.averaging.mds import embedded
from softdtw.averaging.members import normalised_weights, shared_options
from softdtw.averaging.resampling import by_time
from softdtw.averaging.shapes import evenly_spaced, medoid, member_spaces, stretched
from softdtw.bands import Band
from softdtw.core.checks import check_count, check_stopping
from softdtw.core.costs import Cost
from softdtw.core.fixed_gradient import searching
from softdtw.core.inputs import Batch, Lengths, Series, as_batch
from softdtw.core.progress import progress_bar
from softdtw.gromov.inputs import Rescale, per_side
from softdtw.gromov.spaces import Space, is_squared, space_of

_GAMMA_OVER_DISTORTION = 2.0
_ROUNDING = 1e-10
# The outline settles at this many steps, and two more rounds at full length add the detail.
_OUTLINE_STEPS, _DETAIL_ROUNDS = 64, 2


class GromovBarycenter(NamedTuple):
    """An average shape."""

    series: Tensor
    """`[length, dim]`: points whose distances are as near to `distances` as MDS finds."""
    distances: Tensor
    """`[length, length]`."""


@torch.no_grad()
def gromov_barycenter(
    series: Series,
    length: int | None = None,
    dim: int = 2,
    gamma: float | None = None,
    weights: Any = None,
    *,
    distance: Cost = "sqeuclidean",
    rescale: Rescale = True,
    lengths: Lengths = None,
    band: Band = None,
    init: Series | None = None,
    by_arc: bool | None = None,
    robust: bool = True,
    max_iter: int = 30,
    tol: float = 0.02,
    progress: bool = False,
) -> GromovBarycenter:
    """The typical shape of a set under Gromov-DTW: `(series, distances)`, with no gradient.

    It alternates between aligning every member to a distance matrix and averaging their own
    matrices along those alignments, then places the steps in space by multidimensional scaling.
    The result is centred; its orientation means nothing. With `gamma=0`, `by_arc=False`,
    `robust=False` and a small `tol`, it is the published barycenter: a local minimum of the
    weighted sum of `gromov_dtw`.

    Args:
        series: `[count, time]`, `[count, time, features]`, a `PackedSequence`, or a list whose
            members may differ in length and in features.
        length: of the result. The default is the members' mean length.
        dim: the features of the result.
        gamma: the temperature. By default it follows how far the members are from each other.
        weights: `[count]`, at least 0; equal by default.
        lengths: `[count]`, the steps of each padded series.
        init: a series to start from (a matrix, if precomputed). The default is the medoid.
        by_arc: resample the members evenly along their curves first, so that a pause or a slow
            stroke counts for no more than the rest. The default is to, unless there is a `band`.
        robust: give less weight to members that are further from the average than the nearest
            fifth, and than the nearest five, so that odd ones add no spikes to it.
        max_iter: the most rounds of aligning and averaging.
        tol: stop once averaging lowers the distortion by less than this fraction.
        progress: show a progress bar.

    `distance`, `rescale` and `band` are those of `gromov_dtw`.

    >>> drawings = [torch.randn(30, 2).cumsum(0), torch.randn(40, 5).cumsum(0)]
    >>> softdtw.gromov_barycenter(drawings, length=25).series.shape
    torch.Size([25, 2])
    """
    check_count(1 if length is None else length, "length")
    check_count(dim, "dim")
    check_stopping(max_iter, tol)
    gamma = shared_options({"gamma": gamma, "band": band})["gamma"]
    if per_side(distance)[0] is not distance:
        raise ValueError(f"a set has one distance, got {distance!r:.80}")
    given = member_spaces(series, lengths, distance, rescale)
    weights = normalised_weights(weights, given.size)
    length = length or round(float(given.as_batch().counts().double() @ weights))
    given, weights = given.select(weights > 0), weights[weights > 0]

    by_arc, squared = band is None if by_arc is None else by_arc, is_squared(distance)
    outlined = by_arc and band is None and init is None and 2 * length > 3 * _OUTLINE_STEPS
    steps = _OUTLINE_STEPS if outlined else length
    members = evenly_spaced(given, steps, squared) if by_arc else given
    central, distortion = medoid(members, weights, band, robust)
    if distortion <= _ROUNDING * given.size[central] ** 2:  # resampling would only cut corners
        members, steps, distortion = given, length, 0 * distortion
    start = members.select([central]) if init is None else _start(init, given, distance, rescale)
    # The distortion grows with the square of the length, and the entropy only with the length.
    gamma = _GAMMA_OVER_DISTORTION * float(distortion) * length if gamma is None else gamma

    with progress_bar(progress, None, "barycenter", "round") as bar, searching(weights):
        rounds = Rounds(gamma * steps / length, band, max_iter, tol, robust, bar.update)
        center, marks = improved_center(members, weights, stretched(start, steps)[0], rounds)
        if steps < length:
            rounds = rounds._replace(gamma=gamma, max_iter=min(max_iter, _DETAIL_ROUNDS))
            outline = members._replace(values=center[None], has_points=False)
            if marks is not None:
                marks = (
                    by_time(Batch(marks[0], None), length),
                    by_time(Batch(marks[1], None), length),
                )
            members, center = evenly_spaced(given, length, squared), stretched(outline, length)[0]
            center, _ = improved_center(members, weights, center, rounds, marks)
    points = embedded(center[None], dim, squared or None)[0]
    return GromovBarycenter(given.result(points), given.result(center.clone()))


def _start(init: Series, members: Space, distance: Cost, rescale: Rescale) -> Space:
    values = as_batch(init, None, "init").values
    if values.ndim != 2 or not values.isfinite().all():
        raise ValueError(f"init must be one finite series, got shape {tuple(values.shape)}")
    return space_of(Batch(values[None].to(members.device), None), distance, rescale, "init")
