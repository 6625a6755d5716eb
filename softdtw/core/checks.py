"""Checks on values and sizes that survive `torch.compile` and `vmap`, and never stall a GPU."""

import math
import os
from numbers import Integral, Real
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from softdtw.core.operators import library
from softdtw.core.torch_private import assert_on_device


def finite_and_not_negative(values: Tensor, name: str) -> Tensor:
    """`values`, once each is known to be finite and at least 0.

    On a GPU a bad value trips a device-side assertion, as a bad index does in torch.
    """
    return torch.ops.softdtw.finite_and_not_negative(values, name)


def _checked(values: Tensor, name: str) -> Tensor:
    kept = values.clamp(0, torch.finfo(values.dtype).max)
    good, message = kept == values, f"{name} must be finite and at least 0"
    if values.is_cuda:
        assert_on_device(good.all(), message)
    elif not good.all():
        raise ValueError(f"{message}, got {values[~good][0].item()}")
    return kept


def _checked_in_vmap(_: Any, in_dims: Any, values: Tensor, name: str) -> tuple[Tensor, int]:
    return finite_and_not_negative(values, name), in_dims[0]


_NAME = library.define("finite_and_not_negative(Tensor values, str name) -> Tensor")
library.impl(_NAME, _checked, "CompositeExplicitAutograd")
torch.library.register_fake(f"softdtw::{_NAME}", lambda values, _: values.clone(), lib=library)
torch.library.register_vmap(f"softdtw::{_NAME}", _checked_in_vmap, lib=library)


def check_count(number: Any, name: str, least: int = 1) -> None:
    if isinstance(number, bool) or not isinstance(number, Integral) or int(number) < least:
        raise ValueError(f"{name} must be a whole number of at least {least}, got {number!r}")


def check_stopping(max_iter: Any, tol: Any, least_steps: int = 0) -> None:
    check_count(max_iter, "max_iter", least_steps)
    if not isinstance(tol, Real) or not 0 <= float(tol) < math.inf:
        raise ValueError(f"tol must be finite and at least 0, got {tol!r}")


def broadcast_batches(**shapes: tuple[int, ...]) -> tuple[int, ...]:
    """The shape that the named batch shapes broadcast to."""
    batch, *others = shapes.values()
    for shape in others:
        if shape == batch:
            continue
        rank = max(len(batch), len(shape))
        pairs = [*zip(*[(1,) * (rank - len(each)) + each for each in (batch, shape)], strict=True)]
        if any(a != b and a != 1 and b != 1 for a, b in pairs):
            listed = ", ".join(f"{name} {tuple(each)}" for name, each in shapes.items())
            raise ValueError(f"the batch shapes do not broadcast: {listed}")
        batch = tuple(b if a == 1 else a for a, b in pairs)
    return batch


def _host_memory() -> float:
    """Bytes of RAM, or the container's share of it."""
    if not hasattr(os, "sysconf"):
        return math.inf  # Windows does not overcommit, so the allocation itself fails at once
    total = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    limit = Path("/sys/fs/cgroup/memory.max")
    share = limit.read_text().strip() if os.access(limit, os.R_OK) else "max"
    return total if share == "max" else min(total, int(share))


_HOST_MEMORY = _host_memory()


def require_memory(size: float, device: torch.device, job: str, remedy: str) -> None:
    """Refuse at once a job of `size` bytes that the device could never hold."""
    if size < 2**30:
        return
    on_gpu = device.type == "cuda"
    total = torch.cuda.get_device_properties(device).total_memory if on_gpu else _HOST_MEMORY
    if size > total:
        sizes = f"about {size / 1e9:,.0f} GB and {device} has {total / 1e9:,.0f} GB"
        raise MemoryError(f"{job} needs {sizes}; {remedy}")


def require_table(batch: tuple[int, ...], n: int, m: int, like: Tensor) -> None:
    """Refuse at once a batch of n × m tables for which, with their gradients, there is no room."""
    require_memory(
        3 * math.prod(batch) * n * m * like.element_size(),
        like.device,
        "a dense table of every pair's n × m cells",
        "use shorter series or fewer at a time, or soft_dtw, dtw or warping_path with a named "
        "cost, which need no table",
    )
