"""The words of a table: column names that have a meaning, and dates."""

import re

_ROLES = {
    "label": r"(class )?labels?|class|target|category",
    "time": r"t|(date ?)?time ?(stamp|step)?( [a-z]{1,4})?|date|step|frame|seconds|year|month|day",
    "id": r"([a-z]+ )?id|name|series",
}
_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DATE = re.compile(
    rf"(\d{{1,4}}([-/.])\d\d?\2\d{{1,4}}|\d{{4}}-[qw]?\d\d?|\d\d?:\d\d"
    rf"|(\d\d?\.?[- ])?{_MONTH}[- ]\d\d?(,? ?\d{{2,4}})?)([T ,:.][\d\s:.,+\-apmzutc]*)?",
    re.IGNORECASE,
)
_STEP_NAME = re.compile(
    r"(t|time|step|hour|day|week|month|[hvx]|att|)[ _=]?(\d{1,9})(.*)", re.IGNORECASE
)


def role_of(name: str) -> str | None:
    """`"label"`, `"time"` or `"id"` if a column's name says so, whatever its case and unit."""
    bare = " ".join(re.sub(r"[(\[].*|[_#-]", " ", name.lower()).split())
    return next((role for role, words in _ROLES.items() if re.fullmatch(words, bare)), None)


def is_date(cell: str) -> bool:
    """Whether `cell` looks like a date or a time of day. Day and month are never told apart."""
    return _DATE.fullmatch(cell) is not None


def numbered_step(name: str) -> tuple[str, int] | None:
    """The two parts of a name such as `t12`."""
    match = _STEP_NAME.fullmatch(name)
    return (match[1].lower(), int(match[2])) if match and not match[3] else None


def names_a_step(name: str) -> bool:
    """Whether a column is named like `t1`, `V1`, `2024` or `Jan`."""
    return bool(_STEP_NAME.fullmatch(name) or re.fullmatch(_MONTH, name.lower()) or is_date(name))
