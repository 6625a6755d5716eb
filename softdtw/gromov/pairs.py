"""From two batches of spaces to the solution of every pair, with its derivatives."""

import math
from numbers import Integral, Real
from typing import Any, NamedTuple, TypedDict

import torch
from torch import Tensor

from softdtw import operators
from softdtw.bands import Band, as_band
from softdtw.checks import broadcast_batches, require_memory
from softdtw.envelope import is_followed, with_slopes
from softdtw.gromov import solver
from softdtw.gromov.forms import Dense, Form, LowRank, lifted, path_table
from softdtw.gromov.spaces import Space
from softdtw.gromov.starts import landmarks
from softdtw.inputs import Batch
from softdtw.kernels import Metric
from softdtw.problem import Problem, non_negative

STARTS, MAX_ITER, TOL = 5, 100, 1e-4
_MOST_LOW_RANK_FEATURES = 40
_COLDEST, _HOTTEST = 1e-15, 1e15
_HEAT = 3
_PIECE_BYTES = {"cpu": 2**22, "cuda": 2**29}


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


def has_low_rank(x: Space, y: Space) -> bool:
    """Whether the pairs are solved without tables. Lengths have no say, so padding has none."""
    features = x.values.shape[-1] + y.values.shape[-1]
    return x.has_points and y.has_points and features <= _MOST_LOW_RANK_FEATURES


def solve(
    x: Space,
    y: Space,
    gamma: float | Tensor,
    *,
    aligned: bool = False,
    band: Band = None,
    starts: int = STARTS,
    max_iter: int = MAX_ITER,
    tol: float = TOL,
) -> Solution:
    """Solve two batches that broadcast. The value is float64; the alignment empty unless asked for."""
    _check(starts, max_iter, tol)
    device, dtype = x.values.device, torch.promote_types(x.dtype, y.dtype)
    gamma, band = non_negative(gamma, "gamma", device), as_band(band, device)
    per_pair = {
        k: each.shape for k, each in (("gamma", gamma), ("band", band)) if isinstance(each, Tensor)
    }
    batch = broadcast_batches(x=x.size.shape, y=y.size.shape, **per_pair)
    n, m, count = x.values.shape[-2], y.values.shape[-2], math.prod(batch)

    def flat(each: Any, own: int = 0) -> Any:
        if not isinstance(each, Tensor):
            return each
        shape = each.shape[each.ndim - own :]
        return each.expand((*batch, *shape)).reshape((count, *shape))

    low_rank, x_features = has_low_rank(x, y), x.values.shape[-1]
    if aligned or not low_rank:
        size = 8 * (count * (n + m) ** 2 + (0 if low_rank else 8 * starts * n * m))
        require_memory(
            size, device, "the tables of Gromov-DTW", "use shorter series or fewer at a time"
        )
    marks = [
        flat(landmarks(each._replace(values=each.values.detach()), starts, side).to(dtype), 3)
        for side, each in enumerate((x, y))
    ]
    grid = Problem.of_series(
        Batch(marks[0][:, 0], flat(x.lengths)),
        Batch(marks[1][:, 0], flat(y.lengths)),
        gamma=0.0,
        band=flat(band),
    ).grid
    if grid.band is not None:
        grid = grid._replace(band=grid.band.expand(count, -1, -1))

    # Each pair is solved in the unit of its larger side, so that every number is near 1.
    largest = flat(x.size.detach().maximum(y.size.detach()))
    broken, unit = largest.isnan(), largest.where(largest > 0, 1)
    sides = []
    for each in (x, y) if low_rank else (x.with_matrix(), y.with_matrix()):
        share = (flat(each.size) / unit).where(flat(each.size) > 0, 1)
        sides.append(flat(each.values, 2) * (share.sqrt() if low_rank else share)[:, None, None])
    variables = [*(lifted(*sides) if low_rank else sides)]
    if isinstance(gamma, Tensor) or gamma > 0:
        variables.append(flat(gamma) / unit.square())

    followed = is_followed(*variables)
    fixed = [each.detach() for each in variables]
    form = (
        LowRank(*fixed[:2], grid, dtype, x_features) if low_rank else Dense(*fixed[:2], grid, dtype)
    )
    pair_bytes = 8 * starts * (math.prod(fixed[0].shape[1:]) + math.prod(fixed[1].shape[1:]))
    piece = max(_PIECE_BYTES[device.type] // pair_bytes, torch.get_num_threads())
    with torch.autocast(device.type, enabled=False):
        found = [
            _solve_piece(
                solver.take(form, index),
                [each[index] for each in marks],
                fixed[2][index] if len(fixed) == 3 else None,
                max_iter,
                tol,
                aligned,
                followed,
            )
            for index in torch.arange(count, device=device).split(piece)
        ]
    value, alignment, converged, iterations, *slopes = map(torch.cat, zip(*found, strict=True))
    if followed:
        value = with_slopes(value, variables, slopes)
    value = value * unit.square().masked_fill(broken, math.nan)
    return Solution(
        value.view(batch),
        alignment.masked_fill(broken[:, None, None], math.nan).view(*batch, *alignment.shape[1:]),
        (converged & ~broken).view(batch),
        iterations.view(batch),
    )


def _solve_piece(
    form: Form,
    marks: list[Tensor],
    gamma: Tensor | None,
    max_iter: int,
    tol: float,
    aligned: bool,
    followed: bool,
) -> list[Tensor]:
    """The fields of a `Solution`, then the slopes if `followed`."""
    pairs, starts = marks[0].shape[:2]
    owner = torch.arange(pairs * starts, device=form.x.device) // starts
    trials = solver.take(form, owner)
    spans = operators.series_path(
        *(each.flatten(0, 1) for each in marks), int(Metric.SQEUCLIDEAN), *trials.grid
    )
    hard = solver.hard_start(trials, spans)
    alignment = form.x.new_empty(pairs, 0, 0, dtype=form.dtype)
    if gamma is None:
        hard = solver.best_of(solver.iterate(trials, hard, max_iter, tol), starts)
        if aligned:
            alignment = path_table(hard.spans, form.y.shape[1]).to(form.dtype)
        slopes = form.path_slopes(hard.spans) if followed else ()
        return [hard.value.clamp_min(0), alignment, hard.converged, hard.iterations, *slopes]

    form, trials = (each._replace(grid=each.grid._replace(gamma=1.0)) for each in (form, trials))
    used = gamma.clamp(_COLDEST, _HOTTEST)
    soft = solver.soft_start(
        trials, hard.field * (2 / used[owner])[:, None, None], used[owner], tol
    )
    heat = min(_HEAT, max_iter)
    soft = solver.best_of(solver.iterate(trials, soft, heat - 1, tol), starts)
    soft = solver.iterate(form, soft, max_iter - heat, tol)
    if aligned:
        alignment = form.soft_alignment(soft.field)
    slopes = (*form.soft_slopes(soft.field), -soft.entropy) if followed else ()
    value = used * soft.value + (used - gamma) * soft.entropy
    return [value, alignment, soft.converged, soft.iterations, *slopes]


def _check(starts: int, max_iter: int, tol: float) -> None:
    for name, number in (("starts", starts), ("max_iter", max_iter)):
        if not isinstance(number, Integral) or number < 1:
            raise ValueError(f"{name} must be a whole number of at least 1, got {number!r}")
    if not isinstance(tol, Real) or not 0 <= tol < math.inf:
        raise ValueError(f"tol must be finite and at least 0, got {tol!r}")
