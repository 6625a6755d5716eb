"""The sweeps as `torch.ops.softdtw` operators: schemas, result shapes and the choice of device.

An operator takes the arguments of the sweep of the same name, with the grid spread out. Tensors
may have any strides and any number of batch dimensions, the same number for all of them.
"""

import importlib
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, cast

import torch
from torch import Tensor

from softdtw.kernels import Grid, Sweeps

library = torch.library.Library("softdtw", "DEF")

GRID_SCHEMA = (
    "float gamma, bool subsequence, Tensor? penalty, Tensor? x_lengths, Tensor? y_lengths, "
    "Tensor? band, SymInt band_width"
)
_GRID_SIZE = len(Grid._fields)

# One pair's share of a result, from the operator's leading arguments.
_LAYOUTS: dict[str, Callable[[Sequence[Tensor]], tuple[Sequence[int], torch.dtype]]] = {
    "value": lambda given: ((), torch.float64),
    "warps": lambda given: ((), given[0].dtype),
    "alignment": lambda given: (given[0].shape[-2:], given[0].dtype),
    "grad_x": lambda given: (given[0].shape[-2:], given[0].dtype),
    "grad_y": lambda given: (given[1].shape[-2:], given[1].dtype),
    "spans": lambda given: ((given[0].shape[-2], 2), torch.int32),
}


@cache
def sweeps_for(device: torch.device) -> Sweeps:
    """The kernels for a device. Numba and Triton are imported only once they are needed."""
    return cast(Sweeps, importlib.import_module(f"softdtw.kernels.{device.type}"))


class Operator:
    """One sweep, registered with torch."""

    def __init__(self, name: str, parameters: str, *results: str) -> None:
        self.name, self.results = name, results
        returns = ", ".join(f"Tensor {result}" for result in results)
        library.define(f"{name}({parameters}, {GRID_SCHEMA}) -> ({returns})")
        library.impl(name, self._run, "CPU")
        library.impl(name, self._run, "CUDA")
        self.dispatch = getattr(torch.ops.softdtw, name).default
        torch.library.register_fake(self.dispatch, self._allocate, lib=library)

    def __call__(self, x: Tensor, *rest: Any) -> Any:
        """`dispatch`, by a shorter way when no tracer has to see the call."""
        if type(x) is Tensor and not x.is_meta and not torch._C._len_torch_dispatch_stack():
            return self._run(x, *rest)
        return self.dispatch(x, *rest)

    def _allocate(self, *arguments: Any) -> Any:
        batch = _batch_shape(arguments)
        layouts = [_LAYOUTS[result](arguments) for result in self.results]
        found = [arguments[0].new_empty((*batch, *shape), dtype=dtype) for shape, dtype in layouts]
        return tuple(found) if len(found) > 1 else found[0]

    def _run(self, *arguments: Any) -> Any:
        x, batch = arguments[0], _batch_shape(arguments)
        if 0 in batch:
            return self._allocate(*arguments)
        if x.is_cuda and x.device.index != torch.cuda.current_device():
            with torch.cuda.device(x.device):
                return self._run(*arguments)
        folded = [
            _two_batch_dimensions(each, batch) if isinstance(each, Tensor) else each
            for each in arguments
        ]
        sweep = getattr(sweeps_for(x.device), self.name)
        found = sweep(*folded[:-_GRID_SIZE], Grid._make(folded[-_GRID_SIZE:]))
        # Reshaped in place: autograd forbids changing a custom function's output if it is a view.
        for result in found if len(self.results) > 1 else [found]:
            result.resize_(size=batch + tuple(result.shape)[2:])
        return found


def _batch_shape(arguments: Sequence[Any]) -> tuple[int, ...]:
    batch = tuple(arguments[0].shape)[:-2]
    for each in arguments[1:]:
        if isinstance(each, Tensor) and (shape := tuple(each.shape)[: len(batch)]) != batch:
            batch = tuple(b if a == 1 else a for a, b in zip(batch, shape, strict=True))
    return batch


def _two_batch_dimensions(tensor: Tensor, batch: tuple[int, ...]) -> Tensor:
    tensor, rank = tensor.detach(), len(batch)
    if rank < 2:
        tensor = tensor[None] if rank else tensor[None, None]
    elif rank > 2:
        if any(size != 1 for size in tensor.shape[: rank - 1]):
            tensor = tensor.expand(*batch[:-1], *tensor.shape[rank - 1 :])
        tensor = tensor.flatten(0, rank - 2)
    return tensor.contiguous()


_SERIES = "Tensor x, Tensor y, int metric"
series_value = Operator("series_value", _SERIES, "value")
series_gradient = Operator("series_gradient", _SERIES, "value", "grad_x", "grad_y", "warps")
cost_value = Operator("cost_value", "Tensor cost", "value")
cost_gradient = Operator("cost_gradient", "Tensor cost", "value", "alignment", "warps")

# These are called on tensors that only the dispatcher can unwrap, such as lazy zero tangents.
series_path = Operator("series_path", _SERIES, "spans").dispatch
series_hessian_product = Operator(
    "series_hessian_product",
    "Tensor x, Tensor y, Tensor x_tangent, Tensor y_tangent, Tensor penalty_tangent, int metric",
    "grad_x",
    "grad_y",
    "warps",
).dispatch
cost_hessian_product = Operator(
    "cost_hessian_product",
    "Tensor cost, Tensor cost_tangent, Tensor penalty_tangent",
    "alignment",
    "warps",
).dispatch
