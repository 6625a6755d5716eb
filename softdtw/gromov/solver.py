"""The hard and the soft search, on a flat batch of pairs in either form."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple, TypeVar

import torch
from torch import Tensor

from softdtw.core.operators import mapped
from softdtw.gromov.dense import Dense, dot, norm
from softdtw.gromov.low_rank import LowRank

Form = Dense | LowRank

# Every start takes this many steps, and then only the best goes on.
_HARD_HEAT, _SOFT_HEAT = 4, 3
_LONGEST_STEP = 4.0
_STEPS_BETWEEN_LOOKS = {"cpu": 1, "cuda": 4}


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
    """`θ ← θ + η (G(A) - θ)` with `A = ∇ softDTW(θ)`, in units in which γ is 2."""

    value: Tensor
    """`F(A) - 2 · entropy`, which no accepted step raises."""
    converged: Tensor
    iterations: Tensor
    field: Tensor
    """θ."""
    plan: Tensor
    residual: Tensor
    """`G(A) - θ`."""
    step: Tensor
    """η."""


State = TypeVar("State", Hard, Soft)


def take(batch: Any, index: Tensor) -> Any:
    """Some of the pairs of a form, a grid or a state."""
    return mapped(lambda each: each.index_select(0, index), batch)


def hard_search(form: Form, trials: Form, spans: Tensor, max_iter: int) -> Hard:
    """The best path found for each pair. `trials` repeats it for each of the starting `spans`."""
    heat = min(_HARD_HEAT, max_iter)
    state = _iterate(_hard_step, trials, _on_path(trials, spans), heat)
    return _iterate(_hard_step, form, _winners(state, len(form.x)), max_iter - heat)


def soft_search(form: Form, trials: Form, spans: Tensor, max_iter: int, tol: float) -> Soft:
    """The best distribution over paths found for each pair, from the same arguments."""
    heat, step = min(_SOFT_HEAT, max_iter), partial(_soft_step, tol=tol)
    state = _at_field(trials, trials.on_path(spans)[1], tol)
    state = _iterate(step, trials, state, heat - 1)
    return _iterate(step, form, _winners(state, len(form.x)), max_iter - heat)


def _on_path(form: Form, spans: Tensor) -> Hard:
    value, field = form.on_path(spans)
    zeros = torch.zeros_like(value, dtype=torch.int64)
    return Hard(value, zeros.bool(), zeros, spans, field, torch.stack([value, value], 1))


def _hard_step(form: Form, old: Hard) -> Hard:
    new, going = _on_path(form, form.best_path(old.field)), ~old.converged
    rounding = 1e-14 * new.spans.diff().sum((1, 2), dtype=torch.float64).square()
    # Equal distortions stand for equal paths, and also end a tour of paths that tie.
    repeated = (old.recent - new.value[:, None]).abs().amin(1) <= rounding
    better = going & (new.value < old.value - rounding)
    return Hard(
        new.value.where(better, old.value),
        old.converged | repeated,
        old.iterations + going,
        new.spans.where(better.view(-1, 1, 1), old.spans),
        new.field,
        torch.stack([new.value, old.recent[:, 0]], 1),
    )


def _at_field(form: Form, field: Tensor, tol: float) -> Soft:
    """The state at θ, which counts as one iteration."""
    plan, entropy, error = form.soft_plan(field)
    target = form.field(plan)
    value, residual = dot(target, plan).sub(entropy, alpha=2), target - field
    converged = norm(residual) <= norm(target).mul_(tol).add_(error)
    ones = torch.ones_like(value, dtype=field.dtype)
    return Soft(value, converged, ones.long(), field, plan, residual, ones)


def _soft_step(form: Form, old: Soft, tol: float) -> Soft:
    new = _at_field(form, old.field.addcmul(old.residual, old.step.view(-1, 1, 1)), tol)
    moved, going = new.plan - old.plan, ~old.converged
    before, after = dot(old.residual, moved), dot(new.residual, moved)
    # Entropy is concave, so this bounds the rise of the value, even where rounding hides the rise.
    bound = (before + after).addcmul_(before, old.step, value=-1)
    ceiling = old.value.add(old.value.abs(), alpha=64 * torch.finfo(form.dtype).eps)
    accepted = going & ((new.value <= ceiling) | (bound <= 0))
    # The next η is the secant's: where the residual would have stopped pulling along this step.
    factor = before / (before - after)
    step = factor.where(factor > 0, 2).clamp_(0.1, 10).mul_(old.step)
    tables = accepted.view(-1, 1, 1)
    return Soft(
        new.value.where(accepted, old.value),
        new.converged.where(accepted, old.converged),
        old.iterations + going,
        new.field.where(tables, old.field),
        new.plan.where(tables, old.plan),
        new.residual.where(tables, old.residual),
        step.clamp_max_((old.step / 2).masked_fill_(accepted, _LONGEST_STEP)),
    )


def _iterate(step: Callable[[Form, State], State], form: Form, state: State, steps: int) -> State:
    """Up to `steps` steps. A step leaves a converged pair as it is, so dropping it can wait."""
    device = state.value.device
    places = torch.arange(len(state.value), device=device)
    finished: list[tuple[Tensor, ...]] = []
    for count in range(1, steps + 1):
        if count % _STEPS_BETWEEN_LOOKS[device.type] == 0:
            left = len(places) - int(state.converged.sum())
            if not left:
                break
            if 8 * left <= 7 * len(places):
                order = state.converged.byte().argsort(stable=True)
                going: Tensor = order[:left]
                done: Tensor = order[left:]
                finished.append((places[done], *take(state, done)))
                places, form, state = places[going], take(form, going), take(state, going)
        state = step(form, state)
    if not finished:
        return state
    parts = [torch.cat(each) for each in zip(*finished, (places, *state), strict=True)]
    return take(type(state)(*parts[1:]), parts[0].argsort())


def _winners(state: State, pairs: int) -> State:
    starts = len(state.value) // max(pairs, 1)
    if starts <= 1:
        return state
    first = torch.arange(0, pairs * starts, starts, device=state.value.device)
    return take(state, first + state.value.view(pairs, starts).nan_to_num(torch.inf).argmin(1))
