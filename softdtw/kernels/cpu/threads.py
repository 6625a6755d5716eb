"""Serial kernels on several threads.

Numba's own parallel back ends are no use in a library: the OpenMP one kills forked DataLoader
workers, and the workqueue one aborts when two threads call it.

Torch's OpenMP threads spin for milliseconds after each operation, and would take half the time of
any other thread on their cores. So a job for all cores borrows those threads where it safely can.
"""

import ctypes
import multiprocessing
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import Any

import torch
from numba import types
from numba.extending import intrinsic

_TORCH, _PROCESS = ctypes.CDLL(torch._C.__file__), os.getpid()
# A forked child has OpenMP's record of its threads but not the threads, and would wait for ever.
_HAS_TEAM = hasattr(_TORCH, "GOMP_parallel_start") and multiprocessing.parent_process() is None
_Task = ctypes.CFUNCTYPE(None, ctypes.c_void_p)


def share(work: Callable[[], None], threads: int) -> None:
    """Run `work`, which takes tickets until none is left, on this thread and others."""
    if threads == 1:
        work()
    elif _HAS_TEAM and threads == torch.get_num_threads() and os.getpid() == _PROCESS:
        _share_with_torch(work, threads)
    else:
        others = [_pool(os.getpid()).submit(work) for _ in range(threads - 1)]
        work()
        for other in others:
            if not other.cancel():  # a thread that has not started by now is not needed
                other.result()


@cache
def _pool(process: int) -> ThreadPoolExecutor:
    """One for each process, since threads do not survive a fork. They start when needed."""
    return ThreadPoolExecutor(os.cpu_count(), "softdtw")


def _share_with_torch(work: Callable[[], None], threads: int) -> None:
    errors: list[BaseException] = []

    @_Task
    def task(_: Any) -> None:
        try:
            work()
        except BaseException as error:
            errors.append(error)

    start, end = _TORCH.GOMP_parallel_start, _TORCH.GOMP_parallel_end
    try:
        start(task, None, threads)
        work()
    finally:
        end()
    if errors:
        raise errors[0]


@intrinsic
def take_ticket(_: Any, counter: Any) -> Any:
    """Add 1 to `counter[0]` atomically, and return what it was."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        address = context.make_array(counter)(context, builder, values[0]).data
        return builder.atomic_rmw("add", address, context.get_constant(types.int64, 1), "monotonic")

    return types.int64(counter), generate
