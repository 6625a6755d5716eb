"""What a verb works on."""

import sys
from argparse import Namespace

import torch

import softdtw
from softdtw.core.inputs import Batch, as_set
from softdtw.files import Dataset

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
        self.settings = {
            "gamma": options.gamma,
            "band": options.band,
            "distance" if self.gromov else "cost": options.cost,
        }
        shown = [f"gamma {options.gamma:g}"] * (options.metric != "dtw")
        shown += [f"band {options.band}"] * (options.band is not None)
        self.title = f"{options.metric} ({', '.join([options.cost, *shown])})"
        self.planar = all(each.strokes for each in datasets)


def _on_device(dataset: Dataset, device: str) -> Batch:
    values, lengths = as_set(dataset.series, None, "series")
    return Batch(values.to(device), None if lengths is None else lengths.to(device))
