"""The two iterations, hard and soft, on a flat batch of pairs in either form."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple, TypeVar

import torch
from torch import Tensor

from softdtw.gromov.forms import Form, dot

State = TypeVar("State", "Hard", "Soft")
_GPU_STEPS_BETWEEN_LOOKS = 4
_LONGEST_STEP = 4.0


class Hard(NamedTuple):
    """`A ← DTW path of G(A)`, which ends in a fixed point or a cycle of two paths."""

    value: Tensor
    """The least distortion so far."""
    converged: Tensor
    iterations: Tensor
    spans: Tensor
    """The path that has it."""
    field: Tensor
    """G of the latest path."""
    recent: Tensor
    """`[pairs, 2]`: the distortions of the latest two."""


class Soft(NamedTuple):
    """`θ ← θ + η (2 G(A) - θ)` with `A = ∇ softDTW(θ)`, all in units of γ."""

    value: Tensor
    """`F(A) / γ - entropy`, which no accepted step raises."""
    converged: Tensor
    iterations: Tensor
    field: Tensor
    """θ."""
    plan: Tensor
    entropy: Tensor
    residual: Tensor
    """`2 G(A) - θ`."""
    step: Tensor
    """η."""
    gamma: Tensor


def take(batch: Any, index: Tensor) -> Any:
    """Some of the pairs of a form, a grid or a state."""
    if isinstance(batch, tuple):
        return type(batch)(*(take(each, index) for each in batch))
    return batch.index_select(0, index) if isinstance(batch, Tensor) else batch


def hard_start(form: Form, spans: Tensor) -> Hard:
    """The state on a given path."""
    plan = form.path_plan(spans)
    field = form.field(plan)
    value = dot(field, plan)
    zeros = torch.zeros_like(value, dtype=torch.int64)
    return Hard(value, zeros.bool(), zeros, spans, field, torch.stack([value, value], 1))


def _hard_step(form: Form, old: Hard) -> Hard:
    new = hard_start(form, form.best_path(old.field))
    # Equal distortions stand for equal paths, and also end a tour of paths that tie.
    rounding = (
        1e-14 * new.spans[..., 1].amax(1).add((new.spans[..., 1] > 0).sum(1)).double().square()
    )
    repeated = (old.recent - new.value[:, None]).abs().amin(1) <= rounding
    better = new.value < old.value - rounding
    return Hard(
        new.value.where(better, old.value),
        repeated,
        old.iterations + 1,
        new.spans.where(better[:, None, None], old.spans),
        new.field,
        torch.stack([new.value, old.recent[:, 0]], 1),
    )


def soft_start(form: Form, field: Tensor, gamma: Tensor, tol: float) -> Soft:
    """The state at a given θ, which takes one iteration."""
    plan, entropy = form.soft_plan(field)
    target = form.field(plan) * (2 / gamma)[:, None, None]
    value, residual = dot(target, plan) / 2 - entropy, target - field
    converged = form.extent(residual) <= tol * form.extent(target)
    ones = torch.ones_like(value)
    return Soft(value, converged, ones.long(), field, plan, entropy, residual, ones, gamma)


def _soft_step(form: Form, old: Soft, tol: float) -> Soft:
    field = old.field.addcmul(old.residual, old.step[:, None, None])
    new = soft_start(form, field, old.gamma, tol)
    # The secant along the step: the length at which the residual would stop moving the plan.
    moved = new.plan - old.plan
    before, after = dot(old.residual, moved), dot(new.residual, moved)
    factor = (before / (before - after)).nan_to_num(2.0)
    step = (old.step * factor.where(factor > 0, 2.0).clamp(0.1, 10)).clamp_max(_LONGEST_STEP)
    rounding = 16 * torch.finfo(form.dtype).eps * (old.value.abs() + 2 * old.entropy.abs() + 1)
    accepted = new.value <= old.value + rounding
    retry = step.minimum(old.step / 2)
    return _either(
        accepted,
        new._replace(step=step, iterations=old.iterations + 1),
        old._replace(step=retry, iterations=old.iterations + 1),
    )


def _either(chosen: Tensor, first: State, second: State) -> State:
    return type(first)(
        *(
            a.where(chosen.view(-1, *[1] * (a.ndim - 1)), b)
            for a, b in zip(first, second, strict=True)
        )
    )


def _steps_between_looks(device: torch.device) -> int:
    return _GPU_STEPS_BETWEEN_LOOKS if device.type == "cuda" else 1


def iterate(form: Form, state: State, steps: int, tol: float) -> State:
    """Take up to `steps` steps, each pair until it has converged."""
    step: Callable[..., State] = (
        _hard_step if isinstance(state, Hard) else partial(_soft_step, tol=tol)
    )
    device = state.value.device
    period = _steps_between_looks(device)
    places, finished = torch.arange(len(state.value), device=device), []
    for count in range(steps):
        if count % period:  # without a look, finished pairs have to be held still
            state = _either(state.converged, state, step(form, state))
            continue
        going = (~state.converged).nonzero()[:, 0]
        if not len(going):
            break
        if len(going) < len(places):
            done = state.converged.nonzero()[:, 0]
            finished.append((places[done], *take(state, done)))
            places, form, state = places[going], take(form, going), take(state, going)
        state = step(form, state)
    if not finished:
        return state
    places, *parts = (torch.cat(each) for each in zip(*finished, (places, *state), strict=True))
    return take(type(state)(*parts), places.argsort())


def best_of(state: State, starts: int) -> State:
    """For each pair, the best of its consecutive starts."""
    values = state.value.view(-1, starts).nan_to_num(torch.inf)
    first = torch.arange(len(values), device=values.device) * starts
    return take(state, first + values.argmin(1))
