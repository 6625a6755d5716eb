import importlib
import os
from contextlib import nullcontext
from pathlib import Path

import pytest
import torch
from hypothesis import HealthCheck, settings

from tests.support.ptxsim import switch

HAS_GPU = torch.cuda.is_available()

settings.register_profile(
    "quick",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=25,
    suppress_health_check=list(HealthCheck),
)
settings.register_profile("long", settings.get_profile("quick"), max_examples=400)
settings.load_profile("quick")

PRETEND = "tests.support.fake_cuda"
GPU = pytest.param("cuda" if HAS_GPU else "ptxsim", marks=pytest.mark.gpu)


@pytest.fixture(autouse=True)
def seed():
    torch.manual_seed(0)


@pytest.fixture
def device(request):
    """The CPU and any CUDA device; with `--pretend` a pretend one, and with `--ptxsim` that."""
    yield from _opened(request)


@pytest.fixture
def accelerator(request):
    """Any CUDA or MPS device or, with `--pretend`, a pretend one of each."""
    yield from _opened(request)


@pytest.fixture
def device_log(request):
    """What happens on a pretend CUDA device."""
    if not request.config.option.pretend:
        pytest.skip("runs with --pretend")
    with importlib.import_module(PRETEND).pretend(tf32=True) as log:
        yield log


def _opened(request):
    if request.param == "ptxsim":
        request.getfixturevalue("simulator")
        yield torch.device("cpu")
        return
    pretend = request.config.option.pretend
    with importlib.import_module(PRETEND).pretend(request.param) if pretend else nullcontext():
        yield torch.device(request.param)


def pytest_addoption(parser):
    parser.addoption("--pretend", action="store_true", help="test on pretend CUDA and MPS devices")
    parser.addoption("--ptxsim", action="store_true", help="simulate a GPU for every device test")


def pytest_configure(config):
    if config.option.pretend and not HAS_GPU:
        importlib.import_module(PRETEND)


def pytest_generate_tests(metafunc):
    pretend, real = metafunc.config.option.pretend, [GPU] * HAS_GPU
    gpu = [GPU] if metafunc.config.option.ptxsim else real
    devices = {
        "device": ["cuda"] if pretend else ["cpu", *gpu],
        "accelerator": ["cuda", "mps"] if pretend else real + ["mps"] * torch.mps.is_available(),
    }
    for name in devices.keys() & metafunc.fixturenames:
        metafunc.parametrize(name, devices[name], indirect=True)


def pytest_collection_modifyitems(config, items):
    if config.option.pretend:
        wanted = {"device", "accelerator", "device_log"}
        items[:] = [item for item in items if wanted & set(item.fixturenames)]
        for item in items:
            if HAS_GPU:
                item.add_marker(pytest.mark.skip(reason="the real GPU has run these"))
            elif marker := item.get_closest_marker("real_device"):
                item.add_marker(pytest.mark.skip(reason=marker.args[0]))


@pytest.fixture
def simulator():
    """Sends CPU tensors through the compiled GPU kernels, and gives the simulator's settings."""
    if reason := switch.obstacle():
        pytest.skip(reason)
    with switch.simulated() as found:
        yield found


@pytest.fixture(params=[GPU])
def gpu(request):
    """The device that reaches the GPU kernels: a real one, or else the CPU under the simulator."""
    yield from _opened(request)


@pytest.fixture(params=["cpu", GPU])
def backend(request):
    """The device that reaches each set of kernels. The simulator is slow: keep inputs small."""
    yield from _opened(request)


@pytest.fixture(scope="session")
def data():
    """The folder of public data sets; tests that use it skip where it is absent."""
    folder = Path(os.environ.get("SOFTDTW_DATA", Path(__file__).parents[2] / "shared" / "data"))
    if not folder.is_dir():
        pytest.skip("set SOFTDTW_DATA to the folder of public data sets")
    return folder
