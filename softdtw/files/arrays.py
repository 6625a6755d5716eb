"""NumPy's `.npy` and `.npz` files."""

import re
import tokenize
import zipfile
import zlib
from pathlib import Path

import numpy as np

from softdtw.files.dataset import Dataset, FileError, quoted

_SERIES, _LABELS, _LENGTHS = ("series", "x", "data"), ("labels", "y"), ("lengths",)
_AXES = {"rows": "[count, time]", "columns": "[time, count]", "steps": "[time, features]"}
_DAMAGE = ValueError, EOFError, SyntaxError, tokenize.TokenError, zipfile.BadZipFile, zlib.error


def read_arrays(path: Path, single: bool, layout: str | None, array: str | None) -> Dataset:
    """One array of series, with any labels and lengths, or an archive of one array per series."""
    arrays = load(path)
    keys = {name.lower(): name for name in arrays}
    choose = ("array", "NAME", f"with one of {', '.join(map(quoted, list(arrays)[:10]))}")
    if array is not None and array.lower() not in keys:
        raise FileError(f"there is no array {quoted(array)}", choose)
    if array is None and {"train", "test"} <= {*re.findall("train|test", " ".join(keys))}:
        raise FileError("it holds training and test arrays", choose)
    # The labels of `x_train` are in `y_train`, and those of `train_data` in `train_labels`.
    pattern = re.sub(f"(?<![a-z])({'|'.join(_SERIES)})(?![a-z])", "*", (array or "x").lower())
    main, labels, lengths = (
        next((keys[key] for word in words if (key := pattern.replace("*", word)) in keys), None)
        for words in (_SERIES, _LABELS, _LENGTHS)
    )
    if len(arrays) == 1 or "*" not in pattern:
        main, labels, lengths = keys[array.lower()] if array else next(iter(arrays)), None, None
    elif array:
        main = keys[array.lower()]
    elif main is None or arrays[main].ndim < 2 or (labels and arrays[labels].ndim != 1):
        return _one_array_each(arrays, choose)
    layout = layout or (
        "steps" if single and (array or len(arrays) == 1) and not labels else "rows"
    )
    values, axes = _as_set(arrays[main], main, layout)
    notes = [f"{main or 'the array'} read as {axes}"]
    for role, name in (("labels", labels), ("lengths", lengths)):
        if name is not None:
            if arrays[name].shape != values.shape[:1]:
                raise FileError(f"{name} has shape {arrays[name].shape} for {len(values)} series")
            notes.append(f"{role} in {name}")
    if unused := [name for name in arrays if name not in (main, labels, lengths)]:
        notes.append(f"left out {', '.join(map(quoted, unused))}")
    if lengths is not None:
        values = _cut(values, arrays[lengths])
    texts = None if labels is None else arrays[labels].astype(str).tolist()
    return Dataset(list(values), ", ".join(notes), texts)


def load(path: Path) -> dict[str, np.ndarray]:
    """The arrays by name. That of a `.npy` file has the name ""."""
    try:
        with path.open("rb") as file:
            loaded = np.load(file, allow_pickle=False)
            if isinstance(loaded, np.ndarray):
                return {"": loaded}
            return {name: np.asarray(loaded[name]) for name in loaded.files}
    except _DAMAGE:
        raise FileError(
            "damaged, or not a plain NumPy array; pickles and object arrays are never loaded, so "
            "save ragged series with np.savez(path, *series)"
        ) from None


def _as_set(array: np.ndarray, name: str, layout: str) -> tuple[np.ndarray, str]:
    """`[count, time, features]`, and what the array's own axes were taken for."""
    if array.dtype.kind not in "biuf" or not 1 <= array.ndim <= 3 or not array.size:
        raise FileError(
            f"{quoted(name) if name else 'the array'} must hold real numbers in 1 to 3 dimensions, "
            f"got {array.dtype} of shape {array.shape}"
        )
    array = array.astype(np.float64)
    if array.ndim == 1:
        return array[None, :, None], "[time]"
    if array.ndim == 3:
        return array, "[count, time, features]"
    views = {"rows": array[..., None], "columns": array.T[..., None], "steps": array[None]}
    return views[layout], _AXES[layout]


def _cut(values: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    steps = values.shape[1]
    if lengths.dtype.kind not in "iu" or not 1 <= lengths.min() <= lengths.max() <= steps:
        raise FileError(f"lengths must be whole numbers from 1 to {steps}")
    return np.where((np.arange(steps) < lengths[:, None])[..., None], values, np.nan)


def _one_array_each(arrays: dict[str, np.ndarray], choose: tuple) -> Dataset:
    shapes = [each.shape for each in arrays.values()]
    if len({shape[1:] or (1,) for shape in shapes}) != 1 or max(map(len, shapes)) > 2:
        wanted = "`series` with any `labels` and `lengths`, or one array for each series"
        raise FileError(f"an archive must hold {wanted}; its shapes are {shapes!s:.80}", choose)
    series = [_as_set(array, name, "steps")[0][0] for name, array in arrays.items()]
    return Dataset(series, "one [time, features] array per series", names=list(arrays))
