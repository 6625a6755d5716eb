"""A pickle names the module of each class and function, so it has to find those that moved."""

import importlib
import sys
from types import ModuleType
from typing import Any

# Where release 0.1.0 had a name that a pickle may hold, and where it is now.
_MOVED = {
    "all_pairs": {"pairwise": "sets.pairwise"},
    "clustering": {"Clusters": "averaging.kmeans", "kmeans": "averaging.kmeans"},
    "gromov.piece": {"Solution": "gromov.functional"},
    "gromov_averaging": {
        "GromovBarycenter": "averaging.gromov",
        "gromov_barycenter": "averaging.gromov",
    },
    "neighbors": {"nearest_neighbors": "sets.neighbors"},
    "transport": {
        "sinkhorn_divergence": "sets.transport",
        "sinkhorn_divergence_from_cost": "sets.transport",
    },
}


class _MovedModule(ModuleType):
    def __getattr__(self, name: str) -> Any:
        homes = _MOVED[self.__name__.removeprefix("softdtw.")]
        if name not in homes:
            raise AttributeError(f"module {self.__name__!r} has no attribute {name!r}")
        return getattr(importlib.import_module(f"softdtw.{homes[name]}"), name)


def register_released_modules() -> None:
    """Let `pickle` find the modules in `_MOVED`. Nothing is imported until it asks for a name."""
    sys.modules.update({f"softdtw.{name}": _MovedModule(f"softdtw.{name}") for name in _MOVED})
