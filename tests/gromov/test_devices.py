import math

import pytest
import torch
from torch.testing import assert_close

import softdtw
from benchmarks.gromov_reference import walks
from softdtw import gromov_alignment, gromov_dtw
from softdtw.gromov import iteration


def results(x, y, *arguments, **options):
    x = x.clone().requires_grad_()
    value, alignment, converged, _ = gromov_alignment(x, y, *arguments, **options)
    found = value, alignment, converged, *torch.autograd.grad(value.sum(), x)
    return [each.detach().cpu() for each in found]


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("series", [torch.randn, walks])
def test_the_loss_takes_few_device_operations_and_waits(device_log, series, seed):
    torch.manual_seed(seed)
    x, y = series(2, 32, 64, 3)
    on_device = x.cuda().requires_grad_(), y.cuda()
    device_log.clear()
    loss = softdtw.nn.GromovDTWLoss()(*on_device)
    loss.backward()
    assert device_log.count("launch") + device_log.count("upload") <= 800
    assert device_log.count("sync") <= 4
    assert_close(loss.cpu(), softdtw.nn.GromovDTWLoss()(x, y))


@pytest.mark.parametrize(
    ("distance", "features"), [("euclidean", 2), ("sqeuclidean", 32), ("sqeuclidean", 2)]
)
def test_no_product_can_be_rounded_to_tf32(device_log, distance, features):
    x, y = walks(2, 3, 16, features)
    found = results(x.cuda(), y.cuda(), 0.1, distance=distance)
    assert not device_log.places("tf32")
    assert_close(found, results(x, y, 0.1, distance=distance), rtol=1e-3, atol=1e-3)


def test_the_cpus_products_do_not_follow_the_setting_either():
    x, y = walks(2, 3, 40, 2)
    expected, before = (
        results(x, y, 0.1, distance="euclidean"),
        torch.get_float32_matmul_precision(),
    )
    torch.set_float32_matmul_precision("medium")
    try:
        found = results(x, y, 0.1, distance="euclidean")
    finally:
        torch.set_float32_matmul_precision(before)
    assert_close(found, expected, rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize("gamma", [0.0, 0.3])
@pytest.mark.parametrize("distance", ["sqeuclidean", "euclidean"])
def test_pairs_end_alike_on_the_device_and_on_the_host(device, monkeypatch, distance, gamma):
    x, y = walks(2, 6, 12, 2).double()
    options = {"distance": distance, "x_lengths": [12, 5, 9, 12, 7, 11], "band": [4] * 6}
    expected = results(x, y, gamma, **options)
    for work in 0, math.inf:
        monkeypatch.setattr(iteration, "_WORK_FOR_THE_HOST", work)
        assert_close(results(x.to(device), y.to(device), gamma, **options), expected)


@pytest.mark.parametrize("gamma", [0.0, 0.3])
def test_deterministic_algorithms_are_enough(device, gamma):
    x, y = walks(2, 2, 9, 2).to(device)
    expected = results(x, y, gamma, distance="euclidean")
    torch.use_deterministic_algorithms(True)
    try:
        found = results(x, y, gamma, distance="euclidean")
    finally:
        torch.use_deterministic_algorithms(False)
    assert_close(found, expected)


def test_functions_and_matrices_stay_on_the_callers_device(accelerator):
    xs = [walks(n, n - 3).to(accelerator) for n in (5, 6)]
    matrices = [torch.cdist(each, each) for each in xs]
    found = softdtw.pairwise(xs, matrices, gromov_dtw, distance=(torch.cdist, "precomputed"))
    assert found.device.type == accelerator.type
    assert found.diagonal().max() < 1e-6 < found[0, 1]
