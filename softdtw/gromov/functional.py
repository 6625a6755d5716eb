"""Gromov-DTW (Cohen, Luise, Terenin, Amos and Deisenroth, 2021)."""

import torch
from torch import Tensor

from softdtw.bands import Band
from softdtw.core.debiasing import debiased, stacked_terms
from softdtw.core.inputs import Batch, Lengths, Series, matched, rank_of
from softdtw.gromov.batching import solve
from softdtw.gromov.chunk import MAX_ITER, STARTS, TOL, Search, Solution
from softdtw.gromov.inputs import Distance, Rescale, read_pair
from softdtw.gromov.spaces import Space, space_of

# Below this many numbers, one pass over both sides saves more calls than it wastes gradients.
_SMALL_SIDE = {"cpu": 2**11, "cuda": 2**20}


def _spaces(
    x: Series,
    y: Series,
    distance: Distance,
    rescale: Rescale,
    x_lengths: Lengths,
    y_lengths: Lengths,
) -> tuple[Space, Space]:
    x, y, (within_x, within_y) = read_pair(x, y, x_lengths, y_lengths, distance)
    dtype = matched(x, y)[0].values.dtype
    alike = x.values.shape == y.values.shape and x.values.dtype == y.values.dtype
    named = within_x == within_y and isinstance(within_x, str) and within_x != "precomputed"
    if alike and named and x.values.numel() <= _SMALL_SIDE.get(x.values.device.type, 0):
        ragged = x.lengths is not None or y.lengths is not None
        lengths = torch.stack([x.counts(), y.counts()]) if ragged else None
        both = space_of(Batch(torch.stack([x.values, y.values]), lengths), within_x, rescale)
        sides = zip(both.values.unbind(), both.size.unbind(), (x, y), strict=True)
        first, second = (Space(a, b, c.near_kernels().lengths, *both[3:]) for a, b, c in sides)
        return first, second
    first, second = space_of(x, within_x, rescale, "x"), space_of(y, within_y, rescale, "y")
    return first._replace(dtype=dtype), second._replace(dtype=dtype)


def gromov_dtw(
    x: Series,
    y: Series,
    gamma: float | Tensor = 0.0,
    *,
    distance: Distance = "sqeuclidean",
    rescale: Rescale = True,
    x_lengths: Lengths = None,
    y_lengths: Lengths = None,
    band: Band = None,
    starts: int = STARTS,
    max_iter: int = MAX_ITER,
    tol: float = TOL,
) -> Tensor:
    """How far the distances within `x` are from those within `y`, under the best warping.

    With C and D the two distance matrices, this is the least `Σ (C[i, k] - D[j, l])²` over all
    two cells (i, j) and (k, l) of a path. The problem is not convex, so the result is the best of
    several local searches: never below the true minimum, and sometimes above it. It has a first
    derivative, and raises an error for a second.

    Args:
        x: `[..., n, features]`, `[n]`, a list of series or a `PackedSequence`.
        y: the same with m steps and any number of features. Leading dimensions broadcast.
        gamma: the weight of the entropy of a distribution over paths; 0 is one path. With γ > 0
            the value can be negative: as a loss, prefer `gromov_dtw_divergence`.
        distance: `"sqeuclidean"`, `"euclidean"`, `"l1"`, `"cosine"`, a function such as
            `frame_wasserstein`, `"precomputed"` (the series is then its `[..., n, n]` matrix), or
            a pair of these for x and y. A matrix must be symmetric.
        rescale: divide each matrix by its largest entry, so that size does not matter.
            `"robust"` does not let a stray step, far from all others, be that entry.
        x_lengths: `[...]`, the steps of each padded series; likewise `y_lengths`.
        band: as in `soft_dtw`.
        starts: how many paths to search from.
        max_iter: the most steps of a search.
        tol: with γ > 0, stop once the costs are within this fraction of their fixed point.

    Returns:
        `[...]`, float64 for float64 inputs and otherwise float32.

    >>> x = torch.randn(30, 2).cumsum(0)
    >>> turned_and_slowed = (5 * x.flip(-1)).repeat_interleave(2, 0)
    >>> bool(softdtw.gromov_dtw(x, turned_and_slowed) < 1e-6)
    True
    """
    first, second = _spaces(x, y, distance, rescale, x_lengths, y_lengths)
    found = solve(first, second, gamma, Search(band, starts, max_iter, tol))
    return first.result(found.value)


def gromov_dtw_divergence(
    x: Series,
    y: Series,
    gamma: float | Tensor = 1.0,
    *,
    distance: Distance = "sqeuclidean",
    rescale: Rescale = True,
    x_lengths: Lengths = None,
    y_lengths: Lengths = None,
    band: Band = None,
    starts: int = STARTS,
    max_iter: int = MAX_ITER,
    tol: float = TOL,
) -> Tensor:
    """Soft Gromov-DTW less half of each series' value against itself: `[...]`, 0 at `x == y`.

    Shapes and options are those of `gromov_dtw`. The result is not clamped.

    >>> x, y = torch.randn(4, 30, 2, requires_grad=True), torch.randn(4, 40, 7)
    >>> softdtw.gromov_dtw_divergence(x, y).sum().backward()
    """
    first, second = _spaces(x, y, distance, rescale, x_lengths, y_lengths)
    search = Search(band, starts, max_iter, tol)
    options_are_shared = not (rank_of(gamma) or rank_of(band))
    if options_are_shared and _alike(first, second):  # one search costs less than three
        terms = solve(*_stacked(first, second), gamma, search).value.unbind()
    else:
        sides = (first, first), (first, second), (second, second)
        terms = tuple(solve(*each, gamma, search).value for each in sides)
    return first.result(debiased(*terms))


def _alike(first: Space, second: Space) -> bool:
    return first.has_points == second.has_points and first.values.shape == second.values.shape


def _stacked(first: Space, second: Space) -> tuple[Space, Space]:
    """The two sides of a divergence's three terms."""
    lengths: tuple[Tensor | None, Tensor | None] = None, None
    if first.lengths is not None or second.lengths is not None:
        lengths = stacked_terms(first.as_batch().counts(), second.as_batch().counts())
    values, sizes = (
        stacked_terms(first.values, second.values),
        stacked_terms(first.size, second.size),
    )
    rows, columns = (Space(*each, *first[3:]) for each in zip(values, sizes, lengths, strict=True))
    return rows, columns


def gromov_alignment(
    x: Series,
    y: Series,
    gamma: float | Tensor = 0.0,
    *,
    distance: Distance = "sqeuclidean",
    rescale: Rescale = True,
    x_lengths: Lengths = None,
    y_lengths: Lengths = None,
    band: Band = None,
    starts: int = STARTS,
    max_iter: int = MAX_ITER,
    tol: float = TOL,
) -> Solution:
    """`gromov_dtw` with its workings: `(value, alignment, converged, iterations)`.

    The alignment is `[..., n, m]` and the rest are `[...]`. The value is that of the alignment,
    whether or not the search converged, and is the only one of the four with a gradient.

    >>> x = torch.tensor([0.0, 1.0, 3.0])
    >>> softdtw.gromov_alignment(x, -x[[0, 1, 1, 2]]).alignment
    tensor([[1., 0., 0., 0.],
            [0., 1., 1., 0.],
            [0., 0., 0., 1.]])
    """
    first, second = _spaces(x, y, distance, rescale, x_lengths, y_lengths)
    found = solve(first, second, gamma, Search(band, starts, max_iter, tol, aligned=True))
    return Solution(first.result(found.value), *(each.to(first.device) for each in found[1:]))
