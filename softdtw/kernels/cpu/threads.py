"""Serial kernels on several threads.

Numba's own parallel back ends are no use in a library: the OpenMP one kills forked DataLoader
workers, and the workqueue one aborts when two threads call it.

Torch's OpenMP threads spin for milliseconds after each operation, and would take half the time of
any other thread on their cores. So a job for all cores borrows those threads where it safely can.
"""

import ctypes
import os
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numba import types
from numba.extending import intrinsic

from softdtw.kernels.cpu.compiling import Array

# What the threads of one launch tell each other.
_TICKETS, _CANCELLED, OVERFLOWED = range(3)
_CYCLES_BEFORE_CTRL_C = 2 * 10**9
_FORKED_WITHOUT_EXEC = 0x40  # among the kernel's flags for a process
_Task = ctypes.CFUNCTYPE(None, ctypes.c_void_p)


def new_signals() -> Array:
    return np.zeros(3, np.int64)


def share(
    kernel: Callable[..., None],
    arguments: tuple[Any, ...],
    signals: Array,
    threads: int,
    cycles: float = 0.0,
) -> None:
    """Run `kernel`, which takes tickets until none is left, on some threads."""
    if cycles > _CYCLES_BEFORE_CTRL_C:
        _share_and_listen(partial(kernel, *arguments), signals, threads)
    elif threads == 1:
        kernel(*arguments)
    elif threads == torch.get_num_threads() and (openmp := _openmp(os.getpid())):
        _share_with_torch(partial(kernel, *arguments), openmp, threads)
    else:
        others = [_pool(os.getpid()).submit(kernel, *arguments) for _ in range(threads - 1)]
        kernel(*arguments)
        for other in others:
            if not other.cancel():  # a thread that has not started by now is not needed
                other.result()


@cache
def _pool(process: int) -> ThreadPoolExecutor:
    """One for each process, since threads do not survive a fork. They start when needed."""
    return ThreadPoolExecutor(os.cpu_count(), "softdtw")


@cache
def _openmp(process: int) -> ctypes.CDLL | None:
    """Torch's OpenMP, if this process can use it.

    A forked child has OpenMP's record of its threads but not the threads, and would wait for ever.
    The fork may have come before this package was imported, so only Linux itself can tell.
    """
    status = Path("/proc/self/stat")
    if sys.platform != "linux" or not status.exists():
        return None
    flags = int(status.read_bytes().rpartition(b")")[2].split()[6])
    library = ctypes.CDLL(str(Path(torch.__file__).parent / "lib" / "libtorch_cpu.so"))
    # A sandbox may report no flags at all, which says nothing of a fork.
    started_afresh = flags and not flags & _FORKED_WITHOUT_EXEC
    return library if started_afresh and hasattr(library, "GOMP_parallel_start") else None


def _share_with_torch(work: Callable[[], None], openmp: ctypes.CDLL, threads: int) -> None:
    errors: list[BaseException] = []

    @_Task
    def task(_: Any) -> None:
        try:
            work()
        except BaseException as error:
            errors.append(error)

    try:
        openmp.GOMP_parallel_start(task, None, threads)
        work()
    finally:
        openmp.GOMP_parallel_end()
    if errors:
        raise errors[0]


def _share_and_listen(work: Callable[[], None], signals: Array, threads: int) -> None:
    """Leave the work to other threads, since Python sees Ctrl-C only outside compiled code."""
    with ThreadPoolExecutor(threads, "softdtw") as pool:
        try:
            tasks = [pool.submit(work) for _ in range(threads)]
            while wait(tasks, timeout=0.1).not_done:  # on Windows a wait itself is deaf
                pass
        except BaseException:
            signals[_TICKETS], signals[_CANCELLED] = 2**62, 1
            raise
    for task in tasks:
        task.result()


@intrinsic
def take_ticket(_: Any, signals: Any) -> Any:
    """The next number that no thread has had."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        address = context.make_array(signals)(context, builder, values[0]).data
        return builder.atomic_rmw("add", address, context.get_constant(types.int64, 1), "monotonic")

    return types.int64(signals), generate


@intrinsic
def is_cancelled(_: Any, signals: Any) -> Any:
    """An atomic load, which the compiler cannot move out of a loop."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        first = context.make_array(signals)(context, builder, values[0]).data
        address = builder.gep(first, [context.get_constant(types.intp, _CANCELLED)])
        return builder.load_atomic(address, "monotonic", 8)

    return types.int64(signals), generate
