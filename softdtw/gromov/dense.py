"""The algebra of a flat batch of pairs, on whole tables; `low_rank` has the other form.

With C and D the two distance matrices, an alignment A has the costs
`G(A)[i, j] = Σ (C[i, k] - D[j, l])² A[k, l]` and the distortion `F(A) = <G(A), A>`. A form holds
A as a *plan* and G as a *field*: tensors of one shape, both linear in A, whose dot product is that
of the two tables.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import torch
from torch import Tensor

from softdtw.core import operators
from softdtw.core.arrays import can_read
from softdtw.core.chunks import slices
from softdtw.gromov.paths import Cells, path_table
from softdtw.kernels import Grid, Variables

_IN_TABLE = Variables(True, False, False, False)
_ROWS_OF_A_BLOCK, _NEGLIGIBLE = 128, 1e-20


def product_dtype(dtype: torch.dtype, device: torch.device) -> torch.dtype:
    """`dtype`, unless `torch.set_float32_matmul_precision` could round its products further."""
    exact = torch.backends.mkldnn.matmul.fp32_precision in ("none", "ieee")  # type: ignore[attr-defined]
    return dtype if exact and device.type == "cpu" else torch.float64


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
    outside: Tensor | None = None
    """`[pairs, n, m]`: any cells that paths may not visit. A field is 0 there."""

    def within(self, corridor: Tensor) -> "Dense":
        """The same pairs, with their paths kept to the cells of some spans."""
        return self._replace(outside=~path_table(corridor, self.y.shape[1]))

    def field(self, plan: Tensor) -> Tensor:
        """G of a plan, and 0 in the padding."""
        return self._field(plan.sum(2), plan.sum(1), self._times(plan, self.y))

    def on_path(self, spans: Tensor) -> tuple[Tensor, Tensor]:
        """F and G of one path."""
        path = Cells.of(spans, self.y)
        row_sums, column_sums = path.row_sums(), path.transposed().row_sums()
        field = self._field(row_sums, column_sums, path.times(self.y))
        return path.dot(field), field

    def best_path(self, field: Tensor) -> Tensor:
        """The spans of the cheapest path."""
        return operators.path(self._costs(field), None, self.grid)

    def soft_plan(self, field: Tensor) -> tuple[Tensor, Tensor, Tensor | None, Tensor]:
        """Soft-DTW, the mean of the paths weighed by `exp(-field)`, and any known error in that.

        Last comes the field as it was swept.
        """
        value, (plan, *_) = operators.gradient(self._costs(field), None, self.grid, _IN_TABLE)
        assert plan is not None
        return value, plan.to(field.dtype), None, field

    def alignment(self, field: Tensor, plan: Tensor) -> Tensor:
        """`[pairs, n, m]`: the soft plan of a field, as a table."""
        return plan.to(self.dtype, copy=True)

    def path_gradients(self, spans: Tensor) -> Iterator[Tensor]:
        """The derivatives of F in `x` and then `y`, on one path."""
        path = Cells.of(spans, self.y)
        for own, other, cells in (self.x, self.y, path), (self.y, self.x, path.transposed()):
            yield _gradient(own, cells.row_sums(), cells.times(cells.times(other).mT))

    def soft_gradients(self, field: Tensor, plan: Tensor) -> Iterator[Tensor]:
        """The derivatives of F in `x` and then `y`, at the soft plan of a field."""
        for own, other, table in (self.x, self.y, plan), (self.y, self.x, plan.mT):
            yield _gradient(own, table.sum(2), self._times(table, self._times(table, other).mT))

    def _costs(self, field: Tensor) -> Tensor:
        costs = field.to(self.dtype)
        return costs if self.outside is None else costs.masked_fill(self.outside, math.inf)

    def _field(self, row_sums: Tensor, column_sums: Tensor, plan_times_y: Tensor) -> Tensor:
        own_x, own_y = row_sums[:, None] @ self.x_squares, column_sums[:, None] @ self.y_squares
        field = own_x.mT + own_y
        if self.outside is not None and can_read(field):
            for rows, columns in _blocks(~self.outside):
                field[:, rows, columns] -= 2 * (self.x[:, rows] @ plan_times_y[..., columns])
        else:
            field.baddbmm_(self.x, plan_times_y, alpha=-2)
        for lengths, table in ((self.grid.x_lengths, field.mT), (self.grid.y_lengths, field)):
            if lengths is not None:
                steps = torch.arange(table.shape[2], device=table.device)
                table *= (steps < lengths[:, None, None]).to(table.dtype)
        return field if self.outside is None else field.masked_fill_(self.outside, 0)

    def _times(self, plan: Tensor, table: Tensor) -> Tensor:
        """`plan @ table`. The plan of long series is 0 but near one path, which a CPU can skip."""
        if self.outside is None or not can_read(plan):
            return plan @ table
        product, visited = plan.new_zeros(*plan.shape[:2], table.shape[2]), plan > _NEGLIGIBLE
        for rows, columns in _blocks(visited):
            # Subnormal numbers would make the product many times slower.
            block = plan[:, rows, columns].where(visited[:, rows, columns], 0)
            product[:, rows] = block @ table[:, columns]
        return product


def _blocks(cells: Tensor) -> Iterator[tuple[slice, slice]]:
    """Rectangles that cover the true cells of `[pairs, n, m]`."""
    for rows in slices(cells.shape[1], _ROWS_OF_A_BLOCK):
        columns = cells[:, rows].view(torch.uint8).amax((0, 1)).nonzero()
        if len(columns):
            yield rows, slice(int(columns[0]), int(columns[-1]) + 1)


def _gradient(own: Tensor, visits: Tensor, other_along_plan: Tensor) -> Tensor:
    """`2 (C a aᵀ - A D Aᵀ)`, with a the sums of the rows of A. It overwrites `A D Aᵀ`."""
    return other_along_plan.mul_(-2).addcmul_(own * visits[:, None], visits[..., None], value=2)
