"""Bands, which keep a path near the diagonal."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from torch import Tensor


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
