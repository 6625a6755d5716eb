import json

import numpy as np
import pytest
import torch

pytest.importorskip("lightning")
pytest.importorskip("jsonargparse")

import softdtw
from experiments.barycenter import compare
from experiments.barycenter.data import Members, fishes
from experiments.curves import rotate_randomly
from tests.support.brief_runs import brief_run, check_learns_and_resumes


def write_drawings(path, records):
    path.write_text("\n".join(json.dumps({"word": "fish", **each}) for each in records))
    return str(path)


@pytest.mark.parametrize("config", ["barycenter", "barycenter-gromov"])
def test_config_learns_and_resumes(config, tmp_path):
    run = check_learns_and_resumes(config, tmp_path, 12, "--data.count=6")
    assert run.results["loss"] < run.results["start_loss"]
    assert np.load(run.folder / "barycenter.npy").shape == (64, 2)


def test_a_ragged_class_is_averaged_in_its_own_units(tmp_path):
    """Bumps of height 200 to 400 on a level of 5,000, at different times."""
    series = np.full((6, 40), np.nan)
    for k, row in enumerate(series):
        row[: 30 + k] = 5000 + (200 + 50 * k) * np.exp(-((np.arange(30 + k) - 8 - 3 * k) ** 2) / 8)
    series[5] *= -1
    np.savez(tmp_path / "bumps.npz", series=series, labels=[1, 1, 1, 1, 1, 2])
    options = f"--data.path={tmp_path / 'bumps.npz'}", "--data.label=1"
    run = brief_run("barycenter", tmp_path, 100, *options)
    average = np.load(run.folder / "barycenter.npy")
    assert average.min() == pytest.approx(5000, abs=10)
    assert average.max() == pytest.approx(5300, abs=30)  # the plain mean's peak is under 5,150
    members = run.datamodule.scaled
    solved = softdtw.barycenter(
        members, 0.1, divergence=True, warp_penalty=0.3, init=run.model.start
    )
    assert run.results["loss"] < 1.02 * run.model.objective(solved, members)


def test_drawings_are_recognised_ones_with_the_fewest_strokes(tmp_path):
    across, up, dot = [[0, 9], [0, 0]], [[0, 0], [0, 9]], [[4], [4]]
    records = [
        {"drawing": [across, up]},
        {"drawing": [up], "recognized": False},
        {"drawing": [across], "recognized": True},
        {"drawing": [dot]},
    ]
    line, point = Members(write_drawings(tmp_path / "some.ndjson", records), count=2).series
    assert not line[:, 1].any() and not point.any()
    torch.testing.assert_close(line[:, 0].diff(), line[:, 0].diff().mean().expand(63))


def test_bad_options_are_named(tmp_path):
    np.savez(tmp_path / "set.npz", series=np.eye(2), labels=["a", "b"])
    with pytest.raises(ValueError, match="no series labelled c; its labels are a, b"):
        Members(str(tmp_path / "set.npz"), label="c")
    with pytest.raises(ValueError, match="rotate is for drawings"):
        Members(str(tmp_path / "set.npz"), rotate=True)


def test_the_score_ignores_pose_and_order_but_not_shape():
    fish = fishes(1)
    moved = 3 * rotate_randomly(fish)[0].flip(0, 1) + 5
    assert compare.unlikeness(moved, fish) < 0.05
    assert compare.unlikeness(torch.tensor([[0.0, 0.0], [1.0, 0.0]]), fish) > 0.15


def test_only_the_gromov_average_survives_rotation(tmp_path, capsys):
    records = [{"drawing": [each.T.tolist()]} for each in fishes(14)]
    file = write_drawings(tmp_path / "$\\notmath$.ndjson", records)
    compare.main([file, "--seeds=1", f"--picture={tmp_path / 'averages.png'}"])
    drawn, rotated = (
        [float(cell.split()[0]) for cell in row.split("|")[2:-1]]
        for row in capsys.readouterr().out.splitlines()[-2:]
    )
    assert rotated[-1] == pytest.approx(drawn[-1], abs=0.2)
    assert 1.3 * rotated[-1] < min(rotated[:-1])
    assert (tmp_path / "averages.png").exists()
