"""Serial kernels on plain threads.

Numba's own parallel back ends are no use in a library: the OpenMP one kills forked DataLoader
workers, and the workqueue one aborts when two threads call it.
"""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import Any

from numba import types
from numba.extending import intrinsic


@cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(os.cpu_count(), "softdtw")  # it starts threads only when needed


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.cache_clear)  # threads do not survive a fork


def share(work: Callable[[], None], threads: int) -> None:
    """Run `work` here and on up to `threads - 1` more threads, until it is done.

    `work` takes tickets until none is left, so a thread that has not started by then is not needed.
    """
    others = [_pool().submit(work) for _ in range(threads - 1)]
    work()
    for other in others:
        if not other.cancel():
            other.result()


@intrinsic
def take_ticket(_: Any, counter: Any) -> Any:
    """Add 1 to `counter[0]` atomically, and return what it was."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        address = context.make_array(counter)(context, builder, values[0]).data
        return builder.atomic_rmw("add", address, context.get_constant(types.int64, 1), "monotonic")

    return types.int64(counter), generate
