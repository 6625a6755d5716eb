"""The rule of one cell, forward and backward.

Totals are float64 in units of γ·ln 2, whatever the input. Only differences between totals go
through an exponential in the input's precision, so a cell's three shares are as accurate after
a million steps as after one. Totals stay finite: `FAR` stands for +inf, and `POISON`, which wins
every minimum on its way to the end, for NaN.

Of the three shares, the two smaller are stored and the largest is the rest of 1. So a neighbour
that is forbidden gets exactly 0. The sign bits of the two say which neighbour won.
"""

import triton
import triton.language as tl

FAR = tl.constexpr(1e270)
POISON = tl.constexpr(-1e285)
COMPILED = tl.constexpr(not triton.knobs.runtime.interpret)


@triton.jit
def scaled(cost: tl.tensor, scale: tl.tensor) -> tl.tensor:
    cost = cost.to(tl.float64) * scale
    return tl.where(tl.abs(cost) < FAR, cost, tl.where(cost > 0, FAR, POISON))


@triton.jit
def is_finite(total: tl.tensor) -> tl.tensor:
    return tl.abs(total) < FAR / 2


@triton.jit
def value_of(total: tl.tensor, scale: tl.tensor) -> tl.tensor:
    """The inverse of `scaled`, for a sum of its results."""
    beyond = tl.where(total > 0, float("inf"), float("nan"))
    return tl.where(is_finite(total), total / scale, beyond)


@triton.jit
def quick_log2(x: tl.tensor) -> tl.tensor:
    """For x from 1 to 3, where the hardware's one instruction is within 4e-7."""
    if COMPILED and x.dtype == tl.float32:
        log = tl.inline_asm_elementwise("lg2.approx.ftz.f32 $0, $1;", "=f,f", [x], x.dtype, True, 1)
    else:
        log = tl.log2(x)
    return log


@triton.jit
def rank(diagonal: tl.tensor, up: tl.tensor, left: tl.tensor, wins: tl.tuple) -> tl.tuple:
    """`(winner, first loser, second loser)` when up meets the diagonal, and left their winner."""
    up_wins, left_wins = wins
    leader, first = tl.where(up_wins, up, diagonal), tl.where(up_wins, diagonal, up)
    return tl.where(left_wins, left, leader), first, tl.where(left_wins, leader, left)


@triton.jit
def unrank(winner: tl.tensor, first: tl.tensor, second: tl.tensor, wins: tl.tuple) -> tl.tuple:
    """`(diagonal, up, left)`: the inverse of `rank`."""
    up_wins, left_wins = wins
    leader, left = tl.where(left_wins, second, winner), tl.where(left_wins, winner, second)
    return tl.where(up_wins, first, leader), tl.where(up_wins, leader, first), left


@triton.jit
def unpack(shares: tl.tuple) -> tl.tuple:
    """`(first loser's share, second loser's share, wins)`."""
    first, second = shares
    word: tl.constexpr = tl.int32 if first.dtype == tl.float32 else tl.int64
    wins = first.to(word, bitcast=True) < 0, second.to(word, bitcast=True) < 0
    return tl.abs(first), tl.abs(second), wins


@triton.jit
def total_and_shares(
    cost: tl.tensor,
    diagonal: tl.tensor,
    up: tl.tensor,
    left: tl.tensor,
    DTYPE: tl.constexpr,
    SOFT: tl.constexpr,
) -> tl.tuple:
    """`cost` plus the soft or hard minimum of the three, and the cell's packed shares."""
    up_wins = up < diagonal
    left_wins = left < tl.where(up_wins, up, diagonal)
    least, first, second = rank(diagonal, up, left, (up_wins, left_wins))
    total = cost + least
    if SOFT:
        first = tl.exp2((least - first).to(DTYPE))
        second = tl.exp2((least - second).to(DTYPE))
        weight = 1.0 + first + second
        total -= quick_log2(weight).to(tl.float64)
        share = 1.0 / weight
        first, second = first * share, second * share
    else:
        first, second = tl.zeros(cost.shape, DTYPE), tl.zeros(cost.shape, DTYPE)
    # Products, because Triton's negation of 0 is +0.
    return total, (tl.where(up_wins, first * -1, first), tl.where(left_wins, second * -1, second))


@triton.jit
def total_and_shares_tangent(
    cost: tl.tensor, diagonal: tl.tensor, up: tl.tensor, left: tl.tensor, shares: tl.tuple
) -> tl.tuple:
    """How the total and the losers' shares move, from tangents in units of γ."""
    first_share, second_share, wins = unpack(shares)
    winner, first, second = rank(diagonal, up, left, wins)
    first, second = (first - winner).to(first_share.dtype), (second - winner).to(first_share.dtype)
    mean = first_share * first + second_share * second
    moves = first_share * (mean - first), second_share * (mean - second)
    return cost + winner + mean.to(tl.float64), moves


@triton.jit
def flows(mass: tl.tensor, shares: tl.tuple) -> tl.tuple:
    """What a cell passes back to `(diagonal, up, left)`."""
    first, second, wins = unpack(shares)
    diagonal, up, left = unrank(1.0 - (first + second), first, second, wins)
    return mass * diagonal, mass * up, mass * left


@triton.jit
def flows_tangent(
    mass: tl.tensor, mass_tangent: tl.tensor, shares: tl.tuple, moves: tl.tuple
) -> tl.tuple:
    _first, _second, wins = unpack(shares)
    first, second = moves
    diagonal, up, left = unrank(-(first + second), first, second, wins)
    to_diagonal, to_up, to_left = flows(mass_tangent, shares)
    return to_diagonal + mass * diagonal, to_up + mass * up, to_left + mass * left
