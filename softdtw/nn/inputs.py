"""The inputs of the modules, which are always batches, and the steps that a mask drops."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from softdtw.core.arrays import as_floats, as_tensor, can_read, moved
from softdtw.core.inputs import (
    Batch,
    Lengths,
    Series,
    as_pair,
    is_ragged,
    unwrapped,
)


def batched(series: Series, name: str, one_series: bool = False) -> Series:
    """`series`, unless it has too few dimensions to say which is the batch and which is time."""
    if isinstance(series, Tensor) and series.ndim > 2:
        return series
    series = unwrapped(series)
    if isinstance(series, Batch) or is_ragged(series):
        return series
    shape = tuple(series.shape if isinstance(series, Tensor) else np.shape(series))
    if len(shape) == 2:
        raise ValueError(
            f"{name} has shape {shape}, which is ambiguous: pass {name}[..., None] if it is "
            f"[batch, time], or {name}[None] if it is [time, features]"
        )
    if len(shape) == 1 and not one_series:
        raise ValueError(
            f"{name} has shape {shape}, and a flattened batch would be warped across its samples: "
            f"pass {name}.reshape(batch, time, 1), or {name}[None, :, None] if it is one series"
        )
    return series


def as_loss_pair(
    x: Series, y: Series, x_lengths: Lengths, y_lengths: Lengths, mask: Any
) -> tuple[Batch, Batch, Tensor | None]:
    """The two sides without the steps that `mask` drops, and which pairs have any step left."""
    x, y = batched(x, "x"), batched(y, "y")
    if mask is None:
        return *as_pair(x, y, x_lengths, y_lengths), None
    x, y = with_gaps(x, "x"), with_gaps(y, "y")
    return without_masked(*as_pair(x, y, x_lengths, y_lengths), mask)


def with_gaps(series: Series, name: str) -> Series:
    """An array as a tensor, so that missing values at its end are not taken for padding."""
    return as_floats(series, name) if isinstance(series, np.ndarray) else series


def without_masked(
    x: Batch, y: Batch, mask: Any, matrices: tuple[bool, bool] = (False, False)
) -> tuple[Batch, Batch, Tensor]:
    """Move the kept steps to the front, which needs no look at the mask and so no wait.

    A pair with none keeps one step of zeros. A side that is a matrix also loses those columns.
    """
    kept = _as_mask(mask, x, y)
    for side in x, y:
        kept = kept if side.lengths is None else kept & side.mask()
    order = kept.logical_not().byte().argsort(dim=-1, stable=True)
    counts = kept.sum(-1)

    def packed(side: Batch, matrix: bool) -> Batch:
        values = side.values.where(kept[..., None], 0)
        values = values.gather(-2, order[..., None].expand_as(values))
        if matrix:
            values = values.gather(-1, order[..., None, :].expand_as(values))
        return Batch(values, counts.clamp_min(1).expand(values.shape[:-2]))

    return packed(x, matrices[0]), packed(y, matrices[1]), counts > 0


def _as_mask(mask: Any, x: Batch, y: Batch) -> Tensor:
    given, steps = as_tensor(mask, "mask"), x.values.shape[-2]
    if y.values.shape[-2] != steps:
        raise ValueError(
            f"a mask drops the same steps from x and y, but they have {steps} and "
            f"{y.values.shape[-2]}; for padding, give x_lengths and y_lengths"
        )
    shape = torch.broadcast_shapes(x.values.shape[:-1], y.values.shape[:-1])
    given = given[..., 0] if given.shape == (*shape, 1) else given
    if given.shape != shape:
        raise ValueError(
            f"mask must be [batch, time], here {tuple(shape)}, got shape {tuple(given.shape)}; "
            "for a mask on each feature, pass mask.all(-1)"
        )
    if given.dtype != torch.bool and can_read(given) and not ((given == 0) | (given == 1)).all():
        raise ValueError(
            "mask must be true or 1 for the steps to keep, and else 0; it has no weights"
        )
    return moved(given.bool(), x.values.device)


def mean_length(x: Batch, y: Batch) -> Tensor | float:
    """`[...]`: what `divide_by_length` divides by."""
    n, m = (each.values.shape[-2] if each.lengths is None else each.lengths for each in (x, y))
    return (n + m) / 2
