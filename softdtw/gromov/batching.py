"""Every pair of two batches of spaces that broadcast, solved a piece at a time."""

import math
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import pad

from softdtw.bands import Band
from softdtw.core.arrays import moved
from softdtw.core.checks import broadcast_batches, check_count, check_stopping, require_memory
from softdtw.core.eager import eager
from softdtw.core.options import PathOptions, non_negative
from softdtw.gromov.chunk import Search, Solution, solve_piece
from softdtw.gromov.solver import take
from softdtw.gromov.spaces import Space
from softdtw.gromov.starts import landmarks

STARTS, MAX_ITER, TOL = 5, 200, 1e-4
# What one piece's series or matrices may take, over all starts.
_PIECE_BYTES = {"cpu": 3 * 2**23, "cuda": 2**30}


@eager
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
    check_count(starts, "starts")
    check_stopping(max_iter, tol, least_steps=1)
    device = x.values.device
    gamma, radii = non_negative(gamma, "gamma", device), PathOptions(band=band).checked(device)[3]
    band = band if radii is None else radii
    options = {"gamma": gamma, "band": band}
    shapes = {name: each.shape for name, each in options.items() if isinstance(each, Tensor)}
    batch = broadcast_batches(x=x.size.shape, y=y.size.shape, **shapes)
    n, m = x.values.shape[-2], y.values.shape[-2]
    size = 4 * starts * _bytes(x, y, n, m) + 8 * aligned * (math.prod(batch) + 1) * n * m
    require_memory(size, device, "Gromov-DTW on these series", "use shorter series or fewer")
    if not (x.has_points and y.has_points):
        x, y = x.with_matrix(), y.with_matrix()

    sides = (x, landmarks(x, starts, 0)), (y, landmarks(y, starts, 1))
    pieces, found = _pieces(x, y, batch, starts), []
    for pairs, *steps in pieces:
        part, spaces, marks = partial(_part, batch, pairs), [], []
        for (space, own_marks), own_steps in zip(sides, steps, strict=True):
            space = space.cropped(own_steps)
            own = part(space.values, 2), part(space.size), part(space.lengths)
            spaces.append(Space(*own, space.has_points, space.dtype, space.device))
            marks.append(part(own_marks[..., :own_steps, :], 3))
        with torch.autocast(device.type, enabled=False):
            search = Search(marks, part(band), max_iter, tol, aligned)
            solution = solve_piece(spaces[0], spaces[1], part(gamma), search)
        if aligned:
            table = pad(solution.alignment, (0, m - steps[1], 0, n - steps[0]))
            solution = solution._replace(alignment=table)
        found.append(solution)
    whole = Solution(*map(torch.cat, zip(*found, strict=True)))
    if x.lengths is not None or y.lengths is not None:
        whole = take(whole, torch.cat([piece[0] for piece in pieces]).argsort())
    return Solution(*(each.view((*batch, *each.shape[1:])) for each in whole))


def _bytes(x: Space, y: Space, n: int, m: int) -> int:
    """Of the two sides of one pair of n by m steps, in the form that solves it."""
    if x.has_points and y.has_points:
        return 8 * (n + m) * (x.values.shape[-1] + y.values.shape[-1] + 2)
    return 16 * (n * n + m * m)


def _pieces(
    x: Space, y: Space, batch: tuple[int, ...], starts: int
) -> list[tuple[Tensor, int, int]]:
    """Flat places of the batch that are solved together, and the most steps of their x and y."""
    n, m, count = x.values.shape[-2], y.values.shape[-2], math.prod(batch)
    room = _PIECE_BYTES[x.values.device.type]
    if (x.lengths is None and y.lengths is None) or not count:
        places = torch.arange(count, device=x.values.device)
        most = max(1, room // (starts * _bytes(x, y, n, m)))
        return [(each, n, m) for each in places.split(most)]
    # The longest go first, and much shorter ones wait for a piece with less padding.
    steps = torch.stack([each.as_batch().counts().expand(batch).flatten() for each in (x, y)]).cpu()
    shortness, order = steps.sum(0).neg().sort(stable=True)
    pieces, start = [], 0
    while start < count:
        longest = -int(shortness[start])
        most = max(1, room // (starts * _bytes(x, y, longest // 2, longest - longest // 2)))
        alike = int(torch.searchsorted(shortness, -(longest // 2))) - start
        chosen = order[start : start + min(most, max(alike, most // 16))]
        heights, widths = steps[:, chosen].amax(1).tolist()
        pieces.append((moved(chosen, x.values.device), heights, widths))
        start += len(chosen)
    return pieces


def _part(batch: tuple[int, ...], pairs: Tensor, each: Any, own_dimensions: int = 0) -> Any:
    """What some flat places of the batch hold of a tensor, which is never broadcast whole."""
    if not isinstance(each, Tensor):
        return each
    shape = each.shape[: each.ndim - own_dimensions]
    index = torch.arange(shape.numel(), device=pairs.device).view(shape).expand(batch).take(pairs)
    return each.reshape(shape.numel(), *each.shape[len(shape) :]).index_select(0, index)
