"""From two batches of spaces to the solution of every pair, with its derivatives."""

import math
from functools import partial
from numbers import Integral, Real
from typing import Any, NamedTuple, TypedDict

import torch
from torch import Tensor

from softdtw import operators
from softdtw.bands import Band, Itakura, as_band
from softdtw.checks import broadcast_batches, require_memory
from softdtw.envelope import is_followed, with_slopes
from softdtw.gromov.dense import Dense, path_table
from softdtw.gromov.low_rank import SQUARED, Basis, LowRank
from softdtw.gromov.solver import Form, hard_search, soft_search, take
from softdtw.gromov.spaces import Space
from softdtw.gromov.starts import landmarks
from softdtw.inputs import Batch
from softdtw.problem import Problem, non_negative

STARTS, MAX_ITER, TOL = 5, 200, 1e-4
# Outside these, in the unit of a pair, γ no longer changes the alignment.
_COLDEST, _HOTTEST = 1e-12, 1e15
# What one piece's series or matrices may take, over all starts.
_LOW_RANK_BYTES, _DENSE_BYTES, _GPU_BYTES = 2**25, 2**23, 2**30


class SolverOptions(TypedDict, total=False):
    """The options of the search; see `gromov_dtw`."""

    band: Band
    starts: int
    max_iter: int
    tol: float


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


def require_count(**numbers: Any) -> None:
    """Refuse any of the named numbers that is not whole and positive."""
    for name, number in numbers.items():
        if not isinstance(number, Integral) or int(number) < 1:
            raise ValueError(f"{name} must be a whole number of at least 1, got {number!r}")


def solve(
    x: Space,
    y: Space,
    gamma: float | Tensor,
    aligned: bool = False,
    /,
    *,
    band: Band = None,
    starts: int = STARTS,
    max_iter: int = MAX_ITER,
    tol: float = TOL,
) -> Solution:
    """Solve two batches that broadcast. The value is float64; the alignment empty unless wanted."""
    require_count(starts=starts, max_iter=max_iter)
    if not isinstance(tol, Real) or not 0 <= float(tol) < math.inf:
        raise ValueError(f"tol must be finite and at least 0, got {tol!r}")
    device = x.values.device
    gamma, band = non_negative(gamma, "gamma", device), as_band(band, device)
    options = {"gamma": gamma, "band": band}
    shapes = {name: each.shape for name, each in options.items() if isinstance(each, Tensor)}
    batch = broadcast_batches(x=x.size.shape, y=y.size.shape, **shapes)
    count, n, m = math.prod(batch), x.values.shape[-2], y.values.shape[-2]

    if x.has_points and y.has_points:
        room, entry = _LOW_RANK_BYTES, (n + m) * (x.values.shape[-1] + y.values.shape[-1] + 2)
    else:
        room, entry = _DENSE_BYTES, n * n + m * m
    size = 8 * (4 * starts * entry + aligned * (count + 1) * n * m)
    require_memory(size, device, "Gromov-DTW on these series", "use shorter series or fewer")
    if not (x.has_points and y.has_points):
        x, y = x.with_matrix(), y.with_matrix()
    piece = max(1, (_GPU_BYTES if device.type == "cuda" else room) // (8 * starts * entry))

    marks = landmarks(x, starts, 0), landmarks(y, starts, 1)
    found = []
    with torch.autocast(device.type, enabled=False):
        for pairs in torch.arange(count, device=device).split(piece):
            part = partial(_part, batch, pairs)
            first, second = (
                Space(part(each.values, 2), part(each.size), part(each.lengths), *each[3:])
                for each in (x, y)
            )
            search = _Search([part(each, 3) for each in marks], part(band), max_iter, tol)
            found.append(_solve_flat(first, second, part(gamma), search, aligned))
    parts = map(torch.cat, zip(*found, strict=True))
    return Solution(*(each.view((*batch, *each.shape[1:])) for each in parts))


def _part(batch: tuple[int, ...], pairs: Tensor, each: Any, own_dimensions: int = 0) -> Any:
    """What some flat places of the batch hold of a tensor, which is never broadcast whole."""
    if not isinstance(each, Tensor):
        return each
    shape = each.shape[: each.ndim - own_dimensions]
    index = torch.arange(shape.numel(), device=pairs.device).view(shape).expand(batch).take(pairs)
    return each.reshape(shape.numel(), *each.shape[len(shape) :]).index_select(0, index)


class _Search(NamedTuple):
    marks: list[Tensor]
    band: int | Tensor | Itakura | None
    max_iter: int
    tol: float


def _solve_flat(
    x: Space, y: Space, gamma: float | Tensor, search: _Search, aligned: bool
) -> Solution:
    soft, dtype = isinstance(gamma, Tensor) or gamma > 0, torch.promote_types(x.dtype, y.dtype)
    variables, scale, weight = _in_own_units(x, y, gamma if soft else None)
    if x.has_points:
        basis = Basis.between(*variables)
        variables = basis.lifted(*variables, scale)
    else:  # it takes float64 to tell a path with no distortion from one with little
        variables = tuple((each * scale).to(dtype if soft else torch.float64) for each in variables)
    rows, columns = (each.to(dtype) for each in search.marks)
    pairs, starts = rows.shape[:2]
    ends = Batch(rows[:, 0], x.lengths), Batch(columns[:, 0], y.lengths)
    grid = Problem.of_series(*ends, gamma=float(soft), band=search.band).grid
    if grid.band is not None:
        grid = grid._replace(band=grid.band.expand(pairs, -1, -1))
    fixed = variables[0].detach(), variables[1].detach(), grid, dtype
    form: Form = LowRank(*fixed, basis) if x.has_points else Dense(*fixed)

    owners = torch.arange(pairs * starts, device=rows.device) // starts
    trials = take(form, owners) if starts > 1 else form
    spans = operators.series_path(
        rows.flatten(0, 1), columns.flatten(0, 1), SQUARED, *trials.grid._replace(gamma=0.0)
    )
    followed, alignment = is_followed(*variables), rows.new_empty(pairs, 0, 0)
    if soft:
        found = soft_search(form, trials, spans, search.max_iter, search.tol)
        value, converged, iterations, field, plan, *_ = found
        alignment = form.alignment(field, plan) if aligned else alignment
        slopes = form.soft_slopes(field, plan) if followed else ()
    else:
        value, converged, iterations, spans, *_ = hard_search(form, trials, spans, search.max_iter)
        value = value.clamp_min(0)
        alignment = path_table(spans, columns.shape[2]).to(dtype) if aligned else alignment
        slopes = form.path_slopes(spans) if followed else ()
    if followed:
        value = with_slopes(value, variables, slopes)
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
