"""The recurrences of one cell. For the steps s = diagonal, up, left, from the cells before s:

    Q[s] = R[before s] + w[s] · C + π[s]
    R    = -γ log Σ exp(-Q[s] / γ)                  the total
    P[s] = exp((R - Q[s]) / γ)                      the transition probabilities
    E    = Σ (E · P[s]) of the cell after s         the expected alignment

Along a tangent, `Ṙ = Ḃ + Σ P[s] · Q̇[s]` and `Ṗ[s] = P[s] · (Σ P · Q̇ - Q̇[s]) / γ`.

The *winner* is the step with the least Q. Left meets the diagonal first, which gives the *leader*
and the first loser. Then up meets the leader, which gives the second.

Only gaps between totals go through an exponential, so P is as accurate after a million steps as
after one. P is kept as two numbers: the ratios of the two smaller probabilities to the largest,
whose sign bits say which step won. The largest is then taken as the rest of 1, so E is neither
gained nor lost along a path, and a forbidden step gets exactly 0.
"""

import math
from typing import Any, NamedTuple

import triton
import triton.language as tl

from softdtw.kernels.cuda.arguments import Numbers, Variant
from softdtw.kernels.cuda.totals import capped, either, far, gap, normalised, plus, plus_small

LN2 = tl.constexpr(math.log(2))


class Steps(NamedTuple):
    """Step s into a cell costs `(weight + excess[s]) · C + penalties[s]`.

    The part of the cost that all steps share is added after the soft minimum, so that a large cost
    does not round away the differences between the steps.
    """

    weight: Any
    excess: Any
    penalties: Any


@triton.jit
def steps_into(rows: tl.tensor, weights: tl.tuple, penalties: tl.tuple) -> Steps:
    """The steps into some rows. In row 0 the diagonal is a path's start, which is no step."""
    diagonal = tl.where(rows == 0, 1.0, weights[0])
    least = tl.minimum(diagonal, tl.minimum(weights[1], weights[2]))
    excess = diagonal - least, weights[1] - least, weights[2] - least
    penalties = tl.where(rows == 0, 0.0, penalties[0]), penalties[1], penalties[2]
    return Steps(least, excess, penalties)


@triton.jit
def approximately(INSTRUCTION: tl.constexpr, x: tl.tensor) -> tl.tensor:
    """One instruction, where Triton would add several for subnormal numbers."""
    code: tl.constexpr = INSTRUCTION + ".approx.ftz.f32 $0, $1;"
    return tl.inline_asm_elementwise(code, "=f,f", [x], tl.float32, True, 1)


@triton.jit
def weight_of(gap: tl.tensor, numbers: Numbers) -> tl.tensor:
    """`exp(-|gap| / γ)`."""
    power = tl.abs(gap) * (numbers.rate * -1)
    return approximately("ex2", power) if gap.dtype.is_fp32() else tl.exp2(power)


@triton.jit
def minus_gamma_log(weight: tl.tensor, numbers: Numbers) -> tl.tensor:
    log2 = approximately("lg2", weight) if weight.dtype.is_fp32() else tl.log2(weight)
    return log2 * (numbers.temperature * -1)


@triton.jit
def bits_of(number: tl.tensor) -> tl.tensor:
    return number.to(tl.int32 if number.dtype.is_fp32() else tl.int64, bitcast=True)


@triton.jit
def with_sign(size: tl.tensor, sign: tl.tensor) -> tl.tensor:
    sign_bit: tl.constexpr = -(2**31) if size.dtype.is_fp32() else -(2**63)
    return (bits_of(size) | bits_of(sign) & sign_bit).to(size.dtype, bitcast=True)


@triton.jit
def total_and_probabilities(
    cost: tl.tensor,
    before: tl.tuple,
    steps: Steps,
    numbers: Numbers,
    variant: Variant,
    SMALL_PENALTIES: tl.constexpr,
) -> tl.tuple:
    """R, and P as `unpack` reads it, from the totals `before` the three steps.

    `SMALL_PENALTIES` is `Numbers.small_penalties`, and saves a sixth of the instructions.
    """
    FAR: tl.constexpr = far(cost.dtype)
    diagonal, up, left = before
    cost, extra = tl.minimum(cost, FAR), steps.penalties
    if variant.general:
        extra = [tl.minimum(steps.excess[s] * cost + extra[s], FAR) for s in (0, 1, 2)]
        cost = tl.where(cost < FAR, tl.minimum(steps.weight * cost, FAR), FAR)
        diagonal = plus(diagonal, extra[0])
    if SMALL_PENALTIES:
        up, left = plus_small(up, extra[1]), plus_small(left, extra[2])
    else:
        up, left = plus(up, extra[1]), plus(left, extra[2])

    # The first meeting takes place while up is still on its way from the lane above.
    first = gap(left, diagonal)
    leader = either(first < 0, left, diagonal)
    second = gap(up, leader)
    if variant.soft:
        ratios = weight_of(first, numbers), weight_of(second, numbers)
        ratios = tl.where(second < 0, ratios[0] * ratios[1], ratios[0]), ratios[1]
        softening = minus_gamma_log(1.0 + ratios[1] + ratios[0], numbers)
    else:
        # Taking away the smallest number there is lets up win a tie with left.
        second -= (first < 0).to(bits_of(first).dtype).to(first.dtype, bitcast=True)
        ratios = tl.zeros_like(cost), tl.zeros_like(cost)
        softening = ratios[0] * -1  # adding -0 takes no instruction
    total = plus_small(normalised(plus(either(second < 0, up, leader), cost)), softening)
    return capped(total), (with_sign(ratios[0], first), with_sign(ratios[1], second))


@triton.jit
def unpack(ratios: tl.tuple) -> tl.tuple:
    """`(P of the first loser, P of the second, (whether left led, whether up won))`."""
    first, second = tl.abs(ratios[0]), tl.abs(ratios[1])
    weight = 1.0 + second + first
    winner = approximately("rcp", weight) if weight.dtype.is_fp32() else 1.0 / weight
    return first * winner, second * winner, (bits_of(ratios[0]) < 0, bits_of(ratios[1]) < 0)


@triton.jit
def by_step(winner: tl.tensor, first: tl.tensor, second: tl.tensor, outcome: tl.tuple) -> tl.tuple:
    """The numbers of the winner and the two losers, as `(diagonal, up, left)`."""
    left_led, up_won = outcome
    leader, up = tl.where(up_won, second, winner), tl.where(up_won, winner, second)
    return tl.where(left_led, first, leader), up, tl.where(left_led, leader, first)


@triton.jit
def total_and_probabilities_tangent(
    d_cost: tl.tensor, d_before: tl.tuple, d_steps: Steps, probabilities: tl.tuple, numbers: Numbers
) -> tl.tuple:
    """Ṙ, and Ṗ of the two losers."""
    d_extra = [d_steps.excess[s] * d_cost + d_steps.penalties[s] for s in (0, 1, 2)]
    diagonal, up, left = [plus(d_before[s], d_extra[s]) for s in (0, 1, 2)]
    p_first, p_second, outcome = unpack(probabilities)
    left_led, up_won = outcome
    leader = either(left_led, left, diagonal)
    winner = either(up_won, up, leader)
    first = gap(either(left_led, diagonal, left), winner)
    second = gap(either(up_won, leader, up), winner)
    mean = p_first * first + p_second * second
    per_gamma = numbers.rate * LN2
    d_losers = p_first * (mean - first) * per_gamma, p_second * (mean - second) * per_gamma
    return plus_small(normalised(plus(winner, d_steps.weight * d_cost)), mean), d_losers


@triton.jit
def flows(visits: tl.tensor, probabilities: tl.tuple) -> tl.tuple:
    """E · P[s]: what a cell passes back along each step."""
    first, second, outcome = unpack(probabilities)
    return [visits * each for each in by_step(1.0 - (first + second), first, second, outcome)]


@triton.jit
def flows_tangent(visits: tl.tensor, probabilities: tl.tuple, d_losers: tl.tuple) -> tl.tuple:
    """E · Ṗ[s]. The tangent of the flows is this plus the flows of Ė."""
    first, second = d_losers
    outcome = unpack(probabilities)[2]
    return [visits * each for each in by_step(-(first + second), first, second, outcome)]
