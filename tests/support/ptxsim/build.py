"""Compiles the C parts, and keeps them in `$PTXSIM_CACHE` by the hash of their source."""

import ctypes
import hashlib
import os
import platform
import subprocess
import tempfile
from collections.abc import Iterable
from functools import cache
from pathlib import Path

from tests.support.ptxsim.semantics import body_of

SOURCES = Path(__file__).parent / "c"
FLAGS = ["-O3", "-march=native", "-ffp-contract=off", "-fno-math-errno", "-fno-trapping-math"]
FLAGS += ["-fwrapv", "-fno-strict-aliasing", "-fno-semantic-interposition", "-shared", "-fPIC"]

_functions: dict[str, int] = {}


def _digest(*texts: str) -> str:
    return hashlib.sha256("\0".join(texts).encode()).hexdigest()[:20]


@cache
def _folder() -> Path:
    root = Path(os.environ.get("PTXSIM_CACHE", Path.home() / ".cache" / "softdtw" / "ptxsim"))
    sources = [path.read_text() for path in sorted(SOURCES.iterdir())]
    folder = root / _digest(platform.node(), *FLAGS, *sources)
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def _compile(arguments: list[str], targets: list[Path], source: str = "") -> None:
    """One library, under each of the names in `targets`."""
    with tempfile.TemporaryDirectory(dir=_folder()) as scratch:
        built = Path(scratch) / "built.so"
        command = [os.environ.get("CC", "gcc"), *FLAGS, f"-I{SOURCES}", *arguments, "-lm"]
        subprocess.run([*command, "-o", str(built)], input=source, text=True, check=True)
        for target in targets:
            link = Path(scratch) / target.name
            os.link(built, link)
            link.replace(target)


@cache
def libcuda() -> ctypes.CDLL:
    """The stand-in driver, with the machine inside. Once loaded, it answers to its name."""
    path = _folder() / "libcuda.so.1"
    if not path.exists():
        sources = [str(each) for each in SOURCES.glob("*.c")]
        _compile([*sources, "-Wl,-soname,libcuda.so.1,-Bsymbolic"], [path])
    return ctypes.CDLL(str(path))


def functions(opcodes: Iterable[str]) -> dict[str, int]:
    """The address of each opcode's function. Those never met before are compiled together."""
    bodies = {opcode: body_of(opcode) for opcode in set(opcodes) - _functions.keys()}
    names = {opcode: f"op_{_digest(body)}" for opcode, body in bodies.items()}
    paths = {name: _folder() / f"{name}.so" for name in names.values()}
    missing = {name: bodies[opcode] for opcode, name in names.items() if not paths[name].exists()}
    if missing:
        head = "(u64 *out, const u64 *A, const u64 *B, const u64 *C, const u64 *D, int error)"
        source = "".join(f"void {name}{head} {{\n{body}\n}}\n" for name, body in missing.items())
        _compile(["-include", "numbers.h", "-xc", "-"], [paths[name] for name in missing], source)
    for opcode, name in names.items():
        function = getattr(ctypes.CDLL(str(paths[name])), name)
        _functions[opcode] = ctypes.cast(function, ctypes.c_void_p).value or 0
    return _functions
