"""What the package's autograd functions share."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.autograd import Function, forward_ad

from softdtw.core.torch_private import apply_quickly, forward_mode_enabled


def save(ctx: Any, *tensors: Tensor | None) -> None:
    """Keep tensors for both modes of differentiation."""
    ctx.save_for_backward(*tensors)
    if not torch.compiler.is_compiling():
        ctx.save_for_forward(*tensors)


def forward_rule(rule: Callable[..., Any]) -> Callable[..., Any]:
    """A `jvp` method from `rule(ctx, saved, *tangents)`, which forward mode can follow in turn."""

    def jvp(ctx: Any, *tangents: Tensor | None) -> Any:
        with forward_mode_enabled():
            saved = [
                None if each is None else forward_ad.unpack_dual(each).primal
                for each in ctx.saved_tensors
            ]
            return rule(ctx, saved, *tangents)

    return jvp


def compilable(function: type[Function]) -> Callable[..., Any]:
    """`function.apply`, also under `torch.compile`, which refuses a function that has a `jvp`."""
    twin: Any = type(function.__name__, (function,), {"jvp": staticmethod(Function.jvp)})

    def apply(*arguments: Any) -> Any:
        if torch.compiler.is_compiling():
            return twin.apply(*arguments)
        return apply_quickly(function, *arguments)

    return apply


def without_derivative(message: str, tensor: Tensor, *causes: Tensor) -> Tensor:
    """`tensor`. A derivative of it, in itself or in its `causes`, raises an error with `message`.

    Detaching would give 0 instead, and raising at once would refuse derivatives that never come.
    """
    return apply_quickly(_NoDerivative, message, tensor, *causes)


class _NoDerivative(Function):
    generate_vmap_rule = True

    @staticmethod
    def forward(message: str, tensor: Tensor, *_: Tensor) -> Tensor:
        return tensor.view_as(tensor)

    @staticmethod
    def setup_context(ctx: Any, inputs: Any, output: Any) -> None:
        ctx.message = inputs[0]

    @staticmethod
    def backward(ctx: Any, *_: Any) -> Any:
        raise NotImplementedError(ctx.message)

    jvp = backward
