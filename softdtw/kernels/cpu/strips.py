"""The recursions over one strip.

Buffers for a strip's cells hold one vector for each step. An *edge* holds a row that one strip
hands to the next, and is updated in place: each step stores a whole vector, and later steps
overwrite all of it but the outermost row.
"""

import math

from softdtw.kernels.cpu.compiling import Array, borrowing, inlined
from softdtw.kernels.cpu.groups import Group, Strip, is_kept
from softdtw.kernels.cpu.vectors import (
    LANES,
    Vector,
    any_lane,
    fma,
    full,
    highest,
    load,
    lowest,
    minimum,
    shift_down,
    shift_up,
    store,
    where,
)
from softdtw.kernels.cpu.weights import at_exponent, from_bits, negligible_bits, normalised

# The rows of the forward edge. Hard DTW keeps its totals in place of the exponents.
EXPONENT, MANTISSA, TANGENT = 0, 1, 2
# The rows of a strip's cells: their costs, the alignment, and its tangent.
COST, MASS, MOVED = 0, 1, 2
LOG2_E = math.log2(math.e)


@inlined
def _from_above(group: Group, edge: Array, at: int, previous: Vector) -> Vector:
    return shift_down(previous, load(edge, at + LANES - group.across), group.across)


@inlined
def _from_below(group: Group, flow: Array, at: int, previous: Vector) -> Vector:
    return shift_up(load(flow, at + group.across - LANES), previous, group.across)


@inlined
def _store_three(array: Array, step: int, diagonal: Vector, up: Vector, left: Vector) -> None:
    store(array, 3 * step * LANES, diagonal)
    store(array, (3 * step + 1) * LANES, up)
    store(array, (3 * step + 2) * LANES, left)


@inlined
def _load_three(array: Array, step: int) -> tuple[Vector, Vector, Vector]:
    at = 3 * step * LANES
    return load(array, at), load(array, at + LANES), load(array, at + 2 * LANES)


@borrowing
def forbid_outside(group: Group, strip: Strip, costs: Array) -> None:
    """Make the cost infinite in the lanes that are outside the band or the pair."""
    every_lane_from = highest(minimum(strip.start, group.columns) + group.lag) - strip.first
    every_lane_until = lowest(strip.stop + group.lag) - strip.first
    step = 0
    while step < strip.steps:
        if every_lane_from <= step < every_lane_until:
            step = every_lane_until
        else:
            kept = is_kept(strip, strip.first + step - group.lag)
            store(costs, step * LANES, where(kept, load(costs, step * LANES), math.inf))
            step += 1


@inlined
def _opening_steps(group: Group, strip: Strip) -> int:
    """The steps, from the strip's first, in which a path may begin."""
    if highest(strip.opening) < 0:
        return 0
    return strip.steps if group.pairs.subsequence else group.height + 1


@borrowing
def soft_forward(
    group: Group, strip: Strip, costs: Array, penalty: Vector, edge: Array, odds: Array
) -> Vector:
    """Carry `edge` down the strip, and fill `odds`, unless empty, with each cell's three ways in.

    Returns each lane's summed cost, which shows any NaN or -inf that the number format hides.
    """
    scale = full(costs, LOG2_E / group.pairs.gamma)
    toll, toll_exponent = from_bits(penalty * scale)
    left = diagonal = full(costs, 1)
    left_exponent = diagonal_exponent = full(costs, math.inf)
    checksum, opening_steps = full(costs, 0), _opening_steps(group, strip)
    for step in range(strip.steps):
        at, cost = (strip.first + step) * group.across, load(costs, step * LANES)
        checksum += cost
        own, own_exponent = from_bits(cost * scale)
        up = _from_above(group, edge[MANTISSA], at, left)
        up_exponent = _from_above(group, edge[EXPONENT], at, left_exponent)
        if step < opening_steps:
            opens = strip.first + step - group.lag < strip.opening
            diagonal, diagonal_exponent = (
                where(opens, 1, diagonal),
                where(opens, 0, diagonal_exponent),
            )

        tolled_up, tolled_left = up_exponent + toll_exponent, left_exponent + toll_exponent
        least = minimum(tolled_up, minimum(tolled_left, diagonal_exponent))
        by_diagonal = at_exponent(diagonal, diagonal_exponent, least)
        by_up = at_exponent(up * toll, tolled_up, least)
        by_left = at_exponent(left * toll, tolled_left, least)
        total = by_diagonal + (by_up + by_left)
        left, left_exponent = normalised(total * own, least + own_exponent)

        if len(odds):
            _store_three(odds, step, by_diagonal, by_up, by_left)
        store(edge[MANTISSA], at, left)
        store(edge[EXPONENT], at, left_exponent)
        diagonal, diagonal_exponent = up, up_exponent
    return checksum


@borrowing
def hard_forward(
    group: Group, strip: Strip, costs: Array, penalty: Vector, edge: Array, odds: Array
) -> Vector:
    """`soft_forward` at γ = 0, where the best way in has all the odds."""
    left = diagonal = full(costs, math.inf)
    checksum, opening_steps = full(costs, 0), _opening_steps(group, strip)
    for step in range(strip.steps):
        at, cost = (strip.first + step) * group.across, load(costs, step * LANES)
        checksum += cost
        up = _from_above(group, edge[EXPONENT], at, left)
        if step < opening_steps:
            diagonal = where(strip.first + step - group.lag < strip.opening, 0, diagonal)
        tolled_up, tolled_left = up + penalty, left + penalty
        least = minimum(tolled_left, minimum(diagonal, tolled_up))
        if len(odds):
            by_diagonal = where(diagonal == least, full(cost, 1), 0)
            by_up = where(tolled_up == least, 1 - by_diagonal, 0)
            _store_three(odds, step, by_diagonal, by_up, 1 - by_diagonal - by_up)
        left = cost + least
        store(edge[EXPONENT], at, left)
        diagonal = up
    return checksum


@borrowing
def tangent_forward(
    group: Group,
    strip: Strip,
    costs: Array,
    penalty: Vector,
    edge: Array,
    odds: Array,
    moves: Array,
) -> None:
    """Carry the totals' tangent down the strip, given the tangents of `costs` and `penalty`.

    `moves` gets the tangents of each cell's three probabilities.
    """
    coldness = 1 / group.pairs.gamma if group.pairs.gamma else 0.0
    left = diagonal = full(costs, 0)
    column = strip.first - group.lag
    for step in range(strip.steps):
        at = (strip.first + step) * group.across
        up = _from_above(group, edge[TANGENT], at, left)
        by_diagonal, by_up, by_left = _load_three(odds, step)
        inverse = 1 / (by_diagonal + (by_up + by_left))
        p_diagonal, p_up, p_left = by_diagonal * inverse, by_up * inverse, by_left * inverse
        via_diagonal = where((by_diagonal > 0) & (column >= strip.opening), diagonal, 0)
        via_up = where(by_up > 0, up + penalty, 0)
        via_left = where(by_left > 0, left + penalty, 0)
        # Taken two ways at a time, so that a sure way in moves by exactly 0.
        to_up = p_diagonal * p_up * ((via_diagonal - via_up) * coldness)
        to_left = p_diagonal * p_left * ((via_diagonal - via_left) * coldness)
        up_to_left = p_up * p_left * ((via_up - via_left) * coldness)
        _store_three(moves, step, 0 - to_up - to_left, to_up - up_to_left, to_left + up_to_left)
        left = fma(p_diagonal, via_diagonal, load(costs, step * LANES))
        left = fma(p_up, via_up, fma(p_left, via_left, left))
        store(edge[TANGENT], at, left)
        diagonal, column = up, column + 1


@borrowing
def backward(
    group: Group, strip: Strip, odds: Array, flow: Array, fed: tuple[int, int], masses: Array
) -> tuple[tuple[int, int], Vector]:
    """Carry the paths' probability, `flow`, up the strip, and fill `masses` with the alignment.

    Flow enters in the columns `fed`, and is followed only until it has died out, which for most
    strips is soon. Returns the range of steps that were filled, and the mass that warped.
    """
    stop = min(strip.steps, fed[1] + group.height - strip.first)
    last_fed = fed[0] + group.height - strip.first
    to_left = to_diagonal = to_above = warps = full(masses, 0)
    negligible = 0.5 ** negligible_bits(masses)
    step = max(stop, 0)
    while step > 0:
        step -= 1
        at = (strip.first + step) * group.across
        mass = to_left + _from_below(group, flow, at + LANES, to_above)
        alive = is_kept(strip, strip.first + step - group.lag) & (mass > negligible)
        by_diagonal, by_up, by_left = _load_three(odds, step)
        share = mass * (1 / (by_diagonal + (by_up + by_left)))
        to_up, to_left = where(alive, share * by_up, 0), where(alive, share * by_left, 0)
        to_above, to_diagonal = to_up + to_diagonal, where(alive, share * by_diagonal, 0)
        warps += to_up + to_left
        store(masses, step * LANES, where(alive, mass, 0))
        store(flow, at + LANES, to_above)
        if step <= last_fed and not any_lane(alive | (to_above > 0)):
            break
    return (step, stop), warps


@borrowing
def tangent_backward(
    group: Group,
    strip: Strip,
    odds: Array,
    moves: Array,
    flow: Array,
    steps: tuple[int, int],
    masses: Array,
    moved: Array,
) -> Vector:
    """The tangent of `backward` over the `steps` it filled: `moved` gets that of `masses`."""
    to_left = to_diagonal = to_above = warps = full(masses, 0)
    for step in range(steps[1] - 1, steps[0] - 1, -1):
        at, mass = (strip.first + step) * group.across, load(masses, step * LANES)
        alive = mass > 0
        change = to_left + _from_below(group, flow, at + LANES, to_above)
        by_diagonal, by_up, by_left = _load_three(odds, step)
        move_diagonal, move_up, move_left = _load_three(moves, step)
        share = change * (1 / (by_diagonal + (by_up + by_left)))
        to_up = where(alive, fma(share, by_up, mass * move_up), 0)
        to_left = where(alive, fma(share, by_left, mass * move_left), 0)
        to_above = to_up + to_diagonal
        to_diagonal = where(alive, fma(share, by_diagonal, mass * move_diagonal), 0)
        warps += to_up + to_left
        store(moved, step * LANES, where(alive, change, 0))
        store(flow, at + LANES, to_above)
    return warps
