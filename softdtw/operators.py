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
GRID_SIZE = len(Grid._fields)

# One pair's share of a result, from the operator's leading arguments.
Layout = Callable[[Sequence[Tensor]], tuple[Sequence[int], torch.dtype]]
LAYOUTS: dict[str, Layout] = {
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


def _batch_shape(arguments: Sequence[Any]) -> list[int]:
    batch = list(arguments[0].shape[:-2])
    for each in arguments[1:]:
        if isinstance(each, Tensor):
            batch = [own if size == 1 else size for size, own in zip(batch, each.shape)]  # noqa: B905
    return batch


def _two_batch_dimensions(tensor: Tensor, batch: list[int]) -> Tensor:
    rank = len(batch)
    if rank < 2:
        tensor = tensor.view(*(1,) * (2 - rank), *tensor.shape)
    elif rank > 2:
        if any(size != 1 for size in tensor.shape[: rank - 1]):
            tensor = tensor.expand(*batch[:-1], *tensor.shape[rank - 1 :])
        tensor = tensor.flatten(0, rank - 2)
    return tensor.contiguous()


def _define(name: str, parameters: str, *results: str) -> Callable[..., Any]:
    def one_or_tuple(tensors: list[Tensor]) -> Any:
        return tensors[0] if len(results) == 1 else tuple(tensors)

    def allocate(*arguments: Any) -> Any:
        batch = _batch_shape(arguments)
        layouts = [LAYOUTS[result](arguments) for result in results]
        return one_or_tuple(
            [arguments[0].new_empty((*batch, *shape), dtype=dtype) for shape, dtype in layouts]
        )

    def run(*arguments: Any) -> Any:
        batch = _batch_shape(arguments)
        if 0 in batch:
            return allocate(*arguments)
        folded = [
            _two_batch_dimensions(each, batch) if isinstance(each, Tensor) else each
            for each in arguments
        ]
        sweep = getattr(sweeps_for(arguments[0].device), name)
        found = sweep(*folded[:-GRID_SIZE], Grid(*folded[-GRID_SIZE:]))
        found = [found] if len(results) == 1 else found
        # Reshaped in place: autograd forbids changing a custom function's output if it is a view.
        return one_or_tuple([each.resize_((*batch, *each.shape[2:])) for each in found])

    def run_on_own_gpu(*arguments: Any) -> Any:
        with torch.cuda.device(arguments[0].device):
            return run(*arguments)

    library.define(
        f"{name}({parameters}, {GRID_SCHEMA}) -> ({', '.join(['Tensor'] * len(results))})"
    )
    library.impl(name, run, "CPU")
    library.impl(name, run_on_own_gpu, "CUDA")
    operator = getattr(torch.ops.softdtw, name).default
    torch.library.register_fake(operator, allocate, lib=library)
    return cast(Callable[..., Any], operator)


_SERIES = "Tensor x, Tensor y, int metric"
series_value = _define("series_value", _SERIES, "value")
series_gradient = _define("series_gradient", _SERIES, "value", "grad_x", "grad_y", "warps")
series_path = _define("series_path", _SERIES, "spans")
series_hessian_product = _define(
    "series_hessian_product",
    "Tensor x, Tensor y, Tensor x_tangent, Tensor y_tangent, Tensor penalty_tangent, int metric",
    "grad_x",
    "grad_y",
    "warps",
)
cost_value = _define("cost_value", "Tensor cost", "value")
cost_gradient = _define("cost_gradient", "Tensor cost", "value", "alignment", "warps")
cost_hessian_product = _define(
    "cost_hessian_product",
    "Tensor cost, Tensor cost_tangent, Tensor penalty_tangent",
    "alignment",
    "warps",
)
