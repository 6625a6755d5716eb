import io

import numpy as np
import pytest
import torch

import softdtw
from tests.support import reference

Figure = pytest.importorskip("matplotlib.figure").Figure
ODD_NAMES = ("_a", r"$\notacommand$")


@pytest.fixture
def ax():
    return Figure(figsize=(3, 3), dpi=40).subplots()


def render(ax):
    ax.figure.savefig(io.BytesIO(), format="raw")


def test_path_joins_the_matched_steps(ax, device):
    x, y = torch.randn(9, 2, device=device, requires_grad=True), torch.randn(12, 2, device=device)
    before = y.clone()
    assert softdtw.plot.path(x, y, ax=ax, names=ODD_NAMES, feature=1, band=1) is ax
    links, cells = np.array(ax.collections[0].get_segments()), softdtw.warping_path(x, y, band=1)
    assert links[..., 0].tolist() == cells.tolist()
    assert links[:, 1, 1].tolist() == y[cells[:, 1], 1].tolist()
    assert links[:, 0, 1].min() > links[:, 1, 1].max()
    assert tuple(text.get_text() for text in ax.get_legend().get_texts()) == ODD_NAMES
    softdtw.plot.path(x, y, ax=ax, planar=True)
    assert torch.equal(y, before)
    render(ax)


def test_matches_are_coloured_and_numbered(ax, device):
    recording = torch.randn(30, 2, device=device)
    _, starts, stops = softdtw.find(recording[20:25], recording, 2)
    assert softdtw.plot.matches(recording, starts, stops, ax=ax, feature=1) is ax
    assert ax.lines[1].get_ydata().tolist() == recording[20:25, 1].tolist()
    assert [text.get_text() for text in ax.texts] == ["1", "2"]
    render(ax)


@pytest.mark.parametrize("table", ["cost", "alignment"])
def test_matrix_shows_the_table_path_band_and_series(ax, device, table):
    x, y = torch.randn(7, 1, device=device), torch.randn(10, 1, device=device)
    assert softdtw.plot.matrix(x, y, table, ax=ax, names=ODD_NAMES, band=2, gamma=0.5) is ax
    soft = softdtw.alignment(x, y, band=2, gamma=0.5)
    expected = reference.cost_table(x, y) if table == "cost" else soft
    np.testing.assert_allclose(ax.images[0].get_array(), expected.cpu(), atol=1e-5)
    start, stop, path = (line.get_xydata() for line in ax.lines)
    assert path[:, ::-1].tolist() == softdtw.warping_path(x, y, band=2).tolist()
    inside = (start[::2, :1] < np.arange(10)) & (np.arange(10) < stop[::2, :1])
    assert inside.tolist() == reference.sakoe_chiba_mask(7, 10, 2).tolist()
    left, top, _ = ax.child_axes
    assert left.lines[0].get_xdata().tolist() == x[:, 0].tolist()
    assert top.lines[0].get_ydata().tolist() == y[:, 0].tolist()
    render(ax)


def test_a_large_table_is_shrunk_and_keeps_its_ridge(ax):
    x = torch.randn(1700)
    image = softdtw.plot.matrix(x, x, "alignment", ax=ax, gamma=0).images[0].get_array()
    assert image.shape == (800, 800)
    assert (image.diagonal() == 1).all()


def test_barycenter_draws_members_without_their_padding(ax):
    series, center = torch.randn(2, 6), torch.randn(5)
    assert softdtw.plot.barycenter(center, series, lengths=[6, 3], ax=ax) is ax
    drawn = [each[:, 1].tolist() for each in ax.collections[0].get_segments()]
    assert drawn == [series[0].tolist(), series[1, :3].tolist()]
    assert ax.lines[0].get_ydata().tolist() == center.tolist()


def test_clusters_have_a_panel_each_on_one_scale(ax):
    series, centers = torch.randn(5, 6) * torch.arange(1, 6)[:, None], torch.randn(2, 4)
    assert softdtw.plot.clusters(series, torch.tensor([1, 0, 1, 1, 0]), centers, ax=ax) is ax
    first, second = ax.child_axes
    assert [each[0, 1] for each in first.collections[0].get_segments()] == series[
        [1, 4], 0
    ].tolist()
    assert second.lines[0].get_ydata().tolist() == centers[1].tolist()
    assert (second.get_title("left"), second.get_ylim()) == ("1: 3 series", first.get_ylim())
    render(softdtw.plot.clusters(series[:2], ODD_NAMES, ax=ax))


def test_without_axes_a_figure_is_made():
    from matplotlib import pyplot

    pyplot.switch_backend("agg")
    ax = softdtw.plot.path([1.0], [1.0, 1.0])
    assert ax.figure is pyplot.gcf()
    pyplot.close(ax.figure)


@pytest.mark.parametrize(
    ("name", "arguments", "options", "cause"),
    [
        ("path", (torch.ones(2, 3, 1), torch.ones(3)), {}, "x must be one series"),
        ("path", (torch.ones(3), torch.ones(3), [[0, 3]]), {}, "path must be"),
        ("path", (torch.ones(3), torch.ones(3)), {"planar": True}, "2 features"),
        ("matrix", (torch.ones(3), torch.ones(3), torch.ones(2, 3)), {}, "table must have shape"),
        ("barycenter", (torch.ones(3), torch.ones(2, 3)), {"feature": 1}, "feature must be"),
        ("clusters", (torch.ones(2, 3), [0]), {}, "labels has shape"),
        ("clusters", (torch.ones(2, 3), [0, 2], torch.ones(2, 3)), {}, "indices into"),
    ],
)
def test_bad_arguments_are_named(ax, name, arguments, options, cause):
    with pytest.raises(ValueError, match=cause):
        getattr(softdtw.plot, name)(*arguments, ax=ax, **options)
