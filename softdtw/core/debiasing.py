"""`f(x, y) - f(x, x) / 2 - f(y, y) / 2`, and the operators for it when f is soft-DTW.

With these a whole divergence is one node for autograd and, on a GPU, one sweep.
"""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn.functional import pad

from softdtw.core import operators
from softdtw.core.operators import NO_DERIVATIVES
from softdtw.kernels import Derivatives, Grid, Variables

# On a CPU, a batch of this size keeps the threads busy unstacked, and can spare unwanted gradients.
_LARGE_BATCH, _MANY_CELLS = 4, 2**17

Term = tuple[Tensor, Tensor, Grid]


def debiased(within_x: Tensor, across: Tensor, within_y: Tensor) -> Tensor:
    """The divergence, from its three terms."""
    return across.sub(within_x + within_y, alpha=0.5)


def stacked_terms(x: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
    """`(x, x, y)` and `(x, y, y)` along a new first dimension: the sides of the three terms."""
    both = torch.stack([x, x, y, y])
    return both[:3], both[1:]


def value(x: Tensor, y: Tensor, grid: Grid, dtype: torch.dtype) -> Tensor:
    if _stacks(x, y):
        return _rounded(operators.value(*_stacked(x, y, grid)).unbind(), dtype)
    return _rounded([operators.value(*term) for term in _terms(x, y, grid)], dtype)


def gradient(
    x: Tensor, y: Tensor, grid: Grid, wanted: Variables[bool], dtype: torch.dtype
) -> tuple[Tensor, Derivatives]:
    # If f(x, x) is symmetric, its gradient in one side is that in the other.
    mirrored = _is_symmetric(grid)
    if _stacks(x, y):
        either = not mirrored and (wanted.x or wanted.y)
        asked = Variables(wanted.x or either, wanted.y or either, wanted.penalties, False)
        values, stacked = operators.gradient(*_stacked(x, y, grid), asked)
        parts = [(None,) * 3 if each is None else each.unbind() for each in stacked]
        first, second, third = (Variables(*each) for each in zip(*parts, strict=True))
        found = _combined(first, second, third, wanted)
        if x.shape != y.shape:
            found = found._replace(x=_cropped(found.x, x), y=_cropped(found.y, y))
        return _rounded(values.unbind(), dtype), found
    results = [
        operators.gradient(*term, asked) if any(asked) else (operators.value(*term), NO_DERIVATIVES)
        for term, asked in zip(_terms(x, y, grid), _asked(wanted, mirrored), strict=True)
    ]
    (a, within_x), (b, across), (c, within_y) = results
    return _rounded((a, b, c), dtype), _combined(within_x, across, within_y, wanted)


def hessian_product(
    x: Tensor, y: Tensor, grid: Grid, tangents: Derivatives, wanted: Variables[bool]
) -> Derivatives:
    along = tangents._replace(y=tangents.x), tangents, tangents._replace(x=tangents.y)
    within_x, across, within_y = (
        operators.hessian_product(*term, own, asked) if any(asked) else NO_DERIVATIVES
        for term, own, asked in zip(_terms(x, y, grid), along, _asked(wanted, False), strict=True)
    )
    return _combined(within_x, across, within_y, wanted)


def _rounded(terms: Sequence[Tensor], dtype: torch.dtype) -> Tensor:
    """`debiased` in `dtype`, without a launch of its own for the rounding."""
    within_x, across, within_y = terms
    if torch.compiler.is_compiling():
        return debiased(within_x, across, within_y).to(dtype)
    return torch.sub(
        across, within_x + within_y, alpha=0.5, out=torch.empty_like(across, dtype=dtype)
    )


def _terms(x: Tensor, y: Tensor, grid: Grid) -> tuple[Term, Term, Term]:
    within_x, within_y = (
        grid._replace(y_lengths=grid.x_lengths),
        grid._replace(x_lengths=grid.y_lengths),
    )
    return (x, x, within_x), (x, y, grid), (y, y, within_y)


def _asked(wanted: Variables[bool], mirrored: bool) -> list[Variables[bool]]:
    """What each of the three terms has to give."""
    return [
        Variables(wanted.x, wanted.x and not mirrored, wanted.penalties, False),
        wanted,
        Variables(wanted.y and not mirrored, wanted.y, wanted.penalties, False),
    ]


def _combined(
    within_x: Derivatives, across: Derivatives, within_y: Derivatives, wanted: Variables[bool]
) -> Derivatives:
    def less(whole: Tensor | None, first: Tensor | None, second: Tensor | None) -> Tensor:
        assert whole is not None and first is not None
        return whole - first if second is None else debiased(first, whole, second)

    return Variables(
        less(across.x, within_x.x, within_x.y) if wanted.x else None,
        less(across.y, within_y.y, within_y.x) if wanted.y else None,
        less(across.penalties, within_x.penalties, within_y.penalties)
        if wanted.penalties
        else None,
        None,
    )


def _is_symmetric(grid: Grid) -> bool:
    rule = grid.rule
    # Under the compiler a number that changes between calls is a tensor, and cannot be compared.
    if any(isinstance(each, Tensor) for each in (grid.penalties, *rule.penalties, *rule.weights)):
        return False
    # At γ = 0 a penalty on the diagonal leaves two paths that mirror each other, and one is taken.
    alike = rule.penalties[1] == rule.penalties[2] and rule.weights[1] == rule.weights[2]
    return alike and rule.penalties[0] == 0


def _stacks(x: Tensor, y: Tensor) -> bool:
    """Whether one sweep over three times the pairs takes less time than three sweeps."""
    if any(isinstance(size, torch.SymInt) for size in (*x.shape, *y.shape)):
        # A choice by size would compile again at each threshold.
        return x.is_cuda and x.shape == y.shape
    (*batch, n, features), (*other, m, _) = x.shape, y.shape
    if batch != other or n > 2 * m or m > 2 * n:
        return False
    pairs = x.numel() // (n * features)
    return x.is_cuda or pairs < _LARGE_BATCH or pairs * n * m < _MANY_CELLS


def _stacked(x: Tensor, y: Tensor, grid: Grid) -> Term:
    n, m = x.shape[-2], y.shape[-2]
    if n == m and grid.is_shared():
        return *stacked_terms(x, y), grid
    lengths: tuple[Tensor | None, Tensor | None] = None, None
    if n != m or grid.x_lengths is not None or grid.y_lengths is not None:
        lengths = stacked_terms(_counts(x, grid.x_lengths, m), _counts(y, grid.y_lengths, n))
    if n != m:
        x, y = (pad(x, (0, 0, 0, m - n)), y) if n < m else (x, pad(y, (0, 0, 0, n - m)))
    penalties, radii = (
        None if each is None else each[None] for each in (grid.penalties, grid.radii)
    )
    return *stacked_terms(x, y), Grid(grid.rule, penalties, *lengths, radii)


def _counts(series: Tensor, lengths: Tensor | None, other_steps: int) -> Tensor:
    batch, steps = series.shape[:-2], series.shape[-2]
    if lengths is None:
        return torch.full(batch, steps, device=series.device)
    if steps < other_steps:  # a length past the end must stay an error once there is more padding
        lengths = lengths.masked_fill(lengths > steps, 0)
    return lengths.expand(batch)


def _cropped(gradients: Tensor | None, series: Tensor) -> Tensor | None:
    return None if gradients is None else gradients[..., : series.shape[-2], :].clone()
