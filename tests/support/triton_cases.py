"""Seeded random jobs for every sweep of the GPU kernels, checked against the CPU's in float64.

    python -m tests.support.triton_cases [--jobs 1000] [--first 0] [--error high]

They run on a GPU if there is one, and otherwise on the simulator. A failure prints its job: repeat
it with `--first SEED --jobs 1`.
"""

import argparse
import contextlib
import math
import random
import sys
import time
from dataclasses import dataclass
from unittest import mock

import torch
import triton
from torch import Tensor

from softdtw.core.operators import mapped
from softdtw.kernels import CostKind, Grid, Rule, Variables, cpu, cuda
from softdtw.kernels.cuda import launch, plan
from tests.support.ptxsim import switch
from tests.support.ptxsim.device import settings

DEVICE = torch.device("cuda" if torch.cuda.is_available() else "cpu")
SWEEPS = ["value", "gradient", "hessian_product", "gradient", "end_values", "path", "gradient"]
LENGTHS = [1, 2, 7, 8, 9, 31, 32, 33, 40, 63, 64, 65, 97, 130, 200]
SQUEEZES = {
    "windows": (plan, {"PAIR_BYTES": 0, "SHORTEST_WINDOW": 24}),
    "runs": (plan, {"RUN_BYTES": 100_000}),
    "recomputing": (plan, {"SATURATING_CELLS": 0}),
    "threads": (launch, {"FEWEST_FOR_THREADS": 1}),
}
"""Constants that send small inputs down the paths of large ones."""


@contextlib.contextmanager
def squeezed(*names):
    with contextlib.ExitStack() as undo:
        for name in names:
            module, constants = SQUEEZES[name]
            undo.enter_context(mock.patch.multiple(module, **constants))
        launch.schedule_for.cache_clear()
        undo.callback(launch.schedule_for.cache_clear)
        yield


@dataclass(frozen=True)
class Case:
    sweep: str
    rule: Rule = Rule()  # noqa: RUF009
    n: int = 40
    m: int = 33
    features: int | None = None
    """None for a table."""
    batch: tuple[int, ...] = (2,)
    dtype: torch.dtype = torch.float32
    own: tuple[str, ...] = ()
    """The fields of the grid that each pair has for itself."""
    wanted: Variables = Variables(True, True, True, True)  # noqa: RUF009
    tangents: tuple[str, ...] = ("x", "y", "penalties")
    whole_numbers: bool = False
    """They make ties."""
    spoiler: float | None = None
    """A number that is put in the first pair's costs, or in one of its series."""
    squeezes: tuple[str, ...] = ()
    resident: int = 24
    seed: int = 0


def draw(seed, every_variant=False):
    """Unless `every_variant`, it keeps clear of a few that are rare and slow to compile."""
    chance = random.Random(seed)
    pick, sweep = chance.choice, SWEEPS[seed % len(SWEEPS)]
    by_thread = seed % (2 * len(SWEEPS)) == 0
    dtype = torch.float32 if by_thread else pick([torch.float32] * 2 + [torch.float64])
    features = pick([1, 2, 3] if by_thread else [None, None, 1, 3, 9, 21])
    gamma = 0.0 if sweep == "path" else pick([0.0, 0.05, 1.0])
    penalties = pick([(0, 0, 0), (0, 3 * gamma, 3 * gamma), (0, 0, math.inf), (0, 2, 1)])
    weights, own = (1, 1, 1), [name for name in ("x_lengths", "y_lengths") if pick([False, True])]
    if not by_thread and pick([False, True]):
        penalties = pick([penalties, (0.5, 0, 0.25), (math.inf, 0, 0), (1, math.inf, 0)])
        weights = pick([weights, (2, 1, 1), (0.5, 2, 0), (0, 1, 1.5)])
        own += pick([[], ["penalties"]])
    ends = (
        (False, False)
        if by_thread
        else pick([(False, False)] * 4 + [(True, False), (False, True), (True, True)])
    )
    ends = (ends[0], True) if sweep == "end_values" else ends
    radius, slope = -1, (1, 1)
    if not any(ends):
        radius, slope = pick([(-1, slope)] * 3 + [(0, slope), (2, slope), (12, slope), (0, (3, 2))])
        own += ["radii"] if radius == 0 and pick([False, True]) else []
    if dtype == torch.float64 and not every_variant and sweep == "hessian_product":
        gamma = gamma or 0.05
    cost = CostKind.SQEUCLIDEAN if by_thread else pick(list(CostKind))
    # Sums of distances on a line tie, and unless they are exact, rounding picks the hard path.
    tied = features == 1 and cost != CostKind.SQEUCLIDEAN
    wanted = pick([(1, 1, 1, 1), (1, 1, 0, 0), (1, 0, 0, 0), (0, 1, 1, 0), (0, 0, 0, 1)])
    squeezes = [name for name in ("windows", "runs", "recomputing") if chance.random() < 0.4]
    return Case(
        sweep,
        Rule(int(cost), gamma, penalties, weights, *ends, radius, slope),
        n=pick(LENGTHS),
        m=pick(LENGTHS),
        features=features,
        batch=pick([(5, 7), (70,)] if by_thread else [(), (3,), (2, 2)]),
        dtype=dtype,
        own=tuple(own),
        wanted=Variables(*map(bool, wanted)),
        tangents=pick(
            [("x", "y"), ("x", "y", "penalties"), ("bias",), ("bias", "penalties"), ("penalties",)]
        ),
        whole_numbers=gamma == 0 and (tied or (cost != CostKind.EUCLIDEAN and pick([False, True]))),
        spoiler=pick([None] * 6 + [math.inf, math.inf, -math.inf, math.nan]),
        squeezes=("threads", *squeezes) if by_thread else tuple(squeezes),
        resident=pick([1, 3, 64]),
        seed=seed,
    )


def _batch_shapes(case):
    """Those of x and of y. Each varies in one dimension, if there are two."""
    return ((case.batch[0], 1), (1, case.batch[1])) if len(case.batch) == 2 else (case.batch,) * 2


def _grid(case):
    of_x, of_y = _batch_shapes(case)
    own = {
        "penalties": torch.randint(4, (*of_y, 3)).to(case.dtype) / 4,
        "x_lengths": torch.randint(1, case.n + 1, of_x),
        "y_lengths": torch.randint(1, case.m + 1, of_y),
        "radii": torch.randint(15, case.batch),
    }
    return Grid(case.rule, **{name: own[name] for name in case.own})


def _padded(numbers, lengths):
    if lengths is None:
        return numbers
    return numbers.where(
        torch.arange(numbers.shape[-2])[:, None] < lengths[..., None, None], math.nan
    )


def _numbers(case, *shape):
    numbers = torch.randn(shape, dtype=case.dtype)
    return numbers.round() if case.whole_numbers else numbers / math.sqrt(case.features or 1)


def _table(case, grid):
    table = _padded(_numbers(case, *case.batch, case.m, case.n).abs(), grid.y_lengths)
    return _padded(table.mT, grid.x_lengths).contiguous()


def _points(case, grid):
    """`(x, y)`, or tangents of them. Their padding holds NaN."""
    if case.features is None:
        return _table(case, grid), None
    of_x, of_y = _batch_shapes(case)
    x = _padded(_numbers(case, *of_x, case.n, case.features), grid.x_lengths)
    return x, _padded(_numbers(case, *of_y, case.m, case.features), grid.y_lengths)


def arguments_of(case):
    torch.manual_seed(case.seed)
    grid = _grid(case)
    x, y = _points(case, grid)
    if case.spoiler is not None:
        spoiled = x if y is None else y
        first = spoiled.view(-1, math.prod(spoiled.shape[-2:]))[0]
        count = 1 + len(first) // 10 * (y is None and case.spoiler > 0)
        first[torch.randint(len(first), (count,))] = case.spoiler
    wanted = case.wanted._replace(y=case.wanted.y and y is not None)
    penalties = torch.rand((*[1] * len(case.batch), 3), dtype=case.dtype)
    every = Variables(*_points(case, grid), penalties, _table(case, grid))
    tangents = Variables(
        *[each if name in case.tangents else None for name, each in every._asdict().items()]
    )
    rest = {"gradient": [wanted], "hessian_product": [tangents, wanted]}.get(case.sweep, [])
    return x, y, grid, *rest


def _at_an_odd_address(tensor):
    return torch.cat([tensor.new_zeros(1), tensor.flatten()]).to(DEVICE)[1:].view(tensor.shape)


def on_gpu_kernels(sweep, *arguments):
    """The results of a sweep, on the CPU."""
    return mapped(Tensor.cpu, getattr(cuda, sweep)(*mapped(_at_an_odd_address, arguments)))


def on_cpu_kernels(sweep, *arguments):
    doubled = mapped(lambda each: each.double() if each.is_floating_point() else each, arguments)
    return getattr(cpu, sweep)(*doubled)


def assert_near(found, expected, tolerance):
    """Each result is near its expected one, measured by that one's largest entry."""
    if not isinstance(expected, Tensor):
        assert (found is None) == (expected is None)
        for each, other in zip(found or (), expected or (), strict=True):
            assert_near(each, other, tolerance)
        return
    size = expected.nan_to_num(0, 0, 0).abs().max().clamp_min(1).item()
    limit = tolerance * size if expected.is_floating_point() else 0
    torch.testing.assert_close(
        found.double(), expected.double(), rtol=0, atol=limit, equal_nan=True
    )


def check(case):
    """The results are near the reference, and have the same bits under another schedule."""
    arguments, runs = arguments_of(case), []
    explicit = arguments  # for the reference, series that stand still get tangents of 0
    if case.sweep == "hessian_product" and case.tangents == ("penalties",):
        x, y, grid, tangents, wanted = arguments
        zeros = mapped(torch.zeros_like, (x, y))
        explicit = x, y, grid, Variables(*zeros, *tangents[2:]), wanted
    with squeezed(*case.squeezes):
        for seed, resident in (0, case.resident), (501, 7):
            settings.seed, settings.resident = 1000 * case.seed + seed, resident
            runs.append(on_gpu_kernels(case.sweep, *arguments))
    tolerance = 5e-5 if case.dtype == torch.float32 else 1e-10
    tolerance *= 10 if case.sweep == "hessian_product" else 1
    try:
        assert_near(*runs, 0)
        assert_near(runs[0], on_cpu_kernels(case.sweep, *explicit), tolerance)
    except AssertionError as error:
        error.add_note(str(case))
        raise


def main():
    parser = argparse.ArgumentParser("python -m tests.support.triton_cases", description=__doc__)
    parser.add_argument("--jobs", type=int, default=1000)
    parser.add_argument("--first", type=int, default=0, help="the seed of the first job")
    parser.add_argument("--error", default="noisy", help="of approximate instructions: high or low")
    options, failures = parser.parse_args(), 0
    on_card = DEVICE.type == "cuda"
    with contextlib.nullcontext() if on_card else switch.simulated(error=options.error):
        for seed in range(options.first, options.first + options.jobs):
            case = draw(seed, every_variant=True)
            try:
                check(case)
            except (AssertionError, RuntimeError) as error:
                failures += 1
                print(f"FAILED {case}\n{error}\n", flush=True)
    place = torch.cuda.get_device_name() if on_card else f"simulated sm_{switch.CAPABILITY}"
    print(
        f"{options.jobs - failures} of {options.jobs} jobs passed: Triton {triton.__version__}, "
        f"{place}, {time.process_time():.0f} s of CPU"
    )
    return bool(failures)


if __name__ == "__main__":
    sys.exit(main())
