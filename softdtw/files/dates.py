"""Dates and times of day, as seconds."""

import re
from typing import NamedTuple

import numpy as np
import pandas as pd

DAY = 86400.0
_MONTH = (
    r"(jan(uary)?|feb(ruary)?|mar(ch)?|apr(il)?|may|june?|july?|aug(ust)?|sep(t|tember)?"
    r"|oct(ober)?|(nov|dec)(ember)?)\.?"
)
_WEEKDAY = r"(MON|TUE|WED|THU|FRI|SAT|SUN)[A-Z]*[.,]? "
_DATE = re.compile(
    rf"({_WEEKDAY})?(\d{{1,4}}(?P<mark>[-/.]) ?\d\d?(?P=mark) ?\d{{1,4}}|\d+:\d\d|\d{{8}}t"
    r"|\d{4}([-/]|[- ]?[qw])\d\d?|(q\d[- ]|\d\d?[-/])\d{4}"
    rf"|(\d{{1,4}}(st|nd|rd|th|\.)?[-/ ]?)?{_MONTH})"
    r"([-+\d\s:.,/tz]|[ap]m|st|nd|rd|th){0,40}( [a-z]{1,3}[tc])?",
    re.IGNORECASE,
)
_CLOCK = r"(\d+):(\d\d(?:[.,]\d+)?)(?::(\d\d(?:[.,]\d+)?))?(?:\s*([AP]M))?"
_ZONE = r"( ?[-+]\d\d:?\d\d|Z| [A-Z]{1,3}[TC]\b)?"
_QUARTER = r"^(\d*)\W?Q(\d)\W?(\d*)$"
_FORMS = {"dmy": "%d-%m-%Y", "mdy": "%m-%d-%Y", "ymd": "%Y-%m-%d"}


class Stamps(NamedTuple):
    readings: list[np.ndarray]
    """The seconds, or NaN for no date. There are two if the day may come first or second."""
    period: float = 0
    """After how long stamps without a day, or without a year, start again."""
    numeric: bool = False
    """Whether they are written like 01/02/03."""


def is_date(cell: str) -> bool:
    """Whether `cell` is spelled like a date, a month or a time of day."""
    return _DATE.fullmatch(cell) is not None


def parse_dates(cells: pd.Index, order: str | None) -> Stamps:
    """`order` is `"dmy"`, `"mdy"` or `"ymd"`; without it the first two are tried."""
    if re.match(r"\d{4}", str(cells[0])):
        seconds = _seconds(cells, "ISO8601")
        if cells.dtype.kind == "M" or not np.isnan(seconds[cells != ""]).any():
            return Stamps([seconds])
    # Days repeat, so they are parsed apart from the times of day, each spelling once.
    cells = cells.str.upper()
    rest = cells.str.replace(f"^{_WEEKDAY}|T?{_CLOCK}{_ZONE}", "", regex=True)
    (codes, days), clocks = pd.factorize(rest.str.strip(" ,")), _clock_seconds(cells)
    if not days[0]:
        return Stamps([np.where((rest == "") & (cells != ""), clocks, np.nan)], DAY)
    yearless = re.fullmatch(rf"(\d\d?[- .]*)?{_MONTH}|{_MONTH} \d\d?", days[0], re.IGNORECASE)
    days = days + " 2000" if yearless else days
    dashed = days.str.replace(r"[-/.] ?", "-", regex=True)
    numeric = dashed.str.fullmatch(r"\d\d?-\d\d?-\d+")
    spelled = days.where(~numeric & days.map(is_date), "")
    spelled = spelled.str.replace(_QUARTER, r"\1\3-0\2", regex=True)  # as months, they keep order
    known = np.fmax(_seconds(days, "%b-%y"), _seconds(days + "-1", "%G-W%V-%u"))  # Mar-24, 2024-W05
    known = np.where(np.isnan(known), _seconds(spelled, "mixed"), known)
    readings = []
    for form in [_FORMS[order]] if order else [_FORMS["dmy"], _FORMS["mdy"]]:
        seconds = np.fmax(_seconds(dashed, form), _seconds(dashed, form.lower()))
        readings.append(np.where(numeric, seconds, known))
    fewest = min(np.isnan(each).sum() for each in readings)
    best = [each[codes] + clocks for each in readings if np.isnan(each).sum() == fewest]
    return Stamps(best, 366 * DAY if yearless else 0, bool(numeric.any()))


def _seconds(cells: pd.Index, form: str) -> np.ndarray:
    dates = pd.to_datetime(cells, format=form, errors="coerce", utc=True).tz_localize(None)
    return (dates.to_numpy() - np.datetime64(0, "s")) / np.timedelta64(1, "s")


def _clock_seconds(cells: pd.Index) -> np.ndarray:
    """Hours may pass 23, so that 59:30.5 stays in order if it means minutes and seconds."""
    codes, clocks = pd.factorize(cells.str.replace(r"^[^:]*([^\d:]|$)", "", regex=True))
    parts = clocks.str.replace(",", ".").str.extract(_CLOCK)
    hours, minutes, seconds = parts[[0, 1, 2]].astype(float).fillna(0).to_numpy().T
    hours = np.where(parts[3].isna(), hours, hours % 12 + 12 * (parts[3] == "PM"))
    return (3600 * hours + 60 * minutes + seconds)[codes]
