import csv
import io
import json
import re

import pytest
import torch

from tests.support.brief_runs import brief_run, check_learns_and_resumes, needs_lightning
from tests.support.small_search import small_search as small_search

pytestmark = needs_lightning
FEW = "--model.patterns_per_class=6"


def predict(capsys, *args):
    from experiments.patterns.predict import main

    capsys.readouterr()
    main([*map(str, args)])
    return [*csv.DictReader(io.StringIO(capsys.readouterr().out))]


@pytest.mark.usefixtures("small_search")
def test_config_learns_and_resumes(tmp_path):
    run = check_learns_and_resumes("patterns", tmp_path, 16, FEW)
    assert run.results["test_accuracy"] > 0.7  # chance is a third
    pages = re.findall(rb"/Type /Page\b", (run.folder / "explanations.pdf").read_bytes())
    assert len(pages) == 3  # 90 test series


def test_machine_runs_need_both_sensors_and_log(tmp_path, monkeypatch):
    from experiments.patterns import data, generated

    monkeypatch.setattr(data, "machine_runs", lambda count: generated.machine_runs(32))
    run = brief_run("patterns-events", tmp_path, 15, FEW, "--data.resolution=128")
    assert run.results["test_accuracy"] > 0.7  # chance is a quarter, with either alone too
    named = [
        why.events[0][1] == generated.FAULTS[why.label][0]
        for why in run.model.explanations
        if why.events
    ]
    assert sum(named) > 0.7 * 32


def write_split(path, labels, count=12):
    """Ragged noise with a spike up for the first label and down for the second; their places."""
    rows, places = [], torch.randint(4, 26, (count,)).tolist()
    for k, place in enumerate(places):
        series = 0.1 * torch.randn(40)
        series[place : place + 3] += 3 - 6 * (k % 2)
        series[40 - k % 5 :] = torch.nan
        label = [labels[k % 2]] if labels else []
        rows.append("\t".join([*label, *(f"{each:.3f}" for each in series.tolist())]))
    path.write_text("\n".join(rows).replace("nan", "NaN"))
    return places


@pytest.mark.usefixtures("small_search")
def test_a_saved_run_labels_a_new_file_without_its_training_data(tmp_path, capsys):
    labels = ["$\\notmath$", "b$_$"]  # each would be an error as mathtext
    own = [tmp_path / "Own_TRAIN.tsv", tmp_path / "Own_TEST.tsv"]
    for path in own:
        write_split(path, labels)
    run = brief_run("patterns", tmp_path, 10, FEW, f"--data.path={tmp_path}")
    for path in own:
        path.unlink()

    places = write_split(tmp_path / "new.tsv", None)
    rows = predict(capsys, run.folder, tmp_path / "new.tsv", "--picture", tmp_path / "why.pdf")
    assert [row["class"] for row in rows] == labels * 6 and (tmp_path / "why.pdf").exists()
    for row, place in zip(rows, places, strict=True):
        start, stop = map(int, row["stretches"].split()[0].split(":"))
        assert start < place + 3 and place < stop
    with pytest.raises(SystemExit, match=r"error: .*missing\.tsv"):
        predict(capsys, run.folder, tmp_path / "missing.tsv")


def write_runs(path, columns):
    """Runs in a long table, whose log says whether they ended in "alarm" or "done"."""
    table, log = [",".join(["id", *columns])], ["series,step,event"]
    for k in range(8):
        ending = ["alarm", "done"][k % 2]
        for _ in range(12):
            cells = {
                "class": ending,
                "a": f"{torch.randn(()):.2f}",
                "b": f"{100 + torch.randn(()):.2f}",
            }
            table.append(",".join([f"run{k}", *map(cells.get, columns)]))
        log.append(f"run{k},{k + 1.5},{ending}")
    path.write_text("\n".join(table))
    path.with_suffix(".events.csv").write_text("\n".join(log))


@pytest.mark.usefixtures("small_search")
def test_logs_beside_the_files_are_read_and_named(tmp_path, capsys):
    for part in ("TRAIN", "TEST"):
        write_runs(tmp_path / f"Own_{part}.csv", ["class", "a", "b"])
    reading = "--data.reading=" + json.dumps({"label": "class", "id": "id"})
    run = brief_run("patterns", tmp_path, 10, FEW, f"--data.path={tmp_path}", reading)

    new, log = tmp_path / "new.csv", tmp_path / "new.events.csv"
    write_runs(new, ["b", "a"])
    rows = predict(capsys, run.folder, new)
    assert [row["class"] for row in rows] == ["alarm", "done"] * 4
    assert (rows[1]["series"], rows[1]["events"]) == ("run1", "done at 2.5")
    for text, message in (
        ("series,step,event\nrun9,1,done", "row 2: no series is 'run9'"),
        ("series,step,event\nrun1,noon,done", "row 2: expected a series, a number"),
        ("run1,1,done", "must begin with the header"),
    ):
        log.write_text(text)
        with pytest.raises(SystemExit, match=message):
            predict(capsys, run.folder, new)
    log.unlink()
    with pytest.raises(SystemExit, match="trained with events"):
        predict(capsys, run.folder, new)


def test_reordered_columns_are_put_back(tmp_path):
    from experiments.patterns.reading import read_split

    write_runs(tmp_path / "new.csv", ["b", "a"])
    split = read_split(tmp_path / "new.csv", {}, ["a", "b"])
    assert split.features == ["a", "b"] and split.recordings[0].values[:, 1].min() > 90


def test_the_set_and_its_label_files_can_be_named(tmp_path):
    from experiments.patterns.data import LabelledSeries

    for part, count in (("train", 4), ("test", 6)):
        write_split(tmp_path / f"X_{part}.tsv", None, count)
        write_split(tmp_path / f"Other_{part}.tsv", ["1", "2"])
        (tmp_path / f"y_{part}.txt").write_text("up\ndown\n" * (count // 2))
    data = LabelledSeries(str(tmp_path), reading={"name": "X", "labels": tmp_path / "y_train.txt"})
    assert data.test.labels == ["up", "down"] * 3 and len(data.train.recordings[0].values) == 40


def test_bad_folders_are_named(tmp_path):
    from experiments.patterns.data import LabelledSeries

    with pytest.raises(ValueError, match="NAME_TRAIN"):
        LabelledSeries(str(tmp_path))
    write_split(tmp_path / "Own_TRAIN.tsv", ["1", "2"])
    write_split(tmp_path / "Own_TEST.tsv", ["1", "3"])
    with pytest.raises(ValueError, match="test class '3' has no training series"):
        LabelledSeries(str(tmp_path))
    write_split(tmp_path / "Own_TRAIN.tsv", ["1", "1"])
    with pytest.raises(ValueError, match="at least two classes"):
        LabelledSeries(str(tmp_path))
