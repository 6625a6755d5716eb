"""`resample`, against NumPy's interpolation."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.testing import assert_close

import softdtw


def interpolated(series, length, by):
    strides = np.linalg.norm(np.diff(series, axis=0), axis=1) if by == "arc" else 1
    places = np.r_[0, np.cumsum(np.ones(len(series) - 1) * strides)]
    wanted = np.linspace(0, places[-1], length)
    return torch.tensor(np.stack([np.interp(wanted, places, each) for each in series.T], 1))


@given(
    st.lists(st.integers(1, 9), min_size=1, max_size=3),
    st.integers(1, 12),
    st.sampled_from(["time", "arc"]),
)
def test_ragged_series_with_pauses(device, lengths, length, by):
    series = [torch.randint(2, (n, 2)).double().cumsum(0) for n in lengths]
    found = softdtw.resample([each.to(device) for each in series], length, by)
    assert_close(found.cpu(), torch.stack([interpolated(k.numpy(), length, by) for k in series]))


@pytest.mark.parametrize("by", ["time", "arc"])
def test_shapes_and_gradients(by):
    series = torch.randn(2, 3, 7, 2, dtype=torch.float64, requires_grad=True)
    assert softdtw.resample(series[0, 0, :, 0], 4, by).shape == (4,)
    assert softdtw.resample(series[0, 0], 7, by).data_ptr() != series.data_ptr()
    lengths = torch.tensor([7, 3, 5])
    assert torch.autograd.gradcheck(lambda x: softdtw.resample(x, 6, by, lengths=lengths), series)


@pytest.mark.parametrize(
    ("arguments", "message"), [((0,), "length must"), ((3, "speed"), "by must")]
)
def test_mistakes_are_named(arguments, message):
    with pytest.raises(ValueError, match=message):
        softdtw.resample(torch.zeros(5), *arguments)
