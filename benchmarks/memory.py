"""Measuring memory, on Linux."""

from collections.abc import Callable
from pathlib import Path


def peak_megabytes(job: Callable[[], object]) -> float:
    def status(field: str) -> float:
        lines = Path("/proc/self/status").read_text().splitlines()
        return next(int(line.split()[1]) for line in lines if line.startswith(field)) / 1000

    Path("/proc/self/clear_refs").write_text("5")
    before = status("VmRSS")
    job()
    return status("VmHWM") - before
