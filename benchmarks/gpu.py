"""The GPU targets, through the public functions: `python -m benchmarks.gpu`.

Times are float32 wall times of value plus gradient, launches included. A peer runs in a process of
its own, with a time limit, because it may compile for long or fault on a size that it cannot do.
"""

import contextlib
import importlib.util
import subprocess
import sys
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor

import softdtw
from benchmarks.timing import duration, print_table, seconds, with_gradient

PEER_SECONDS = 60
Loss = Callable[..., Tensor]


class Row(NamedTuple):
    """`batch` pairs of `steps` steps: two series, or without `features` a matrix of costs."""

    batch: int
    steps: int
    features: int | None
    target: float

    def __str__(self) -> str:
        if self.features is None:
            return f"cost matrix, {self.batch} × {self.steps}²"
        return f"series, {self.batch} × {self.steps} × {self.features}"

    def inputs(self, device: str) -> list[Tensor]:
        if self.features is None:
            return [torch.rand(self.batch, self.steps, self.steps, device=device)]
        return list(torch.randn(2, self.batch, self.steps, self.features, device=device))


class Workload(NamedTuple):
    losses: tuple[Row, ...] = (
        Row(256, 128, None, 0.25e-3),
        Row(64, 512, None, 0.4e-3),
        Row(32, 512, 64, 0.5e-3),
        Row(256, 1024, None, 3e-3),
        Row(1, 4096, None, 4e-3),
    )
    replayed: Row = Row(256, 128, None, 0.1e-3)
    all_pairs: tuple[int, int, int] = (1024, 256, 3)
    gromov: Row = Row(4096, 64, 2, 20e-3)
    long_steps: int = 30_000


def pysdtw_losses(device: str) -> tuple[Loss, Loss]:
    from pysdtw import SoftDTW

    make = partial(SoftDTW, gamma=1.0, use_cuda=device == "cuda")
    of_first = make(dist_func=lambda cost, _: cost)
    return lambda cost: of_first(cost, cost), make()


def ddtw_losses(device: str) -> tuple[Loss, Loss]:
    from ddtw import SDTW

    loss = SDTW(gamma=1.0, backend="cuda_cpp" if device == "cuda" else "cpu_numba")
    return lambda cost: loss(C=cost), loss


PEERS = {"pysdtw": pysdtw_losses, "ddtw": ddtw_losses}


def time_loss(row: Row, of_cost: Loss, of_series: Loss, device: str) -> float:
    loss = of_cost if row.features is None else of_series
    return seconds(with_gradient(loss, *row.inputs(device)))


def time_peer(name: str) -> dict[str, str]:
    """The rows that a peer finished, by name."""
    if importlib.util.find_spec(name) is None:
        return {}
    command = [sys.executable, "-m", "benchmarks.gpu", name]
    try:
        output = subprocess.run(command, stdout=subprocess.PIPE, timeout=PEER_SECONDS).stdout
    except subprocess.TimeoutExpired as stopped:
        output = stopped.stdout or b""
    return dict(line.split("\t") for line in output.decode().splitlines() if line.count("\t") == 1)


def as_graph(job: Callable[[], Any]) -> Callable[[], None]:
    """Replays the launches of `job`, which first runs on a side stream, as capture requires."""
    stream, graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        job()
    torch.cuda.current_stream().wait_stream(stream)
    with torch.cuda.graph(graph, stream=stream):
        job()
    return graph.replay


def timed(name: object, time: float, target: float) -> tuple[str, str, str, bool]:
    return str(name), duration(time), duration(target), time <= target


def measure(work: Workload, device: str) -> Iterator[tuple[str, str, str, bool]]:
    """`(input, figure, target, met)` of each row."""
    for row in work.losses:
        time = time_loss(row, softdtw.soft_dtw_from_cost, softdtw.soft_dtw, device)
        yield timed(row, time, row.target)

    count, steps, features = work.all_pairs
    xs, ys = torch.randn(2, count, steps, features, device=device)
    for kind, metric, target in (("soft", softdtw.soft_dtw, 400), ("hard", softdtw.dtw, 1000)):
        rate = (count * steps) ** 2 / seconds(partial(softdtw.pairwise, xs, ys, metric)) / 1e9
        name = f"all pairs, {kind}, values, {count} × {steps} × {features}"
        yield name, f"{rate:.0f} Gcell/s", f"{target} Gcell/s", rate >= target

    time = seconds(with_gradient(softdtw.gromov_dtw, *work.gromov.inputs(device)))
    yield timed(f"Gromov-DTW, {work.gromov}", time, work.gromov.target)
    if device != "cuda":
        return

    job = with_gradient(softdtw.soft_dtw, *torch.randn(2, work.long_steps, 3, device=device))
    torch.cuda.reset_peak_memory_stats()
    before, time = torch.cuda.memory_allocated(), seconds(job)
    megabytes = (torch.cuda.max_memory_allocated() - before) / 1e6
    figure = f"{megabytes:.0f} MB, {duration(time)}"
    yield f"series, 1 × {work.long_steps} × 3", figure, "200 MB", megabytes < 200

    job = with_gradient(softdtw.soft_dtw_from_cost, *work.replayed.inputs(device))
    yield timed(f"{work.replayed}, as a CUDA graph", seconds(as_graph(job)), work.replayed.target)


def report(work: Workload, device: str, peers: dict[str, dict[str, str]]) -> None:
    rows = []
    try:
        for name, figure, target, met in measure(work, device):
            others = [times.get(name, "-") for times in peers.values()]
            rows.append((name, figure, *others, target, "met" if met else "MISSED"))
    finally:  # time on a card is scarce: a fault in one row should not lose those before it
        print_table(("input", "softdtw", *peers, "H100 target", ""), rows)


def main(arguments: list[str]) -> None:
    if not torch.cuda.is_available():
        sys.exit("this benchmark needs a CUDA device")
    work = Workload()
    if arguments:
        losses = PEERS[arguments[0]]("cuda")
        for row in work.losses:
            with contextlib.suppress(Exception):  # past the peer's limits
                print(f"{row}\t{duration(time_loss(row, *losses, 'cuda'))}", flush=True)
        return
    peers = {name: time_peer(name) for name in PEERS}
    print(f"{torch.cuda.get_device_name()}, torch {torch.__version__}; -: absent or did not run")
    report(work, "cuda", peers)


if __name__ == "__main__":
    main(sys.argv[1:])
