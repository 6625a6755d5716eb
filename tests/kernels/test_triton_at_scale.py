"""Whole programs and great sizes, and what only a card can show: streams, graphs and waits.

The simulator runs all that it can, at a smaller size.
"""

import re
import runpy
from pathlib import Path
from unittest import mock

import pytest
import torch

pytest.importorskip("triton")

import softdtw
from benchmarks import gpu as benchmark
from softdtw.kernels import Rule, choice, cpu, cuda
from tests.support import reference, triton_cases
from tests.support.triton_cases import DEVICE, Case, squeezed
from tests.test_functional import value_and_gradients

ROOT, ON_CARD = Path(__file__).parents[2], DEVICE.type == "cuda"
pytestmark = pytest.mark.usefixtures("gpu")


def needs_a_card(what):
    return pytest.mark.skipif(not ON_CARD, reason=f"needs a CUDA device, for {what}")


def size(on_card, simulated):
    return on_card if ON_CARD else simulated


def on_the_cpu(function, *arguments, **options):
    """With the CPU's kernels, wherever the tensors are."""
    with mock.patch.object(choice, "sweeps_for", lambda device: choice.ThroughCPU(cpu)):
        return function(*arguments, **options)


def assert_matches_cpu(found, loss, *inputs, **options):
    inputs = [each.cpu().double() for each in inputs]
    expected = on_the_cpu(value_and_gradients, loss, *inputs, **options)
    expected = [each.detach() for each in expected]
    assert max(map(reference.relative_error, found, expected)) < 1e-4


def needs_gigabytes(count):
    torch.cuda.empty_cache()
    if torch.cuda.mem_get_info()[0] < count * 1e9:
        pytest.skip(f"needs {count} GB of free GPU memory")


def peak_megabytes(job):
    if not ON_CARD:
        return job(), 0  # the plans' sizes have a test of their own
    torch.cuda.reset_peak_memory_stats()
    before, result = torch.cuda.memory_allocated(), job()
    return result, (torch.cuda.max_memory_allocated() - before) / 1e6


def test_the_training_loop_of_the_readme(gpu):
    code = re.search(
        r"^```python\n(.*?)^```", (ROOT / "README.md").read_text("utf-8"), re.S | re.M
    )[1]
    code = re.sub(r"range\(\d+\)", f"range({size(50, 3)})", code)

    def last_loss():
        torch.manual_seed(0)
        with torch.device(gpu):
            exec(code, names := {})
        return names["loss"].item()

    assert last_loss() == pytest.approx(on_the_cpu(last_loss), rel=1e-3)


def test_the_demo(tmp_path, monkeypatch, capsys):
    pytest.importorskip("matplotlib")
    monkeypatch.chdir(tmp_path)
    main = runpy.run_path(str(ROOT / "examples" / "forecast.py"))["main"]
    training, held_out = main.__globals__["windows"]()
    main.__globals__.update(STEPS=size(50, 4), BATCH=size(64, 4), draw=mock.Mock())
    main.__globals__.update(windows=lambda: (training, held_out[::50]))

    def errors():
        main()
        return [
            float(each) for each in re.findall(r"(?:MSE|DTW) ([\d.]+)", capsys.readouterr().out)
        ]

    found = errors()
    assert found and found == pytest.approx(on_the_cpu(errors), rel=0.02)


@pytest.mark.parametrize(
    "case",
    [
        Case(
            "gradient",
            Rule(penalties=(0, 0.1, 0.1)),
            size(1025, 260),
            size(700, 150),
            own=("x_lengths",),
        ),
        Case("gradient", Rule(radius=20), size(900, 300), size(1100, 370), dtype=torch.float64),
        Case("gradient", Rule(gamma=0, open_start=True, open_end=True), 100, size(3000, 700)),
        Case("gradient", Rule(gamma=20.0), size(300, 100), 200, features=80),
        Case(
            "gradient", Rule(1), size(700, 150), size(500, 130), features=2, batch=(size(400, 2),)
        ),
        Case("path", Rule(gamma=0), size(5000, 350), size(4500, 300), features=1),
        Case("end_values", Rule(open_start=True, open_end=True), 40, size(10**6, 2000), features=3),
        Case(
            "hessian_product",
            Rule(penalties=(0, 0.1, 0.1)),
            size(1300, 130),
            size(900, 90),
            features=2,
        ),
    ],
    ids=lambda case: f"{case.sweep} {case.n}x{case.m}",
)
def test_many_strips(case):
    triton_cases.check(case)


@pytest.mark.parametrize("gamma", [0.001, 0.1])
def test_long_random_walks_with_an_offset_are_accurate(gpu, gamma):
    x, y = torch.randn(2, size(4, 1), size(2000, 500), 2, device=gpu).cumsum(-2) + 1e4
    found = value_and_gradients(softdtw.soft_dtw, x, y, gamma=gamma)
    assert_matches_cpu(found, softdtw.soft_dtw, x, y, gamma=gamma)


@needs_a_card("its own schedules")
@pytest.mark.parametrize(
    "case",
    [
        Case("gradient", n=2048, m=100, features=2),
        Case("gradient", Rule(radius=40), 300, 280, 2, batch=(2000,), own=("x_lengths",)),
        Case("gradient", n=4500, m=4500, features=2, batch=()),
    ],
    ids=["tall", "more blocks than fit", "windows"],
)
def test_repeats_are_identical_under_load(case):
    arguments = triton_cases.mapped(torch.Tensor.cuda, triton_cases.arguments_of(case))
    busy, load = torch.cuda.Stream(), torch.rand(2048, 2048, device="cuda")
    value, gradients = cuda.gradient(*arguments)
    for repeat in range(200):
        if repeat % 2:
            with torch.cuda.stream(busy):
                load @ load
        again = cuda.gradient(*arguments)
        assert all(map(torch.equal, (value, *gradients), (again[0], *again[1])))
    torch.cuda.synchronize()


@needs_a_card("streams")
def test_a_side_stream():
    x, y = torch.randn(2, 8, 200, 3, device="cuda")
    expected = value_and_gradients(softdtw.soft_dtw, x, y)
    late = torch.zeros_like(x)
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(10**8)  # a kernel on another stream would still see the zeros
        found = value_and_gradients(softdtw.soft_dtw, late.copy_(x), y)
    torch.cuda.synchronize()
    assert all(map(torch.equal, found, expected))


@pytest.mark.skipif(torch.cuda.device_count() < 2, reason="needs two CUDA devices")
def test_a_device_that_is_not_current():
    x, y = torch.randn(2, 8, 100, 3, device="cuda:1")
    found = value_and_gradients(softdtw.soft_dtw, x, y)
    assert torch.cuda.current_device() == 0 and found[0].device == x.device
    assert_matches_cpu(found, softdtw.soft_dtw, x, y)


@needs_a_card("graphs")
@pytest.mark.parametrize("steps", [100, 4500])
def test_a_captured_graph_follows_its_inputs(steps):
    x, y = torch.randn(2, 2, steps, 3, device="cuda")
    results = []
    replay = benchmark.as_graph(lambda: results.append(value_and_gradients(softdtw.soft_dtw, x, y)))
    for _ in range(3):
        x.normal_()
        replay()
        assert all(map(torch.equal, results[-1], value_and_gradients(softdtw.soft_dtw, x, y)))


@needs_a_card("torch's record of waits")
@pytest.mark.filterwarnings("ignore:Synchronization debug mode")
def test_nothing_waits_for_the_device():
    x, y = torch.randn(2, 4, 70, 3, device="cuda")
    options = {"x_lengths": torch.tensor([70, 3, 40, 65], device="cuda"), "band": 5}
    torch.cuda.set_sync_debug_mode("error")
    try:
        value_and_gradients(softdtw.soft_dtw_divergence, x, y, warp_penalty=0.1, **options)
        value_and_gradients(softdtw.dtw, x, y, subsequence=True)
        value_and_gradients(softdtw.alignment_from_cost, x @ y.mT, **options)
    finally:
        torch.cuda.set_sync_debug_mode("default")


@needs_a_card("40 GB")
@pytest.mark.xdist_group("most of the memory")
def test_offsets_past_32_bits():
    needs_gigabytes(40)
    cost = torch.rand(2100, 1024, 1024, device="cuda")
    value, alignment = value_and_gradients(softdtw.soft_dtw_from_cost, cost)
    for pair in (0, 2047, 2048, 2099):
        assert_matches_cpu((value[pair], alignment[pair]), softdtw.soft_dtw_from_cost, cost[pair])


@needs_a_card("60 GB")
@pytest.mark.xdist_group("most of the memory")
def test_one_pair_with_more_than_2_to_the_31_cells():
    needs_gigabytes(60)
    x, y = torch.randn(2, 47_000, device="cuda")
    cost = (x[:, None] - y).square_()
    value, alignment = value_and_gradients(softdtw.soft_dtw_from_cost, cost)
    gradient = 2 * (alignment.sum(1) * x - (alignment * y).sum(1))
    expected = value_and_gradients(softdtw.soft_dtw, x, y)
    for found, wanted in zip((value, gradient), expected, strict=False):
        assert reference.relative_error(found, wanted.cpu().double()) < 1e-3


def test_a_batch_of_several_runs(gpu):
    x, y = torch.randn(2, size(200_000, 100), 5, 2, device=gpu)
    with squeezed(*size([], ["runs"])):
        found, megabytes = peak_megabytes(lambda: value_and_gradients(softdtw.soft_dtw, x, y))
    assert_matches_cpu(found, softdtw.soft_dtw, x, y)
    assert megabytes < 1200


@pytest.mark.parametrize("gamma", [0.0, 0.5])
@pytest.mark.parametrize("band", [None, 4])
def test_a_pair_to_a_thread(gpu, gamma, band):
    p, q = size((300, 301), (64, 65))
    xs, ys = torch.randn(p, 1, 37, 3), torch.randn(1, q, 21, 3)
    lengths = {"x_lengths": torch.randint(1, 38, (p, 1)), "y_lengths": torch.randint(1, 22, (q,))}
    options = {"gamma": gamma, "band": band, "warp_penalty": 0.25, **lengths}
    found = softdtw.soft_dtw(xs.to(gpu), ys.to(gpu), **options)
    expected = on_the_cpu(softdtw.soft_dtw, xs.double(), ys.double(), **options)
    torch.testing.assert_close(found.cpu().double(), expected, rtol=1e-5, atol=1e-4)


@pytest.mark.parametrize(("steps", "band"), [(size(30_000, 400), None), (size(100_000, 2000), 100)])
def test_long_series_take_little_memory(gpu, steps, band):
    x, y = torch.randn(2, steps, 3, device=gpu)
    with squeezed(*size([], ["windows", "recomputing"])):
        found, megabytes = peak_megabytes(
            lambda: value_and_gradients(softdtw.soft_dtw, x, y, band=band)
        )
    assert megabytes < 200
    assert_matches_cpu(found, softdtw.soft_dtw, x, y, band=band)
