"""The kinds of sweep: over a given matrix of costs, over two series, and over a crowd of them."""

import torch
from torch import Tensor

from softdtw.kernels import Grid, Metric
from softdtw.kernels.cuda import crowds, plan
from softdtw.kernels.cuda.arguments import Job, Sizes, operand, option, sealed
from softdtw.kernels.cuda.costs import Series, Space, fill_costs
from softdtw.kernels.cuda.launch import ONE_WARP, Sweep, batch_of, layout_of, scale_for
from softdtw.kernels.cuda.plan import LANES, ceil_div
from softdtw.kernels.cuda.slopes import add_gradients, trace_path

FEW_FEATURES = 8
"""Up to here costs are float64: at a small γ, their rounding to float32 would move the path."""
MOST_BLOCKS_PER_STRIP = 4096
CROWD_WARP = {**ONE_WARP, "maxnreg": 168}
"""Three warps to a scheduler. Loading rows would claim more than the loop along them needs."""
SMALLEST_CROWD = 4096
"""Fewer pairs than this, one to a lane, leave most of a large GPU idle."""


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


def is_crowd(x: Tensor, y: Tensor, metric: Metric, grid: Grid) -> bool:
    p, q = batch_of(x, y, *grid)
    suits = metric == Metric.SQEUCLIDEAN and x.dtype == torch.float32 and not grid.subsequence
    fits = SMALLEST_CROWD * 8 * max(x.shape[2], y.shape[2]) <= plan.RUN_BYTES
    return suits and fits and x.shape[3] <= crowds.FEATURES.value and p * q >= SMALLEST_CROWD


def crowd_values(x: Tensor, y: Tensor, grid: Grid) -> Tensor:
    (p, q), (n, features), m = batch_of(x, y, *grid), x.shape[2:], y.shape[2]
    soft, columns = bool(grid.gamma > 0), m + crowds.COLUMNS.value
    run = LANES * min(ceil_div(p * q, LANES), ceil_div(plan.RUN_BYTES, 8 * columns * LANES))
    rows = x.new_empty(run * columns, dtype=torch.float64 if soft else x.dtype)
    values = x.new_empty((p, q), dtype=torch.float64)
    # A warp reads one time step of 32 pairs at once: put those side by side.
    x, y = (each.permute(2, 3, 0, 1).contiguous().permute(2, 3, 0, 1) for each in (x, y))
    series, space = Series(operand(x), operand(y)), Space(*sealed(features, Metric.SQEUCLIDEAN))
    layout, penalty = layout_of(grid, x.device), option(grid.penalty, x.dtype, x.device)
    for first in range(0, p * q, run):
        pairs = min(run, p * q - first)
        sizes = Sizes(*sealed(n, m, pairs, *[0] * 7))  # no strips and no windows
        job = Job._make((sizes, *sealed(first, q), *layout, False))
        crowds.crowd_values[(ceil_div(pairs, LANES),)](
            job, space, series, penalty, scale_for(grid.gamma), rows, values, soft, **CROWD_WARP
        )
    return values
