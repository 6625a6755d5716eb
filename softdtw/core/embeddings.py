"""Squared distances between series of many features, from matrix products.

On a CPU a product is several times faster than the differences that a sweep takes. It is as safe
from offsets once the series are centred, and the cells in which it still cancels are done again.
"""

import math
import string
from typing import Any

import torch
from torch import Tensor

from softdtw.bands import Band
from softdtw.core.arrays import can_read
from softdtw.core.chunks import in_cache
from softdtw.core.inputs import Batch
from softdtw.core.torch_private import is_transformed
from softdtw.kernels import CostKind, Grid

MANY_FEATURES = 96
_LARGEST_TABLE = 4  # times the size of a pair's own series, so that memory stays linear in them
_CANCELLED = 2.0**-6  # a distance this far below a point's squared norm has lost six bits
_MOST_REDONE, _REDONE_AT_A_TIME = 1 / 8, 2**17


def suits_products(x: Tensor, y: Tensor, band: Band) -> bool:
    """Whether the squared distances between two series are better taken as a table of products."""
    features = x.shape[-1]
    if torch.compiler.is_compiling() or features < MANY_FEATURES:
        return False
    n, m = x.shape[-2], y.shape[-2]
    narrow = isinstance(band, int) and 0 <= 8 * band < min(n, m)
    small = n * m <= _LARGEST_TABLE * (n + m) * features
    exact = torch.backends.mkldnn.matmul.fp32_precision in ("none", "ieee")  # type: ignore[attr-defined]
    return small and not narrow and exact and can_read(x) and not is_transformed()


def product_table(x: Tensor, y: Tensor, grid: Grid) -> Tensor | None:
    """`[..., n, m]`, differentiable; or None where the sweeps do better on the series."""
    radius = grid.rule.radius if grid.radii is None and grid.rule.slope == (1, 1) else None
    if not suits_products(x, y, radius) or grid.rule.cost != CostKind.SQEUCLIDEAN:
        return None
    if not (x.numel() and y.numel()):
        return None
    x, y = Batch(x, grid.x_lengths).filled(), Batch(y, grid.y_lengths).filled()
    # Pairs that share a series share a centre, which keeps all of them in one product.
    apart = [k for k in range(x.ndim - 2) if x.shape[k] != y.shape[k]]
    table = _Products.apply(x, y, x.detach().mean([*apart, -2], keepdim=True))
    # In a product, a number that is not finite would spread to other cells and other pairs.
    return table if math.isfinite(table.detach().sum()) else None


def _contract(first: Tensor, second: Tensor, own: str, like: tuple[int, ...]) -> Tensor:
    """An einsum over the last two dimensions, summed to the batch shape `like`.

    A dimension along which only one side varies becomes more rows of one large product.
    """

    def letters(shape: tuple[int, ...]) -> str:
        return "".join(
            k for k, size in zip(string.ascii_uppercase, shape, strict=False) if size != 1
        )

    operands = [
        each.reshape(*[size for size in each.shape[:-2] if size != 1], *each.shape[-2:])
        for each in (first, second)
    ]
    equation = own.format(letters(first.shape[:-2]), letters(second.shape[:-2]), letters(like))
    with torch.autocast("cpu", enabled=False):
        found = torch.einsum(equation, *operands)
    return found.view(*like, *found.shape[-2:])


def _table(x: Tensor, y: Tensor, centre: Tensor) -> Tensor:
    first, second = x - centre, y - centre
    own, other = (
        torch.linalg.vector_norm(k, dim=-1, keepdim=True).square_() for k in (first, second)
    )
    batch = tuple(map(max, x.shape[:-2], y.shape[:-2]))
    products = _contract(first, second, "{}nd,{}md->{}nm", batch)
    table = torch.add(own, products, alpha=-2, out=x.new_empty(products.shape)).add_(other.mT)
    del products
    # Rows first: few of them have such a cell, and a mask of the whole table would take long.
    limits = (own * _CANCELLED).expand(*batch, -1, 1)
    rows = (table.amin(-1) < limits[..., 0]).nonzero().T
    which, columns = (table[tuple(rows)] < limits[tuple(rows)]).nonzero().T
    if (
        len(columns) > _MOST_REDONE * table.numel()
        and x.dtype == torch.float32
        and table.shape[-1] > 8
    ):
        return _precise_table(x, y, centre)
    x, y = x.expand(*batch, -1, -1), y.expand(*batch, -1, -1)
    for cells in torch.cat([rows[:, which], columns[None]]).split(
        _REDONE_AT_A_TIME // x.shape[-1] + 1, 1
    ):
        *pair, i, j = cells
        table[tuple(cells)] = (x[(*pair, i)] - y[(*pair, j)]).square_().sum(-1)
    return table


def _precise_table(x: Tensor, y: Tensor, centre: Tensor) -> Tensor:
    first, second = x.double() - centre, y.double() - centre
    own, other = (each.square().sum(-1, keepdim=True) for each in (first, second))
    products = _contract(
        first, second, "{}nd,{}md->{}nm", tuple(map(max, x.shape[:-2], y.shape[:-2]))
    )
    table = (own + other.mT).sub_(products, alpha=2)
    return table.masked_fill_(table < 1e-14 * own, 0).to(x.dtype)


def _gradient(own: Tensor, other: Tensor, centre: Tensor, weights: Tensor) -> Tensor:
    """`Σ over the other's steps of 2 · weight · (own - other)`, in the shape of `own`."""
    sums = _contract(weights, other - centre, "{}nm,{}md->{}nd", own.shape[:-2])
    totals = weights.sum(-1, keepdim=True).sum_to_size(*own.shape[:-1], 1)
    return sums.mul_(-2).addcmul_(own - centre, totals, value=2)


class _Products(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, y: Tensor, centre: Tensor) -> Tensor:
        ctx.save_for_backward(x, y, centre)
        return _by_pairs(_table, x, y, centre)

    @staticmethod
    def backward(ctx: Any, weights: Tensor) -> Any:  # type: ignore[override]
        (x, y, centre), (on_x, on_y, _) = ctx.saved_tensors, ctx.needs_input_grad
        return (
            _by_pairs(_gradient, x, y, centre, weights) if on_x else None,
            _by_pairs(_gradient, y, x, centre, weights.mT) if on_y else None,
            None,
        )


def _by_pairs(function: Any, own: Tensor, other: Tensor, *rest: Tensor) -> Tensor:
    paired = len(own) == len(other)
    return in_cache(function, own, other, *rest) if paired else function(own, other, *rest)
