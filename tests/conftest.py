import os
from pathlib import Path

import pytest
import torch
from hypothesis import HealthCheck, settings

HAS_GPU = torch.cuda.is_available()
if not HAS_GPU:
    os.environ["TRITON_INTERPRET"] = "1"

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

CUDA = pytest.param("cuda", marks=pytest.mark.gpu)


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not HAS_GPU:
        pytest.skip("needs a CUDA device")


@pytest.fixture(autouse=True)
def seed():
    torch.manual_seed(0)


@pytest.fixture(params=["cpu", CUDA] if HAS_GPU else ["cpu"])
def device(request):
    """Each real device."""
    return torch.device(request.param)


@pytest.fixture(params=["cpu"])
def backend(request, monkeypatch):
    """The device that reaches each set of kernels. The interpreter is slow: keep inputs small."""
    if request.param != "interpreter":
        return torch.device(request.param)
    pytest.importorskip("triton")
    from softdtw.core import operators
    from softdtw.kernels import cuda
    from tests.support.triton_interpreter import hasten

    hasten(monkeypatch)
    monkeypatch.setattr(operators, "sweeps_for", lambda device: cuda)
    return torch.device("cpu")


@pytest.fixture(scope="session")
def data():
    """The folder of public data sets; tests that use it skip where it is absent."""
    folder = Path(os.environ.get("SOFTDTW_DATA", Path(__file__).parents[2] / "shared" / "data"))
    if not folder.is_dir():
        pytest.skip("set SOFTDTW_DATA to the folder of public data sets")
    return folder
