"""Every accepted form of series, turned into one: a padded tensor and its lengths."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.utils.rnn import PackedSequence, pad_packed_sequence, pad_sequence

from softdtw.core.arrays import as_array, as_floats, as_integers, has_kernels, moved

# A single step with this many features is far more likely to be a series with its axes swapped.
_FEATURES_THAT_LOOK_LIKE_TIME = 8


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
        index = moved(index, self.values.device) if rows else index
        values = self.values.index_select(0, index) if rows else self.values[index]  # much faster
        return Batch(values, None if self.lengths is None else self.lengths[index])

    def near_kernels(self) -> "Batch":
        """The series, moved to the CPU if their device has no kernels."""
        if has_kernels(self.values):
            return self
        return Batch(self.values.cpu(), None if self.lengths is None else self.lengths.cpu())


Series = Tensor | np.ndarray | PackedSequence | Sequence[Any] | Batch
Lengths = Tensor | np.ndarray | Sequence[int] | int | None


def rank_of(option: Any) -> int:
    """The dimensions of an option: 0 for one value that all pairs share."""
    if isinstance(option, list | tuple):
        return 1 + (rank_of(option[0]) if option else 0)
    return getattr(option, "ndim", 0)


def as_lengths(given: Lengths, padded: Tensor, axis: int, name: str) -> Tensor | None:
    """Lengths along `axis` of `padded`, with the shape of its batch."""
    if given is None:
        return None
    lengths, batch = as_integers(given, 1, padded.shape[axis], name), padded.shape[:-2]
    if lengths.shape == batch:
        return moved(lengths, padded.device)
    aligned = zip(lengths.shape[::-1], batch[::-1], strict=False)
    if lengths.ndim > len(batch) or any(own != size and own != 1 for own, size in aligned):
        raise ValueError(
            f"{name} has shape {tuple(lengths.shape)}, but the batch it describes has shape "
            f"{tuple(batch)} (from a tensor of shape {tuple(padded.shape)})"
        )
    return moved(lengths, padded.device).expand(batch)


def unwrapped(series: Any) -> Any:
    """A tensor, an array of numbers, a list of series, a `PackedSequence` or a `Batch`.

    A jagged tensor, and an array or a pandas column that holds series, become lists.
    """
    if isinstance(series, Tensor):
        return list(series.unbind()) if series.is_nested else series
    if isinstance(series, (list, tuple)) or not hasattr(series, "__array__"):
        return series
    array = as_array(series)
    if array.dtype != object or not array.size or np.ndim(array.flat[0]) == 0:
        return array
    # A frame with a series in each cell has a column for each feature.
    return (
        [np.column_stack([*map(as_array, row)]) for row in array] if array.ndim == 2 else [*array]
    )


def is_ragged(series: Series) -> bool:
    """Whether `series` is a list of series or a `PackedSequence`."""
    if not isinstance(series, (list, tuple)) or isinstance(series, Batch):
        return False
    return len(series) == 0 or not _is_number(series[0])


def _is_number(given: Any) -> bool:
    return isinstance(given, (int, float, np.number))


def _lengths_before_nan(array: np.ndarray) -> np.ndarray | None:
    """The lengths of `[..., time, features]` series that are padded with NaN, as tslearn's are."""
    if array.dtype.kind != "f" or not np.isnan(array[..., -1, :]).all(-1).any():
        return None
    present = ~np.isnan(array).all(-1)
    return np.asarray(array.shape[-2] - present[..., ::-1].argmax(-1))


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
    if not any(isinstance(each, Tensor) for each in series) and not torch.compiler.is_compiling():
        values = pad_sequence(members, batch_first=True, padding_value=torch.nan)
        before_nan = _lengths_before_nan(values.numpy())
        lengths = lengths if before_nan is None else np.minimum(before_nan, lengths).tolist()
        if min(lengths) == values.shape[1]:
            return Batch(values, None)
    elif min(lengths) == max(lengths):
        return Batch(torch.stack(members), None)
    values = pad_sequence(members, batch_first=True)
    return Batch(values, moved(torch.tensor(lengths), first.device))


def as_batch(series: Series, lengths: Lengths, name: str, lengths_name: str = "") -> Batch:
    """Read `[time]`, `[..., time, features]`, a list of series or a `PackedSequence`.

    Steps of NaN that end a series in an array are padding. In a tensor they may be a model's
    fault, so they stay.
    """
    array = None
    if not isinstance(series, Tensor) or series.is_nested:
        series = unwrapped(series)
        if lengths is not None and (isinstance(series, Batch) or is_ragged(series)):
            lengths_name = lengths_name or f"{name}_lengths"
            raise ValueError(f"{name} carries its own lengths, so {lengths_name} must be None")
        if isinstance(series, Batch):
            return series
        if isinstance(series, PackedSequence):
            series, lengths = pad_packed_sequence(series, batch_first=True)
            series = series[..., None] if series.ndim == 2 else series
        elif is_ragged(series):
            return _padded(series, name)  # type: ignore[arg-type]
        else:
            array = series
    values = as_floats(series, name)
    if values.ndim == 0 or not values.numel() and 0 in values.shape[-2:]:  # noqa: RUF021
        raise ValueError(
            f"{name} must be [time] or [..., time, features] with a length of at least 1 and "
            f"at least 1 feature, got shape {tuple(values.shape)}"
        )
    values = values[:, None] if values.ndim == 1 else values
    if lengths is None and array is not None and not torch.compiler.is_compiling():
        lengths = _lengths_before_nan(values.numpy())
        if lengths is not None and values.ndim == 2:
            return Batch(values[: int(lengths)], None)
    if lengths is None:
        return Batch(values, None)
    return Batch(values, as_lengths(lengths, values, -2, lengths_name or f"{name}_lengths"))


def as_set(series: Series, lengths: Lengths, name: str, lengths_name: str = "") -> Batch:
    """Read a set of series as `[count, time, features]`; a 2-D input is `[count, time]`."""
    given = unwrapped(series)
    if not isinstance(given, Batch) and not is_ragged(given):
        shape = tuple(given.shape if isinstance(given, Tensor) else np.shape(given))
        if len(shape) not in (2, 3):
            raise ValueError(
                f"{name} must be a set of series: [count, time], [count, time, features] or a "
                f"list, got shape {shape}"
            )
        given = given[..., None] if len(shape) == 2 else given
    return as_batch(given, lengths, name, lengths_name)


def refuse_channels_first(*sides: Batch) -> None:
    """Refuse series that all have one step of many features, whose DTW is a plain distance."""
    for values, lengths in sides:
        shape = values.shape
        if shape[-2] != 1 or shape[-1] < _FEATURES_THAT_LOOK_LIKE_TIME or lengths is not None:
            return
    raise ValueError(
        f"shape {tuple(shape)} is read as [..., time, features], which is a single step of "
        f"{shape[-1]} features. If time is the last axis, as in aeon and sktime, pass "
        "x.swapaxes(-1, -2); if there really is one step, give its length, 1"
    )


def refuse_nan(series: Batch, name: str, infinity_too: bool = False) -> None:
    """Refuse series that have a gap. This waits for a GPU."""
    values = series.filled().detach()
    if math.isfinite(values.sum()):
        return
    faults = ~values.isfinite() if infinity_too else values.isnan()
    for *index, step, _ in faults.nonzero()[:1].tolist():
        raise ValueError(
            f"{name}{index or ''} is not finite at step {step}; fill in gaps, and give series of "
            "different lengths as a list, with their lengths, or as a NumPy array padded with NaN"
        )


def as_side(series: Series, lengths: Lengths, name: str, lengths_name: str = "") -> Batch:
    """`as_batch` for one side of a pair, which could be one series as well as a batch of them."""
    if isinstance(series, (list, tuple)) and len(series) > 1:
        rows = [each for each in series if type(each) in (list, tuple) and len(each)]
        alike = len(rows) == len(series) and all(len(each) == len(rows[0]) for each in rows)
        if alike and _is_number(rows[0][0]):
            raise ValueError(
                f"{name} is {len(rows)} lists of {len(rows[0])} numbers, which is ambiguous: pass "
                f"np.array({name}) if it is one series of [time, features], or "
                f"np.array({name})[..., None] if it is [batch, time]"
            )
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
    first, second = as_side(x, x_lengths, "x"), as_side(y, y_lengths, "y")
    if first is not x or second is not y:  # the package's own batches have been checked
        refuse_channels_first(first, second)
    return matched(first, second)
