"""Every accepted form of series, turned into one: a padded tensor and its lengths."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.utils.rnn import PackedSequence, pad_packed_sequence, pad_sequence

from softdtw.core.checks import within


class Batch(NamedTuple):
    """Checked series. Every public function takes one wherever it takes series."""

    values: Tensor
    """`[..., time, features]`, float32 or float64."""
    lengths: Tensor | None
    """`[...]` int64 on the same device, or None when there is no padding."""

    def counts(self) -> Tensor:
        """`[...]`: the lengths, whether or not there is padding."""
        if self.lengths is not None:
            return self.lengths
        *batch, time, _ = self.values.shape
        return torch.full(batch, time, device=self.values.device)

    def mask(self) -> Tensor:
        """`[..., time]`: true short of the padding."""
        steps = torch.arange(self.values.shape[-2], device=self.values.device)
        return steps < self.counts()[..., None]

    def filled(self) -> Tensor:
        """The values with each series' first step in its padding, where any cost is defined."""
        if self.lengths is None:
            return self.values
        return self.values.where(self.mask()[..., None], self.values[..., :1, :].detach())

    def select(self, index: Any) -> "Batch":
        """Index the leading batch dimensions."""
        rows = isinstance(index, Tensor) and index.ndim == 1 and index.dtype == torch.int64
        values = self.values.index_select(0, index) if rows else self.values[index]  # much faster
        return Batch(values, None if self.lengths is None else self.lengths[index])


Series = Tensor | np.ndarray | PackedSequence | Sequence[Any] | Batch
Lengths = Tensor | np.ndarray | Sequence[int] | int | None


def as_tensor(given: Any, name: str) -> Tensor:
    """A tensor as it is, or a copy of an array or of nested numbers."""
    if isinstance(given, Tensor):
        return given
    try:
        if torch.compiler.is_compiling():
            return torch.as_tensor(given)
        array = np.asarray(given)
        # The copy also mends what torch rejects: reversed, read-only or byte-swapped arrays.
        return torch.from_numpy(array.astype(array.dtype.newbyteorder("="), order="C"))
    except (TypeError, ValueError) as error:
        raise TypeError(f"{name} must hold numbers, got {given!r:.60}") from error


def as_floats(given: Any, name: str) -> Tensor:
    """Float64 as it is, and any other real type as float32."""
    tensor = as_tensor(given, name)
    if tensor.dtype in (torch.float32, torch.float64):
        return tensor
    if tensor.is_complex():
        raise TypeError(f"{name} must be real, got {tensor.dtype}; use torch.view_as_real")
    return tensor.float()


def as_integers(given: Any, least: int, most: int | None, name: str) -> Tensor:
    """An int64 tensor of values from `least` to `most`."""
    tensor = as_tensor(given, name)
    if tensor.numel() and (tensor.is_floating_point() or tensor.dtype == torch.bool):
        raise TypeError(f"{name} must hold integers, got {tensor.dtype}")
    return within(tensor.long(), least, most, name)


def rank_of(option: Any) -> int:
    """The dimensions of an option: 0 for one value that all pairs share."""
    if isinstance(option, list | tuple):
        return 1 + (rank_of(option[0]) if option else 0)
    return getattr(option, "ndim", 0)


def moved(tensor: Tensor, device: torch.device) -> Tensor:
    """`tensor` on `device`, without waiting for a GPU that receives it."""
    return tensor.to(device, non_blocking=device.type == "cuda")


def as_lengths(given: Lengths, padded: Tensor, axis: int, name: str) -> Tensor | None:
    """Lengths along `axis` of `padded`, with the shape of its batch."""
    if given is None:
        return None
    lengths, batch = as_integers(given, 1, padded.shape[axis], name), padded.shape[:-2]
    aligned = zip(lengths.shape[::-1], batch[::-1], strict=False)
    if lengths.ndim > len(batch) or any(own != size and own != 1 for own, size in aligned):
        raise ValueError(
            f"{name} has shape {tuple(lengths.shape)}, but the batch it describes has shape "
            f"{tuple(batch)} (from a tensor of shape {tuple(padded.shape)})"
        )
    return moved(lengths, padded.device).expand(batch)


def is_ragged(series: Series) -> bool:
    """Whether `series` is a list of series or a `PackedSequence`."""
    if not isinstance(series, (list, tuple)) or isinstance(series, Batch):
        return False
    return len(series) == 0 or not isinstance(series[0], int | float | np.number)


def _padded(series: Sequence[Any], name: str) -> Batch:
    if not series:
        return Batch(torch.empty(0, 1, 1), None)
    members = [as_floats(each, f"{name}[{k}]") for k, each in enumerate(series)]
    members = [each[:, None] if each.ndim == 1 else each for each in members]
    first = members[0]
    for k, each in enumerate(members):
        if each.ndim != 2 or 0 in each.shape:
            raise ValueError(
                f"{name}[{k}] must be [time] or [time, features] with a length of at least 1, "
                f"got shape {tuple(each.shape)}"
            )
        if each.shape[1] != first.shape[1] or each.device != first.device:
            raise ValueError(
                f"{name}[{k}] has {each.shape[1]} features on {each.device}, "
                f"but {name}[0] has {first.shape[1]} on {first.device}"
            )
    if any(each.dtype != first.dtype for each in members):
        members = [each.double() for each in members]
    lengths = [len(each) for each in members]
    if min(lengths) == max(lengths):
        return Batch(torch.stack(members), None)
    values = pad_sequence(members, batch_first=True)
    return Batch(values, moved(torch.tensor(lengths), first.device))


def as_batch(series: Series, lengths: Lengths, name: str, lengths_name: str = "") -> Batch:
    """Read `[time]`, `[..., time, features]`, a list of series or a `PackedSequence`."""
    lengths_name = lengths_name or f"{name}_lengths"
    if lengths is not None and (isinstance(series, Batch) or is_ragged(series)):
        raise ValueError(f"{name} carries its own lengths, so {lengths_name} must be None")
    if isinstance(series, Batch):
        return series
    if isinstance(series, PackedSequence):
        series, lengths = pad_packed_sequence(series, batch_first=True)
        series = series[..., None] if series.ndim == 2 else series
    elif is_ragged(series):
        return _padded(series, name)  # type: ignore[arg-type]
    values = as_floats(series, name)
    if values.ndim == 0 or 0 in values.shape[-2:]:
        raise ValueError(
            f"{name} must be [time] or [..., time, features] with a length of at least 1 and "
            f"at least 1 feature, got shape {tuple(values.shape)}"
        )
    values = values[:, None] if values.ndim == 1 else values
    return Batch(values, as_lengths(lengths, values, -2, lengths_name))


def as_set(series: Series, lengths: Lengths, name: str, lengths_name: str = "") -> Batch:
    """Read a set of series as `[count, time, features]`; a 2-D input is `[count, time]`."""
    if not isinstance(series, Batch) and not is_ragged(series):
        series = as_tensor(series, name)
        if series.ndim not in (2, 3):
            raise ValueError(
                f"{name} must be a set of series: [count, time], [count, time, features] or a "
                f"list, got shape {tuple(series.shape)}"
            )
        series = series[..., None] if series.ndim == 2 else series
    return as_batch(series, lengths, name, lengths_name)


def matched(x: Batch, y: Batch, names: tuple[str, str] = ("x", "y")) -> tuple[Batch, Batch]:
    """The two batches in one dtype, once they are known to share a device."""
    if x.values.device != y.values.device:
        raise ValueError(
            f"{names[0]} is on {x.values.device} but {names[1]} is on {y.values.device}"
        )
    if x.values.dtype == y.values.dtype:
        return x, y
    return Batch(x.values.double(), x.lengths), Batch(y.values.double(), y.lengths)


def as_pair(x: Series, y: Series, x_lengths: Lengths, y_lengths: Lengths) -> tuple[Batch, Batch]:
    """The two sides of a comparison, in one dtype and on one device."""
    return matched(as_batch(x, x_lengths, "x"), as_batch(y, y_lengths, "y"))
