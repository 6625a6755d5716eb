"""SIMD vectors for Numba: `LANES` numbers that move through arithmetic as one value.

LLVM maps them onto whatever registers the machine has. Operators work lane by lane, comparisons
give masks, and a scalar operand is spread over the lanes in the vector's own type.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic, lower_builtin, models, register_model

from softdtw.kernels.cpu.compiling import LANES as LANES
from softdtw.kernels.cpu.compiling import AbstractTemplate, cgutils, infer_global

Vector = Any  # the annotation for a `VectorType` value in compiled code

TILE = LANES // 2
_I32 = ir.IntType(32)


class VectorType(types.Type):
    def __init__(self, dtype: types.Type) -> None:
        self.dtype = dtype
        super().__init__(f"Vector({dtype})")


MASK = VectorType(types.boolean)


@register_model(VectorType)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: VectorType) -> None:
        element = manager.lookup(kind.dtype).get_value_type()
        super().__init__(manager, kind, ir.VectorType(element, LANES))


def shuffle(builder: Any, first: Any, second: Any, lanes: Any) -> Any:
    lanes = list(lanes)
    return builder.shuffle_vector(first, second, ir.VectorType(_I32, len(lanes))(lanes))


def _spread(context: Any, builder: Any, value: Any, given: Any, kind: VectorType) -> Any:
    if isinstance(given, VectorType):
        return value
    empty = context.get_value_type(kind)(ir.Undefined)
    scalar = context.cast(builder, value, given, kind.dtype)
    return shuffle(builder, builder.insert_element(empty, scalar, _I32(0)), empty, [0] * LANES)


def _call(builder: Any, name: str, result: Any, *values: Any) -> Any:
    kind = values[0].type
    element = {"float": "f32", "double": "f64"}.get(str(kind.element), str(kind.element))
    signature = ir.FunctionType(result, [each.type for each in values])
    function = cgutils.get_or_insert_function(
        builder.module, signature, f"llvm.{name}.v{LANES}{element}"
    )
    return builder.call(function, values)


def _lanewise(given: tuple[Any, ...], emit: Callable[..., Any], result: Any = None) -> Any:
    """The signature and code of `emit(builder, *vectors)`."""
    vectors = [each for each in given if isinstance(each, VectorType)]
    kind = next((each for each in vectors if each != MASK), MASK)

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        operands = zip(values, signature.args, strict=True)
        return emit(builder, *(_spread(context, builder, *each, kind) for each in operands))

    return (result or kind)(*given), generate


def _operator(function: Any, emit: Callable[..., Any], result: Any = None) -> None:
    @infer_global(function)
    class Typing(AbstractTemplate):
        def generic(self, given: tuple[Any, ...], _: Any) -> Any:
            if any(isinstance(each, VectorType) for each in given):
                return _lanewise(given, emit, result)[0]
            return None

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return _lanewise(signature.args, emit)[1](context, builder, signature, values)

    for operands in (
        (VectorType, VectorType),
        (VectorType, types.Number),
        (types.Number, VectorType),
    ):
        lower_builtin(function, *operands)(generate)


def _is_integer(value: Any) -> bool:
    return isinstance(value.type.element, ir.IntType)


def _arithmetic(name: str) -> Callable[..., Any]:
    return lambda b, x, y: getattr(b, name if _is_integer(x) else f"f{name}")(x, y)


def _comparison(symbol: str) -> Callable[..., Any]:
    floats = "fcmp_unordered" if symbol == "!=" else "fcmp_ordered"  # as in Python, for NaN
    return lambda b, x, y: getattr(b, "icmp_signed" if _is_integer(x) else floats)(symbol, x, y)


for _name, _instruction in {"add": "add", "sub": "sub", "mul": "mul", "truediv": "div"}.items():
    _operator(getattr(operator, _name), _arithmetic(_instruction))
    _operator(getattr(operator, f"i{_name}"), _arithmetic(_instruction))
for _name, _instruction in {
    "and_": "and_",
    "or_": "or_",
    "lshift": "shl",
    "rshift": "lshr",
}.items():
    _operator(getattr(operator, _name), getattr(ir.IRBuilder, _instruction))
for _name, _symbol in {
    "lt": "<",
    "le": "<=",
    "gt": ">",
    "ge": ">=",
    "eq": "==",
    "ne": "!=",
}.items():
    _operator(getattr(operator, _name), _comparison(_symbol), MASK)


def _llvm_function(name: str) -> Any:
    return intrinsic(lambda _, x: _lanewise((x,), lambda b, v: _call(b, name, v.type, v)))


def _reduction(name: str) -> Any:
    def emit(builder: Any, vector: Any) -> Any:
        return _call(builder, f"vector.reduce.{name}", vector.type.element, vector)

    return intrinsic(lambda _, x: _lanewise((x,), emit, x.dtype))


rint, sqrt, absolute = map(_llvm_function, ("rint", "sqrt", "fabs"))
any_lane, lowest, highest = map(_reduction, ("or", "smin", "smax"))


@intrinsic
def fma(_: Any, x: Any, y: Any, z: Any) -> Any:
    """`x * y + z`."""
    return _lanewise((x, y, z), lambda b, *v: _call(b, "fmuladd", v[0].type, *v))


@intrinsic
def where(_: Any, mask: Any, chosen: Any, other: Any) -> Any:
    return _lanewise((mask, chosen, other), ir.IRBuilder.select)


@intrinsic
def minimum(_: Any, x: Any, y: Any) -> Any:
    return _lanewise((x, y), lambda b, u, v: b.select(_comparison("<")(b, u, v), u, v))


@intrinsic
def full(_: Any, like: Any, number: Any) -> Any:
    """`number` in every lane, in the type of the array or vector `like`."""
    kind = VectorType(like.dtype)
    return kind(like, number), lambda c, b, s, v: _spread(c, b, v[1], s.args[1], kind)


@intrinsic
def reinterpret(_: Any, x: Any) -> Any:
    """The same bits: floats as integers, or integers as floats."""
    family = "int" if isinstance(x.dtype, types.Float) else "float"
    kind = VectorType(getattr(types, f"{family}{x.dtype.bitwidth}"))
    return kind(x), lambda c, b, s, v: b.bitcast(v[0], c.get_value_type(kind))


@intrinsic
def is_double(_: Any, like: Any) -> Any:
    """Whether an array or vector is float64. It is a constant, so branches on it cost nothing."""
    return types.boolean(like), lambda *_: ir.IntType(1)(int(like.dtype == types.float64))


@intrinsic
def lane_of(_: Any, x: Any, lane: Any) -> Any:
    return x.dtype(x, types.intp), lambda c, b, s, v: b.extract_element(*v)


@intrinsic
def with_lane(_: Any, x: Any, lane: Any, number: Any) -> Any:
    return x(x, types.intp, x.dtype), lambda c, b, s, v: b.insert_element(v[0], v[2], v[1])
