"""The GPU targets, through the public functions: `python -m benchmarks.gpu`.

Times are float32 wall times of value plus gradient, launches included. A peer runs in a process of
its own, with a time limit, because it may compile for long or fault on a size that it cannot do.
"""

import contextlib
import importlib.util
import re
import subprocess
import sys
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn.utils.rnn import pack_padded_sequence

import softdtw
from benchmarks.timing import duration, print_table, seconds, with_gradient

PEER_SECONDS = 120
LEAST_SPEED_UP = 2
"""Over every peer that runs on the card, on each row. This target holds on any card."""
Loss = Callable[..., Tensor]


class Row(NamedTuple):
    """`batch` pairs of `steps` steps: two series, or without `features` a matrix of costs."""

    batch: int
    steps: int
    features: int | None
    target: float | None = None
    """In seconds, on an H100."""
    divergence: bool = False
    band: int | None = None
    """With a band, each series also has its own length, from half of `steps` up."""

    def __str__(self) -> str:
        if self.features is None:
            return f"cost matrix, {self.batch} × {self.steps}²"
        kind = "SoftDTWLoss" if self.divergence else "series"
        kind += "" if self.band is None else f", ragged, band={self.band}"
        return f"{kind}, {self.batch} × {self.steps} × {self.features}"

    def inputs(self, device: str) -> list[Tensor]:
        if self.features is None:
            return [torch.rand(self.batch, self.steps, self.steps, device=device)]
        return list(torch.randn(2, self.batch, self.steps, self.features, device=device))

    def lengths(self) -> Tensor:
        """Those of x and of y, the same for every library. The first pair fills the padding."""
        seeded = torch.Generator().manual_seed(0)
        lengths = torch.randint(self.steps // 2, self.steps + 1, (2, self.batch), generator=seeded)
        return lengths.index_fill(1, torch.tensor(0), self.steps)


class Workload(NamedTuple):
    losses: tuple[Row, ...] = (
        Row(64, 100, 2, divergence=True),
        Row(256, 128, None, 0.25e-3),
        Row(64, 512, None, 0.4e-3),
        Row(32, 512, 64, 0.5e-3),
        Row(32, 800, 80, band=50),
        Row(256, 1024, None, 3e-3),
        Row(1, 4096, None, 4e-3),
    )
    replayed: Row = Row(256, 128, None, 0.1e-3)
    all_pairs: tuple[int, int, int] = (1024, 256, 3)
    gromov: Row = Row(4096, 64, 2, 20e-3)
    long_steps: int = 30_000


class Result(NamedTuple):
    name: str
    figure: str
    target: str = "-"
    met: bool | None = None
    seconds: float | None = None


def softdtw_loss(row: Row, device: str) -> Loss:
    if row.features is None:
        return softdtw.soft_dtw_from_cost
    if row.band is not None:
        x_lengths, y_lengths = row.lengths().to(device)
        return partial(softdtw.soft_dtw, x_lengths=x_lengths, y_lengths=y_lengths, band=row.band)
    return softdtw.nn.SoftDTWLoss() if row.divergence else softdtw.soft_dtw


def three_terms(loss: Loss) -> Loss:
    """The work of a divergence, in the quickest way that a peer has: as one batch."""
    return lambda x, y: loss(torch.cat([x, x, y]), torch.cat([y, x, y]))


def pysdtw_loss(row: Row, device: str) -> Loss:
    from pysdtw import SoftDTW

    make = partial(SoftDTW, gamma=1.0, use_cuda=device == "cuda", bandwidth=row.band)
    if row.features is None:
        of_first = make(dist_func=lambda cost, _: cost)
        return lambda cost: of_first(cost, cost)
    loss = make()
    if row.band is not None:
        pack = partial(pack_padded_sequence, batch_first=True, enforce_sorted=False)
        x_lengths, y_lengths = row.lengths()
        return lambda x, y: loss(pack(x, x_lengths), pack(y, y_lengths))
    return three_terms(loss) if row.divergence else loss


def ddtw_loss(row: Row, device: str) -> Loss:
    from ddtw import SDTW

    loss = SDTW(gamma=1.0, backend="cuda_cpp" if device == "cuda" else "cpu_numba")
    if row.features is None:
        return lambda cost: loss(C=cost)
    if row.band is not None:  # it has lengths, but no band
        x_lengths, y_lengths = row.lengths().to(device)
        return partial(loss, list_N=x_lengths, list_M=y_lengths)
    return three_terms(loss) if row.divergence else loss


PEERS = {"pysdtw": pysdtw_loss, "ddtw": ddtw_loss}


def time_loss(row: Row, make: Callable[[Row, str], Loss], device: str) -> float:
    return seconds(with_gradient(make(row, device), *row.inputs(device)))


def time_peer(name: str) -> dict[str, float]:
    """The seconds of the rows that a peer finished, by name."""
    if importlib.util.find_spec(name) is None:
        return {}
    command = [sys.executable, "-m", "benchmarks.gpu", name]
    try:
        output = subprocess.run(command, stdout=subprocess.PIPE, timeout=PEER_SECONDS).stdout
    except subprocess.TimeoutExpired as stopped:
        output = stopped.stdout or b""
    return {
        row: float(time) for row, time in re.findall(r"(?m)^(.+)\t([\d.e-]+)$", output.decode())
    }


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


def timed(name: object, time: float, target: float | None) -> Result:
    if target is None:
        return Result(str(name), duration(time), seconds=time)
    return Result(str(name), duration(time), duration(target), time <= target, time)


def measure(work: Workload, device: str) -> Iterator[Result]:
    for row in work.losses:
        yield timed(row, time_loss(row, softdtw_loss, device), row.target)

    count, steps, features = work.all_pairs
    xs, ys = torch.randn(2, count, steps, features, device=device)
    for kind, metric, target in (("soft", softdtw.soft_dtw, 400), ("hard", softdtw.dtw, 1000)):
        rate = (count * steps) ** 2 / seconds(partial(softdtw.pairwise, xs, ys, metric)) / 1e9
        name = f"all pairs, {kind}, values, {count} × {steps} × {features}"
        yield Result(name, f"{rate:.0f} Gcell/s", f"{target} Gcell/s", rate >= target)

    time = seconds(with_gradient(softdtw.gromov_dtw, *work.gromov.inputs(device)))
    yield timed(f"Gromov-DTW, {work.gromov}", time, work.gromov.target)
    if device != "cuda":
        return

    job = with_gradient(softdtw.soft_dtw, *torch.randn(2, work.long_steps, 3, device=device))
    torch.cuda.reset_peak_memory_stats()
    before, time = torch.cuda.memory_allocated(), seconds(job)
    megabytes = (torch.cuda.max_memory_allocated() - before) / 1e6
    figure = f"{megabytes:.0f} MB, {duration(time)}"
    yield Result(f"series, 1 × {work.long_steps} × 3", figure, "200 MB", megabytes < 200)

    job = with_gradient(softdtw.soft_dtw_from_cost, *work.replayed.inputs(device))
    yield timed(f"{work.replayed}, as a CUDA graph", seconds(as_graph(job)), work.replayed.target)


def judged(text: str, met: bool | None) -> str:
    return text if met is None else f"{text}: {'met' if met else 'MISSED'}"


def report(work: Workload, device: str, peers: dict[str, dict[str, float]]) -> None:
    rows = []
    try:
        for name, figure, target, met, time in measure(work, device):
            others, lead = [times.get(name) for times in peers.values()], "-"
            if time and any(others):
                ratio = min(filter(None, others)) / time
                lead = judged(f"{ratio:.1f}", ratio >= LEAST_SPEED_UP)
            shown = [duration(each) if each else "-" for each in others]
            rows.append((name, figure, *shown, lead, judged(target, met)))
    finally:  # time on a card is scarce: a fault in one row should not lose those before it
        lead = f"times faster (at least {LEAST_SPEED_UP})"
        print_table(("input", "softdtw", *peers, lead, "H100 target"), rows)


def main(arguments: list[str]) -> None:
    if not torch.cuda.is_available():
        sys.exit("this benchmark needs a CUDA device")
    work = Workload()
    if arguments:
        for row in work.losses:
            with contextlib.suppress(Exception):  # past the peer's limits
                print(f"{row}\t{time_loss(row, PEERS[arguments[0]], 'cuda')}", flush=True)
        return
    peers = {name: time_peer(name) for name in PEERS}
    print(f"{torch.cuda.get_device_name()}, torch {torch.__version__}; -: absent or did not run")
    report(work, "cuda", peers)


if __name__ == "__main__":
    main(sys.argv[1:])
