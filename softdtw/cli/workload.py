"""What a verb works on."""

import sys
from argparse import Namespace
from typing import Any

import torch

import softdtw
from softdtw.core.inputs import Batch, as_set
from softdtw.files import Dataset
from softdtw.nn.defaults import GAMMA, PENALTY_OVER_GAMMA

_FUNCTIONS = {
    "dtw": "dtw",
    "soft-dtw": "soft_dtw",
    "divergence": "soft_dtw_divergence",
    "gromov": "gromov_dtw",
}


class Workload:
    """The series of each file as `sets` on their device, and the `metric` with its `settings`."""

    def __init__(self, options: Namespace, datasets: list[Dataset]) -> None:
        if options.device != "cpu":
            count = torch.cuda.device_count() if torch.cuda.is_available() else 0
            if int(options.device.partition(":")[2] or 0) >= count:
                raise ValueError(f"--device {options.device}: torch finds {count} CUDA devices")
        self.options, self.datasets = options, datasets
        self.sets = [_on_device(each, options.device) for each in datasets]
        self.gromov, self.progress = options.metric == "gromov", sys.stderr.isatty()
        self.metric = getattr(softdtw, _FUNCTIONS[options.metric])
        self.settings = _settings(options)
        self.title = title_of(options.metric, self.settings)
        self.planar = all(each.strokes for each in datasets)


def _settings(options: Namespace) -> dict[str, Any]:
    """The metric's options. One that is left out is for the verb's own function to choose."""
    gamma, penalty, metric = options.gamma, options.warp_penalty, options.metric
    from_data = options.verb == "barycenter" and metric in ("soft-dtw", "gromov")
    if gamma is None and not from_data:
        gamma = 0.0 if metric in ("dtw", "gromov") else GAMMA
    if penalty is None and metric == "divergence":
        penalty = PENALTY_OVER_GAMMA * gamma
    settings = {
        "distance" if metric == "gromov" else "cost": options.cost,
        "gamma": gamma,
        "band": vars(options).get("band"),
        "warp_penalty": penalty,
        "steps": options.steps,
    }
    return {name: each for name, each in settings.items() if each is not None}


def title_of(metric: str, settings: dict[str, Any]) -> str:
    """Such as `divergence (l1, gamma 0.1, warp penalty 0.3)`."""
    shown = [
        each if isinstance(each, str) else f"{name.replace('_', ' ')} {each:g}"
        for name, each in settings.items()
        if (name, metric) != ("gamma", "dtw")
    ]
    return f"{metric} ({', '.join(shown)})"


def _on_device(dataset: Dataset, device: str) -> Batch:
    values, lengths = as_set(dataset.series, None, "series")
    return Batch(values.to(device), None if lengths is None else lengths.to(device))
