"""The recursions over one strip.

Buffers for a strip's cells hold one vector for each step. An *edge* holds the row that one strip
hands to the next, and is updated in place. A step's vector is a window on it: as the window slides,
each lane takes over from its neighbour, one row enters from the edge and another leaves for it.
"""

import math

from softdtw.kernels.cpu.compiling import Array, borrowing, inlined
from softdtw.kernels.cpu.groups import NEVER, Strip, is_kept, window
from softdtw.kernels.cpu.moves import load, slide_back, slide_forward, store
from softdtw.kernels.cpu.vectors import (
    LANES,
    Vector,
    any_lane,
    fma,
    full,
    highest,
    lowest,
    minimum,
    where,
)
from softdtw.kernels.cpu.weights import at_exponent, from_bits, negligible_bits, normalised

# The rows of the forward edge. Hard DTW keeps its totals in place of the exponents.
EXPONENT, MANTISSA, TANGENT = 0, 1, 2
# The rows of a strip's cells: their costs, the alignment, and its tangent.
COST, MASS, MOVED = 0, 1, 2
LOG2_E = math.log2(math.e)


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
def forbid_outside(strip: Strip, costs: Array) -> None:
    """Make the cost infinite in the lanes that are outside the band or the pair."""
    every_lane_from = highest(minimum(strip.start, NEVER - LANES) - strip.column)
    every_lane_until = lowest(strip.stop - strip.column)
    step = 0
    while step < strip.steps:
        if every_lane_from <= step < every_lane_until:
            step = every_lane_until
        else:
            kept = is_kept(strip, step)
            store(costs, step * LANES, where(kept, load(costs, step * LANES), math.inf))
            step += 1


@borrowing
def soft_forward(strip: Strip, costs: Array, penalty: Vector, edge: Array, odds: Array) -> Vector:
    """Carry `edge` down the strip, and fill `odds`, unless empty, with each cell's three ways in.

    Returns each lane's summed cost, which shows any NaN or -inf that the number format hides.
    """
    scale = full(costs, LOG2_E / strip.gamma)
    toll, toll_exponent = from_bits(penalty * scale)
    left = diagonal = full(costs, 1)
    left_exponent = diagonal_exponent = full(costs, math.inf)
    checksum = full(costs, 0)
    for step in range(strip.steps):
        at, cost = window(strip, step - 1), load(costs, step * LANES)
        checksum += cost
        own, own_exponent = from_bits(cost * scale)
        up = slide_forward(left, edge[MANTISSA], at, strip.across)
        up_exponent = slide_forward(left_exponent, edge[EXPONENT], at, strip.across)
        if step < strip.opening_steps:
            opens = strip.column + step < strip.opening
            diagonal = where(opens, 1, diagonal)
            diagonal_exponent = where(opens, 0, diagonal_exponent)

        tolled_up, tolled_left = up_exponent + toll_exponent, left_exponent + toll_exponent
        least = minimum(tolled_up, minimum(tolled_left, diagonal_exponent))
        by_diagonal = at_exponent(diagonal, diagonal_exponent, least)
        by_up = at_exponent(up * toll, tolled_up, least)
        by_left = at_exponent(left * toll, tolled_left, least)
        total = by_diagonal + (by_up + by_left)
        left, left_exponent = normalised(total * own, least + own_exponent)

        if len(odds):
            _store_three(odds, step, by_diagonal, by_up, by_left)
        diagonal, diagonal_exponent = up, up_exponent
    store(edge[MANTISSA], window(strip, strip.steps - 1), left)
    store(edge[EXPONENT], window(strip, strip.steps - 1), left_exponent)
    return checksum


@borrowing
def hard_forward(strip: Strip, costs: Array, penalty: Vector, edge: Array, odds: Array) -> Vector:
    """`soft_forward` at γ = 0, where the best way in has all the odds."""
    left = diagonal = full(costs, math.inf)
    checksum = full(costs, 0)
    for step in range(strip.steps):
        at, cost = window(strip, step - 1), load(costs, step * LANES)
        checksum += cost
        up = slide_forward(left, edge[EXPONENT], at, strip.across)
        if step < strip.opening_steps:
            diagonal = where(strip.column + step < strip.opening, 0, diagonal)
        tolled_up, tolled_left = up + penalty, left + penalty
        least = minimum(tolled_left, minimum(diagonal, tolled_up))
        if len(odds):
            by_diagonal = where(diagonal == least, full(cost, 1), 0)
            by_up = where(tolled_up == least, 1 - by_diagonal, 0)
            _store_three(odds, step, by_diagonal, by_up, 1 - by_diagonal - by_up)
        left = cost + least
        diagonal = up
    store(edge[EXPONENT], window(strip, strip.steps - 1), left)
    return checksum


@borrowing
def tangent_forward(
    strip: Strip, costs: Array, penalty: Vector, edge: Array, odds: Array, moves: Array
) -> None:
    """Carry the totals' tangent down the strip, given the tangents of `costs` and `penalty`.

    `moves` gets the tangents of each cell's three probabilities.
    """
    coldness = 1 / strip.gamma if strip.gamma else 0.0
    left = diagonal = full(costs, 0)
    column = strip.column
    for step in range(strip.steps):
        at = window(strip, step - 1)
        up = slide_forward(left, edge[TANGENT], at, strip.across)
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
        diagonal, column = up, column + 1
    store(edge[TANGENT], window(strip, strip.steps - 1), left)


@borrowing
def backward(
    strip: Strip, odds: Array, flow: Array, fed: tuple[int, int], masses: Array
) -> tuple[tuple[int, int], Vector]:
    """Carry the paths' probability, `flow`, up the strip, and fill `masses` with the alignment.

    Flow enters in the columns `fed`, and is followed only until it has died out, which for most
    strips is soon. Returns the range of steps that were filled, and the mass that warped.
    """
    stop = min(strip.steps, fed[1] + strip.height - strip.first)
    last_fed = fed[0] + strip.height - strip.first
    to_left = to_diagonal = to_above = warps = full(masses, 0)
    negligible = 0.5 ** negligible_bits(masses)
    step = max(stop, 0)
    while step > 0:
        step -= 1
        mass = to_left + slide_back(to_above, flow, window(strip, step), strip.across)
        alive = is_kept(strip, step) & (mass > negligible)
        by_diagonal, by_up, by_left = _load_three(odds, step)
        share = mass * (1 / (by_diagonal + (by_up + by_left)))
        to_up, to_left = where(alive, share * by_up, 0), where(alive, share * by_left, 0)
        to_above, to_diagonal = to_up + to_diagonal, where(alive, share * by_diagonal, 0)
        warps += to_up + to_left
        store(masses, step * LANES, where(alive, mass, 0))
        if step <= last_fed and not any_lane(alive | (to_above > 0)):
            break
    if step < stop:
        store(flow, window(strip, step), to_above)
    return (step, stop), warps


@borrowing
def tangent_backward(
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
        at, mass = window(strip, step), load(masses, step * LANES)
        alive = mass > 0
        change = to_left + slide_back(to_above, flow, at, strip.across)
        by_diagonal, by_up, by_left = _load_three(odds, step)
        move_diagonal, move_up, move_left = _load_three(moves, step)
        share = change * (1 / (by_diagonal + (by_up + by_left)))
        to_up = where(alive, fma(share, by_up, mass * move_up), 0)
        to_left = where(alive, fma(share, by_left, mass * move_left), 0)
        to_above = to_up + to_diagonal
        to_diagonal = where(alive, fma(share, by_diagonal, mass * move_diagonal), 0)
        warps += to_up + to_left
        store(moved, step * LANES, where(alive, change, 0))
    if steps[0] < steps[1]:
        store(flow, window(strip, steps[0]), to_above)
    return warps
