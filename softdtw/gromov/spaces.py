"""A series as Gromov-DTW sees it: nothing but the distances between its own steps."""

import math
from typing import Any, NamedTuple

import torch
from torch import Tensor

from softdtw.core.cosine import directions
from softdtw.core.costs import KINDS, Cost, cost_table
from softdtw.core.eager import eager
from softdtw.core.inputs import Batch
from softdtw.gromov.inputs import Rescale, check_rescale, without_padding
from softdtw.gromov.scales import Distances, largest_distance, robust_distance
from softdtw.kernels import CostKind

# Lengths have no say in this choice, so that padding cannot change a result.
_MOST_FEATURES_AS_POINTS = 24
_ULPS_OF_ROUNDING = 4
# The distortion is quadratic in the asymmetry, so this much changes it no more than rounding does.
_MOST_ASYMMETRY = 1e-3


class Space(NamedTuple):
    """A batch of geometries, in float64."""

    values: Tensor
    """`[..., n, n]` distances, or `[..., n, d]` centred points if `has_points`; finite."""
    size: Tensor
    """`[...]`: the largest distance, with no gradient, or NaN for a series that is not finite."""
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
        if steps == self.values.shape[-2]:
            return self
        return self._replace(values=self.values[..., :steps, : None if self.has_points else steps])

    def thinned(self, stride: int) -> "Space":
        """Every `stride`th step."""
        values = self.values[..., ::stride, :: 1 if self.has_points else stride]
        lengths = None if self.lengths is None else (self.lengths + stride - 1) // stride
        return self._replace(values=values, lengths=lengths)

    def as_batch(self) -> Batch:
        """The values and their lengths."""
        return Batch(self.values, self.lengths)

    def distances(self) -> Distances:
        """The matrices, with no gradient."""
        return Distances(self.values.detach(), self.lengths, self.has_points)

    def with_matrix(self) -> "Space":
        """The same geometry as a distance matrix."""
        if not self.has_points:
            return self
        points = Batch(self.values, None)
        return self._replace(values=cost_table(points, points, "sqeuclidean"), has_points=False)


def is_squared(distance: Cost) -> bool:
    """Whether a distance is known to be a squared Euclidean one between some points."""
    return isinstance(distance, str) and KINDS.get(distance) == CostKind.SQEUCLIDEAN


@eager
def space_of(series: Batch, distance: Cost, rescale: Rescale, name: str = "x") -> Space:
    """The geometry of each series under one distance; differentiable."""
    check_rescale(rescale)
    dtype, device, squared = series.values.dtype, series.values.device, is_squared(distance)
    has_points = squared and series.values.shape[-1] <= _MOST_FEATURES_AS_POINTS
    if callable(distance):
        steps = series.filled()
        steady = Batch(steps - _jitter(steps.detach(), dtype), None)
        series = Batch(cost_table(steady, steady, distance, "distance"), series.lengths)
    series = series.near_kernels()
    if callable(distance) or distance == "precomputed":
        values = _symmetric(without_padding(series).double(), name)
    else:
        values = _points(series, distance)
        if not has_points:
            points = Batch(values, None)
            table = cost_table(points, points, "sqeuclidean" if squared else distance)
            values = without_padding(Batch(table, series.lengths))

    lengths, batch = series.lengths, values.shape[:-2]
    flat = values.reshape(-1, *values.shape[-2:])
    distances = Distances(flat, None if lengths is None else lengths.flatten(), has_points)
    largest = largest_distance(distances)
    size = largest.detach()
    constant, broken = size == 0, ~(size < math.inf)
    # Without rescaling this is 1, or NaN to spoil the gradient of a series that is not finite.
    scale = (largest if rescale else size / size).masked_fill(constant, 1)
    if rescale == "robust" and squared:
        scale = robust_distance(distances, scale).masked_fill(constant, 1)
    elif rescale == "robust":
        squares = Distances(flat**2, distances.lengths, False)
        scale = robust_distance(squares, scale**2).masked_fill(constant, 1).sqrt()
    flat = flat * scale.pow(-0.5 if has_points else -1).view(-1, 1, 1)
    values = flat.masked_fill_(broken.view(-1, 1, 1), 0).view(values.shape)
    return Space(values, (size / scale.detach()).view(batch), lengths, has_points, dtype, device)


def _points(series: Batch, distance: str) -> Tensor:
    """Centred, in float64. The padding repeats the first step, so it adds no new distance."""
    dtype, points, magnitude = series.values.dtype, series.filled().double(), None
    if distance == "cosine":
        points, magnitude = directions(points, points)[0], 1.0
    fixed = points.detach()
    # Taking the first step away makes a constant series exactly 0.
    offsets = (points - fixed[..., :1, :]) - _jitter(fixed, dtype, magnitude)
    total = offsets.detach().sum(-2, keepdim=True)
    counts = points.shape[-2] if series.lengths is None else series.lengths[..., None, None]
    return offsets - total / counts


def _jitter(values: Tensor, dtype: torch.dtype, magnitude: float | None = None) -> Tensor:
    """The changes in each feature that is constant but for its rounding in `dtype`, and else 0.

    Rescaling would blow them up into a shape.
    """
    first, precision = values[..., :1, :], torch.finfo(dtype)
    changes = values - first
    extent = changes.abs().amax(-2, keepdim=True) / (_ULPS_OF_ROUNDING * precision.eps)
    return changes * (extent <= (magnitude or first.abs().clamp_min_(precision.tiny)))


def _symmetric(matrices: Tensor, name: str) -> Tensor:
    """The matrices, once they are known to be symmetric but for rounding. This waits for a GPU."""
    mean = matrices.lerp(matrices.mT, 0.5)
    whole, skew = (
        torch.linalg.vector_norm(each.detach(), dim=(-2, -1)) for each in (mean, matrices - mean)
    )
    if (skew > _MOST_ASYMMETRY * whole).any():
        raise ValueError(
            f"the distances within {name} are not symmetric; Gromov-DTW needs d(a, b) = d(b, a), "
            "so give it a symmetric distance, such as (matrix + matrix.mT) / 2"
        )
    return mean
