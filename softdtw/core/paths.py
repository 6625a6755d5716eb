"""From the columns that a path covers in each row to its cells."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from softdtw.core.arrays import can_read


def paths_from_spans(spans: Tensor, device: torch.device) -> Any:
    """`[steps, 2]` cells on `device` from `[n, 2]` spans, and nested lists of them for a batch.

    Their number depends on the data, so a GPU has to be waited for in any case.
    """
    *batch, n, _ = spans.shape
    on_host = spans.cpu()
    numbers = on_host.numpy() if can_read(on_host) else np.array(on_host.tolist(), np.int32)
    start, stop = numbers.reshape(-1, 2).T
    counts = stop - start
    rows, columns = np.tile(np.arange(n), len(counts) // n), stop - counts.cumsum()
    cells = np.repeat(np.stack([rows, columns], 1), counts, 0)
    cells[:, 1] += np.arange(len(cells))
    sizes = counts.reshape(-1, n).sum(1).tolist()
    return _nested([*torch.from_numpy(cells).to(device).split(sizes)], batch)


def _nested(paths: list[Tensor], batch: list[int]) -> Any:
    if len(batch) < 2:
        return paths if batch else paths[0]
    each = len(paths) // max(batch[0], 1)
    return [_nested(paths[k * each : (k + 1) * each], batch[1:]) for k in range(batch[0])]
