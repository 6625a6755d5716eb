"""The recursions over one strip.

    forward    R[i, j] = softmin_γ over s of (R[before s] + w[s] · C[i, j] + π[s])
               P[i, j, s] = exp((R[i, j] - R[before s] - w[s] · C[i, j] - π[s]) / γ)
    backward   E[i, j] = Σ over s of E[after s] · P[after s, s],   and ∂V/∂C = E · Σ w[s] · P[s]

P, the transition probabilities, is stored up to a factor for each cell. Names in `d_` are tangents.

Buffers for a strip's cells hold one vector for each step. An *edge* holds the row that one strip
hands to the next, and is updated in place. A step's vector is a window on it: as the window slides,
each lane takes over from its neighbour, one row enters from the edge and another leaves for it.
"""

import math

from softdtw.kernels.cpu.compiling import Array, borrowing, inlined
from softdtw.kernels.cpu.groups import NEVER, Strip, is_kept, window
from softdtw.kernels.cpu.moves import load, slide_back, slide_forward, store
from softdtw.kernels.cpu.scaled import at_exponent, from_bits, negligible_bits, normalised, times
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

# The rows of the forward edge. Hard DTW keeps its totals in place of the exponents.
EXPONENT, MANTISSA, TANGENT = 0, 1, 2
# The rows of a strip's cells.
COST, ALIGNMENT, D_ALIGNMENT = 0, 1, 2
LOG2_E = math.log2(math.e)

BySteps = tuple[Vector, Vector, Vector]
"""For the diagonal step, the step from above and the step from the left."""


@inlined
def _store_three(array: Array, step: int, diagonal: Vector, up: Vector, left: Vector) -> None:
    store(array, 3 * step * LANES, diagonal)
    store(array, (3 * step + 1) * LANES, up)
    store(array, (3 * step + 2) * LANES, left)


@inlined
def _load_three(array: Array, step: int) -> BySteps:
    at = 3 * step * LANES
    return load(array, at), load(array, at + LANES), load(array, at + 2 * LANES)


@inlined
def _weighted(strip: Strip, weights: Array, cost: Vector) -> BySteps:
    """`w[s] · cost`. In the first row the diagonal step is the start of a path, and weighs 1."""
    return where(strip.row == 0, cost, cost * weights[0]), cost * weights[1], cost * weights[2]


@inlined
def _weighted_or_forbidden(strip: Strip, weights: Array, cost: Vector) -> BySteps:
    allowed, (diagonal, up, left) = cost < math.inf, _weighted(strip, weights, cost)
    return where(allowed, diagonal, cost), where(allowed, up, cost), where(allowed, left, cost)


@inlined
def _factor(bits: Vector) -> tuple[Vector, Vector]:
    """`from_bits`, with a mantissa that is a number even for a factor of 0."""
    mantissa, exponent = from_bits(bits)
    return where(exponent < math.inf, mantissa, 1), exponent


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
def soft_forward(
    strip: Strip, costs: Array, penalties: BySteps, weights: Array, edge: Array, transitions: Array
) -> Vector:
    """Carry `exp(-R / γ)` down the strip in `edge`, and fill `transitions` unless it is empty.

    Returns each lane's summed cost, which shows any NaN or -inf that the number format hides.
    """
    scale = full(costs, LOG2_E / strip.gamma)
    up_penalty, left_penalty = _factor(penalties[1] * scale), _factor(penalties[2] * scale)
    if weights is not None:
        diagonal_penalty = _factor(where(strip.row == 0, 0, penalties[0] * scale))
    left = diagonal = full(costs, 1), full(costs, math.inf)
    checksum = full(costs, 0)
    for step in range(strip.steps):
        at, cost = window(strip, step - 1), load(costs, step * LANES)
        checksum += cost
        # With weights, the cost belongs to the steps.
        own = from_bits(cost * scale) if weights is None else (full(cost, 1), full(cost, 0))
        up = (
            slide_forward(left[0], edge[MANTISSA], at, strip.across),
            slide_forward(left[1], edge[EXPONENT], at, strip.across),
        )
        if step < strip.opening_steps:
            opens = strip.column + step < strip.opening
            diagonal = where(opens, 1, diagonal[0]), where(opens, 0, diagonal[1])

        via_diagonal, via_up, via_left = diagonal, times(up, up_penalty), times(left, left_penalty)
        if weights is not None:
            bits = _weighted_or_forbidden(strip, weights, cost * scale)
            via_diagonal = times(times(diagonal, diagonal_penalty), _factor(bits[0]))
            via_up, via_left = times(via_up, _factor(bits[1])), times(via_left, _factor(bits[2]))
        least = minimum(via_up[1], minimum(via_left[1], via_diagonal[1]))
        by_diagonal = at_exponent(via_diagonal[0], via_diagonal[1], least)
        by_up = at_exponent(via_up[0], via_up[1], least)
        by_left = at_exponent(via_left[0], via_left[1], least)
        left = normalised((by_diagonal + (by_up + by_left)) * own[0], least + own[1])

        if len(transitions):
            _store_three(transitions, step, by_diagonal, by_up, by_left)
        diagonal = up
    store(edge[MANTISSA], window(strip, strip.steps - 1), left[0])
    store(edge[EXPONENT], window(strip, strip.steps - 1), left[1])
    return checksum


@borrowing
def hard_forward(
    strip: Strip, costs: Array, penalties: BySteps, weights: Array, edge: Array, transitions: Array
) -> Vector:
    """`soft_forward` at γ = 0, where `edge` carries R and the best step has probability 1."""
    left = diagonal = full(costs, math.inf)
    checksum = full(costs, 0)
    for step in range(strip.steps):
        at, cost = window(strip, step - 1), load(costs, step * LANES)
        checksum += cost
        up = slide_forward(left, edge[EXPONENT], at, strip.across)
        if step < strip.opening_steps:
            diagonal = where(strip.column + step < strip.opening, 0, diagonal)
        via_up, via_left = up + penalties[1], left + penalties[2]
        if weights is not None:
            charges, cost = _weighted_or_forbidden(strip, weights, cost), full(cost, 0)
            diagonal += charges[0] + where(strip.row == 0, 0, penalties[0])
            via_up, via_left = via_up + charges[1], via_left + charges[2]
        least = minimum(via_left, minimum(diagonal, via_up))
        if len(transitions):
            by_diagonal = where(diagonal == least, full(cost, 1), 0)
            by_up = where(via_up == least, 1 - by_diagonal, 0)
            _store_three(transitions, step, by_diagonal, by_up, 1 - by_diagonal - by_up)
        left = cost + least
        diagonal = up
    store(edge[EXPONENT], window(strip, strip.steps - 1), left)
    return checksum


@borrowing
def tangent_forward(
    strip: Strip,
    d_costs: Array,
    of_bias: bool,
    d_penalties: BySteps,
    weights: Array,
    edge: Array,
    transitions: Array,
    d_transitions: Array,
) -> None:
    """Carry R's tangent down the strip, and put that of P in `d_transitions` unless it is empty.

    `d_costs` is the tangent of C or, if `of_bias`, that of B, which has no weights.
    """
    inverse_gamma = 1 / strip.gamma if strip.gamma else 0.0
    left = diagonal = full(d_costs, 0)
    column = strip.column
    for step in range(strip.steps):
        own = load(d_costs, step * LANES)
        up = slide_forward(left, edge[TANGENT], window(strip, step - 1), strip.across)
        via_diagonal = where(column >= strip.opening, diagonal + d_penalties[0], 0)
        via_up, via_left = up + d_penalties[1], left + d_penalties[2]
        if weights is not None:  # noqa: SIM102  (Numba drops only a test that stands alone)
            if not of_bias:
                charges, own = _weighted(strip, weights, own), full(own, 0)
                via_diagonal += charges[0]
                via_up, via_left = via_up + charges[1], via_left + charges[2]
        by_diagonal, by_up, by_left = _load_three(transitions, step)
        inverse = 1 / (by_diagonal + (by_up + by_left))
        p_diagonal, p_up, p_left = by_diagonal * inverse, by_up * inverse, by_left * inverse
        via_diagonal = where(by_diagonal > 0, via_diagonal, 0)
        via_up, via_left = where(by_up > 0, via_up, 0), where(by_left > 0, via_left, 0)
        if len(d_transitions):
            # Taken two steps at a time, so that a step that is certain changes by exactly 0.
            to_up = p_diagonal * p_up * ((via_diagonal - via_up) * inverse_gamma)
            to_left = p_diagonal * p_left * ((via_diagonal - via_left) * inverse_gamma)
            up_to_left = p_up * p_left * ((via_up - via_left) * inverse_gamma)
            _store_three(
                d_transitions, step, 0 - to_up - to_left, to_up - up_to_left, to_left + up_to_left
            )
        left = fma(p_up, via_up, fma(p_left, via_left, fma(p_diagonal, via_diagonal, own)))
        diagonal, column = up, column + 1
    store(edge[TANGENT], window(strip, strip.steps - 1), left)


@borrowing
def backward(
    strip: Strip, transitions: Array, flow: Array, fed: tuple[int, int], alignment: Array
) -> tuple[tuple[int, int], BySteps]:
    """Carry the paths' probability, `flow`, up the strip, and fill `alignment` with E.

    Flow enters in the columns `fed`, and is followed only until it has died out, which for most
    strips is soon. Returns the range of steps that were filled, and the flow through each step.
    """
    stop = min(strip.steps, fed[1] + strip.height - strip.first)
    last_fed = fed[0] + strip.height - strip.first
    to_left = to_diagonal = to_above = diagonals = ups = lefts = full(alignment, 0)
    negligible = 0.5 ** negligible_bits(alignment)
    step = max(stop, 0)
    while step > 0:
        step -= 1
        visits = to_left + slide_back(to_above, flow, window(strip, step), strip.across)
        alive = is_kept(strip, step) & (visits > negligible)
        by_diagonal, by_up, by_left = _load_three(transitions, step)
        unit = visits * (1 / (by_diagonal + (by_up + by_left)))
        to_up, to_left = where(alive, unit * by_up, 0), where(alive, unit * by_left, 0)
        to_above, to_diagonal = to_up + to_diagonal, where(alive, unit * by_diagonal, 0)
        diagonals, ups, lefts = diagonals + to_diagonal, ups + to_up, lefts + to_left
        store(alignment, step * LANES, where(alive, visits, 0))
        if step <= last_fed and not any_lane(alive | (to_above > 0)):
            break
    if step < stop:
        store(flow, window(strip, step), to_above)
    return (step, stop), (diagonals, ups, lefts)


@borrowing
def tangent_backward(
    strip: Strip,
    transitions: Array,
    d_transitions: Array,
    d_flow: Array,
    steps: tuple[int, int],
    cells: Array,
) -> BySteps:
    """The tangent of `backward`, over the `steps` that it filled."""
    to_left = to_diagonal = to_above = diagonals = ups = lefts = full(cells, 0)
    for step in range(steps[1] - 1, steps[0] - 1, -1):
        at, visits = window(strip, step), load(cells[ALIGNMENT], step * LANES)
        alive = visits > 0
        d_visits = to_left + slide_back(to_above, d_flow, at, strip.across)
        by_diagonal, by_up, by_left = _load_three(transitions, step)
        d_diagonal, d_up, d_left = _load_three(d_transitions, step)
        unit = d_visits * (1 / (by_diagonal + (by_up + by_left)))
        to_up = where(alive, fma(unit, by_up, visits * d_up), 0)
        to_left = where(alive, fma(unit, by_left, visits * d_left), 0)
        to_above = to_up + to_diagonal
        to_diagonal = where(alive, fma(unit, by_diagonal, visits * d_diagonal), 0)
        diagonals, ups, lefts = diagonals + to_diagonal, ups + to_up, lefts + to_left
        store(cells[D_ALIGNMENT], step * LANES, where(alive, d_visits, 0))
    if steps[0] < steps[1]:
        store(d_flow, window(strip, steps[0]), to_above)
    return diagonals, ups, lefts


@inlined
def _weighted_sum(strip: Strip, weights: Array, terms: BySteps) -> Vector:
    diagonal, up, left = _weighted(strip, weights, full(weights, 1))
    return diagonal * terms[0] + up * terms[1] + left * terms[2]


@borrowing
def weigh(
    strip: Strip,
    weights: Array,
    transitions: Array,
    d_transitions: Array,
    steps: tuple[int, int],
    cells: Array,
) -> None:
    """Turn E in `cells` into `∂V/∂C`, and likewise any tangent of it."""
    for step in range(steps[0], steps[1]):
        visits, by_steps = load(cells[ALIGNMENT], step * LANES), _load_three(transitions, step)
        alive, total = visits > 0, by_steps[0] + (by_steps[1] + by_steps[2])
        weight = where(alive, _weighted_sum(strip, weights, by_steps) / total, 1)
        store(cells[ALIGNMENT], step * LANES, visits * weight)
        if len(d_transitions):
            d_weight = _weighted_sum(strip, weights, _load_three(d_transitions, step))
            d_visits = load(cells[D_ALIGNMENT], step * LANES) * weight
            store(cells[D_ALIGNMENT], step * LANES, d_visits + where(alive, visits * d_weight, 0))
