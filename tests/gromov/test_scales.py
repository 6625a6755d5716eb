import pytest
import torch
from torch.testing import assert_close

from benchmarks.gromov_reference import disguised, loops, walks
from softdtw import gromov_dtw
from softdtw.core.inputs import Batch
from softdtw.gromov.spaces import space_of
from softdtw.nn import GromovDTWLoss
from tests.support import reference

FORMS = pytest.mark.parametrize("distance", ["sqeuclidean", "euclidean"])


def spiral(time):
    return torch.stack([time * (9 * time).cos(), time * (9 * time).sin()], -1)


def with_strays(shape, count, strays, diameters):
    """Copies in which some steps have moved by so many diameters, each in its own direction."""
    copies = shape.repeat(count, 1, 1)
    for copy in copies:
        moves = torch.nn.functional.normalize(torch.randn(strays, 2), dim=1)
        copy[torch.randperm(len(shape))[:strays]] += diameters * torch.pdist(shape).max() * moves
    return copies


def test_the_largest_distance_is_found_without_the_matrix():
    points = torch.cat([walks(20, 300, 2), loops(20, 300), torch.randn(20, 300, 2)]).double()
    expected = reference.cost_table(points, points).amax((1, 2))
    assert_close(space_of(Batch(points, None), "sqeuclidean", False).size, expected)


@FORMS
@pytest.mark.parametrize(("strays", "diameters"), [(1, 0.5), (1, 1), (1, 3), (2, 1)])
def test_a_stray_step_does_not_make_a_constant_better_than_the_true_shape(
    distance, strays, diameters
):
    shape = spiral(torch.linspace(0, 1, 60))
    targets = with_strays(shape, 12, strays, diameters)
    loss = GromovDTWLoss(reduction="none", distance=distance)
    assert (loss(shape[None], targets) < loss(0 * shape[None], targets)).all()


@FORMS
def test_warped_copies_are_at_zero_with_or_without_strays(distance):
    time = torch.linspace(0, 1, 60)
    x = torch.cat([with_strays(spiral(time), 6, 1, 1), walks(3, 60, 2), torch.randn(3, 60, 2)])
    assert GromovDTWLoss(0, distance=distance)(x, disguised(x, 3)) < 1e-6
    uneven = spiral(time)[None], spiral(time**2)[None]
    assert_close(
        GromovDTWLoss(0, distance=distance)(*uneven), gromov_dtw(*uneven, distance=distance)[0]
    )


def test_ordinary_series_keep_their_diameter():
    square = (torch.arange(64) // 8 % 2.0).view(1, 64, 1).expand(2, 64, 2).clone()
    square[1] += 0.01 * torch.randn(64, 2)
    series = torch.cat([square, loops(10, 64), torch.randn(10, 64, 2)])
    assert_close(
        space_of(Batch(series, None), "sqeuclidean", "robust").size, torch.ones(22).double()
    )


@FORMS
def test_the_robust_scale_has_an_exact_gradient_and_ignores_padding(distance):
    x = with_strays(spiral(torch.linspace(0, 1, 30)), 2, 1, 3).double()
    x[0, 7] = 0.3 * x[0, 7] + torch.tensor([1.3, 0])
    x[1, 3], lengths = torch.tensor([0, 9.0]), torch.tensor([30, 25])

    def scaled(x):
        return space_of(Batch(x, lengths), distance, "robust").with_matrix().values[:, :25, :25]

    assert (space_of(Batch(x, lengths), distance, "robust").size > 1.1).all()
    assert torch.autograd.gradcheck(scaled, [x.requires_grad_()], fast_mode=True)
    assert_close(
        scaled(x)[1], space_of(Batch(x[1, :25], None), distance, "robust").with_matrix().values
    )


def test_dividing_by_length_takes_each_pairs_own():
    x, y, lengths = walks(3, 12, 2), walks(3, 8, 3), torch.tensor([12, 4, 7])
    whole, divided = (GromovDTWLoss(reduction="none", divide_by_length=k) for k in (False, True))
    assert_close(divided(x, y, lengths), whole(x, y, lengths) / ((lengths + 8) / 2) ** 2)
