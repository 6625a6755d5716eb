"""Every derivative rule of the sweeps.

The *variables* are two series, or a table of costs and None, and any penalties that pairs have of
their own. When a gradient will be wanted, one sweep finds the value and the gradient together, so
no table outlives the call and the backward pass is a product. The gradients are outputs too, the
alignment among them, and their own derivative is the Hessian product.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.autograd import Function

from softdtw.core import debiasing, operators
from softdtw.core.custom_functions import forward_rule, save, without_derivative
from softdtw.core.operators import NO_DERIVATIVES, NOTHING_WANTED
from softdtw.core.torch_private import (
    FUNCTORCH_KEY,
    apply_quickly,
    bare_apply,
    is_traced,
    is_transformed,
)
from softdtw.kernels import Derivatives, Grid, Variables, mapped

_NO_THIRD = "softdtw has two derivatives of the value and one of the alignment; this needs more"
_FEWEST_STEPS_TO_SKIP = 128


class _Setting(NamedTuple):
    """What a sweep depends on, other than its variables."""

    grid: Grid
    wanted: Variables[bool]
    debiased: bool
    dtype: torch.dtype


def sweep(
    x: Tensor,
    y: Tensor | None,
    grid: Grid,
    wanted: Variables[bool] = NOTHING_WANTED,
    debiased: bool = False,
    dtype: torch.dtype = torch.float64,
) -> Sequence[Any]:
    """The value in `dtype`, then the four gradients, of which those not `wanted` may be None.

    If `debiased`, they are those of the divergence between two series, which has no alignment.
    """
    penalties, followed = grid.penalties, NOTHING_WANTED
    if torch.is_grad_enabled():
        on_y, on_penalties = (
            y is not None and y.requires_grad,
            penalties is not None and penalties.requires_grad,
        )
        followed = Variables(x.requires_grad, on_y, on_penalties, False)
    compiling = torch.compiler.is_compiling()
    if wanted is NOTHING_WANTED and not (compiling or is_transformed()):
        setting = _Setting(grid, followed, debiased, dtype)
        if True in followed:
            return _apply_value(x, y, penalties, setting), *NO_DERIVATIVES
        return _Sweep.forward(x, y, penalties, setting)
    wanted = Variables(*[a or b for a, b in zip(wanted, followed, strict=True)])
    if not compiling:
        return apply_quickly(_Sweep, x, y, penalties, _Setting(grid, wanted, debiased, dtype))
    # Dynamo refuses a function with a forward-mode rule, and would feed zeros to the Hessian.
    # Behind an operator, it is traced by autograd itself.
    flat = operators.flat_grid(grid)
    value, *found = torch.ops.softdtw.sweep(x, y, *flat, list(wanted), debiased, dtype)
    return value, *operators.placed(found, wanted)


def gradient_is_alignment(y: Tensor | None, grid: Grid) -> bool:
    """It is for a table of costs whose steps have no weights."""
    return y is None and grid.rule.weights == (1, 1, 1)


def _traced_sweep(x: Tensor, y: Tensor | None, *arguments: Any) -> list[Tensor]:
    *flat, wanted, debiased, dtype = arguments
    grid = operators.grid_from(*flat)
    found = _Sweep.apply(x, y, grid.penalties, _Setting(grid, Variables(*wanted), debiased, dtype))
    return [each for each in found if each is not None]


operators.library.define(
    f"sweep(Tensor x, Tensor? y, {operators.GRID_SCHEMA}, bool[] wanted, bool debiased, "
    "ScalarType dtype) -> Tensor[]"
)
for _key in "CompositeImplicitAutograd", FUNCTORCH_KEY:
    operators.library.impl("sweep", _traced_sweep, _key)


class _Broadcasting(Function):
    """A function whose tensors broadcast, so that `vmap` only adds a batch dimension."""

    @classmethod
    def vmap(cls, _: Any, in_dims: Any, *arguments: Any) -> Any:  # type: ignore[override]
        def batch_first(each: Any, dims: Any) -> Any:
            if isinstance(each, Tensor):
                return each[None] if dims is None else each.movedim(dims, 0)
            if isinstance(each, tuple):
                return getattr(each, "_make", tuple)(map(batch_first, each, dims))
            return each

        return cls.apply(*batch_first(arguments, in_dims)), 0


class _Sweep(_Broadcasting):
    """`(x, y, penalties, setting)` to the value and the four gradients."""

    @staticmethod
    def forward(x: Tensor, y: Tensor | None, penalties: Tensor | None, setting: _Setting) -> Any:
        grid, wanted, debiased, dtype = setting
        grid = grid if penalties is None else grid._replace(penalties=penalties)
        if debiased and y is not None:
            if True not in wanted:
                return debiasing.value(x, y, grid, dtype), *NO_DERIVATIVES
            value, gradients = debiasing.gradient(x, y, grid, wanted, dtype)
            return value, *gradients
        if True in wanted:
            value, gradients = operators.gradient(x, y, grid, wanted)
        else:
            value, gradients = operators.value(x, y, grid), NO_DERIVATIVES
        return value.float() if dtype is torch.float32 else value, *gradients

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: tuple[Any, ...]) -> None:
        ctx.setting = inputs[3]
        if True in ctx.needs_input_grad:
            alignment = output[1 if gradient_is_alignment(inputs[1], ctx.setting.grid) else 4]
            ctx.setting = _with_reach(ctx.setting, alignment)
        save(ctx, *inputs[:3], *output[1:4])
        ctx.set_materialize_grads(False)

    @staticmethod
    def _gradients(
        saved: Sequence[Any], setting: _Setting, needed: Sequence[bool]
    ) -> Sequence[Any]:
        if all(map(bool.__le__, needed[:3], setting.wanted)):
            return saved[3:]
        # Forward mode and vmap give no sign beforehand that a gradient will be needed.
        wanted = Variables(needed[0], needed[1], needed[2], False)
        return _Sweep.apply(*saved[:3], setting._replace(wanted=wanted))[1:4]

    @staticmethod
    def backward(ctx: Any, weight: Tensor | None, *gradient_weights: Tensor | None) -> Any:  # type: ignore[override]
        saved, needed = ctx.saved_tensors, ctx.needs_input_grad
        grads: list[Any] = [None] * 4
        if weight is not None:
            gradients = _Sweep._gradients(saved, ctx.setting, needed)
            grads = list(_weighted(gradients, weight, saved[0].dtype, needed))
        if any(each is not None for each in gradient_weights):
            setting = ctx.setting._replace(wanted=Variables(*needed))
            for k, product in enumerate(_hessian_product(saved[:3], setting, gradient_weights)):
                if needed[k]:
                    grads[k] = product if grads[k] is None else grads[k] + product
        return tuple(grads)

    @staticmethod
    @forward_rule
    def jvp(ctx: Any, saved: list[Any], *tangents: Any) -> Any:
        setting, given, change = ctx.setting, [each is not None for each in tangents], 0
        for k, gradient in enumerate(_Sweep._gradients(saved, setting, given)):
            if given[k]:
                term = (gradient * tangents[k]).to(setting.dtype)
                change = change + term.sum((-2, -1) if k < 2 else -1)
        if True not in setting.wanted:
            return change, *NO_DERIVATIVES
        return change, *_hessian_product(saved[:3], setting, tangents)


class _Value(Function):
    """`_Sweep` with the value as its only output, for reverse mode.

    This is what training calls, and on a small batch autograd's bookkeeping is most of its time.
    """

    @staticmethod
    def forward(
        ctx: Any, x: Tensor, y: Tensor | None, penalties: Tensor | None, setting: _Setting
    ) -> Tensor:
        value, on_x, on_y, on_penalties, _ = _Sweep.forward(x, y, penalties, setting)
        ctx.setting = setting
        ctx.save_for_backward(x, y, penalties, on_x, on_y, on_penalties)
        return value

    @staticmethod
    def backward(ctx: Any, weight: Tensor) -> Any:  # type: ignore[override]
        saved = ctx.saved_tensors
        # If a second derivative may follow, the gradients have to be outputs of a function.
        gradients = (
            _Sweep.apply(*saved[:3], ctx.setting)[1:4] if torch.is_grad_enabled() else saved[3:]
        )
        return _weighted(gradients, weight, saved[0].dtype, ctx.needs_input_grad)


_apply_value = bare_apply(_Value)


def _with_reach(setting: _Setting, alignment: Tensor | None) -> _Setting:
    """Let a Hessian product on the CPU skip the cells that the alignment does not reach."""
    rule = setting.grid.rule
    if alignment is None or is_traced(alignment) or not alignment.is_cpu:
        return setting
    if rule.open_start or rule.open_end or min(alignment.shape[-2:]) < _FEWEST_STEPS_TO_SKIP:
        return setting
    from softdtw.kernels.cpu.reach import reach_of

    return setting._replace(grid=setting.grid._replace(reach=reach_of(alignment)))


def _weighted(
    gradients: Sequence[Any], weight: Tensor, dtype: torch.dtype, needed: Sequence[bool]
) -> tuple[Any, ...]:
    """Each pair's three gradients times its weight, then None for the setting."""
    weight = weight if weight.dtype is dtype else weight.to(dtype)
    spread = weight.view(*weight.shape, 1, 1)
    return (
        gradients[0] * spread if needed[0] else None,
        gradients[1] * spread if needed[1] else None,
        gradients[2] * spread[..., 0] if needed[2] else None,
        None,
    )


def _hessian_product(variables: Sequence[Any], setting: _Setting, tangents: Sequence[Any]) -> Any:
    guarded = mapped(lambda each: without_derivative(_NO_THIRD, each), tuple(variables))
    return apply_quickly(_HessianProduct, *guarded, setting, *tangents)


class _HessianProduct(_Broadcasting):
    """`(x, y, penalties, setting, *tangents)`: linear and symmetric in the four tangents."""

    @staticmethod
    def forward(*arguments: Any) -> Any:
        x, y, penalties, setting, along_x, along_y, along_penalties, along_bias = arguments

        def product(*tangents: Tensor | None) -> Derivatives:
            source: Any = debiasing if setting.debiased else operators
            grid = setting.grid._replace(penalties=penalties)
            return source.hessian_product(x, y, grid, Variables(*tangents), setting.wanted)

        if along_x is None and along_y is None and along_bias is not None:
            return tuple(product(None, None, along_penalties, along_bias))
        along_x = torch.zeros_like(x) if along_x is None else along_x
        along_y = torch.zeros_like(y) if along_y is None and y is not None else along_y
        found = product(along_x, along_y, along_penalties, None)
        if along_bias is None:
            return tuple(found)
        others = product(None, None, None, along_bias)
        return tuple(
            None if a is None or b is None else a + b for a, b in zip(found, others, strict=True)
        )

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Any) -> None:
        ctx.setting = inputs[3]
        save(ctx, *inputs[:3])
        ctx.set_materialize_grads(False)

    @staticmethod
    def backward(ctx: Any, *weights: Tensor | None) -> Any:
        setting = ctx.setting._replace(wanted=Variables(*ctx.needs_input_grad[4:]))
        if True not in setting.wanted:
            return (None,) * 8
        return *[None] * 4, *_HessianProduct.apply(*ctx.saved_tensors, setting, *weights)

    @staticmethod
    @forward_rule
    def jvp(ctx: Any, variables: Sequence[Any], *tangents: Tensor | None) -> Any:
        return _HessianProduct.apply(*variables, ctx.setting, *tangents[4:])
