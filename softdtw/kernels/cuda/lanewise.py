"""Loads and stores of one number in each lane, as single instructions.

A *relaxed* store is one that another block may read meanwhile. Triton's only one is an exchange,
whose reply the next chunk would wait for. The others are here because Triton searches the whole
kernel for the best layout of each `tl.load` and `tl.store`, which took most of the time to compile.
"""

import triton
import triton.language as tl


@triton.jit
def load_each(address: tl.tensor, wanted: tl.tensor = True, other: tl.tensor = 0) -> tl.tensor:
    """`tl.load` for int64 or float32."""
    DTYPE: tl.constexpr = address.dtype.element_ty
    bits: tl.constexpr = "b32" if DTYPE.is_fp32() else "b64"
    code: tl.constexpr = "mov." + bits + " $0, $3; @$2 ld.global." + bits + " $0, [$1];"
    registers: tl.constexpr = "=&f,l,b,f" if DTYPE.is_fp32() else "=&l,l,b,l"
    operands = [address.to(tl.int64), tl.cast(wanted, tl.int1), tl.cast(other, DTYPE)]
    return tl.inline_asm_elementwise(code, registers, operands, operands[2].dtype, False, 1)


@triton.jit
def store_each(
    address: tl.tensor, word: tl.tensor, wanted: tl.tensor = True, RELAXED: tl.constexpr = False
) -> None:
    """`tl.store` for int64."""
    store: tl.constexpr = "st.relaxed.gpu" if RELAXED else "st"
    code: tl.constexpr = "@$2 " + store + ".global.b64 [$1], $3; mov.b32 $0, 0;"
    operands = [address.to(tl.int64), tl.cast(wanted, tl.int1), word]
    tl.inline_asm_elementwise(code, "=r,l,b,l", operands, tl.int32, False, 1)
