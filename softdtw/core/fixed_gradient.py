"""The derivative of a minimum, by the envelope theorem: the minimiser is held fixed."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.autograd.forward_ad import unpack_dual


def is_followed(*variables: Tensor) -> bool:
    """Whether autograd, in either mode, may ask for a derivative in any of the variables."""
    return any(
        (each.requires_grad and torch.is_grad_enabled()) or unpack_dual(each).tangent is not None
        for each in variables
    )


def with_slopes(value: Tensor, variables: Sequence[Tensor], slopes: Sequence[Tensor]) -> Tensor:
    """`value`, with the given first derivatives and an error in place of the second.

    Each slope has the shape of its variable, which begins with the shape of `value`.
    """
    return _Envelope.apply(value, *variables, *slopes)


def _slopes(ctx: Any) -> list[Tensor]:
    saved = ctx.saved_tensors
    variables, slopes = saved[: len(saved) // 2], saved[len(saved) // 2 :]
    return [_NoDerivative.apply(slope, *variables) for slope in slopes]


class _Envelope(torch.autograd.Function):
    generate_vmap_rule = True

    @staticmethod
    def forward(value: Tensor, *_: Tensor) -> Tensor:
        return value.clone()

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Tensor, ...], output: Tensor) -> None:
        ctx.save_for_backward(*inputs[1:])
        ctx.save_for_forward(*inputs[1:])

    @staticmethod
    def backward(ctx: Any, weight: Tensor) -> Any:  # type: ignore[override]
        grads = [
            slope * weight.to(slope.dtype)[(..., *[None] * (slope.ndim - weight.ndim))]
            for slope in _slopes(ctx)
        ]
        return None, *grads, *[None] * len(grads)

    @staticmethod
    def jvp(ctx: Any, *tangents: Tensor) -> Any:
        return sum(
            (slope * tangent)[..., None].flatten(tangents[0].ndim).sum(-1, dtype=tangents[0].dtype)
            for slope, tangent in zip(_slopes(ctx), tangents[1:], strict=False)
        )


class _NoDerivative(torch.autograd.Function):
    """A slope, tied to the variables. It raises only if a derivative has to pass through it."""

    generate_vmap_rule = True

    @staticmethod
    def forward(slope: Tensor, *_: Tensor) -> Tensor:
        return slope.view_as(slope)

    @staticmethod
    def setup_context(ctx: Any, inputs: Any, output: Any) -> None:
        pass

    @staticmethod
    def backward(ctx: Any, *_: Any) -> Any:
        raise NotImplementedError(
            "Gromov-DTW and the transport distances have no second derivative: their gradient "
            "holds the optimal alignment or plan fixed"
        )

    jvp = backward
