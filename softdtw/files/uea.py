"""The `.ts` format of the UEA archive, sktime and aeon."""

import re

import numpy as np

from softdtw.files.dataset import Dataset, FileError, Place, counted, quoted
from softdtw.files.numerals import as_numbers

_STAMPED = re.compile(r"\([^(),]*,([^(),]*)\)")


def read_cases(text: str) -> tuple[Dataset, Place]:
    """One case a line: features between colons, steps between commas, and any label last."""
    lines = [(number, line.strip()) for number, line in enumerate(text.split("\n"), 1)]
    lines = [(number, line) for number, line in lines if line and line[0] not in "#%"]
    tags: dict[str, list[str]] = {}
    cases = []
    for k, (number, line) in enumerate(lines):
        tag, *words = line.lower().split()
        if not tag.startswith("@"):
            raise FileError(f"row {number}: expected an @ tag or @data, got {quoted(line)}")
        tags[tag] = words
        if tag == "@data":
            cases = lines[k + 1 :]
            break
    if not cases:
        raise FileError("no series after a line with @data")

    def is_set(tag: str) -> bool:
        return tags.get(tag, [])[:1] == ["true"]

    labelled = is_set("@classlabel") or is_set("@targetlabel")
    classes = tags.get("@classlabel", [])[1:] if is_set("@classlabel") else []
    sizes = {
        "features": ["1"] if is_set("@univariate") else tags.get("@dimensions", []),
        "steps": tags.get("@serieslength", []) if is_set("@equallength") else [],
    }
    series, labels = [], []
    for number, line in cases:
        fields = (_STAMPED.sub(r"\1", line) if is_set("@timestamps") else line).split(":")
        if labelled:
            labels.append(fields.pop().strip())
            if not (fields and labels[-1]) or "," in labels[-1]:
                raise FileError(f"row {number}: the label is missing")
            if classes and labels[-1].lower() not in classes:
                raise FileError(f"row {number}: @classLabel lacks the label {quoted(labels[-1])}")
        series.append(_case(fields, number, sizes))
        sizes["features"] = [str(len(fields))]
    notes = ["UEA format", "labels last" if labelled else "no labels"]
    notes += ["time stamps left out"] * is_set("@timestamps")
    found = Dataset(series, ", ".join(notes), labels or None)
    return found, lambda k, step, feature: _place(cases[k][0], feature, step)


def _place(number: int, feature: int, step: int) -> str:
    return f"row {number}, feature {feature + 1}, step {step + 1}"


def _case(fields: list[str], number: int, sizes: dict[str, list[str]]) -> np.ndarray:
    steps = fields[0].count(",") + 1
    for feature, field in enumerate(fields):
        if (own := field.count(",") + 1) != steps:
            raise FileError(
                f"row {number}: a ragged row, with {counted(own, 'step')} in feature "
                f"{feature + 1} and {steps} in feature 1"
            )
    for noun, size in (("features", len(fields)), ("steps", steps)):
        if sizes[noun] not in ([], [str(size)]):
            raise FileError(f"row {number}: expected {sizes[noun][0]} {noun}, got {size}")
    cells = ",".join(fields).split(",")
    values = as_numbers(cells, lambda k: _place(number, *divmod(k, steps)), ".")
    return values.reshape(-1, steps).T
