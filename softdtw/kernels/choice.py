"""Which kernels serve a device. Numba and Triton are imported only when they are needed."""

import importlib
import importlib.util
import os
import shutil
import sys
import warnings
from collections.abc import Callable
from functools import cache
from typing import Any, cast

import torch
from torch import Tensor

from softdtw.kernels import Sweeps

OLDEST_CAPABILITY = (7, 0)
OLDEST_TRITON = (3, 6)


@cache
def sweeps_for(device: torch.device) -> Sweeps:
    """The kernels for the CPU, or for the CUDA device that is current."""
    if device.type == "cpu":
        return cast(Sweeps, importlib.import_module("softdtw.kernels.cpu"))
    if reason := obstacle(device):
        slow = f"softdtw copies tensors on {device} to the CPU and back, which is slow"
        warnings.warn(f"{slow}: {reason}", RuntimeWarning, stacklevel=1)
        return cast(Sweeps, ThroughCPU(sweeps_for(torch.device("cpu"))))
    return cast(Sweeps, importlib.import_module("softdtw.kernels.cuda"))


def obstacle(device: torch.device) -> str | None:
    """Why the GPU kernels cannot run on a device and what would help, or None if they can."""
    if torch.version.hip:
        return "its GPU kernels do not run on ROCm. They need an NVIDIA card."
    capability = torch.cuda.get_device_capability(device)
    if capability < OLDEST_CAPABILITY:
        return (
            f"this card has compute capability {_dotted(capability)}. The GPU kernels need "
            f"{_dotted(OLDEST_CAPABILITY)} or more, as in a V100, a T4 or any GeForce RTX."
        )
    if importlib.util.find_spec("triton") is None:
        if sys.platform == "win32":
            return "its GPU kernels need Triton, which torch lacks on Windows. Run under WSL 2."
        return "its GPU kernels need Triton. Install it with `pip install triton`."
    try:
        version = importlib.import_module("triton").__version__
        if tuple(map(int, version.split(".")[:2])) < OLDEST_TRITON:
            return f"Triton {version} is too old. Install {_dotted(OLDEST_TRITON)} or later."
        importlib.import_module("softdtw.kernels.cuda.launch").probe(device)
    except torch.OutOfMemoryError:
        raise  # this may pass, and is no reason to be slow from now on
    except Exception as error:
        if not any(map(shutil.which, (os.environ.get("CC", "gcc"), "clang"))):
            return "Triton found no C compiler. Install gcc, or name a compiler in CC."
        return (
            f"Triton could not launch a kernel ({type(error).__name__}: {error}). It needs "
            "Python's C headers, and a release that suits torch, the driver and the card."
        )
    return None


def _dotted(version: tuple[int, ...]) -> str:
    return ".".join(map(str, version))


class ThroughCPU:
    """The CPU's sweeps, for tensors on another device."""

    def __init__(self, sweeps: Sweeps) -> None:
        self.sweeps = sweeps

    def __getattr__(self, name: str) -> Callable[..., Any]:
        sweep = getattr(self.sweeps, name)

        def there_and_back(x: Tensor, *rest: Any) -> Any:
            return _moved(sweep(*_moved((x, *rest), torch.device("cpu"))), x.device)

        return there_and_back


def _moved(nested: Any, device: torch.device) -> Any:
    """Nested tuples, named or not, with their tensors on `device`."""
    if isinstance(nested, Tensor):
        return nested.to(device)
    if not isinstance(nested, tuple):
        return nested
    return getattr(nested, "_make", tuple)([_moved(each, device) for each in nested])
