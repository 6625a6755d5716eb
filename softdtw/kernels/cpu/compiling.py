"""How the kernels are compiled and cached."""

import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba
import numpy as np

from softdtw.kernels.cpu.moves import store
from softdtw.kernels.cpu.vectors import LANES, full

Array = Any  # the annotation for an array in compiled code
_OPTIONS = {"error_model": "numpy", "no_cfunc_wrapper": True}

allocating: Any = numba.njit(no_cpython_wrapper=True, **_OPTIONS)
# Code that only borrows its arrays runs without reference counts, which are atomic. It must not
# return one.
borrowing: Any = numba.njit(no_cpython_wrapper=True, _nrt=False, **_OPTIONS)
inlined: Any = numba.njit(no_cpython_wrapper=True, _nrt=False, forceinline=True, **_OPTIONS)

_FOLDER = Path(__file__).parent
_SOURCES = b"".join(
    map(Path.read_bytes, [*sorted(_FOLDER.glob("*.py")), _FOLDER.parent / "band.py"])
)
_VERSION = hashlib.sha256(_SOURCES + f"{LANES} {numba.config.BOUNDSCHECK}".encode()).hexdigest()


def entry_point(function: Callable[..., Any], variant: str = "") -> Callable[..., Any]:
    """Compile a function that Python calls, always with the same types, outside the GIL."""
    # The name is the cache file's. Numba itself watches only the function's own source file,
    # and processes that add variants to one file at the same time can mix them up.
    function.__qualname__ = f"{function.__name__}_{variant}_{_VERSION[:12]}"
    try:
        return numba.njit(function, nogil=True, cache=True, **_OPTIONS)
    except RuntimeError:  # no folder for the cache is writable
        return numba.njit(function, nogil=True, **_OPTIONS)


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
