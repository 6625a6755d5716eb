"""What the compiler makes of every kernel variant. No GPU is needed."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

pytest.importorskip("triton")

from tests.support.machine_code import count

OUT_OF_REGISTERS = {"forward f64 soft tangent"}


@pytest.mark.parametrize("capability", [80, 90])
def test_machine_code(capability):
    command = [sys.executable, "-m", "tests.support.machine_code", str(capability), "--json"]
    # That also fails for a grid past CUDA's limits, or a launcher that reads a tensor.
    done = subprocess.run(command, capture_output=True, text=True, cwd=Path(__file__).parents[2])
    assert done.returncode == 0, done.stderr
    survey = json.loads(done.stdout)

    assert not survey["recompiled"], "a new length, batch, γ, option or address compiles again"
    names = [kernel["name"] for kernel in survey["kernels"]]
    assert len(names) == len(set(names)) == 27
    for kernel in survey["kernels"]:
        name, loops = kernel["name"], kernel["loops"]
        assert "f32" not in kernel["floats"], f"{name} gets γ in float32"
        if name not in OUT_OF_REGISTERS:
            # The short loops are searches, which a block makes once, before its work.
            working = [loop for loop in loops if count(loop, "") >= 40]
            assert not any(count(loop, "LDL", "STL") for loop in working), f"{name} spills"
        main = max(loops, key=lambda loop: count(loop, ""))
        if name.startswith(("forward", "backward")):
            check_chunk(name, main)
            check_waits(name, loops)
        if name.startswith("crowd"):
            assert not count(main, "BAR", "LDS", "STS", "SHFL"), name


def check_chunk(name, loop):
    """Eight ticks share one trip through shared memory, for the costs or mass, and one send."""
    channels = 2 if "tangent" in name else 1
    assert count(loop, "BAR") <= channels, name
    assert count(loop, "LDS", "STS") <= 16 * channels, name
    assert 16 * channels <= count(loop, "SHFL") <= 32 * channels, name
    assert count(loop, "ATOMG.E.EXCH.64") == count(loop, "ATOM", "REDG", "RED.") == channels, name
    assert not count(loop, "MEMBAR", "CCTL"), name


def check_waits(name, loops):
    """Each wait reads whole words past the cache on every turn, and the warp leaves as one."""
    waits = [loop for loop in loops if count(loop, "REDUX") and count(loop, "") < 40]
    assert len(waits) == (2 if "tangent" in name else 1), name
    for wait in waits:
        assert count(wait, "LDG") == count(wait, "LDG.E.64.STRONG") == 1, name
