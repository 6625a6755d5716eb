"""The size of a geometry: its largest distance, with or without stray steps.

Sizes are differentiable, but autograd sees only the few rows of a matrix that decide them, and the
matrix of points is never held whole. Repeating a step changes no size.
"""

from collections.abc import Callable
from functools import cached_property

import torch
from torch import Tensor

from softdtw.core.arrays import can_read
from softdtw.core.chunks import cached_size, slices
from softdtw.core.inputs import Batch

# As fractions of the diameter: the least reach of a neighbour, and the least stride that counts.
_LEAST_REACH, _LEAST_STRIDE = 0.1, 0.01
_CELLS_WORTH_PRUNING = 2**16
_TINY = 1e-100


class Distances:
    """Matrices, given as `[..., n, n]` or as `[..., n, d]` points under the squared distance."""

    def __init__(self, values: Tensor, lengths: Tensor | None, has_points: bool) -> None:
        self.values, self.lengths, self.has_points = values, lengths, has_points

    def rows(self, steps: Tensor) -> Tensor:
        """`[..., k, n]`: the rows at `[..., k]` steps."""
        values = self.values
        rows = values.gather(-2, steps[..., None].expand(*steps.shape, values.shape[-1]))
        return _squared(values.unsqueeze(-3) - rows.unsqueeze(-2)) if self.has_points else rows

    def strides(self) -> Tensor:
        """`[..., n - 1]`: the entry between each step and the next, and 0 in the padding."""
        if not self.has_points:
            return self.values.diagonal(1, -2, -1).abs()
        squares = _squared(self.values.diff(dim=-2))
        if self.lengths is None:
            return squares
        return squares * Batch(self.values, self.lengths).mask()[..., 1:]

    @torch.no_grad()
    def reduced(
        self,
        reduce: Callable[[Tensor, slice], Tensor],
        only: tuple[Tensor, list[int]] | None = None,
    ) -> Tensor:
        """`[count, n]`: `reduce(some rows, which series)` for a flat batch, a block at a time.

        `only` is an order of each series' rows, and how many of them are wanted. The rest may be 0.
        """
        rows, columns = self._factors
        count, n, _ = rows.shape
        height, wanted = max(32, cached_size(rows.device, 8 * n)), [n] * count
        if only is not None:
            rows, wanted = rows.take_along_dim(only[0][..., None], 1), only[1]

        def block(k: slice, run: slice) -> Tensor:
            return reduce(rows[k, run] if columns is None else rows[k, run] @ columns[k], k)

        if count * n <= height:
            return block(slice(None), slice(None))
        found = rows.new_zeros(count, n)
        for k in slices(count, max(1, height // max(wanted))):
            most = max(wanted[k])
            for run in slices(most, min(most, height)):
                found[k, run] = block(k, run)
        return found

    @cached_property
    def _factors(self) -> tuple[Tensor, Tensor | None]:
        """Two tensors whose product is the matrices, or the matrices alone."""
        values = self.values.detach()
        if not self.has_points:
            return values, None
        squares = _squared(values)[..., None]
        ones = torch.ones_like(squares)
        return torch.cat([values, squares, ones], 2), torch.cat([-2 * values, ones, squares], 2).mT


def _squared(vectors: Tensor) -> Tensor:
    return torch.linalg.vecdot(vectors, vectors)


def largest_distance(distances: Distances) -> Tensor:
    """`[count]` for a flat batch, whose points are centred."""
    return distances.rows(_end_of_diameter(distances)).abs().max(2).values.view(-1)


@torch.no_grad()
def _end_of_diameter(distances: Distances) -> Tensor:
    """`[count, 1]` steps."""
    count, n, _ = distances.values.shape
    if not distances.has_points:
        return distances.reduced(lambda rows, _: rows.abs().amax(2)).argmax(1, keepdim=True)
    if count * n * n <= _CELLS_WORTH_PRUNING or not can_read(distances.values):
        return distances.reduced(lambda rows, _: rows.amax(2)).argmax(1, keepdim=True)
    # One end is at least half of any distance away from the centre, which rules out most points.
    radii = _squared(distances.values) * Batch(distances.values, distances.lengths).mask()
    radii, order = radii.sort(1, descending=True)
    known = distances.rows(order[:, :1]).amax(2)
    candidates = (4 * radii >= known).sum(1).clamp_min(1).tolist()
    farthest = distances.reduced(lambda rows, _: rows.amax(2), (order, candidates))
    return order.gather(1, farthest.argmax(1, keepdim=True))


def robust_distance(squares: Distances, largest: Tensor) -> Tensor:
    """`[count]`: the largest of squared distances, once those of isolated steps are discounted.

    A step's neighbours are expected at one *reach* from it: the mean stride, pauses apart, or a
    tenth of the diameter if that is more. With `t[i, k]` a squared distance in reaches, the
    isolation of step i is the least `t[i, k] + 1 / t[i, k]`, so near copies of a step are no
    company for it. A step that is more than twice as isolated as the least isolated one has its
    squared distances discounted in proportion. Most series have no such step.
    """
    strides = (squares.strides() / largest[:, None]).clamp_min(_TINY).sqrt()
    moves = (strides / _LEAST_STRIDE).clamp_max(1).sum(1).clamp_min(1)
    reach = (strides.sum(1) / moves).clamp_min(_LEAST_REACH)
    if squares.has_points and can_read(strides) and (strides <= 1.4 * reach[:, None]).all():
        return largest  # on its way from any step, the curve passes a neighbour

    per_reach = (reach * reach * largest).reciprocal().view(-1, 1, 1)
    with torch.no_grad():
        isolation = squares.reduced(lambda rows, k: _remoteness(rows * per_reach[k]).amin(2))
        least, least_isolated = isolation.min(1, keepdim=True)
        weights = _weights(isolation, least)
        farthest = squares.reduced(lambda rows, k: (rows * weights[k, None]).amax(2))
        first = (farthest * weights).argmax(1, keepdim=True)
        second = (squares.rows(first)[:, 0] * weights).argmax(1, keepdim=True)

    rows = squares.rows(torch.cat([first, second, least_isolated], 1))
    of_ends, least = _remoteness(rows * per_reach).min(2).values.split([2, 1], 1)
    of_first, of_second = _weights(of_ends, least).unbind(1)
    return rows.flatten(1).gather(1, second).view(-1) * of_first * of_second


def _remoteness(ratios: Tensor) -> Tensor:
    ratios = ratios.clamp_min(_TINY)
    return ratios + ratios.reciprocal()


def _weights(isolation: Tensor, least: Tensor) -> Tensor:
    return (2 * least / isolation).clamp_max(1)
