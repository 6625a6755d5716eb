"""Every public function, loss, verb and experiment on an accelerator, real or pretend."""

import pytest
import torch
from torch.testing import assert_close
from torch.utils._pytree import tree_leaves

import softdtw
from softdtw import nn

RAGGED = {"x_lengths": [8, 5, 7], "y_lengths": torch.tensor([6, 8, 3])}
CALLS = {
    "alignment": lambda x, y: softdtw.alignment(x, y, band=3, **RAGGED),
    "alignment_from_cost": lambda x, y: softdtw.alignment_from_cost(x @ y.mT, **RAGGED),
    "alignment_rewards": lambda x, y: [
        softdtw.alignment_rewards(x, y[0].cpu(), metric, lengths=[8, 5, 7], **options)
        for metric, options in [
            (softdtw.soft_dtw, {}),
            (softdtw.soft_dtw, {"cost": lambda a, b: (a[..., :1] - b[..., :1].mT).abs()}),
            (softdtw.gromov_dtw, {}),
        ]
    ],
    "barycenter": lambda x, y: [softdtw.barycenter([x[0], y[1, :6], x[2]], g) for g in (None, 0)],
    "dtw": lambda x, y: softdtw.dtw(x, y, cost="cosine", subsequence="prefix"),
    "find": lambda x, y: softdtw.find(x[0, :3], y.flatten(0, 1), 3),
    "frame_wasserstein": lambda x, y: softdtw.frame_wasserstein(x[0, :3].abs(), y[0, :2].abs()),
    "gromov_alignment": lambda x, y: softdtw.gromov_alignment(x, y, 0.5, **RAGGED)[:2],
    "gromov_barycenter": lambda x, y: softdtw.gromov_barycenter(x, max_iter=2).distances,
    "gromov_dtw": lambda x, y: softdtw.gromov_dtw(x, y, distance="euclidean", **RAGGED),
    "gromov_dtw_divergence": lambda x, y: softdtw.gromov_dtw_divergence(x, y, band=[3, 4, 5]),
    "kmeans": lambda x, y: [
        softdtw.kmeans(torch.cat([x, y]), 2, metric, max_iter=2)[1:]
        for metric in (softdtw.dtw, softdtw.soft_dtw_divergence, softdtw.gromov_dtw)
    ],
    "nearest_neighbors": lambda x, y: softdtw.nearest_neighbors(x, y, 2, band=2, **RAGGED),
    "pairwise": lambda x, y: (
        softdtw.pairwise(x, x_lengths=[8, 5, 7]),
        softdtw.pairwise(x, y, band=[[1], [2], [3]]),
        softdtw.pairwise(x, metric=softdtw.gromov_dtw_divergence),
        softdtw.pairwise(x, metric=lambda a, b: (a - b).square().sum((1, 2))),
        softdtw.pairwise(x, cost=lambda a, b: (a[..., :1] - b[..., :1].mT).square()),
    ),
    "resample": lambda x, y: softdtw.resample(x, 5, "arc", lengths=[8, 5, 7]),
    "sinkhorn_divergence": lambda x, y: softdtw.sinkhorn_divergence(x, y, **RAGGED),
    "sinkhorn_divergence_from_cost": lambda x, y: softdtw.sinkhorn_divergence_from_cost(
        x[0, :3], x[1, :3, :3], y[1, :4]
    ),
    "soft_dtw": lambda x, y: softdtw.soft_dtw(x, y, gamma=x[:, 0, 0].exp(), warp_penalty=[0, 1, 2]),
    "soft_dtw_divergence": lambda x, y: [
        softdtw.soft_dtw_divergence(x, y[:, :7], kind, x_lengths=[8, 5, 7])
        for kind in ("soft", "sharp", "mean")
    ],
    "soft_dtw_from_cost": lambda x, y: softdtw.soft_dtw_from_cost(x, steps="monotonic"),
    "warping_path": lambda x, y: softdtw.warping_path(x, y, **RAGGED),
    "warping_path_from_cost": lambda x, y: softdtw.warping_path_from_cost(x, steps="monotonic"),
    "DILATELoss": lambda x, y: nn.DILATELoss()(x, y, **RAGGED),
    "GromovDTWLoss": lambda x, y: nn.GromovDTWLoss(divide_by_length=True)(x, y, mask=y[..., 0] < 1),
    "PatternEmbedding": lambda x, y: (
        (layer := nn.PatternEmbedding.from_patterns([y[0, :3], y[1, :2]]))(x),
        layer.matches(x),
    ),
    "SinkhornLoss": lambda x, y: nn.SinkhornLoss()(x, y),
    "SoftDTWLoss": lambda x, y: nn.SoftDTWLoss(divide_by_length=True)(x, y, mask=y[..., 0] < 1),
}


def test_no_public_name_is_left_out():
    assert {*softdtw.__all__, *nn.__all__} - CALLS.keys() == {"Itakura", "Steps", "nn"}


def results_and_gradient(call, x, y):
    x = x.clone().requires_grad_()
    found = tree_leaves(call(x, y))
    followed = [each.square().sum() for each in found if each.requires_grad]
    return found + list(torch.autograd.grad(sum(followed), x) if followed else [])


@pytest.mark.parametrize("name", CALLS)
def test_results_are_the_cpus_and_on_the_callers_device(accelerator, name):
    x, y = torch.randn(2, 3, 8, 4)
    found = results_and_gradient(CALLS[name], x.to(accelerator), y.to(accelerator))
    assert {each.device.type for each in found} == {accelerator.type}
    expected = results_and_gradient(CALLS[name], x, y)
    assert_close([each.cpu() for each in found], expected, rtol=2e-3, atol=2e-3)


@pytest.mark.parametrize(
    "name", ["alignment", "dtw", "soft_dtw", "soft_dtw_divergence", "DILATELoss", "SoftDTWLoss"]
)
def test_the_functions_of_a_pair_never_wait_for_the_device(device_log, name):
    x, y = torch.randn(2, 3, 8, 4, device="cuda")
    results_and_gradient(CALLS[name], x, y)
    assert not device_log.places("sync") and not device_log.places("tf32")
