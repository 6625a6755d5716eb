"""Bands, as the range of columns that each row keeps."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from softdtw.core.inputs import as_integers, moved


@dataclass(frozen=True)
class Itakura:
    """The parallelogram band, in which a path's mean slope from either end is limited.

    Slopes are relative to the diagonal of each pair's own lengths and lie between
    `1 / max_slope` and `max_slope`. The cells of `band=0` are always kept, so a path remains.

    >>> x, y = torch.randn(20, 2), torch.randn(30, 2)
    >>> softdtw.alignment(x, y, band=softdtw.Itakura(2.0))[0, -1]
    tensor(0.)
    """

    max_slope: float = 2.0

    def __post_init__(self) -> None:
        if not 1 <= self.max_slope < math.inf:
            raise ValueError(f"max_slope must be finite and at least 1, got {self.max_slope}")


Band = int | Tensor | np.ndarray | Sequence[int] | Itakura | None


def as_band(band: Band, device: torch.device) -> int | Tensor | Itakura | None:
    """A checked band, with any radii as an int64 tensor on `device`."""
    if band is None or isinstance(band, Itakura):
        return band
    if isinstance(band, bool | float | str):
        raise TypeError(f"band must be a whole number of steps, Itakura or None, got {band!r}")
    if not isinstance(band, int):
        return moved(as_integers(band, 0, None, "band"), device)
    if band < 0:
        raise ValueError(f"band must be at least 0, got {band}; None means no band")
    return min(band, 2**31)


def column_ranges(
    band: int | Tensor | Itakura, n: int | Tensor, m: int | Tensor, rows: int, device: torch.device
) -> Tensor:
    """`[..., rows, 2]` int32: `start` and `stop` for pairs of `n` by `m` steps."""

    # Float64 is exact for these whole numbers, and divides much faster than int64.
    height, width, radius = (
        each[..., None].double() if isinstance(each, Tensor) else each
        for each in (n - 1, m - 1, 0 if isinstance(band, Itakura) else band)
    )
    # A cell is kept when |column · height - row · width| is at most half of `reach`.
    reach = _larger(2 * radius * _smaller(height, width), _larger(height, width))
    centre = torch.arange(rows, dtype=torch.float64, device=device) * (2 * width)
    divisor = _larger(2 * height, 1)
    first, last = (centre - reach) / divisor, (centre + reach) / divisor
    if isinstance(band, Itakura):
        slope, behind = band.max_slope, centre / divisor
        ahead, rounding = width - behind, 1e-12 * width
        first = first.minimum((behind / slope).maximum(width - ahead * slope) - rounding)
        last = last.maximum((behind * slope).minimum(width - ahead / slope) + rounding)
    limit = width[..., None] + 1 if isinstance(width, Tensor) else width + 1
    return torch.stack([first.ceil().clamp_min(0), last + 1], -1).clamp_max(limit).int()


def _larger(a: Any, b: Any) -> Any:
    """The maximum of tensors or numbers. Numbers stay numbers, which saves a launch."""
    a, b = (b, a) if isinstance(b, Tensor) else (a, b)
    return a.clamp_min(b) if isinstance(a, Tensor) else max(a, b)


def _smaller(a: Any, b: Any) -> Any:
    return a + b - _larger(a, b)


def widest_row(band: int | Tensor | Itakura | None, n: int | Tensor, m: int) -> int:
    """A bound on the columns in any row, found without reading a tensor."""
    if not isinstance(band, int) or isinstance(n, Tensor) or n == 1:
        return m
    return min(m, max(2 * band, m // (n - 1) + 1) + 1)
