"""Every private interface of torch that the package uses, with the reason for each.

`tests/core/test_torch_private.py` says which of them has changed, if one does.
"""

from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any

import torch
from torch import Tensor
from torch.autograd import Function, forward_ad

FUNCTORCH_KEY = "FuncTorchDynamicLayerFrontMode"
"""An operator that is implemented under this key runs before `torch.func` unwraps its tensors,
which is the only way for it to call an autograd function there."""

_PLAIN = Tensor, torch.nn.Parameter
_transforms_active = torch._C._are_functorch_transforms_active
_dispatch_modes = torch._C._len_torch_dispatch_stack


def is_transformed() -> bool:
    """Whether `torch.func` or forward-mode AD is at work. Neither shows in `requires_grad`."""
    return _transforms_active() or forward_ad._current_level >= 0


def is_traced(tensor: Tensor) -> bool:
    """Whether something has to see each operator that is called on `tensor`.

    If not, a sweep is called directly: the dispatcher takes longer than a small sweep does.
    """
    return (
        torch.compiler.is_compiling()
        or type(tensor) not in _PLAIN
        or tensor.is_meta
        or _dispatch_modes() > 0
        or _transforms_active()
    )


def apply_quickly(function: type[Function], *arguments: Any) -> Any:
    """`function.apply`, for a function that has `setup_context` and no default arguments.

    Torch inspects such a function's signature on every call, which takes longer than a small sweep.
    """
    if _transforms_active():
        return function.apply(*arguments)
    arguments = torch._functorch.utils.unwrap_dead_wrappers(arguments)
    return bare_apply(function)(*arguments)


def bare_apply(function: type[Function]) -> Callable[..., Any]:
    """`function.apply` without its steps in Python, for calls outside `torch.func`."""
    return super(Function, function).apply  # type: ignore[misc]


def forward_mode_enabled() -> AbstractContextManager[Any]:
    """Torch turns forward mode off inside a `jvp`, so `jacfwd(jacfwd(f))` would be silently 0."""
    return forward_ad._set_fwd_grad_enabled(True)


def assert_on_device(condition: Tensor, message: str) -> None:
    """The only way to check a CUDA tensor, with a message, that does not wait for the device."""
    torch._assert_async(condition, message)
