import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn.utils.rnn import pack_sequence, pad_sequence

import softdtw
from benchmarks.defaults import classes, roughness
from softdtw.averaging import members
from softdtw.averaging.lbfgs import LBFGS
from softdtw.core import chunks


def bumps(lengths, features=1, device="cpu"):
    """Noisy copies of one bump, each at a place of its own."""
    times = [torch.linspace(0, 1, n, dtype=torch.float64)[:, None] for n in lengths]
    shapes = [(-80 * (t - 0.35 - 0.3 * torch.rand(())) ** 2).exp() for t in times]
    return [(3 * each + 0.1 * torch.randn(len(each), features)).to(device) for each in shapes]


def gradient_norm(loss, center):
    center = center.clone().requires_grad_()
    return torch.autograd.grad(loss(center), center)[0].norm()


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"divergence": False},
        {"gamma": 0.1, "band": 3, "warp_penalty": 0.2},
        {"band": softdtw.Itakura(2.0)},
        {"gamma": 0},
        {"gamma": 0, "band": 2, "warp_penalty": 0.3},
        {"cost": "cosine", "gamma": 0.1},
        {"cost": lambda x, y: torch.cdist(x, y) ** 3},
        {"steps": "symmetric2"},
    ],
    ids=range(9),
)
def test_the_weighted_loss_is_flat_at_the_barycenter(device, options):
    series, weights = bumps([12, 15, 9, 15], 2, device), torch.tensor([1.0, 2.0, 3.0, 0.5])
    options = {"gamma": 1.0, "divergence": True, **options}
    center = softdtw.barycenter(series, weights=weights, length=11, tol=1e-9, **options)
    metric = softdtw.soft_dtw_divergence if options.pop("divergence") else softdtw.soft_dtw

    def loss(z):
        return (metric(z, series, **options) * weights.to(device)).sum()

    assert (center.shape, center.dtype, center.device.type) == ((11, 2), torch.float64, device.type)
    assert gradient_norm(loss, center) < 2e-3 * gradient_norm(loss, series[0][:11])


def test_a_pass_of_dba_averages_the_matched_steps():
    series, start = bumps([7, 10, 8], 2), torch.randn(6, 2, dtype=torch.float64)
    plans = [
        w * softdtw.alignment(start, y, gamma=0) for w, y in zip([1, 2, 4], series, strict=True)
    ]
    totals = sum(plan @ y for plan, y in zip(plans, series, strict=True))
    found = softdtw.barycenter(series, 0, weights=[1, 2, 4], init=start, max_iter=1)
    torch.testing.assert_close(found, totals / sum(plan.sum(1, keepdim=True) for plan in plans))


@given(
    st.lists(st.integers(1, 12), min_size=1, max_size=4),
    st.sampled_from([0, 0.01, 1]),
    st.sampled_from(["sqeuclidean", "l1", "euclidean"]),
    st.sampled_from([0, 0.5]),
    st.integers(1, 6),
)
def test_more_passes_never_raise_the_loss(lengths, gamma, cost, penalty, passes):
    series, options = bumps(lengths), {"gamma": gamma, "cost": cost, "warp_penalty": penalty}
    start, later = (softdtw.barycenter(series, max_iter=n, **options) for n in (0, passes))
    before, after = (softdtw.soft_dtw(z, series, **options).sum() for z in (start, later))
    assert after <= before + 1e-9


@pytest.mark.parametrize("gamma", [None, 0, 1])
def test_the_average_of_copies_is_that_series(gamma):
    (x,) = bumps([20])
    torch.testing.assert_close(softdtw.barycenter([x, x, x], gamma, gamma == 1), x)
    torch.testing.assert_close(
        softdtw.barycenter([x, 1e6 * x[:5]], gamma, gamma == 1, weights=[3, 0]), x
    )
    assert softdtw.barycenter(torch.ones(3, 5), gamma).tolist() == [[1.0]] * 5


@pytest.mark.parametrize("gamma", [0, 0.1])
def test_series_whose_mean_is_flat_keep_their_shape(gamma):
    wave = torch.linspace(0, 8 * torch.pi, 80).sin()
    assert softdtw.barycenter([wave, -wave], gamma).std() > 0.5


@pytest.mark.parametrize("gamma", [0, 1])
def test_every_form_of_a_ragged_set_gives_one_result(gamma, monkeypatch):
    series = bumps([98, 100, 99])
    expected = softdtw.barycenter(series, gamma)
    assert expected.shape == (99, 1)
    padded = pad_sequence(series, batch_first=True, padding_value=torch.nan)
    found = [
        softdtw.barycenter(padded[..., 0].numpy(), gamma, lengths=[98, 100, 99]),
        softdtw.barycenter(pack_sequence(series, enforce_sorted=False), gamma),
    ]
    monkeypatch.setitem(chunks.BYTES, "cpu", 1)
    for each in (*found, softdtw.barycenter(series, gamma)):
        torch.testing.assert_close(each, expected)


@pytest.mark.parametrize("gamma", [0, 1])
def test_grouping_very_uneven_lengths_changes_nothing(gamma, monkeypatch):
    series, options = bumps([5, 60, 6, 20, 4]), {"weights": [1, 2, 3, 4, 5], "band": 3}
    expected = softdtw.barycenter(series, gamma, **options)
    monkeypatch.setitem(members._STEPS_WORTH_TRIMMING, "cpu", 0)
    torch.testing.assert_close(softdtw.barycenter(series, gamma, **options), expected)


@pytest.mark.parametrize(("scale", "offset"), [(1e-6, 0), (1e6, 0), (1, 1e3)])
@pytest.mark.parametrize("gamma", [0, 1])
def test_float32_at_any_scale_does_as_well_as_float64(scale, offset, gamma):
    series = torch.stack(bumps([30] * 6))
    moved = softdtw.barycenter((scale * series + offset).float(), gamma * scale**2, True)
    assert moved.dtype == torch.float32
    found, expected = (
        softdtw.soft_dtw_divergence(z, series, gamma=gamma).mean()
        for z in ((moved.double() - offset) / scale, softdtw.barycenter(series, gamma, True))
    )
    assert found < 1.05 * expected


@pytest.mark.parametrize("cost", ["sqeuclidean", "l1"])
@pytest.mark.parametrize(("scale", "offset"), [(1e-4, 48.0), (1e5, 0.0)])
def test_the_default_average_does_not_depend_on_the_units(cost, scale, offset):
    series = torch.stack(bumps([30] * 6, 2))
    moved = softdtw.barycenter(scale * series + offset, cost=cost)
    expected = softdtw.barycenter(series, cost=cost)
    torch.testing.assert_close((moved - offset) / scale, expected, rtol=0, atol=1e-3)


@pytest.mark.parametrize("name", ["CBF", "ECG200", "GunPoint", "Trace"])
def test_the_default_average_is_smooth_and_near_other_members(data, name):
    members = classes(data / "ucr", name)[0]
    held_out = classes(data / "ucr", name, "TEST")[0]
    center, by_dba = softdtw.barycenter(members), softdtw.barycenter(members, gamma=0)
    assert roughness(center) < 1.2 * roughness(members)
    assert softdtw.dtw(center, held_out).mean() < 1.5 * softdtw.dtw(by_dba, held_out).mean()


def test_a_start_that_is_far_off_does_not_end_the_search_early():
    series = torch.stack(bumps([30] * 6))
    near, far = (softdtw.barycenter(series, 1, True, init=series[0] + shift) for shift in (0, 1e3))
    own = [softdtw.soft_dtw_divergence(z, series).mean() for z in (near, far)]
    assert own[1] < 1.5 * own[0]


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
@pytest.mark.parametrize("options", [{}, {"gamma": 0}, {"cost": "cosine", "band": 2}], ids=range(3))
def test_autograd_modes_change_nothing(mode, options):
    series = [each.requires_grad_() for each in bumps([8, 9], 2)]
    expected = softdtw.barycenter(series, **options)
    assert not expected.requires_grad
    with mode():
        found = softdtw.barycenter([each * 1 for each in series], **options)
    assert torch.equal(found, expected)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"series": []}, "at least one series"),
        (
            {"series": [[1.0, 2.0, 3.0], [1.0, torch.nan, 3.0]]},
            r"series\[1\] is not finite at step 1",
        ),
        ({"series": np.array([[1e200, 0], [-1e200, 0]]), "gamma": 0}, "not finite"),
        ({"series": np.array([[1e200, 0], [-1e200, 0]])}, "not finite"),
        ({"weights": [1, 2]}, "weights must have shape"),
        ({"weights": [1, -1, 1]}, "weights must be"),
        ({"weights": [0, 0, 0]}, "weights must be"),
        ({"length": 0}, "length"),
        ({"init": torch.ones(5, 2)}, "init has 2 features"),
        ({"init": torch.ones(2, 5, 1)}, "init must be one series"),
        ({"gamma": -1, "max_iter": 0}, "gamma"),
        ({"band": [1, 2, 3]}, "band must be one value"),
        ({"cost": "manhattan"}, "cost must be one of"),
        ({"max_iter": -1}, "max_iter"),
    ],
)
def test_bad_arguments_are_named(options, cause):
    with pytest.raises(ValueError, match=cause):
        softdtw.barycenter(**{"series": torch.randn(3, 5), **options})


def test_progress_is_shown_only_on_request(capsys):
    softdtw.barycenter(torch.randn(3, 5))
    assert not capsys.readouterr().err
    softdtw.barycenter(torch.randn(3, 5), progress=True)
    assert "barycenter" in capsys.readouterr().err


def test_the_descent_finds_the_bottom_of_rosenbrocks_valley():
    descent = LBFGS(np.array([-1.2, 1.0]), None, 0.1, 0, 1e-15)
    for _ in range(100):
        if not descent.done:
            x, y = descent.trial
            gradient = np.array([2 * (x - 1) - 400 * x * (y - x * x), 200 * (y - x * x)])
            descent.report((1 - x) ** 2 + 100 * (y - x * x) ** 2, gradient)
    np.testing.assert_allclose(descent.point, 1, atol=1e-6)
