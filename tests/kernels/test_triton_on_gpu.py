"""What only a real card can show: races, streams, graphs, hidden waits and great sizes."""

import pytest
import torch

pytest.importorskip("triton")

import softdtw
from benchmarks import gpu as benchmark
from softdtw.kernels import Metric, cuda
from tests.support import reference, triton_cases
from tests.support.triton_cases import Case, on_device

gpu = pytest.mark.gpu


def value_and_gradient(loss, first, *rest, **options):
    first = first.detach().requires_grad_()
    value = loss(first, *rest, **options)
    return value.detach(), *torch.autograd.grad(value.sum(), first)


def assert_matches_cpu(found, loss, *inputs, tolerance=1e-4, **options):
    expected = value_and_gradient(loss, *(each.cpu().double() for each in inputs), **options)
    for actual, wanted in zip(found, expected, strict=True):
        assert reference.relative_error(actual, wanted) < tolerance


def needs_gigabytes(count):
    torch.cuda.empty_cache()
    if torch.cuda.mem_get_info()[0] < count * 1e9:
        pytest.skip(f"needs {count} GB of free GPU memory")


def peak_megabytes(job):
    torch.cuda.reset_peak_memory_stats()
    before, result = torch.cuda.memory_allocated(), job()
    return result, (torch.cuda.max_memory_allocated() - before) / 1e6


@gpu
@pytest.mark.parametrize(
    ("check", "case"),
    [
        (triton_cases.check_cost_gradient, Case([(1025, 700), (333, 1025)], penalty=0.1)),
        (triton_cases.check_cost_gradient, Case([(900, 1100)], radius=20, dtype=torch.float64)),
        (triton_cases.check_cost_gradient, Case([(100, 3000)], subsequence=True, gamma=0)),
        (triton_cases.check_series_gradient, Case([(300, 200)], features=80, gamma=20.0)),
        (triton_cases.check_series_gradient, Case([(700, 500)], metric=Metric.EUCLIDEAN)),
        (triton_cases.check_series_path, Case([(3500, 3000)], gamma=0, features=1)),
        (triton_cases.check_series_hessian_product, Case([(130, 90)], gamma=1.0, penalty=0.1)),
    ],
    ids=lambda each: getattr(each, "__name__", str(each)),
)
def test_many_strips(check, case):
    check(case)


@gpu
@pytest.mark.parametrize("gamma", [0.001, 0.1])
def test_long_random_walks_with_an_offset_are_accurate(gamma):
    x, y = torch.randn(2, 4, 2000, 2, device="cuda").cumsum(-2) + 1e4
    found = value_and_gradient(softdtw.soft_dtw, x, y, gamma=gamma)
    assert_matches_cpu(found, softdtw.soft_dtw, x, y, gamma=gamma)


@gpu
@pytest.mark.parametrize(
    "case",
    [
        Case([(2048, 100)]),
        Case([(300, 280), (90, 300)] * 400, radius=40),  # more blocks than fit at once
        Case([(3500, 3500)], gamma=1.0),  # windows
    ],
    ids=["tall", "crowded", "long"],
)
def test_repeats_are_identical_under_load(case):
    x, y = on_device(*case.series())
    grid, busy, load = case.grid(), torch.cuda.Stream(), torch.rand(2048, 2048, device="cuda")
    first = cuda.series_gradient(x, y, case.metric, grid)
    for repeat in range(200):
        if repeat % 2:
            with torch.cuda.stream(busy):
                load @ load
        again = cuda.series_gradient(x, y, case.metric, grid)
        assert all(map(torch.equal, first, again))
    torch.cuda.synchronize()


@gpu
def test_a_side_stream():
    x, y = torch.randn(2, 8, 200, 3, device="cuda")
    expected = value_and_gradient(softdtw.soft_dtw, x, y)
    late = torch.zeros_like(x)
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(10**8)  # a kernel on another stream would still see the zeros
        found = value_and_gradient(softdtw.soft_dtw, late.copy_(x), y)
    torch.cuda.synchronize()
    assert all(map(torch.equal, found, expected))


@gpu
@pytest.mark.skipif(torch.cuda.device_count() < 2, reason="needs two CUDA devices")
def test_a_device_that_is_not_current():
    x, y = torch.randn(2, 8, 100, 3, device="cuda:1")
    found = value_and_gradient(softdtw.soft_dtw, x, y)
    assert torch.cuda.current_device() == 0 and found[0].device == x.device
    assert_matches_cpu(found, softdtw.soft_dtw, x, y)


@gpu
@pytest.mark.parametrize("steps", [100, 3500])
def test_a_captured_graph_follows_its_inputs(steps):
    x, y = torch.randn(2, 2, steps, 3, device="cuda")
    results = []
    replay = benchmark.as_graph(lambda: results.append(value_and_gradient(softdtw.soft_dtw, x, y)))
    for _ in range(3):
        x.normal_()
        replay()
        assert all(map(torch.equal, results[-1], value_and_gradient(softdtw.soft_dtw, x, y)))


@gpu
@pytest.mark.filterwarnings("ignore:Synchronization debug mode")
def test_nothing_waits_for_the_device():
    x, y = torch.randn(2, 4, 70, 3, device="cuda")
    options = {"x_lengths": torch.tensor([70, 3, 40, 65], device="cuda"), "band": 5}
    torch.cuda.set_sync_debug_mode("error")
    try:
        value_and_gradient(softdtw.soft_dtw_divergence, x, y, warp_penalty=0.1, **options)
        value_and_gradient(softdtw.dtw, x, y, subsequence=True)
        value_and_gradient(softdtw.alignment_from_cost, x @ y.mT, **options)
    finally:
        torch.cuda.set_sync_debug_mode("default")


@gpu
def test_offsets_past_32_bits():
    needs_gigabytes(40)
    cost = torch.rand(2100, 1024, 1024, device="cuda")
    value, alignment = value_and_gradient(softdtw.soft_dtw_from_cost, cost)
    for pair in (0, 2047, 2048, 2099):
        assert_matches_cpu((value[pair], alignment[pair]), softdtw.soft_dtw_from_cost, cost[pair])


@gpu
def test_one_pair_with_more_than_2_to_the_31_cells():
    needs_gigabytes(60)
    x, y = torch.randn(2, 47_000, device="cuda")
    cost = (x[:, None] - y).square_()
    value, alignment = value_and_gradient(softdtw.soft_dtw_from_cost, cost)
    slope = 2 * (alignment.sum(1) * x - (alignment * y).sum(1))
    for found, expected in zip(
        (value, slope), value_and_gradient(softdtw.soft_dtw, x, y), strict=True
    ):
        assert reference.relative_error(found, expected.cpu().double()) < 1e-3


@gpu
def test_a_batch_past_the_limit_of_a_grid_dimension():
    x, y = torch.randn(2, 200_000, 5, 2, device="cuda")
    found, megabytes = peak_megabytes(lambda: value_and_gradient(softdtw.soft_dtw, x, y))
    assert_matches_cpu(found, softdtw.soft_dtw, x, y)
    assert megabytes < 1200


@gpu
@pytest.mark.parametrize("gamma", [0.0, 0.5])
@pytest.mark.parametrize("band", [None, 4])
def test_a_crowd_of_pairs(gamma, band):
    xs, ys = torch.randn(300, 1, 37, 3), torch.randn(1, 301, 41, 3)
    lengths = {
        "x_lengths": torch.randint(1, 38, (300, 1)),
        "y_lengths": torch.randint(1, 42, (301,)),
    }
    options = {"gamma": gamma, "band": band, "warp_penalty": 0.25, **lengths}
    found = softdtw.soft_dtw(xs.cuda(), ys.cuda(), **options)
    expected = softdtw.soft_dtw(xs.double(), ys.double(), **options)
    torch.testing.assert_close(found.cpu().double(), expected, rtol=1e-5, atol=1e-4)


@gpu
@pytest.mark.parametrize(("steps", "band"), [(30_000, None), (100_000, 100)])
def test_long_series_take_little_memory(steps, band):
    x, y = torch.randn(2, steps, 3, device="cuda")
    found, megabytes = peak_megabytes(lambda: value_and_gradient(softdtw.soft_dtw, x, y, band=band))
    assert megabytes < 200
    assert_matches_cpu(found, softdtw.soft_dtw, x, y, band=band)


def test_the_benchmark_runs_on_small_inputs(capsys, monkeypatch):
    monkeypatch.setattr(benchmark, "seconds", lambda job: (job(), 1e-3)[1])
    rows = benchmark.Row(2, 5, None, 1.0), benchmark.Row(2, 5, 3, 1e-9)
    work = benchmark.Workload(rows, all_pairs=(3, 5, 3), gromov=rows[1])
    benchmark.report(work, "cpu", {"peer": {str(rows[0]): "7 ms"}})
    table = capsys.readouterr().out
    assert "| cost matrix, 2 × 5² | 1 ms | 7 ms | 1 s | met |" in table
    assert table.count("MISSED") == 4
