"""The structures and constants of `c/machine.h`, for ctypes."""

import ctypes
import enum
from ctypes import POINTER, c_char, c_int32, c_int64, c_uint64, c_void_p

SHARED_BASE = 1024
SHUFFLES = ["up", "down", "bfly", "idx"]
ERRORS = ["exact", "noisy", "high", "low"]
SPECIALS = ["%tid.x", "%laneid", "%warpid", "%ntid.x"]
SPECIALS += [f"%{name}.{axis}" for name in ("ctaid", "nctaid") for axis in "xyz"]


class Kind(enum.IntEnum):
    COMPUTE, BRANCH, EXIT, TRAP, LOAD, STORE, ATOMIC = range(7)
    SHUFFLE, REDUCE, WARP_SYNC, BLOCK_SYNC, LOAD_MATRIX, STORE_MATRIX = range(7, 13)


class Flag(enum.IntFlag):
    SHARED, STRONG, SIGNED, TRANSPOSED, NEGATED = 1, 2, 4, 8, 16


def _integers(names: str) -> list[tuple[str, type]]:
    return [(name, c_int32) for name in names.split()]


class Op(ctypes.Structure):
    _fields_ = (
        ("function", c_void_p),
        ("offset", c_int64),
        *_integers("kind flags guard width count"),
        ("operands", c_int32 * 9),
    )


class Region(ctypes.Structure):
    _fields_ = ("start", c_uint64), ("stop", c_uint64), ("granule", c_uint64)


class Launch(ctypes.Structure):
    _fields_ = (
        ("ops", POINTER(Op)),
        ("constants", POINTER(c_uint64)),
        ("parameter_sizes", POINTER(c_int32)),
        ("regions", POINTER(Region)),
        ("seed", c_uint64),
        ("executed", c_uint64),
        ("bytes_moved", c_uint64),
        *_integers("register_count constant_count parameter_count region_count"),
        *_integers("threads resident error find_races has_fences fault_op other_op"),
        ("fault", c_char * 256),
    )
