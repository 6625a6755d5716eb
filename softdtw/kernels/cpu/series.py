"""Costs computed from two series, and alignments turned into the series' gradients."""

from typing import NamedTuple

import numpy as np

from softdtw.kernels import Metric
from softdtw.kernels.cpu.compiling import Array, allocating, borrowing, filled, inlined
from softdtw.kernels.cpu.groups import Group, Strip, entry
from softdtw.kernels.cpu.strips import COST, MASS, MOVED
from softdtw.kernels.cpu.vectors import (
    LANES,
    TILE,
    Vector,
    absolute,
    fma,
    full,
    load,
    shift_down,
    sqrt,
    store,
    where,
)

SQEUCLIDEAN, EUCLIDEAN, L1 = map(int, Metric)
MANY_FEATURES = 6
_STEPS_IN_CACHE = 64


class Sides(NamedTuple):
    """Something of the shape of both series: `[features, slots]` each, in lane order."""

    x: Array
    y: Array


@borrowing
def _exchange(batches: tuple[Array, Array], group: Group, sides: Sides, writing: bool) -> None:
    """Copy the members' series into `sides`, or if `writing` back out of it."""
    pairs, across = group.pairs, group.across
    for side in range(2):
        batch, packed = batches[side], sides[side]
        lengths = pairs.y_lengths if side else pairs.x_lengths
        longest = group.columns if side else group.strips * group.height
        for start in range(0, longest, _STEPS_IN_CACHE):
            for p in range(len(group.members)):
                series = batch[entry(batch, pairs, group.members[p])]
                length = lengths[entry(lengths, pairs, group.members[p])]
                first, stride = (
                    (LANES + p, across) if side else ((length - 1) * across + p, -across)
                )
                for feature in range(np.uint64(len(packed))):
                    for i in range(start, min(start + _STEPS_IN_CACHE, length)):
                        slot = np.uint64(first + i * stride)
                        if writing:
                            series[np.uint64(i), feature] = packed[feature, slot]
                        else:
                            packed[feature, slot] = series[np.uint64(i), feature]


@allocating
def open_results(results: tuple[Array, Array], group: Group) -> Sides:
    like, features = results[0], results[0].shape[3]
    columns = group.columns + 2 * group.height + TILE
    return Sides(
        filled(like, features, group.strips * LANES, 0.0),
        filled(like, features, columns * group.across, 0.0),
    )


@allocating
def read(inputs: tuple[Array, Array], group: Group) -> Sides:
    sides = open_results(inputs, group)
    _exchange(inputs, group, sides, np.bool_(False))
    return sides


@inlined
def close_results(results: tuple[Array, Array], group: Group, gradients: Sides) -> None:
    _exchange(results, group, gradients, np.bool_(True))


@inlined
def _plus(total: Vector, difference: Vector, metric: int) -> Vector:
    return total + absolute(difference) if metric == L1 else fma(difference, difference, total)


@inlined
def _four_sums(
    sides: Sides, metric: int, x_at: int, y_at: int, stride: int, costs: Array, step: int
) -> None:
    """The costs of four steps, whose sums hide each other's latency.

    With a `stride` of 0, each is of one column for all lanes.
    """
    a = b = c = d = full(costs, 0)
    for feature in range(len(sides.x)):
        x, y = load(sides.x[feature], x_at), sides.y[feature]
        a = _plus(a, x - _y_values(y, y_at, stride, np.int64(0)), metric)
        b = _plus(b, x - _y_values(y, y_at, stride, np.int64(1)), metric)
        c = _plus(c, x - _y_values(y, y_at, stride, np.int64(2)), metric)
        d = _plus(d, x - _y_values(y, y_at, stride, np.int64(3)), metric)
    store(costs, step * LANES, a)
    store(costs, (step + 1) * LANES, b)
    store(costs, (step + 2) * LANES, c)
    store(costs, (step + 3) * LANES, d)


@inlined
def _y_values(y: Array, at: int, stride: int, k: int) -> Vector:
    return load(y, at + k * stride) if stride else full(y, y[np.uint64(at + k)])


@borrowing
def fill(
    sides: Sides, metric: int, group: Group, strip: Strip, steps: tuple[int, int], costs: Array
) -> None:
    """Fill `costs` for a range of the strip's steps."""
    first, stop = steps
    # Unaligned loads would limit many features, so a lone pair is filled by column, then slanted.
    by_column = group.across == 1 and len(sides.x) >= MANY_FEATURES
    if by_column:
        first, stop = (
            max(first, LANES - strip.first),
            min(stop, group.columns - strip.first) + LANES,
        )
    for step in range(first, stop, 4):
        y_at, stride = (strip.first + step) * group.across, 0 if by_column else group.across
        _four_sums(sides, metric, strip.number * LANES, y_at, stride, costs, step)
    distance = LANES // 2 if by_column else 0
    while distance:
        slides = (LANES - group.lag) & distance != 0
        for at in range(steps[0] * LANES, (steps[1] + distance - 1) * LANES, LANES):
            store(costs, at, where(slides, load(costs, at + distance * LANES), load(costs, at)))
        distance //= 2
    if metric == EUCLIDEAN:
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
def _differences(sides: Sides, group: Group, strip: Strip, step: int, feature: int) -> Vector:
    x = load(sides.x[feature], strip.number * LANES)
    return x - load(sides.y[feature], (strip.first + step) * group.across)


@borrowing
def fill_tangent(
    sides: Sides,
    tangents: Sides,
    metric: int,
    group: Group,
    strip: Strip,
    steps: tuple[int, int],
    costs: Array,
) -> None:
    """Replace the `costs` that `fill` left by their tangents."""
    for step in range(steps[0], steps[1]):
        total = full(costs, 0)
        for feature in range(len(sides.x)):
            difference = _differences(sides, group, strip, step, feature)
            slope = _sign(difference) if metric == L1 else difference
            total = fma(slope, _differences(tangents, group, strip, step, feature), total)
        if metric == EUCLIDEAN:
            total = _over(total, load(costs, step * LANES))
        store(costs, step * LANES, total + total if metric == SQEUCLIDEAN else total)


@borrowing
def _pull(
    sides: Sides,
    metric: int,
    group: Group,
    strip: Strip,
    steps: tuple[int, int],
    weights: Array,
    gradients: Sides,
) -> None:
    """Add each cell's weight times its slope to the gradient of its x, and take it from its y."""
    across = group.across
    for feature in range(len(sides.x)):
        grad_x, grad_y = gradients.x[feature], gradients.y[feature]
        on_x = load(grad_x, strip.number * LANES)
        on_y = load(grad_y, (strip.first + steps[0]) * across)
        for step in range(steps[0], steps[1]):
            at, weight = (strip.first + step) * across, load(weights, step * LANES)
            difference = _differences(sides, group, strip, step, feature)
            slope = _sign(difference) if metric == L1 else difference
            pull = where(weight != 0, weight * slope, 0)
            pull = pull + pull if metric == SQEUCLIDEAN else pull
            on_x, on_y = on_x + pull, on_y - pull
            store(grad_y, at, on_y)
            on_y = shift_down(on_y, load(grad_y, at + LANES), across)
        store(grad_x, strip.number * LANES, on_x)


@borrowing
def drain(
    sides: Sides,
    metric: int,
    group: Group,
    strip: Strip,
    steps: tuple[int, int],
    cells: Array,
    gradients: Sides,
) -> None:
    """Add the alignment in `cells[MASS]` to the gradients."""
    costs, masses = cells[COST], cells[MASS]
    if metric == EUCLIDEAN:
        fill(sides, metric, group, strip, steps, costs)
        for at in range(steps[0] * LANES, steps[1] * LANES, LANES):
            store(masses, at, _over(load(masses, at), load(costs, at)))
    _pull(sides, metric, group, strip, steps, masses, gradients)


@borrowing
def drain_tangent(
    sides: Sides,
    tangents: Sides,
    metric: int,
    group: Group,
    strip: Strip,
    steps: tuple[int, int],
    cells: Array,
    gradients: Sides,
) -> None:
    """The tangent of `drain`: the alignment moves, and the cost curves."""
    costs, masses, moved = cells[COST], cells[MASS], cells[MOVED]
    if metric == EUCLIDEAN:
        fill(sides, metric, group, strip, steps, costs)
        places = range(steps[0] * LANES, steps[1] * LANES, LANES)
        for at in places:
            store(masses, at, _over(load(masses, at), load(costs, at)))
        fill_tangent(sides, tangents, metric, group, strip, steps, costs)
        for at in places:
            weight = load(masses, at)
            store(moved, at, load(moved, at) - where(weight != 0, weight * load(costs, at), 0))
        fill(sides, metric, group, strip, steps, costs)
        for at in places:
            store(moved, at, _over(load(moved, at), load(costs, at)))
    _pull(sides, metric, group, strip, steps, moved, gradients)
    if metric != L1:
        _pull(tangents, metric, group, strip, steps, masses, gradients)
