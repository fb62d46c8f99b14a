"""`rhohat bayes`."""

from __future__ import annotations

import functools
from pathlib import Path
from typing import Annotated, Any

from rhohat.choices import Splitting
from rhohat.cli import arguments as shared
from rhohat.cli.arguments import as_interval, as_values, each, number_or_name, option


def bayes(
    file: shared.File,
    column: shared.Column = None,
    weights: shared.Weights = None,
    weight_kind: shared.Kind = "relative",
    n_eff: shared.EffectiveSize = None,
    mask: shared.Mask = None,
    unit: shared.Unit = None,
    meta: shared.Meta = None,
    device: shared.Device = None,
    splits: Annotated[
        Splitting, option("Model", "free (default): unequal bins. equal: 1, 2, 4 ... equal ones.")
    ] = "free",
    bins: Annotated[list[int] | None, option("Model", "A bin count to average over. May be repeated.")] = None,
    prior: Annotated[str, option("Model", "Dirichlet's alpha (default 1), or 1/K.")] = "1",
    average: Annotated[bool, option("Model", "Average the binnings (the default), or take the best.")] = True,
    support: Annotated[list[str] | None, option("Model", "Bounds, as in '0,1' or '0,'.", metavar="LO,HI")] = None,
    edges: Annotated[list[str] | None, option("Model", "One fixed binning.", metavar="E,E,...")] = None,
    cells: Annotated[int | None, option("Model", "Cut only between this many equal cells.")] = None,
    plot_models: Annotated[Path | None, option("Output", "Save a figure of accuracy, complexity and weight.")] = None,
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
    """A Bayesian histogram of one to three columns: no bin count to choose, and error bars included.

    Example: `rhohat bayes faithful.csv -c eruptions --plot density.png --plot-models models.png`
    """
    given = dict(locals())
    from rhohat.bayes.build import bayes_density
    from rhohat.cli.running import run

    options: dict[str, Any] = {name: given[name] for name in ("splits", "average", "cells")} | {
        "bins": each(bins),
        "prior": number_or_name(prior),
        "support": each([as_interval(text, "--support") for text in support or ()]),
        "edges": each([as_values(text, "--edges") for text in edges or ()]),
    }
    run(functools.partial(bayes_density, **options), given)
