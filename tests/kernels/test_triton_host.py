"""What a call asks of the device and of the compiler, and how much memory it plans for."""

import math
import mmap

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

pytest.importorskip("triton")

from softdtw.kernels import Grid, Rule, Variables, cuda
from softdtw.kernels.cuda import compiling, launch, plan
from tests.support import triton_cases
from tests.support.ptxsim import figures, host
from tests.support.triton_cases import Case, assert_near, on_cpu_kernels

TO_SERIES = Variables(True, True, False, False)


@pytest.mark.parametrize("features", [2, 64])
@pytest.mark.parametrize("own", [(), ("x_lengths", "y_lengths", "radii")])
def test_a_gradient_takes_four_operations(simulator, features, own):
    case = Case(
        "gradient", Rule(radius=0 if own else -1), features=features, own=own, wanted=TO_SERIES
    )
    arguments = triton_cases.arguments_of(case)
    assert host.device_operations(lambda: cuda.gradient(*arguments)).total() == 4


@pytest.mark.parametrize(
    ("name", "most"),
    [
        ("soft_dtw_from_cost", 7),
        ("SoftDTWLoss", 12),
        ("SoftDTWLoss, 64 features", 12),
        ("SoftDTWLoss, lengths and a band", 16),
        ("DILATELoss", 30),
    ],
)
def test_the_operations_of_a_training_step(simulator, name, most):
    simulator.find_races = False
    step = host.usual_steps(*(32, 64) if name == "DILATELoss" else ())[name]
    operations = host.device_operations(step)
    assert operations["triton backward"] and operations.total() <= most, operations


def test_a_large_cost_matrix_moves_twenty_bytes_a_cell(simulator):
    needs = plan.Needs(
        4, of_series=False, needs_backward=True, has_tangent=False, keeps_costs=False
    )
    assert plan.plan_for(256, 1024, 1024, 1024, needs).layout.recomputes
    assert 16 < figures.bytes_a_cell(1024, recomputing=True) <= 20


def test_new_sizes_temperatures_and_options_compile_nothing(gpu):
    def call_everything(features, rule, squeezes=(), **shapes):
        for sweep in "value", "gradient", "hessian_product":
            for each in None, features:
                case = Case(sweep, rule, features=each, squeezes=squeezes, **shapes)
                triton_cases.check(case)
        return compiling.compiled.cache_info().currsize

    variants = call_everything(2, Rule())
    assert call_everything(1, Rule(gamma=16), n=1, m=1, batch=()) == variants
    rule = Rule(2, 0.01, (0, 5.0, math.inf), open_start=True, open_end=True)
    assert call_everything(16, rule, ("recomputing",), n=48, m=32, batch=(2, 1)) == variants
    rule, own = Rule(1, 1, (0, 3, 3), radius=0, slope=(2, 1)), ("x_lengths", "y_lengths", "radii")
    assert call_everything(9, rule, ("windows", "runs"), own=own) == variants


def test_the_private_interfaces_of_triton(gpu):
    """A kernel compiled for its annotated types takes tuples and None, on torch's stream."""
    kernel = launch.compiled_for(launch.clear, launch.Variant(), torch.float32, gpu)
    workspace, window = torch.ones(9, dtype=torch.int64, device=gpu), launch.Window(*[0] * 7, 3)
    stream = compiling.current_stream(workspace.device)
    kernel[1, 1, 1](
        (None,) * 10, (*[None] * 7, workspace[1:]), window, launch.Variant(), stream=stream
    )
    assert workspace.tolist() == [1, 0, 0, 0, 1, 1, 1, 1, 1]
    assert stream == (torch.cuda.current_stream().cuda_stream if workspace.is_cuda else 0)


def test_offsets_past_32_bits(simulator):
    simulator.find_races = False
    try:  # only the pages that are touched take memory
        pages = mmap.mmap(-1, 12 * 2**30, mmap.MAP_PRIVATE | 0x4000)  # MAP_NORESERVE
    except OSError:
        pytest.skip("cannot reserve 13 GB of addresses")
    memory, corner = torch.frombuffer(pages, dtype=torch.float32), torch.rand(3, 40, 5)
    tables = memory.view(3, 2**15, 2**15)
    tables[:, :40, :5] = corner
    grid = Grid(Rule(radius=40), None, torch.tensor([40]), torch.tensor([5]))
    assert_near(
        cuda.value(tables, None, grid), on_cpu_kernels("value", corner, None, Grid(Rule())), 1e-6
    )


def test_long_series_get_small_workspaces(gpu):
    def megabytes(goal, steps, radius=-1, lengths=None):
        shapes = (steps, 3), (steps, 3), None, lengths, lengths, *[None] * 5
        wanted = TO_SERIES if goal == launch.Goal.GRADIENT else Variables(*[False] * 4)
        schedule = launch.schedule_for(
            goal, wanted, Rule(radius=radius), torch.float32, gpu, *shapes
        )
        return 8 * schedule.outputs[-1].shape[0] / 1e6

    assert megabytes(launch.Goal.GRADIENT, 30_000) < 150
    assert megabytes(launch.Goal.GRADIENT, 100_000, radius=100, lengths=()) < 140
    assert megabytes(launch.Goal.VALUE, 10**6) < 700


@given(
    st.integers(1, 10**7),
    st.integers(1, 10**6),
    st.integers(1, 10**6),
    st.integers(1, 10**6),
    st.booleans(),
)
def test_the_workspace_grows_more_slowly_than_the_table(count, n, m, width, needs_backward):
    needs = plan.Needs(4, True, needs_backward, has_tangent=False, keeps_costs=False)
    found = plan.plan_for(count, n, m, width, needs)
    growth = 64 * math.sqrt(min(m, width) + 64) if needs_backward else 400
    assert 8 * found.words <= max(plan.RUN_BYTES + 16, (n + m) * growth)
    assert 8 * found.words / found.pairs <= plan.PAIR_BYTES + (n + m) * growth
    assert found.pairs * found.layout.slots < 2**31


def test_a_series_too_long_for_the_clock_is_refused():
    x = torch.empty(2**28 + 1, 1, device="meta")
    with pytest.raises(ValueError, match="at most 268,435,456 steps"):
        cuda.value(x, x[:5], Grid(Rule()))


def test_a_gamma_that_would_overflow_is_refused():
    with pytest.raises(ValueError, match=r"gamma=1e\+37 would overflow"):
        cuda.value(torch.empty(40, 40, device="meta"), None, Grid(Rule(gamma=1e37)))
