"""Turns a parsed kernel into the array of operations that the machine runs."""

import re
from collections.abc import Iterator, Sequence
from ctypes import addressof, c_int32, c_uint64, create_string_buffer
from typing import NamedTuple

from tests.support.ptxsim import build
from tests.support.ptxsim.ptx import Instruction, Kernel, UnsupportedError
from tests.support.ptxsim.structures import SHARED_BASE, SHUFFLES, SPECIALS, Flag, Kind, Launch, Op

_NUMBER = re.compile(r"-?\d\w*")
_STRONG = {"volatile", "relaxed", "acquire", "release", "acq_rel"}
_ORDERING = {"acquire", "release", "acq_rel", "fence", "membar"}
_HINT = re.compile(r"cta|gpu|sys|weak|nc|c[agsv]|w[bt]|L[12]::(?!cache_hint)\w+")
_VOTES = {"all": "and.pred", "any": "or.pred"}
_SINK = "_"


class Step(NamedTuple):
    """An `Op` whose operands and function are still names."""

    kind: Kind
    operands: Sequence[str] = ()
    function: str | None = None
    offset: int | str = 0
    flags: int = 0
    width: int = 0
    elements: int = 1


def _names(operand: str) -> list[str]:
    return operand.strip("{}").split(",")


def _address(operand: str) -> tuple[str, int]:
    base, _, offset = operand.strip("[]").partition("+")
    return base, int(offset or "0", 0)


def _value(number: str) -> int:
    if number[:2].lower() in ("0f", "0d"):
        return int(number[2:], 16)
    return int(number.rstrip("U"), 0) % 2**64


def _memory_step(words: list[str], operands: list[str]) -> Step:
    name, *middle, element = words
    spaces = [word for word in middle if word in ("global", "shared", "shared::cta")]
    counts = [word for word in middle if word in ("v2", "v4", "v8")]
    rest = [w for w in middle if w not in {*spaces, *counts, *_STRONG} and not _HINT.fullmatch(w)]
    atomic, count = name in ("atom", "red"), int(counts[0][1]) if counts else 1
    if not spaces or len(rest) != atomic or not re.fullmatch(r"[busf](8|16|32|64)", element):
        raise UnsupportedError(".".join(words))
    base, offset = _address(next(each for each in operands if each[0] == "["))
    data = [name for each in operands if each[0] != "[" for name in _names(each)]
    flags = Flag.SHARED * (spaces[0] != "global") | Flag.SIGNED * (element[0] == "s")
    flags |= Flag.STRONG * (atomic or not _STRONG.isdisjoint(middle))
    flushes = element == "f32" and spaces[0] == "global"
    function = f"{rest[0]}{'.ftz' * flushes}.{element}" if atomic else None
    kind = Kind.ATOMIC if atomic else Kind.LOAD if name == "ld" else Kind.STORE
    data = [_SINK] * count * (name == "red") + data
    return Step(kind, [base, *data], function, offset, flags, int(element[1:]) // 8, count)


def _matrix_step(opcode: str, operands: list[str]) -> Step:
    found = re.fullmatch(r"(ld|st)matrix.sync.aligned.m8n8.x(\d)(.trans)?.shared.b16", opcode)
    if not found:
        raise UnsupportedError(opcode)
    address, data = operands[::-1] if found[1] == "ld" else operands
    base, offset = _address(address)
    kind = Kind.LOAD_MATRIX if found[1] == "ld" else Kind.STORE_MATRIX
    flags = Flag.SHARED | Flag.TRANSPOSED * bool(found[3])
    return Step(kind, [base, *_names(data)], None, offset, flags, elements=int(found[2]))


def _move_steps(element: str, target: list[str], source: list[str]) -> Iterator[Step]:
    shape = len(target), len(source)
    if shape == (1, 1):
        yield Step(Kind.COMPUTE, target + source, f"mov.{element}")
    elif shape == (1, 2):
        yield Step(Kind.COMPUTE, target + source, f"pack.{element}")
    elif shape == (2, 1):
        yield Step(Kind.COMPUTE, [target[0], *source], f"lower.{element}")
        yield Step(Kind.COMPUTE, [target[1], *source], f"upper.{element}")
    else:
        raise UnsupportedError("a mov of more than two parts")


def _steps(instruction: Instruction) -> Iterator[Step]:
    opcode, operands = instruction.opcode, instruction.operands
    match words := opcode.split("."):
        case ["ld", "param", element]:
            yield from _move_steps(element, operands[:1], [operands[1].strip("[]")])
        case ["st", "param", element]:
            yield from _move_steps(element, [operands[0].strip("[]").split("+")[0]], operands[1:])
        case ["mov", element] | ["cvta", "global", element]:
            yield from _move_steps(element, *map(_names, operands))
        case ["ld" | "st" | "atom" | "red", *_]:
            yield _memory_step(words, operands)
        case ["ldmatrix" | "stmatrix", *_]:
            yield _matrix_step(opcode, operands)
        case ["bra", *_]:
            yield Step(Kind.BRANCH, offset=operands[0])
        case ["ret" | "exit"]:
            yield Step(Kind.EXIT)
        case ["trap"]:
            yield Step(Kind.TRAP, ["0"])
        case ["call", *_] if operands[0] == "__assertfail":
            yield Step(Kind.TRAP, [operands[1].strip("(")])
        case ["fence" | "membar" | "nanosleep", *_]:
            pass
        case ["bar", "warp", "sync"]:
            yield Step(Kind.WARP_SYNC, operands)
        case ["bar" | "barrier", "sync"] if operands == ["0"]:
            yield Step(Kind.BLOCK_SYNC)
        case ["shfl", "sync", mode, "b32"]:
            yield Step(Kind.SHUFFLE, operands, offset=SHUFFLES.index(mode))
        case ["redux", "sync", *function]:
            yield Step(Kind.REDUCE, operands, ".".join(function))
        case ["vote", "sync", "all" | "any" as mode, "pred"]:
            yield Step(Kind.REDUCE, operands, _VOTES[mode])
        case ["vote", "sync", "ballot", "b32"]:
            yield Step(Kind.COMPUTE, operands[:2], "lanebit.b32")
            yield Step(Kind.REDUCE, [operands[0], operands[0], operands[2]], "or.b32")
        case ["min" | "max", *_] if len(operands) == 4:  # of three numbers, from sm_100 on
            yield Step(Kind.COMPUTE, [_SINK, *operands[1:3]], opcode)
            yield Step(Kind.COMPUTE, [operands[0], _SINK, operands[3]], opcode)
        case _:
            yield Step(Kind.COMPUTE, operands, opcode)


class Program:
    """A kernel that is ready to run. `origins` has the instruction behind each operation."""

    def __init__(self, kernel: Kernel) -> None:
        self.kernel = kernel
        self.origins: list[Instruction] = []
        steps, starts = [], []
        for instruction in kernel.instructions:
            starts.append(len(steps))
            found = list(_steps(instruction))
            steps += found
            self.origins += [instruction] * len(found)
        starts.append(len(steps))

        used = dict.fromkeys(name for step in steps for name in step.operands)
        used |= dict.fromkeys(each.guard.lstrip("!") for each in self.origins if each.guard)
        constants = {name: _value(name) for name in used if _NUMBER.fullmatch(name)}
        constants |= dict.fromkeys(kernel.shared_symbols, SHARED_BASE)
        self.strings = {name: create_string_buffer(text) for name, text in kernel.strings.items()}
        constants |= {name: addressof(buffer) for name, buffer in self.strings.items()}
        variables = [name for name in used if name in kernel.registers]
        names = [*SPECIALS, *kernel.parameters, *constants, _SINK, *variables]
        slots = {name: k for k, name in enumerate(names)}
        if unknown := used.keys() - slots.keys():
            raise UnsupportedError(f"the operands {sorted(unknown)} in {kernel.name}")

        functions = build.functions(step.function for step in steps if step.function)
        self.ops = (Op * (len(steps) + 1))()
        self.ops[-1] = Op(kind=Kind.EXIT, guard=-1)
        for op, step, origin in zip(self.ops, steps, self.origins, strict=False):
            op.kind, op.width, op.count = step.kind, step.width, step.elements
            op.function = functions[step.function] if step.function else None
            offset, guard = step.offset, origin.guard or ""
            op.offset = starts[kernel.labels[offset]] if isinstance(offset, str) else offset
            op.flags = step.flags | (Flag.NEGATED if guard.startswith("!") else 0)
            op.guard = slots[guard.lstrip("!")] if guard else -1
            op.operands[: len(step.operands)] = [slots[name] for name in step.operands]
        self.constants = (c_uint64 * len(constants))(*constants.values())
        self.parameter_sizes = (c_int32 * len(kernel.parameters))(*kernel.parameters.values())
        self.register_count = len(names)
        opcodes = {each.opcode for each in kernel.instructions}
        self.has_fences = any(_ORDERING.intersection(each.split(".")) for each in opcodes)

    def new_launch(self) -> Launch:
        return Launch(
            self.ops,
            self.constants,
            self.parameter_sizes,
            register_count=self.register_count,
            constant_count=len(self.constants),
            parameter_count=len(self.parameter_sizes),
            threads=self.kernel.threads,
            has_fences=self.has_fences,
            fault_op=-1,
            other_op=-1,
        )
