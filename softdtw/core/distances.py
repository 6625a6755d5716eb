"""Tables of distances between two series' steps, made with few other tables of that size."""

from typing import Any

import torch
from torch import Tensor

from softdtw.core.custom_functions import compilable, forward_rule, save
from softdtw.kernels import CostKind

_FEW_FEATURES = 3


def distance_table(x: Tensor, y: Tensor, kind: int) -> Tensor:
    """`[..., n, m]` from `[..., n, features]` and `[..., m, features]`; differentiable."""
    rounding: Tensor | float = 0.0  # the level below which a square cannot be told from 0
    if kind == CostKind.L1 or x.shape[-1] <= _FEW_FEATURES:
        table = _sum_over_features(x, y.view_as(y), kind != CostKind.L1)  # Dynamo refuses x twice
    else:
        first, second = centred(x, y)
        own, other = first.square().sum(-1, keepdim=True), second.square().sum(-1, keepdim=True)
        left = torch.cat([-2 * first, own, torch.ones_like(own)], -1)
        right = torch.cat([second, torch.ones_like(other), other], -1)
        table, rounding = (left @ right.mT).to(x.dtype), 1e-14 * own.detach().to(x.dtype)
    if kind != CostKind.EUCLIDEAN:
        return table
    coincide = table <= rounding
    return table.masked_fill(coincide, 1).sqrt().masked_fill(coincide, 0)


def centred(x: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
    """Centred and in float64, a product is safe from offsets, TF32 and autocast alike."""
    centre = x[..., :1, :].detach().double()
    return x.double() - centre, y.double() - centre


def _differences(x: Tensor, y: Tensor, feature: int) -> Tensor:
    return x[..., :, None, feature] - y[..., None, :, feature]


def _gradients_of_squares(weights: Tensor, x: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
    def gradient(weights: Tensor, own: Tensor, other: Tensor) -> Tensor:
        sums = weights @ torch.nn.functional.pad(other, (0, 1), value=1)
        return (2 * (own * sums[..., -1:] - sums[..., :-1])).to(x.dtype)

    (first, second), weights = centred(x, y), weights.double()
    return gradient(weights, first, second), gradient(weights.mT, second, first)


def _gradients_of_sizes(weights: Tensor, x: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
    for feature in range(x.shape[-1]):
        terms = weights * _differences(x, y, feature).detach().sign_()
        if feature == 0:  # one allocation: small results between the tables fragment the heap
            on_x = terms.new_empty(*terms.shape[:-2], *x.shape[-2:])
            on_y = terms.new_empty(*terms.shape[:-2], *y.shape[-2:])
        on_x[..., feature], on_y[..., feature] = terms.sum(-1), -terms.sum(-2)
    return on_x, on_y


class _SumOverFeatures(torch.autograd.Function):
    """Of the differences' squares or sizes. Autograd would keep a table for each feature."""

    generate_vmap_rule = True

    @staticmethod
    def forward(x: Tensor, y: Tensor, squared: bool) -> Tensor:
        def raised(differences: Tensor) -> Tensor:
            return differences.mul_(differences) if squared else differences.abs_()

        table = raised(_differences(x, y, 0))
        term = torch.empty_like(table)
        for feature in range(1, x.shape[-1]):
            table += raised(term.copy_(x[..., :, None, feature]).sub_(y[..., None, :, feature]))
        # Compiled by torch 2.11, a result that was changed in place silently gets no gradient.
        return table.clone() if torch.compiler.is_compiling() else table

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Tensor, Tensor, bool], output: Tensor) -> None:
        save(ctx, *inputs[:2])
        ctx.squared = inputs[2]

    @staticmethod
    def backward(ctx: Any, weights: Tensor) -> Any:  # type: ignore[override]
        x, y = ctx.saved_tensors
        on_x, on_y = (_gradients_of_squares if ctx.squared else _gradients_of_sizes)(weights, x, y)
        return on_x.sum_to_size(x.shape), on_y.sum_to_size(y.shape), None

    @staticmethod
    @forward_rule
    def jvp(ctx: Any, saved: list[Tensor], along_x: Tensor, along_y: Tensor, _: None) -> Any:
        x, y = saved
        change: Any = 0
        for feature in range(x.shape[-1]):
            differences = _differences(x, y, feature)
            gradients = 2 * differences if ctx.squared else differences.sign()
            change = change + gradients * _differences(along_x, along_y, feature)
        return change


_sum_over_features = compilable(_SumOverFeatures)
