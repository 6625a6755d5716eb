"""Reads the text of a PTX module that has one kernel."""

import re
from pathlib import Path
from typing import NamedTuple


class UnsupportedError(NotImplementedError):
    """The PTX uses something that is not modelled."""


class Instruction(NamedTuple):
    guard: str | None
    """Such as `%p1` or `!%p1`."""
    opcode: str
    operands: list[str]
    source: str
    """The file and line of Python that it came from."""

    def __str__(self) -> str:
        return f"{self.source}: {self.opcode} {', '.join(self.operands)}"


class Kernel(NamedTuple):
    name: str
    threads: int
    parameters: dict[str, int]
    """Their sizes in bytes."""
    registers: set[str]
    shared_symbols: list[str]
    strings: dict[str, bytes]
    """The constant arrays, which hold the messages of assertions."""
    labels: dict[str, int]
    instructions: list[Instruction]


_STATEMENT = re.compile(
    r"""\.loc\s+(?P<file>\d+)\s+(?P<line>\d+)[^\n]*
      | (?P<label>[\w$]+):
      | \.(?:reg|param)\s+\.\w+\s+(?P<registers>[^;]+);
      | \.pragma[^;]*;
      | (?:@(?P<guard>!?[%\w]+)\s+)?(?P<opcode>[a-z][\w.:]*)(?P<operands>[^;]*);
      | (?P<other>[^\s{}][^\n]*)""",
    re.VERBOSE,
)
_OPERAND = re.compile(r"\{[^}]*\}|\[[^]]*\]|[^,]+")


def parse(text: str) -> Kernel:
    files = {k: Path(path).name for k, path in re.findall(r'\.file\s+(\d+)\s+"([^"]*)"', text)}
    text = re.sub(r"//[^\n]*", "", re.split(r"\n\s*\.(?:file|section)\s", text)[0])
    entry = re.search(r"\.entry\s+(\w+)\s*\((.*?)\)(.*?)\{(.*)\}", text, re.DOTALL)
    threads = entry and re.search(r"\.reqntid\s+(\d+)", entry[3])
    if not entry or not threads or re.search(r"\.func (?!__assertfail)", text):
        raise UnsupportedError("expected one kernel with a .reqntid, and no calls but assertions")
    declared = re.findall(r"\.param\s+\.[a-z](\d+)[^,]*?(\w+)\s*(?:,|$)", entry[2])
    if len(declared) != entry[2].count(".param"):
        raise UnsupportedError("a parameter that is not a number or a pointer")
    parameters = {name: int(bits) // 8 for bits, name in declared}
    symbols = re.findall(r"\.extern\s+\.shared[^;]*?(\w+)\[\];", text)
    arrays = re.findall(r"\.global \.align 1 \.b8 (\w+)\[\d+\] = \{(.*?)\}", text)
    strings = {name: bytes(map(int, numbers.split(","))) for name, numbers in arrays}
    kernel = Kernel(entry[1], int(threads[1]), parameters, set(), symbols, strings, {}, [])
    source = "?"
    for found in _STATEMENT.finditer(entry[4]):
        if found["opcode"]:
            operands = _OPERAND.findall("".join(found["operands"].split()))
            kernel.instructions.append(
                Instruction(found["guard"], found["opcode"], operands, source)
            )
        elif found["file"]:
            source = f"{files.get(found['file'])}:{found['line']}"
        elif found["label"]:
            if found["label"] in kernel.labels:
                raise UnsupportedError(f"two labels named {found['label']}")
            kernel.labels[found["label"]] = len(kernel.instructions)
        elif found["registers"]:
            for name, count in re.findall(r"([%\w]+)(?:<(\d+)>)?", found["registers"]):
                kernel.registers.update(
                    [f"{name}{k}" for k in range(int(count))] if count else [name]
                )
        elif found["other"]:
            raise UnsupportedError(found["other"])
    return kernel
