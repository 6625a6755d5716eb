"""The progress bar of long jobs."""

from contextlib import nullcontext
from typing import Any


class _NoBar(nullcontext):
    """Making even a silent tqdm bar takes as long as a small job."""

    def __enter__(self) -> "_NoBar":
        return self

    def update(self, count: int = 1) -> None:
        pass


def progress_bar(shown: bool, total: int | None, description: str, unit: str) -> Any:
    """A tqdm bar on standard error, to use in a `with` block; a silent one unless `shown`."""
    if not shown:
        return _NoBar()
    from tqdm.auto import tqdm

    return tqdm(total=total, desc=description, unit=unit, leave=False)
