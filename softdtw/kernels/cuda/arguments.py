"""How sizes and tensors reach a kernel without making Triton compile it again.

Triton compiles anew when an integer is 1, is a multiple of 16 or outgrows 32 bits, and when a
pointer is not a multiple of 16. `do_not_specialize` does not reach into tuples, so integers travel
`sealed`, as odd 64-bit numbers, and tensors `aligned`.
"""

from functools import cache
from typing import Any, NamedTuple

import torch
import triton
import triton.language as tl
from torch import Tensor

SEAL = tl.constexpr(2**62 + 1)


class Sizes(NamedTuple):
    """The 32-bit numbers of a launch; `softdtw.kernels.cuda.plan` explains them."""

    n: Any
    m: Any
    pairs: Any
    strips: Any
    slots: Any
    pitch: Any
    positions: Any
    start: Any
    stop: Any
    finish: Any


class Operand(NamedTuple):
    """A `[p, q, rows, columns]` tensor and its strides, which are 0 where it broadcasts."""

    data: Any
    p_stride: Any
    q_stride: Any
    row_stride: Any
    column_stride: Any


class Option(NamedTuple):
    """A contiguous `[p, q, ...]` tensor, or an empty one, which runs the same machine code."""

    data: Any
    p_stride: Any
    q_stride: Any
    given: Any


class Job(NamedTuple):
    """One window of time, for a run of consecutive pairs."""

    sizes: Sizes
    first_pair: Any
    q: Any
    x_lengths: Option
    y_lengths: Option
    band: Option
    subsequence: Any
    staged: Any
    """Whether costs and mass live in the window's tables, not in whole matrices."""


def sealed(*numbers: int) -> list[int]:
    return [SEAL.value + 2 * number for number in numbers]


def aligned(tensor: Tensor) -> tuple[Tensor, list[int]]:
    """The tensor, copied if it starts at an odd address, and its sealed strides."""
    tensor = tensor.clone() if tensor.data_ptr() % 16 else tensor
    strides = zip(tensor.shape, tensor.stride(), strict=True)
    return tensor, sealed(*(stride if size > 1 else 0 for size, stride in strides))


def operand(tensor: Tensor) -> Operand:
    tensor, strides = aligned(tensor)
    return Operand(tensor, *strides)


def option(tensor: Tensor | None, dtype: torch.dtype, device: torch.device) -> Option:
    if tensor is None:
        return _absent(dtype, device)
    tensor, strides = aligned(tensor)
    return Option(tensor, strides[0], strides[1], True)


@cache
def _absent(dtype: torch.dtype, device: torch.device) -> Option:
    return Option(torch.empty(0, dtype=dtype, device=device), SEAL.value, SEAL.value, False)


@triton.jit
def unseal(number: tl.tensor) -> tl.tensor:
    """The int64 that `sealed` was given."""
    return (number - SEAL) >> 1


@triton.jit
def sizes_of(job: Job) -> Sizes:
    # The cast drops the seal's high bit.
    return Sizes(*[(size >> 1).to(tl.int32) for size in job.sizes])
