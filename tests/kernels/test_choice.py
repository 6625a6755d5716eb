"""Where the GPU kernels cannot run, CUDA tensors go through the CPU's, with one warning."""

import importlib
import sys
import warnings

import pytest
import torch

import softdtw
from softdtw.core.operators import mapped
from softdtw.kernels import Grid, Rule, Variables, choice, cpu
from tests.support.ptxsim import switch

CARD = torch.device("cuda", 0)
choose = choice.sweeps_for.__wrapped__


@pytest.fixture(autouse=True)
def a_recent_card(monkeypatch):
    if not torch.cuda.is_available():
        monkeypatch.setattr(torch.cuda, "get_device_capability", lambda device=None: (8, 6))


@pytest.fixture
def launch():
    pytest.importorskip("triton")
    return importlib.import_module("softdtw.kernels.cuda.launch")


def assert_falls_back(message):
    with pytest.warns(RuntimeWarning, match=f"cuda:0 to the CPU and back.*{message}") as caught:
        assert isinstance(choose(CARD), choice.ThroughCPU)
    assert len(caught) == 1


def failing(error):
    def fail(*_):
        raise error

    return fail


def test_rocm(monkeypatch):
    monkeypatch.setattr(torch.version, "hip", "6.4")
    assert_falls_back("ROCm.*NVIDIA")


def test_an_old_card(monkeypatch):
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda device: (6, 1))
    assert_falls_back("capability 6.1.*7.0 or more")


@pytest.mark.parametrize(
    ("platform", "remedy"), [("linux", "pip install triton"), ("win32", "WSL")]
)
def test_no_triton(monkeypatch, platform, remedy):
    monkeypatch.setitem(sys.modules, "triton", None)
    monkeypatch.setattr(sys, "platform", platform)
    assert_falls_back(f"need Triton.*{remedy}")


def test_an_old_triton(monkeypatch):
    monkeypatch.setattr(pytest.importorskip("triton"), "__version__", "3.2.0+git1")
    assert_falls_back("3.2.0.* too old.*3.6 or later")


def test_no_c_compiler(launch, monkeypatch, tmp_path):
    build = importlib.import_module("triton.runtime.build")
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path))
    monkeypatch.delenv("CC", raising=False)
    monkeypatch.setattr(launch, "probe", lambda _: build.compile_module_from_src("", "launcher"))
    assert_falls_back("no C compiler.*Install gcc")


def test_any_other_failure_of_the_probe(launch, monkeypatch):
    monkeypatch.setattr(launch, "probe", failing(OSError("no kernel image")))
    monkeypatch.setenv("CC", sys.executable)
    assert_falls_back(r"could not launch a kernel \(OSError: no kernel image\)")


def test_a_full_card_is_no_reason_to_fall_back(launch, monkeypatch):
    monkeypatch.setattr(launch, "probe", failing(torch.OutOfMemoryError()))
    with pytest.raises(torch.OutOfMemoryError):
        choose(CARD)


def test_a_probe_that_launches_finds_no_obstacle(gpu):
    assert choice.obstacle(CARD if gpu.type == "cuda" else gpu) is None
    assert gpu.type == "cuda" or switch.install().launches.total() == 1


def test_every_sweep_goes_there_and_back_with_one_warning(device, monkeypatch):
    monkeypatch.setattr(torch.version, "hip", "6.4")
    choice.sweeps_for.cache_clear()
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        sweeps = [choice.sweeps_for(CARD) for _ in range(2)][-1]
    choice.sweeps_for.cache_clear()
    assert len(caught) == 1

    x, y, wanted = torch.randn(2, 5, 3), torch.randn(2, 7, 3), Variables(True, False, True, True)
    grid = Grid(Rule(gamma=0.0, open_end=True), y_lengths=torch.tensor([7, 4]))
    rests = {"gradient": [wanted], "hessian_product": [Variables(x, y, None, None), wanted]}
    for name in "value", "end_values", "path", *rests:
        arguments = x, y, grid, *rests.get(name, [])
        found = getattr(sweeps, name)(*mapped(lambda each: each.to(device), arguments))
        expected = mapped(lambda each: each.to(device), getattr(cpu, name)(*arguments))
        torch.testing.assert_close(found, expected)


def test_a_loss_trains_through_the_cpu(device, monkeypatch):
    x, y = torch.randn(2, 3, 9, 2, device=device)

    def gradient():
        return torch.func.grad(softdtw.nn.SoftDTWLoss(band=3))(x, y)

    expected = gradient()
    monkeypatch.setattr(choice, "sweeps_for", lambda device: choice.ThroughCPU(cpu))
    torch.testing.assert_close(gradient(), expected)
