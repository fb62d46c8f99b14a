"""`rhohat show`, `eval` and `verify`: the commands that read a saved result."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Annotated, Any

import typer

from rhohat.cli import arguments as shared
from rhohat.cli.arguments import as_points
from rhohat.errors import ChecksumError, ConservationError

Result = Annotated[
    Path, typer.Argument(help="A .nc or .parquet file that rhohat wrote.", metavar="RESULT", show_default=False)
]


def show(result: Result, output: shared.Output = None, plot: shared.Plot = None, as_json: shared.Json = False) -> None:
    """Summarise, plot or convert a saved result.

    Example: `rhohat show price.nc --plot price.png`
    """
    given = dict(locals())
    from rhohat.cli.findings import Findings
    from rhohat.cli.running import deliver
    from rhohat.loading import load

    deliver(lambda: Findings(load(result)), given, [result])


def evaluate(
    result: Result,
    at: Annotated[
        list[str],
        typer.Option(help="Points X,X,...; or, in several dimensions, one point. May be repeated.", metavar="X"),
    ],
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON instead of CSV.")] = False,
) -> None:
    """Print a saved density's values at some points, as CSV.

    Example: `rhohat eval price.nc --at 1000,5000`
    """
    import numpy as np

    from rhohat.density.manifest import plain
    from rhohat.loading import load

    density: Any = load(result)
    if density.KIND == "grid":
        names = density._layout.cell_dims
        x = as_points(at, len(names))
        values = density.at(x).reshape(-1, len(x))
        columns = {"rho" if len(values) == 1 else f"rho_{number}": row for number, row in enumerate(values)}
    else:
        x = as_points(at, len(density._axes))
        columns = {"pdf": density.pdf(x)} | ({"cdf": density.cdf(x)} if x.ndim == 1 else {})
    positions = {"x": x} if x.ndim == 1 else {f"x{number}": own for number, own in enumerate(x.T)}
    if as_json:
        print(json.dumps(plain(positions | columns)))
        return
    print(",".join(positions | columns))
    for row in zip(*(positions | columns).values(), strict=True):
        print(",".join(str(value if isinstance(value, np.datetime64) else float(value)) for value in row))


def verify(result: Result) -> None:
    """Check a saved result's checksum, and work out its mass again. The exit status is 1 if either is wrong.

    Example: `rhohat verify price.nc`
    """
    from rhohat.loading import load

    try:
        density = load(result)
    except ChecksumError as error:
        raise ConservationError(str(error)) from None
    error_found, allowed = density._mass_error, max(density.manifest["qc"]["eps_norm"], 1e-12)
    if not error_found <= allowed:
        raise ConservationError(f"The mass is off by {error_found:.3g}, above {allowed:g}. Make the result again.")
    print(f"ok: the checksum matches, and the mass is right to {max(error_found, 1e-16):.0e}")
