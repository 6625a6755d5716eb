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


class Sides(NamedTuple):
    """Something of the shape of both series: `[features, slots]` each, in lane order."""

    x: Array
    y: Array


@allocating
def _zeros(like: Array, group: Group, features: int) -> Sides:
    columns = group.columns + 2 * group.height + TILE
    return Sides(
        filled(like, features, group.strips * LANES, 0.0),
        filled(like, features, columns * group.across, 0.0),
    )


@inlined
def _slots(group: Group, p: int, side: int) -> tuple[int, int, int]:
    """The length of a member's x or y, the slot of its first step, and the stride of the rest."""
    lengths = group.pairs.y_lengths if side else group.pairs.x_lengths
    length = lengths[entry(lengths, group.pairs, group.members[p])]
    if side:
        return length, LANES + p, group.across
    return length, (length - 1) * group.across + p, -group.across


@allocating
def read(inputs: tuple[Array, Array], group: Group) -> Sides:
    sides = _zeros(inputs[0], group, inputs[0].shape[3])
    for side in range(2):
        for p in range(len(group.members)):
            series = inputs[side][entry(inputs[side], group.pairs, group.members[p])]
            length, first, stride = _slots(group, p, side)
            for feature in range(series.shape[1]):
                packed = sides[side][feature]
                for i in range(length):
                    packed[np.uint64(first + i * stride)] = series[i, feature]
    return sides


@allocating
def open_results(results: tuple[Array, Array], group: Group) -> Sides:
    return _zeros(results[0], group, results[0].shape[3])


@borrowing
def close_results(results: tuple[Array, Array], group: Group, gradients: Sides) -> None:
    for side in range(2):
        for p in range(len(group.members)):
            series = results[side][entry(results[side], group.pairs, group.members[p])]
            length, first, stride = _slots(group, p, side)
            for feature in range(series.shape[1]):
                packed = gradients[side][feature]
                for i in range(length):
                    series[i, feature] = packed[np.uint64(first + i * stride)]


@inlined
def _plus(total: Vector, difference: Vector, metric: int) -> Vector:
    return total + absolute(difference) if metric == L1 else fma(difference, difference, total)


@inlined
def _sum_features(
    sides: Sides, metric: int, group: Group, strip: Strip, steps: tuple[int, int], costs: Array
) -> None:
    across = group.across
    for step in range(steps[0], steps[1], 4):  # four sums at a time hide each other's latency
        at = (strip.first + step) * across
        a = b = c = d = full(costs, 0)
        for feature in range(len(sides.x)):
            x, y = load(sides.x[feature], strip.number * LANES), sides.y[feature]
            a = _plus(a, x - load(y, at), metric)
            b = _plus(b, x - load(y, at + across), metric)
            c = _plus(c, x - load(y, at + 2 * across), metric)
            d = _plus(d, x - load(y, at + 3 * across), metric)
        store(costs, step * LANES, a)
        store(costs, (step + 1) * LANES, b)
        store(costs, (step + 2) * LANES, c)
        store(costs, (step + 3) * LANES, d)


@borrowing
def fill(
    sides: Sides, metric: int, group: Group, strip: Strip, steps: tuple[int, int], costs: Array
) -> None:
    """Fill `costs` for a range of the strip's steps."""
    # A constant metric gives each loop a body without branches.
    if metric == L1:
        _sum_features(sides, np.int64(L1), group, strip, steps, costs)
    else:
        _sum_features(sides, np.int64(SQEUCLIDEAN), group, strip, steps, costs)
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
