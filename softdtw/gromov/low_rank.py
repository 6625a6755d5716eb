"""The form for squared Euclidean distances on both sides, which needs no n × m table at all.

With `s = |x|² - |y|²`, give each cell the short vector `w = (2x, s - 1, s + 1, -2y) / √2`. Then
`C[i, k] - D[j, l] = w[i, j] K w[k, l]`, where K is diagonal: -1 up to `s - 1`, and 1 after. So the
plan need only be the moment `M = Σ A w wᵀ`, and G is the quadratic form of the field `K M K`.
Factored as `L Lᵀ`, that is a squared distance between two series, which the sweeps take as they
would any others, and their gradient gives back `M L`.
"""

import math
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from softdtw.core import operators
from softdtw.core.arrays import moved
from softdtw.gromov.dense import dot, norm, path_cells
from softdtw.kernels import Grid, Variables

_IN_BOTH, _ALIGNMENT = Variables(True, True, False, False), Variables(False, False, False, True)
# Added to a field's diagonal, times its trace, so that rounding cannot make it indefinite.
_RIDGE = {torch.float32: 1e-8, torch.float64: 1e-13}


@cache
def _rotation(rank: int) -> np.ndarray:
    return np.linalg.qr(np.random.RandomState(0).randn(rank, rank))[0]


@dataclass(frozen=True)
class Basis:
    """The axes in which w is written.

    Lines, circles and copies make M singular. Cholesky's method then needs pivoting, which torch
    lacks, unless no axis is special: so the axes are turned by a fixed, arbitrary rotation.
    """

    x_axes: Tensor
    y_axes: Tensor
    lower: Tensor
    """The axis of `s - 1`."""
    upper: Tensor
    signs: Tensor
    """K."""

    @staticmethod
    def between(x: Tensor, y: Tensor) -> "Basis":
        """The basis for two batches of points."""
        p = x.shape[-1]
        axes = moved(torch.from_numpy(_rotation(p + 2 + y.shape[-1])), x.device)
        negative, positive = axes[: p + 1], axes[p + 1 :]
        signs = positive.T @ positive - negative.T @ negative
        return Basis(axes[:p], axes[p + 2 :], axes[p], axes[p + 1], signs)

    def lifted(self, x: Tensor, y: Tensor, scale: Tensor) -> tuple[Tensor, Tensor]:
        """The `x` and `y` of `LowRank` for points whose distances are to be times `scale`."""

        def lift(points: Tensor, axes: Tensor) -> Tensor:
            squares = (self.lower + self.upper).expand_as(axes)
            return torch.cat([points, points.square()], 2) @ torch.cat([2 * axes, squares])

        factor = (scale / 2).sqrt()
        rows = lift(x, self.x_axes).add_(self.upper - self.lower)
        return rows * factor, lift(y, self.y_axes) * factor


class LowRank(NamedTuple):
    """A flat batch of pairs, in float64, with the methods of `Dense`."""

    x: Tensor
    """`[pairs, n, rank]`; w is a row of `x` less a row of `y`."""
    y: Tensor
    """`[pairs, m, rank]`."""
    grid: Grid
    dtype: torch.dtype
    """Of the sweeps."""
    basis: Basis

    def field(self, plan: Tensor) -> Tensor:
        """G of a plan."""
        return (plan @ self.basis.signs).mT.contiguous() @ self.basis.signs

    def best_path(self, field: Tensor) -> Tensor:
        """The spans of the cheapest path."""
        root = self._root(field, torch.float64)  # the plan of a path owes nothing to a sweep
        return operators.path(*self._embedded(root), self.grid)

    def on_path(self, spans: Tensor) -> tuple[Tensor, Tensor]:
        """F and G of one path."""
        cells = self._path_cells(spans)[0]
        plan = cells.mT @ cells
        field = self.field(plan)
        return dot(field, plan), field

    def soft_plan(self, field: Tensor) -> tuple[Tensor, Tensor, Tensor | float]:
        """The mean and the entropy of the paths weighed by `exp(-field)`, and the mean's error."""
        root = self._root(field)
        value, pull_x, pull_y = self._pulls(root)
        product = self.x.mT.bmm(pull_x.double())
        product.baddbmm_(self.y.mT, pull_y.double(), beta=0.5, alpha=0.5)  # M L
        plan = torch.linalg.solve_triangular(root, product, upper=False, left=False)
        # M is symmetric, so the skew shows the rounding of the sweep.
        skew = plan - plan.mT
        return plan.sub_(skew, alpha=0.5), dot(product, root) - value, norm(skew)

    def alignment(self, field: Tensor, plan: Tensor) -> Tensor:
        """`[pairs, n, m]`: the soft plan of a field, as a table."""
        found = operators.gradient(*self._embedded(self._root(field)), self.grid, _ALIGNMENT)[
            1
        ].bias
        assert found is not None
        return found

    def path_slopes(self, spans: Tensor) -> tuple[Tensor, Tensor]:
        """The derivatives of F in `x` and `y`, on one path."""
        cells, rows, columns = self._path_cells(spans)
        pulls = (cells @ self.field(4 * cells.mT @ cells)).flatten(0, 1)
        slope_x, slope_y = self.x.new_zeros(self.x.shape), self.y.new_zeros(self.y.shape)
        slope_x.flatten(0, 1).index_add_(0, rows, pulls)
        slope_y.flatten(0, 1).index_add_(0, columns, -pulls)
        return slope_x, slope_y

    def soft_slopes(self, field: Tensor, plan: Tensor) -> tuple[Tensor, Tensor]:
        """The derivatives of F in `x` and `y`, at the soft plan of a field."""
        root = self._root(field)
        _, pull_x, pull_y = self._pulls(root)
        costs = torch.linalg.solve_triangular(root, self.field(2 * plan), upper=False)
        costs = costs.to(self.dtype, memory_format=torch.contiguous_format)
        return pull_x @ costs, pull_y @ costs

    def _root(self, field: Tensor, known_to: torch.dtype | None = None) -> Tensor:
        """L, or NaN if the field is further from having one than rounding explains."""
        field = field.clone()
        diagonal = field.diagonal(0, 1, 2)
        diagonal.add_(diagonal.sum(1, keepdim=True), alpha=_RIDGE[known_to or self.dtype])
        root, failed = torch.linalg.cholesky_ex(field)
        root = root.contiguous()
        root[:, 0, 0].masked_fill_(failed.bool(), math.nan)
        return root

    def _embedded(self, root: Tensor) -> tuple[Tensor, Tensor]:
        return self.x.bmm(root).to(self.dtype), self.y.bmm(root).to(self.dtype)

    def _pulls(self, root: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Soft-DTW, then `2 Σ A w L` over each row, and its negative over each column."""
        value, (on_x, on_y, *_) = operators.gradient(*self._embedded(root), self.grid, _IN_BOTH)
        assert on_x is not None and on_y is not None
        return value, on_x, on_y

    def _path_cells(self, spans: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The path's w on each antidiagonal, 0 on those it skips, and their flat indices."""
        rows, columns, visited = path_cells(spans, self.y.shape[1])
        rows, columns = rows.flatten(), columns.flatten()
        cells = self.x.flatten(0, 1).index_select(0, rows)
        cells -= self.y.flatten(0, 1).index_select(0, columns)
        cells *= visited.view(-1, 1).double()
        return cells.unflatten(0, visited.shape), rows, columns
