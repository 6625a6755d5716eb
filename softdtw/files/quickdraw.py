"""The `.ndjson` files of Quick, Draw!, raw or simplified."""

import json
from itertools import chain
from typing import Any

import numpy as np

from softdtw.files.dataset import Dataset, FileError


def read_drawings(text: str) -> Dataset:
    """One drawing a line. Its strokes are joined in order, and y is negated to point up."""
    records = {k: _record(line, k) for k, line in enumerate(text.split("\n"), 1) if line.strip()}
    if not records:
        raise FileError("the file is empty")

    def field(key: str) -> list[str] | None:
        lacking = [number for number, record in records.items() if record.get(key) is None]
        if key == "word" and 0 < len(lacking) < len(records):
            raise FileError(f'row {lacking[0]}: "word" is missing, though other rows have it')
        # An escape in JSON can make half a character, which could not be written out again.
        texts = [str(each.get(key)).encode(errors="replace").decode() for each in records.values()]
        return None if lacking else texts

    series = [_points(record["drawing"], number) for number, record in records.items()]
    labels = field("word")
    summary = "drawings as (x, -y), strokes joined, " + (
        "labels in word" if labels else "no labels"
    )
    strokes = [len(record["drawing"]) for record in records.values()]
    return Dataset(series, summary, labels, field("key_id"), ["x", "y"], strokes)


def _record(line: str, number: int) -> dict[str, Any]:
    try:
        record = json.loads(line)
    except (ValueError, RecursionError) as error:
        raise FileError(f"row {number}: not JSON ({getattr(error, 'msg', error)})") from None
    if not isinstance(record, dict) or not isinstance(record.get("drawing"), list):
        raise FileError(f'row {number}: expected an object with a list of strokes in "drawing"')
    return record


def _points(strokes: list[Any], number: int) -> np.ndarray:
    for k, stroke in enumerate(strokes, 1):
        place = f"row {number}, stroke {k}"
        lists = isinstance(stroke, list) and all(isinstance(each, list) for each in stroke)
        if not lists or len(stroke) not in (2, 3):
            raise FileError(f"{place}: expected [xs, ys] or [xs, ys, times]")
        if len(stroke[0]) != len(stroke[1]):
            raise FileError(f"{place}: ragged, with {len(stroke[0])} x and {len(stroke[1])} y")
        for value in chain(stroke[0], stroke[1]):
            if type(value) not in (int, float) or not -1e308 < value < 1e308:
                raise FileError(f"{place}: {json.dumps(value):.30} is not a finite number")
    xs, ys = ([*chain.from_iterable(stroke[axis] for stroke in strokes)] for axis in (0, 1))
    if not xs:
        raise FileError(f"row {number}: the drawing has no points")
    return np.stack([np.array(xs, np.float64), 0 - np.array(ys, np.float64)], 1)
