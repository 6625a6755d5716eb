"""What the name of a column suggests. The column's contents have the last word."""

import re
from collections.abc import Iterator

from softdtw.files.dataset import Choices, FileError, quoted

_ROLES = re.compile(
    r"(?P<label>(class )?labels?|class|target|category)|(?P<id>([a-z]+ )?id|name|series)"
    r"|(?P<time>t|(date ?)?time ?(stamp|step)?( [a-z]{1,4})?"
    r"|date|step|frame|seconds|year|month|day)"
)
STEP = re.compile(r"(t|time|step|hour|day|week|month|[hvx]|att|)[ _=]?(\d{1,9})(.*)", re.IGNORECASE)


def bare(name: str) -> str:
    """The name in lower case, without its unit or punctuation."""
    return " ".join(re.sub(r"[(\[].*|[_#-]", " ", name.lower()).split())


def role_of(name: str) -> str | None:
    """`"label"`, `"time"` or `"id"`, if the name is a usual one for that."""
    match = None if name[-1:].isdigit() else _ROLES.fullmatch(bare(name))
    return match.lastgroup if match else None


def named_columns(choices: Choices, names: list[str], width: int) -> Iterator[tuple[int, str]]:
    """Each column that an option names, with the option."""
    for option, columns in choices.columns.items():
        known = [name.casefold() for name in names]
        for wanted in (column.strip().casefold() for column in columns):
            if wanted.isdecimal() and 1 <= int(wanted) <= width:
                yield int(wanted) - 1, option
            elif known.count(wanted) == 1:
                yield known.index(wanted), option
            elif wanted == "last":
                yield width - 1, option
            elif wanted != "none":
                cause = f"{'several columns are' if wanted in known else 'no column is'} named"
                raise FileError(f"{cause} {quoted(wanted)}", (option, "N", f"from 1 to {width}"))
