"""The progress bar of long jobs."""

from typing import Any


def progress_bar(shown: bool, total: int | None, description: str, unit: str) -> Any:
    """A tqdm bar on standard error, to use in a `with` block; a silent one unless `shown`."""
    from tqdm.auto import tqdm

    return tqdm(total=total, desc=description, unit=unit, disable=not shown, leave=False)
