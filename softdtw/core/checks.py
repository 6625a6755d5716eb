"""Checks on values and sizes that survive `torch.compile` and `vmap`, and never stall a GPU."""

import math
import os
from numbers import Integral, Real
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from softdtw.core.operators import library


def within(values: Tensor, least: int, most: int | None, name: str) -> Tensor:
    """`values`, once each is known to be finite and from `least` to `most`.

    On a GPU a bad value trips a device-side assertion, as a bad index does in torch.
    """
    return torch.ops.softdtw.within(values, least, most, name)


def _within(values: Tensor, least: int, most: int | None, name: str) -> Tensor:
    kept = values.clamp(least, most)
    good = kept == values
    if values.is_floating_point():
        good &= values.isfinite()
    wanted = f"finite and at least {least}" if most is None else f"from {least} to {most}"
    if values.is_cuda:
        torch._assert_async(good.all(), f"{name} must be {wanted}")
    elif not good.all():
        raise ValueError(f"{name} must be {wanted}, got {values[~good][0].item()}")
    return kept


def _within_mapped(_: Any, in_dims: Any, *arguments: Any) -> tuple[Tensor, int]:
    return within(*arguments), in_dims[0]


library.define("within(Tensor values, int least, SymInt? most, str name) -> Tensor")
library.impl("within", _within, "CompositeExplicitAutograd")
torch.library.register_fake("softdtw::within", lambda values, *_: values.clone(), lib=library)
torch.library.register_vmap("softdtw::within", _within_mapped, lib=library)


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
