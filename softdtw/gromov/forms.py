"""The algebra of a flat batch of pairs, in two forms that the solver cannot tell apart.

With C and D the two distance matrices, an alignment A has the costs
`G(A)[i, j] = Σ (C[i, k] - D[j, l])² A[k, l]` and the distortion `F(A) = <G(A), A>`. A form holds
A as a *plan* and G as a *field*: float64 tensors of one shape, both linear in A, whose dot
product is that of the two tables.
"""

import math
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import pad

from softdtw import operators
from softdtw.kernels import Grid, Metric
from softdtw.problem import Problem

_SQUARED = int(Metric.SQEUCLIDEAN)


def dot(first: Tensor, second: Tensor) -> Tensor:
    """`[pairs]` from two `[pairs, a, b]` tensors."""
    return (first * second).sum((-2, -1))


def path_table(spans: Tensor, m: int) -> Tensor:
    """`[pairs, n, m]`: true on the path."""
    columns = torch.arange(m, device=spans.device, dtype=spans.dtype)
    return (spans[..., :1] <= columns) & (columns < spans[..., 1:])


class Dense(NamedTuple):
    """Any two distances. The plan is A itself and the field is G."""

    x: Tensor
    """`[pairs, n, n]`: C, which is 0 in the padding."""
    y: Tensor
    """`[pairs, m, m]`: D."""
    grid: Grid
    dtype: torch.dtype
    """Of the sweeps."""

    def field(self, plan: Tensor) -> Tensor:
        """G of a plan."""
        own_x = (self.x.square() * plan.sum(-1)[:, None]).sum(-1)
        own_y = (self.y.square() * plan.sum(-2)[:, None]).sum(-1)
        return (own_x[:, :, None] + own_y[:, None]).baddbmm_(self.x @ plan, self.y, alpha=-2)

    def extent(self, field: Tensor) -> Tensor:
        """`[pairs]`: a norm of a field that the padding does not change."""
        if self.grid.x_lengths is not None:
            field = field * _kept(self.grid.x_lengths, field.shape[1])[:, :, None]
        if self.grid.y_lengths is not None:
            field = field * _kept(self.grid.y_lengths, field.shape[2])[:, None]
        return torch.linalg.matrix_norm(field)

    def best_path(self, field: Tensor) -> Tensor:
        """`[pairs, n, 2]`: the spans of the cheapest path."""
        table = field.to(self.dtype)
        return Problem(table, None, 0, self.grid, None, table.dtype, table.device).spans()

    def path_plan(self, spans: Tensor) -> Tensor:
        """The plan of one path."""
        return path_table(spans, self.y.shape[1]).double()

    def soft_plan(self, field: Tensor) -> tuple[Tensor, Tensor]:
        """The mean and the entropy of the paths, weighed by `exp(-field)`."""
        table = field.to(self.dtype)
        value, alignment, _ = operators.cost_gradient(table, *self.grid)
        plan = alignment.double()
        return plan, dot(plan, table) - value

    def soft_alignment(self, field: Tensor) -> Tensor:
        """`[pairs, n, m]`: the mean of `soft_plan` as a table."""
        return operators.cost_gradient(field.to(self.dtype), *self.grid)[1]

    def path_slopes(self, spans: Tensor) -> tuple[Tensor, Tensor]:
        """The derivatives of F in `x` and `y`, on one path."""
        return self._slopes(self.path_plan(spans))

    def soft_slopes(self, field: Tensor) -> tuple[Tensor, Tensor]:
        """The derivatives of F in `x` and `y`, at `soft_plan(field)`."""
        return self._slopes(self.soft_alignment(field).double())

    def _slopes(self, plan: Tensor) -> tuple[Tensor, Tensor]:
        def slope(own: Tensor, other: Tensor, plan: Tensor) -> Tensor:
            mass = plan.sum(-1, keepdim=True)
            return (own * mass * mass.mT).baddbmm_(plan @ other, plan.mT, beta=2, alpha=-2)

        return slope(self.x, self.y, plan), slope(self.y, self.x, plan.mT)


def _kept(lengths: Tensor, steps: int) -> Tensor:
    return torch.arange(steps, device=lengths.device) < lengths[:, None]


def lifted(x: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
    """The `x` and `y` of `LowRank`, from two batches of points."""
    x_squares, y_squares = (each.square().sum(-1, keepdim=True) for each in (x, y))
    u = pad(torch.cat([torch.ones_like(x_squares), x_squares, x], -1), (0, y.shape[-1]))
    v = torch.cat([pad(y_squares, (1, x.shape[-1])), y], -1)
    return u, v


class LowRank(NamedTuple):
    """Squared Euclidean distances on both sides, with no n × m table at all.

    Give each cell the short vector `w = (1, |x|² - |y|², x, -y)`. Then `C[i, k] - D[j, l]` is
    `w[i, j] K w[k, l]` for a fixed K, so the plan need only be the moment `M = Σ A w wᵀ`, and G is
    the quadratic form of the field `K M K`. Factored as `L Lᵀ`, that form is a squared distance
    between two series, which the sweeps handle faster than a table.
    """

    x: Tensor
    """`[pairs, n, rank]`; w is a row of `x` less a row of `y`."""
    y: Tensor
    """`[pairs, m, rank]`."""
    grid: Grid
    dtype: torch.dtype
    """Of the sweeps."""
    x_features: int

    def field(self, plan: Tensor) -> Tensor:
        """G of a plan."""
        signs = torch.eye(plan.shape[-1], dtype=plan.dtype, device=plan.device)
        signs[:2] = signs[:2].flip(0)
        signs[2:] *= 2
        signs[2 : 2 + self.x_features] *= -1
        return (plan @ signs).mT @ signs

    def extent(self, field: Tensor) -> Tensor:
        """`[pairs]`: a norm of a field that the padding does not change."""
        return torch.linalg.matrix_norm(field)

    def best_path(self, field: Tensor) -> Tensor:
        """`[pairs, n, 2]`: the spans of the cheapest path."""
        root = _root(field, torch.float64)
        return operators.series_path(*self._embedded(root), _SQUARED, *self.grid)

    def path_plan(self, spans: Tensor) -> Tensor:
        """The plan of one path."""
        cells = self._path_cells(spans)[0]
        return cells.mT @ cells

    def soft_plan(self, field: Tensor) -> tuple[Tensor, Tensor]:
        """The mean and the entropy of the paths, weighed by `exp(-field)`."""
        root = _root(field, self.dtype)
        value, pull_x, pull_y = self._pulls(root)
        weighted = (self.x.mT @ pull_x).baddbmm_(self.y.mT, pull_y, beta=0.5, alpha=0.5)  # M L
        plan = torch.linalg.solve_triangular(root, weighted, upper=False, left=False)
        return (plan + plan.mT) / 2, dot(weighted, root) - value

    def soft_alignment(self, field: Tensor) -> Tensor:
        """`[pairs, n, m]`: the mean of `soft_plan` as a table."""
        x, y = (each.double() for each in self._embedded(_root(field, self.dtype)))
        table = torch.cdist(x, y, compute_mode="use_mm_for_euclid_dist").square_()
        return operators.cost_gradient(table.to(self.dtype), *self.grid)[1]

    def path_slopes(self, spans: Tensor) -> tuple[Tensor, Tensor]:
        """The derivatives of F in `x` and `y`, on one path."""
        cells, rows, columns = self._path_cells(spans)
        pulls = (cells @ (4 * self.field(cells.mT @ cells))).flatten(0, 1)
        slope_x, slope_y = self.x.new_zeros(self.x.shape), self.y.new_zeros(self.y.shape)
        slope_x.flatten(0, 1).index_add_(0, rows, pulls)
        slope_y.flatten(0, 1).index_add_(0, columns, -pulls)
        return slope_x, slope_y

    def soft_slopes(self, field: Tensor) -> tuple[Tensor, Tensor]:
        """The derivatives of F in `x` and `y`, at `soft_plan(field)`."""
        root = _root(field, self.dtype)
        pull_x, pull_y = (
            torch.linalg.solve_triangular(root, each, upper=False, left=False)
            for each in self._pulls(root)[1:]
        )
        plan = self.x.mT @ pull_x + self.y.mT @ pull_y
        costs = self.field(plan + plan.mT) / 2
        return pull_x @ costs, pull_y @ costs

    def _embedded(self, root: Tensor) -> tuple[Tensor, Tensor]:
        return (self.x @ root).to(self.dtype), (self.y @ root).to(self.dtype)

    def _pulls(self, root: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Soft-DTW, then `2 Σ A w L` over each row and its negative over each column."""
        value, pull_x, pull_y, _ = operators.series_gradient(
            *self._embedded(root), _SQUARED, *self.grid
        )
        return value, pull_x.double(), pull_y.double()

    def _path_cells(self, spans: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The path's w on each antidiagonal, 0 on those it skips, and their flat indices."""
        (pairs, n, rank), m = self.x.shape, self.y.shape[1]
        start, stop = spans.long().unbind(-1)
        diagonals = torch.arange(n + m - 1, device=spans.device)
        begins = start.new_zeros(pairs, n + m - 1)
        begins.scatter_add_(1, (start + diagonals[:n])[:, 1:], (stop[:, 1:] > 0).long())
        rows = begins.cumsum_(1)
        columns = diagonals - rows
        skipped = columns >= stop.gather(1, rows)
        pair = torch.arange(pairs, device=spans.device)[:, None]
        rows = rows.add_(pair * n).flatten()
        columns = columns.clamp_max_(m - 1).add_(pair * m).flatten()
        cells = self.x.flatten(0, 1).index_select(0, rows)
        cells -= self.y.flatten(0, 1).index_select(0, columns)
        return cells.view(pairs, n + m - 1, rank).mul_(~skipped[..., None]), rows, columns


def _root(field: Tensor, known_to: torch.dtype) -> Tensor:
    """The Cholesky factor, or NaN if the field is further from having one than rounding explains."""
    field = field.clone()
    diagonal = field.diagonal(0, -2, -1)
    diagonal += diagonal[:, 1:2] * (1e-12 if known_to == torch.float64 else 2e-7)
    root, failed = torch.linalg.cholesky_ex(field)
    return root.masked_fill_((failed > 0)[:, None, None], math.nan)


Form = Dense | LowRank
