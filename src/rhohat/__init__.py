"""Fast, checked density estimation.

>>> import rhohat as rh
>>> round(float(rh.kde_build([0, 1, 3], h=1).pdf(1)), 6)
0.231635
"""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING, Any

from rhohat.errors import ConservationError, InputError, RhohatError
from rhohat.version import __version__

if TYPE_CHECKING:
    from rhohat.bayes.build import bayes_density
    from rhohat.bayes.density import BayesDensity
    from rhohat.density.manifest import manifest_schema
    from rhohat.density.pdfref import PdfRef, kde_eval, renormalize
    from rhohat.engine.progress import progress
    from rhohat.grid.build import grid_density, voxelize
    from rhohat.grid.density import GridDensity
    from rhohat.grid.regrid import regrid
    from rhohat.groups.build import by_group
    from rhohat.groups.mapping import Groups
    from rhohat.histogram.build import hist_density
    from rhohat.histogram.density import Histogram
    from rhohat.histogram.edges import bin_edges
    from rhohat.kde.build import kde_build
    from rhohat.kde.density import Kde
    from rhohat.loading import load
    from rhohat.samples.scan import scan
    from rhohat.stream.stream import Stream

# Each name loads on first use, so that importing the package does not import Numba.
_MODULES = {
    "PdfRef": "density.pdfref",
    "kde_eval": "density.pdfref",
    "renormalize": "density.pdfref",
    "hist_density": "histogram.build",
    "Histogram": "histogram.density",
    "bin_edges": "histogram.edges",
    "kde_build": "kde.build",
    "Kde": "kde.density",
    "grid_density": "grid.build",
    "voxelize": "grid.build",
    "GridDensity": "grid.density",
    "regrid": "grid.regrid",
    "progress": "engine.progress",
    "bayes_density": "bayes.build",
    "BayesDensity": "bayes.density",
    "load": "loading",
    "scan": "samples.scan",
    "Stream": "stream.stream",
    "by_group": "groups.build",
    "Groups": "groups.mapping",
    "manifest_schema": "density.manifest",
}

__all__ = [
    "BayesDensity",
    "ConservationError",
    "GridDensity",
    "Groups",
    "Histogram",
    "InputError",
    "Kde",
    "PdfRef",
    "RhohatError",
    "Stream",
    "__version__",
    "bayes_density",
    "bin_edges",
    "by_group",
    "grid_density",
    "hist_density",
    "kde_build",
    "kde_eval",
    "load",
    "manifest_schema",
    "progress",
    "regrid",
    "renormalize",
    "scan",
    "voxelize",
]


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'rhohat' has no attribute {name!r}")
    globals()[name] = getattr(importlib.import_module(f"rhohat.{_MODULES[name]}"), name)
    return globals()[name]


def __dir__() -> list[str]:
    return __all__
