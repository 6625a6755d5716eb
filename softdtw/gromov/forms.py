"""The algebra of a flat batch of pairs, in two forms that the solver cannot tell apart.

With C and D the two distance matrices, an alignment A has the costs
`G(A)[i, j] = Σ (C[i, k] - D[j, l])² A[k, l]` and the distortion `F(A) = <G(A), A>`. A form holds
A as a *plan* and G as a *field*: tensors of one shape, both linear in A, whose dot product is that
of the two tables. A path is held as its *spans*, the columns `start:stop` of each row.
"""

import math
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import pad

from softdtw import operators
from softdtw.kernels import Grid, Metric
from softdtw.problem import Problem

SQUARED = int(Metric.SQEUCLIDEAN)


def dot(first: Tensor, second: Tensor) -> Tensor:
    """`[pairs]` from two `[pairs, a, b]` tensors."""
    return (first * second).sum((1, 2))


def path_table(spans: Tensor, m: int) -> Tensor:
    """`[pairs, n, m]`: true on the path."""
    columns = torch.arange(m, device=spans.device, dtype=spans.dtype)
    return (spans[..., :1] <= columns) & (columns < spans[..., 1:])


class Dense(NamedTuple):
    """Any two distances. The plan is A itself and the field is G."""

    x: Tensor
    """`[pairs, n, n]`: C."""
    y: Tensor
    """`[pairs, m, m]`: D."""
    grid: Grid
    dtype: torch.dtype
    """Of the sweeps."""

    def field(self, plan: Tensor) -> Tensor:
        """G of a plan, and 0 in the padding."""
        own_x = plan.sum(2)[:, None] @ self.x.square()
        own_y = plan.sum(1)[:, None] @ self.y.square()
        field = (own_x.mT + own_y).baddbmm_(self.x @ plan, self.y, alpha=-2)
        for lengths, table in ((self.grid.x_lengths, field.mT), (self.grid.y_lengths, field)):
            if lengths is not None:
                steps = torch.arange(table.shape[2], device=table.device)
                table *= (steps < lengths[:, None, None]).to(table.dtype)
        return field

    def best_path(self, field: Tensor) -> Tensor:
        """The spans of the cheapest path."""
        table = field.to(self.dtype)
        return Problem(table, None, 0, self.grid, None, table.dtype, table.device).spans()

    def path_plan(self, spans: Tensor) -> Tensor:
        """The plan of one path."""
        return path_table(spans, self.y.shape[1]).to(self.x.dtype)

    def soft_plan(self, field: Tensor) -> tuple[Tensor, Tensor]:
        """The mean and the entropy of the paths, weighed by `exp(-field)`."""
        value, plan, _ = operators.cost_gradient(field, *self.grid)
        return plan, dot(plan, field) - value

    def soft_alignment(self, field: Tensor) -> Tensor:
        """`[pairs, n, m]`: that mean as a table."""
        return operators.cost_gradient(field, *self.grid)[1]

    def path_slopes(self, spans: Tensor) -> tuple[Tensor, Tensor]:
        """The derivatives of F in `x` and `y`, on one path."""
        return self._slopes(self.path_plan(spans))

    def soft_slopes(self, field: Tensor) -> tuple[Tensor, Tensor]:
        """The derivatives of F in `x` and `y`, at the soft plan of a field."""
        return self._slopes(self.soft_alignment(field))

    def _slopes(self, plan: Tensor) -> tuple[Tensor, Tensor]:
        def slope(own: Tensor, other: Tensor, plan: Tensor) -> Tensor:
            mass = plan.sum(2, keepdim=True)
            return (own * mass * mass.mT).baddbmm_(plan @ other, plan.mT, beta=2, alpha=-2)

        return slope(self.x, self.y, plan), slope(self.y, self.x, plan.mT)


def lifted(x: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
    """The `x` and `y` of `LowRank`, from two batches of points."""
    a, b = (each.square().sum(-1, keepdim=True) for each in (x, y))
    u = pad(torch.cat([2 * x, a - 1, a + 1], -1), (0, y.shape[-1]))
    v = pad(torch.cat([b, b, 2 * y], -1), (x.shape[-1], 0))
    return u * math.sqrt(0.5), v * math.sqrt(0.5)


class LowRank(NamedTuple):
    """Squared Euclidean distances on both sides, with no n × m table at all.

    With `s = |x|² - |y|²`, give each cell the short vector `w = (2x, s - 1, s + 1, -2y) / √2`.
    Then `C[i, k] - D[j, l] = w[i, j] K w[k, l]`, where K is diagonal, -1 up to `s - 1` and 1 after.
    So the plan need only be the moment `M = Σ A w wᵀ`, and G is the quadratic form of the field
    `K M K`. Factored as `L Lᵀ`, that is a squared distance between two series, which the sweeps
    take as they would any others. Plans and fields are float64.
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
        field, negatives = plan.clone(), self.x_features + 1
        field[:, :negatives].neg_()
        field[:, :, :negatives].neg_()
        return field

    def best_path(self, field: Tensor) -> Tensor:
        """The spans of the cheapest path."""
        return operators.series_path(*self._embedded(self._root(field)), SQUARED, *self.grid)

    def path_plan(self, spans: Tensor) -> Tensor:
        """The plan of one path."""
        cells = self._path_cells(spans)[0]
        return (cells.mT @ cells).double()

    def soft_plan(self, field: Tensor) -> tuple[Tensor, Tensor]:
        """The mean and the entropy of the paths, weighed by `exp(-field)`."""
        root = self._root(field)
        value, pull_x, pull_y = self._pulls(root)
        product = (self.x.mT @ pull_x).baddbmm_(self.y.mT, pull_y, beta=0.5, alpha=0.5)  # M L
        product, root = product.double(), root.double()
        plan = _divided(product, root)
        return (plan + plan.mT).mul_(0.5), dot(product, root) - value

    def soft_alignment(self, field: Tensor) -> Tensor:
        """`[pairs, n, m]`: that mean as a table."""
        x, y = (each.double() for each in self._embedded(self._root(field)))
        return operators.cost_gradient(torch.cdist(x, y).square_().to(self.dtype), *self.grid)[1]

    def path_slopes(self, spans: Tensor) -> tuple[Tensor, Tensor]:
        """The derivatives of F in `x` and `y`, on one path."""
        cells, rows, columns = self._path_cells(spans)
        pulls = (cells @ self.field(4 * cells.mT @ cells)).flatten(0, 1)
        slope_x, slope_y = self.x.new_zeros(self.x.shape), self.y.new_zeros(self.y.shape)
        slope_x.flatten(0, 1).index_add_(0, rows, pulls)
        slope_y.flatten(0, 1).index_add_(0, columns, -pulls)
        return slope_x, slope_y

    def soft_slopes(self, field: Tensor) -> tuple[Tensor, Tensor]:
        """The derivatives of F in `x` and `y`, at the soft plan of a field."""
        root = self._root(field)
        x, y, pull_x, pull_y = (each.double() for each in (self.x, self.y, *self._pulls(root)[1:]))
        pull_x, pull_y = _divided(pull_x, root.double()), _divided(pull_y, root.double())
        plan = x.mT @ pull_x + y.mT @ pull_y
        costs = self.field(plan + plan.mT) / 2
        return pull_x @ costs, pull_y @ costs

    def _root(self, field: Tensor) -> Tensor:
        """L, or NaN if the field is further from having one than rounding explains."""
        field = field.clone()
        diagonal = field.diagonal(0, 1, 2)
        diagonal.add_(diagonal.sum(1, keepdim=True), alpha=_ROUNDING[self.x.dtype])
        root, failed = torch.linalg.cholesky_ex(field)
        return root.where(failed.view(-1, 1, 1) == 0, math.nan).to(self.x.dtype)

    def _embedded(self, root: Tensor) -> tuple[Tensor, Tensor]:
        return self.x.bmm(root).to(self.dtype), self.y.bmm(root).to(self.dtype)

    def _pulls(self, root: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Soft-DTW, then `2 Σ A w L` over each row, and its negative over each column."""
        return operators.series_gradient(*self._embedded(root), SQUARED, *self.grid)[:3]

    def _path_cells(self, spans: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The path's w on each antidiagonal, 0 on those it skips, and their flat indices."""
        (pairs, n, rank), m = self.x.shape, self.y.shape[1]
        start, stop = spans.long().unbind(2)
        diagonals = torch.arange(n + m - 1, device=spans.device)
        begins = start.new_zeros(pairs, n + m - 1)
        begins.scatter_add_(1, (start + diagonals[:n])[:, 1:], stop[:, 1:].sign())
        rows = begins.cumsum_(1)
        columns = diagonals - rows
        visited = (columns < stop.gather(1, rows)).to(self.x.dtype)
        pair = torch.arange(pairs, device=spans.device)[:, None]
        rows = rows.add_(pair, alpha=n).flatten()
        columns = columns.clamp_max_(m - 1).add_(pair, alpha=m).flatten()
        cells = self.x.flatten(0, 1).index_select(0, rows)
        cells -= self.y.flatten(0, 1).index_select(0, columns)
        return cells.view(pairs, n + m - 1, rank).mul_(visited[..., None]), rows, columns


_ROUNDING = {torch.float32: 2e-7, torch.float64: 1e-13}


def _divided(product: Tensor, root: Tensor) -> Tensor:
    return torch.linalg.solve_triangular(root, product, upper=False, left=False)


Form = Dense | LowRank
