"""`rhohat hist`."""

from __future__ import annotations

from typing import Annotated, Any

from rhohat.choices import BinRule
from rhohat.cli import arguments as shared
from rhohat.cli.arguments import as_interval, as_values, option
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
    rule: Annotated[BinRule | None, option("Bins", "How to choose the bins. The default is fd.")] = None,
    bins: Annotated[int | None, option("Bins", "A number of equal bins.")] = None,
    width: Annotated[float | None, option("Bins", "The width of the bins; in seconds for times.")] = None,
    edges: Annotated[str | None, option("Bins", "The edges themselves, or a rule or count.", metavar="E,E,...")] = None,
    range: Annotated[str | None, option("Bins", "What the bins span, as in '0,10'.", metavar="LO,HI")] = None,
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
    """A histogram of a column, as a density.

    Example: `rhohat hist diamonds.csv -c price --bins 40 -o price.parquet`
    """
    given = dict(locals())
    from rhohat.cli.running import run
    from rhohat.histogram.build import hist_density
    from rhohat.histogram.edges import bin_edges

    if sum(choice is not None for choice in (None if rule == "fixed" else rule, bins, width, edges)) > 1:
        raise InputError("Give only one of --rule, --bins, --width and --edges: each of them decides the bins.")
    span = as_interval(range, "--range")

    def estimate(data: Any, **data_options: Any) -> Any:
        if width is not None:
            cuts = bin_edges(data, width=width, range=span, **data_options)
            return hist_density(data, cuts, normalize, flow=flow, **data_options)
        chosen = bins if bins is not None else _edges(edges) if edges else rule or "fd"
        return hist_density(data, chosen, normalize, range=span, flow=flow, **data_options)

    run(estimate, given)


def _edges(text: str) -> Any:
    return as_values(text, "--edges") if "," in text else int(text) if text.isdecimal() else text
