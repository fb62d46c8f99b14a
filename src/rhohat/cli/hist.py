"""`rhohat hist`."""

from __future__ import annotations

from typing import Annotated, Any, get_args

from rhohat.choices import BinRule
from rhohat.cli import arguments as shared
from rhohat.cli.arguments import as_interval, as_values, each, option
from rhohat.errors import InputError


def hist(
    file: shared.File,
    column: shared.Column = None,
    weights: shared.Weights = None,
    weight_kind: shared.Kind = "relative",
    n_eff: shared.EffectiveSize = None,
    mask: shared.Mask = None,
    unit: shared.Unit = None,
    meta: shared.Meta = None,
    device: shared.Device = None,
    rule: Annotated[list[str] | None, option("Bins", f"{', '.join(get_args(BinRule))}. The default is fd.")] = None,
    bins: Annotated[list[int] | None, option("Bins", "A number of bins.")] = None,
    width: Annotated[list[float] | None, option("Bins", "The width of the bins; in seconds for times.")] = None,
    edges: Annotated[
        list[str] | None, option("Bins", "The edges themselves, or a rule or count.", metavar="E,E,...")
    ] = None,
    range: Annotated[list[str] | None, option("Bins", "What the bins span, as in '0,10'.", metavar="LO,HI")] = None,
    flow: Annotated[bool, option("Bins", "Add outer bins for samples beyond the edges.", "--flow")] = False,
    normalize: Annotated[bool, option("Bins", "Mass 1 (the default), or counts over widths.")] = True,
    output: shared.Output = None,
    plot: shared.Plot = None,
    as_json: shared.Json = False,
    levels: shared.Levels = None,
    modes: shared.Modes = False,
    at: shared.At = None,
    band: shared.BandLevel = None,
    band_kind: shared.BandKindName = "simultaneous",
    n_boot: shared.Resamples = 1000,
    seed: shared.Seed = 0,
    encoding: shared.Encoding = "utf-8",
    delimiter: shared.Delimiter = None,
    decimal: shared.Decimal = None,
    header: shared.Header = None,
    date_format: shared.DateFormat = None,
) -> None:
    """A histogram of one or more columns, as a density.

    Give an option under Bins once for all axes, or once for each.

    Example: `rhohat hist diamonds.csv -c price --bins 40 -o price.parquet`
    """
    given = dict(locals())
    from rhohat.cli.running import run
    from rhohat.histogram.build import hist_density
    from rhohat.histogram.edges import bin_edges

    if edges and (rule or bins or width):
        raise InputError("--edges decides the bins by itself. Leave --rule, --bins and --width out.")
    span = each([as_interval(text, "--range") for text in range or ()])

    def estimate(data: Any, **data_options: Any) -> Any:
        if width or (rule and bins):
            cuts = bin_edges(data, each(rule) or "fd", bins=each(bins), width=each(width), range=span, **data_options)
            return hist_density(data, cuts, normalize, flow=flow, **data_options)
        chosen = each(bins or rule or [_edges(text) for text in edges or ["fd"]])
        return hist_density(data, chosen, normalize, range=span, flow=flow, **data_options)

    run(estimate, given)


def _edges(text: str) -> Any:
    return as_values(text, "--edges") if "," in text else int(text) if text.isdecimal() else text
