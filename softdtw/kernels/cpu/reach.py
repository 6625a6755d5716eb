"""The columns that paths reach, read off an alignment. A GPU has no use for them."""

from collections.abc import Callable
from functools import cache

import numpy as np
import torch
from torch import Tensor

from softdtw.kernels.cpu.compiling import Array, entry_point


@cache
def _kernel(dtype: np.dtype) -> Callable[..., None]:
    def kernel(alignments: Array, reaches: Array) -> None:
        n, m = alignments.shape[1:]
        for pair in range(len(alignments)):
            # Paths never turn back, so walking along the two borders takes n + m steps.
            alignment, reach, start, stop = alignments[pair], reaches[pair], 0, m
            for row in range(n):
                while start < m and alignment[row, start] == 0:
                    start += 1
                reach[row, 0] = start
            for row in range(n - 1, -1, -1):
                if reach[row, 0] == m:  # padding, or a pair with no path
                    reach[row, 0] = 0
                else:
                    while stop > reach[row, 0] + 1 and alignment[row, stop - 1] == 0:
                        stop -= 1
                reach[row, 1] = stop

    return entry_point(kernel, f"reach_{dtype}")


def reach_of(alignment: Tensor) -> Tensor:
    """`Grid.reach` for a contiguous `[..., n, m]` alignment with closed ends."""
    cells = alignment.detach().numpy().reshape(-1, *alignment.shape[-2:])
    reach = np.empty((*cells.shape[:2], 2), np.int32)
    _kernel(cells.dtype)(cells, reach)
    return torch.from_numpy(reach.reshape(*alignment.shape[:-1], 2))
