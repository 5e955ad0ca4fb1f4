"""Fast, exact k-means with careful seeding."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from seedbed.core.errors import InputError
    from seedbed.estimators.canopy import Canopy
    from seedbed.estimators.canopy_kmeans import CanopyKMeans
    from seedbed.estimators.canopy_mixture import CanopyMixture
    from seedbed.estimators.canopy_pairs import CanopyAgglomerative, CanopyDBSCAN
    from seedbed.estimators.glrm import GLRM
    from seedbed.estimators.grid_search import GridSearch
    from seedbed.estimators.kmeans import KMeans
    from seedbed.estimators.model_file import load
    from seedbed.estimators.starts import initial_centers
    from seedbed.tables.reading import read_table
    from seedbed.tables.scanned.source import scan
    from seedbed.tables.splitting import split

__all__ = [
    "GLRM",
    "Canopy",
    "CanopyAgglomerative",
    "CanopyDBSCAN",
    "CanopyKMeans",
    "CanopyMixture",
    "GridSearch",
    "InputError",
    "KMeans",
    "initial_centers",
    "load",
    "read_table",
    "scan",
    "split",
]

# Imported when first used, so that `seedbed --help` does not wait for numba.
_HOMES = {
    "Canopy": "estimators.canopy",
    "CanopyAgglomerative": "estimators.canopy_pairs",
    "CanopyDBSCAN": "estimators.canopy_pairs",
    "CanopyKMeans": "estimators.canopy_kmeans",
    "CanopyMixture": "estimators.canopy_mixture",
    "GLRM": "estimators.glrm",
    "GridSearch": "estimators.grid_search",
    "InputError": "core.errors",
    "KMeans": "estimators.kmeans",
    "initial_centers": "estimators.starts",
    "load": "estimators.model_file",
    "read_table": "tables.reading",
    "scan": "tables.scanned.source",
    "split": "tables.splitting",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'seedbed' has no attribute {name!r}")
    globals()[name] = value = getattr(import_module(f"seedbed.{_HOMES[name]}"), name)
    return value


def __dir__() -> list[str]:
    return __all__
