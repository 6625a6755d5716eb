"""A Triton driver whose device is the simulator. The compiler and the launcher are Triton's own."""

import collections
import ctypes
import os
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
import triton
from triton.backends.nvidia.driver import CudaDriver, CudaLauncher
from triton.runtime.cache import get_cache_manager

from tests.support.ptxsim import build, ptx
from tests.support.ptxsim.assemble import Program
from tests.support.ptxsim.structures import ERRORS, Launch, Region

_SHARED_KIB = {75: 64, 80: 163, 90: 227, 100: 227}


class KernelError(RuntimeError):
    """A kernel raced, deadlocked, failed an assertion, or made a misaligned or stray access."""


@dataclass
class Settings:
    """They may be changed between launches."""

    resident: int = 24
    """The most blocks on the device at once."""
    seed: int = 0
    """Of the scheduler. Each launch adds 1."""
    error: str = "noisy"
    """Of approximate instructions: `exact`, `noisy`, or always at the `high` or `low` bound."""
    find_races: bool = True
    launches: collections.Counter[str] = field(default_factory=collections.Counter)
    """How often each compiled variant has run, by name and hash."""
    instructions: int = 0
    """How many the warps have run."""
    bytes_moved: int = 0
    """By their loads and stores of global memory, every poll included."""


settings = Settings()


def _tensors(arguments: tuple[Any, ...]) -> Iterator[torch.Tensor]:
    for each in arguments:
        if isinstance(each, tuple):
            yield from _tensors(each)
        elif isinstance(each, torch.Tensor) and each.numel():
            yield each


def _regions(arguments: tuple[Any, ...]) -> list[Region]:
    """The addresses from each tensor's first element to its last; those that overlap are joined."""
    regions: list[Region] = []
    for tensor in sorted(_tensors(arguments), key=torch.Tensor.data_ptr):
        last = sum((n - 1) * step for n, step in zip(tensor.shape, tensor.stride(), strict=True))
        start, granule = tensor.data_ptr(), min(tensor.itemsize, 4)
        stop = start + (last + 1) * tensor.itemsize
        if regions and start < regions[-1].stop:
            other = regions.pop()
            start, stop, granule = other.start, max(stop, other.stop), min(granule, other.granule)
        regions.append(Region(start, stop, granule))
    return regions


class Launcher(CudaLauncher):
    """Tells the machine the program and the bounds. The arguments go by Triton's C launcher."""

    def __init__(self, source: Any, metadata: Any) -> None:
        super().__init__(source, metadata)
        path = get_cache_manager(metadata.hash).get_file(f"{metadata.name}.ptx")
        self.program = Program(ptx.parse(Path(path).read_text()))
        self.variant = f"{metadata.name} {metadata.hash[:8]}"

    def __call__(self, *arguments: Any) -> None:
        launch, regions = self.program.new_launch(), _regions(arguments)
        launch.regions, launch.region_count = (Region * len(regions))(*regions), len(regions)
        launch.resident, launch.find_races = settings.resident, settings.find_races
        launch.seed, launch.error = settings.seed, ERRORS.index(settings.error)
        build.libcuda().ptxsim_prepare(ctypes.byref(launch))
        try:
            super().__call__(*arguments)
        finally:
            build.libcuda().ptxsim_prepare(None)
        settings.seed += 1
        settings.launches[self.variant] += 1
        settings.instructions += launch.executed
        settings.bytes_moved += launch.bytes_moved
        if launch.fault:
            raise KernelError(self._describe(launch))

    def _describe(self, launch: Launch) -> str:
        lines = [f"{self.program.kernel.name}: {launch.fault.decode()} (seed {launch.seed})"]
        for word, index in ("at", launch.fault_op), ("after", launch.other_op):
            lines += [f"  {word} {self.program.origins[index]}"] if index >= 0 else []
        return "\n".join(lines)


class Driver(CudaDriver):
    def __init__(self, capability: int, execute: bool) -> None:
        library = build.libcuda()
        library.ptxsim_limit_shared_memory(1024 * _SHARED_KIB.get(capability, 99))
        os.environ["TRITON_LIBCUDA_PATH"] = str(Path(library._name).parent)
        super().__init__()
        self.launcher_cls = Launcher if execute else CudaLauncher
        self.get_device_capability = lambda device=0: divmod(capability, 10)
        self.get_current_device = lambda: 0
        self.get_current_stream = lambda device=0: 0

    def get_active_torch_device(self) -> torch.device:
        return torch.device("cpu")


def install(capability: int, execute: bool = True) -> None:
    """Send every Triton launch to the simulator or, unless `execute`, to a driver that is idle."""
    triton.runtime.driver.set_active(Driver(capability, execute))
