"""`regrid`, and the check that it conserved mass."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, get_args

import numpy as np

from rhohat.arrays import Array
from rhohat.choices import Missing
from rhohat.errors import ConservationError, InputError, check_choice, check_count, check_number

DEFAULT_TOL = 1e-6


@dataclass(frozen=True)
class RegridOptions:
    coords: Any = None
    crop: bool = False
    missing: str = "unknown"
    min_coverage: float = 0.0
    tol: float = DEFAULT_TOL
    subcells: int | None = None


def regrid(
    density: Any,
    edges: Any,
    *,
    coords: Any = None,
    crop: bool = False,
    missing: Missing = "unknown",
    min_coverage: float = 0,
    tol: float = DEFAULT_TOL,
    subcells: int | None = None,
) -> Any:
    """A grid or a histogram on new cells, with its mass conserved in every slice.

    Parameters
    ----------
    density
        A `GridDensity`, a `Histogram`, or an xarray object as `grid_density` takes it.
    edges
        The new edges, one array for each axis; or an xarray object or a density that has them.
    coords
        The system of the new cells, if it differs from the source's.
    crop
        Allow the new cells to leave mass out, and record how much.
    missing
        "unknown": `rho` is the mean over a cell's known part. "zero": what is missing is empty.
    min_coverage
        A cell with a smaller known share becomes missing. The mass that it held is recorded.
    subcells
        Between systems, the parts per axis into which a source cell is cut.

    Raises
    ------
    ConservationError
        If a slice's mass changes by more than `tol`, relative to the mass of its absolute values.

    Examples
    --------
    >>> from rhohat import grid_density
    >>> regrid(grid_density([4, 2, 1], [0, 1, 3, 7]), [0, 3.5, 7]).cell_mass
    array([8.5, 3.5])
    """
    options = RegridOptions(
        coords,
        bool(crop),
        check_choice(missing, "missing", get_args(Missing)),
        check_number(min_coverage, "min_coverage", 0, 1, closed=True),
        check_number(tol, "tol", 0, 1, closed=True),
        None if subcells is None else check_count(subcells, "subcells"),
    )
    if hasattr(density, "dims") and hasattr(density, "attrs"):
        from rhohat.grid.build import grid_density  # Its result's class imports this module.

        density = grid_density(density)
    if not hasattr(density, "with_cells"):
        raise InputError(
            f"regrid needs a grid or a histogram, not {type(density).__name__}. Make one with grid_density."
        )
    return density.with_cells(edges, options)


def relative_errors(difference: Array, reference: Array, size: Array) -> Array:
    """|difference| / max(|reference|, Σ|ρ|V), which stays meaningful for a signed field that totals 0."""
    scale = np.maximum(np.abs(reference), size)
    return np.abs(difference) / np.where(scale > 0, scale, 1.0)


def check_conserved(
    before: Array, size: Array, after: Array, lost: Array, *, crop: bool, tol: float, lost_size: Array | None = None
) -> float:
    """The largest relative error of any slice. What is `lost` outside the new cells is an error unless `crop`."""
    errors = relative_errors(after + (lost if crop else 0) - before, before, size)
    outside = relative_errors(lost if lost_size is None else lost_size, before, size)
    errors = errors if crop else np.maximum(errors, outside)
    worst = np.unravel_index(np.argmax(errors), np.shape(errors))
    if not errors[worst] <= tol:
        where = f" in slice {tuple(map(int, worst))}" if worst else ""
        cut = not crop and outside[worst] > tol
        remedy = (
            "The new cells leave part of it out: widen them, or pass crop=True."
            if cut
            else "Raise tol, if that is acceptable."
        )
        raise ConservationError(
            f"The mass{where} would change from {before[worst]:.12g} to {after[worst]:.12g}: a relative error of "
            f"{errors[worst]:.3g}, above tol={tol:g}. {remedy}"
        )
    return float(errors[worst])
