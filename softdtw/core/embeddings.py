"""Squared and cosine costs between series of many features, from matrix products.

On a CPU a product is several times faster than the differences that a sweep takes, but it cancels
where two steps are close. So series with an offset are centred first, and any cell that has still
lost too much is done again.
"""

import math
import string
from typing import Any

import torch
from torch import Tensor
from torch.linalg import vector_norm

from softdtw.bands import Band
from softdtw.core.arrays import can_read
from softdtw.core.checks import broadcast_batches
from softdtw.core.cosine import directions
from softdtw.core.inputs import Batch
from softdtw.core.torch_private import is_transformed

MANY_FEATURES = 96
_LARGEST_TABLE = 16  # times the size of a pair's own series, so that memory stays linear in them
_CANCELLED = 2.0**-6  # a cost this far below the product that it comes from has lost six bits
_MOST_REDONE, _REDONE_AT_A_TIME = 1 / 8, 2**17
_STEPS_SAMPLED = 4


def suits_products(x: Tensor, y: Tensor, cost: Any, band: Band) -> bool:
    """Whether the costs between two series are better taken as a table of products."""
    if torch.compiler.is_compiling() or x.shape[-1] < MANY_FEATURES:
        return False
    (n, features), m = x.shape[-2:], y.shape[-2]
    return (
        cost in ("sqeuclidean", "cosine")
        and features == y.shape[-1]
        and n * m <= _LARGEST_TABLE * (n + m) * features
        and not (isinstance(band, int) and 8 * band < min(n, m))
        and torch.backends.mkldnn.matmul.fp32_precision in ("none", "ieee")  # type: ignore[attr-defined]
        and can_read(x)
        and not is_transformed()
    )


def product_table(x: Batch, y: Batch, cosine: bool) -> Tensor | None:
    """`[..., n, m]`, differentiable, or None if a product cannot give it."""
    batch = broadcast_batches(x=x.values.shape[:-2], y=y.values.shape[:-2])
    if 0 in batch:
        return None
    first, second = (k.filled()[(None,) * (len(batch) + 2 - k.values.ndim)] for k in (x, y))
    # Pairs that share a series share a centre, which keeps all of them in one product.
    apart = [k for k in range(len(batch)) if first.shape[k] != second.shape[k]]
    sample = first.detach()[..., :: -(-first.shape[-2] // _STEPS_SAMPLED), :]
    centre = sample.mean([*apart, -2], keepdim=True)
    if (
        2 * vector_norm(centre, dim=-1).square()
        > vector_norm(sample, dim=-1).square().mean(-1, True)
    ).any():
        first, second = directions(first, second) if cosine else (first - centre, second - centre)
        cosine = False
    # In a product, a number that is not finite would spread to other cells and other pairs.
    norms = [vector_norm(each.detach(), dim=-1, keepdim=True) for each in (first, second)]
    if not all(each.max() < 1e15 and (not cosine or each.min() > 1e-15) for each in norms):
        return None
    return _Products.apply(first, second, *norms, cosine)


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


def _table(
    x: Tensor, y: Tensor, x_norms: Tensor, y_norms: Tensor, cosine: bool
) -> tuple[Tensor, Tensor]:
    """The costs, and for each row the size of the products that they come from."""
    products = _contract(x, y, "{}nd,{}md->{}nm", tuple(map(max, x.shape[:-2], y.shape[:-2])))
    table = products if products.is_contiguous() else x.new_empty(products.shape)
    if cosine:
        ones = torch.ones_like(x_norms)
        torch.mul(products, 1 / x_norms, out=table)
        return torch.addcmul(ones, table, 1 / y_norms.mT, value=-1, out=table), ones
    own = x_norms.square()
    return torch.add(own, products, alpha=-2, out=table).add_(y_norms.square().mT), own


def _mended(table: Tensor, sizes: Tensor, x: Tensor, y: Tensor, cosine: bool) -> Tensor:
    """The table, with the cells that cancelled done again from differences, or all in float64."""
    batch = table.shape[:-2]
    # Rows first: few of them have such a cell, and a mask of the whole table would take long.
    limits = (sizes * _CANCELLED).expand(*batch, -1, 1)
    rows = (table.amin(-1) < limits[..., 0]).nonzero().T
    which, columns = (table[tuple(rows)] < limits[tuple(rows)]).nonzero().T
    if len(columns) > _MOST_REDONE * table.numel() + rows.shape[1] and x.dtype == torch.float32:
        x, y = x.double(), y.double()
        x_norms, y_norms = (vector_norm(each, dim=-1, keepdim=True) for each in (x, y))
        precise, sizes = _table(x, y, x_norms, y_norms, cosine)
        return table.copy_(precise.masked_fill_(precise < 1e-14 * sizes, 0))
    x, y = x.expand(*batch, -1, -1), y.expand(*batch, -1, -1)
    cells = torch.cat([rows[:, which], columns[None]])
    for *pair, i, j in cells.split(_REDONE_AT_A_TIME // x.shape[-1] + 1, 1) if len(columns) else ():
        first, second = x[(*pair, i)], y[(*pair, j)]
        if cosine:
            first, second = (math.sqrt(0.5) * _units(each.double()) for each in (first, second))
        table[(*pair, i, j)] = (first - second).square_().sum(-1).to(table.dtype)
    return table


def _units(series: Tensor) -> Tensor:
    return series * vector_norm(series, dim=-1, keepdim=True).reciprocal()


def _gradient(own: Tensor, other: Tensor, weights: Tensor, cosine: bool) -> Tensor:
    """The gradient in `own` of the costs times `weights`."""
    sums = _contract(weights, _units(other) if cosine else other, "{}nm,{}md->{}nd", own.shape[:-2])
    if not cosine:
        totals = weights.sum(-1, keepdim=True).sum_to_size(*own.shape[:-1], 1)
        return sums.mul_(-2).addcmul_(own, totals, value=2)
    inverse = vector_norm(own, dim=-1, keepdim=True).reciprocal()
    along = torch.linalg.vecdot(own, sums)[..., None] * inverse.square()
    sums = sums.clone() if torch.is_grad_enabled() else sums  # a second derivative needs them
    return sums.addcmul_(own, along, value=-1).mul_(-inverse)


class _Products(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, x: Tensor, y: Tensor, x_norms: Tensor, y_norms: Tensor, cosine: bool
    ) -> Tensor:
        ctx.save_for_backward(x, y)
        ctx.cosine = cosine
        return _mended(*_table(x, y, x_norms, y_norms, cosine), x, y, cosine)

    @staticmethod
    def backward(ctx: Any, weights: Tensor) -> Any:  # type: ignore[override]
        (x, y), (on_x, on_y, *_) = ctx.saved_tensors, ctx.needs_input_grad
        return (
            _gradient(x, y, weights, ctx.cosine) if on_x else None,
            _gradient(y, x, weights.mT, ctx.cosine) if on_y else None,
            *[None] * 3,
        )
