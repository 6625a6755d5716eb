"""The Triton kernels against the float64 reference: on a GPU if there is one, else interpreted."""

import math
import mmap

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

pytest.importorskip("triton")

from softdtw.kernels import Grid, Metric, cuda
from softdtw.kernels.cuda import backward, forward, launch, plan, sources
from tests.support import reference, triton_cases, triton_interpreter
from tests.support.triton_cases import DEVICE, Case, assert_near, on_device

ON_GPU = DEVICE.type == "cuda"
pytestmark = [pytest.mark.gpu] if ON_GPU else [pytest.mark.filterwarnings("ignore::RuntimeWarning")]
interpreted = pytest.mark.skipif(ON_GPU, reason="looks inside the interpreter")
F64, EUCLIDEAN, L1 = torch.float64, Metric.EUCLIDEAN, Metric.L1


@pytest.fixture(autouse=True)
def hostile_memory(monkeypatch, request):
    """Fresh memory holds NaN or -1, and the interpreter checks every access."""
    new_empty = torch.Tensor.new_empty

    def dirty(*arguments, **options):
        fresh = new_empty(*arguments, **options)
        return (
            fresh.fill_(math.nan if fresh.is_floating_point() else -1) if fresh.numel() else fresh
        )

    monkeypatch.setattr(torch.Tensor, "new_empty", dirty)
    if not ON_GPU:
        triton_interpreter.hasten(monkeypatch)
        if "side_by_side" not in request.node.name:
            triton_interpreter.watch_memory(monkeypatch)


@pytest.fixture
def short_windows(monkeypatch):
    """Call with a number of ticks: every pair of series is then cut into windows of about that."""

    def force(ticks):
        def plan_for(n, m, width, needs):
            found = plan.plan_for.__wrapped__(n, m, width, needs._replace(per_checkpoint=0))
            assert found.windows > 1
            return found

        monkeypatch.setattr(plan, "PAIR_BYTES", 0)
        monkeypatch.setattr(plan, "SHORTEST_WINDOW", ticks)
        monkeypatch.setattr(launch, "plan_for", plan_for)

    return force


@pytest.fixture
def small_crowds(monkeypatch):
    monkeypatch.setattr(sources, "SMALLEST_CROWD", 1)
    monkeypatch.setattr(cuda, "SeriesSweep", None)


def cases(*every):
    return pytest.mark.parametrize("case", every, ids=str)


@cases(
    Case([(1, 1), (1, 9), (9, 1)]),
    Case([(67, 21)], penalty=0.2),
    Case([(32, 8), (33, 7)], dtype=F64),
    Case([(70, 45), (20, 44)], radius=2, gamma=0.05),
    Case([(34, 90)], radius=0, gamma=0, dtype=F64),
    Case([(35, 14)], gamma=0, penalty=0.3),
    Case([(35, 12), (3, 70)], subsequence=True, penalty=0.1),
    Case([(4, 70)], subsequence=True, gamma=0),
    Case([(34, 20)], subsequence=True, radius=3, dtype=F64),
)
def test_cost_gradient(case):
    triton_cases.check_cost_gradient(case)


@cases(
    Case([(37, 35), (5, 3)], features=1, penalty=0.2),
    Case([(9, 11)], features=33, metric=EUCLIDEAN),
    Case([(40, 38)], radius=2, metric=L1, dtype=F64),
    Case([(6, 40)], subsequence=True, gamma=0, metric=EUCLIDEAN, dtype=F64),
    Case([(9, 7)], gamma=0, features=9, metric=L1),
)
def test_series_gradient(case):
    triton_cases.check_series_gradient(case)


@cases(
    Case([(35, 9), (4, 7)], penalty=0.2),
    Case([(6, 14)], subsequence=True, penalty=0.1, dtype=F64),
    Case([(12, 10)], radius=1),
)
def test_cost_hessian_product(case):
    triton_cases.check_cost_hessian_product(case)


@cases(
    Case([(7, 6)], features=9, gamma=2.0, penalty=0.1),
    Case([(6, 7)], metric=EUCLIDEAN, dtype=F64, penalty=0.1),
    Case([(5, 7)], metric=L1, subsequence=True, penalty=0.1),
    Case([(6, 5)], metric=EUCLIDEAN, gamma=0, penalty=0.1),
)
def test_series_hessian_product(case):
    triton_cases.check_series_hessian_product(case)


@pytest.mark.parametrize(
    ("check", "ticks", "case"),
    [
        (triton_cases.check_series_gradient, 8, Case([(35, 20)], penalty=0.1)),
        (triton_cases.check_series_gradient, 32, Case([(130, 100), (40, 9)], radius=2)),
        (triton_cases.check_series_gradient, 24, Case([(5, 70)], subsequence=True, dtype=F64)),
        (triton_cases.check_series_value, 16, Case([(97, 10), (34, 30)], gamma=0)),
        (triton_cases.check_series_path, 24, Case([(34, 50), (3, 40)], gamma=0)),
        (triton_cases.check_series_hessian_product, 24, Case([(34, 13)], penalty=0.1)),
    ],
    ids=lambda each: getattr(each, "__name__", str(each)),
)
def test_recomputation_in_windows(short_windows, check, ticks, case):
    short_windows(ticks)
    check(case)


@cases(
    Case([(19, 7), (3, 9), (16, 1)], penalty=0.2, features=1),
    Case([(19, 7), (3, 9), (16, 1)], penalty=0.2, gamma=0),
    Case([(19, 17), (12, 20)], radius=1, features=3),
    Case([(35, 20), (33, 9)], radius=0, gamma=0, features=3),
)
def test_one_pair_in_each_lane(small_crowds, case):
    triton_cases.check_series_value(case)


@pytest.mark.parametrize("gamma", [0.0, 0.5])
def test_a_crowd_broadcasts_over_several_runs_and_keeps_nan_to_its_pair(
    small_crowds, monkeypatch, gamma
):
    monkeypatch.setattr(plan, "RUN_BYTES", 64)
    x, y = torch.randn(5, 1, 4, 2), torch.randn(1, 7, 3, 2)
    x[1, 0, 0, 0], y[0, 2, 1, 1] = math.nan, math.inf
    found = cuda.series_value(*on_device(x, y), 0, Grid(gamma, False, None, None, None, None, 3))
    costs = reference.cost_table(x, y).flatten(0, 1)
    expected = torch.stack([reference.value_and_alignment(each, gamma)[0] for each in costs])
    expected = expected.view(5, 7)
    expected[1] = math.nan
    assert_near([found], [expected], 1e-5)


def test_every_input_broadcasts_and_runs_share_the_work_space(monkeypatch):
    monkeypatch.setattr(plan, "RUN_BYTES", 70_000)
    x, y = torch.randn(3, 1, 5, 2), torch.randn(1, 2, 4, 2)
    penalty, x_lengths = torch.tensor([[0.0, 0.5]]), torch.tensor([[5], [2], [4]])
    band = torch.tensor([[0, 2], [0, 4], [1, 4], [1, 4], [2, 4]], dtype=torch.int32)[None, None]
    grid = Grid(0.5, False, *on_device(penalty, x_lengths), None, band.to(DEVICE), 4)
    assert 1 < sources.SeriesSweep(*on_device(x, y), 0, grid, True).pairs < 6
    found = cuda.series_gradient(*on_device(x, y), 0, grid)
    kept = (torch.arange(4) >= band[0, 0, :, :1]) & (torch.arange(4) < band[0, 0, :, 1:])
    for p, n in enumerate(x_lengths[:, 0]):
        for q in range(2):
            options = {"gamma": 0.5, "warp_penalty": penalty[0, q], "band": kept[:n]}
            expected = reference.value_and_gradients(x[p, 0, :n], y[0, q], **options)
            assert_near([found[0][p, q], found[1][p, q, :n], found[2][p, q]], expected, 1e-5)


@cases(
    Case([(34, 9), (6, 12)], gamma=0, features=1),
    Case([(4, 70)], gamma=0, features=1, subsequence=True, dtype=F64),
    Case([(9, 12)], gamma=0, features=1, penalty=1.0, radius=2),
)
def test_ties_go_to_the_diagonal_then_up_then_left(case):
    triton_cases.check_series_path(case, [(each > 0).to(case.dtype) for each in case.series()])


@pytest.mark.parametrize("gamma", [0.0, 0.3])
def test_forbidden_cells_get_exactly_nothing(gamma):
    case = Case([(34, 8), (6, 8)], gamma=gamma)
    cost = case.cost()
    cost[0, 0, 1:33:2, 1::2] = math.inf
    cost[0, 1, 3] = math.inf
    triton_cases.check_cost_gradient(case, cost)


def test_an_infinite_point_off_the_path_leaves_the_gradient_finite():
    case = Case([(3, 9)], subsequence=True, metric=EUCLIDEAN)
    x, y = case.series()
    y[0, 0, 4] = 1e4
    expected = case.expected_for_series(x, y)[:3]
    y[0, 0, 4] = math.inf
    assert_near(
        cuda.series_gradient(*on_device(x, y), case.metric, case.grid())[:3], expected, 1e-5
    )


@pytest.mark.parametrize(("gamma", "poison"), [(0.0, math.nan), (0.3, -math.inf)])
def test_nan_crosses_walls_and_gaps_in_the_band(gamma, poison):
    cost = torch.rand(1, 1, 34, 30)
    cost[..., 0, 1], cost[..., 1, :] = poison, math.inf
    band = torch.tensor([[0, 3]] * 2 + [[20, 22]] * 32, dtype=torch.int32)[None, None]
    grid = Grid(gamma, False, None, None, None, band.to(DEVICE), 3)
    value, alignment, warps = (each.cpu() for each in cuda.cost_gradient(cost.to(DEVICE), grid))
    kept = (torch.arange(30) >= band[..., :1]) & (torch.arange(30) < band[..., 1:])
    assert value.isnan() and warps.isnan()
    assert torch.equal(alignment.isnan(), kept) and not alignment[~kept].any()


def test_nan_in_a_series_spoils_its_pair_short_of_the_padding():
    case = Case([(5, 4), (3, 6)], gamma=0)
    x, y = case.series()
    x[0, 1, 1, 0] = math.nan
    value, grad_x, grad_y, _ = cuda.series_gradient(*on_device(x, y), 0, case.grid())
    assert value.isnan().tolist() == [[False, True]]
    assert grad_x[0, 1, :3].isnan().all() and not grad_x[0, 1, 3:].any()
    assert grad_y[0, 1].isnan().all() and grad_y[0, 0].isfinite().all()
    assert not cuda.series_path(*on_device(x, y), 0, case.grid())[0, 1].any()


@pytest.mark.parametrize(("gamma", "size"), [(1e-6, 1e6), (1e6, 1e-6), (1e-300, 1.0)])
def test_extreme_scales(gamma, size):
    case = Case([(7, 6)], gamma=gamma)
    x, y = (size * each for each in case.series())
    found = cuda.series_gradient(*on_device(x, y), 0, case.grid())
    for actual, expected in zip(found[:3], case.expected_for_series(x, y), strict=False):
        assert reference.relative_error(actual, expected) < 1e-5


def test_shares_stay_accurate_when_totals_dwarf_gamma():
    # Far more than 2^24 γ has been paid before the paths part, as at the end of a long pair.
    case = Case([(10, 10)], gamma=1e-3, features=1)
    x, y = (0.03 * each for each in case.series())
    x[0, 0, 0] = 1000
    found = cuda.series_gradient(*on_device(x, y), 0, case.grid())
    expected = case.expected_for_series(x, y)
    assert reference.relative_error(found[1][..., 1:, :], expected[1][..., 1:, :]) < 1e-5


def test_a_value_of_zero_has_no_sign():
    case = Case([(2, 2)], gamma=0)
    assert not cuda.cost_value(torch.zeros(1, 1, 2, 2, device=DEVICE), case.grid()).signbit()


def test_results_own_their_storage_and_inputs_may_start_anywhere():
    case = Case([(3, 3)])
    cost = torch.rand(10, device=DEVICE)[1:].view(1, 1, 3, 3)
    found = cuda.cost_gradient(cost, case.grid())
    assert_near(found, case.expected(cost.cpu()), 1e-5)
    assert_near([cuda.cost_value(cost, case.grid())], [found[0].cpu()], 0)
    for each in (*found, *cuda.series_gradient(cost, cost, 0, case.grid())):
        assert each.is_contiguous() and each.untyped_storage().nbytes() == each.nbytes


@interpreted
def test_offsets_past_32_bits():
    far = 2**31 + 4
    try:  # only the pages that are touched take memory
        pages = mmap.mmap(-1, 4 * (2 * far + 64), mmap.MAP_PRIVATE | 0x4000)  # MAP_NORESERVE
    except OSError:
        pytest.skip("cannot reserve 16 GB of addresses")
    memory = torch.frombuffer(pages, dtype=torch.float32)
    case = Case([(3, 4)] * 3, features=4)
    spread = memory.as_strided((1, 3, 3, 4), (0, far, 4, 1)).copy_(case.cost())
    y = case.series()[1]
    assert_near([cuda.cost_value(spread, case.grid())], case.expected(spread)[:1], 1e-5)
    found = cuda.series_gradient(spread, y, 0, case.grid())
    assert_near(found[:3], case.expected_for_series(spread.contiguous(), y)[:3], 1e-5)


@interpreted
@pytest.mark.parametrize("resident", [2, 6])
def test_blocks_that_run_side_by_side_wait_for_each_other(monkeypatch, resident):
    for kernel in (forward.forward, backward.backward):
        triton_interpreter.run_side_by_side(monkeypatch, kernel, resident)
    triton_cases.check_cost_gradient(Case([(66, 6)]))


SERIES_GRADIENT = plan.Needs(16 + 32 * 16, 16, 8 * 72, windowed=True)


@given(st.integers(1, 10**6), st.integers(1, 10**6), st.integers(1, 10**6))
def test_work_space_grows_more_slowly_than_the_table(n, m, width):
    found = plan.plan_for(n, m, width, SERIES_GRADIENT)
    assert found.bytes_per_pair <= plan.PAIR_BYTES + 64 * (n + m) * math.sqrt(min(m, width) + 64)
    assert found.pairs_per_run * (found.slots + m // 32 + 1) < 2**31


def test_long_series_get_small_work_spaces():
    def megabytes(n, band_width, returns):
        x = torch.empty(1, 1, n, 3, device="meta")
        band = torch.empty(1, 1, n, 2, dtype=torch.int32, device="meta")
        grid = Grid(1.0, False, None, None, None, band if band_width < n else None, band_width)
        sweep = sources.SeriesSweep(x, x, 0, grid, returns)
        kept = [sweep.prices.cost.data, sweep.shares, sweep.records, sweep.carried.data, sweep.ends]
        return sum(each.untyped_storage().nbytes() for each in kept) / 1e6

    assert megabytes(30_000, 30_000, returns=True) < 180
    assert megabytes(100_000, 201, returns=True) < 140
    assert megabytes(10**7, 10**7, returns=False) < 10.1 * megabytes(10**6, 10**6, returns=False)


def test_a_series_too_long_for_the_clock_is_refused():
    x = torch.empty(1, 1, 2**28 + 1, 1, device="meta")
    with pytest.raises(ValueError, match="at most 268,435,456 steps"):
        cuda.series_value(x, x[:, :, :5], 0, Grid(1.0, False, None, None, None, None, 5))
