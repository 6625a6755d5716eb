"""The algebra of a flat batch of pairs, on whole tables; `low_rank` has the other form.

With C and D the two distance matrices, an alignment A has the costs
`G(A)[i, j] = Σ (C[i, k] - D[j, l])² A[k, l]` and the distortion `F(A) = <G(A), A>`. A form holds
A as a *plan* and G as a *field*: tensors of one shape, both linear in A, whose dot product is that
of the two tables. A path is held as its *spans*, the columns `start:stop` of each row.
"""

from typing import NamedTuple

import torch
from torch import Tensor

from softdtw import operators
from softdtw.kernels import Grid
from softdtw.problem import Problem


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

    def soft_plan(self, field: Tensor) -> tuple[Tensor, Tensor, Tensor | float]:
        """The mean and the entropy of the paths weighed by `exp(-field)`, and the mean's error."""
        value, plan, _ = operators.cost_gradient.dispatch(field, *self.grid)
        return plan, dot(plan, field) - value, 0.0

    def alignment(self, field: Tensor, plan: Tensor) -> Tensor:
        """`[pairs, n, m]`: the soft plan of a field, as a table."""
        return plan

    def path_slopes(self, spans: Tensor) -> tuple[Tensor, Tensor]:
        """The derivatives of F in `x` and `y`, on one path."""
        return self._slopes(self.path_plan(spans))

    def soft_slopes(self, field: Tensor, plan: Tensor) -> tuple[Tensor, Tensor]:
        """The derivatives of F in `x` and `y`, at the soft plan of a field."""
        return self._slopes(plan)

    def _slopes(self, plan: Tensor) -> tuple[Tensor, Tensor]:
        def slope(own: Tensor, other: Tensor, plan: Tensor) -> Tensor:
            mass = plan.sum(2, keepdim=True)
            return (own * mass * mass.mT).baddbmm_(plan @ other, plan.mT, beta=2, alpha=-2)

        return slope(self.x, self.y, plan), slope(self.y, self.x, plan.mT)
