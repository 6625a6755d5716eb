"""The sweeps on NVIDIA GPUs, in Triton. `softdtw.kernels.Sweeps` says what each returns.

docs/gpu.md is the map of this package.
"""

from typing import Any

from torch import Tensor

from softdtw.kernels import Derivatives, Grid, Variables
from softdtw.kernels.cuda.arguments import Outputs
from softdtw.kernels.cuda.calls import Goal
from softdtw.kernels.cuda.launch import sweep

_VALUES, _END_VALUES, _SPANS = map(Outputs._fields.index, ("value", "end_values", "spans"))
_NO_GRADIENTS = Variables(False, False, False, False)
_NO_TANGENTS = (None,) * 4


def _inputs(x: Tensor, y: Tensor | None, grid: Grid, tangents: Any = _NO_TANGENTS) -> tuple:
    return x, y, grid.penalties, grid.x_lengths, grid.y_lengths, grid.radii, *tangents


def _derivatives(outputs: list[Any]) -> Derivatives:
    x, y, step_counts, alignment = outputs[:4]
    return Variables(x, y, None if step_counts is None else step_counts.sum(-2), alignment)


def value(x: Tensor, y: Tensor | None, grid: Grid) -> Tensor:
    return sweep(Goal.VALUE, _NO_GRADIENTS, grid.rule, _inputs(x, y, grid))[_VALUES]


def end_values(x: Tensor, y: Tensor | None, grid: Grid) -> Tensor:
    return sweep(Goal.END_VALUES, _NO_GRADIENTS, grid.rule, _inputs(x, y, grid))[_END_VALUES]


def gradient(
    x: Tensor, y: Tensor | None, grid: Grid, wanted: Variables[bool]
) -> tuple[Tensor, Derivatives]:
    outputs = sweep(Goal.GRADIENT, wanted, grid.rule, _inputs(x, y, grid))
    return outputs[_VALUES], _derivatives(outputs)


def hessian_product(
    x: Tensor, y: Tensor | None, grid: Grid, tangents: Derivatives, wanted: Variables[bool]
) -> Derivatives:
    inputs = _inputs(x, y, grid, tangents)
    return _derivatives(sweep(Goal.HESSIAN_PRODUCT, wanted, grid.rule, inputs))


def path(x: Tensor, y: Tensor | None, grid: Grid) -> Tensor:
    hard = grid.rule._replace(gamma=0.0)
    return sweep(Goal.PATH, _NO_GRADIENTS, hard, _inputs(x, y, grid))[_SPANS]
