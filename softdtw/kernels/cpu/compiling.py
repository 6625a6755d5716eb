"""How the kernels are compiled and cached, and all that this needs of Numba's private interfaces.

`tests/kernels/test_numba_private.py` says which of them has changed, if one does.
"""

import hashlib
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba
from llvmlite import binding

# Vectors are a type of our own. Numba documents no other way to give one operators and loops.
from numba.core import cgutils as cgutils
from numba.core.typing.templates import AbstractTemplate as AbstractTemplate
from numba.core.typing.templates import infer_global as infer_global

Array = Any  # the annotation for an array in compiled code

# Two registers of float32, so that one computes while the other waits for its last result.
_FEATURES = numba.config.CPU_FEATURES
_WIDE = "+avx512f" in (
    binding.get_host_cpu_features().flatten() if _FEATURES is None else _FEATURES
)
LANES = {"16": 16, "32": 32}[os.environ.get("SOFTDTW_LANES", "32" if _WIDE else "16")]
"""Either width runs on any machine, which is how the tests cover both."""

# Wrappers that nothing calls would take a good part of the time to compile.
_OPTIONS = {"error_model": "numpy", "no_cfunc_wrapper": True}
allocating: Any = numba.njit(no_cpython_wrapper=True, **_OPTIONS)
# Code that only borrows its arrays runs without reference counts, which are atomic. It must not
# return one.
borrowing: Any = numba.njit(no_cpython_wrapper=True, _nrt=False, **_OPTIONS)
inlined: Any = numba.njit(no_cpython_wrapper=True, _nrt=False, forceinline=True, **_OPTIONS)

_FOLDER = Path(__file__).parent
_SOURCES = [*sorted(_FOLDER.glob("*.py")), _FOLDER.parent / "band.py"]
_BUILD = f"{LANES} {numba.config.BOUNDSCHECK}".encode()
_VERSION = hashlib.sha256(b"".join(map(Path.read_bytes, _SOURCES)) + _BUILD).hexdigest()


def entry_point(function: Callable[..., Any], variant: str = "") -> Callable[..., Any]:
    """Compile a function that Python calls, always with the same types, outside the GIL."""
    # The name is the cache file's. Numba itself watches only the function's own source file,
    # and processes that add variants to one file at the same time can mix them up.
    function.__qualname__ = f"{function.__name__}_{variant}_{_VERSION[:12]}"
    try:
        return numba.njit(function, nogil=True, cache=True, **_OPTIONS)
    except RuntimeError:  # no folder for the cache is writable
        return numba.njit(function, nogil=True, **_OPTIONS)
