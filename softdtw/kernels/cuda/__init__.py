"""The sweeps on NVIDIA GPUs, in Triton. `softdtw.kernels.Sweeps` says what each returns.

docs/gpu.md is the map of this package.
"""

from torch import Tensor

from softdtw.kernels import Grid, Metric
from softdtw.kernels.cuda.launch import batch_of
from softdtw.kernels.cuda.sources import MatrixSweep, SeriesSweep, crowd_values, is_crowd


def series_value(x: Tensor, y: Tensor, metric: Metric, grid: Grid) -> Tensor:
    if is_crowd(x, y, metric, grid):
        return crowd_values(x, y, grid)
    sweep = SeriesSweep(x, y, metric, grid, returns=False)
    sweep.run()
    return sweep.values


def series_gradient(x: Tensor, y: Tensor, metric: Metric, grid: Grid) -> tuple[Tensor, ...]:
    sweep = SeriesSweep(x, y, metric, grid, returns=True)
    return sweep.values, *sweep.gradients(), sweep.warps()


def series_hessian_product(
    x: Tensor,
    y: Tensor,
    x_tangent: Tensor,
    y_tangent: Tensor,
    penalty_tangent: Tensor,
    metric: Metric,
    grid: Grid,
) -> tuple[Tensor, ...]:
    tangents = x_tangent, y_tangent, penalty_tangent
    sweep = SeriesSweep(x, y, metric, grid, returns=True, tangents=tangents)
    return *sweep.gradients(), sweep.warps() if sweep.moving else sweep.warps() * 0


def series_path(x: Tensor, y: Tensor, metric: Metric, grid: Grid) -> Tensor:
    return SeriesSweep(x, y, metric, grid._replace(gamma=0.0), returns=True).path()


def cost_value(cost: Tensor, grid: Grid) -> Tensor:
    sweep = MatrixSweep(cost, grid, returns=False)
    sweep.run()
    return sweep.values


def cost_gradient(cost: Tensor, grid: Grid) -> tuple[Tensor, ...]:
    sweep = MatrixSweep(cost, grid, returns=True)
    return sweep.values, sweep.result(), sweep.warps()


def cost_hessian_product(
    cost: Tensor, cost_tangent: Tensor, penalty_tangent: Tensor, grid: Grid
) -> tuple[Tensor, ...]:
    if grid.gamma == 0:
        batch = batch_of(cost, cost_tangent, penalty_tangent, *grid)
        return cost.new_zeros((*batch, *cost.shape[2:])), cost.new_zeros(batch)
    sweep = MatrixSweep(cost, grid, returns=True, tangents=(cost_tangent, penalty_tangent))
    return sweep.result(), sweep.warps()
