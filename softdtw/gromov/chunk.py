"""One flat piece of a batch: from its spaces to the solver's form, and back to a value."""

import math
from typing import NamedTuple

import torch
from torch import Tensor

from softdtw.bands import Band
from softdtw.core import operators
from softdtw.core.fixed_gradient import is_followed, with_gradients
from softdtw.core.options import PathOptions
from softdtw.gromov.dense import Dense, path_table
from softdtw.gromov.low_rank import Basis, LowRank
from softdtw.gromov.solver import Form, hard_search, soft_search, take
from softdtw.gromov.spaces import Space
from softdtw.kernels import Grid

# Outside these, in the unit of a pair, γ no longer changes the alignment.
_COLDEST, _HOTTEST = 1e-12, 1e15


class Solution(NamedTuple):
    """What the solver found for each pair."""

    value: Tensor
    """`[...]`."""
    alignment: Tensor
    """`[..., n, m]`: the path, or with γ > 0 the probability of each cell."""
    converged: Tensor
    """`[...]` bool."""
    iterations: Tensor
    """`[...]` int64: the steps taken from the start that won."""


class Search(NamedTuple):
    """How a piece is to be solved."""

    marks: list[Tensor]
    """The landmarks of both sides."""
    band: Band
    max_iter: int
    tol: float
    aligned: bool


def solve_piece(x: Space, y: Space, gamma: float | Tensor, search: Search) -> Solution:
    soft, dtype = isinstance(gamma, Tensor) or gamma > 0, torch.promote_types(x.dtype, y.dtype)
    variables, scale, weight = _in_own_units(x, y, gamma if soft else None)
    if x.has_points:
        basis = Basis.between(*variables)
        variables = basis.lifted(variables[0], variables[1], scale)
    else:  # it takes float64 to tell a path with no distortion from one with little
        variables = tuple((each * scale).to(dtype if soft else torch.float64) for each in variables)
    rows, columns = (each.to(dtype) for each in search.marks)
    pairs, starts = rows.shape[:2]
    rule, _, _, radii = PathOptions(float(soft), search.band).checked(rows.device)
    grid = Grid(rule, None, x.lengths, y.lengths, radii)
    fixed = variables[0].detach(), variables[1].detach(), grid, dtype
    form: Form = (
        LowRank(*fixed, basis) if x.has_points else Dense(*fixed, fixed[0] ** 2, fixed[1] ** 2)
    )

    owners = torch.arange(pairs * starts, device=rows.device) // starts
    trials = take(form, owners) if starts > 1 else form
    marks = rows.flatten(0, 1), columns.flatten(0, 1)
    spans = operators.path(*marks, trials.grid._replace(rule=rule._replace(gamma=0.0)))
    followed, alignment = is_followed(*variables), rows.new_empty(pairs, 0, 0)
    if soft:
        found = soft_search(form, trials, spans, search.max_iter, search.tol)
        value, converged, iterations, field, plan, *_ = found
        alignment = form.alignment(field, plan) if search.aligned else alignment
        slopes = form.soft_slopes(field, plan) if followed else ()
    else:
        value, converged, iterations, spans, *_ = hard_search(form, trials, spans, search.max_iter)
        value = value.clamp_min(0)
        alignment = path_table(spans, columns.shape[2]).to(dtype) if search.aligned else alignment
        slopes = form.path_slopes(spans) if followed else ()
    if followed:
        value = with_gradients(value, variables, slopes)
    broken = weight.isnan()
    alignment = alignment.masked_fill(broken.view(-1, 1, 1), math.nan)
    return Solution(value * weight, alignment, converged & ~broken, iterations)


def _in_own_units(
    x: Space, y: Space, gamma: float | Tensor | None
) -> tuple[tuple[Tensor, ...], Tensor, Tensor]:
    """Both sides' values, the larger of size 1; the scale that makes γ 2; and the unit of F.

    That unit is NaN for a pair in which a series was not finite. All the rest is finite.
    """
    largest = x.size.maximum(y.size).detach()
    unit = largest.where(largest > 0, 1)
    half = torch.ones_like(unit)
    if gamma is not None:
        half = (gamma / unit.square()).clamp(_COLDEST, _HOTTEST) / 2

    def scaled(side: Space) -> Tensor:
        share = (side.size / unit).where((side.size > 0) & (largest > 0), 1).view(-1, 1, 1)
        return side.values * (share.sqrt() if side.has_points else share)

    weight = (unit.square() * half).masked_fill(largest.isnan(), math.nan)
    return (scaled(x), scaled(y)), half.rsqrt().view(-1, 1, 1), weight
