"""The arguments that several commands share, and their text forms."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated, Any

import typer

from rhohat.choices import BandKind, WeightKind
from rhohat.errors import InputError


def option(panel: str, text: str, *names: str, metavar: str | None = None) -> Any:
    return typer.Option(*names, help=text, metavar=metavar, rich_help_panel=panel, show_default=False)


File = Annotated[Path, typer.Argument(help="A CSV, TSV or Parquet file.", metavar="FILE", show_default=False)]
Column = Annotated[
    list[str] | None,
    option(
        "Data",
        "The column's name or number. Optional if only one is numeric; repeat it for more axes.",
        "-c",
        "--column",
        metavar="COL",
    ),
]
Weights = Annotated[str | None, option("Data", "A column of weights.", "-w", "--weights", metavar="COL")]
Kind = Annotated[WeightKind, option("Data", "relative (default): only ratios matter. frequency: they count samples.")]
EffectiveSize = Annotated[
    float | None, option("Data", "The sample size for rules and errors, if samples are correlated.")
]
Mask = Annotated[str | None, option("Data", "A column in which true or 1 keeps the row.", metavar="COL")]
Unit = Annotated[list[str] | None, option("Data", "The unit of each column, for the manifest and the plot.")]
Meta = Annotated[list[str] | None, option("Data", "Provenance for the manifest. May be repeated.", metavar="KEY=VALUE")]

Device = Annotated[str | None, option("Data", "cuda runs the passes on a GPU.")]
Encoding = Annotated[str, option("Text files", "The file's encoding. The default is UTF-8.")]
Delimiter = Annotated[str | None, option("Text files", "One character, or 'tab'. Found from the file by default.")]
Decimal = Annotated[str | None, option("Text files", "A point or a comma, where the file leaves it in doubt.")]
Header = Annotated[bool | None, option("Text files", "Whether a row names the columns.", "--header/--no-header")]
DateFormat = Annotated[str | None, option("Text files", "For dates not in ISO 8601, such as %d/%m/%Y.")]

Output = Annotated[
    Path | None,
    option("Output", "Save the result: .nc, .parquet, .csv (table) or .json (manifest).", "-o", "--output"),
]
Plot = Annotated[Path | None, option("Output", "Save a figure: .png, .pdf or .svg.")]
Json = Annotated[bool, option("Output", "Print the manifest, and nothing else.", "--json")]
Levels = Annotated[
    list[float] | None,
    option(
        "Output",
        "Report and shade the highest-density region of this mass. May be repeated.",
        "--levels",
        "--hdr",
        metavar="MASS",
    ),
]
Modes = Annotated[bool, option("Output", "Report the modes.", "--modes")]
BandLevel = Annotated[
    float | None, option("Output", "Add a bootstrap band at this level, such as 0.95.", metavar="LEVEL")
]
BandKindName = Annotated[
    BandKind, option("Output", "simultaneous (default) holds the whole curve; pointwise does not.")
]
At = Annotated[
    list[str] | None, option("Output", "Report the density and its error at these points.", metavar="X,X,...")
]
Resamples = Annotated[int, option("Output", "The number of resamples for a band. The default is 1000.")]
Seed = Annotated[int, option("Output", "The seed for resampling. The default is 0.", "--seed", "--rng")]


def as_value(text: str, argument: str) -> Any:
    """A number, an ISO 8601 time, or None for an open end."""
    import numpy as np

    text = text.strip()
    if text.casefold() in ("", "none"):
        return None
    try:
        return float(text)
    except ValueError:
        try:
            return np.datetime64(text.removesuffix("Z"))
        except ValueError:
            raise InputError(f"{argument} holds {text!r:.40}. Give numbers, or ISO 8601 times.") from None


def as_values(text: str, argument: str) -> list[Any]:
    return [as_value(part, argument) for part in text.split(",")]


def as_points(texts: list[str], dimensions: int) -> Any:
    """In one dimension each text is a list of points, and in more it is one point."""
    import numpy as np

    rows = [as_values(text, "--at") for text in texts]
    if dimensions > 1 and {len(row) for row in rows} != {dimensions}:
        raise InputError(f"Each --at needs {dimensions} coordinates, separated by commas.")
    values = [value for row in rows for value in row]
    if None in values:
        raise InputError("--at has an empty entry. Give numbers, or ISO 8601 times.")
    points = np.array(values, dtype=object if len(set(map(type, values))) > 1 else None)
    return points.reshape(-1, dimensions) if dimensions > 1 else points


def each(values: list[Any] | None) -> Any:
    """An option that was given once holds for every axis."""
    return values[0] if values and len(values) == 1 else values or None


def number_or_name(text: str | None) -> Any:
    try:
        return text and float(text)
    except ValueError:
        return text


def as_interval(text: str | None, argument: str) -> tuple[Any, Any] | None:
    if text is None:
        return None
    ends = as_values(text, argument)
    if len(ends) != 2:
        raise InputError(f"{argument} must be LO,HI, with nothing for an open end, as in '0,'.")
    return ends[0], ends[1]
