"""The sweeps on the CPU, in Numba. `softdtw.kernels.Sweeps` says what each returns."""

import torch
from torch import Tensor

from softdtw.kernels import Grid, Metric
from softdtw.kernels.cpu.launch import launch
from softdtw.kernels.cpu.sweep import GRADIENT, PATH, VALUE, Job


def _slopes(job: Job) -> tuple[Tensor, ...]:
    return *map(torch.from_numpy, job.results), torch.from_numpy(job.warps)


def series_value(x: Tensor, y: Tensor, metric: Metric, grid: Grid) -> Tensor:
    return torch.from_numpy(launch(VALUE, (x, y), metric, grid).values)


def series_gradient(x: Tensor, y: Tensor, metric: Metric, grid: Grid) -> tuple[Tensor, ...]:
    job = launch(GRADIENT, (x, y), metric, grid)
    return torch.from_numpy(job.values), *_slopes(job)


def series_hessian_product(
    x: Tensor,
    y: Tensor,
    x_tangent: Tensor,
    y_tangent: Tensor,
    penalty_tangent: Tensor,
    metric: Metric,
    grid: Grid,
) -> tuple[Tensor, ...]:
    return _slopes(launch(GRADIENT, (x, y), metric, grid, (x_tangent, y_tangent, penalty_tangent)))


def series_path(x: Tensor, y: Tensor, metric: Metric, grid: Grid) -> Tensor:
    return torch.from_numpy(launch(PATH, (x, y), metric, grid).spans)


def cost_value(cost: Tensor, grid: Grid) -> Tensor:
    return torch.from_numpy(launch(VALUE, (cost,), 0, grid).values)


def cost_gradient(cost: Tensor, grid: Grid) -> tuple[Tensor, ...]:
    job = launch(GRADIENT, (cost,), 0, grid)
    return torch.from_numpy(job.values), *_slopes(job)


def cost_hessian_product(
    cost: Tensor, cost_tangent: Tensor, penalty_tangent: Tensor, grid: Grid
) -> tuple[Tensor, ...]:
    return _slopes(launch(GRADIENT, (cost,), 0, grid, (cost_tangent, penalty_tangent)))
