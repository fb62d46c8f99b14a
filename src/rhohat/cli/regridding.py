"""The work of `rhohat regrid`."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from rhohat.cli.findings import Findings
from rhohat.engine.parts import connected
from rhohat.errors import InputError
from rhohat.grid.build import grid_density
from rhohat.grid.density import GridDensity
from rhohat.grid.regrid import regrid
from rhohat.histogram.density import Histogram
from rhohat.loading import load


def regridded(given: Mapping[str, Any], factors: Any) -> Findings:
    options = {name: given[name] for name in ("crop", "missing", "min_coverage", "tol", "subcells")}
    described = {
        name: given[name]
        for name in ("variable", "coords", "dims", "quantity", "radius", "unit", "reference_mass", "rescale")
    }
    is_saved, cluster = not any(map(described.get, list(described)[1:])), given["scheduler"]
    with connected(cluster) if cluster else contextlib.nullcontext(), _opened(given["file"], is_saved) as source:
        if cluster and hasattr(source, "chunk"):
            source = source.chunk("auto")
        if not isinstance(source, GridDensity | Histogram):
            source = grid_density(source, **described, tol=given["tol"], meta={"source": given["file"].name})
        if given["like"]:
            with _opened(given["like"], saved=True) as target:
                return Findings(regrid(source, target, coords=given["like_coords"], **options))
        resample = source.coarsen if given["coarsen"] else source.refine
        return Findings(resample(factors, **(options if isinstance(source, GridDensity) else {})))


@contextlib.contextmanager
def _opened(path: Path, saved: bool) -> Iterator[Any]:
    """A lazy dataset with its times undecoded, so that any calendar passes through; or, if `saved`, a result."""
    import xarray

    if path.suffix.lower() == ".parquet":
        yield _grid_or_histogram(path)
        return
    try:
        if not path.is_file():
            raise OSError(0, "there is no such file")
        dataset = xarray.open_dataset(
            path.absolute(), engine="netcdf4", decode_times=False, decode_timedelta=False, cache=False
        )
    except (OSError, ValueError) as error:
        raise InputError(
            f"Cannot read {path}: {getattr(error, 'strerror', error)}. Pass a whole NetCDF file."
        ) from error
    with dataset:
        # A saved grid on a sphere or a plane says all in CF terms, and so can be read lazily.
        settings = str(dataset.attrs.get("rhohat_settings", ""))
        plain = not settings or any(f'"system": "{system}"' in settings for system in ("latlon", "rotated"))
        yield dataset if plain or not saved else _grid_or_histogram(path)


def _grid_or_histogram(path: Path) -> Any:
    if not isinstance(result := load(path), GridDensity | Histogram):
        raise InputError(f"{path} holds a {result.KIND}, which has no cells. Pass a grid or a histogram.")
    return result
