"""Cutting a large job into chunks of bounded memory, short enough for Ctrl-C and a progress bar."""

from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor

from softdtw.core.arrays import can_read, moved

BYTES = {"cpu": 2**26, "cuda": 2**31}
"""What one chunk may take."""
_CELLS = {"cpu": 2**30, "cuda": 2**38}
_ENOUGH_FOR_THREADS = 16
_CACHE_BYTES = 2**19


def chunk_size(device: torch.device, bytes_each: int, cells_each: int = 1) -> int:
    """How many items to take at a time, given the memory of one and the cells that it sweeps."""
    kind = "cuda" if device.type == "cuda" else "cpu"
    by_time = max(_CELLS[kind] // max(cells_each, 1), _ENOUGH_FOR_THREADS)
    return max(1, min(BYTES[kind] // max(bytes_each, 1), by_time))


def cached_size(device: torch.device, bytes_each: int) -> int:
    """How many items to take at a time, for work that only streams through their memory."""
    if device.type == "cuda":
        return chunk_size(device, 8 * bytes_each)
    return max(1, _CACHE_BYTES * torch.get_num_threads() // max(bytes_each, 1))


def slices(count: int, size: int) -> list[slice]:
    """Runs of at most `size` that cover `count` items. Even no items have one."""
    return [slice(start, start + size) for start in range(0, max(count, 1), size)]


class Chunk(NamedTuple):
    """Some pairs of a flat batch, and the most steps of their two sides."""

    pairs: Tensor | slice
    n: int
    m: int


def chunks_of_pairs(
    count: int,
    n: int,
    m: int,
    lengths: Tensor | None,
    device: torch.device,
    bytes_of: Callable[[int, int], int],
) -> list[Chunk]:
    """Chunks of `count` pairs that are padded to n × m, where one pair takes `bytes_of(n, m)`.

    With `[2, count]` lengths, the longest pairs go first, and much shorter ones wait for a chunk
    with less padding. That waits for a GPU once.
    """
    if lengths is None or not count:
        return [
            Chunk(run, n, m) for run in slices(count, chunk_size(device, bytes_of(n, m), n * m))
        ]
    lengths = lengths.cpu()
    shortness, order = lengths.sum(0).neg().sort(stable=True)
    found, start = [], 0
    while start < count:
        steps = -int(shortness[start])
        # No pair that is left has more rows or more columns than these.
        height, width = lengths[:, order[start:]].amax(1).clamp_max(steps).tolist()
        most = chunk_size(device, bytes_of(height, width), height * width)
        alike = int(torch.searchsorted(shortness, -(steps // 2))) - start
        chosen = order[start : start + min(most, max(alike, most // 32))]
        found.append(Chunk(moved(chosen, device), *lengths[:, chosen].amax(1).tolist()))
        start += len(chosen)
    return found


def in_cache(function: Callable[..., Tensor], *tensors: Tensor) -> Tensor:
    """`function(*tensors)` for one that treats each index of the first dimension on its own.

    On a CPU it gets a few at a time, so that its temporary results stay in the cache.
    """
    first = tensors[0]
    if first.ndim < 3 or not can_read(first) or any(len(k) not in (1, len(first)) for k in tensors):
        return function(*tensors)
    size = max(1, _CACHE_BYTES * torch.get_num_threads() * len(first) // max(first.nbytes, 1))
    if size >= len(first):
        return function(*tensors)
    whole: Any = None
    for run in slices(len(first), size):
        part = function(*(each if len(each) == 1 else each[run] for each in tensors))
        whole = part.new_empty(len(first), *part.shape[1:]) if whole is None else whole
        whole[run] = part
    return whole
