"""Time-series alignment as a PyTorch loss.

Names load on first use, so that the command line can answer `--help` without importing torch.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from softdtw import files as files
    from softdtw import nn as nn
    from softdtw import plot as plot
    from softdtw.all_pairs import pairwise as pairwise
    from softdtw.averaging import barycenter as barycenter
    from softdtw.bands import Itakura as Itakura
    from softdtw.clustering import kmeans as kmeans
    from softdtw.divergences import soft_dtw_divergence as soft_dtw_divergence
    from softdtw.functional import alignment as alignment
    from softdtw.functional import alignment_from_cost as alignment_from_cost
    from softdtw.functional import dtw as dtw
    from softdtw.functional import soft_dtw as soft_dtw
    from softdtw.functional import soft_dtw_from_cost as soft_dtw_from_cost
    from softdtw.functional import warping_path as warping_path
    from softdtw.gromov import frame_wasserstein as frame_wasserstein
    from softdtw.gromov import gromov_alignment as gromov_alignment
    from softdtw.gromov import gromov_dtw as gromov_dtw
    from softdtw.gromov import gromov_dtw_divergence as gromov_dtw_divergence
    from softdtw.gromov_averaging import gromov_barycenter as gromov_barycenter
    from softdtw.neighbors import nearest_neighbors as nearest_neighbors
    from softdtw.transport import sinkhorn_divergence as sinkhorn_divergence
    from softdtw.transport import sinkhorn_divergence_from_cost as sinkhorn_divergence_from_cost

_HOMES = {
    "Itakura": "bands",
    "alignment": "functional",
    "alignment_from_cost": "functional",
    "barycenter": "averaging",
    "dtw": "functional",
    "frame_wasserstein": "gromov",
    "gromov_alignment": "gromov",
    "gromov_barycenter": "gromov_averaging",
    "gromov_dtw": "gromov",
    "gromov_dtw_divergence": "gromov",
    "kmeans": "clustering",
    "nearest_neighbors": "neighbors",
    "pairwise": "all_pairs",
    "sinkhorn_divergence": "transport",
    "sinkhorn_divergence_from_cost": "transport",
    "soft_dtw": "functional",
    "soft_dtw_divergence": "divergences",
    "soft_dtw_from_cost": "functional",
    "warping_path": "functional",
}
__all__ = [*_HOMES, "nn"]


def __getattr__(name: str) -> Any:
    if name in ("files", "nn", "plot"):
        return importlib.import_module(f"softdtw.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module 'softdtw' has no attribute {name!r}")
    globals()[name] = getattr(importlib.import_module(f"softdtw.{_HOMES[name]}"), name)
    return globals()[name]


def __dir__() -> list[str]:
    return [*__all__, "files", "plot"]
