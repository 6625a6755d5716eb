"""A γ that is a tensor.

Soft-DTW is γ times soft-DTW at γ = 1 of the costs and penalties over γ. That moves γ into the
inputs, where autograd sees it. Its gradient is then a difference of large numbers, hence float64.
"""

from typing import Any

import torch
from torch import Tensor

from softdtw.core.autograd import sweep
from softdtw.core.custom_functions import compilable
from softdtw.core.operators import batch_shape
from softdtw.core.options import forbidding
from softdtw.kernels import CostKind, Grid, Variables

_ROUNDING = 2.0**-47
_SQUARED = CostKind.SQEUCLIDEAN.value


def degree(y: Tensor | None, grid: Grid) -> int:
    """Costs grow as this power of the inputs."""
    return 2 if y is not None and grid.rule.cost == _SQUARED else 1


def times(values: Tensor, factor: Tensor) -> Tensor:
    """The product in float64. Padding and forbidden cells stay out of the factor's gradient."""
    values = values.double()
    finite = values.isfinite()
    return (values.where(finite, 0) * factor).where(finite, values.detach())


def scaled(
    x: Tensor, y: Tensor | None, grid: Grid, gamma: Tensor
) -> tuple[Tensor, Tensor | None, Grid]:
    """The problem in units of γ."""
    factor, rule, penalties = (
        (gamma ** (-1 / degree(y, grid)))[..., None, None],
        grid.rule,
        grid.penalties,
    )
    forbidden = forbidding(rule)
    finite = [0.0 if never else each for each, never in zip(rule.penalties, forbidden, strict=True)]
    if any(isinstance(each, Tensor) or each for each in finite):
        shared = torch.stack([torch.zeros_like(gamma) + each for each in finite], -1)
        penalties = shared if penalties is None else shared + penalties
    grid = grid._replace(
        rule=rule._replace(penalties=forbidden),
        penalties=None if penalties is None else penalties / gamma[..., None],
    )
    return times(x, factor), None if y is None else times(y, factor), grid


def value(x: Tensor, y: Tensor | None, grid: Grid, gamma: Tensor, debiased: bool) -> Tensor:
    """`[...]` in float64. Its gradient in γ, which is minus an entropy, is never just rounding."""
    if not (gamma.requires_grad and torch.is_grad_enabled()):
        return times(sweep(*scaled(x, y, grid, gamma), debiased=debiased)[0], gamma)
    gamma, probe = _drop_rounding(gamma.expand(batch_shape(x, y, gamma, *grid[1:])))
    x, y, grid = scaled(x, y, grid, gamma)
    found, *gradients = sweep(x, y, grid, Variables(True, y is not None, False, False), debiased)
    size = found.detach().abs() + x.shape[-2]
    for gradient, each in zip(gradients, (x,) if y is None else (x, y), strict=False):
        size = size + (gradient * each).detach().abs().nansum((-2, -1))
    return times(found, gamma) + probe * (_ROUNDING * size.nan_to_num(0, 0))


class _DropRounding(torch.autograd.Function):
    """γ and a probe of 0. A gradient in γ that is smaller than the probe's counts as 0."""

    generate_vmap_rule = True

    @staticmethod
    def forward(gamma: Tensor) -> tuple[Tensor, Tensor]:
        return gamma.clone(), torch.zeros_like(gamma)

    @staticmethod
    def setup_context(ctx: Any, inputs: Any, output: Any) -> None:
        pass

    @staticmethod
    def backward(ctx: Any, gradient: Tensor, rounding: Tensor) -> Tensor:  # type: ignore[override]
        return gradient - gradient.detach().where(gradient.abs() < rounding.abs(), 0)

    @staticmethod
    def jvp(ctx: Any, tangent: Tensor) -> tuple[Tensor, Tensor]:  # type: ignore[override]
        return tangent, torch.zeros_like(tangent)


_drop_rounding = compilable(_DropRounding)
