"""The sweeps for tensors on any device that has kernels, as `torch.ops.softdtw` operators.

These functions are those of `softdtw.kernels.Sweeps`, and are no more differentiable. But tensors
may have any strides and any number of batch dimensions, the same for all, and a batch may be empty.
"""

from collections.abc import Iterable, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor

from softdtw.core.torch_private import is_traced
from softdtw.kernels import Derivatives, Grid, Rule, Variables, choice

library = torch.library.Library("softdtw", "DEF")

NOTHING_WANTED = Variables(False, False, False, False)
NO_DERIVATIVES: Derivatives = Variables(None, None, None, None)
GRID_SCHEMA = "float[] rule, Tensor?[] traced_rule, Tensor?[] per_pair"


def value(x: Tensor, y: Tensor | None, grid: Grid) -> Tensor:
    return _dispatch("value", x, y, grid)[0] if is_traced(x) else _run("value", x, y, grid)


def end_values(x: Tensor, y: Tensor | None, grid: Grid) -> Tensor:
    return _dispatch("end_values", x, y, grid)[0]


def path(x: Tensor, y: Tensor | None, grid: Grid) -> Tensor:
    return _dispatch("path", x, y, grid)[0] if is_traced(x) else _run("path", x, y, grid)


def gradient(
    x: Tensor, y: Tensor | None, grid: Grid, wanted: Variables[bool]
) -> tuple[Tensor, Derivatives]:
    if not is_traced(x):
        return _run("gradient", x, y, grid, wanted)
    found, *gradients = _dispatch("gradient", x, y, grid, wanted)
    return found, placed(gradients, wanted)


def hessian_product(
    x: Tensor, y: Tensor | None, grid: Grid, tangents: Derivatives, wanted: Variables[bool]
) -> Derivatives:
    # A tangent may be a lazy zero, which only the dispatcher can read.
    return placed(_dispatch("hessian_product", x, y, grid, wanted, tangents), wanted)


def placed(tensors: Iterable[Tensor], wanted: Sequence[bool]) -> Derivatives:
    """The derivatives, from a list of the wanted ones alone."""
    rest = iter(tensors)
    return Variables(*[next(rest) if each else None for each in wanted])


def flat_grid(grid: Grid) -> tuple[list[float], list[Tensor | None], list[Tensor | None]]:
    """A grid as the arguments of `GRID_SCHEMA`.

    Under `torch.compile`, a number of the rule that changes between calls is a CPU tensor.
    """
    rule = grid.rule
    entries: list[Any] = [rule.cost, rule.gamma, *rule.penalties, *rule.weights]
    entries += [rule.open_start, rule.open_end, rule.radius, *rule.slope]
    tensors = [each if isinstance(each, Tensor) else None for each in entries]
    numbers = [0.0 if isinstance(each, Tensor) else each + 0.0 for each in entries]
    return numbers, tensors, list(grid[1:])


def grid_from(numbers: list[float], tensors: list[Any], per_pair: list[Tensor | None]) -> Grid:
    """The inverse of `flat_grid`."""
    k = [number if each is None else each for number, each in zip(numbers, tensors, strict=True)]
    radius: Any = k[10] if isinstance(k[10], Tensor) else int(k[10])
    steps = (k[2], k[3], k[4]), (k[5], k[6], k[7])
    rule = Rule(int(k[0]), k[1], *steps, bool(k[8]), bool(k[9]), radius, (int(k[11]), int(k[12])))
    return Grid(rule, *per_pair)


def _dispatch(
    name: str,
    x: Tensor,
    y: Tensor | None,
    grid: Grid,
    wanted: Variables[bool] = NOTHING_WANTED,
    tangents: Derivatives = NO_DERIVATIVES,
) -> list[Tensor]:
    operator = getattr(torch.ops.softdtw, name).default
    return operator(x, y, *flat_grid(grid), list(wanted), list(tangents))


def _implementation(name: str, x: Tensor, y: Tensor | None, *arguments: Any) -> list[Tensor]:
    numbers, tensors, per_pair, wanted, tangents = arguments
    numbers = [a if b is None else b.item() for a, b in zip(numbers, tensors, strict=True)]
    grid = grid_from(numbers, [None] * len(numbers), per_pair)
    rest = {"gradient": [wanted], "hessian_product": [tangents, wanted]}.get(name, [])
    return _leaves(_run(name, x, y, grid, *map(Variables._make, rest)))


def _fake(name: str, x: Tensor, y: Tensor | None, *arguments: Any) -> list[Tensor]:
    *_, per_pair, wanted, tangents = arguments
    batch = batch_shape(x, y, *per_pair, *tangents)
    return _leaves(_uninitialised(name, x, y, batch, wanted))


for _name in "value", "end_values", "path", "gradient", "hessian_product":
    library.define(
        f"{_name}(Tensor x, Tensor? y, {GRID_SCHEMA}, bool[] wanted, Tensor?[] tangents) "
        "-> Tensor[]"
    )
    library.impl(_name, partial(_implementation, _name), "CompositeExplicitAutograd")
    torch.library.register_fake(f"softdtw::{_name}", partial(_fake, _name), lib=library)


def batch_shape(x: Tensor, *others: Tensor | None) -> tuple[int, ...]:
    """The batch that `x` and other tensors with as many batch dimensions broadcast to."""
    batch = tuple(x.shape)[:-2]
    for each in others:
        if each is not None and (shape := tuple(each.shape)[: len(batch)]) != batch:
            batch = tuple(b if a == 1 else a for a, b in zip(batch, shape, strict=True))
    return batch


def _run(name: str, x: Tensor, y: Tensor | None, grid: Grid, *rest: Any) -> Any:
    """Call a sweep with tensors that keep its contract. `rest` is any tangents, then `wanted`."""
    if torch.is_grad_enabled():
        with torch.set_grad_enabled(False):
            return _run(name, x, y, grid, *rest)
    if x.is_cuda and x.device.index != torch.cuda.current_device():
        with torch.cuda.device(x.device):
            return _run(name, x, y, grid, *rest)
    sweep, rank = getattr(choice.sweeps_for(x.device), name), x.ndim - 2
    if (
        grid.is_shared() and len(rest) < 2 and rank <= 2 and x.numel() and (y is None or y.numel())
    ):  # the usual case
        return sweep(x.contiguous(), y if y is None else y.contiguous(), grid, *rest)

    batch = batch_shape(*_leaves((x, y, grid[1:], rest)))
    if 0 in batch:
        return _uninitialised(name, x, y, batch, rest[-1] if rest else NOTHING_WANTED)

    def folded(tensor: Tensor) -> Tensor:
        if rank > 2:
            if any(size != 1 for size in tensor.shape[: rank - 1]):
                tensor = tensor.expand(*batch[:-1], *tensor.shape[rank - 1 :])
            tensor = tensor.flatten(0, rank - 2)
        return tensor.contiguous()

    x, y, per_pair, rest = mapped(folded, (x, y, grid[1:], rest))
    found = sweep(x, y, Grid(grid.rule, *per_pair), *rest)
    # Reshaped in place: autograd forbids changing a custom function's output if it is a view.
    for result in _leaves(found) if rank > 2 else ():
        result.resize_(*batch, *result.shape[2:])
    return found


def _uninitialised(
    name: str, x: Tensor, y: Tensor | None, batch: tuple[int, ...], wanted: Sequence[bool]
) -> Any:
    """A sweep's results, with the right shapes and types."""
    n, m = x.shape[-2], x.shape[-1] if y is None else y.shape[-2]
    if name == "path":
        return x.new_empty((*batch, n, 2), dtype=torch.int32)
    values = x.new_empty((*batch, m) if name == "end_values" else batch, dtype=torch.float64)
    shapes = x.shape[-2:], (m, x.shape[-1]), (3,), (n, m)
    derivatives: Derivatives = Variables._make(
        x.new_empty((*batch, *shape)) if each else None
        for each, shape in zip(wanted, shapes, strict=True)
    )
    return {"gradient": (values, derivatives), "hessian_product": derivatives}.get(name, values)


def _leaves(nested: Any) -> list[Tensor]:
    """The tensors in nested tuples."""
    if isinstance(nested, Tensor):
        return [nested]
    return [leaf for each in nested if isinstance(each, Tensor | tuple) for leaf in _leaves(each)]


def mapped(function: Any, nested: Any) -> Any:
    """Nested tuples, named or not, with `function` applied to each tensor in them."""
    if isinstance(nested, Tensor):
        return function(nested)
    if not isinstance(nested, tuple):
        return nested
    return getattr(nested, "_make", tuple)([mapped(function, each) for each in nested])
