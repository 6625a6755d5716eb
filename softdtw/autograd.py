"""Every derivative rule of the sweeps.

`x` and `y` are two series, or a cost table and None. With the penalty they are the *variables*,
and the value's derivatives in them are its *slopes*. When a gradient will be wanted, one sweep
finds the value and the slopes together, so no table outlives the call and the backward pass is a
product. The slopes are outputs too, and their own derivative is the Hessian product.
"""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.autograd import forward_ad

from softdtw import operators
from softdtw.kernels import Grid

Optionals = Sequence[Tensor | None]


def sweep(x: Tensor, y: Tensor | None, metric: int, grid: Grid, slopes: bool) -> Sequence[Tensor]:
    """`(value,)`, followed by the slopes if they are asked for or autograd will need them."""
    if not slopes and torch.is_grad_enabled():
        slopes = any(each is not None and each.requires_grad for each in (x, y, grid.penalty))
    # Dynamo refuses a function with a forward-mode rule, and would feed zeros to the Hessian.
    # Behind an operator it is traced by autograd itself.
    apply = torch.ops.softdtw.sweep if torch.compiler.is_compiling() else _Sweep.apply
    return apply(x, y, metric, slopes, *grid)


class _Batched(torch.autograd.Function):
    """A function whose tensors broadcast, so that `vmap` only adds a batch dimension."""

    @classmethod
    def vmap(cls, _: Any, in_dims: Sequence[int | None], *arguments: Any) -> Any:  # type: ignore[override]
        def batch_first(each: Tensor, dim: int | None) -> Tensor:
            return each[None] if dim is None else each.movedim(dim, 0)

        moved = [
            batch_first(each, dim) if isinstance(each, Tensor) else each
            for each, dim in zip(arguments, in_dims, strict=True)
        ]
        return cls.apply(*moved), 0


def save(ctx: Any, *inputs_and_outputs: Any) -> None:
    """Keep tensors and constants alike for both modes of differentiation."""
    ctx.constants = [None if isinstance(each, Tensor) else each for each in inputs_and_outputs]
    tensors = [each if isinstance(each, Tensor) else None for each in inputs_and_outputs]
    ctx.save_for_backward(*tensors)
    ctx.save_for_forward(*tensors)


def _saved(ctx: Any) -> list[Any]:
    pairs = zip(ctx.saved_tensors, ctx.constants, strict=True)
    return [constant if tensor is None else tensor for tensor, constant in pairs]


def forward_rule(rule: Callable[..., Any]) -> Callable[..., Any]:
    """A `jvp` method from `rule(saved, *tangents)`, which forward mode can differentiate again.

    Torch turns forward mode off inside a `jvp`, and `jacfwd(jacfwd(f))` would be silently 0.
    """

    def jvp(ctx: Any, *tangents: Tensor | None) -> Any:
        with forward_ad._set_fwd_grad_enabled(True):
            point = [
                forward_ad.unpack_dual(each).primal if isinstance(each, Tensor) else each
                for each in _saved(ctx)
            ]
            return rule(point, *tangents)

    return jvp


class _Sweep(_Batched):
    """`(x, y, metric, slopes, *grid)` to `(value, *slopes)`."""

    @staticmethod
    def forward(*arguments: Any) -> tuple[Tensor, ...]:
        x, y, metric, slopes, *grid = arguments
        if y is None:
            return (
                operators.cost_gradient(x, *grid) if slopes else (operators.cost_value(x, *grid),)
            )
        if slopes:
            return operators.series_gradient(x, y, metric, *grid)
        return (operators.series_value(x, y, metric, *grid),)

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, ...]) -> None:
        save(ctx, *inputs, *output[1:])
        ctx.set_materialize_grads(False)

    @staticmethod
    def _restore(saved: list[Any]) -> tuple[Tensor, Tensor | None, int, Grid, Sequence[Tensor]]:
        x, y, metric, _, *rest = saved
        grid, slopes = Grid(*rest[: operators.GRID_SIZE]), rest[operators.GRID_SIZE :]
        # Forward mode and vmap give no sign beforehand that the slopes will be needed.
        return x, y, metric, grid, slopes or _Sweep.apply(x, y, metric, True, *grid)[1:]

    @staticmethod
    def backward(ctx: Any, weight: Tensor | None, *slope_weights: Tensor | None) -> Any:  # type: ignore[override]
        x, y, metric, grid, slopes = _Sweep._restore(_saved(ctx))
        places = (0, _PENALTY) if y is None else (0, 1, _PENALTY)
        grads: list[Tensor | None] = [None] * len(ctx.needs_input_grad)
        if any(each is not None for each in slope_weights):
            products = _hessian_product(x, y, metric, grid, slope_weights)
            for place, product in zip(places, products, strict=True):
                grads[place] = product if ctx.needs_input_grad[place] else None
        if weight is not None:
            weight = weight.to(x.dtype)
            for place, slope in zip(places, slopes, strict=True):
                if ctx.needs_input_grad[place]:
                    grad = slope * (weight if place == _PENALTY else weight[..., None, None])
                    grads[place] = grad if grads[place] is None else grads[place] + grad
        return tuple(grads)

    @staticmethod
    @forward_rule
    def jvp(saved: list[Any], *given: Tensor | None) -> Any:
        x, y, metric, grid, slopes = _Sweep._restore(saved)
        *tangents, penalty_tangent = (*given[: len(slopes) - 1], given[_PENALTY])
        change = sum(
            (slope * tangent).sum((-2, -1), dtype=torch.float64)
            for slope, tangent in zip(slopes, tangents, strict=False)
            if tangent is not None
        )
        if penalty_tangent is not None:
            change = change + (slopes[-1] * penalty_tangent).double()
        if not saved[_SLOPES]:
            return (change,)
        return change, *_hessian_product(x, y, metric, grid, (*tangents, penalty_tangent))


_SLOPES, _PENALTY = 3, 4 + Grid._fields.index("penalty")  # places among the arguments


def _hessian_product(
    x: Tensor, y: Tensor | None, metric: int, grid: Grid, tangents: Optionals
) -> Sequence[Tensor]:
    """How the slopes move along one tangent for each variable; None stands for zero."""
    variables = [x, x.new_empty((1,) * (x.ndim - 2))]
    if y is not None:
        variables.insert(1, y)
    filled = [
        torch.zeros_like(variable) if tangent is None else tangent
        for variable, tangent in zip(variables, tangents, strict=True)
    ]
    x, y, penalty = (
        None if each is None else _NoThirdDerivative.apply(each) for each in (x, y, grid.penalty)
    )
    return _HessianProduct.apply(x, y, metric, *grid._replace(penalty=penalty), *filled)


class _HessianProduct(_Batched):
    """`(x, y, metric, *grid, *tangents)`: linear and symmetric in the tangents."""

    @staticmethod
    def forward(*arguments: Any) -> tuple[Tensor, ...]:
        x, y, metric, *rest = arguments
        grid, tangents = rest[: operators.GRID_SIZE], rest[operators.GRID_SIZE :]
        if y is None:
            return operators.cost_hessian_product(x, *tangents, *grid)
        return operators.series_hessian_product(x, y, *tangents, metric, *grid)

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, ...]) -> None:
        save(ctx, *inputs[: -len(output)])

    @staticmethod
    def backward(ctx: Any, *weights: Tensor) -> Any:
        point = _saved(ctx)
        return *[None] * len(point), *_HessianProduct.apply(*point, *weights)

    @staticmethod
    @forward_rule
    def jvp(point: list[Any], *tangents: Tensor) -> Any:
        return _HessianProduct.apply(*point, *tangents[len(point) :])


class _NoThirdDerivative(_Batched):
    """The identity. It raises only if a derivative really has to pass through it."""

    @staticmethod
    def forward(variable: Tensor) -> Tensor:
        return variable.view_as(variable)

    @staticmethod
    def setup_context(ctx: Any, inputs: Any, output: Any) -> None:
        pass

    @staticmethod
    def backward(ctx: Any, *_: Any) -> Any:
        raise NotImplementedError(
            "softdtw has two derivatives of the value and one of the alignment; this needs more"
        )

    jvp = backward


operators.library.define(
    f"sweep(Tensor x, Tensor? y, int metric, bool slopes, {operators.GRID_SCHEMA}) -> Tensor[]"
)
for _key in "CompositeImplicitAutograd", "FuncTorchDynamicLayerFrontMode":
    operators.library.impl("sweep", _Sweep.apply, _key)
