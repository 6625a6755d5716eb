"""Repeating the step of a search until every pair of a flat batch has converged."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from softdtw.core.arrays import moved
from softdtw.gromov.dense import Dense
from softdtw.gromov.low_rank import LowRank
from softdtw.kernels import mapped

Form = Dense | LowRank

_STEPS_BETWEEN_CHECKS = {"cpu": 1, "cuda": 3}
# Cells times features. A CPU sweeps this many in about the time that a step takes to launch.
_WORK_FOR_THE_HOST = 3 * 2**19


def take(batch: Any, index: Tensor) -> Any:
    """Some of the pairs of a form, a grid or a state."""
    return mapped(lambda each: each.index_select(0, index), batch)


def iterate[State: Any](
    step: Callable[[Form, State], State], form: Form, state: State, steps: int
) -> State:
    """Up to `steps` steps. A step leaves a converged pair as it is, so dropping it can wait.

    The state is a named tuple of tensors with a row for each pair, among them `converged`.
    A few pairs take several times as many steps as the rest. Those leave a GPU for the CPU.
    """
    device, (count, n, features), m = form.x.device, form.x.shape, form.y.shape[1]
    whole, places = state, None
    for number in range(1, steps + 1):
        state = step(form, state)
        if number % _STEPS_BETWEEN_CHECKS[device.type] or number == steps:
            continue
        left = count - int(state.converged.count_nonzero())
        if not left:
            break
        for_the_host = form.x.is_cuda and left * n * m * features <= _WORK_FOR_THE_HOST
        if for_the_host or 8 * left <= 7 * count:
            whole, count = _updated(whole, places, state), left
            going = state.converged.argsort(stable=True)[:left]
            places = going if places is None else places[going]
            form, state = take((form, state), going)
        if for_the_host:
            form, state = _downloaded((form, state))
            finished = iterate(step, form, state, steps - number)
            state = mapped(lambda each: moved(each, device), finished)
            break
    return _updated(whole, places, state)


def _updated[State: Any](whole: State, places: Tensor | None, part: State) -> State:
    if places is None:
        return part
    return whole._make(old.index_copy(0, places, new) for old, new in zip(whole, part, strict=True))


def _downloaded(nested: Any) -> Any:
    """Nested tuples of tensors on the CPU, for a single wait. Float64 holds all of them exactly."""
    tensors: list[Tensor] = []
    mapped(tensors.append, nested)
    joined = torch.cat([each.flatten() for each in tensors]).cpu()
    parts = iter(joined.split([each.numel() for each in tensors]))
    return mapped(lambda each: next(parts).view(each.shape).to(each.dtype), nested)
