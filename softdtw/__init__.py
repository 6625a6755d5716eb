"""Time-series alignment as a PyTorch loss.

Names load on first use, so that the command line can answer `--help` without importing torch.
"""

import importlib
from typing import TYPE_CHECKING, Any

from softdtw.core.pickles import register_released_modules

if TYPE_CHECKING:
    from softdtw import estimators as estimators
    from softdtw import files as files
    from softdtw import nn as nn
    from softdtw import plot as plot
    from softdtw.averaging.dtw import barycenter as barycenter
    from softdtw.averaging.gromov import gromov_barycenter as gromov_barycenter
    from softdtw.averaging.kmeans import kmeans as kmeans
    from softdtw.averaging.resampling import resample as resample
    from softdtw.bands import Itakura as Itakura
    from softdtw.divergences import soft_dtw_divergence as soft_dtw_divergence
    from softdtw.functional import alignment as alignment
    from softdtw.functional import alignment_from_cost as alignment_from_cost
    from softdtw.functional import dtw as dtw
    from softdtw.functional import soft_dtw as soft_dtw
    from softdtw.functional import soft_dtw_from_cost as soft_dtw_from_cost
    from softdtw.functional import warping_path as warping_path
    from softdtw.functional import warping_path_from_cost as warping_path_from_cost
    from softdtw.gromov import frame_wasserstein as frame_wasserstein
    from softdtw.gromov import gromov_alignment as gromov_alignment
    from softdtw.gromov import gromov_dtw as gromov_dtw
    from softdtw.gromov import gromov_dtw_divergence as gromov_dtw_divergence
    from softdtw.rewards import alignment_rewards as alignment_rewards
    from softdtw.search import find as find
    from softdtw.sets.neighbors import nearest_neighbors as nearest_neighbors
    from softdtw.sets.pairwise import pairwise as pairwise
    from softdtw.sets.transport import sinkhorn_divergence as sinkhorn_divergence
    from softdtw.sets.transport import (
        sinkhorn_divergence_from_cost as sinkhorn_divergence_from_cost,
    )
    from softdtw.steps import Steps as Steps

_HOMES = {
    "Itakura": "bands",
    "Steps": "steps",
    "alignment": "functional",
    "alignment_from_cost": "functional",
    "alignment_rewards": "rewards",
    "barycenter": "averaging.dtw",
    "dtw": "functional",
    "find": "search",
    "frame_wasserstein": "gromov",
    "gromov_alignment": "gromov",
    "gromov_barycenter": "averaging.gromov",
    "gromov_dtw": "gromov",
    "gromov_dtw_divergence": "gromov",
    "kmeans": "averaging.kmeans",
    "nearest_neighbors": "sets.neighbors",
    "pairwise": "sets.pairwise",
    "resample": "averaging.resampling",
    "sinkhorn_divergence": "sets.transport",
    "sinkhorn_divergence_from_cost": "sets.transport",
    "soft_dtw": "functional",
    "soft_dtw_divergence": "divergences",
    "soft_dtw_from_cost": "functional",
    "warping_path": "functional",
    "warping_path_from_cost": "functional",
}
__all__ = [*_HOMES, "nn"]
register_released_modules()


def __getattr__(name: str) -> Any:
    if name in ("estimators", "files", "nn", "plot"):
        return importlib.import_module(f"softdtw.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module 'softdtw' has no attribute {name!r}")
    globals()[name] = getattr(importlib.import_module(f"softdtw.{_HOMES[name]}"), name)
    return globals()[name]


def __dir__() -> list[str]:
    return [*__all__, "estimators", "files", "plot"]
