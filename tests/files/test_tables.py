"""Tables as their owners keep them: each is read right, or refused with the option that decides."""

import sys

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from softdtw.files import FileError, read
from tests.support.tables import flat

LEVELS = [3.5, 1.25, 4.75, 2.5]
ONE = {"single": True}


def table(text):
    """Rows are set off by slashes with spaces around them."""
    return text.replace(" / ", "\n") + "\n"


def stamped(stamps, header="date"):
    rows = [f"{stamp};{level}" for stamp, level in zip(stamps, LEVELS, strict=True)]
    return f"{header};level", rows


SPELLINGS = [
    "2023-12-30 | 2023-12-31 | 2024-01-01 | 2024-02-01",
    "2023/12/9 | 2023/12/10 | 2024/1/1 | 2024/1/2",
    "2024-10-27T02:30+02:00 | 2024-10-27T02:00+01:00 | 2024-10-27T02:30+01:00 | 2024-10-27T03:00Z",
    "2024-01-01 09:00:00.25 | 2024-01-01 09:00:00.5 | 2024-01-01 09:00:01 | 2024-01-02",
    "2024-01-01 09:00:00 UTC | 2024-01-01 10:00:00 UTC | 2024-01-02 08:00:00 UTC | 2024-01-03",
    "30.01.2024 | 31.01.2024 | 01.02.2024 | 02.02.2024",
    "1/30/24 | 1/31/24 | 2/1/24 | 2/2/24",
    "3/8/2021 | 3/9/2021 | 3/10/2021 | 3/11/2021",
    "1/13/2024 12:30 AM | 1/13/2024 9:00 AM | 1/13/2024 12:00 PM | 1/13/2024 1:00 PM",
    "13.01.2024 09:00:00,25 | 13.01.2024 09:00:00,5 | 13.01.2024 10:00 | 14.01.2024",
    "30-Dec-23 | 9-Jan-24 | 10-Jan-24 | 1-Feb-24",
    "Dec 30, 2023 | January 9, 2024 | Jan 10th, 2024 | 1 Feb 2024",
    "Fri Jan 5 10:00:00 2024 | Fri Jan 5 11:00:00 2024 | Mon Jan 8 09:00:00 2024 | Feb 1 2024",
    "Saturday, 30 December 2023 | Tuesday, 9 January 2024 | 10 Jan 2024 | 1 Feb 2024",
    "2023-11 | 2023-12 | 2024-01 | 2024-02",
    "11/2023 | 12/2023 | 01/2024 | 02/2024",
    "Nov-99 | Dec-99 | Jan-00 | Feb-00",
    "Nov 2023 | Dec 2023 | Jan 2024 | Feb 2024",
    "2023-Q3 | 2023Q4 | Q1 2024 | 2024 Q2",
    "2023-W51 | 2023-W52 | 2024-W01 | 2024-W02",
    "Nov | Dec | Jan | Feb",
    "Feb 28 | Feb 29 | Mar 1 | Mar 10",
    "9:30 | 10:00 | 13:15 | 22:00",
    "23:59:58 | 23:59:59 | 00:00:00 | 00:00:01",
    "09:59.5 | 10:00.0 | 45:00.5 | 59:00.0",
]


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_dates_put_a_table_in_order(load, spelling):
    stamps = spelling.split(" | ")
    header, rows = stamped(stamps)
    oldest, newest = (load("\n".join([header, *each])) for each in (rows, rows[::-1]))
    assert flat(oldest) == flat(newest) == [LEVELS]
    assert "newest first" in newest.summary and "newest first" not in oldest.summary
    as_header = ";".join(["item", *stamps[::-1]]) + "\na;2.5;4.75;1.25;3.5\nb;4.5;3;2;1\n"
    assert flat(load(as_header)) == [LEVELS, [1, 2, 3, 4.5]]


@pytest.mark.parametrize(
    ("header", "stamps"),
    [
        ("Year;Month", "2023;11 | 2023;12 | 2024;1 | 2024;2"),
        ("month;year", "Nov;2023 | Dec;2023 | Jan;2024 | Feb;2024"),
        ("day;month;year;hour", "31;12;2023;22 | 31;12;2023;23 | 1;1;2024;0 | 1;1;2024;1"),
        ("Time;Date", "22:00;31/12/2023 | 23:00;31/12/2023 | 0:00;1/1/2024 | 1:00;1/1/2024"),
        ("date;hour", "20231231;22 | 20231231;23 | 20240101;0 | 20240101;1"),
        (
            "date;month;day",
            "2023-12-30;12;Sat | 2023-12-31;12;Sun | 2024-01-01;1;Mon | 2024-01-02;1;Tue",
        ),
        ("frame;time (s)", "1;0.0 | 2;0.04 | 3;0.09 | 4;0.12"),
    ],
)
def test_time_in_several_columns(load, header, stamps):
    header, rows = stamped(stamps.split(" | "), header)
    for each in (rows, rows[::-1]):
        assert flat(load("\n".join([header, *each]), **ONE)) == [LEVELS]


READ = {
    "a temperature named T": (
        "Date,T,wind / 2024-05-01,11.5,3 / 2024-05-02,9.5,7 / 2024-05-03,14,4",
        ONE,
        [[11.5, 3, 9.5, 7, 14, 4]],
    ),
    "temperatures by day and night": (
        "date,day,night / 2024-05-01,11.5,3 / 2024-05-02,9.5,7 / 2024-05-03,14,4",
        {},
        [[11.5, 9.5, 14], [3, 7, 4]],
    ),
    "a share index": ("index,gold / 41.5,3 / 40.5,7", ONE, [[41.5, 3, 40.5, 7]]),
    "a target to forecast": (
        "item_id,t,target / a,0,1.5 / a,1,4 / b,0,2 / b,1,3",
        {},
        [[1.5, 4], [2, 3]],
    ),
    "row ids beside the real ones": (
        "id,shop_id,day,sold / 11,5,1,0.5 / 12,6,1,30 / 13,5,2,1.5 / 14,6,2,20",
        {},
        [[0.5, 1.5], [30, 20]],
    ),
    "two ids": (
        "shop,item,day,sold / 1,a,1,5 / 1,b,1,6 / 2,a,1,7 / 1,a,2,2 / 1,b,2,3 / 2,a,2,4",
        {"id": ["shop", "item"]},
        [[5, 2], [6, 3], [7, 4]],
    ),
    "series one below the other, with R's row names": (
        '"height","day","plant" / "1",0.5,0,3 / "2",2.5,7,3 / "3",1.5,0,9 / "4",3.5,7,9',
        {},
        [[0.5, 2.5], [1.5, 3.5]],
    ),
    "each series newest first": ("id,t,v / a,2,5 / b,2,7 / a,1,9 / b,1,4", {}, [[9, 5], [4, 7]]),
    "one of several prices": (
        'Date,Ticker,Open,Close,Volume / 1/14/2025,X,9.5,"1,009.25",1.2M / 1/13/2025,X,8,8.5,3K',
        {"values": "close"},
        [[8.5, 1009.25]],
    ),
    "a padded header over a rule": (
        "Time\t\tRoll\t\tYaw / ========== / 0.0\t0.5\t2 / 0.1\t1.5\t1",
        ONE,
        [[0.5, 2, 1.5, 1]],
    ),
    "a commented header over spaces": ("# t x / 0  1.5 / 1\t  0.5 ", {}, [[1.5, 0.5]]),
    "rows of their own lengths": (
        "0.5;2.5 / 1.5;0.5;3.5 / 2.5",
        {"layout": "rows"},
        [[0.5, 2.5], [1.5, 0.5, 3.5], [2.5]],
    ),
    "a long row far down": (
        "0.5,2.5 / " * 150 + "1.5,2,3",
        {"layout": "rows"},
        [[0.5, 2.5]] * 150 + [[1.5, 2, 3]],
    ),
    "a decimal comma far down": (
        "rain;wind / " + "0;0 / " * 300 + "1,5;2",
        ONE,
        [[0] * 600 + [1.5, 2]],
    ),
    "a note of two lines": (
        't,v,note / 0,1.5,"a\nb" /  / 1,0.5, / 2,2.5,c',
        {"ignore": 3},
        [[1.5, 0.5, 2.5]],
    ),
    "years as the header, newest first": (
        "land,2020,2010,2000 / a,3,2,1 / b,5,9,4",
        {"header": 1},
        [[1, 2, 3], [4, 9, 5]],
    ),
    "prices in dollars": (
        'date,close / 2024-01-02,$9.50 / 2024-01-03,"$1,200.00"',
        {},
        [[9.5, 1200]],
    ),
    "prices in euros": ("date;close / 2024-01-02;9,50 € / 2024-01-03;-12,00 €", {}, [[9.5, -12]]),
    "a name with a non-breaking space": (
        "id,v / a b,1 / a\xa0b ,5 / c,2 / c,1",
        {},
        [[1, 5], [2, 1]],
    ),
    "a long blank row far down": (
        "1.5,2.5 / " * 150 + ",,,, / 1,2",
        ONE,
        [[1.5, 2.5] * 150 + [1, 2]],
    ),
    "people named like months": ("May,1.5,2.5 / Jan,0.5,3.5", {}, [[1.5, 2.5], [0.5, 3.5]]),
    "dates under any name": ("ds,y / 14 Jan 2024,1 / 13 Jan 2024,5", {}, [[5, 1]]),
    "weekdays": ("day,v / Sat,3 / Sun,1 / Mon,2", {}, [[3, 1, 2]]),
    "a region called NA": ("date,EU,NA / 2024-01-01,1,2 / 2024-01-02,5,3", {}, [[1, 5], [2, 3]]),
}


@pytest.mark.parametrize(("text", "options", "series"), READ.values(), ids=READ)
def test_tables_that_are_read(load, text, options, series):
    assert flat(load(table(text), "table.data", **options)) == series


# The table and the options given; the cause; an option that the error offers; the result with it.
ASKED = {
    "dates that repeat": (
        "date,shop,sold / 2024-06-01,5,0.5 / 2024-06-01,6,30 / 2024-06-02,5,1.5 / 2024-06-02,6,20",
        {},
        "row 3, column 1 .*time repeats",
        ("id", 2),
        [[0.5, 1.5], [30, 20]],
    ),
    "dates out of order": (
        "t,v / 1,5 / 2,3 / 4,8 / 3,1",
        {},
        "row 5, .*turns back",
        ("ignore", 1),
        [[5, 3, 8, 1]],
    ),
    "day or month first": (
        "date,v / 05/01/2024,1 / 03/02/2024,2",
        {},
        "which number is the day",
        ("dates", "mdy"),
        [[2, 1]],
    ),
    "the year first": (
        "date,v / 98-02-01,1 / 97-03-01,2",
        {},
        "row 2, .*no date",
        ("dates", "ymd"),
        [[2, 1]],
    ),
    "dates in another language": (
        "date;v / 1. März 2024;1 / 2. März 2024;2",
        {},
        "known spelling",
        ("time", 1),
        [[1, 2]],
    ),
    "a header of dates that repeat": (
        "item,Jan,Feb,Jan / a,1,5,2 / b,4,3,9",
        {},
        "column 4 .*time",
        ("time", "none"),
        [[1, 5, 2], [4, 3, 9]],
    ),
    "a header of years": (
        "land,2020,2010 / a,3,2 / b,5,9",
        {},
        "header or values",
        ("header", 1),
        [[2, 3], [9, 5]],
    ),
    "a counter": (
        "trip_id,t,fix,x / a,0,1,0.5 / a,5,2,2.5 / b,0,1,0.5 / b,4,2,2.5",
        {},
        "column 3 .*counter",
        ("ignore", 3),
        [[0.5, 2.5]] * 2,
    ),
    "a measurement that rises evenly": (
        "t,floor,load / 0,1,0.5 / 1,2,2.5 / 2,3,1 / 3,4,2",
        ONE,
        "counter",
        ("keep", 2),
        [[1, 0.5, 2, 2.5, 3, 1, 4, 2]],
    ),
    "a key": (
        "t,subject,x / 0,7,0.5 / 1,7,2.5 / 2,7,1 / 3,7,2",
        {},
        "column 2 .*seldom change",
        ("ignore", 2),
        [[0.5, 2.5, 1, 2]],
    ),
    "a second clock": (
        " / ".join(["t,elapsed,x,y", *(f"{k},{k + k % 2 / 9},{k % 3},0.5" for k in range(8))]),
        {},
        "column 2 .*rises or falls",
        ("ignore", 2),
        [[k % 3 for k in range(8)], [0.5] * 8],
    ),
    "ids of rows and of groups": (
        "id,site_id,a,b / p,x,1,5 / q,x,4,2",
        {},
        "which way",
        ("layout", "rows"),
        [[1, 5], [4, 2]],
    ),
    "a cooling T": (
        "T,p / 90,1 / 70,3 / 62,2",
        ONE,
        "time or a measurement",
        ("keep", 1),
        [[90, 1, 70, 3, 62, 2]],
    ),
    "a warming T beside time": (
        "time,T / 0,20 / 1,25 / 2,27",
        {},
        "time or a measurement",
        ("keep", 2),
        [[20, 25, 27]],
    ),
    "whole degrees by day": (
        "date,day / 2024-05-01,11 / 2024-05-02,9 / 2024-05-03,14",
        {},
        "time or a measurement",
        ("keep", 2),
        [[11, 9, 14]],
    ),
    "a target beside a measurement": (
        "t,target,x / 0,1.5,3 / 1,0.5,9",
        ONE,
        "taken for labels",
        ("keep", 2),
        [[1.5, 3, 0.5, 9]],
    ),
    "a measurement named series": (
        "t,series / 0,1.5 / 1,0.5",
        {},
        "named like an id",
        ("keep", 2),
        [[1.5, 0.5]],
    ),
    "an id of the weather": (
        "day,sky_id,v / 1,80,0.5 / 2,50,2.5 / 3,80,1.5 / 4,50,3.5 / 5,50,1",
        {},
        "may not divide",
        ("ignore", 2),
        [[0.5, 2.5, 1.5, 3.5, 1]],
    ),
    "an id of each point": (
        "trip_id,point_id,x / a,1,0.5 / a,2,2.5 / b,1,1.5 / b,2,3.5",
        {},
        "may not divide",
        ("ignore", 2),
        [[0.5, 2.5], [1.5, 3.5]],
    ),
    "short rows": (
        "0.5;2.5;1 / 1.5;0.5",
        {},
        "row 2: a ragged row",
        ("layout", "rows"),
        [[0.5, 2.5, 1], [1.5, 0.5]],
    ),
}


@pytest.mark.parametrize(("text", "options", "cause", "way", "series"), ASKED.values(), ids=ASKED)
def test_tables_that_need_a_word(load, text, options, cause, way, series):
    with pytest.raises(FileError, match=cause) as caught:
        load(table(text), **options)
    assert way in [option[:2] for option in caught.value.options]
    assert flat(load(table(text), **options, **dict([way]))) == series


@pytest.mark.parametrize("steps", [3, 60])
def test_labels_and_names_stay_as_written(load, steps):
    header = ",".join(["id", "label", *(f"t{k}" for k in range(steps))])
    found = load(f"{header}\n007,NA{',0.5' * steps}\n7,1.10 {',1.5' * steps}\n")
    assert (found.names, found.labels) == (["007", "7"], ["NA", "1.10"])


def test_a_long_file_whose_parts_pandas_types_differently(load):
    found = load("x;y\n" + "0,5;1,5\n" * 270_000 + "1.234,5;n/a\n2;3\n", interpolate=True, **ONE)
    assert found.series[0][-3:].tolist() == [[0.5, 1.5], [1234.5, 2.25], [2, 3]]


SALES = pd.DataFrame(
    {
        "shop_id": ["01", "02", "01", "02"],
        "date": pd.to_datetime(["2024-02-01", "2024-02-01", "2024-01-02", "2024-01-02"]),
        "sold": pd.array([1.125, 20, 2.375, 30], "Float64"),
    }
)


def test_a_workbook(tmp_path):
    pytest.importorskip("openpyxl")
    path = tmp_path / "sales.XLSX"
    with pd.ExcelWriter(path, engine="openpyxl") as book:
        SALES.to_excel(book, sheet_name="Sales", index=False, startrow=2, startcol=1)
        book.sheets["Sales"]["A1"] = "Sales in 2024"
        pd.DataFrame([[1.5, 2.5], [0.5, "many"]]).to_excel(book, index=False, header=False)
    with pytest.raises(FileError, match=r"'Sales', 'Sheet1'.*--sheet"):
        read(path)
    found = read(path, sheet="sales")
    assert (flat(found), found.names) == ([[2.375, 1.125], [30, 20]], ["01", "02"])
    assert "sheet 'Sales', header in row 3" in found.summary
    with pytest.raises(FileError, match="row 2, column 2: 'many'"):
        read(path, sheet="Sheet1")


@pytest.mark.parametrize("index", [[], ["date"], ["shop_id", "date"]])
def test_parquet(tmp_path, index):
    pytest.importorskip("pyarrow")
    (SALES.set_index(index) if index else SALES).to_parquet(tmp_path / "sales.parquet")
    found = read(tmp_path / "sales.parquet")
    assert (flat(found), found.names) == ([[2.375, 1.125], [30, 20]], ["01", "02"])
    SALES.assign(sold=SALES["sold"].mask(SALES["sold"] == 30)).to_parquet(tmp_path / "a.parquet")
    with pytest.raises(FileError, match=r"row 4, column 3 .*a gap"):
        read(tmp_path / "a.parquet")


def test_a_missing_package_is_named(load, monkeypatch):
    monkeypatch.setitem(sys.modules, "openpyxl", None)
    with pytest.raises(FileError, match=r"pip install openpyxl pyarrow"):
        load("", "sales.xlsx")


@given(
    lengths=st.lists(st.integers(2, 6), min_size=1, max_size=4),
    form=st.sampled_from(["%Y-%m-%d %H:%M:%S", "%d.%m.%Y %H:%M", "%b %d %Y %I:%M %p"]),
    separator=st.sampled_from(",;\t|"),
    order=st.sampled_from([["id", "date"], ["date", "id"]]),
    rising=st.booleans(),
)
def test_a_long_table_gives_what_grouping_and_sorting_give(
    load, lengths, form, separator, order, rising
):
    rng = np.random.default_rng(lengths)
    hours = np.concatenate([rng.integers(1, 20, length).cumsum() for length in lengths])
    frame = pd.DataFrame({"id": np.repeat([*"abcd"][: len(lengths)], lengths)})
    frame["date"] = pd.Timestamp("2024-01-30") + pd.to_timedelta(hours, "h")
    frame[["x", "y"]] = rng.normal(size=(len(frame), 2)).round(6)
    text = frame.sort_values(order, ascending=rising).to_csv(
        index=False, sep=separator, date_format=form, decimal="," if separator == ";" else "."
    )
    found = load(text, id="id")
    for name, group in frame.groupby("id"):
        assert (
            found.series[found.names.index(name) if found.names else 0].tolist()
            == group[["x", "y"]].to_numpy().tolist()
        )
