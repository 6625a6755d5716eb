"""A series as Gromov-DTW sees it: nothing but the distances between its own steps."""

import math
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import pad

from softdtw.core.arrays import as_floats
from softdtw.core.costs import KINDS, Cost, as_kind, cost_table
from softdtw.core.eager import eager
from softdtw.core.inputs import Batch, Lengths, Series, as_batch, is_ragged
from softdtw.kernels import CostKind

Distance = Cost | tuple[Cost, Cost]
# Lengths have no say in this choice, so that padding cannot change a result.
_MOST_FEATURES_AS_POINTS = 24
_CELLS_AT_A_TIME = {"cpu": 2**16, "cuda": 2**25}


class Space(NamedTuple):
    """A batch of geometries, in float64, each scaled so that its largest distance is 1 or 0."""

    values: Tensor
    """`[..., n, n]` distances, or `[..., n, d]` centred points if `has_points`; finite."""
    size: Tensor
    """`[...]`: the unit of those distances. It is NaN for a series that is not finite."""
    lengths: Tensor | None
    has_points: bool
    """Whether the distances are squared Euclidean ones between `values`."""
    dtype: torch.dtype
    """Of the series that was given."""
    device: torch.device
    """Likewise. The values are on the CPU if it has no kernels."""

    def result(self, found: Tensor) -> Tensor:
        """`found` in the caller's dtype and on the caller's device."""
        return found.to(self.dtype).to(self.device)

    def select(self, index: Any) -> "Space":
        """Index the leading batch dimensions."""
        values, lengths = self.as_batch().select(index)
        return self._replace(values=values, size=self.size[index], lengths=lengths)

    def cropped(self, steps: int) -> "Space":
        """Without the padding past `steps`."""
        return self._replace(values=self.values[..., :steps, : None if self.has_points else steps])

    def thinned(self, stride: int) -> "Space":
        """Every `stride`th step."""
        values = self.values[..., ::stride, :: 1 if self.has_points else stride]
        lengths = None if self.lengths is None else (self.lengths + stride - 1) // stride
        return self._replace(values=values, lengths=lengths)

    def as_batch(self) -> Batch:
        """The values and their lengths."""
        return Batch(self.values, self.lengths)

    def with_matrix(self) -> "Space":
        """The same geometry as a distance matrix."""
        if not self.has_points:
            return self
        points = Batch(self.values, None)
        return self._replace(values=cost_table(points, points, "sqeuclidean"), has_points=False)

    def distances_from(self, step: Tensor) -> Tensor:
        """`[..., n]`: one row of each matrix, for `[...]` indices."""
        row = self.values.take_along_dim(step[..., None, None], -2)
        return (self.values - row).square().sum(-1) if self.has_points else row[..., 0, :]

    def strides(self) -> Tensor:
        """`[..., n - 1]`: the distance from each step to the next."""
        if self.has_points:
            return self.values.diff(dim=-2).square().sum(-1)
        return self.values.diagonal(1, -2, -1)


def stacked(*spaces: Space) -> Space:
    """Spaces of one shape and kind, along a new first dimension."""
    ragged = any(each.lengths is not None for each in spaces)
    return spaces[0]._replace(
        values=torch.stack([each.values for each in spaces]),
        size=torch.stack([each.size for each in spaces]),
        lengths=torch.stack([each.as_batch().counts() for each in spaces]) if ragged else None,
    )


def per_side(distance: Distance) -> tuple[Cost, Cost]:
    """The checked distance within x, and that within y."""
    sides = tuple(distance) if isinstance(distance, list | tuple) else (distance, distance)
    names = (*KINDS, "precomputed")
    if len(sides) != 2 or not all(
        callable(each) or (isinstance(each, str) and each in names) for each in sides
    ):
        raise ValueError(
            f"distance must be one of {', '.join(names)}, a callable, or a pair of these, "
            f"got {distance!r:.80}"
        )
    return sides[0], sides[1]


def is_squared(distance: Cost) -> bool:
    """Whether a distance is known to be a squared Euclidean one between some points."""
    return isinstance(distance, str) and KINDS.get(distance) == CostKind.SQEUCLIDEAN


def as_side(series: Series, lengths: Lengths, distance: Cost, name: str) -> Batch:
    """`as_batch`, which here also takes a list of precomputed matrices of any sizes."""
    if distance == "precomputed" and is_ragged(series) and isinstance(series, list):
        matrices = [as_floats(each, f"{name}[{k}]") for k, each in enumerate(series)]
        for k, each in enumerate(matrices):
            _require_square(each, f"{name}[{k}]")
        n = max((len(each) for each in matrices), default=0)
        series = [pad(each, (0, n - len(each))) for each in matrices]
    return as_batch(series, lengths, name)


@eager
def space_of(series: Batch, distance: Cost, rescale: bool, name: str = "x") -> Space:
    """The geometry of each series under one distance; differentiable."""
    dtype, device = series.values.dtype, series.values.device
    if callable(distance):
        series = Batch(cost_table(series, series, distance, "distance"), series.lengths)
        distance = "precomputed"
    series = series.near_kernels()
    has_points = is_squared(distance) and series.values.shape[-1] <= _MOST_FEATURES_AS_POINTS
    if has_points:
        values = _centred_points(series, distance)
        largest = _largest_square(values)
    else:
        values = _matrix(series, distance, name)
        largest = values.abs().amax((-2, -1))
    finite, flat = largest.isfinite(), largest == 0
    divisor = largest.masked_fill(flat, 1)
    values = values / (divisor.sqrt() if has_points else divisor)[..., None, None]
    size = (~flat).double() if rescale else largest
    values = values.where(finite[..., None, None], 0)
    return Space(values, size.where(finite, math.nan), series.lengths, has_points, dtype, device)


def _require_square(matrix: Tensor, name: str) -> None:
    if matrix.ndim < 2 or matrix.shape[-2] != matrix.shape[-1]:
        raise ValueError(
            f"{name} must be [..., n, n] with a precomputed distance, "
            f"got shape {tuple(matrix.shape)}"
        )


def _matrix(series: Batch, distance: str, name: str) -> Tensor:
    """Symmetric, and 0 in the padding."""
    if distance == "precomputed":
        matrix = series.values
        _require_square(matrix, name)
    else:
        filled = Batch(series.filled().double(), None)
        matrix = cost_table(filled, filled, distance, "distance")
    if series.lengths is not None:
        mask = series.mask()
        matrix = matrix.where(mask[..., None] & mask[..., None, :], 0)
    matrix = matrix.double()
    return (matrix + matrix.mT) / 2


def _centred_points(series: Batch, distance: str) -> Tensor:
    """The padding lies at the centre, where it cannot be an end of the largest distance."""
    filled = Batch(series.filled().double(), None)
    points = as_kind(filled, filled, distance)[0]
    mask = series.mask()[..., None]
    # The first step goes first so that a constant series becomes exactly 0.
    points = (points - points[..., :1, :].detach()).where(mask, 0)
    centre = points.detach().sum(-2, keepdim=True) / series.counts()[..., None, None]
    return (points - centre).where(mask, 0)


def _largest_square(points: Tensor) -> Tensor:
    """`[...]`: the largest squared distance, without holding or differentiating a whole matrix."""
    end = _end_of_diameter(points.detach().reshape(-1, *points.shape[-2:]))
    end = points.take_along_dim(end.view(*points.shape[:-2], 1, 1), -2)
    return (points - end).square().sum(-1).max(-1).values


def _end_of_diameter(points: Tensor) -> Tensor:
    """`[count]` indices into `[count, n, d]`."""
    count, n, _ = points.shape
    squares = points.square().sum(2)
    left = torch.cat([-2 * points, torch.ones_like(squares)[..., None]], 2)
    right = torch.cat([points.mT, squares[:, None]], 1)
    radii, order = squares.sort(1, descending=True)
    left = left.take_along_dim(order[..., None], 1)
    # One end is at least half of any distance away from the origin, which rules out most points.
    known = (left[:, :1] @ right).amax(2) + radii[:, :1]
    candidates = (4 * radii >= known).sum(1).clamp_min(1).tolist()
    rows = max(32, _CELLS_AT_A_TIME[points.device.type] // n)
    step = max(1, rows // max(candidates, default=1))
    reach = torch.full_like(radii, -math.inf)
    for first in range(0, count, step):
        series, most = slice(first, first + step), max(candidates[first : first + step])
        for row in range(0, most, rows):
            block = series, slice(row, min(row + rows, most))
            reach[block] = (left[block] @ right[series]).amax(2)
    return order.gather(1, (reach + radii).argmax(1, keepdim=True))[:, 0]
