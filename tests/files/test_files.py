import io
import json
import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from softdtw.files import FileError, Option, read, train_and_test
from tests.support.tables import flat

SERIES = [[0.5, 1.25, -2.75, 1200.5], [1.5, 0.25, 3.125], [2.5, -1.75, 0.625, 4.5]]
LABELS = ["walk", "run", "walk"]
ROWS = """label,t1,t2,t3,t4
walk,0.5,1.25,-2.75,1200.5
run,1.5,0.25,3.125,
walk,2.5,-1.75,0.625,4.5
"""
TS = """# notes
@problemName A
@dimensions 2
@classLabel true a B
@data
1,2,3:4,5,6:a
7,8:9,0:B
"""
DRAWING = '{"word": "hand", "key_id": "7", "drawing": [[[1, 2], [3, 4]], [[5], [6], [0]]]}\n'


def european(text):
    return text.replace(",", ";").replace(".", ",")


def each_line(change):
    return lambda text: "".join(change(line) + "\n" for line in text.splitlines())


def saved(save, *arrays, **named):
    file = io.BytesIO()
    save(file, *arrays, **named)
    return file.getvalue()


SAME_TABLE = {
    "plain": str,
    "tabs": lambda text: text.replace(",", "\t"),
    "bars": lambda text: text.replace(",", "|"),
    "spaces": lambda text: text.replace(",\n", ",NaN\n").replace(",", "   "),
    "decimal commas": european,
    "thousands": lambda text: european(text).replace("1200", "1.200"),
    "quoted decimal commas": each_line(lambda line: '"' + european(line).replace(";", '","') + '"'),
    "quoted thousands": lambda text: text.replace("1200.5", '"1,200.5"'),
    "byte-order mark": lambda text: "\ufeff" + text,
    "CRLF": lambda text: text.replace("\n", "\r\n"),
    "CR": lambda text: text.replace("\n", "\r"),
    "capitals": lambda text: text.replace("label", " LABEL "),
    "blank rows": lambda text: "\n" + text.replace("\n", "\n,,,,\n\n", 2) + "\n\n",
    "title": lambda text: "Walks of March 2024,,,,\n\n" + text,
    "separator hint": lambda text: "sep=;\n" + european(text),
    "empty columns": each_line(lambda line: f",{line},,"),
    "no header": lambda text: text.partition("\n")[2],
    "numbers as names": lambda text: text.replace(",t", ","),
    "commented header": lambda text: "# " + text,
    "typographic minus": lambda text: text.replace("-", "−"),
    "padded with NA": lambda text: text.replace(",\n", ",NA\n"),
    "columns reversed": each_line(lambda line: ",".join(line.split(",")[::-1])),
    "pandas index": lambda text: "".join(
        f"{k - 1 if k else ''},{line}\n" for k, line in enumerate(text.splitlines())
    ),
}


@pytest.mark.parametrize("change", SAME_TABLE.values(), ids=SAME_TABLE)
def test_a_table_reads_the_same_however_it_was_saved(load, change):
    found = load(change(ROWS), "Table.CSV")
    assert (flat(found), found.labels) == (SERIES, LABELS)
    assert "one series per row, " in found.summary
    assert "labels in column" in found.summary


@pytest.mark.parametrize(
    ("text", "options", "series", "echo"),
    [
        ("1.5\n2\n3\n", {}, [[1.5, 2, 3]], "no time column"),
        ("PM2.5\n1.5\n\n2\n\n3\n", {"single": True}, [[1.5, 2, 3]], "header in row 1"),
        ("1.5,2,7\n", {"single": True}, [[1.5, 2, 7]], "one series per row"),
        ("1,2,3\n1,2,4\n", {}, [[1, 2, 3], [1, 2, 4]], "no label column"),
        ("0.0,1.5,2.5\n0.0,2.5,3.5\n", {}, [[0, 1.5, 2.5], [0, 2.5, 3.5]], "no label column"),
        ("x,y\n1,2\n3,4\n", {"single": True}, [[1, 2, 3, 4]], "2 steps and 2 features"),
        ("Time (s),x\ns,m\n0,5\n1,6\n", {"single": True}, [[5, 6]], "time in column 1"),
        ("02.01.2024;5\n03.01.2024;6\n", {"single": True}, [[5, 6]], "time in column 1"),
        ("date,a,b\n2024-01-01,1,2\n2024-01-02,3,\n", {}, [[1, 3], [2]], "per column"),
        ("id,t,v\na,0,1\nb,0,2\na,1,3\n", {}, [[1, 3], [2]], "names in column 1 ('id')"),
        ("id,v\n1,7\n2,8\n", {"single": True}, [[7, 8]], "2 steps"),
        ("name,Jan,Feb,Mar\na,1,2,3\nb,4,5,6\n", {}, [[1, 2, 3], [4, 5, 6]], "per row"),
        ("1,5\n2,25\n", {"decimal": ","}, [[1.5, 2.25]], "decimal commas"),
        ("1,5\n2,25\n", {"decimal": "."}, [[1, 5], [2, 25]], "comma-separated"),
        ("a;1,234\nb;2,500\n", {"decimal": ".", "layout": "rows"}, [[1234], [2500]], "2 labels"),
        ("1,2,9\n3,4,8\n", {"label": "last"}, [[1, 2], [3, 4]], "labels in column 3"),
        ("1,.5,.5\n2,.5,.5\n", {"label": "none"}, [[1, 0.5, 0.5], [2, 0.5, 0.5]], "no label"),
        ("a,b\n1,2\n3,4\n", {"layout": "columns"}, [[1, 3], [2, 4]], "per column"),
        ("a,B\n1,2\n3,4\n", {"ignore": ["b"]}, [[1, 3]], "left out column 2"),
        ("id,Age,t1,t2\na,57,1,2\n", {"ignore": "Age"}, [[1, 2]], "left out column 2"),
        ("id,base,t1,t2\na,5,1,2\n", {"layout": "rows"}, [[5, 1, 2]], "per row"),
        ("rate,50\nt,v\n0,4\n1,5\n", {"header": 2}, [[4, 5]], "1 title row skipped"),
    ],
)
def test_layouts_are_read_and_echoed(load, text, options, series, echo):
    found = load(text, **options)
    assert flat(found) == series
    assert echo in found.summary


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (ROWS.replace("0.25", ""), r"row 3, column 3 \('t2'\): a gap inside"),
        (ROWS.replace("0.5,", "NaN,"), "row 2, column 2 .*a gap inside"),
        (ROWS.replace("0.25", "inf"), "row 3, column 3 .*not finite"),
        (ROWS.replace("0.25", "1_0"), "row 3, column 3 .*'1_0' is not a number"),
        (ROWS.replace("3.125,", "3.125"), "row 3: a ragged row"),
        (ROWS.replace("4.5", "4,5"), "row 4: a ragged row"),
        (ROWS.replace("run", ""), "row 3, column 1 .*missing"),
        (ROWS.replace("run", '"run'), "badly quoted"),
        (ROWS + "Total,1,2,3,4\n", "row 5: .*totals"),
        (ROWS + "rest,,,,\n", "row 5, .*no values"),
        (european(ROWS).replace("0,25", "0.25"), "row 3, .*with a decimal comma"),
        ("1.5,oops,2\n1.5,2.5,2\n", "row 1, column 2: 'oops'"),
        ("#DIV/0!\n1.5\n", "row 1, column 1: .* not a number"),
        ("about 0.5\n1.5\n", "row 1, column 1: .* not a number"),
        ("1.5\n\n2\n3\n", "row 2, column 1: a gap"),
        ("t,v\n0,1,5\n1,2,5\n", "row 2: .*the header's 2 names"),
        ("id,label,t,v\na,x,0,1\na,y,1,2\n", "column 2 .*changes within a series in row 3"),
        ("t,note,v\n0,a,1\n1,b,2\n", "row 2, column 2 .*--ignore 2"),
        ("", "empty"),
        ("a,b\n", "no numbers"),
        # These can be read in two ways.
        ("1,5\n2,25\n", "one number or two"),
        ("a;1,234\nb;2,500\n", "--decimal"),
        ("a;1.234\nb;2.500\n", "--decimal"),
        ("0,1,2\n0.5,1.5,2.5\n", "--header 1"),
        ("0,1,2\n7,4,9\n", "--header 1"),
        ("1,0.5,1.5\n2,2.5,0.5\n", "column 1 .*--label"),
        ("0.5,1.5,1\n2.5,0.5,2\n", "column 3 .*--label"),
        ("0.0,3.5\n0.1,2.5\n0.2,4.5\n0.3,1.5\n", "column 1 .*--time"),
        ("Store,Jan,Feb,Total\na,1,2,3\nb,2,2,4\n", "column 4 .*--ignore 4"),
        ("Patient,Age,t1,t2,t3\na,57,1,2,3\nb,31,2,2,4\n", "column 2 .*--ignore 2"),
        ("north,south\n1,2\n3,4\n", "--layout"),
        ("a,1.5,2.5,x\nb,2.5,1.5,y\n", "both be the labels"),
    ],
)
def test_faults_and_ambiguities_name_the_file_and_cause_in_one_line(load, text, cause):
    with pytest.raises(FileError, match=f"table.csv: .*{cause}") as caught:
        load(text)
    assert "\n" not in str(caught.value)


def test_ucr_files_have_the_label_first_and_nan_as_padding(load):
    for text, name in (
        ("1\t5\t6\n2\t7\tNaN\n", "A_TRAIN.tsv"),
        ("1\t5.5\t6.5\n2\t7.5\tNaN\n", "a.tsv"),
    ):
        found = load(text, name)
        assert found.labels == ["1", "2"]
        assert [len(each) for each in found.series] == [2, 1]


def test_a_file_that_is_only_named_like_a_ucr_set_keeps_its_first_step(load):
    text = "  5.0e-001  1.5e+000  2.5e+000\n -2.5e-001  7.5e-001  1.0e+000\n"
    for name in ("X_train.txt", "X_TEST.txt"):
        found = load(text, name)
        assert (flat(found), found.labels) == ([[0.5, 1.5, 2.5], [-0.25, 0.75, 1]], None)
    with pytest.raises(FileError, match="column 1 may be the labels"):
        load("3 5 4\n1 9 2\n", "X_train.txt")


@pytest.mark.parametrize(
    ("text", "labels"),
    [
        ("07\nNA\n", ["07", "NA"]),
        ("\ufeffActivity\r\nsit down\r\n\r\nstand up\r\n\r\n", ["sit down", "stand up"]),
        ("name;kind\nb;2\nc;3\na;1\n", ["1", "2"]),
    ],
)
def test_labels_from_a_second_file(load, tmp_path, text, labels):
    (tmp_path / "y.txt").write_bytes(text.encode())
    found = load("name,t1,t2,t3\na,3,5,4\nb,1,9,2\n", labels=tmp_path / "y.txt")
    assert (found.labels, flat(found)) == (labels, [[3, 5, 4], [1, 9, 2]])


def test_labels_must_be_as_many_as_the_series(load, tmp_path):
    np.save(tmp_path / "y.npy", [4, 5])
    assert load("3 5 4\n1 9 2\n", "X_train.txt", labels=tmp_path / "y.npy").labels == ["4", "5"]
    (tmp_path / "y.txt").write_text("1\n2\n3\n")
    with pytest.raises(FileError, match="each of 2 series, not 3 rows"):
        load("3 5 4\n1 9 2\n", labels=tmp_path / "y.txt")


def test_gaps_are_interpolated_on_request(load):
    text = "1\tNaN\t2\tNaN\tNaN\t8\n2\t5\t3\tNaN\tNaN\tNaN\n"
    with pytest.raises(FileError, match="--interpolate to fill") as caught:
        load(text, "A_TRAIN.tsv")
    assert caught.value.options[0][:2] == ("interpolate", True)
    found = load(text, "A_TRAIN.tsv", interpolate=True)
    assert flat(found) == [[2, 2, 4, 6, 8], [5, 3]]
    assert "3 missing values interpolated" in found.summary
    assert flat(load("1.5\n\n2.5\n4\n", interpolate=True)) == [[1.5, 2, 2.5, 4]]
    assert flat(load("@data\n1,?,3:4,6,?\n", "a.ts", interpolate=True)) == [[1, 4, 2, 6, 3, 6]]
    found = load("x,y\n1,4\nNA,NA\n,\n3,8\n", single=True, interpolate=True)
    assert flat(found) == [[1, 4, 2, 6, 3, 8]]


def test_an_error_carries_its_options_as_data(load):
    with pytest.raises(FileError) as caught:
        load("1,5\n2,25\n")
    error = pickle.loads(pickle.dumps(caught.value))
    assert error.options == [Option("decimal", ",", "for one"), Option("decimal", ".", "for two")]
    assert error.describe("{}={!r}".format).endswith("decimal=',' for one, or decimal='.' for two")


def test_the_array_of_an_archive_can_be_named(load):
    arrays = {"X_train": np.ones((2, 3)), "y_train": [4, 5], "X_test": np.zeros((1, 3))}
    content = saved(np.savez, **arrays, truth=[6])
    with pytest.raises(FileError, match="--array NAME with one of 'X_train'"):
        load(content, "a.npz")
    found = load(content, "a.npz", array="x_train")
    assert (flat(found), found.labels) == ([[1, 1, 1]] * 2, ["4", "5"])
    assert load(content, "a.npz", array="X_test").labels is None
    assert load(content, "a.npz", array="X_test", labels="truth").labels == ["6"]
    with pytest.raises(FileError, match="no array 'other'"):
        load(content, "a.npz", array="other")


def test_the_set_of_a_folder_can_be_named(tmp_path):
    with pytest.raises(FileError, match="must hold NAME_TRAIN and NAME_TEST"):
        train_and_test(tmp_path)
    for name in ("Oak_TRAIN.ts", "Oak_TEST.ts", "Oak_TRAIN.tsv", "Oak_TEST.tsv"):
        (tmp_path / name).touch()
    assert [each.name for each in train_and_test(tmp_path)] == ["Oak_TRAIN.tsv", "Oak_TEST.tsv"]
    for name in ("Elm_TRAIN.ts", "Elm_TEST.ts"):
        (tmp_path / name).touch()
    with pytest.raises(FileError, match="'Elm', 'Oak'; pass --name"):
        train_and_test(tmp_path)
    assert train_and_test(tmp_path, "elm")[1] == tmp_path / "Elm_TEST.ts"


def test_another_encoding_is_asked_for(load):
    content = ROWS.replace("run", "café").encode("cp1252")
    with pytest.raises(FileError, match="--encoding"):
        load(content)
    assert load(content, encoding="cp1252").labels[1] == "café"


def test_arrays(load):
    table = np.array([[1, 2, 3], [4, 5, np.nan]], ">f4")
    assert flat(load(saved(np.save, table), "a.npy")) == [[1, 2, 3], [4, 5]]
    assert flat(load(saved(np.save, table.T), "a.npy", layout="columns")) == [[1, 2, 3], [4, 5]]
    assert load(saved(np.save, table[:, :2]), "a.npy", single=True).series[0].shape == (2, 2)
    found = load(saved(np.savez, X=table, y=np.array([7, 8]), lengths=np.array([1, 2])), "a.npz")
    assert (flat(found), found.labels) == ([[1], [4, 5]], ["7", "8"])
    found = load(saved(np.savez, np.ones((3, 2)), np.ones((5, 2))), "a.npz")
    assert [each.shape for each in found.series] == [(3, 2), (5, 2)]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (pickle.dumps([1.0]), "pickles"),
        (saved(np.save, np.array([[1], [2, 3]], object)), "pickles"),
        (saved(np.savez, np.array([[1], [2, 3]], object)), "pickles"),
        (saved(np.save, np.ones(9))[:-8], "damaged"),
        (saved(np.savez, np.ones(9))[:-8], "damaged"),
        (saved(np.save, np.ones(3, complex)), "real numbers"),
        (saved(np.save, np.array([[1, 2, 3], [1, np.nan, 3]])), "series 2, step 2: a gap"),
        (saved(np.savez, X=np.ones((3, 4)), y=np.ones(2)), "for 3 series"),
        (saved(np.savez, a=np.ones((3, 4)), b=np.ones(3)), "must hold `series`"),
        (saved(np.savez), "must hold `series`"),
    ],
    ids=range(10),
)
def test_bad_arrays(load, content, cause):
    with pytest.raises(FileError, match=cause):
        load(content, "a.npz")


def test_ts(load):
    found = load(TS, "a.ts")
    assert (flat(found), found.labels) == ([[1, 4, 2, 5, 3, 6], [7, 9, 8, 0]], ["a", "B"])
    assert flat(load("@problemName C\n" + TS, "a.ts")) == flat(found)
    stamped = "@timeStamps true\n@data\n(2020-01-01 10:00,1.5),(2020-01-01 11:00,2)\n"
    assert flat(load(stamped, "a.ts")) == [[1.5, 2]]


def test_drawings_are_joined_and_upright(load):
    found = load(DRAWING, "a.ndjson")
    assert flat(found) == [[1, -3, 2, -4, 5, -6]]
    assert (found.labels, found.names, found.strokes) == (["hand"], ["7"], [2])


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("a.ts", TS.replace("1,2,3", "1,?,3"), "row 6, feature 1, step 2: a gap"),
        ("a.ts", TS.replace("9,0", "9"), "row 7: a ragged row"),
        ("a.ts", TS.replace(":9,0", ""), "row 7: expected 2 features"),
        ("a.ts", TS.replace("0:B", "0"), "row 7: the label is missing"),
        ("a.ts", TS.replace("0:B", "0:c"), "row 7: .*'c'"),
        ("a.ts", TS.replace("@data\n", ""), "row 5: expected"),
        ("a.ndjson", DRAWING + DRAWING[:30], "row 2: not JSON"),
        ("a.ndjson", "[" * 100_000, "row 1: not JSON"),
        ("a.ndjson", DRAWING.replace("3, 4", "3"), "row 1, stroke 1: ragged"),
        ("a.ndjson", DRAWING.replace("6", "null"), "row 1, stroke 2: null"),
        ("a.xlsx", "", "not a plain .xlsx table"),
    ],
    ids=range(11),
)
def test_bad_records(load, name, text, cause):
    with pytest.raises(FileError, match=cause):
        load(text, name)


NUMBERS = st.floats(-1e300, 1e300)
POINTS = st.lists(
    st.lists(st.tuples(NUMBERS, NUMBERS), min_size=1, max_size=4), min_size=1, max_size=3
)


@given(POINTS)
def test_what_is_written_is_read_back_exactly(load, cases):
    axes = [list(zip(*case, strict=True)) for case in cases]
    lines = [":".join(",".join(map(repr, axis)) for axis in case) for case in axes]
    found = load("@data\n" + "\n".join(lines), "a.ts")
    assert [each.tolist() for each in found.series] == [[*map(list, case)] for case in cases]
    found = load(json.dumps({"drawing": axes}), "a.ndjson")
    assert found.series[0].tolist() == [[x, -y] for case in cases for x, y in case]


SPLINTERS = st.sampled_from(
    [*',:;\t\n"?@#()[]{}-.e019 \0²', "", "NaN", "1e999", "null", "true", "9" * 5000, "\\ud800"]
)
EDITS = st.lists(
    st.tuples(st.integers(0, 120), st.integers(0, 12), SPLINTERS | st.text(max_size=2)), max_size=4
)


@pytest.mark.parametrize(
    ("name", "text"), [("a.ts", TS), ("a.ndjson", DRAWING), ("a.csv", ROWS)], ids=range(3)
)
@settings(max_examples=120)
@given(edits=EDITS)
def test_a_damaged_file_gives_sound_series_or_one_line(load, name, text, edits):
    for start, size, splinter in edits:
        start %= len(text) + 1
        text = text[:start] + splinter + text[start + size :]
    try:
        found = load(text, name)
    except FileError as error:
        assert "\n" not in str(error)
        return
    assert all(len(each) and np.isfinite(each).all() for each in found.series)
    assert len({each.shape[1:] for each in found.series}) == 1
    assert found.labels is None or len(found.labels) == len(found.series)


def test_real_files(data):
    ragged = read(data / "ucr/PickupGestureWiimoteZ/PickupGestureWiimoteZ_TRAIN.tsv")
    assert "50 series of 29 to 361 steps and 1 feature, with 10 labels" in ragged.summary
    assert len(read(data / "quickdraw/raw/hand.ndjson").series) == 29
    assert len(read(data / "pendigits/pendigits.tes", label="last").series) == 3498
    with pytest.raises(FileError, match="row 8, column 143: a gap"):
        read(data / "ucr/DodgerLoopGame/DodgerLoopGame_TRAIN.tsv")
