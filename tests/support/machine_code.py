"""Compiles every kernel variant without a GPU, and says what its machine code looks like.

    python -m tests.support.machine_code 90

The real launchers run with a stand-in for the driver, so the variants are exactly
those that a card would get. This needs a process of its own, with the interpreter off.
"""

import collections
import itertools
import json
import os
import re
import subprocess
import sys
import tempfile

if __name__ == "__main__":
    os.environ["TRITON_INTERPRET"] = "0"

import torch
import triton
from triton.backends.compiler import GPUTarget

from softdtw.kernels import Grid, Metric, cuda


class NoDriver:
    def __init__(self, capability):
        self.get_current_target = lambda: GPUTarget("cuda", capability, 32)
        self.get_current_device = lambda: 0
        self.get_current_stream = lambda device: 0


def record_launches(capability):
    """From now on a launch only compiles. Returns the variants that have been, by name."""
    triton.runtime.driver.set_active(NoDriver(capability))
    variants, run = {}, triton.JITFunction.run

    def compile_only(kernel, *arguments, grid, warmup, **options):
        assert grid[0] < 2**31 and all(size < 2**16 for size in grid[1:])
        compiled = run(kernel, *arguments, grid=grid, warmup=True, **options)
        variants.setdefault(compiled.hash, (describe(kernel, arguments), compiled))

    triton.JITFunction.run = compile_only
    return variants


def describe(kernel, arguments):
    given = dict(zip(kernel.arg_names, arguments, strict=True))
    tensors = [given.get("shares")]
    tensors += [given[name].data for name in ("alignment", "table") if name in given]
    tensors += [given["prices"].cost.data] if "prices" in given else []
    tensors += [given["series"].x.data] if "series" in given else []
    bits = sorted({each.itemsize * 8 for each in tensors if each is not None})
    words = [kernel.__name__, "+".join(f"f{each}" for each in bits)]
    words += [("soft" if given["SOFT"] else "hard")] if "SOFT" in given else []
    words += ["tangent"] if given.get("tangents") or given.get("d_alignment") else []
    return " ".join(filter(None, words))


def call_everything(dtype, features, gamma, batch, n, m, options=False, device="meta"):
    """Meta tensors hold no numbers, so a launcher that looks at one, and so waits, fails here."""

    def zeros(*shape, dtype=dtype):  # at an odd address
        size = torch.Size(shape).numel()
        return torch.empty(1 + size, dtype=dtype, device=device)[1:].view(shape)

    p, q = batch
    grid = Grid(gamma, False, None, None, None, None, m)
    if options:
        lengths = zeros(p, 1, dtype=torch.int64), zeros(1, q, dtype=torch.int64)
        band = zeros(p, q, n, 2, dtype=torch.int32)
        grid = Grid(gamma, True, zeros(p, q), *lengths, band, min(m, 16))
    x, y, metric = zeros(p, 1, n, features), zeros(1, q, m, features), Metric(features % 3)
    cuda.series_value(x, y, metric, grid)
    if n * m < 10_000:
        crowd = zeros(p, 1, n, features), zeros(1, 4096 * q, m, features)
        cuda.series_value(*crowd, Metric.SQEUCLIDEAN, grid._replace(subsequence=False))
    cuda.series_gradient(x, y, metric, grid)
    cuda.series_path(x, y, metric, grid)
    cuda.series_hessian_product(x, y, x, y, zeros(1, 1), metric, grid)
    cost = zeros(p, q, n, m)
    cuda.cost_value(cost, grid)
    cuda.cost_gradient(cost, grid)
    cuda.cost_hessian_product(cost, cost, zeros(1, 1), grid)


def tool(name, *arguments, cubin):
    with tempfile.NamedTemporaryFile(suffix=".cubin") as file:
        file.write(cubin)
        file.flush()
        command = [getattr(triton.knobs.nvidia, name).path, *arguments, file.name]
        return subprocess.run(command, capture_output=True, text=True, check=True).stdout


def inner_loops(listing):
    """The opcodes of each loop that holds no other, apart from short ones such as a wait."""
    code = re.findall(r"/\*([0-9a-f]{4,})\*/\s+(?:@\S+ )?([A-Z][\w.]*)([^;]*);", listing)
    index = {int(address, 16): k for k, (address, _, _) in enumerate(code)}
    opcodes = [opcode for _, opcode, _ in code]
    last_exit = len(opcodes) - opcodes[::-1].index("EXIT")  # slow paths lie beyond, out of line
    loops = []
    for k, (_, opcode, operands) in enumerate(code[:last_exit]):
        if opcode.startswith("BRA"):
            target = index[int(re.search(r"0x([0-9a-f]+)", operands)[1], 16)]
            if target < k and not any(target <= first < last - 40 for first, last in loops):
                loops.append((target, k + 1))
    return [collections.Counter(opcodes[first:last]) for first, last in loops]


def read(name, compiled):
    cubin = compiled.asm["cubin"]
    listing = tool("cuobjdump", "-sass", "-res-usage", cubin=cubin)
    return {
        "name": name,
        "registers": int(re.search(r"REG:(\d+)", listing)[1]),
        "loops": inner_loops(listing),
        "floats": re.findall(r"\.param \.(f\d+) \w+_param_", compiled.asm["ptx"]),
    }


def count(loop, *prefixes):
    return sum(number for opcode, number in loop.items() if opcode.startswith(prefixes))


def survey(capability):
    """What each variant compiled to, and how many more a change of shapes and options caused."""
    variants = record_launches(capability)
    kinds = list(itertools.product([torch.float32, torch.float64], [2, 9], [1.0, 0.0]))
    for kind in kinds:
        call_everything(*kind, (2, 3), 37, 21)
    first = dict(variants)
    for dtype, features, gamma in kinds:
        call_everything(dtype, features // 2 * 8 - 7, gamma * 16, (1, 1), 1, 1)
        call_everything(dtype, features + 1, int(gamma), (2, 1), 32, 48, options=True, device="cpu")
    call_everything(torch.float32, 1, 1.0, (3000, 200), 2, 2)
    call_everything(torch.float32, 512, 1.0, (1, 1), 3, 3_000_000)
    call_everything(torch.float32, 3, 1.0, (1, 1), 50_000, 50_000, options=True)
    extra = [name for key, (name, _) in variants.items() if key not in first]
    return [read(*each) for each in first.values()], extra


if __name__ == "__main__":
    kernels, extra = survey(int(sys.argv[1]))
    if sys.argv[2:] == ["--json"]:
        print(json.dumps({"kernels": kernels, "recompiled": extra}))
        sys.exit()
    columns = {
        "instructions": [""],
        "shuffles": ["SHFL"],
        "shared memory": ["LDS", "STS"],
        "barriers": ["BAR"],
        "spills": ["LDL", "STL"],
    }
    print(f"Triton {triton.__version__}, sm_{sys.argv[1]}; counts are of the longest inner loop")
    print("| kernel | registers |", " | ".join(columns), "|\n" + "|---" * 7 + "|")
    for kernel in sorted(kernels, key=lambda kernel: kernel["name"]):
        loop = max(kernel["loops"], key=collections.Counter.total)
        counts = [count(loop, *prefixes) for prefixes in columns.values()]
        print("|", " | ".join(map(str, [kernel["name"], kernel["registers"], *counts])), "|")
