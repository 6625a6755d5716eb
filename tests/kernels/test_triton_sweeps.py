"""The GPU kernels against the contract: on a GPU if there is one, and otherwise simulated."""

import math
from dataclasses import replace

import pytest
import torch

pytest.importorskip("triton")

from benchmarks.accuracy import INPUTS
from softdtw.kernels import CostKind, Grid, Rule, Variables, cuda
from tests.support import reference, triton_cases
from tests.support.ptxsim.device import KernelError, settings
from tests.support.triton_cases import (
    Case,
    assert_near,
    check,
    on_cpu_kernels,
    on_gpu_kernels,
    squeezed,
)

pytestmark = pytest.mark.usefixtures("gpu")

ALL, TO_SERIES = Variables(True, True, True, True), Variables(True, True, False, False)
OF_TABLE = ALL._replace(y=False)
EUCLIDEAN, MONOTONIC = CostKind.EUCLIDEAN.value, (0.0, 0.0, math.inf)
recomputing_or_not = pytest.mark.parametrize(
    "squeezes", [(), ("recomputing",)], ids=["stored", "recomputed"]
)


def errors(x, y, rule, part=slice(None)):
    """Of the value and of a `part` of each gradient, against the textbook recursion."""
    value, found = on_gpu_kernels("gradient", x, y, Grid(rule), TO_SERIES)
    options = {"gamma": rule.gamma, "warp_penalty": rule.penalties[1]}
    cost = CostKind(rule.cost).name.lower()
    expected, *gradients = reference.value_and_gradients(x, y, cost, **options)
    pairs = [
        (value, expected),
        *((a[part], b[part]) for a, b in zip(found, gradients, strict=False)),
    ]
    return [reference.relative_error(*pair) for pair in pairs]


@pytest.mark.parametrize("first", range(0, 210, 14))
def test_random_jobs(first):
    for seed in range(first, first + 14):
        check(triton_cases.draw(seed))


def test_the_random_jobs_cover_the_contract():
    cases = [triton_cases.draw(seed) for seed in range(210)]
    for sweep in set(triton_cases.SWEEPS):
        own = [case for case in cases if case.sweep == sweep]
        rules = [case.rule for case in own]
        assert {case.features is None for case in own} == {True, False}
        assert {case.dtype for case in own} == {torch.float32, torch.float64}
        assert {rule.cost for rule in rules} == set(CostKind)
        assert {rule.open_start for rule in rules} == {True, False}
        assert {name for case in own for name in case.squeezes} >= {"windows", "runs"}
        assert {name for case in own for name in case.own} >= {
            "x_lengths",
            "y_lengths",
            "penalties",
        }
        assert any(rule.open_end for rule in rules) and any(0 in rule.weights for rule in rules)
    assert {
        case.rule.penalties.index(math.inf) for case in cases if math.inf in case.rule.penalties
    } == {0, 1, 2}
    assert any("radii" in case.own for case in cases) and any(
        case.rule.slope > (1, 1) for case in cases
    )


@pytest.mark.parametrize("squeezes", [("windows",), ("recomputing",), ("windows", "recomputing")])
@pytest.mark.parametrize("radius", [-1, 0, 20])
def test_many_strips_of_ragged_pairs(squeezes, radius):
    rule = Rule(gamma=0.1, penalties=(0, 0.3, 0.3), radius=radius)
    own = ("x_lengths", "y_lengths")
    check(Case("gradient", rule, n=330, m=420, features=2, batch=(3,), own=own, squeezes=squeezes))


@pytest.mark.parametrize("error", ["high", "low"])
@pytest.mark.parametrize("name", INPUTS)
def test_the_manuals_inputs_under_the_worst_approximations(name, error):
    settings.error, settings.resident, settings.find_races = error, 1, False
    make, gamma = INPUTS[name]
    with squeezed(*["recomputing"] * (error == "high")):
        value, *gradients = errors(*make()[:, 0], Rule(gamma=gamma))
    assert value < 1e-6 and max(gradients) < 1e-4


@pytest.mark.parametrize("size", [1e-6, 1.0, 1e6])
@pytest.mark.parametrize("gamma", [1e-300, 1e-50, 1e-6, 1.0, 1e6, 1e35])
def test_extreme_scales(gamma, size):
    assert max(errors(*size * torch.randn(2, 37, 2), Rule(gamma=gamma))) < 1e-5


@pytest.mark.parametrize("size", [1e-30, 1e-22, 1e-19, 1e19, 1e30])
def test_euclidean_costs_whose_squares_leave_float32(size):
    x, y = size * torch.randn(2, 37, 3)
    y[5] = x[5]
    rule = Rule(EUCLIDEAN, gamma=0.3 * size)
    assert max(errors(x, y, rule)) < 1e-5
    tangents = Variables(*size * torch.randn(2, 37, 3), None, None)
    arguments = "hessian_product", x, y, Grid(rule), tangents, TO_SERIES
    assert_near(on_gpu_kernels(*arguments), on_cpu_kernels(*arguments), 1e-4)


@pytest.mark.parametrize("row", [0, 5, 9])
def test_probabilities_stay_accurate_when_totals_dwarf_gamma(row):
    # Every path pays far more than 2^24 γ in one row, as it would in the course of a long pair.
    cost = 1e-3 * torch.rand(10, 10)
    cost[row] = 1e6
    found = on_gpu_kernels("gradient", cost, None, Grid(Rule(gamma=1e-3)), OF_TABLE)[1].x
    assert reference.relative_error(found, reference.value_and_alignment(cost, 1e-3)[1]) < 1e-4


@recomputing_or_not
@pytest.mark.parametrize("penalty", [0.75, 256.0, 1e6])
def test_a_penalty_does_not_round_the_totals(squeezes, penalty):
    rule = Rule(gamma=0.05, penalties=(0, penalty, penalty))
    with squeezed(*squeezes):
        assert max(errors(0.3 * torch.randn(40, 2), 0.3 * torch.randn(47, 2), rule)) < 1e-5


@recomputing_or_not
@pytest.mark.parametrize("gamma", [0.0, 0.3])
def test_forbidden_cells_and_steps_get_exactly_nothing(squeezes, gamma):
    cost = torch.rand(2, 34, 8)
    cost[0, 1:33:2, 1::2] = cost[1, 3] = math.inf
    arguments = "gradient", cost, None, Grid(Rule(gamma=gamma, penalties=MONOTONIC)), OF_TABLE
    with squeezed(*squeezes):
        value, found = on_gpu_kernels(*arguments)
    assert_near((value, found), on_cpu_kernels(*arguments), 1e-5)
    assert not found.x[cost.isinf()].any() and not found.penalties[:, 2].any()
    assert value[1] == math.inf and not found.x[1].any() and not found.penalties[1].any()


@pytest.mark.parametrize("gamma", [0.0, 0.3])
@pytest.mark.parametrize("spoiler", [math.nan, -math.inf])
def test_a_spoiled_cost_behind_a_wall_spoils_both_derivatives(gamma, spoiler):
    cost = torch.rand(2, 3, 3)
    cost[0, 0, 1], cost[0, 1] = spoiler, math.inf
    grid, tangents = Grid(Rule(gamma=gamma)), Variables(torch.rand(2, 3, 3), None, None, None)
    value, first = on_gpu_kernels("gradient", cost, None, grid, OF_TABLE)
    second = on_gpu_kernels("hessian_product", cost, None, grid, tangents, OF_TABLE)
    for each in value, first.x, first.penalties, second.x, second.penalties, second.bias:
        assert each[0].isnan().all() and each[1].isfinite().all()


def test_a_value_of_zero_has_no_sign():
    grid = Grid(Rule(gamma=0.0, open_end=True))
    for sweep in "value", "end_values":
        assert not on_gpu_kernels(sweep, torch.zeros(2, 2), None, grid).signbit().any()


def test_overlapping_views_at_odd_addresses_and_results_of_their_own(gpu):
    stacked = torch.randn(4, 1, 5, 3, device=gpu)
    arguments = stacked[:3], stacked[1:], Grid(Rule()), ALL
    value, found = cuda.gradient(*arguments)
    expected = on_cpu_kernels("gradient", *triton_cases.mapped(torch.Tensor.cpu, arguments))
    assert_near((value.cpu(), [each.cpu() for each in found]), expected, 1e-5)
    for each in value, *found:
        assert each.is_contiguous() and each.untyped_storage().nbytes() == each.nbytes


@pytest.mark.usefixtures("simulator")  # on a card, a failed assertion ends the process's use of it
@pytest.mark.parametrize("features", [None, 2])
@pytest.mark.parametrize(
    ("field", "bad", "message"),
    [
        ("x_lengths", 0, "x_lengths"),
        ("x_lengths", 2**32 + 3, "x_lengths"),
        ("y_lengths", -7, "y_lengths"),
        ("y_lengths", 34, "y_lengths"),
        ("radii", -1, "band"),
    ],
)
def test_a_bad_length_or_radius_is_named_and_not_followed(features, field, bad, message):
    case = Case("gradient", Rule(radius=0), features=features, own=(field,))
    for sweep, squeezes in ("gradient", ()), ("value", ("threads",)):
        x, y, grid, *rest = triton_cases.arguments_of(replace(case, sweep=sweep))
        getattr(grid, field)[1] = bad
        with (
            squeezed(*squeezes),
            pytest.raises(KernelError, match=f"assertion failed: {message} must"),
        ):
            on_gpu_kernels(sweep, x, y, grid, *rest)
