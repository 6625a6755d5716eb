"""The `nn` losses over soft-DTW."""

import math
import pickle

import numpy as np
import pytest
import torch
from torch.testing import assert_close

import softdtw
from benchmarks.defaults import best_forecast, classes, roughness
from softdtw.nn import DILATELoss, GromovDTWLoss, SinkhornLoss, SoftDTWLoss
from tests.support import reference
from tests.test_functional import value_and_gradients

LOSSES = [SoftDTWLoss, DILATELoss, GromovDTWLoss, SinkhornLoss]
every_loss = pytest.mark.parametrize("make", LOSSES)


@every_loss
def test_inputs_without_a_batch_and_a_time_axis_are_refused_with_the_fixes(make):
    pandas = pytest.importorskip("pandas")
    for given in torch.zeros(4, 9), np.zeros((4, 9)), pandas.DataFrame(np.zeros((4, 9))):
        with pytest.raises(ValueError, match=r"\[\.\.\., None\].*\[None\]"):
            make()(torch.zeros(4, 9, 1), given)
    for given in torch.zeros(36), [0.0] * 36, pandas.Series(np.zeros(36)):
        with pytest.raises(ValueError, match=r"flattened.*reshape\(batch, time, 1\)"):
            make()(given, given)
    with pytest.raises(ValueError, match="swapaxes"):
        make()(torch.zeros(5, 1, 128), torch.ones(5, 1, 128))


@pytest.mark.parametrize(
    ("options", "divergence", "penalty"),
    [
        ({}, True, 0.3),
        ({"gamma": 2.0}, True, 6.0),
        ({"warp_penalty": 0}, True, 0),
        ({"steps": softdtw.Steps((0, 1, 1))}, True, 0.0),
        ({"divergence": True}, True, 0.0),
        ({"divergence": False}, False, 0.0),
        ({"subsequence": "prefix"}, False, 0.0),
    ],
    ids=str,
)
def test_the_loss_that_is_chosen_is_the_one_shown(options, divergence, penalty):
    x, y = torch.randn(2, 3, 9, 2)
    given = {"gamma": 0.1, **options, "warp_penalty": penalty}
    given.pop("divergence", None)
    function = softdtw.soft_dtw_divergence if divergence else softdtw.soft_dtw
    loss = SoftDTWLoss(**options)
    assert_close(loss(x, y), function(x, y, **given).mean())
    assert f"divergence={divergence}," in repr(loss) and f"warp_penalty={penalty}," in repr(loss)
    assert_close(
        SinkhornLoss(**options)(x, y), softdtw.sinkhorn_divergence(x, y, function, **given)
    )


def test_a_cost_function_asks_for_the_choice_of_loss():
    def cross_entropy(logits, labels):
        return torch.nn.functional.softplus(logits * (1 - 2 * labels.mT))

    for make in SoftDTWLoss, SinkhornLoss:
        with pytest.raises(ValueError, match="divergence=False"):
            make(cost=cross_entropy)
    labels = (torch.arange(20.0) % 2).view(1, 20, 1)
    assert SoftDTWLoss(divergence=False, cost=cross_entropy)(40 * labels - 20, labels).abs() < 1e-3


@pytest.mark.parametrize("name", ["CBF", "ECG200", "GunPoint"])
def test_the_best_forecast_of_a_class_is_no_rougher_than_its_members(data, name):
    members = classes(data / "ucr", name)[0][:12]
    assert roughness(best_forecast(members, SoftDTWLoss())) < 1.2 * roughness(members)


@every_loss
@pytest.mark.parametrize("scale", [1e-3, 1e3])
def test_a_target_of_any_size_is_fitted_without_running_away(make, scale):
    time = torch.linspace(0, 6, 16)[:, None] + torch.arange(2.0)[:, None, None]
    target = scale * torch.cat([time.sin(), time.cos()], -1)
    prediction = (target + 0.4 * scale * torch.randn_like(target)).requires_grad_()
    optimizer, loss = torch.optim.Adam([prediction], 0.03 * scale, eps=1e-20), make()
    error = softdtw.gromov_dtw if make is GromovDTWLoss else softdtw.dtw
    before = error(prediction, target).sum()
    for _ in range(40):
        optimizer.zero_grad()
        loss(prediction, target).backward()
        optimizer.step()
    assert error(prediction, target).sum() < 0.3 * before and prediction.abs().max() < 3 * scale


@every_loss
def test_a_mask_drops_steps_from_both_series(device, make):
    x, y = torch.randn(2, 4, 9, 2, dtype=torch.float64, device=device)
    mask = torch.rand(4, 9) < 0.7
    mask[0], mask[2], mask[3, -1] = True, False, False
    gaps = y.masked_fill(~mask[..., None].to(device), math.nan)

    def dropped(x):
        return make()(*([each[k][mask[k]] for k in (0, 1, 3)] for each in (x, y)))

    expected = value_and_gradients(dropped, x)
    for given in mask.to(device), mask.float()[..., None], mask.numpy():
        assert_close(value_and_gradients(lambda x: make()(x, gaps, mask=given), x), expected)  # noqa: B023
    value, gradient = value_and_gradients(lambda x: make()(x, gaps, mask=mask & False), x)
    assert value == 0 and not gradient.any()


def test_a_mask_goes_with_lengths_and_with_missing_values_in_an_array():
    x, y = torch.randn(2, 2, 6, 1)
    y[0, 4:], loss = math.nan, SoftDTWLoss(reduction="none", divide_by_length=True)
    expected = loss([x[0, :4], x[1, :5]], [y[0, :4], y[1, :5]])
    assert_close(loss(x, y.numpy(), [6, 5], mask=~y.isnan()), expected)


@pytest.mark.parametrize(
    ("mask", "steps", "message"),
    [
        (torch.ones(2, 6), 5, "they have 6 and 5"),
        (torch.ones(2, 6, 3), 6, r"mask.all\(-1\)"),
        (torch.full((2, 6), 0.5), 6, "no weights"),
    ],
)
def test_bad_masks_are_named(mask, steps, message):
    with pytest.raises(ValueError, match=message):
        SoftDTWLoss()(torch.zeros(2, 6, 3), torch.zeros(2, steps, 3), mask=mask)


def test_tensor_options_move_with_the_module(accelerator):
    loss = SoftDTWLoss(torch.tensor(0.5), band=torch.tensor([1, 2]))
    x, y = torch.randn(2, 2, 6, 1)
    expected = loss(x, y)
    loss = pickle.loads(pickle.dumps(loss)).to(accelerator)
    assert loss.gamma.device.type == loss.band.device.type == accelerator.type
    assert_close(loss(x.to(accelerator), y.to(accelerator)).cpu(), expected)


def test_dilate_does_not_depend_on_the_units_and_has_a_divergence(device):
    x, y = torch.randn(2, 4, 12, 2, device=device)
    assert_close(DILATELoss()(1e-3 * x + 0.01, 1e-3 * y + 0.01), DILATELoss()(x, y))
    assert DILATELoss()(1e-3 * y, 1e-3 * y) < DILATELoss()(1e-2 * y, 1e-3 * y)
    assert DILATELoss(divergence=True)(x, x) == 0 < DILATELoss(divergence=True)(x, y)
    assert DILATELoss()(x, torch.zeros_like(y)).isfinite()


def test_the_gromov_loss_divided_by_length_does_not_grow_with_it():
    def loss(steps):
        time = torch.linspace(0, 1, steps)[None, :, None]
        circle = torch.cat([(6 * time).sin(), (6 * time).cos()], -1)
        return GromovDTWLoss(0, divide_by_length=True)(time, circle)

    assert 0.7 < loss(20) / loss(80) < 1.4


def test_reductions_and_division_by_length(device):
    x, y = torch.randn(3, 8, 2, device=device), torch.randn(3, 6, 2, device=device)
    lengths = torch.tensor([8, 2, 4], device=device)
    each = softdtw.soft_dtw_divergence(x, y, x_lengths=lengths, gamma=0.1, warp_penalty=0.3)
    assert_close(SoftDTWLoss()(x, y, lengths), each.mean())
    assert_close(SoftDTWLoss(reduction="sum")(x, y, lengths), each.sum())
    per_step = SoftDTWLoss(reduction="none", divide_by_length=True)(x, y, lengths)
    assert_close(per_step, each / torch.tensor([7, 4, 5], device=device))
    assert_close(SoftDTWLoss(0.5, False)(x, y), softdtw.soft_dtw(x, y, gamma=0.5).mean())


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"reduction": "max"}, "got 'max'"),
        ({"cost": "l2"}, "got 'l2'"),
        ({"steps": "p1"}, "got 'p1'"),
        ({"divergence": True, "subsequence": True}, "divergence=False"),
    ],
)
def test_bad_options_are_named_at_construction(options, message):
    with pytest.raises(ValueError, match=message):
        SoftDTWLoss(**options)


@pytest.mark.parametrize(
    "make", [*LOSSES, lambda gamma: softdtw.nn.PatternEmbedding(2, 3, gamma=gamma)]
)
@pytest.mark.parametrize("gamma", [-1, math.nan, torch.tensor(-1.0), "1"], ids=str)
def test_a_bad_gamma_is_refused_at_construction(make, gamma):
    with pytest.raises((ValueError, TypeError), match="gamma must"):
        make(gamma=gamma)


def test_options_can_be_annealed_and_trained():
    x, y = torch.randn(2, 2, 6, 1)
    loss = SoftDTWLoss()
    for gamma in 0.5, torch.tensor(0.4), 0.3:
        loss.gamma = gamma
        assert_close(loss(x, y), SoftDTWLoss(float(gamma))(x, y))
        assert not loss.state_dict()
    loss = SoftDTWLoss(torch.nn.Parameter(torch.tensor(1.0)))
    loss(x, y).backward()
    assert [each.grad != 0 for each in loss.parameters()] == [True]


def test_a_model_learns_a_shape_whose_timing_varies(device):
    time = torch.linspace(-1, 1, 40, device=device)
    targets = 3 * torch.exp(
        -((time - torch.linspace(-0.5, 0.5, 8, device=device)[:, None]) ** 2) / 0.01
    )
    prediction = (0.1 * torch.exp(-(time**2)))[None, :, None].requires_grad_()
    optimizer, loss = torch.optim.Adam([prediction], 0.05), SoftDTWLoss(divergence=True)
    for _ in range(150):
        optimizer.zero_grad()
        loss(prediction, targets[..., None]).backward()
        optimizer.step()
    assert targets.mean(0).max() < 0.6 < 2.7 < prediction.max() < 3.3


def test_dilate_follows_its_definition_on_a_ragged_batch(device):
    def alone(x, y):
        table = reference.cost_table(x, y)
        shape = reference.enumerated(table, 0.5)
        (alignment,) = torch.autograd.grad(shape, table, create_graph=True)
        i, j = (torch.arange(n, dtype=torch.float64) / n for n in table.shape)
        return 0.3 * shape + 0.7 * (alignment * (i[:, None] - j) ** 2).sum()

    x, y = torch.randn(2, 2, 4, 3, dtype=torch.float64)
    expected = value_and_gradients(
        lambda a, b: (alone(a[0], b[0]) + alone(a[1, :2], b[1, :3])) / 2, x, y
    )
    found = value_and_gradients(
        DILATELoss(0.3, 0.5), x.to(device), y.to(device), x_lengths=[4, 2], y_lengths=[4, 3]
    )
    assert_close(found, expected, check_device=False)
