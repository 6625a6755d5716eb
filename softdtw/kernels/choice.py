"""Which kernels serve a device."""

import importlib
from functools import cache
from typing import cast

import torch

from softdtw.kernels import Sweeps


@cache
def sweeps_for(device: torch.device) -> Sweeps:
    """The kernels for a CPU or CUDA device. Numba and Triton are imported only when needed."""
    return cast(Sweeps, importlib.import_module(f"softdtw.kernels.{device.type}"))
