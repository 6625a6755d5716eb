"""The rounds of a Gromov-DTW average, each of which aligns the members and then averages them.

With C a centre's matrix, D a member's, A their alignment and a the sums of its rows, the C with the
least weighted distortion is `Σ w A D Aᵀ / Σ w a aᵀ`, entry by entry.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor

from softdtw.averaging.mds import embedded
from softdtw.averaging.shapes import tidied, typical
from softdtw.bands import Band
from softdtw.core.chunks import chunk_size, slices
from softdtw.gromov.batching import solve
from softdtw.gromov.chunk import Search
from softdtw.gromov.spaces import Space
from softdtw.gromov.starts import landmarks_along

_SPARE_FEATURES = 2
# An alignment need not converge: the next round carries on from where it stops.
_FIRST_STEPS, _LATER_STEPS = 4, 2
_OUTLIER_POWER = 4

Landmarks = tuple[Tensor, Tensor]


class Rounds(NamedTuple):
    """The options of `gromov_barycenter` that say how a centre is improved."""

    gamma: float
    band: Band
    max_iter: int
    tol: float = 0.0
    robust: bool = False
    on_round: Callable[[], Any] = lambda: None


class _Aligned(NamedTuple):
    """What a round keeps of each member's alignment. `A D Aᵀ` is `left @ right.mT`."""

    left: Tensor
    right: Tensor
    visits: Tensor
    """`[count, length, 1]`: a."""
    distortions: Tensor
    center_marks: Tensor
    member_marks: Tensor


def improved_center(
    members: Space, weights: Tensor, center: Tensor, rounds: Rounds, marks: Landmarks | None = None
) -> tuple[Tensor, Landmarks | None]:
    """A better `[length, length]` matrix, and landmarks that lead back to its last alignments."""
    for _ in range(rounds.max_iter):
        found = _aligned(members, center, rounds, marks)
        marks, counted = (found.center_marks, found.member_marks), weights
        if rounds.robust:
            usual = typical(found.distortions, weights)
            nearness = (usual / found.distortions).where(found.distortions > usual, 1)
            counted = weights * nearness**_OUTLIER_POWER
        sums = _summed_products(counted, found.left, found.right)
        totals = _summed_products(counted, found.visits, found.visits)
        before, center = center, tidied(sums / totals)
        rounds.on_round()
        gain = (totals * (center - before).square()).sum()
        if gain <= rounds.tol * (counted @ found.distortions):
            break
    return center, marks


def _summed_products(weights: Tensor, left: Tensor, right: Tensor) -> Tensor:
    return torch.einsum("sir,skr->ik", weights[:, None, None] * left, right)


def _aligned(members: Space, center: Tensor, rounds: Rounds, marks: Landmarks | None) -> _Aligned:
    # The search is much faster between points, so it uses some with nearly the centre's distances.
    values = center[None]
    if members.has_points:
        values = embedded(values, members.values.shape[-1] + _SPARE_FEATURES)
    stand_in = members._replace(values=values, size=center.abs().amax()[None], lengths=None)
    search = Search(rounds.band, max_iter=_FIRST_STEPS if marks is None else _LATER_STEPS)

    def of_chunk(run: slice) -> _Aligned:
        some, own_marks = members.select(run), marks and (marks[0][run], marks[1][run])
        found = solve(stand_in, some, rounds.gamma, search._replace(aligned=True), own_marks)
        plan = found.alignment.double()
        visits = plan.sum(2, keepdim=True)
        left, right, own = _carried(some, plan)
        across = (center @ left * right).sum((1, 2))
        distortions = (center.square() @ visits * visits).sum((1, 2)) - 2 * across + own
        return _Aligned(left, right, visits, distortions.clamp_min(0), *landmarks_along(plan))

    count, steps = members.values.shape[:2]
    size = chunk_size(center.device, 32 * len(center) * steps)
    return _Aligned(*map(torch.cat, zip(*map(of_chunk, slices(count, size)), strict=True)))


def _carried(members: Space, plan: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The two factors of `A D Aᵀ`, which are narrow for points, and `Σ A A D²`."""
    values, visits = members.values, plan.sum(1)[..., None]
    if not members.has_points:
        return plan @ values, plan, (values.square() @ visits * visits).sum((1, 2))
    squares = values.square().sum(2, keepdim=True)
    ones = torch.ones_like(squares)
    left, right = torch.cat([squares, ones, -2 * values], 2), torch.cat([ones, squares, values], 2)
    own = ((left.mT @ (visits * left)) * (right.mT @ (visits * right))).sum((1, 2))
    return plan @ left, plan @ right, own
