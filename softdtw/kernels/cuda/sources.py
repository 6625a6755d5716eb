"""The two kinds of sweep: over a given matrix of costs, and over two series."""

import torch
from torch import Tensor

from softdtw.kernels import Grid, Metric
from softdtw.kernels.cuda.arguments import Job, operand, sealed
from softdtw.kernels.cuda.costs import Series, Space, fill_costs
from softdtw.kernels.cuda.launch import ONE_WARP, Sweep, batch_of
from softdtw.kernels.cuda.plan import LANES, ceil_div
from softdtw.kernels.cuda.slopes import add_gradients, trace_path

FEW_FEATURES = 8
"""Up to here costs are float64: at a small γ, their rounding to float32 would move the path."""
MOST_BLOCKS_PER_STRIP = 4096


class MatrixSweep(Sweep):
    """Reads the costs and writes the alignment in place. `tangents` is `(cost's, penalty's)`."""

    def __init__(
        self, cost: Tensor, grid: Grid, returns: bool, tangents: tuple[Tensor, ...] = ()
    ) -> None:
        shape = (*batch_of(cost, *tangents, *grid), cost.shape[2], cost.shape[3])
        super().__init__(cost, shape, grid, returns, moving=bool(tangents))
        self.keeps_all = grid.x_lengths is None and grid.y_lengths is None and grid.band is None
        self.prices = self.priced(cost, grid.penalty)
        if tangents:
            self.tangents = self.priced(*tangents)

    def result(self) -> Tensor:
        """The alignment, or how it moves."""
        result = (self.like.new_empty if self.keeps_all else self.like.new_zeros)(self.shape)
        self.alignment = operand(result)
        self.d_alignment = self.alignment if self.moving else None
        self.run()
        return result


def _series(x: Tensor, y: Tensor) -> Series:
    if x.shape[3] > FEW_FEATURES:
        # A warp reads one feature of 32 time steps at once: put those side by side.
        x, y = x.mT.contiguous().mT, y.mT.contiguous().mT
    return Series(operand(x), operand(y))


class SeriesSweep(Sweep):
    """Keeps costs and mass in tables, a window at a time. `tangents` is `(x's, y's, penalty's)`."""

    def __init__(
        self,
        x: Tensor,
        y: Tensor,
        metric: Metric,
        grid: Grid,
        returns: bool,
        tangents: tuple[Tensor, ...] = (),
    ) -> None:
        shape = (*batch_of(x, y, *tangents, *grid), x.shape[2], y.shape[2])
        self.features = x.shape[3]
        cost_dtype = torch.float64 if self.features <= FEW_FEATURES else x.dtype
        table_bytes = cost_dtype.itemsize + (x.itemsize if tangents else 0)
        moving = bool(tangents) and bool(grid.gamma > 0)
        super().__init__(x, shape, grid, returns, moving, table_bytes)
        self.space = Space(*sealed(self.features, int(metric)))
        self.series = _series(x, y)
        self.d_series = _series(*tangents[:2]) if tangents else None

        # The mass of a window takes the place of its costs.
        table = x.new_empty((1, 1, 1, self.cells), dtype=cost_dtype)
        self.prices = self.priced(table, grid.penalty)
        self.alignment = operand(table.view(x.dtype))
        self.d_mass = None
        if tangents:
            d_table = (x.new_empty if moving else x.new_zeros)(table.shape)
            self.d_mass = operand(d_table)
            if moving:
                self.tangents, self.d_alignment = self.priced(d_table, tangents[2]), self.d_mass

    def fill(self, job: Job, pairs: int) -> None:
        tiles = ceil_div(min(self.plan.pitch, self.shape[3]), LANES)
        launch = fill_costs[(pairs * self.plan.slots, min(tiles, MOST_BLOCKS_PER_STRIP))]
        launch(job, self.space, self.series, None, self.prices.cost, **ONE_WARP)
        if self.tangents:
            launch(job, self.space, self.series, self.d_series, self.tangents.cost, **ONE_WARP)

    def gradients(self) -> tuple[Tensor, Tensor]:
        """The gradients in x and y, or how they move."""
        p, q, n, m = self.shape
        x, y = (self.like.new_zeros((p, q, length, self.features)) for length in (n, m))
        gradients = Series(operand(x), operand(y))

        def drain(job: Job, pairs: int) -> None:
            add_gradients[(pairs * (self.plan.slots + ceil_div(m, LANES)),)](
                job, self.space, self.series, self.d_series, self.alignment, self.d_mass,
                self.values, gradients, **ONE_WARP,
            )  # fmt: skip

        self.run(drain)
        return x, y

    def path(self) -> Tensor:
        spans = self.like.new_zeros((*self.shape[:3], 2), dtype=torch.int32)

        def drain(job: Job, pairs: int) -> None:
            trace_path[(pairs * self.plan.slots,)](job, self.alignment, spans, **ONE_WARP)

        self.run(drain)
        return spans
