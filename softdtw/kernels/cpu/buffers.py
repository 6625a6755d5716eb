"""Arrays that are aligned for vectors."""

import numpy as np

from softdtw.kernels.cpu.compiling import Array, allocating
from softdtw.kernels.cpu.moves import store
from softdtw.kernels.cpu.vectors import LANES, full


@allocating
def scratch(like: Array, rows: int, size: int) -> Array:
    """Uninitialised rows of at least `size` items, each starting on a cache line."""
    size = (size + LANES - 1) // LANES * LANES
    memory = np.empty(rows * size + LANES, like.dtype)
    skip = -np.int64(memory.ctypes.data) % 64 // memory.itemsize
    return memory[skip : skip + rows * size].reshape(rows, size)


@allocating
def filled(like: Array, rows: int, size: int, number: float) -> Array:
    """`scratch` with `number` everywhere."""
    array = scratch(like, rows, size)
    for at in range(0, array.size, LANES):
        store(array, at, full(array, number))
    return array
