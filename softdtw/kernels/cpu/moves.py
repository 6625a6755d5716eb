"""Moving vectors: to and from arrays, and across their own lanes."""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import config, types
from numba.extending import intrinsic

from softdtw.kernels.cpu.compiling import cgutils
from softdtw.kernels.cpu.vectors import LANES, TILE, VectorType, shuffle


def _address(context: Any, builder: Any, kind: Any, array: Any, at: Any, lanes: int) -> Any:
    view = context.make_array(kind)(context, builder, array)
    if config.BOUNDSCHECK:
        for index in at, builder.add(at, at.type(lanes - 1)):
            cgutils.do_boundscheck(context, builder, index, view.nitems)
    vector = ir.VectorType(context.get_data_type(kind.dtype), lanes)
    return builder.bitcast(builder.gep(view.data, [at]), vector.as_pointer())


@intrinsic
def load(_: Any, array: Any, at: Any) -> Any:
    """The `LANES` items from flat index `at` of a contiguous array."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(_address(context, builder, array, values[0], values[1], LANES), align=4)

    return VectorType(array.dtype)(array, types.intp), generate


@intrinsic
def store(_: Any, array: Any, at: Any, x: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        address = _address(context, builder, array, values[0], values[1], LANES)
        builder.store(values[2], address, align=4)

    return types.void(array, types.intp, VectorType(array.dtype)), generate


@intrinsic
def copy_strided(
    _: Any, source: Any, start: Any, step: Any, target: Any, at: Any, stride: Any, count: Any
) -> Any:
    """`target.flat[at + k * stride] = source.flat[start + k * step]` for k below `count`."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        def address(kind: Any, array: Any, first: Any, apart: Any) -> Any:
            index = builder.add(first, builder.mul(loop.index, apart))
            return _address(context, builder, kind, array, index, 1)

        # As a vector of one lane, the item is safe from LLVM's slow and futile vectorising.
        with cgutils.for_range(builder, values[6]) as loop:
            item = builder.load(address(source, *values[:3]), align=4)
            builder.store(item, address(target, *values[3:6]), align=4)

    index = types.intp
    return types.void(source, index, index, target, index, index, index), generate


def _for_each_count(builder: Any, count: Any, emit: Callable[[int], Any]) -> Any:
    """`emit(count)` for a power of two that is known only at run time; shuffles need a constant."""
    done = builder.append_basic_block()
    cases = {2**k: builder.append_basic_block() for k in range(LANES.bit_length())}
    switch, results = builder.switch(count, cases[LANES]), []
    for size, block in cases.items():
        switch.add_case(size, block)
        builder.position_at_end(block)
        results.append((emit(size), builder.block))
        builder.branch(done)
    builder.position_at_end(done)
    merged = builder.phi(results[0][0].type)
    for result in results:
        merged.add_incoming(*result)
    return merged


@intrinsic
def rotated(_: Any, x: Any, count: Any) -> Any:
    """`x[count:]` followed by `x[:count]`. Here and below, `count` is a power of two."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        def emit(size: int) -> Any:
            return shuffle(builder, values[0], values[0], range(size, size + LANES))

        return _for_each_count(builder, values[1], emit)

    return x(x, types.intp), generate


def _conveyor(downward: bool) -> Any:
    def typed(_: Any, x: Any, array: Any, at: Any, count: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            vector, array_, at_, count_ = values

            def emit(size: int) -> Any:
                beyond = builder.add(at_, at_.type(LANES))
                leaving, entering = (at_, beyond) if downward else (beyond, at_)
                first = 0 if downward else LANES - size
                target = _address(context, builder, array, array_, leaving, size)
                source = _address(context, builder, array, array_, entering, size)
                builder.store(
                    shuffle(builder, vector, vector, range(first, first + size)), target, 4
                )
                new = builder.load(source, align=4)
                new = shuffle(builder, new, new, [lane % size for lane in range(LANES)])
                if downward:
                    return shuffle(builder, vector, new, range(size, LANES + size))
                return shuffle(builder, new, vector, range(LANES - size, 2 * LANES - size))

            return _for_each_count(builder, count_, emit)

        return x(x, array, types.intp, types.intp), generate

    return intrinsic(typed)


# A vector can stand for a window of an array, and slide along it `count` items at a time: the
# items that leave the window are stored, and those that enter it are loaded.
# slide_forward(x, array, at, count) moves the window from `at` to `at + count`, and
# slide_back(x, array, at, count) from `at + count` to `at`.
slide_forward, slide_back = _conveyor(downward=True), _conveyor(downward=False)


@intrinsic
def transpose(_: Any, source: Any, starts: Any, shift: Any, target: Any, at: Any) -> Any:
    """`target[at + t * LANES + k] = source[starts[k] + shift + t]` for t and k below `TILE`."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        source_, starts_, shift_, target_, at_ = values
        index = builder.load(
            _address(context, builder, starts, starts_, at_.type(0), TILE), align=4
        )
        rows = []
        for k in range(TILE):
            start = builder.add(builder.extract_element(index, ir.IntType(32)(k)), shift_)
            address = _address(context, builder, source, source_, start, TILE)
            rows.append(builder.load(address, align=4))
        half = TILE // 2
        zipped = [lane for k in range(half) for lane in (k, k + TILE)]
        for _ in range(half.bit_length()):  # a perfect shuffle, log2(TILE) times over
            rows = [
                shuffle(builder, rows[k], rows[k + half], [lane + part for lane in zipped])
                for k in range(half)
                for part in (0, half)
            ]
        for t, column in enumerate(rows):
            place = builder.add(at_, at_.type(t * LANES))
            builder.store(column, _address(context, builder, target, target_, place, TILE), align=4)

    return types.void(source, starts, types.intp, target, types.intp), generate
