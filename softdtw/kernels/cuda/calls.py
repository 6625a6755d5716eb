"""What a call asks for, in the terms that the kernels are given."""

import enum
import math
from typing import NamedTuple

import torch

from softdtw.kernels import Rule, Variables
from softdtw.kernels.cuda.arguments import Inputs, Numbers, Outputs, Shape, Variant
from softdtw.kernels.cuda.plan import LANES, ceil_div

SMALL_PENALTY = 16
"""In units of γ. Rounding a sum of this size moves a probability by a millionth."""


class Goal(enum.IntEnum):
    """The sweeps of `softdtw.kernels.Sweeps`."""

    VALUE, END_VALUES, GRADIENT, HESSIAN_PRODUCT, PATH = range(5)


class Call(NamedTuple):
    """All of a call but the numbers in its tensors."""

    goal: Goal
    wanted: Variables[bool]
    rule: Rule
    dtype: torch.dtype
    device: torch.device
    shapes: Inputs


class Allocation(NamedTuple):
    """One of the `Outputs`."""

    field: int
    shape: tuple[int, ...]
    dtype: torch.dtype
    zeroed: bool


def shape_of(shapes: Inputs) -> tuple[tuple[int, ...], Shape]:
    """The batch's shape, and how the kernels see it."""
    rank = len(shapes.x) - 2
    own = [(1, 1) if each is None else (1, 1, *each[:rank])[-2:] for each in shapes]
    p, q = map(max, *own)
    varies = sum(((a > 1) + 2 * (b > 1)) << 2 * k for k, (a, b) in enumerate(own))
    n, last = shapes.x[-2:]
    m, features = (last, 0) if shapes.y is None else (shapes.y[-2], last)
    return (p, q)[2 - rank :], Shape(n, m, features, q, varies)


def numbers_of(call: Call, shape: Shape) -> Numbers:
    rule, limits = call.rule, torch.finfo(call.dtype)
    if rule.gamma * (shape.n + shape.m) > limits.max / 16:
        raise ValueError(
            f"gamma={rule.gamma:g} would overflow the totals of {call.dtype} input on a GPU: "
            "use a smaller one"
        )
    # A lower temperature would move no probability, unless the costs were as near to underflow.
    temperature = max(rule.gamma * math.log(2), 2**6 * limits.tiny) if rule.gamma else 0.0
    small = all(each <= SMALL_PENALTY * rule.gamma or each == math.inf for each in rule.penalties)
    return Numbers(
        cost=int(rule.cost),
        temperature=temperature,
        rate=1 / temperature if temperature else 0.0,
        penalties=rule.penalties,
        small_penalties=int(small),
        weights=rule.weights,
        open_start=int(rule.open_start),
        open_end=int(rule.open_end),
        radius=min(rule.radius, 2**31),
        slope=rule.slope,
    )


def variant_of(call: Call) -> Variant:
    rule, has_tangent = call.rule, call.goal == Goal.HESSIAN_PRODUCT
    plain = rule.weights == (1, 1, 1) and rule.penalties[0] == 0 and call.shapes.penalties is None
    return Variant(bool(rule.gamma), has_tangent or not plain, has_tangent)


def allocations_of(
    call: Call, batch: tuple[int, ...], shape: Shape, words: int
) -> list[Allocation]:
    goal, wanted, shapes, (n, m, *_) = call.goal, call.wanted, call.shapes, shape
    # In a matrix, a sweep writes only the cells that are kept.
    gaps = call.rule.radius >= 0 or shapes.x_lengths is not None or shapes.y_lengths is not None
    kinds = Outputs(
        x=wanted.x and (shapes.x[-2:], call.dtype, gaps and shapes.y is None),
        y=wanted.y and shapes.y is not None and (shapes.y[-2:], call.dtype, False),
        step_counts=wanted.penalties and ((ceil_div(n, LANES), 3), call.dtype, True),
        alignment=wanted.bias and ((n, m), call.dtype, gaps),
        value=goal in (Goal.VALUE, Goal.GRADIENT) and ((), torch.float64, False),
        end_values=goal == Goal.END_VALUES and ((m,), torch.float64, False),
        spans=goal == Goal.PATH and ((n, 2), torch.int32, True),
        workspace=None,
    )
    results = [Allocation(k, (*batch, *kind[0]), *kind[1:]) for k, kind in enumerate(kinds) if kind]
    return [*results, Allocation(len(kinds) - 1, (words,), torch.int64, False)]
