"""From the arrays of NumPy, pandas and plain Python to tensors, without changing a number."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from softdtw.core.torch_private import is_traced

_EXACT_IN_FLOAT32 = 2**24


def can_read(tensor: Tensor) -> bool:
    """Whether Python can look at the values without waiting for a device or breaking a trace."""
    return tensor.is_cpu and not is_traced(tensor)


def as_array(given: Any) -> np.ndarray:
    """A NumPy array in which whatever is masked or missing is NaN."""
    if isinstance(given, np.ma.MaskedArray) and np.ma.is_masked(given):
        return np.ma.filled(given if given.dtype.kind == "f" else given.astype(float), np.nan)
    array = np.asarray(given)
    if array.dtype == object and hasattr(given, "isna"):  # the nullable types of pandas
        return np.where(given.isna(), np.nan, array)
    return array


def as_tensor(given: Any, name: str) -> Tensor:
    """A tensor as it is, or a copy of an array or of nested numbers."""
    if isinstance(given, Tensor):
        return given
    try:
        if torch.compiler.is_compiling():
            return torch.as_tensor(given)
        array = as_array(given)
        widest = array.dtype in (object, np.longdouble) and array.ndim
        # The copy also mends what torch rejects: reversed, read-only or byte-swapped arrays.
        dtype = float if widest else array.dtype.newbyteorder("=")
        return torch.from_numpy(array.astype(dtype, order="C"))
    except (TypeError, ValueError) as error:
        raise TypeError(f"{name} must hold numbers, got {given!r:.60}") from error


def as_floats(given: Any, name: str) -> Tensor:
    """Float64 for float64 and for integers that may not fit in float32, and otherwise float32."""
    tensor = as_tensor(given, name)
    if tensor.dtype in (torch.float32, torch.float64):
        return tensor
    if tensor.is_complex():
        raise TypeError(f"{name} must be real, got {tensor.dtype}; use torch.view_as_real")
    if tensor.is_floating_point() or tensor.itemsize < 4 or not tensor.numel():
        return tensor.float()
    if not can_read(tensor) and has_kernels(tensor):
        return tensor.double()
    integers = tensor.cpu()
    exact = integers.double()
    if exact.abs().max() <= _EXACT_IN_FLOAT32:
        return tensor.float()
    if not (tensor.is_cpu and exact.to(tensor.dtype).equal(integers)):
        raise ValueError(
            f"{name} holds integers such as {exact.abs().max():.0f}, which floating point would "
            "round; subtract a common offset, such as the first time stamp, from both sides"
        )
    return exact


def as_integers(given: Any, least: int, most: int | None, name: str) -> Tensor:
    """An int64 tensor of values from `least` to `most`. On a GPU the sweeps check the range."""
    tensor = as_tensor(given, name)
    if tensor.dtype != torch.int64:
        if tensor.numel() and (tensor.is_floating_point() or tensor.dtype == torch.bool):
            raise TypeError(f"{name} must hold integers, got {tensor.dtype}")
        tensor = tensor.long()
    if not has_kernels(tensor):
        tensor = tensor.cpu()
    if can_read(tensor) and tensor.numel():
        numbers = tensor.numpy()
        for extreme in numbers.min(), numbers.max():
            if extreme < least or (most is not None and extreme > most):
                wanted = f"at least {least}" if most is None else f"from {least} to {most}"
                raise ValueError(f"{name} must be {wanted}, got {extreme}")
    return tensor


def has_kernels(tensor: Tensor) -> bool:
    """Whether the tensor's device has sweeps and float64. Others, such as MPS, use the CPU's."""
    return tensor.is_cpu or tensor.is_cuda or tensor.is_meta


def moved(tensor: Tensor, device: torch.device) -> Tensor:
    """`tensor` on `device`, without waiting for a GPU that receives it."""
    if tensor.device == device:
        return tensor
    return tensor.to(device, non_blocking=device.type == "cuda")
