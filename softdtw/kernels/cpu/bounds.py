"""LB_Keogh (Keogh and Ratanamahatana, 2005). A GPU has none: it sweeps faster than it prunes."""

from collections.abc import Callable
from functools import cache

import numpy as np
import torch
from torch import Tensor

from softdtw.kernels.cpu.buffers import filled
from softdtw.kernels.cpu.compiling import Array, entry_point
from softdtw.kernels.cpu.moves import load, store
from softdtw.kernels.cpu.threads import new_signals, share, take_ticket
from softdtw.kernels.cpu.vectors import LANES, fma, full, minimum


@cache
def _kernel(dtype: np.dtype) -> Callable[..., None]:
    def kernel(
        lower: Array, upper: Array, references: Array, squared: bool, bounds: Array, signals: Array
    ) -> None:
        size = references.shape[1]
        packed, sums = filled(bounds, 1, size * LANES, 0.0)[0], filled(bounds, 1, LANES, 0.0)[0]
        first = take_ticket(signals) * LANES
        while first < len(references):
            count = min(LANES, len(references) - first)
            for lane in range(count):
                for k in range(size):
                    packed[k * LANES + lane] = references[first + lane, k]
            for query in range(len(lower)):
                total = full(bounds, 0)
                for k in range(size):
                    point = load(packed, k * LANES)
                    gap = minimum(minimum(point - lower[query, k], upper[query, k] - point), 0)
                    total = fma(gap, gap, total) if squared else total - gap
                store(sums, 0, total)
                for lane in range(count):
                    bounds[query, first + lane] = sums[lane]
            first = take_ticket(signals) * LANES

    return entry_point(kernel, f"lb_keogh_{dtype}")


def lb_keogh(lower: Tensor, upper: Tensor, references: Tensor, squared: bool) -> Tensor:
    """`[p, q]`: how far `[q, m, d]` references stray from p envelopes, `[p, m, d]` each way."""
    bounds, signals = references.new_empty(len(lower), len(references)), new_signals()
    arrays = [each.flatten(1).contiguous().numpy() for each in (lower, upper, references)]
    arguments = *arrays, squared, bounds.numpy(), signals
    share(_kernel(arrays[0].dtype), arguments, signals, torch.get_num_threads())
    return bounds
