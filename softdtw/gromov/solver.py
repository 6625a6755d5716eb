"""The hard and the soft search, on a flat batch of pairs in either form."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from softdtw.core.arrays import can_read
from softdtw.gromov.iteration import Form, iterate, take

# Every start takes this many steps, and then only the best goes on.
_HARD_WARM_UP, _SOFT_WARM_UP = 4, 3
_PATIENCE = 8
_LONGEST_STEP = 4.0
_ENTRIES_WORTH_STACKING = {"cpu": 2**13, "cuda": 2**20}


class Hard(NamedTuple):
    """`A ← DTW path of G(A)`, until a path comes again or several in turn bring no gain."""

    value: Tensor
    """The least distortion so far."""
    converged: Tensor
    iterations: Tensor
    spans: Tensor
    """The path that has it."""
    field: Tensor
    """G of the latest path."""
    recent: Tensor
    """`[pairs, _PATIENCE]`: the distortions of the latest paths."""


class Soft(NamedTuple):
    """`θ ← θ + η (G(A) - θ)` with `A = ∇ softDTW(θ)`, in units in which γ is 2."""

    value: Tensor
    """`F(A) - 2 · entropy`, which no accepted step raises."""
    converged: Tensor
    iterations: Tensor
    step: Tensor
    """η."""
    field: Tensor
    """θ."""
    plan: Tensor
    residual: Tensor
    """`G(A) - θ`."""


def hard_search(form: Form, trials: Form, spans: Tensor, max_iter: int) -> Hard:
    """The best path found for each pair. `trials` repeats it for each of the starting `spans`."""
    return _search(_hard_step, form, trials, _on_path(trials, spans), _HARD_WARM_UP, max_iter)


def soft_search(form: Form, trials: Form, spans: Tensor, max_iter: int, tol: float) -> Soft:
    """The best distribution over paths found for each pair, from the same arguments."""
    first, step = _at_field(trials, trials.on_path(spans)[1], tol), partial(_soft_step, tol=tol)
    return _search(step, form, trials, first, _SOFT_WARM_UP - 1, max_iter - 1)


def _search[State: Any](
    step: Any, form: Form, trials: Form, state: State, warm_up: int, steps: int
) -> State:
    pairs, warm_up = len(form.x), min(warm_up, steps)
    if len(trials.x) == pairs:
        return iterate(step, form, state, steps)
    state = iterate(step, trials, state, warm_up)
    return iterate(step, form, take(state, best_starts(state.value, pairs)), steps - warm_up)


def best_starts(values: Tensor, pairs: int) -> Tensor:
    """`[pairs]`: the place of each pair's least in `[pairs · starts]` values."""
    starts = len(values) // pairs
    first = torch.arange(0, len(values), starts, device=values.device)
    return first + values.view(pairs, starts).nan_to_num(torch.inf).argmin(1)


def _on_path(form: Form, spans: Tensor) -> Hard:
    value, field = form.on_path(spans)
    zeros = torch.zeros_like(value, dtype=torch.int64)
    return Hard(value, zeros.bool(), zeros, spans, field, value[:, None].expand(-1, _PATIENCE))


def _hard_step(form: Form, old: Hard) -> Hard:
    spans, going = form.best_path(old.field), ~old.converged
    value, field = form.on_path(spans)
    rounding = 1e-14 * spans.diff().sum((1, 2), dtype=torch.float64).square()
    better = going & (value < old.value - rounding)
    least = value.where(better, old.value)
    recent = torch.cat([value[:, None], old.recent[:, :-1]], 1)
    # Equal distortions stand for equal paths, and also end a tour of paths that tie.
    repeated = (old.recent - value[:, None]).abs().amin(1) <= rounding
    return Hard(
        least,
        old.converged | repeated | (recent.amin(1) > least),
        old.iterations + going,
        spans.where(better.view(-1, 1, 1), old.spans),
        field,
        recent,
    )


def _evaluated(form: Form, field: Tensor) -> tuple[Tensor, Tensor, Tensor, list[Any]]:
    """At θ: soft-DTW, the plan, the residual, and the factors of the products for `_assessed`."""
    soft_dtw, plan, error, swept = form.soft_plan(field)
    target = form.field(plan)
    residual = target - field
    # The entropy is `<θ, A> - softDTW(θ)`.
    factors = [(target.sub(swept, alpha=2), plan), (residual, residual), (target, target)]
    return soft_dtw, plan, residual, factors + [(error, error)] * (error is not None)


def _dots(factors: list[tuple[Tensor, Tensor]]) -> Tensor:
    """`[len(factors), pairs]`: the dot products of `[pairs, a, b]` tensors, two by two."""
    like = factors[0][0]
    if like.numel() <= _ENTRIES_WORTH_STACKING[like.device.type]:
        first, second = map(torch.stack, zip(*factors, strict=True))
        return (first * second).sum((2, 3))
    norm = partial(torch.linalg.vector_norm, dim=(1, 2))
    return torch.stack([norm(a) ** 2 if a is b else (a * b).sum((1, 2)) for a, b in factors])


def _assessed(soft_dtw: Any, products: Any, tol: float) -> tuple[Any, Any]:
    """The value, and whether the residual is down to the tolerance and any known error."""
    residual, target, *error = products[1:] ** 0.5
    return products[0] + 2 * soft_dtw, residual <= sum(error, tol * target)


def _at_field(form: Form, field: Tensor, tol: float) -> Soft:
    """The state at θ, which counts as one iteration."""
    soft_dtw, plan, residual, factors = _evaluated(form, field)
    value, converged = _on_numbers(partial(_assessed, tol=tol), soft_dtw, _dots(factors))
    ones = torch.ones_like(value, dtype=field.dtype)
    return Soft(value, converged, ones.long(), ones, field, plan, residual)


def _soft_step(form: Form, old: Soft, tol: float) -> Soft:
    field = old.field.addcmul(old.residual, old.step.view(-1, 1, 1))
    soft_dtw, plan, residual, factors = _evaluated(form, field)
    change = plan - old.plan
    products = _dots([*factors, (old.residual, change), (residual, change)])
    control = partial(_controlled, tol=tol, rounding=64 * torch.finfo(form.dtype).eps)
    accepted, *numbers = _on_numbers(control, soft_dtw, products, *old[:4])
    tables = [field, plan, residual]
    if not (can_read(accepted) and accepted.numpy().all()):
        accepted = accepted.view(-1, 1, 1)
        tables = [new.where(accepted, each) for new, each in zip(tables, old[4:], strict=True)]
    return Soft._make([*numbers, *tables])


def _controlled(soft_dtw: Any, products: Any, *old: Any, tol: float, rounding: float) -> Any:
    """Whether a step is accepted, and then the first four entries of the new state."""
    where: Any = torch.where if isinstance(products, Tensor) else np.where
    (least, finished, iterations, step), going = old, ~old[1]
    value, converged = _assessed(soft_dtw, products[:-2], tol)
    before, after = products[-2:]
    # Entropy is concave, so the second test shows a fall of the value that rounding would hide.
    falls = (value - least <= rounding * abs(least)) | (before + after <= before * step)
    accepted = going & falls
    # The next η is the secant's: where the residual would have had no part along this change.
    factor = before / (before - after)
    secant = step * where(factor > 0, factor, 2.0).clip(0.1, 10.0)
    step = secant.clip(None, where(accepted, _LONGEST_STEP, step / 2))
    finished = where(accepted, converged, finished)
    return accepted, where(accepted, value, least), finished, iterations + going, step


def _on_numbers(function: Callable[..., Any], *tensors: Tensor) -> Any:
    """Call a function of a few numbers for each pair, on which NumPy is faster than torch."""
    if not can_read(tensors[0]):
        return function(*tensors)
    with np.errstate(all="ignore"):
        return [torch.from_numpy(each) for each in function(*[each.numpy() for each in tensors])]
