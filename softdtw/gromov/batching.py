"""Every pair of two batches of spaces that broadcast, solved a chunk at a time."""

import math
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import interpolate, pad

from softdtw.bands import Band, Itakura
from softdtw.core.arrays import moved
from softdtw.core.checks import broadcast_batches, require_memory
from softdtw.core.chunks import Chunk, chunks_of_pairs
from softdtw.core.eager import eager
from softdtw.core.options import PathOptions, non_negative
from softdtw.gromov.chunk import Search, Solution, solve_chunk
from softdtw.gromov.iteration import take
from softdtw.gromov.spaces import Space
from softdtw.gromov.starts import landmarks, landmarks_along

# A dense step is cubic in the length, so the starts of longer pairs are tried on thinned series.
_LONG, _THINNING, _RADIUS = 1024, 4, 96


@eager
def solve(
    x: Space,
    y: Space,
    gamma: float | Tensor,
    search: Search,
    marks: tuple[Tensor, Tensor] | None = None,
) -> Solution:
    """Solve two batches that broadcast, from their usual landmarks unless `marks` are given."""
    search.check()
    device, band = x.values.device, search.band
    gamma, radii = non_negative(gamma, "gamma", device), PathOptions(band=band).checked(device)[3]
    band = band if radii is None else radii
    options = {"gamma": gamma, "band": band}
    shapes = {name: each.shape for name, each in options.items() if isinstance(each, Tensor)}
    batch = broadcast_batches(x=x.size.shape, y=y.size.shape, **shapes)
    n, m = x.values.shape[-2], y.values.shape[-2]
    dense = not (x.has_points and y.has_points)
    may_thin = dense and marks is None and min(n, m) >= _LONG
    size = _bytes(x, y, search._replace(starts=1) if may_thin else search, n, m)
    size += 8 * search.aligned * math.prod(batch) * n * m
    require_memory(size, device, "Gromov-DTW on these series", "use shorter series or fewer")
    if dense:
        x, y = x.with_matrix(), y.with_matrix()
    marks = marks or (landmarks(x, search.starts, 0), landmarks(y, search.starts, 1))

    chunks, found = _chunks(x, y, batch, search, may_thin), []
    for (index, rows, columns), thinned in chunks:
        part = partial(_part, batch, index)
        first, second = (
            Space(part(each.values, 2), part(each.size), part(each.lengths), *each[3:])
            for each in (x.cropped(rows), y.cropped(columns))
        )
        own_marks = part(marks[0].narrow(-2, 0, rows), 3), part(marks[1].narrow(-2, 0, columns), 3)
        own_search = search._replace(band=part(band))
        with torch.autocast(device.type, enabled=False):
            solver = _solve_long if thinned else solve_chunk
            solution = solver(first, second, part(gamma), own_search, own_marks)
        if search.aligned and (rows, columns) != (n, m):
            table = pad(solution.alignment, (0, m - columns, 0, n - rows))
            solution = solution._replace(alignment=table)
        found.append(solution)
    whole = found[0] if len(found) == 1 else Solution(*map(torch.cat, zip(*found, strict=True)))
    if isinstance(chunks[0][0].pairs, Tensor):
        whole = take(whole, torch.cat([chunk.pairs for chunk, _ in chunks]).argsort())  # type: ignore[misc]
    if len(batch) == 1:
        return whole
    return Solution(*(each.view((*batch, *each.shape[1:])) for each in whole))


def thinned_band(band: Band, stride: int) -> Band:
    """The band for every `stride`th step of both series."""
    return band if band is None or isinstance(band, Itakura) else band // stride  # type: ignore[operator]


def _solve_long(
    x: Space, y: Space, gamma: float | Tensor, search: Search, marks: tuple[Tensor, Tensor]
) -> Solution:
    """Start from the alignment of thinned series, or by arc length, which finds an exact copy."""
    # The distortion grows with the square of the length, and the entropy only with the length.
    colder = (gamma.detach() if isinstance(gamma, Tensor) else gamma) / _THINNING
    coarse = search._replace(band=thinned_band(search.band, _THINNING), aligned=True)
    few = [each._replace(values=each.values.detach()).thinned(_THINNING) for each in (x, y)]
    guides = landmarks_along(solve(few[0], few[1], colder, coarse).alignment)

    def with_guide(usual: Tensor, guide: Tensor) -> Tensor:
        # The padding's landmarks must not draw the last steps back.
        guide = pad(guide, (0, 1, 0, 1)).cummax(2).values
        steps = _THINNING * (guide.shape[2] - 1) + 1
        guide = interpolate(guide, (steps, 2), mode="bilinear", align_corners=True)
        return torch.cat([guide[:, :, : usual.shape[2]], usual[:, :1]], 1)

    first, second = map(with_guide, marks, guides)
    return solve_chunk(x, y, gamma, search._replace(radius=_RADIUS), (first, second))


def _bytes(x: Space, y: Space, search: Search, n: int, m: int) -> int:
    """What one pair of n by m steps takes, in the form that solves it."""
    tables = 8 * search.aligned * n * m
    if x.has_points and y.has_points:
        rank = x.values.shape[-1] + y.values.shape[-1] + 2
        return tables + 24 * search.starts * (n + m) * rank
    return tables + 96 * search.starts * (n * n + m * m)


def _chunks(
    x: Space, y: Space, batch: tuple[int, ...], search: Search, may_thin: bool
) -> list[tuple[Chunk, bool]]:
    """Chunks of the flattened batch, and whether the pairs of each are to be thinned first."""
    n, m, count, device = x.values.shape[-2], y.values.shape[-2], math.prod(batch), x.values.device
    bytes_of = partial(_bytes, x, y, search)
    if (x.lengths is None and y.lengths is None) or not count:
        may_thin &= count > 0
        return [(each, may_thin) for each in chunks_of_pairs(count, n, m, None, device, bytes_of)]
    steps = torch.stack([each.as_batch().counts().expand(batch).flatten() for each in (x, y)]).cpu()
    is_long, found = (steps.amin(0) >= _LONG) & may_thin, []
    for thinned in True, False:
        places = (is_long == thinned).nonzero()[:, 0]
        if len(places):
            chunks = chunks_of_pairs(len(places), n, m, steps[:, places], device, bytes_of)
            places = moved(places, device)
            found += [(Chunk(places[index], *size), thinned) for index, *size in chunks]
    return found


def _part(batch: tuple[int, ...], index: Tensor | slice, each: Any, own_dimensions: int = 0) -> Any:
    """What a chunk of the flattened batch holds of a tensor, which is never broadcast whole."""
    if not isinstance(each, Tensor):
        return each
    shape = each.shape[: each.ndim - own_dimensions]
    flat = each if len(shape) == 1 else each.reshape(shape.numel(), *each.shape[len(shape) :])
    if shape != batch:
        places = torch.arange(len(flat), device=each.device).view(shape).expand(batch)
        if isinstance(index, slice):
            index = torch.arange(index.start, min(index.stop, places.numel()), device=each.device)
        index = places.take(index)
    if isinstance(index, Tensor):
        return flat.index_select(0, index)
    return flat if index.start == 0 and index.stop >= len(flat) else flat[index]
