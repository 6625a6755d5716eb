"""Arithmetic on a small set, where NumPy takes a third of torch's time for each call.

The solvers write theirs once, with what arrays and tensors have in common.
"""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from softdtw.core.arrays import can_read

_SMALL = 2**14

Either = Any
"""A NumPy array or a tensor."""


def is_small(tensor: Tensor) -> bool:
    return tensor.numel() <= _SMALL and can_read(tensor)


def as_either(tensor: Tensor, small: bool) -> Either:
    return tensor.numpy() if small else tensor


def on_host(numbers: Either) -> np.ndarray:
    return numbers if isinstance(numbers, np.ndarray) else numbers.cpu().numpy()


def on_device(array: np.ndarray, like: Tensor) -> Tensor:
    """A tensor with the dtype and the device of `like`."""
    tensor = torch.from_numpy(array.astype("f" if like.dtype is torch.float32 else "d"))
    return tensor if like.is_cpu else tensor.to(like.device)


def rows_at(table: Either, indices: Either) -> Either:
    """`table[indices]`, which both libraries do much more slowly."""
    return (
        table.take(indices, 0) if isinstance(table, np.ndarray) else table.index_select(0, indices)
    )
