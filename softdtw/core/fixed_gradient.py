"""The derivative of a minimum, by the envelope theorem: the minimiser is held fixed."""

from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import torch
from torch import Tensor
from torch.autograd.forward_ad import unpack_dual

from softdtw.core.arrays import can_read
from softdtw.core.custom_functions import save, without_derivative
from softdtw.core.torch_private import apply_quickly, is_transformed

_NO_SECOND = (
    "Gromov-DTW and the transport distances have no second derivative: their gradient holds the "
    "optimal alignment or plan fixed"
)


def is_followed(*variables: Tensor) -> bool:
    """Whether autograd, in either mode, may ask for a derivative in any of the variables."""
    return any(
        (each.requires_grad and torch.is_grad_enabled()) or unpack_dual(each).tangent is not None
        for each in variables
    )


def searching(like: Tensor) -> AbstractContextManager[Any]:
    """For a search that autograd does not follow. Clone what it finds before autograd sees that.

    On a CPU, inference mode takes a tenth off the time of small operations.
    """
    return torch.inference_mode() if can_read(like) else nullcontext()


def with_gradients(
    value: Tensor, variables: Sequence[Tensor], gradients: Sequence[Tensor]
) -> Tensor:
    """`value`, with the given first derivatives and an error in place of the second.

    Each gradient has the shape of its variable, which begins with the shape of `value`.
    """
    return apply_quickly(_FixedGradient, value, *variables, *gradients)


def _gradients(ctx: Any) -> list[Tensor]:
    saved = ctx.saved_tensors
    variables, gradients = saved[: len(saved) // 2], saved[len(saved) // 2 :]
    if not (torch.is_grad_enabled() or is_transformed()):
        return gradients
    return [without_derivative(_NO_SECOND, gradient, *variables) for gradient in gradients]


class _FixedGradient(torch.autograd.Function):
    generate_vmap_rule = True

    @staticmethod
    def forward(value: Tensor, *_: Tensor) -> Tensor:
        return value.clone()

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Tensor, ...], output: Tensor) -> None:
        save(ctx, *inputs[1:])

    @staticmethod
    def backward(ctx: Any, weight: Tensor) -> Any:  # type: ignore[override]
        grads = [
            gradient * weight.to(gradient.dtype)[(..., *[None] * (gradient.ndim - weight.ndim))]
            for gradient in _gradients(ctx)
        ]
        return None, *grads, *[None] * len(grads)

    @staticmethod
    def jvp(ctx: Any, *tangents: Tensor) -> Any:
        return sum(
            (gradient * tangent)[..., None]
            .flatten(tangents[0].ndim)
            .sum(-1, dtype=tangents[0].dtype)
            for gradient, tangent in zip(_gradients(ctx), tangents[1:], strict=False)
        )
