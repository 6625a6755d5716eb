"""One flat chunk of a batch: from its spaces to the solver's form, and back to a value."""

import math
from typing import NamedTuple

import torch
from torch import Tensor

from softdtw.bands import Band
from softdtw.core import operators
from softdtw.core.checks import check_count, check_stopping
from softdtw.core.fixed_gradient import is_followed, searching, with_gradients
from softdtw.core.options import PathOptions
from softdtw.gromov.dense import Dense, product_dtype
from softdtw.gromov.iteration import Form, take
from softdtw.gromov.low_rank import LowRank
from softdtw.gromov.paths import path_table, widened
from softdtw.gromov.solver import Hard, Soft, best_starts, hard_search, soft_search
from softdtw.gromov.spaces import Space
from softdtw.kernels import Grid

STARTS, MAX_ITER, TOL = 5, 200, 1e-4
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
    """How pairs are to be solved. The first four are the options of `gromov_dtw`."""

    band: Band = None
    starts: int = STARTS
    max_iter: int = MAX_ITER
    tol: float = TOL
    aligned: bool = False
    """Whether the alignment is wanted. If not, it is empty."""
    radius: int | None = None
    """For the dense form: search only from the best start, and only this far from it."""

    def check(self) -> None:
        check_count(self.starts, "starts")
        check_stopping(self.max_iter, self.tol, least_steps=1)


def solve_chunk(
    x: Space, y: Space, gamma: float | Tensor, search: Search, marks: tuple[Tensor, Tensor]
) -> Solution:
    """Search from the paths between the two sides' landmarks. The value is float64."""
    soft, dtype = isinstance(gamma, Tensor) or gamma > 0, torch.promote_types(x.dtype, y.dtype)
    rule, _, _, radii = PathOptions(float(soft), search.band).checked(x.values.device)
    grid = Grid(rule, None, x.lengths, y.lengths, radii)
    unit, scale, weight = _units(x, y, gamma if soft else None)
    form = _form(x, y, unit, scale, grid, dtype)
    # The gradient in y is often not wanted, and for a dense form it is costly.
    variables = (form.x, form.y) if is_followed(form.y) else (form.x,) * is_followed(form.x)
    if variables:
        form = form._replace(x=form.x.detach(), y=form.y.detach())

    with searching(form.x):
        form, trials, spans = _starts(form, marks, search.radius)
        found: Soft | Hard = (
            soft_search(form, trials, spans, search.max_iter, search.tol)
            if soft
            else hard_search(form, trials, spans, search.max_iter)
        )
    if isinstance(found, Soft):
        value, gradients = found.value, form.soft_gradients(found.field, found.plan)
        table = form.alignment(found.field, found.plan) if search.aligned else None
    else:
        value, gradients = found.value.clamp_min(0), form.path_gradients(found.spans)
        table = path_table(found.spans, form.y.shape[1]).to(dtype) if search.aligned else None

    if variables:
        # This is 1 unless γ is too hot to search with: it then multiplies the entropy alone.
        of_distortion = ((unit / scale).square() / weight.view(-1, 1, 1)).detach()
        wanted = [next(gradients).mul_(of_distortion) for _ in variables]
        value = with_gradients(value, variables, wanted)
    broken = weight.isnan()
    if table is None:
        table = unit.new_empty(len(unit), 0, 0, dtype=dtype)
    else:
        table = table.masked_fill_(broken.view(-1, 1, 1), math.nan)
    return Solution(value * weight, table, found.converged & ~broken, found.iterations.clone())


def _starts(
    form: Form, marks: tuple[Tensor, Tensor], radius: int | None
) -> tuple[Form, Form, Tensor]:
    """The form to search on, its copy for each start, and the spans of the starting paths."""
    pairs, starts = marks[0].shape[:2]
    owners = torch.arange(pairs * starts, device=form.x.device) // starts
    rows, columns = (
        each.to(form.dtype, memory_format=torch.contiguous_format).flatten(0, 1) for each in marks
    )
    grid = take(form.grid, owners)._replace(rule=form.grid.rule._replace(gamma=0.0))
    spans = operators.path(rows, columns, grid)
    if radius is None or not isinstance(form, Dense):
        return form, take(form, owners) if starts > 1 else form, spans
    paths = spans.unflatten(0, (pairs, starts)).unbind(1)
    values = torch.stack([form.within(each).on_path(each)[0] for each in paths], 1)
    spans = spans[best_starts(values.flatten(), pairs)]
    form = form.within(widened(spans, radius))
    return form, form, spans


def _units(x: Space, y: Space, gamma: float | Tensor | None) -> tuple[Tensor, Tensor, Tensor]:
    """The larger size, the scale that then makes γ 2, and `[pairs]` units of the value.

    The first two are `[pairs, 1, 1]`. The last is NaN for a pair that was not finite.
    """
    largest = x.size.maximum(y.size)
    unit = largest.masked_fill(largest == 0, 1)
    squared, unit = unit * unit, unit.nan_to_num(1).view(-1, 1, 1)
    if gamma is None:
        return unit, torch.ones_like(unit), squared
    weight = (squared * _COLDEST).clamp_min(gamma) * 0.5
    scale = (weight / squared).nan_to_num(1).clamp_max(_HOTTEST).rsqrt()
    return unit, scale.view(-1, 1, 1), weight


def _form(x: Space, y: Space, unit: Tensor, scale: Tensor, grid: Grid, dtype: torch.dtype) -> Form:
    if x.has_points:
        factor = unit.rsqrt()
        return LowRank.of_points(x.values * factor, y.values * factor, scale, grid, dtype)
    # It takes float64 to tell a path with no distortion from one with little.
    precise = product_dtype(dtype, unit.device) if grid.rule.gamma else torch.float64
    first, second = ((each.values * (scale / unit)).to(precise) for each in (x, y))
    return Dense(first, second, grid, dtype, first.detach() ** 2, second.detach() ** 2)
