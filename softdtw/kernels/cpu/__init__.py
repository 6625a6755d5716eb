"""The sweeps on the CPU, in Numba. `softdtw.kernels.Sweeps` says what each returns."""

import torch
from torch import Tensor

from softdtw.kernels import Derivatives, Grid, Variables
from softdtw.kernels.cpu.launch import END_VALUES, GRADIENTS, SPANS, VALUES, launch


def value(x: Tensor, y: Tensor | None, grid: Grid) -> Tensor:
    return torch.from_numpy(launch(x, y, grid, ())[VALUES])


def end_values(x: Tensor, y: Tensor | None, grid: Grid) -> Tensor:
    return torch.from_numpy(launch(x, y, grid, (END_VALUES,))[END_VALUES])


def gradient(
    x: Tensor, y: Tensor | None, grid: Grid, wanted: Variables[bool]
) -> tuple[Tensor, Derivatives]:
    found = launch(x, y, grid, GRADIENTS[wanted])
    return torch.from_numpy(found[VALUES]), _derivatives(found)


def hessian_product(
    x: Tensor, y: Tensor | None, grid: Grid, tangents: Derivatives, wanted: Variables[bool]
) -> Derivatives:
    return _derivatives(launch(x, y, grid, GRADIENTS[wanted], tangents))


def path(x: Tensor, y: Tensor | None, grid: Grid) -> Tensor:
    return torch.from_numpy(launch(x, y, grid, (SPANS,))[SPANS])


def _derivatives(found: list) -> Derivatives:
    return Variables._make([None if each is None else torch.from_numpy(each) for each in found[:4]])
