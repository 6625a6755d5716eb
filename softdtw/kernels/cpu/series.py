"""Costs computed from two series, and alignments turned into the series' gradients."""

from typing import NamedTuple

import numpy as np

from softdtw.kernels import Metric
from softdtw.kernels.cpu.compiling import Array, allocating, borrowing, filled, inlined
from softdtw.kernels.cpu.groups import MARGIN, Group, Strip, column_slots, entry, window
from softdtw.kernels.cpu.moves import copy_strided, load, slide_forward, store
from softdtw.kernels.cpu.strips import COST, MASS, MOVED
from softdtw.kernels.cpu.vectors import LANES, Vector, absolute, fma, full, highest, sqrt, where

SQEUCLIDEAN, EUCLIDEAN, L1 = map(int, Metric)
MANY_FEATURES = 6
_STEPS_IN_CACHE = 64


class Sides(NamedTuple):
    """Something of the shape of both series: `[features, slots]` each, in lane order."""

    x: Array
    y: Array
    metric: int


@borrowing
def exchange(batches: tuple[Array, Array], group: Group, sides: Sides, writing: bool) -> None:
    """Copy the members' series into `sides`, or if `writing` back out of it."""
    pairs, features = group.pairs, len(sides.x)
    for side in range(2):
        batch, packed = batches[side], sides.y if side else sides.x
        lengths = pairs.y_lengths if side else pairs.x_lengths
        stride = group.across if side else -group.across  # rows are counted from the last
        longest = group.columns if side else group.strips * group.height
        for start in range(0, longest, _STEPS_IN_CACHE):
            for p in range(len(group.members)):
                i, j = entry(batch.shape[:2], pairs.columns, group.members[p])
                length = lengths[entry(lengths.shape[:2], pairs.columns, group.members[p])]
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
def prepare(batches: tuple[Array, Array], metric: int, group: Group) -> Sides:
    """Zeros for the members' share of `batches`."""
    like, features = batches[0], batches[0].shape[3]
    x = filled(like, features, group.strips * LANES, 0.0)
    return Sides(x, filled(like, features, column_slots(group), 0.0), metric)


@inlined
def _plus(total: Vector, difference: Vector, metric: int) -> Vector:
    return total + absolute(difference) if metric == L1 else fma(difference, difference, total)


@inlined
def _four_sums(sides: Sides, x_at: int, y_at: int, stride: int, costs: Array, step: int) -> None:
    """The costs of four steps, whose sums hide each other's latency.

    With a `stride` of 0, each is of one column for all lanes.
    """
    a = b = c = d = full(costs, 0)
    for feature in range(len(sides.x)):
        x, y = load(sides.x[feature], x_at), sides.y[feature]
        a = _plus(a, x - _y_values(y, y_at, stride, np.int64(0)), sides.metric)
        b = _plus(b, x - _y_values(y, y_at, stride, np.int64(1)), sides.metric)
        c = _plus(c, x - _y_values(y, y_at, stride, np.int64(2)), sides.metric)
        d = _plus(d, x - _y_values(y, y_at, stride, np.int64(3)), sides.metric)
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
    if sides.metric == EUCLIDEAN:
        for at in range(steps[0] * LANES, steps[1] * LANES, LANES):
            store(costs, at, sqrt(load(costs, at)))


@inlined
def _sign(x: Vector) -> Vector:
    return where(x > 0, 1, where(x < 0, -1, x))


@inlined
def _over(x: Vector, distance: Vector) -> Vector:
    """`x / distance`, where a distance of 0 is a kink and has no slope."""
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
            slope = _sign(difference) if sides.metric == L1 else difference
            total = fma(slope, _differences(tangents, strip, step, feature), total)
        if sides.metric == EUCLIDEAN:
            total = _over(total, load(costs, step * LANES))
        store(costs, step * LANES, total + total if sides.metric == SQEUCLIDEAN else total)


@borrowing
def _pull(
    sides: Sides, strip: Strip, steps: tuple[int, int], weights: Array, gradients: Sides
) -> None:
    """Add each cell's weight times its slope to the gradient of its x, and take it from its y."""
    if steps[0] >= steps[1]:
        return
    for feature in range(len(sides.x)):
        grad_x, grad_y = gradients.x[feature], gradients.y[feature]
        on_x = load(grad_x, strip.number * LANES)
        on_y = load(grad_y, window(strip, steps[0]))
        for step in range(steps[0], steps[1]):
            weight = load(weights, step * LANES)
            difference = _differences(sides, strip, step, feature)
            slope = _sign(difference) if sides.metric == L1 else difference
            pull = where(weight != 0, weight * slope, 0)
            pull = pull + pull if sides.metric == SQEUCLIDEAN else pull
            on_x += pull
            on_y = slide_forward(on_y - pull, grad_y, window(strip, step), strip.across)
        store(grad_x, strip.number * LANES, on_x)
        store(grad_y, window(strip, steps[1]), on_y)


@borrowing
def drain(
    sides: Sides, strip: Strip, steps: tuple[int, int], cells: Array, gradients: Sides
) -> None:
    """Add the alignment in `cells[MASS]` to the gradients."""
    costs, masses = cells[COST], cells[MASS]
    if sides.metric == EUCLIDEAN:
        fill(sides, strip, steps, costs)
        for at in range(steps[0] * LANES, steps[1] * LANES, LANES):
            store(masses, at, _over(load(masses, at), load(costs, at)))
    _pull(sides, strip, steps, masses, gradients)


@borrowing
def drain_tangent(
    sides: Sides,
    tangents: Sides,
    strip: Strip,
    steps: tuple[int, int],
    cells: Array,
    gradients: Sides,
) -> None:
    """The tangent of `drain`: the alignment moves, and the cost curves."""
    costs, masses, moved = cells[COST], cells[MASS], cells[MOVED]
    if sides.metric == EUCLIDEAN:
        fill(sides, strip, steps, costs)
        places = range(steps[0] * LANES, steps[1] * LANES, LANES)
        for at in places:
            store(masses, at, _over(load(masses, at), load(costs, at)))
        fill_tangent(sides, tangents, strip, steps, costs)
        for at in places:
            weight = load(masses, at)
            store(moved, at, load(moved, at) - where(weight != 0, weight * load(costs, at), 0))
        fill(sides, strip, steps, costs)
        for at in places:
            store(moved, at, _over(load(moved, at), load(costs, at)))
    _pull(sides, strip, steps, moved, gradients)
    if sides.metric != L1:
        _pull(tangents, strip, steps, masses, gradients)
