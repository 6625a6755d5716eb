"""A fitted estimator from a run's checkpoint."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from experiments.patterns.data import LabelledSeries
from experiments.records import digest
from softdtw.estimators import PatternClassifier
from softdtw.estimators.patterns.candidates import SHAPE, strides
from softdtw.estimators.patterns.recordings import as_inputs
from softdtw.estimators.patterns.views import Scale, View


def saved_estimator(checkpoint: dict[str, Any]) -> PatternClassifier:
    """The estimator that a run trained, on the CPU."""
    model = checkpoint["config"]["model"]
    if not model["class_path"].startswith("experiments.patterns."):
        raise ValueError(f"the checkpoint is not of the patterns experiment: {model['class_path']}")
    estimator = PatternClassifier(**model["init_args"])
    return restore(estimator, checkpoint, lambda: _training_data(checkpoint))


def restore(
    estimator: PatternClassifier, checkpoint: dict[str, Any], data: Callable[[], LabelledSeries]
) -> PatternClassifier:
    """`estimator` with the checkpoint's weights. Only a checkpoint of 0.1.0 needs its `data`."""
    state = checkpoint["state_dict"]
    if "layout" not in checkpoint:
        return estimator.restore(*_migrated(state, data()))
    weights = {name.removeprefix("network."): each for name, each in state.items()}
    return estimator.restore(checkpoint["layout"], weights)


def _migrated(
    state: dict[str, Tensor], data: LabelledSeries
) -> tuple[dict[str, Any], dict[str, Tensor]]:
    """The layout and weights for a model of 0.1.0, which is one view of levels and slopes.

    That release stored neither the classes nor the standardisation, but took them from the data.
    """
    inputs = as_inputs(data.train.recordings, [])
    features = inputs.values.shape[2]
    view = View(strides(inputs.lengths, data.resolution)[0], False, SHAPE, tuple(range(features)))
    mean, spread = Scale(inputs, view.stride).standardization(view)
    group = {
        "mean": mean,
        "spread": spread,
        "importance": torch.ones(len(state["embedding.lengths"])),
    }
    weights = {f"groups.0.{name}": each for name, each in group.items()}
    weights["size_bins"] = mean[:0]
    for name, each in state.items():
        weights[f"groups.0.{name}" if name.startswith("embedding.") else name] = each
    layout = {
        "classes": sorted(set(data.train.labels or ())),
        "event_names": [],
        "features": features,
        "views": [view._asdict()],
    }
    return layout, weights


def _training_data(checkpoint: dict[str, Any]) -> LabelledSeries:
    config = checkpoint["config"]
    options = config["data"]["init_args"]
    if digest(options.get("path")) != checkpoint["data_digest"]:
        raise ValueError(
            f"a checkpoint of release 0.1.0 needs its training data, and {options['path']} has "
            "changed or is gone"
        )
    torch.manual_seed(config["seed_everything"])
    return LabelledSeries(**options)
