"""The `nn` losses over soft-DTW."""

import pytest
import torch
from torch.testing import assert_close

import softdtw
from softdtw.nn import DILATELoss, SoftDTWLoss
from tests.support import reference
from tests.test_functional import value_and_gradients


@pytest.mark.parametrize("loss", [SoftDTWLoss(), DILATELoss()])
def test_a_two_dimensional_input_is_refused_with_both_fixes(loss):
    with pytest.raises(ValueError, match=r"y\[\.\.\., None\].*y\[None\]"):
        loss(torch.zeros(4, 9, 1), torch.zeros(4, 9))


def test_reductions_and_division_by_length(device):
    x, y = torch.randn(3, 8, 2, device=device), torch.randn(3, 6, 2, device=device)
    lengths = torch.tensor([8, 2, 4], device=device)
    each = softdtw.soft_dtw_divergence(x, y, x_lengths=lengths)
    assert_close(SoftDTWLoss()(x, y, lengths), each.mean())
    assert_close(SoftDTWLoss(reduction="sum")(x, y, lengths), each.sum())
    per_step = SoftDTWLoss(reduction="none", divide_by_length=True)(x, y, lengths)
    assert_close(per_step, each / torch.tensor([7, 4, 5], device=device))
    assert_close(SoftDTWLoss(0.5, False)(x, y), softdtw.soft_dtw(x, y, gamma=0.5).mean())


@pytest.mark.parametrize(
    ("options", "message"),
    [({"reduction": "max"}, "got 'max'"), ({"gamma": -1}, "got -1"), ({"cost": "l2"}, "got 'l2'")],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        SoftDTWLoss(**options)(torch.zeros(3), torch.zeros(3))


def test_options_can_be_annealed_and_trained():
    x, y = torch.randn(2, 2, 6, 1)
    loss = SoftDTWLoss()
    loss.gamma = 0.1
    assert_close(loss(x, y), SoftDTWLoss(0.1)(x, y))
    loss = SoftDTWLoss(torch.nn.Parameter(torch.tensor(1.0)))
    loss(x, y).backward()
    assert [each.grad != 0 for each in loss.parameters()] == [True]


def test_a_model_learns_a_shape_whose_timing_varies(device):
    time = torch.linspace(-1, 1, 40, device=device)
    targets = torch.exp(
        -((time - torch.linspace(-0.5, 0.5, 8, device=device)[:, None]) ** 2) / 0.01
    )
    prediction = (0.1 * torch.exp(-(time**2)))[None, :, None].requires_grad_()
    optimizer, loss = torch.optim.Adam([prediction], 0.03), SoftDTWLoss(0.1)
    for _ in range(150):
        optimizer.zero_grad()
        loss(prediction, targets[..., None]).backward()
        optimizer.step()
    assert targets.mean(0).max() < 0.2 < 0.9 < prediction.max() < 1.1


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
