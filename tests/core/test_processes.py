"""Memory, threads, forks, interrupts and imports."""

import _thread
import multiprocessing
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import torch
from torch.testing import assert_close

import softdtw
from benchmarks.memory import peak_megabytes
from softdtw.core import operators
from tests.support import reference
from tests.test_functional import value_and_gradients

linux = pytest.mark.skipif(sys.platform != "linux", reason="uses fork or /proc")


@pytest.fixture(params=[2, 5])
def threads(request):
    """With 2 a job takes torch's whole team of threads; with 5 it takes a few from the pool."""
    before = torch.get_num_threads()
    torch.set_num_threads(request.param)
    yield
    torch.set_num_threads(before)


def gradient(seed):
    x, y = torch.randn(2, 3, 200, 2, generator=torch.Generator().manual_seed(seed))
    return value_and_gradients(softdtw.soft_dtw, x, y)[1].numpy()


def test_several_threads_call_at_once(threads):
    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(gradient, range(16)))
    torch.set_num_threads(1)
    assert_close(found, [gradient(seed) for seed in range(16)])


def _gradient_of_batch(seeds):
    return gradient(seeds[0])


@linux
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_forked_workers_after_the_parent_has_run(threads):
    expected = [gradient(seed) for seed in range(2)]
    loader = torch.utils.data.DataLoader(
        range(2),
        collate_fn=_gradient_of_batch,
        num_workers=1,
        multiprocessing_context="fork",
        timeout=60,
    )
    assert_close(list(loader), expected)
    with multiprocessing.get_context("fork").Pool(1) as pool:  # these keep the thread count
        assert_close(pool.map_async(gradient, range(2)).get(60), expected)


def test_ctrl_c_stops_a_long_pairwise(threads, monkeypatch):
    chunks, sweep, expected = [], operators.value, gradient(0)

    def interrupted(*arguments):
        if not chunks:
            threading.Timer(0.01, _thread.interrupt_main).start()
        chunks.append(1)
        return sweep(*arguments)

    monkeypatch.setattr(operators, "value", interrupted)
    before = signal.signal(signal.SIGINT, signal.default_int_handler)  # background jobs ignore it
    with pytest.raises(KeyboardInterrupt):
        softdtw.pairwise(torch.randn(150, 1000), metric=softdtw.dtw)  # over ten chunks
    signal.signal(signal.SIGINT, before)
    assert len(chunks) <= 3
    assert_close(gradient(0), expected)


def test_ctrl_c_stops_one_long_pair(threads):
    expected, timer = gradient(0), threading.Timer(0.2, _thread.interrupt_main)
    x, y = torch.randn(2, 3_000_000)  # hours of work
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    with pytest.raises(KeyboardInterrupt):
        timer.start()
        softdtw.soft_dtw(x, y)
    signal.signal(signal.SIGINT, before)
    assert_close(gradient(0), expected)


@linux
def test_the_first_sweep_may_come_after_a_fork():
    code = """if True:
        import os, signal, torch
        torch.set_num_threads(2)
        torch.ones(10**6).exp()
        if os.fork():
            raise SystemExit(os.waitstatus_to_exitcode(os.wait()[1]))
        signal.alarm(300)
        import softdtw
        softdtw.soft_dtw(*torch.randn(2, 4, 600, 1))
        os._exit(0)
    """
    subprocess.run([sys.executable, "-c", code], cwd=Path(__file__).parents[2], check=True)


@linux
@pytest.mark.parametrize(
    ("shape", "options", "limit"),
    [
        ((1, 1024, 80), {}, 20),
        ((1, 1024, 80), {"kind": "sharp", "cost": "l1"}, 150),
        ((1, 30_000, 3), {}, 200),
        ((1, 100_000, 3), {"band": 100}, 100),
    ],
)
def test_training_memory(shape, options, limit):
    function = softdtw.soft_dtw_divergence if "kind" in options else softdtw.soft_dtw
    x, y = torch.randn(2, *shape)
    value_and_gradients(function, x[:, :9], y[:, :9], **options)
    assert peak_megabytes(lambda: value_and_gradients(function, x, y, **options)) < limit


def test_a_long_banded_pair_is_right(device):
    # Far-off values pin the path every 500 steps, so the pair falls into pieces that are checked.
    x, y = torch.randn(2, 200, 500, 1)
    x[:, 0] = y[:, 0] = 50
    x[:, -1] = y[:, -1] = -50
    long = x.flatten(0, 1).to(device), y.flatten(0, 1).to(device)
    _, grad, _ = value_and_gradients(softdtw.soft_dtw, *long, band=100)
    for piece in 0, 77, 199:
        expected = reference.value_and_gradients(x[piece], y[piece], band=100)[1]
        assert reference.relative_error(grad.view_as(x)[piece], expected) < 1e-4
    i, j = softdtw.warping_path(*long, band=100).T
    assert_close(
        (long[0][i] - long[1][j]).square().sum(), softdtw.dtw(*long, band=100), rtol=1e-4, atol=0
    )


def test_what_cannot_fit_is_refused_with_its_size_and_the_remedy(device):
    x = torch.zeros(10**6, device=device)
    with pytest.raises(MemoryError, match=r"12,000 GB.*warping_path"):
        softdtw.alignment(x, x)
    with pytest.raises(MemoryError, match=r"8,000 GB.*nearest_neighbors"):
        softdtw.pairwise(x[:, None])
    x = torch.zeros(1, device=device, requires_grad=True).expand(10**8)
    with pytest.raises(MemoryError, match="use a band"):
        softdtw.soft_dtw(x, x)


def test_the_loss_loads_no_optional_package():
    code = (
        "import sys, softdtw; [getattr(softdtw, name) for name in softdtw.__all__];"
        "print({'ot', 'lightning', 'matplotlib', 'triton', 'torch._dynamo'} & set(sys.modules))"
    )
    root = Path(__file__).parents[2]
    assert subprocess.check_output([sys.executable, "-c", code], cwd=root, text=True) == "set()\n"
