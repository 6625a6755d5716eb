import math
from functools import partial

import pytest
import torch

from softdtw import frame_wasserstein, gromov_dtw


def pixels(height, width):
    return torch.cartesian_prod(torch.arange(height), torch.arange(width)).double()


def exact(first, second, shape):
    import ot

    cost = torch.cdist(pixels(*shape), pixels(*shape)).square()
    return ot.emd2(first / first.sum(), second / second.sum(), cost).sqrt()


def filmed(positions, size):
    return (-(pixels(size, size) - positions[:, None]).square().sum(-1) / 3).exp()


@pytest.mark.parametrize(("shape", "error"), [((4, 7), 1e-9), ((16, 12), 0.3)])
def test_equals_exact_transport_or_is_within_a_third_of_a_pixel(shape, error):
    x, y = (torch.rand(*batch, math.prod(shape)).double() ** 8 for batch in ((2, 2), (3,)))
    expected = torch.stack([exact(a, b, shape) for a in x.flatten(0, 1) for b in y])
    found = frame_wasserstein(x, y, shape)
    torch.testing.assert_close(found, expected.view(2, 2, 3), rtol=0, atol=error)


def test_a_video_matches_the_path_that_it_shows(device):
    angle = torch.linspace(0, 7, 14).double()
    path = 9.5 + (0.7 * angle * torch.stack([angle.cos(), angle.sin()])).T
    video = filmed(path, 20).to(device)
    torch.testing.assert_close(
        frame_wasserstein(video, video).cpu(), torch.cdist(path, path), rtol=0, atol=0.35
    )
    padded = torch.cat([video, video[:3] * math.nan])
    value = partial(gromov_dtw, padded, distance=(frame_wasserstein, "euclidean"), x_lengths=14)
    assert value(path.to(device)) < 0.01 * value(path.flip(0).to(device))


@pytest.mark.parametrize("size", [4, 10])
def test_gradient(size):
    x, y = (0.1 + torch.rand(count, size * size).double() for count in (3, 2))
    check = partial(torch.autograd.gradcheck, fast_mode=True, eps=1e-7)
    assert check(frame_wasserstein, (x.requires_grad_(), y.requires_grad_()))
    assert check(lambda x: frame_wasserstein(x, x), x)


def test_black_nan_and_missing_frames():
    video = torch.rand(3, 16)
    video[0], video[1, 5] = 0, math.nan
    found = frame_wasserstein(video, torch.ones(1, 16))[:, 0]
    assert found[0] == 0 and found[1].isnan() and found[2] > 0
    assert frame_wasserstein(torch.empty(0, 3, 16), video).shape == (0, 3, 3)


@pytest.mark.parametrize(
    ("x", "message"),
    [
        (torch.rand(5, 32, 32), "flatten"),
        (-torch.ones(2, 16), "at least 0"),
        (torch.rand(2, 9), "9 pixels"),
    ],
)
def test_bad_frames_are_named(x, message):
    with pytest.raises(ValueError, match=message):
        frame_wasserstein(x, torch.rand(2, 16))
