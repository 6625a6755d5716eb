"""The algebra of a flat batch of pairs, on whole tables; `low_rank` has the other form.

With C and D the two distance matrices, an alignment A has the costs
`G(A)[i, j] = Σ (C[i, k] - D[j, l])² A[k, l]` and the distortion `F(A) = <G(A), A>`. A form holds
A as a *plan* and G as a *field*: tensors of one shape, both linear in A, whose dot product is that
of the two tables. A path is held as its *spans*, the columns `start:stop` of each row.
"""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import embedding_bag

from softdtw.core import operators
from softdtw.kernels import Grid, Variables

IN_X = Variables(True, False, False, False)


def dot(first: Tensor, second: Tensor) -> Tensor:
    """`[pairs]` from two `[pairs, a, b]` tensors."""
    return (first * second).sum((1, 2))


def norm(tables: Tensor) -> Tensor:
    """`[pairs]` from a `[pairs, a, b]` tensor."""
    return torch.linalg.vector_norm(tables, dim=(1, 2))


def path_table(spans: Tensor, m: int) -> Tensor:
    """`[pairs, n, m]`: true on the path."""
    columns = torch.arange(m, device=spans.device, dtype=spans.dtype)
    return (spans[..., :1] <= columns) & (columns < spans[..., 1:])


def path_cells(spans: Tensor, m: int) -> tuple[Tensor, Tensor, Tensor]:
    """`[pairs, n + m - 1]`: a row and a column on each antidiagonal, and whether the path is there.

    Rows and columns are numbered through the whole batch.
    """
    pairs, n, _ = spans.shape
    start, stop = spans.long().unbind(2)
    diagonals = torch.arange(n + m - 1, device=spans.device)
    begins = start.new_zeros(pairs, n + m - 1)
    begins.scatter_add_(1, (start + diagonals[:n])[:, 1:], stop[:, 1:].sign())
    rows = begins.cumsum_(1)
    columns = diagonals - rows
    visited = columns < stop.gather(1, rows)
    pair = torch.arange(pairs, device=spans.device)[:, None]
    return rows.add_(pair, alpha=n), columns.clamp_max_(m - 1).add_(pair, alpha=m), visited


class Dense(NamedTuple):
    """Any two distances. The plan is A itself and the field is G."""

    x: Tensor
    """`[pairs, n, n]`: C."""
    y: Tensor
    """`[pairs, m, m]`: D."""
    grid: Grid
    dtype: torch.dtype
    """Of the sweeps."""
    x_squares: Tensor
    y_squares: Tensor

    def field(self, plan: Tensor) -> Tensor:
        """G of a plan, and 0 in the padding."""
        return self._field(plan.sum(2), plan.sum(1), plan @ self.y)

    def on_path(self, spans: Tensor) -> tuple[Tensor, Tensor]:
        """F and G of one path, which is so sparse that `A D` needs no product."""
        (pairs, n, _), m = spans.shape, self.y.shape[1]
        rows, columns, visited = path_cells(spans, m)
        weights = visited.to(self.x.dtype)
        offsets = torch.searchsorted(rows.flatten(), torch.arange(pairs * n, device=rows.device))
        summed = embedding_bag(
            columns.flatten(),
            self.y.flatten(0, 1),
            offsets,
            mode="sum",
            per_sample_weights=weights.flatten(),
        )
        row_sums = weights.new_zeros(pairs, n).put_(rows, weights, accumulate=True)
        column_sums = weights.new_zeros(pairs, m).put_(columns, weights, accumulate=True)
        field = self._field(row_sums, column_sums, summed.view(pairs, n, m))
        return (field.take(rows * m + columns % m) * weights).sum(1), field

    def best_path(self, field: Tensor) -> Tensor:
        """The spans of the cheapest path."""
        return operators.path(field.to(self.dtype), None, self.grid)

    def soft_plan(self, field: Tensor) -> tuple[Tensor, Tensor, Tensor | float]:
        """The mean and the entropy of the paths weighed by `exp(-field)`, and the mean's error."""
        value, (plan, *_) = operators.gradient(field, None, self.grid, IN_X)
        assert plan is not None
        return plan, dot(plan, field) - value, 0.0

    def alignment(self, field: Tensor, plan: Tensor) -> Tensor:
        """`[pairs, n, m]`: the soft plan of a field, as a table."""
        return plan

    def path_slopes(self, spans: Tensor) -> tuple[Tensor, Tensor]:
        """The derivatives of F in `x` and `y`, on one path."""
        return self._slopes(path_table(spans, self.y.shape[1]).to(self.x.dtype))

    def soft_slopes(self, field: Tensor, plan: Tensor) -> tuple[Tensor, Tensor]:
        """The derivatives of F in `x` and `y`, at the soft plan of a field."""
        return self._slopes(plan)

    def _field(self, row_sums: Tensor, column_sums: Tensor, plan_times_y: Tensor) -> Tensor:
        own_x, own_y = row_sums[:, None] @ self.x_squares, column_sums[:, None] @ self.y_squares
        field = (own_x.mT + own_y).baddbmm_(self.x, plan_times_y, alpha=-2)
        for lengths, table in ((self.grid.x_lengths, field.mT), (self.grid.y_lengths, field)):
            if lengths is not None:
                steps = torch.arange(table.shape[2], device=table.device)
                table *= (steps < lengths[:, None, None]).to(table.dtype)
        return field

    def _slopes(self, plan: Tensor) -> tuple[Tensor, Tensor]:
        def slope(own: Tensor, other: Tensor, plan: Tensor) -> Tensor:
            mass = plan.sum(2, keepdim=True)
            return (own * mass * mass.mT).baddbmm_(plan @ other, plan.mT, beta=2, alpha=-2)

        return slope(self.x, self.y, plan), slope(self.y, self.x, plan.mT)
