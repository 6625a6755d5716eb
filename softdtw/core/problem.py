"""A batch of alignment problems: inputs and options are checked and normalised here, once."""

import math
from typing import Any, NamedTuple

import torch
from torch import Tensor

from softdtw.core import operators, temperature
from softdtw.core.arrays import as_floats, has_kernels, moved
from softdtw.core.autograd import gradient_is_alignment, sweep
from softdtw.core.checks import broadcast_batches, require_memory, require_table
from softdtw.core.costs import Cost, as_kind, cost_table
from softdtw.core.distances import centred
from softdtw.core.embeddings import MANY_FEATURES, product_table, suits_products
from softdtw.core.inputs import Batch, Lengths, as_lengths, as_pair
from softdtw.core.operators import NOTHING_WANTED
from softdtw.core.options import PathOptions
from softdtw.kernels import Grid, Variables

_CPU = torch.device("cpu")
_CHECKED: dict[tuple[Any, ...], tuple[Cost, Grid]] = {}
_MOST_CHECKED = 256


class Problem(NamedTuple):
    """Two batches of series, or a batch of cost tables, on a grid."""

    x: Tensor
    y: Tensor | None
    """None when `x` is a table."""
    grid: Grid
    gamma: Tensor | None
    """A temperature given as a tensor. The grid's own is then 1."""
    like: Tensor
    """What has the dtype and the device of the results."""

    @staticmethod
    def of_pair(
        x: Any, y: Any, x_lengths: Lengths, y_lengths: Lengths, cost: Cost, options: PathOptions
    ) -> "Problem":
        """`of_series` for inputs as a user gave them.

        A training loop repeats its shapes and options, whose checks take as long as a small sweep.
        So if plain tensors came through them unchanged, the same call is not checked again.
        """
        call = None
        if type(x) is type(y) is Tensor and x_lengths is y_lengths is None and options.is_plain():
            call = x.shape, y.shape, x.dtype, y.dtype, x.device, y.device, x.requires_grad, options
            known = _CHECKED.get(call)
            if known is not None and known[0] is cost:
                return Problem(x, y, known[1], None, x)
        problem = Problem.of_series(*as_pair(x, y, x_lengths, y_lengths), cost, options)
        if call is not None and problem.x is x and problem.y is y and x.shape[-1] < MANY_FEATURES:
            if len(_CHECKED) >= _MOST_CHECKED:
                _CHECKED.clear()
            _CHECKED[call] = cost, problem.grid
        return problem

    @staticmethod
    def of_series(x: Batch, y: Batch, cost: Cost, options: PathOptions) -> "Problem":
        """A problem on the series themselves, or on a table of their costs where that is better."""
        if callable(cost):
            return Problem.with_table(x, y, cost, options)
        if suits_products(x.values, y.values, cost, options.band):
            table = product_table(x, y, cosine=cost == "cosine")
            if table is not None:
                return _pose(table, None, 0, x.lengths, y.lengths, x.values, options)
        return Problem.of_sweep(x, y, cost, options)

    @staticmethod
    def of_sweep(x: Batch, y: Batch, cost: str, options: PathOptions) -> "Problem":
        """A problem whose sweeps compute the costs themselves."""
        like = x.values
        if not has_kernels(like):
            x, y = x.near_kernels(), y.near_kernels()
        return _pose(*as_kind(x, y, cost), x.lengths, y.lengths, like, options)

    @staticmethod
    def with_table(x: Batch, y: Batch, cost: Cost, options: PathOptions) -> "Problem":
        """A problem on the two series' table of costs."""
        sides = (x, y) if callable(cost) else (x.near_kernels(), y.near_kernels())
        return _pose(cost_table(*sides, cost), None, 0, x.lengths, y.lengths, x.values, options)

    @staticmethod
    def of_cost(
        cost: Any, x_lengths: Lengths, y_lengths: Lengths, options: PathOptions
    ) -> "Problem":
        """A problem on a given `[..., n, m]` table."""
        table = as_floats(cost, "cost")
        if table.ndim < 2 or 0 in table.shape[-2:]:
            raise ValueError(
                f"cost must be [..., n, m] with n and m at least 1, got shape {tuple(table.shape)}"
            )
        rows = as_lengths(x_lengths, table, -2, "x_lengths")
        columns = as_lengths(y_lengths, table, -1, "y_lengths")
        return _pose(table, None, 0, rows, columns, table, options)

    def value(self, debiased: bool = False, dtype: torch.dtype = torch.float64) -> Tensor:
        """`[...]` in `dtype` or float64; if `debiased`, the divergence between the two series."""
        if self.gamma is None:
            return sweep(self.x, self.y, self.grid, debiased=debiased, dtype=dtype)[0]
        return temperature.value(self.x, self.y, self.grid, self.gamma, debiased)

    def rounded_value(self, debiased: bool = False) -> Tensor:
        """`result(value())`, with one step less for autograd."""
        if self.gamma is None and self.like is self.x and has_kernels(self.x):
            return sweep(self.x, self.y, self.grid, NOTHING_WANTED, debiased, self.x.dtype)[0]
        return self.result(self.value(debiased, self.like.dtype))

    def value_and_alignment(self, dtype: torch.dtype = torch.float64) -> tuple[Tensor, Tensor]:
        """`[...]` in `dtype` or float64, and `[..., n, m]`."""
        x, y, grid = self._in_units_of_gamma()
        dtype = dtype if self.gamma is None else torch.float64
        if gradient_is_alignment(y, grid):
            value, alignment, *_ = sweep(
                x, y, grid, Variables(True, False, False, False), dtype=dtype
            )
        else:
            m = x.shape[-1] if y is None else y.shape[-2]
            require_table(operators.batch_shape(x, y, *grid[1:]), x.shape[-2], m, x)
            value, *_, alignment = sweep(
                x, y, grid, Variables(False, False, False, True), dtype=dtype
            )
        return self._in_own_units(value), alignment

    def aligned_cost(self, debiased: bool = False) -> Tensor:
        """`[...]` in float64: the expected cost of a path, without its penalties.

        Costs are homogeneous in their inputs, so by Euler's theorem the gradients give it.
        """
        x, y, grid = self._in_units_of_gamma()
        value, *gradients = sweep(
            x, y, grid, Variables(True, y is not None, False, False), debiased
        )
        terms = (
            (gradient * each.nan_to_num(0, 0, 0)).sum(-1).double().sum(-1)
            for gradient, each in zip(gradients, (x,) if y is None else centred(x, y), strict=False)
        )
        total = sum(terms, torch.zeros_like(value)) / temperature.degree(y, grid)
        return self._in_own_units(total.where(value.isfinite(), value))

    def spans(self) -> Tensor:
        """`[..., n, 2]`: the columns `start:stop` of the hard path in each row, or 0:0."""
        return operators.path(self.x, self.y, self.grid)

    def result(self, found: Tensor) -> Tensor:
        """`found` in the caller's dtype and on the caller's device."""
        like = self.like
        found = found if found.dtype == like.dtype else found.to(dtype=like.dtype)
        return found if has_kernels(like) else found.to(like.device)

    def _in_units_of_gamma(self) -> tuple[Tensor, Tensor | None, Grid]:
        if self.gamma is None:
            return self.x, self.y, self.grid
        return temperature.scaled(self.x, self.y, self.grid, self.gamma)

    def _in_own_units(self, value: Tensor) -> Tensor:
        return value if self.gamma is None else temperature.times(value, self.gamma)


def _pose(
    x: Tensor,
    y: Tensor | None,
    kind: int,
    x_lengths: Tensor | None,
    y_lengths: Tensor | None,
    like: Tensor,
    options: PathOptions,
) -> Problem:
    device = x.device if has_kernels(x) else _CPU
    rule, gamma, warp_penalty, radii = options.checked(device, kind)
    shape = x.shape
    other = shape if y is None else y.shape
    if options.band is None and x.requires_grad and torch.is_grad_enabled():
        # Boundary rows, and the cells between two of them, each take about half of this.
        size = 6 * other[-1 if y is None else -2] * math.sqrt(shape[-2]) * x.element_size()
        require_memory(size, device, "the gradient of so long a pair", "use a band")
    if gamma is warp_penalty is radii is None and has_kernels(x) and shape[:-2] == other[:-2]:
        same_rank = all(each is None or each.ndim + 2 == x.ndim for each in (x_lengths, y_lengths))
        if same_rank and has_kernels(like):  # there is nothing to broadcast or to move
            return Problem(x, y, Grid(rule, None, x_lengths, y_lengths), None, like)

    shapes = {"cost": shape[:-2]} if y is None else {"x": shape[:-2], "y": other[:-2]}
    for name, option in ("gamma", gamma), ("band", radii), ("warp_penalty", warp_penalty):
        if option is not None:
            shapes[name] = option.shape
    rank = len(broadcast_batches(**shapes))

    def placed(tensor: Any, own_dimensions: int = 0) -> Any:
        if tensor is None:
            return None
        missing = rank + own_dimensions - tensor.ndim
        return moved(tensor[(None,) * missing] if missing else tensor, device)

    penalties = None
    if warp_penalty is not None:
        penalties = torch.stack([torch.zeros_like(warp_penalty), warp_penalty, warp_penalty], -1)
        penalties = penalties.to(x.dtype) if gamma is None else penalties
    grid = Grid(rule, placed(penalties, 1), placed(x_lengths), placed(y_lengths), placed(radii))
    return Problem(placed(x, 2), placed(y, 2), grid, placed(gamma), like)
