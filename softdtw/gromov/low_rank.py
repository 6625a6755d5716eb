"""The form for squared Euclidean distances on both sides, which needs no n × m table at all.

With `s = |x|² - |y|²`, give each cell the short vector `w = (2x, s - 1, s + 1, -2y) / √2`. Then
`C[i, k] - D[j, l] = w[i, j] K w[k, l]`, where K is diagonal: -1 up to `s - 1`, and 1 after. So the
plan need only be the moment `M = Σ A w wᵀ`, and G is the quadratic form of the field `K M K`.
Factored as `L Lᵀ`, that is a squared distance between two series, which the sweeps take as they
would any others, and their gradient gives back `M L`.
"""

import math
from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from softdtw.core import operators
from softdtw.core.arrays import moved
from softdtw.gromov.paths import Cells
from softdtw.kernels import Grid, Variables

_IN_BOTH, _ALIGNMENT = Variables(True, True, False, False), Variables(False, False, False, True)
# Added to a field's diagonal, times about its trace, so that rounding cannot make it indefinite.
_RIDGE = {torch.float32: 1e-8, torch.float64: 1e-13}


@cache
def _axes(p: int, q: int) -> np.ndarray:
    """Rows that give w from x and its squares, its constant part, rows for y, K and the identity.

    Lines, circles and copies make M singular. Cholesky's method then needs pivoting, which torch
    lacks, unless no axis is special: so the axes are turned by a fixed, arbitrary rotation.
    """
    rank = p + 2 + q
    axes = np.linalg.qr(np.random.RandomState(0).randn(rank, rank))[0]
    negative, positive = axes[: p + 1], axes[p + 1 :]
    lower, upper = axes[p : p + 2]
    squares = [lower + upper]
    rows = [*(2 * axes[:p]), *squares * p, upper - lower, *(2 * axes[p + 2 :]), *squares * q]
    signs = positive.T @ positive - negative.T @ negative
    return np.concatenate([np.array(rows) / math.sqrt(2), signs, np.eye(rank)])


class LowRank(NamedTuple):
    """A flat batch of pairs, in float64, with the methods of `Dense`."""

    x: Tensor
    """`[pairs, n, rank]`; w is a row of `x` less a row of `y`."""
    y: Tensor
    """`[pairs, m, rank]`."""
    grid: Grid
    dtype: torch.dtype
    """Of the sweeps."""
    signs: Tensor
    """`[pairs, rank, rank]`: K."""
    ridge: Tensor

    @staticmethod
    def of_points(x: Tensor, y: Tensor, scale: Tensor, grid: Grid, dtype: torch.dtype) -> "LowRank":
        """For points within 1 of each other, whose squared distances count `scale` times.

        The `x` and `y` of the result are differentiable.
        """
        (pairs, n, p), (_, m, q) = x.shape, y.shape
        axes = moved(torch.from_numpy(_axes(p, q)), x.device)
        of_x, constant, of_y, signs, identity = axes.split([2 * p, 1, 2 * q, *[p + 2 + q] * 2])
        factor = scale.sqrt()
        x = (torch.cat([x, x * x], 2) @ of_x).add_(constant) * factor
        y = (torch.cat([y, y * y], 2) @ of_y) * factor
        steps = sum(
            size if lengths is None else lengths.view(-1, 1, 1).double()
            for size, lengths in ((n, grid.x_lengths), (m, grid.y_lengths))
        )
        # The plan of a hard path owes nothing to a sweep, nor to its rounding.
        ridge = scale.detach() * (steps * _RIDGE[dtype if grid.rule.gamma else torch.float64])
        return LowRank(x, y, grid, dtype, signs.expand(pairs, -1, -1), ridge * identity)

    def field(self, plan: Tensor) -> Tensor:
        """G of a plan."""
        return self.signs.bmm(plan).bmm(self.signs)

    def best_path(self, field: Tensor) -> Tensor:
        """The spans of the cheapest path."""
        return operators.path(*self._embedded(_root(field + self.ridge)), self.grid)

    def on_path(self, spans: Tensor) -> tuple[Tensor, Tensor]:
        """F and G of one path."""
        cells = self._along(Cells.of(spans, self.y))
        plan = cells.mT.bmm(cells)
        field = self.field(plan)
        return (field * plan).sum((1, 2)), field

    def soft_plan(self, field: Tensor) -> tuple[Tensor, Tensor, Tensor | None, Tensor]:
        """Soft-DTW, the mean of the paths weighed by `exp(-field)`, and any known error in that.

        Last comes the field as it was swept.
        """
        swept = field + self.ridge
        root = _root(swept)
        value, on_x, on_y = self._sweep(root)
        product = on_x.double().mT.bmm(self.x)
        product.baddbmm_(on_y.double().mT, self.y, beta=0.5, alpha=0.5)  # Lᵀ M
        plan = torch.linalg.solve_triangular(root.mT, product, upper=True)
        # M is symmetric, so the skew shows the rounding of the sweep.
        skew = plan - plan.mT
        return value, plan.sub_(skew, alpha=0.5), skew, swept

    def alignment(self, field: Tensor, plan: Tensor) -> Tensor:
        """`[pairs, n, m]`: the soft plan of a field, as a table."""
        series = self._embedded(_root(field + self.ridge))
        table = operators.gradient(*series, self.grid, _ALIGNMENT)[1].bias
        assert table is not None
        return table

    def path_gradients(self, spans: Tensor) -> Iterator[Tensor]:
        """The derivatives of F in `x` and then `y`, on one path."""
        path = Cells.of(spans, self.y)
        cells = self._along(path)
        on_cells = (cells @ self.field(4 * cells.mT @ cells)).flatten(0, 1)
        for side, steps, sign in (self.x, path.rows, 1), (self.y, path.columns, -1):
            sums = side.new_zeros(side.shape).flatten(0, 1)
            yield sums.index_add_(0, steps, sign * on_cells).view(side.shape)

    def soft_gradients(self, field: Tensor, plan: Tensor) -> Iterator[Tensor]:
        """The derivatives of F in `x` and then `y`, at the soft plan of a field."""
        root = _root(field + self.ridge)
        costs = torch.linalg.solve_triangular(root, self.field(2 * plan), upper=False)
        for each in self._sweep(root)[1:]:
            yield each.double().bmm(costs)

    def _embedded(self, root: Tensor) -> tuple[Tensor, Tensor]:
        return self.x.bmm(root).to(self.dtype), self.y.bmm(root).to(self.dtype)

    def _sweep(self, root: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Soft-DTW, then `2 Σ A w L` over each row, and its negative over each column."""
        value, (on_x, on_y, *_) = operators.gradient(*self._embedded(root), self.grid, _IN_BOTH)
        assert on_x is not None and on_y is not None
        return value, on_x, on_y

    def _along(self, path: Cells) -> Tensor:
        """`[pairs, n + m - 1, rank]`: the path's w on each antidiagonal, or 0 if it skips that."""
        pairs, n, m = path.shape
        cells = self.x.flatten(0, 1).index_select(0, path.rows)
        cells -= self.y.flatten(0, 1).index_select(0, path.columns)
        return cells.mul_(path.weights[:, None]).unflatten(0, (pairs, n + m - 1))


def _root(field: Tensor) -> Tensor:
    """L, or NaN if the field is further from having one than rounding explains."""
    root, failed = torch.linalg.cholesky_ex(field)
    return root.masked_fill_(failed.bool().view(-1, 1, 1), math.nan)
