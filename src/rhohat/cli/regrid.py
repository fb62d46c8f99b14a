"""`rhohat regrid`."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated, Any

import typer

from rhohat.choices import Coordinates, Missing, Quantity
from rhohat.cli import arguments as shared
from rhohat.cli.arguments import option
from rhohat.errors import InputError


def regrid(
    file: Annotated[
        Path, typer.Argument(help="A NetCDF file, or a saved grid or histogram.", metavar="FILE", show_default=False)
    ],
    variable: Annotated[
        str | None, option("Source", "The field. Optional if there is only one.", "-v", "--variable")
    ] = None,
    coords: Annotated[Coordinates | None, option("Source", "The coordinate system, if the file does not say.")] = None,
    quantity: Annotated[Quantity | None, option("Source", "density (default), or total for amounts per cell.")] = None,
    radius: Annotated[float | None, option("Source", "Of the sphere. The default is the Earth's, in metres.")] = None,
    reference_mass: Annotated[float | None, option("Source", "The mass that each slice should have.")] = None,
    like: Annotated[Path | None, option("Target", "A NetCDF file with the new grid.")] = None,
    coarsen: Annotated[str | None, option("Target", "Join K cells along each axis.", metavar="K[,K]")] = None,
    refine: Annotated[str | None, option("Target", "Cut each cell into K along each axis.", metavar="K[,K]")] = None,
    crop: Annotated[bool, option("Target", "Allow the new grid to leave mass out.", "--crop")] = False,
    missing: Annotated[
        Missing, option("Target", "unknown (default): average what is known. zero: it is empty.")
    ] = "unknown",
    min_coverage: Annotated[float, option("Target", "A cell with a smaller known share becomes missing.")] = 0.0,
    tol: Annotated[float, option("Target", "The largest relative change of mass. The default is 1e-6.")] = 1e-6,
    output: shared.Output = None,
    plot: shared.Plot = None,
    as_json: shared.Json = False,
) -> None:
    """Move a field to another grid, and check that every slice keeps its mass.

    Example: `rhohat regrid rain.nc -v pr --like target.nc -o out.nc`
    """
    given = dict(locals())
    if sum(choice is not None for choice in (like, coarsen, refine)) != 1:
        raise InputError("Give exactly one of --like, --coarsen and --refine.")
    from rhohat.cli.regridding import regridded
    from rhohat.cli.running import deliver

    factors = None if like else _factors(coarsen or refine or "")
    deliver(lambda: regridded(given, factors), given, [path for path in (file, like) if path])


def _factors(text: str) -> Any:
    if not all(part.strip().isdecimal() for part in text.split(",")):
        raise InputError(f"{text!r:.40} is no factor. Give a whole number, or one for each axis, as in 2,4.")
    return [int(part) for part in text.split(",")] if "," in text else int(text)
