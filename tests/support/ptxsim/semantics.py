"""What each arithmetic opcode computes, as C over a warp's 32 lanes. Others are refused.

To add one, add a line to a table below. Its key is the opcode without its types, `.rn` or `.ftz`;
its operands are `a` to `d`, and `c/numbers.h` has the helpers.
"""

import re

from tests.support.ptxsim.ptx import UnsupportedError

_ORDERS = {"eq": "==", "lt": "<", "le": "<=", "gt": ">", "ge": ">="}
_OPPOSITES = {"ltu": ">=", "leu": ">", "gtu": "<=", "geu": "<", "neu": "=="}
_ANY = {"add": "a + b", "sub": "a - b", "mul": "a * b", "neg": "-a"}
_ANY |= {f"setp.{name}": f"a {sign} b" for name, sign in _ORDERS.items()}

_INTEGER = _ANY | {
    "mov": "a",
    "selp": "c & 1 ? a : b",
    "exch": "b",
    "cas": "a == b ? c : a",
    "and": "a & b",
    "or": "a | b",
    "xor": "a ^ b",
    "not": "~a",
    "abs": "a < 0 ? -a : a",
    "min": "a < b ? a : b",
    "max": "a > b ? a : b",
    "min.relu": "a < 0 || b < 0 ? 0 : a < b ? a : b",
    "max.relu": "a < 0 && b < 0 ? 0 : a > b ? a : b",
    "mul.lo": "a * b",
    "mad.lo": "a * b + c",
    "mul.hi": "({wide})a * b >> {bits}",
    "mul.wide": "({wide})a * b",
    "mad.wide": "({wide})a * b + C[lane]",
    "div": "!b ? -1 : {signed} && b == -1 ? -a : a / b",
    "rem": "!b ? -1 : {signed} && b == -1 ? 0 : a % b",
    "shl": "(u32)B[lane] < {bits} ? (u64)a << (B[lane] & 63) : 0",
    "shr": "(u32)B[lane] < {bits} ? a >> (B[lane] & 63) : {signed} && a < 0 ? -1 : 0",
    "shf.l.wrap": "((u64)b << 32 | a) << (c & 31) >> 32",
    "shf.r.wrap": "((u64)b << 32 | a) >> (c & 31)",
    "bfe": "field(a, b, c, {bits}, {signed})",
    "bfi": "insert(a, b, c, d)",
    "prmt": "permute(a, b, c)",
    "lop3": "truth_table(a, b, c, d)",
    "popc": "__builtin_popcountll(a)",
    "clz": "a ? __builtin_clzll(a) - 64 + {bits} : {bits}",
    "setp.ne": "a != b",
    # Not PTX: the steps that a `mov` of a vector, and a ballot, are made of.
    "pack": "(a & (1ul << {bits} / 2) - 1) | b << {bits} / 2",
    "lower": "a & (1ul << {bits} / 2) - 1",
    "upper": "a >> {bits} / 2",
    "lanebit": "(a & 1) << lane",
}

_FLOAT = _ANY | {
    "fma": "fma{f}(a, b, c)",
    "div": "a / b",
    "rcp": "1 / a",
    "sqrt": "sqrt{f}(a)",
    "abs": "fabs{f}(a)",
    "copysign": "copysign{f}(b, a)",
    "min": "least(a, b)",
    "max": "most(a, b)",
    "min.NaN": "a != a || b != b ? NAN : least(a, b)",
    "max.NaN": "a != a || b != b ? NAN : most(a, b)",
    "setp.ne": "a < b || a > b",
    "setp.equ": "!(a < b || a > b)",
    "setp.nan": "a != a || b != b",
    "setp.num": "a == a && b == b",
    **{f"setp.{name}": f"!(a {sign} b)" for name, sign in _OPPOSITES.items()},
}

# The PTX manual's bounds. Rounding to the result's type adds half an ulp to those in ulps.
_APPROXIMATE = {
    "ex2.approx.f32": "within(2, exp2(a), error)",
    "lg2.approx.f32": "approximate_log2(a, error)",
    "div.full.f32": "within(1.5, (f64)a / b, error)",
    "div.approx.f32": "within(1.5, (f64)a / b, error)",
    "rcp.approx.f32": "within(0.5, 1.0 / a, error)",
    "sqrt.approx.f32": "within(1, sqrt(a), error)",
    "rsqrt.approx.f32": "within(1.5, 1 / sqrt(a), error)",
    "rsqrt.approx.f64": "1 / sqrt(a)",
    "rcp.approx.ftz.f64": "upper_half(1 / upper_half(a))",
    "rsqrt.approx.ftz.f64": "upper_half(1 / sqrt(upper_half(a)))",
}
_ROUNDINGS = {"rni": "rint", "rzi": "trunc", "rmi": "floor", "rpi": "ceil"}
_TYPE = re.compile(r"[bus](?:8|16|32|64)|f32|f64|pred")


def _conversion(words: list[str], result: str, given: str) -> str | None:
    if not words:
        return "a"
    if len(words) > 1 or words[0] not in _ROUNDINGS:
        return None
    whole = f"{_ROUNDINGS[words[0]]}(a)"
    if result[0] == "f":
        return whole
    bits = int(result[1:]) - (result[0] == "s")
    lowest = f"-0x1p{bits}" if result[0] == "s" else "0.0"
    nan = "0" if given == "f32" and result[1:] != "64" else f"1ul << {int(result[1:]) - 1}"
    top = f"({result}){2**bits - 1}ul"
    return f"a != a ? {nan} : {whole} >= 0x1p{bits} ? {top} : ({result})fmax({whole}, {lowest})"


def _statements(opcode: str, shift: int = 0) -> str:
    """C that sets `word` to a lane's result, from the operands' bits above `shift`."""
    words = opcode.split(".")
    types = [word for word in words if _TYPE.fullmatch(word)]
    if not types:
        raise UnsupportedError(opcode)
    name = ".".join(word for word in words if word not in (*types, "rn", "ftz"))
    result, given = types[0], types[-1]
    if name in ("mov", "selp", "exch") and given[0] == "f":  # these keep a NaN's bits
        result = given = f"b{given[1:]}"
    if words[0] == "cvt":
        expression = _conversion(name.split(".")[1:], result, given)
    elif given[0] == "f":
        expression = (
            _APPROXIMATE.get(opcode) or _APPROXIMATE.get(f"{name}.{given}") or _FLOAT.get(name)
        )
    else:
        expression = _INTEGER.get(name)
    if expression is None:
        raise UnsupportedError(opcode)

    bits, signed = 1 if given == "pred" else int(given[1:]), given[0] == "s"
    wide = f"{'s' if signed else 'u'}{2 * bits}"
    expression = expression.format(bits=bits, signed=int(signed), wide=wide, f="f" * (bits == 32))
    result = "pred" if words[0] == "setp" else wide if "wide" in words else result
    flush = "flush" if "ftz" in words else ""
    read = {"f32": flush + "(as_f32({}))", "f64": "as_f64({})", "pred": "{} & 1"}.get(given, "{}")
    write = {"f32": f"result_f32({flush}(x))", "f64": "bits_f64(x)", "pred": "x & 1"}.get(
        result, "x"
    )
    sources = {each: f"({each.upper()}[lane] >> {shift})" for each in "abcd"}
    reads = ", ".join(f"{each} = {read.format(source)}" for each, source in sources.items())
    return f"{{ {given} {reads}; {result} x = {expression}; word = {write}; }}"


def body_of(opcode: str) -> str:
    """The body of a `Function`, as `c/machine.h` declares it."""
    if opcode.endswith(".f32x2"):  # two numbers in a register
        lower, upper = (_statements(opcode.removesuffix("x2"), shift) for shift in (0, 32))
        lane = f"{lower} u64 lower = word; {upper} out[lane] = lower | word << 32;"
    else:
        lane = f"{_statements(opcode)} out[lane] = word;"
    return f"#pragma GCC ivdep\nfor (int lane = 0; lane < 32; lane++) {{ u64 word; {lane} }}"
