"""The sweeps on the CPU, in Numba. `softdtw.kernels.Sweeps` says what each returns."""

import itertools

from torch import Tensor

from softdtw.kernels import Derivatives, Grid, Variables
from softdtw.kernels.cpu.launch import launch
from softdtw.kernels.cpu.scheduling import END_VALUES, SPANS, VALUES

_PLACES = {
    wanted: tuple(itertools.compress(range(4), wanted))
    for wanted in itertools.product((False, True), repeat=4)
}


def value(x: Tensor, y: Tensor | None, grid: Grid) -> Tensor:
    return launch(x, y, grid, ())[VALUES]


def end_values(x: Tensor, y: Tensor | None, grid: Grid) -> Tensor:
    return launch(x, y, grid, (END_VALUES,))[END_VALUES]


def gradient(
    x: Tensor, y: Tensor | None, grid: Grid, wanted: Variables[bool]
) -> tuple[Tensor, Derivatives]:
    found = launch(x, y, grid, _PLACES[wanted])
    return found[VALUES], Variables(*found[:4])


def hessian_product(
    x: Tensor, y: Tensor | None, grid: Grid, tangents: Derivatives, wanted: Variables[bool]
) -> Derivatives:
    return Variables(*launch(x, y, grid, _PLACES[wanted], tangents)[:4])


def path(x: Tensor, y: Tensor | None, grid: Grid) -> Tensor:
    return launch(x, y, grid, (SPANS,))[SPANS]
