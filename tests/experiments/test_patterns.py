import re

import pytest
import torch

from tests.support.brief_runs import brief_run, check_learns_and_resumes, needs_lightning


@needs_lightning
def test_config_learns_and_resumes(tmp_path):
    run = check_learns_and_resumes("patterns", tmp_path, 30, "--model.patterns_per_class=6")
    assert run.results["test_accuracy"] > 0.7  # chance is a third
    pages = re.findall(rb"/Type /Page\b", (run.folder / "explanations.pdf").read_bytes())
    assert len(pages) == 3  # 90 test series


def write_split(path, labels, count=12):
    """Ragged noise with a spike up for the first label and down for the second; their places."""
    rows, places = [], torch.randint(4, 26, (count,)).tolist()
    for k, place in enumerate(places):
        series = 0.1 * torch.randn(40)
        series[place : place + 3] += 3 - 6 * (k % 2)
        series[40 - k % 5 :] = torch.nan
        rows.append("\t".join([labels[k % 2], *(f"{each:.3f}" for each in series.tolist())]))
    path.write_text("\n".join(rows).replace("nan", "NaN"))
    return places


@needs_lightning
def test_stretches_cover_what_decides_a_users_class(tmp_path):
    labels = ["$\\notmath$", "b$_$"]  # each would be an error as mathtext
    write_split(tmp_path / "Own_TRAIN.tsv", labels)
    places = write_split(tmp_path / "Own_TEST.tsv", labels)
    run = brief_run("patterns", tmp_path, 15, f"--data.path={tmp_path}")
    assert run.results["test_accuracy"] == 1
    _, stretches = run.model.explain(run.datamodule.test.inputs)
    for place, (start, stop) in zip(places, (each[0] for each in stretches), strict=True):
        assert start < place + 3 and place < stop and stop - start < 20


@needs_lightning
def test_discovery_picks_what_one_class_has_alone():
    from experiments.patterns.discovery import discover

    series, labels = 0.05 * torch.randn(16, 60, 1), torch.arange(16) % 2
    series[:, 5:9] -= 4  # in every class, so of no use
    for k in range(0, 16, 2):
        series[k, 25 + k : 29 + k] += 2
    first, *_ = discover([*series], labels, 2, warp_penalty=0.5)
    assert first.max() > 1.5


@needs_lightning
def test_bad_folders_are_named(tmp_path):
    from experiments.patterns.data import LabelledSeries

    with pytest.raises(ValueError, match="one NAME_TRAIN file"):
        LabelledSeries(str(tmp_path))
    write_split(tmp_path / "Own_TRAIN.tsv", ["1", "2"])
    write_split(tmp_path / "Own_TEST.tsv", ["1", "3"])
    with pytest.raises(ValueError, match="test class '3' has no training series"):
        LabelledSeries(str(tmp_path))
    write_split(tmp_path / "Own_TRAIN.tsv", ["1", "1"])
    with pytest.raises(ValueError, match="at least two classes"):
        LabelledSeries(str(tmp_path))


@needs_lightning
def test_the_baseline_has_the_published_accuracy(data):
    from experiments.patterns.table import nearest_neighbor_accuracy

    assert nearest_neighbor_accuracy(data / "ucr/ECG200") == pytest.approx(0.77)
