import csv
import errno
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
import torch

import softdtw
from softdtw.cli import main, verbs
from softdtw.cli.arguments import VERBS
from softdtw.files import read

ROOT = Path(__file__).parents[2]
A, B = [[0.0, 5.0], [1.0, 4.0], [0.5, 4.5]], [[0.0, 5.0], [0.5, 5.5], [2.0, 4.0], [0.5, 3.5]]
SET = [[0.5, 1.5, 2.5], [0.0, 1.0, 1.5, 2.5], [2.5, 1.5, 0.5], [2.0, 1.5, 0.0]]
FILES = {
    "a.csv": "time,x,y\n0,0,5\n1,1,4\n2,0.5,4.5\n",
    "b.csv": "Y;X\n5;0\n5,5;0,5\n4;2\n3,5;0,5\n",
    "set.csv": "=1+1,0.5,1.5,2.5,\n=1+1,0,1,1.5,2.5\n$é^$,2.5,1.5,0.5,\n$é^$,2,1.5,0,\n",
    "new.csv": "2.5,1.25,0.25\n0.25,1.25,2.25\n",
    "gap.csv": "0.5,1.5,2.5\n0.5,,2.5\n",
}


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    for name, text in FILES.items():
        Path(name).write_text(text, "utf-8")

    def command(line, *more, status=0):
        assert main([*line.split(), *map(str, more)]) == status
        return capsys.readouterr()

    return command


def rows(text):
    return list(csv.DictReader(text.splitlines()))


def last_number(text):
    return float(text.split()[-1])


def exact(values):
    return [np.array(each) for each in values]


@pytest.mark.parametrize(
    ("flags", "metric", "options"),
    [
        ("", softdtw.dtw, {}),
        ("--band 0 --cost l1", softdtw.dtw, {"band": 0, "cost": "l1"}),
        ("--gamma 0.5", softdtw.soft_dtw_divergence, {"gamma": 0.5, "warp_penalty": 1.5}),
        ("--metric divergence --warp-penalty 0", softdtw.soft_dtw_divergence, {"gamma": 0.1}),
        ("--steps symmetric2", softdtw.dtw, {"steps": "symmetric2"}),
        ("--metric soft-dtw", softdtw.soft_dtw, {"gamma": 0.1}),
        ("--metric gromov", softdtw.gromov_dtw, {}),
    ],
)
def test_align_gives_the_librarys_value(run, device, flags, metric, options):
    out = run(f"align a.csv b.csv {flags} --device {device}").out
    assert last_number(out) == pytest.approx(metric(*exact([A, B]), **options).item())
    assert (
        "a.csv: 1 series of 3 steps and 2 features; one time step per row, time in column 1" in out
    )


def test_align_writes_the_path_and_normalises(run):
    run("align a.csv b.csv -o path.CSV")
    path = [[int(row["a"]), int(row["b"])] for row in rows(Path("path.CSV").read_text())]
    assert path == softdtw.warping_path(*exact([A, B])).tolist()
    x, y = ((each - each.mean()) / each.std() for each in exact(SET[1:3]))
    out = run("align set.csv set.csv --pick 2 3 --z-normalize").out
    assert last_number(out) == pytest.approx(softdtw.dtw(x, y).item())
    Path("flat.csv").write_text("0.1\n0.1\n0.1\n")
    out = run("align flat.csv new.csv --layout columns --pick 1 1 --z-normalize").out
    assert last_number(out) == pytest.approx(3)


def test_find_lists_and_draws_the_matches(run):
    Path("query.txt").write_text("1.5\n2.5\n3.5\n")
    Path("long.txt").write_text(
        "\n".join(map(str, [9.5, 1.5, 2.5, 3.5, 9.5, 9.5, 1.5, 2.5, 2.5, 3.5]))
    )
    for flags in "-k 2 --plot matches.png", "--threshold 1 --z-normalize":
        found = rows(run(f"find query.txt long.txt {flags}").out)
        assert [(row["start"], row["stop"]) for row in found] == [("1", "4"), ("6", "10")]
        assert float(found[0]["value"]) == 0
    none = run("find query.txt long.txt --threshold -1 --plot none.png")
    assert none.out == "start,stop,value\n" and "0 matches" in none.err


def test_the_default_average_is_the_librarys(run):
    found = rows(run("barycenter set.csv").out)
    assert [float(row["value"]) for row in found] == softdtw.barycenter(exact(SET))[:, 0].tolist()


EVERY_VERB = {
    "align": "a.csv b.csv",
    "find": "a.csv b.csv",
    "barycenter": "set.csv",
    "cluster": "set.csv -k 2",
    "classify": "set.csv new.csv",
}


@pytest.mark.parametrize("verb", VERBS)
@pytest.mark.parametrize("metric", ["dtw", "soft-dtw", "gromov"])
def test_every_verb_gives_the_cpus_result_on_a_gpu(run, accelerator, verb, metric):
    if accelerator.type != "cuda":  # the command computes in float64, which MPS lacks
        with pytest.raises(SystemExit, match="2"):
            run(f"{verb} {EVERY_VERB[verb]} --device {accelerator}")
        return
    line = f"{verb} {EVERY_VERB[verb]} --metric {'dtw' if verb == 'find' else metric} -o"
    run(line, "cpu.csv")
    run(line, "other.csv", "--device", accelerator, *["--plot", "other.png"] * (metric == "gromov"))
    expected, found = (rows(Path(name).read_text("utf-8-sig")) for name in ("cpu.csv", "other.csv"))
    for ours, theirs in zip(found, expected, strict=True):
        for name in ours.keys() - {"label", "predicted"}:
            assert float(ours[name]) == pytest.approx(float(theirs[name]), abs=1e-3)


def test_barycenter_can_be_piped_saved_and_read_back(run):
    expected = softdtw.barycenter(exact(SET[:2]), gamma=0.1, divergence=False, length=5)
    piped = run("barycenter set.csv --only =1+1 --gamma 0.1 --length 5")
    assert [float(row["value"]) for row in rows(piped.out)] == expected[:, 0].tolist()
    assert "one series per row" in piped.err
    for name in ("mean.tsv", "mean.npy"):
        run("barycenter set.csv --only =1+1 --gamma 0.1 --length 5 -o", name)
        assert read(name, single=True).series[0].tolist() == expected.tolist()


def test_cluster_lists_members_and_saves_centres(run):
    expected = softdtw.kmeans(exact(SET), 2, seed=3)
    found = rows(run("cluster set.csv -k 2 --seed 3 --centers centres.csv").out)
    assert [int(row["cluster"]) for row in found] == expected.labels.tolist()
    assert np.array_equal(read("centres.csv").series, expected.centers)


def test_classify_keeps_labels_as_text(run):
    run("classify set.csv new.csv -o found.csv")
    found = rows(Path("found.csv").read_text("utf-8-sig"))
    assert [row["predicted"] for row in found] == ["$é^$", "'=1+1"]
    assert [row["nearest"] for row in found] == ["3", "1"]


def test_labels_and_arrays_are_named_for_each_file(run):
    Path("known.txt").write_text("down\nup\n")
    Path("truth.txt").write_text("up\nup\n")
    found = rows(run("classify new.csv gap.csv --labels known.txt --interpolate").out)
    assert [row["predicted"] for row in found] == ["up", "up"]
    both = "--labels known.txt --labels truth.txt"
    assert "error 0.0000" in run(f"classify new.csv gap.csv {both} --interpolate").out
    np.savez("all.npz", x_train=[[0, 1], [5, 4]], y_train=[1, 2], x_test=[[5, 5]], y_test=[1])
    assert "error 1.0000" in run("classify all.npz all.npz --array x_train --array x_test").out


def test_every_verb_has_its_function_and_its_help(capsys):
    for name in VERBS:
        assert callable(getattr(verbs, name))
        with pytest.raises(SystemExit, match="0"):
            main([name, "--help"])
        assert "--interpolate" in capsys.readouterr().out


def test_classify_votes_and_compares_numeric_labels_by_value(run):
    Path("train.csv").write_text("-1,0,0\n2,1,1\n2,2,2\n")
    Path("test.csv").write_text("-1.0,0,0\n")
    assert "error 0.0000" in run("classify train.csv test.csv --label 1 -k 2 -o found.csv").out
    assert rows(Path("found.csv").read_text())[0]["predicted"] == "-1"
    assert "error 1.0000" in run("classify train.csv test.csv --label 1 -k 3").out


@pytest.mark.parametrize(
    ("name", "suffix", "most"),
    [
        ("GunPoint", "tsv", 0.0933),
        ("BasicMotions", "ts", 0.025),
        ("PickupGestureWiimoteZ", "tsv", 0.34),
    ],
)
def test_classify_real_sets(run, data, name, suffix, most):
    files = (data / "ucr" / name / f"{name}_{part}.{suffix}" for part in ("TRAIN", "TEST"))
    error = last_number(run("classify", *files).out)
    assert error == most if name == "GunPoint" else error <= most


@pytest.mark.parametrize(
    "line",
    [
        "align a.csv b.csv --gamma 1 --band 1",
        "align a.csv new.csv --metric gromov",
        "barycenter a.csv --layout steps --metric gromov",
        "cluster set.csv -k 2 --metric gromov",
        "classify set.csv set.csv",
        "classify set.csv new.csv",
    ],
)
def test_every_verb_draws(run, line):
    pytest.importorskip("matplotlib")
    run(f"{line} --plot picture.svg")
    assert "</svg>" in Path("picture.svg").read_text("utf-8")


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("barycenter gap.csv", "gap.csv: row 2, column 2: a gap"),
        ("barycenter absent.csv", "absent.csv: No such file"),
        ("barycenter set.csv --only x", "no series has the label 'x'"),
        ("barycenter set.csv --label kind", "named 'kind'; pass --label N"),
        ("barycenter set.csv -o set.csv", "overwrite an input"),
        ("barycenter set.csv -o absent/mean.csv", "no such folder"),
        ("barycenter set.csv -o mean.xlsx", "must end in"),
        ("barycenter set.csv --device cuda:99", "CUDA devices"),
        ("cluster set.csv -k 2 -o same.csv --centers same.csv", "overwrite that of --output"),
        ("cluster set.csv -k 5", "there are 4"),
        ("classify new.csv set.csv", "new.csv: no labels"),
        ("align set.csv set.csv --layout rows", "--pick"),
        ("align a.csv new.csv", "features"),
    ],
)
def test_a_fault_is_one_line_and_writes_nothing(run, line, cause):
    out, err = run(line, status=1)
    assert (out, err.count("\n")) == ("", 1)
    assert cause in err
    assert {each.name: each.read_text("utf-8") for each in Path().iterdir()} == FILES


@pytest.mark.parametrize(
    "flags",
    ["--metric dtw --gamma 1", "--gamma nan", "--band -1", "--encoding x", "--sheet a " * 3],
)
def test_bad_options_are_refused(run, capsys, flags):
    with pytest.raises(SystemExit, match="2"):
        run(f"align a.csv b.csv {flags}")
    assert flags.split()[-2] in capsys.readouterr().err.splitlines()[-1]


def test_a_missing_matplotlib_is_reported_before_any_work(run, monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    assert "pip install matplotlib" in run("barycenter gap.csv --plot a.png", status=1).err


@pytest.mark.parametrize(
    ("trouble", "status"), [(OSError(errno.ENOSPC, "No space left"), 1), (KeyboardInterrupt(), 130)]
)
def test_a_failed_write_leaves_the_old_file(run, monkeypatch, trouble, status):
    def half_written(file, *_, **__):
        file.write(b"half")
        raise trouble

    Path("mean.npy").write_text("old")
    monkeypatch.setattr(np, "save", half_written)
    run("barycenter set.csv -o mean.npy", status=status)
    assert Path("mean.npy").read_text() == "old"
    assert set(os.listdir()) == {*FILES, "mean.npy"}


@pytest.mark.skipif(os.name != "posix", reason="modes and links")
def test_a_replaced_file_keeps_its_mode_and_links(run):
    Path("private.csv").touch(0o600)
    Path("link.csv").symlink_to("private.csv")
    run("align a.csv b.csv -o link.csv")
    assert Path("private.csv").read_text().startswith("a,b")
    assert Path("private.csv").stat().st_mode & 0o777 == 0o600


def started(*arguments):
    return subprocess.Popen(
        [sys.executable, *arguments],
        env={**os.environ, "PYTHONPATH": str(ROOT)},
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    )


@pytest.mark.parametrize(
    ("line", "said", "unneeded"),
    [
        ("--help", "classify", ["torch", "pandas"]),
        ("align a.csv b.csv --band x", "whole number", ["torch", "pandas"]),
        ("barycenter absent.npy", "No such file", ["torch", "pandas"]),
        ("barycenter gap.csv", "a gap", ["torch"]),
    ],
)
def test_help_and_faults_do_not_wait_for_imports(run, line, said, unneeded):
    out, imports = started("-X", "importtime", "-m", "softdtw", *line.split()).communicate()
    assert said in out + imports
    assert "argparse" in imports
    assert [name for name in unneeded if f" {name}" in imports] == []


@pytest.mark.skipif(os.name != "posix", reason="signals")
def test_ctrl_c_ends_a_long_sweep_without_a_traceback(run):
    np.save("long.npy", torch.randn(2_000_000).numpy())
    # A shell starts its background jobs, such as a test run, with Ctrl-C ignored.
    program = (
        "import signal, softdtw.cli; "
        "signal.signal(signal.SIGINT, signal.default_int_handler); softdtw.cli.main()"
    )
    with started("-c", program, "align", "long.npy", "long.npy", "-o", "path.csv") as process:
        try:
            assert "2000000 steps" in process.stdout.readline()
            time.sleep(0.5)
            process.send_signal(signal.SIGINT)
            assert process.communicate(timeout=120)[1] == ""
        finally:
            process.kill()
    assert process.returncode == -signal.SIGINT
    assert not Path("path.csv").exists()
