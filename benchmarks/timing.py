"""Timing and tables for the benchmarks."""

import statistics
import time
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import torch


def seconds(job: Callable[[], Any], budget: float = 0.3, warm_up: bool = True) -> float:
    """The median wall time of `job`, repeated for about `budget` seconds and at least once."""

    def once() -> float:
        start = time.perf_counter()
        job()
        if torch.cuda.is_initialized():
            torch.cuda.synchronize()
        return time.perf_counter() - start

    if warm_up:
        once()
    times = [once()]
    while sum(times) < budget and len(times) < 5000:
        times.append(once())
    return statistics.median(times)


def in_turns(*jobs: Callable[[], Any], rounds: int = 5) -> list[float]:
    """The `seconds` of jobs that take turns, so that a slow spell of the machine meets them all."""
    times = [[seconds(job, budget=0.1) for job in jobs] for _ in range(rounds)]
    return [statistics.median(each) for each in zip(*times, strict=True)]


def with_gradient(loss: Callable[..., torch.Tensor], *inputs: torch.Tensor) -> Callable[[], Any]:
    """A job that computes `loss(*inputs)` and its gradient in the first input."""
    first = inputs[0].detach().requires_grad_()
    return lambda: torch.autograd.grad(loss(first, *inputs[1:]).sum(), first)


def duration(time_in_seconds: float) -> str:
    """A time with three digits and a fitting unit."""
    for unit, size in (("s", 1.0), ("ms", 1e-3)):
        if time_in_seconds >= size:
            return f"{time_in_seconds / size:.3g} {unit}"
    return f"{time_in_seconds * 1e6:.0f} µs"


def print_table(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    """Print a Markdown table, each row as soon as it is ready."""
    print("|", " | ".join(header), "|")
    print("|" + "---|" * len(header))
    for row in rows:
        print("|", " | ".join(map(str, row)), "|", flush=True)
    print()
