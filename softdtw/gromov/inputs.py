"""The inputs of Gromov-DTW, which may also be matrices, or series with unlike features."""

from typing import Any, Literal

import numpy as np
from torch import Tensor
from torch.nn.functional import pad
from torch.nn.utils.rnn import PackedSequence

from softdtw.core.costs import KINDS, Cost, cost_table
from softdtw.core.inputs import (
    Batch,
    Lengths,
    Series,
    as_batch,
    as_set,
    as_side,
    is_ragged,
    refuse_channels_first,
    unwrapped,
)

Distance = Cost | tuple[Cost, Cost]
Rescale = bool | Literal["robust"]


def per_side(distance: Distance) -> tuple[Cost, Cost]:
    """The checked distance within x, and that within y."""
    sides = tuple(distance) if isinstance(distance, list | tuple) else (distance, distance)
    names = (*KINDS, "precomputed")
    if len(sides) != 2 or not all(
        callable(each) or (isinstance(each, str) and each in names) for each in sides
    ):
        raise ValueError(
            f"distance must be one of {', '.join(names)}, a callable, or a pair of these, "
            f"got {distance!r:.80}"
        )
    return sides[0], sides[1]


def check_rescale(rescale: Rescale) -> None:
    if rescale not in (True, False, "robust"):
        raise ValueError(f"rescale must be True, False or 'robust', got {rescale!r:.60}")


def read_pair(
    x: Series, y: Series, x_lengths: Lengths, y_lengths: Lengths, distance: Distance
) -> tuple[Batch, Batch, tuple[Cost, Cost]]:
    """The two sides of a comparison, and the distance within each."""
    within_x, within_y = per_side(distance)
    first, within_x = _read(as_side, x, x_lengths, within_x, "x", "x_lengths")
    second, within_y = _read(as_side, y, y_lengths, within_y, "y", "y_lengths")
    refuse_channels_first(first, second)
    return first, second, (within_x, within_y)


def read_set(
    series: Series, lengths: Lengths, distance: Cost, name: str, lengths_name: str
) -> tuple[Batch, Cost]:
    """A set of series, and the distance within them."""
    return _read(as_set, series, lengths, distance, name, lengths_name)


def _read(
    reader: Any, series: Series, lengths: Lengths, distance: Cost, name: str, lengths_name: str
) -> tuple[Batch, Cost]:
    """The distance becomes `"precomputed"` if it had to be applied to each member of a list."""
    series = unwrapped(series)
    if is_ragged(series) and not isinstance(series, PackedSequence):
        series, distance = _with_equal_widths(series, distance, name)
    batch = reader(series, lengths, name, lengths_name)
    return _as_matrices(batch, series, name) if distance == "precomputed" else batch, distance


def _with_equal_widths(members: Any, distance: Cost, name: str) -> tuple[Any, Cost]:
    """Members that can be stacked. A feature that is always 0 changes no named distance."""
    shapes: list[Any] = [getattr(each, "shape", ()) for each in members]
    widths = {shape[1] if len(shape) == 2 else 1 for shape in shapes}
    if distance != "precomputed" and len(widths) < 2:
        return members, distance
    names = [f"{name}[{k}]" for k in range(len(members))]
    batches = [as_batch(_as_array(each), None, k) for each, k in zip(members, names, strict=True)]
    if distance == "precomputed":
        tables = [each.values for each in map(_as_matrices, batches, members, names)]
    elif callable(distance):
        tables = [cost_table(each, each, distance, "distance") for each in batches]
        distance = "precomputed"
    else:
        tables = [each.values for each in batches]
    width = max((each.shape[-1] for each in tables), default=0)
    return [pad(each, (0, width - each.shape[-1])) for each in tables], distance


def _as_array(member: Any) -> Any:
    """Inside a list, nested numbers can only be one series."""
    return np.array(member) if isinstance(member, list | tuple) else member


def _as_matrices(batch: Batch, given: Any, name: str) -> Batch:
    """Square matrices, with 0 in their padding."""
    values, (rows, columns) = batch.values, batch.values.shape[-2:]
    if isinstance(given, np.ndarray) and rows < columns and values[..., rows:].isnan().all():
        values = values[..., :rows]  # the rows that were NaN have been dropped already
    if values.shape[-1] != rows:
        raise ValueError(
            f"{name} must be [..., n, n] with a precomputed distance, "
            f"got shape {tuple(values.shape)}"
        )
    return Batch(without_padding(Batch(values, batch.lengths)), batch.lengths)


def without_padding(matrices: Batch) -> Tensor:
    """`[..., n, n]` with 0 in the rows and columns that are past the lengths."""
    if matrices.lengths is None:
        return matrices.values
    mask = matrices.mask()
    return matrices.values.where(mask[..., None] & mask[..., None, :], 0)
