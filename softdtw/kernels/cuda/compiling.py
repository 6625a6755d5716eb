"""Compiles a kernel for its annotated types. This is all of Triton's that is not public interface.

A call of the form `kernel[grid](...)` inspects every argument, which takes longer than a small
sweep does. It also compiles anew when an integer is 1 or a multiple of 16, or a pointer is aligned
differently. `ASTSource` takes the types as they are written, and the result is launched directly.
"""

import inspect
from functools import cache
from typing import Annotated, Any, get_args, get_origin

import torch
import triton
from triton.compiler import ASTSource

from softdtw.kernels.cuda.arguments import Variant

_OPTIONS = {
    "num_warps": 1,
    "num_stages": 1,
    "enable_fp_fusion": True,
    "debug": True,  # keeps `tl.device_assert`
    "sanitize_overflow": False,  # `debug` would assert on every integer sum
}


def _type_of(annotation: Any, float_type: str) -> Any:
    if get_origin(annotation) is Annotated:
        return get_args(annotation)[1].format(float=float_type)
    if get_origin(annotation) is tuple:
        return tuple(_type_of(each, float_type) for each in get_args(annotation))
    fields = inspect.get_annotations(annotation).values()
    return annotation(*(_type_of(each, float_type) for each in fields))


@cache
def compiled(
    kernel: Any, variant: Variant, dtype: torch.dtype, device: torch.device, registers: int | None
) -> Any:
    """The kernel on `device`, which is current, with at most so many `registers` a thread."""
    float_type = "fp32" if dtype == torch.float32 else "fp64"
    parameters = inspect.signature(kernel.fn).parameters
    types = {name: _type_of(each.annotation, float_type) for name, each in parameters.items()}
    constants = {(len(types) - 1, k): choice for k, choice in enumerate(variant)}
    source = ASTSource(kernel, types, constants)
    return triton.compile(source, options={**_OPTIONS, "maxnreg": registers})


def current_stream(device: torch.device) -> int:
    """The handle of torch's current stream, without the cost of a `torch.cuda.Stream`."""
    return triton.runtime.driver.active.get_current_stream(device.index)
