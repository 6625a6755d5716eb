"""Every derivative rule of the sweeps.

`x` and `y` are two series, or a cost table and None. With the penalty they are the *variables*,
and the value's derivatives in them are its *slopes*. When a gradient will be wanted, one sweep
finds the value and the slopes together, so no table outlives the call and the backward pass is a
product. The slopes are outputs too, and their own derivative is the Hessian product.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.autograd import Function, forward_ad
from torch.utils._pytree import tree_map

from softdtw.core import operators
from softdtw.kernels import Grid

Triple = Sequence[Any]  # something for each of x, y and the penalty, or None


class _Setting(NamedTuple):
    """What a sweep depends on, other than its variables."""

    metric: int
    grid: Grid
    slopes: bool
    dtype: torch.dtype

    def grid_with(self, penalty: Tensor | None) -> tuple[Any, ...]:
        return *self.grid[:2], penalty, *self.grid[3:]


def sweep(
    x: Tensor, y: Tensor | None, metric: int, grid: Grid, slopes: bool, dtype: torch.dtype
) -> Sequence[Tensor]:
    """The value in `dtype` and then, if `slopes` is true, its slopes in `x` and any `y`."""
    penalty = grid.penalty
    slopes = slopes or (
        torch.is_grad_enabled()
        and any(each is not None and each.requires_grad for each in (x, y, penalty))
    )
    if torch.compiler.is_compiling():
        # Dynamo refuses a function with a forward-mode rule, and would feed zeros to the Hessian.
        # Behind an operator, it is traced by autograd itself.
        return torch.ops.softdtw.sweep(x, y, metric, slopes, dtype, *grid)
    return _Sweep.apply(x, y, penalty, _Setting(metric, grid, slopes, dtype))


def _traced_sweep(*arguments: Any) -> list[Tensor]:
    x, y, metric, slopes, dtype, *rest = arguments
    grid = Grid(*rest)
    found = _Sweep.apply(x, y, grid.penalty, _Setting(metric, grid, slopes, dtype))
    return [each for each in found[:3] if each is not None]


operators.library.define(
    "sweep(Tensor x, Tensor? y, int metric, bool slopes, ScalarType dtype, "
    f"{operators.GRID_SCHEMA}) -> Tensor[]"
)
for _key in "CompositeImplicitAutograd", "FuncTorchDynamicLayerFrontMode":
    operators.library.impl("sweep", _traced_sweep, _key)


def forward_rule(rule: Callable[..., Any]) -> Callable[..., Any]:
    """A `jvp` method from `rule(ctx, saved, *tangents)`, which forward mode can follow in turn.

    Torch turns forward mode off inside a `jvp`, so `jacfwd(jacfwd(f))` would be silently 0.
    """

    def jvp(ctx: Any, *tangents: Tensor | None) -> Any:
        with forward_ad._set_fwd_grad_enabled(True):
            saved = [
                None if each is None else forward_ad.unpack_dual(each).primal
                for each in ctx.saved_tensors
            ]
            return rule(ctx, saved, *tangents)

    return jvp


class _Batched(Function):
    """A function whose tensors broadcast, so that `vmap` only adds a batch dimension."""

    @classmethod
    def apply(cls, *arguments: Any) -> Any:
        if torch._C._are_functorch_transforms_active():
            return super().apply(*arguments)
        # What torch does here, less a search for default arguments that outlasts a small sweep.
        arguments = torch._functorch.utils.unwrap_dead_wrappers(arguments)
        return super(Function, cls).apply(*arguments)  # type: ignore[misc]

    @classmethod
    def vmap(cls, _: Any, in_dims: Any, *arguments: Any) -> Any:  # type: ignore[override]
        def batch_first(each: Any, dim: int | None) -> Any:
            if not isinstance(each, Tensor):
                return each
            return each[None] if dim is None else each.movedim(dim, 0)

        return cls.apply(*tree_map(batch_first, arguments, tuple(in_dims))), 0


class _Sweep(_Batched):
    """`(x, y, penalty, setting)` to the value and the three slopes."""

    @staticmethod
    def forward(x: Tensor, y: Tensor | None, penalty: Tensor | None, setting: _Setting) -> Any:
        grid, slope_x, slope_y, warps = setting.grid_with(penalty), None, None, None
        if y is None and setting.slopes:
            value, slope_x, warps = operators.cost_gradient(x, *grid)
        elif y is None:
            value = operators.cost_value(x, *grid)
        elif setting.slopes:
            value, slope_x, slope_y, warps = operators.series_gradient(x, y, setting.metric, *grid)
        else:
            value = operators.series_value(x, y, setting.metric, *grid)
        value = value.float() if setting.dtype == torch.float32 else value
        return value, slope_x, slope_y, None if penalty is None else warps

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: tuple[Any, ...]) -> None:
        tensors, ctx.setting = inputs[:3] + output[1:], inputs[3]
        ctx.save_for_backward(*tensors)
        ctx.save_for_forward(*tensors)
        ctx.set_materialize_grads(False)

    @staticmethod
    def _slopes(saved: Sequence[Any], setting: _Setting) -> Triple:
        if setting.slopes:
            return saved[3:]
        # Forward mode and vmap give no sign beforehand that the slopes will be needed.
        return _Sweep.apply(*saved[:3], setting._replace(slopes=True))[1:]

    @staticmethod
    def backward(ctx: Any, weight: Tensor | None, *slope_weights: Tensor | None) -> Any:  # type: ignore[override]
        saved, needed = ctx.saved_tensors, ctx.needs_input_grad
        grads: list[Any] = [None] * 4
        if weight is not None:
            weight = weight if weight.dtype == saved[0].dtype else weight.float()
            spread = weight.view(*weight.shape, 1, 1)
            for k, slope in enumerate(_Sweep._slopes(saved, ctx.setting)):
                if needed[k]:
                    grads[k] = slope * (weight if k == 2 else spread)
        if any(each is not None for each in slope_weights):
            for k, product in enumerate(_hessian_product(saved[:3], ctx.setting, slope_weights)):
                if needed[k]:
                    grads[k] = product if grads[k] is None else grads[k] + product
        return tuple(grads)

    @staticmethod
    @forward_rule
    def jvp(ctx: Any, saved: list[Any], *tangents: Any) -> Any:
        setting, change = ctx.setting, 0
        for k, slope in enumerate(_Sweep._slopes(saved, setting)):
            if tangents[k] is not None:
                term = (slope * tangents[k]).to(setting.dtype)
                change = change + (term if k == 2 else term.sum((-2, -1)))
        if not setting.slopes:
            return change, None, None, None
        return change, *_hessian_product(saved[:3], setting, tangents[:3])


def _hessian_product(variables: Triple, setting: _Setting, tangents: Triple) -> Triple:
    """How the slopes move along the tangents, of which None stands for zero."""
    guarded = [None if each is None else _NoThirdDerivative.apply(each) for each in variables]
    filled = [
        torch.zeros_like(variable) if tangent is None and variable is not None else tangent
        for variable, tangent in zip(variables, tangents, strict=True)
    ]
    return _HessianProduct.apply(*guarded, setting, *filled)


class _HessianProduct(_Batched):
    """`(x, y, penalty, setting, *tangents)`: linear and symmetric in the three tangents."""

    @staticmethod
    def forward(*arguments: Any) -> Any:
        x, y, penalty, setting, along_x, along_y, along_penalty = arguments
        grid, moved_y = setting.grid_with(penalty), None
        if penalty is None:
            along_penalty = x.new_zeros((1,) * (x.ndim - 2))
        if y is None:
            moved_x, warps = operators.cost_hessian_product(x, along_x, along_penalty, *grid)
        else:
            moved_x, moved_y, warps = operators.series_hessian_product(
                x, y, along_x, along_y, along_penalty, setting.metric, *grid
            )
        return moved_x, moved_y, None if penalty is None else warps

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Any) -> None:
        ctx.setting = inputs[3]
        ctx.save_for_backward(*inputs[:3])
        ctx.save_for_forward(*inputs[:3])

    @staticmethod
    def backward(ctx: Any, *weights: Tensor) -> Any:
        return *[None] * 4, *_HessianProduct.apply(*ctx.saved_tensors, ctx.setting, *weights)

    @staticmethod
    @forward_rule
    def jvp(ctx: Any, variables: Triple, *tangents: Tensor) -> Any:
        return _HessianProduct.apply(*variables, ctx.setting, *tangents[4:])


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
