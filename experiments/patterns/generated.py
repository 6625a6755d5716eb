"""Generated sets, in which what decides the class is known."""

import math

import torch
from torch import Tensor

from softdtw.estimators import Recording

MOTIFS = {"peak": [0, 1, 2, 1, 0], "step": [0, -1, -1, 1, 1, 0], "wave": [0, 1, -1, 1, -1, 0]}

COMMANDS = ("valve closed", "pump started")
CHATTER = ("door opened", "operator login", "filter check", "log rotated")
FAULTS = {  # the command that goes wrong, and what the pressure does after it
    "water hammer": ("valve closed", "ringing"),
    "leaking valve": ("valve closed", "dip"),
    "loose impeller": ("pump started", "ringing"),
    "air in pump": ("pump started", "dip"),
}
DISTURBANCES = {"ringing": [0, 2, -2, 1.5, -1.5, 1, -1, 0], "dip": [0, -2, -2.5, -1.5, 0]}


def planted(count: int) -> tuple[list[Tensor], list[str]]:
    """Drifting noise of 80 to 119 steps; somewhere in each, its class's motif at some speed."""
    labels = [[*MOTIFS][k % len(MOTIFS)] for k in range(count)]
    series = []
    for label in labels:
        length, width = _between(80, 120), _between(14, 26)
        start = _between(0, length - width)
        noise = 0.1 * torch.randn(length).cumsum(0) + 0.15 * torch.randn(length)
        noise[start : start + width] += _stretched(MOTIFS[label], width)
        series.append(noise[:, None])
    return series, labels


def machine_runs(count: int) -> tuple[list[Recording], list[str]]:
    """A pump's pressure and temperature over 250 to 349 steps, with its controller's log.

    Every run has both commands, one ringing and one dip, so neither the numbers nor the log tell
    the classes apart. The class is which disturbance closely follows which command.
    """
    labels = [[*FAULTS][k % len(FAULTS)] for k in range(count)]
    return [_machine_run(*FAULTS[label]) for label in labels], labels


def _machine_run(faulty_command: str, symptom: str) -> Recording:
    length = _between(250, 350)
    cycle = torch.sin(torch.arange(length) / _between(15, 30) + 2 * math.pi * torch.rand(()))
    pressure = 0.3 * cycle + 0.04 * torch.randn(length).cumsum(0) + 0.15 * torch.randn(length)
    temperature = 0.08 * torch.randn(length).cumsum(0) + 0.05 * torch.randn(length)
    # One happening in each quarter of the run. Leaving either kind out gives no hint of the class.
    quarter = length // 4
    starts = (torch.randperm(4) * quarter + torch.randint(8, quarter - 26, (4,))).tolist()
    (other_command,), (other_shape,) = {*COMMANDS} - {faulty_command}, {*DISTURBANCES} - {symptom}
    for shape, start in ((symptom, starts[0]), (other_shape, starts[1])):
        width = _between(16, 27)
        size = 0.7 + 0.6 * torch.rand(())
        pressure[start : start + width] += size * _stretched(DISTURBANCES[shape], width)
    log = [
        (start - 1 - 6 * float(torch.rand(())), command)
        for command, start in ((faulty_command, starts[0]), (other_command, starts[2]))
    ]
    for _ in range(_between(3, 9)):
        log.append(((length - 1) * float(torch.rand(())), CHATTER[_between(0, len(CHATTER))]))
    values = torch.stack([4 + 0.3 * pressure, 60 + temperature], 1)  # bar and °C
    return Recording(values, sorted((round(time, 1), name) for time, name in log))


def _between(least: int, beyond: int) -> int:
    return int(torch.randint(least, beyond, ()))


def _stretched(knots: list[float] | list[int], width: int) -> Tensor:
    line = torch.tensor(knots, dtype=torch.float32)[None, None]
    return torch.nn.functional.interpolate(line, width, mode="linear", align_corners=True)[0, 0]
