"""From two batches of spaces to the solution of every pair, with its derivatives."""

import math
from numbers import Integral, Real
from typing import Any, NamedTuple, TypedDict

import torch
from torch import Tensor

from softdtw import operators
from softdtw.bands import Band, Itakura, as_band
from softdtw.checks import broadcast_batches, require_memory
from softdtw.envelope import is_followed, with_slopes
from softdtw.gromov.forms import SQUARED, Dense, Form, LowRank, lifted, path_table
from softdtw.gromov.solver import hard_search, soft_search, take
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
    for pairs in torch.arange(count, device=device).split(piece):

        def gathered(each: Any, own: int = 0, pairs: Tensor = pairs) -> Any:
            """The part of a tensor that these pairs use, without copying the rest."""
            if not isinstance(each, Tensor):
                return each
            shape = each.shape[: each.ndim - own]
            index = torch.arange(shape.numel(), device=device).view(shape).expand(batch).take(pairs)
            return each.reshape(shape.numel(), *each.shape[len(shape) :]).index_select(0, index)

        first, second = (
            Space(gathered(each.values, 2), gathered(each.size), gathered(each.lengths), *each[3:])
            for each in (x, y)
        )
        search = _Search([gathered(each, 3) for each in marks], gathered(band), max_iter, tol)
        with torch.autocast(device.type, enabled=False):
            found.append(_solve_flat(first, second, gathered(gamma), search, aligned))
    parts = map(torch.cat, zip(*found, strict=True))
    return Solution(*(each.view((*batch, *each.shape[1:])) for each in parts))


class _Search(NamedTuple):
    marks: list[Tensor]
    band: int | Tensor | Itakura | None
    max_iter: int
    tol: float


def _solve_flat(
    x: Space, y: Space, gamma: float | Tensor, search: _Search, aligned: bool
) -> Solution:
    # Each pair is solved in units of its own: its larger side is 1 if hard, and γ is 2 if soft.
    largest = x.size.maximum(y.size).detach()
    broken, unit = largest.isnan(), largest.where(largest > 0, 1)
    sides = []
    for each in (x, y):
        share = (each.size / unit).where(each.size > 0, 1).view(-1, 1, 1)
        sides.append(each.values * (share.sqrt() if each.has_points else share))
    soft, weight = isinstance(gamma, Tensor) or gamma > 0, unit.square()
    variables = lifted(*sides) if x.has_points else sides
    if soft:
        half = (gamma / weight).clamp(_COLDEST, _HOTTEST).view(-1, 1, 1) / 2
        variables = [each * half ** (-0.25 if x.has_points else -0.5) for each in variables]
        weight = weight * half.view(-1)

    dtype = torch.promote_types(x.dtype, y.dtype)
    marks = [each.to(dtype) for each in search.marks]
    ends = Batch(marks[0][:, 0], x.lengths), Batch(marks[1][:, 0], y.lengths)
    grid = Problem.of_series(*ends, gamma=float(soft), band=search.band).grid
    if grid.band is not None:
        grid = grid._replace(band=grid.band.expand(len(unit), -1, -1))
    # Only exact arithmetic tells a path of no distortion from one of little.
    first, second = (each.detach().to(dtype if soft else torch.float64) for each in variables)
    form: Form = Dense(first, second, grid, dtype)
    if x.has_points:
        form = LowRank(first, second, grid, dtype, x.values.shape[-1])

    starts = marks[0].shape[1]
    trials = take(form, torch.arange(len(unit) * starts, device=unit.device) // starts)
    rows, columns = (each.flatten(0, 1) for each in marks)
    spans = operators.series_path(rows, columns, SQUARED, *trials.grid._replace(gamma=0.0))
    followed, alignment = is_followed(*variables), first.new_empty(len(unit), 0, 0)
    if soft:
        value, converged, iterations, field, *_ = soft_search(
            form, trials, spans, search.max_iter, search.tol
        )
        alignment = form.soft_alignment(field) if aligned else alignment
        slopes = form.soft_slopes(field) if followed else ()
    else:
        value, converged, iterations, spans, *_ = hard_search(form, trials, spans, search.max_iter)
        value = value.clamp_min(0)
        alignment = path_table(spans, second.shape[1]) if aligned else alignment
        slopes = form.path_slopes(spans) if followed else ()
    if followed:
        value = with_slopes(value, variables, slopes)
    return Solution(
        value * weight.masked_fill(broken, math.nan),
        alignment.to(dtype).masked_fill_(broken.view(-1, 1, 1), math.nan),
        converged & ~broken,
        iterations,
    )
