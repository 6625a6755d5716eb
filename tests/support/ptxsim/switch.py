"""Routes softdtw's public functions, on CPU tensors, through the compiled GPU kernels."""

import ctypes
import functools
import importlib
import importlib.util
import os
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any
from unittest import mock

import torch

from softdtw.kernels import choice

if TYPE_CHECKING:
    from tests.support.ptxsim.device import Settings

CAPABILITY = int(os.environ.get("PTXSIM_SM", 90))


@functools.cache
def obstacle() -> str | None:
    """Why the simulator cannot run here, if it cannot."""
    if sys.platform != "linux":
        return "ptxsim needs Linux"
    if not shutil.which(os.environ.get("CC", "gcc")):
        return "ptxsim needs gcc"
    if importlib.util.find_spec("triton") is None:
        return "ptxsim needs Triton"
    if torch.cuda.is_available():
        return "ptxsim replaces the CUDA driver, and there is a real GPU"
    return None


@functools.cache
def install(execute: bool = True) -> "Settings":
    """Make the simulator Triton's device, for the life of the process.

    Without `execute` a launch does nothing and results are garbage, which is for timing the host.
    """
    if reason := obstacle():
        raise RuntimeError(reason)
    device = importlib.import_module("tests.support.ptxsim.device")
    device.install(CAPABILITY, execute)
    return device.settings


def through_gpu_kernels() -> Any:
    """A context in which every device's tensors go to the GPU kernels."""
    kernels = importlib.import_module("softdtw.kernels.cuda")
    return mock.patch.object(choice, "sweeps_for", lambda device: kernels)


@contextmanager
def simulated(**changes: Any) -> Iterator["Settings"]:
    """The GPU kernels on the simulator, with default `Settings` but for the `changes`."""
    settings, new_empty = install(), torch.Tensor.new_empty
    vars(settings).update(vars(type(settings)(**changes)))

    def with_garbage(*arguments: Any, **options: Any) -> torch.Tensor:
        """Fresh memory holds NaN or a large number, by turns: a comparison can hide either."""
        fresh = new_empty(*arguments, **options)
        if sys._getframe(1).f_globals["__name__"].startswith("softdtw.kernels.cuda"):
            ctypes.memset(fresh.data_ptr(), (0xFF, 0x46)[settings.seed % 2], fresh.nbytes)
        return fresh

    with through_gpu_kernels(), mock.patch.object(torch.Tensor, "new_empty", with_garbage):
        yield settings
