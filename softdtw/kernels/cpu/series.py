"""Costs computed from two series, and alignments turned into the series' gradients."""

from typing import Any, NamedTuple

import numpy as np

from softdtw.kernels import CostKind
from softdtw.kernels.cpu.buffers import filled
from softdtw.kernels.cpu.compiling import Array, allocating, borrowing, inlined
from softdtw.kernels.cpu.groups import MARGIN, Group, Strip, column_slots, entry, size_of, window
from softdtw.kernels.cpu.moves import copy_strided, load, slide_forward, store
from softdtw.kernels.cpu.strips import ALIGNMENT, COST, D_ALIGNMENT
from softdtw.kernels.cpu.vectors import LANES, Vector, absolute, fma, full, highest, sqrt, where

SQEUCLIDEAN, EUCLIDEAN, L1 = map(int, CostKind)
MANY_FEATURES = 6
_STEPS_IN_CACHE = 64


class Sides(NamedTuple):
    """Something of the shape of both series: `[features, slots]` each, in lane order."""

    x: Array
    y: Array
    kind: int


@borrowing
def exchange(batches: tuple[Array, Array], group: Group, sides: Sides, writing: bool) -> None:
    """Copy the members' series into `sides`, or if `writing` back out of it."""
    pairs, features = group.pairs, len(sides.x)
    for side in range(2):
        batch, packed = batches[side], sides.y if side else sides.x
        stride = group.across if side else -group.across  # rows are counted from the last
        longest = group.columns if side else group.strips * group.height
        for start in range(0, longest if batch.size else 0, _STEPS_IN_CACHE):
            for p in range(len(group.members)):
                i, j = entry(batch.shape[:2], pairs.columns, group.members[p])
                length = size_of(pairs.sizes, pairs.columns, group.members[p])[side]
                count = min(_STEPS_IN_CACHE, length - start)
                item = ((i * batch.shape[1] + j) * batch.shape[2] + start) * features
                slot = p + (MARGIN if side else (1 - length) * stride) + start * stride
                for _ in range(features):
                    if writing:
                        copy_strided(packed, slot, stride, batch, item, features, count)
                    else:
                        copy_strided(batch, item, features, packed, slot, stride, count)
                    item, slot = item + 1, slot + packed.shape[1]


@allocating
def prepare(batches: tuple[Array, Array], kind: int, group: Group) -> Sides:
    """Zeros for the members' part of `batches`, and no room at all for a batch that is empty."""
    like, features = batches[0], batches[0].shape[3]
    x = filled(like, features, group.strips * LANES * (batches[0].size > 0), 0.0)
    return Sides(x, filled(like, features, column_slots(group) * (batches[1].size > 0), 0.0), kind)


@allocating
def gradients(results: Any) -> tuple[Array, Array]:
    """The results that have the shapes of the inputs."""
    return results.x, results.y


@inlined
def _plus(total: Vector, difference: Vector, kind: int) -> Vector:
    return total + absolute(difference) if kind == L1 else fma(difference, difference, total)


@inlined
def _four_sums(sides: Sides, x_at: int, y_at: int, stride: int, costs: Array, step: int) -> None:
    """The costs of four steps, whose sums hide each other's latency.

    With a `stride` of 0, each is of one column for all lanes.
    """
    a = b = c = d = full(costs, 0)
    for feature in range(len(sides.x)):
        x, y = load(sides.x[feature], x_at), sides.y[feature]
        a = _plus(a, x - _y_values(y, y_at, stride, np.int64(0)), sides.kind)
        b = _plus(b, x - _y_values(y, y_at, stride, np.int64(1)), sides.kind)
        c = _plus(c, x - _y_values(y, y_at, stride, np.int64(2)), sides.kind)
        d = _plus(d, x - _y_values(y, y_at, stride, np.int64(3)), sides.kind)
    store(costs, step * LANES, a)
    store(costs, (step + 1) * LANES, b)
    store(costs, (step + 2) * LANES, c)
    store(costs, (step + 3) * LANES, d)


@inlined
def _y_values(y: Array, at: int, stride: int, k: int) -> Vector:
    return load(y, at + k * stride) if stride else full(y, y[np.uint64(at + k)])


@borrowing
def fill(sides: Sides, strip: Strip, steps: tuple[int, int], costs: Array) -> None:
    """Fill `costs` for a range of the strip's steps."""
    first, stop = steps
    # Unaligned loads would limit many features, so a lone pair is filled by column, then slanted.
    by_column = strip.across == 1 and len(sides.x) >= MANY_FEATURES
    if by_column:
        first = max(first, LANES - strip.first)
        stop = min(stop, highest(strip.stop) - strip.first) + LANES
    for step in range(first, stop, 4):
        y_at, stride = window(strip, step), 0 if by_column else strip.across
        _four_sums(sides, strip.number * LANES, y_at, stride, costs, step)
    distance = LANES // 2 if by_column else 0
    while distance:
        slides = (strip.column - (strip.first - LANES)) & distance != 0
        for at in range(steps[0] * LANES, (steps[1] + distance - 1) * LANES, LANES):
            store(costs, at, where(slides, load(costs, at + distance * LANES), load(costs, at)))
        distance //= 2
    if sides.kind == EUCLIDEAN:
        for at in range(steps[0] * LANES, steps[1] * LANES, LANES):
            store(costs, at, sqrt(load(costs, at)))


@inlined
def _sign(x: Vector) -> Vector:
    return where(x > 0, 1, where(x < 0, -1, x))


@inlined
def _over(x: Vector, distance: Vector) -> Vector:
    """`x / distance`, where a distance of 0 is a kink and has no gradient."""
    return where((distance != 0) & (x != 0), x / distance, 0)


@inlined
def _differences(sides: Sides, strip: Strip, step: int, feature: int) -> Vector:
    x = load(sides.x[feature], strip.number * LANES)
    return x - load(sides.y[feature], window(strip, step))


@borrowing
def fill_tangent(
    sides: Sides, tangents: Sides, strip: Strip, steps: tuple[int, int], costs: Array
) -> None:
    """Replace the `costs` that `fill` left by their tangents."""
    for step in range(steps[0], steps[1]):
        total = full(costs, 0)
        for feature in range(len(sides.x)):
            difference = _differences(sides, strip, step, feature)
            direction = _sign(difference) if sides.kind == L1 else difference
            total = fma(direction, _differences(tangents, strip, step, feature), total)
        if sides.kind == EUCLIDEAN:
            total = _over(total, load(costs, step * LANES))
        store(costs, step * LANES, total + total if sides.kind == SQEUCLIDEAN else total)


@borrowing
def _add_differences(
    sides: Sides, strip: Strip, steps: tuple[int, int], factors: Array, sums: Sides
) -> None:
    """Add each cell's factor times `∂C/∂x` to the sum of its x, and take it from that of its y."""
    if steps[0] >= steps[1]:
        return
    for feature in range(len(sides.x)):
        sum_x, sum_y = sums.x[feature], sums.y[feature]
        on_x = on_y = full(factors, 0)
        if len(sum_y):
            on_y = load(sum_y, window(strip, steps[0]))
        for step in range(steps[0], steps[1]):
            factor = load(factors, step * LANES)
            difference = _differences(sides, strip, step, feature)
            direction = _sign(difference) if sides.kind == L1 else difference
            term = where(factor != 0, factor * direction, 0)
            term = term + term if sides.kind == SQEUCLIDEAN else term
            on_x += term
            if len(sum_y):
                on_y = slide_forward(on_y - term, sum_y, window(strip, step), strip.across)
        if len(sum_x):
            store(sum_x, strip.number * LANES, load(sum_x, strip.number * LANES) + on_x)
        if len(sum_y):
            store(sum_y, window(strip, steps[1]), on_y)


@borrowing
def _divide_by_distances(
    sides: Sides, strip: Strip, steps: tuple[int, int], factors: Array, costs: Array
) -> None:
    fill(sides, strip, steps, costs)
    for at in range(steps[0] * LANES, steps[1] * LANES, LANES):
        store(factors, at, _over(load(factors, at), load(costs, at)))


@borrowing
def add_gradient(
    sides: Sides,
    group: Group,
    strip: Strip,
    steps: tuple[int, int],
    by_cost: Array,
    costs: Array,
    sums: Sides,
) -> None:
    """Add a strip's part of the series' gradients, from `∂V/∂C`. `costs` is room to work in."""
    if sides.kind == EUCLIDEAN:
        _divide_by_distances(sides, strip, steps, by_cost, costs)
    _add_differences(sides, strip, steps, by_cost, sums)


@borrowing
def add_curvature(
    sides: Sides, tangents: Sides, strip: Strip, steps: tuple[int, int], cells: Array, sums: Sides
) -> None:
    """Add the part of a Hessian product that comes from the cost's own second derivative.

    For the Euclidean cost some of it lies along x - y, and is left in `cells` for `add_gradient`.
    """
    costs, by_cost, d_by_cost = cells[COST], cells[ALIGNMENT], cells[D_ALIGNMENT]
    if sides.kind == EUCLIDEAN:
        _divide_by_distances(sides, strip, steps, by_cost, costs)
        fill_tangent(sides, tangents, strip, steps, costs)
        for at in range(steps[0] * LANES, steps[1] * LANES, LANES):
            factor = load(by_cost, at)
            along = where(factor != 0, factor * load(costs, at), 0)
            store(d_by_cost, at, load(d_by_cost, at) - along)
    if sides.kind != L1:
        _add_differences(tangents, strip, steps, by_cost, sums)
