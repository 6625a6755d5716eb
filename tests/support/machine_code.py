"""Says what the machine code of the GPU kernels looks like. It needs no GPU.

PTXSIM_SM=89 python -m tests.support.machine_code
"""

import collections
import re
import subprocess
import tempfile
from typing import NamedTuple

import torch
import triton

from softdtw.kernels.cuda import launch, pair_per_thread
from softdtw.kernels.cuda.arguments import Variant
from tests.support.ptxsim import switch

PLAIN = [Variant(soft) for soft in (True, False)]
GENERAL = [Variant(soft, general=True) for soft in (True, False)]
TANGENT = Variant(general=True, has_tangent=True)
FLOAT32_VARIANTS = {
    launch.fill_costs: [Variant(), Variant(has_tangent=True)],
    launch.forward: [*PLAIN, *GENERAL, TANGENT._replace(soft=True), TANGENT],
    launch.backward: [*PLAIN, *GENERAL, TANGENT],
    launch.series_gradients: [Variant(), Variant(has_tangent=True)],
    pair_per_thread.values_by_thread: PLAIN,
}
FLOAT64 = (
    "DADD",
    "DMUL",
    "DFMA",
    "DSETP",
    "DMNMX",
    "F2F.F64",
    "F2F.F32.F64",
    "MUFU.RCP64",
    "MUFU.RSQ64",
)
SPILLS = "LDL", "STL"


class MachineCode(NamedTuple):
    name: str
    registers: int
    loops: list[collections.Counter]
    """Every loop, by its opcodes. One that holds others has theirs too."""
    inner_loops: list[collections.Counter]

    def working_loops(self):
        """The long inner loops, shortest first. The others search or wait."""
        sums = "FADD", "FFMA"
        packed = "FADD2", "FFMA2"  # these do two each
        floats = [
            each for each in self.inner_loops if count(each, *sums) + count(each, *packed) >= 60
        ]
        return sorted(floats, key=collections.Counter.total)


def tool(name, *arguments, cubin):
    with tempfile.NamedTemporaryFile(suffix=".cubin") as file:
        file.write(cubin)
        file.flush()
        command = [getattr(triton.knobs.nvidia, name).path, *arguments, file.name]
        return subprocess.run(command, capture_output=True, text=True, check=True).stdout


def loops_of(listing):
    """The opcodes of every loop, and of those that hold no other but short ones such as a wait."""
    code = re.findall(r"/\*([0-9a-f]{4,})\*/\s+(?:@\S+ )?([A-Z][\w.]*)([^;]*);", listing)
    index = {int(address, 16): k for k, (address, _, _) in enumerate(code)}
    opcodes = [opcode for _, opcode, _ in code]
    last_exit = len(opcodes) - opcodes[::-1].index("EXIT")  # slow paths lie beyond, out of line
    every, inner = [], []
    for k, (_, opcode, operands) in enumerate(code[:last_exit]):
        if opcode.startswith("BRA"):
            target = index[int(re.search(r"0x([0-9a-f]+)", operands)[1], 16)]
            if target < k:
                every.append((target, k + 1))
                if not any(target <= first < last - 40 for first, last in inner):
                    inner.append((target, k + 1))
    return [[collections.Counter(opcodes[a:b]) for a, b in loops] for loops in (every, inner)]


def name_of(kernel, variant):
    words = [kernel.__name__]
    if len({each.soft for each in FLOAT32_VARIANTS[kernel]}) > 1 and not (
        kernel is launch.backward and variant.has_tangent
    ):
        words += ["soft" if variant.soft else "hard"]
    words += ["tangent"] if variant.has_tangent else ["general"] * variant.general
    return ", ".join(words)


def read(kernel, variant, device):
    cubin = launch.compiled_for(kernel, variant, torch.float32, device).asm["cubin"]
    listing = tool("cuobjdump", "-sass", "-res-usage", cubin=cubin)
    registers = int(re.search(r"REG:(\d+)", listing)[1])
    return MachineCode(name_of(kernel, variant), registers, *loops_of(listing))


def count(loop, *prefixes):
    return sum(number for opcode, number in loop.items() if opcode.startswith(prefixes))


def main():
    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    if device.type == "cpu":
        switch.install()
    columns = {"float64": FLOAT64, "shuffles": ["SHFL"], "barriers": ["BAR"], "spills": SPILLS}
    target = triton.runtime.driver.active.get_current_target()
    print(f"Triton {triton.__version__}, sm_{target.arch}, float32; counts are of the inner loops")
    print("| kernel | registers | instructions |", " | ".join(columns), "|\n" + "|---" * 7 + "|")
    for kernel, variants in FLOAT32_VARIANTS.items():
        for code in (read(kernel, variant, device) for variant in variants):
            loops = code.working_loops()
            counts = [" / ".join(str(loop.total()) for loop in loops)]
            counts += [max(count(loop, *kinds) for loop in loops) for kinds in columns.values()]
            print("|", " | ".join(map(str, [code.name, code.registers, *counts])), "|")


if __name__ == "__main__":
    main()
