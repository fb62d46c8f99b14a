"""`rhohat kde`."""

from __future__ import annotations

import functools
from typing import Annotated, Any, get_args

from rhohat.choices import Adaptive, BandwidthRule, Boundary, KernelForm, KernelName, Structure, TransformName
from rhohat.cli import arguments as shared
from rhohat.cli.arguments import as_interval, each, number_or_name, option
from rhohat.errors import InputError

_PASSED_ON = (
    "kernel",
    "structure",
    "kernel_form",
    "rule",
    "transform",
    "debias",
    "adaptive",
    "alpha",
    "tau",
    "fs",
    "tol",
    "eps_norm",
)


def kde(
    file: shared.File,
    column: shared.Column = None,
    weights: shared.Weights = None,
    weight_kind: shared.Kind = "relative",
    n_eff: shared.EffectiveSize = None,
    mask: shared.Mask = None,
    unit: shared.Unit = None,
    meta: shared.Meta = None,
    device: shared.Device = None,
    times: Annotated[str | None, option("Data", "A column of times, for --tau.", metavar="COL")] = None,
    tau: Annotated[float | None, option("Data", "Weigh rows by exp(-age / tau); in seconds for dates.")] = None,
    kernel: Annotated[KernelName, option("Estimate", "The default is gaussian.")] = "gaussian",
    h: Annotated[list[float] | None, option("Estimate", "The bandwidth, in the transformed unit.", "--h", "-h")] = None,
    structure: Annotated[Structure, option("Estimate", "Of the bandwidth matrix. The default is full.")] = "full",
    kernel_form: Annotated[KernelForm | None, option("Estimate", "Of a compact kernel in several dimensions.")] = None,
    rule: Annotated[BandwidthRule | None, option("Estimate", "How to choose the bandwidth.")] = None,
    support: Annotated[list[str] | None, option("Estimate", "Bounds, as in '0,1' or '0,'.", metavar="LO,HI")] = None,
    boundary: Annotated[list[str] | None, option("Estimate", f"At a bound: {', '.join(get_args(Boundary))}.")] = None,
    transform: Annotated[TransformName | None, option("Estimate", "The coordinate to smooth in.")] = None,
    soft_bounds: Annotated[
        str | None, option("Estimate", "Where the data stop, though new data might not.", metavar="LO,HI")
    ] = None,
    debias: Annotated[bool | None, option("Estimate", "Remove the leading bias.", "--debias/--no-debias")] = None,
    adaptive: Annotated[Adaptive | None, option("Estimate", "Widen the kernels where data are sparse.")] = None,
    alpha: Annotated[float | None, option("Estimate", "How strongly to adapt, from 0 to 0.5.")] = None,
    pilot: Annotated[str | None, option("Estimate", "The adaptive pilot's rule or bandwidth.")] = None,
    noise: Annotated[
        str | None,
        option(
            "Estimate",
            "Remove normal, laplace, uniform (half-width), cauchy or logistic noise.",
            metavar="LAW:SCALE",
        ),
    ] = None,
    regularization: Annotated[
        str | None, option("Estimate", "Tikhonov's lambda, or truncation:THRESHOLD.", metavar="VALUE")
    ] = None,
    fs: Annotated[float | None, option("Estimate", "The sampling rate for U_w and ENBW.")] = None,
    tol: Annotated[
        float | None, option("Estimate", "The largest error over the peak: 1e-6, or 1e-3 for several columns.")
    ] = None,
    eps_norm: Annotated[float, option("Estimate", "The mass check's tolerance. The default is 1e-6.")] = 1e-6,
    output: shared.Output = None,
    plot: shared.Plot = None,
    as_json: shared.Json = False,
    samples: Annotated[bool, option("Output", "Let the saved file hold the samples.", "--samples")] = False,
    levels: shared.Levels = None,
    modes: shared.Modes = False,
    at: shared.At = None,
    stderr: Annotated[bool, option("Output", "Add the standard error to the saved table.", "--stderr")] = False,
    derivative: Annotated[int | None, option("Output", "Add this derivative to -o and --at.", metavar="ORDER")] = None,
    band: shared.BandLevel = None,
    band_kind: shared.BandKindName = "simultaneous",
    h_interval: Annotated[float | None, option("Output", "Report an interval for h.", metavar="LEVEL")] = None,
    n_boot: shared.Resamples = 1000,
    seed: shared.Seed = 0,
    encoding: shared.Encoding = "utf-8",
    delimiter: shared.Delimiter = None,
    decimal: shared.Decimal = None,
    header: shared.Header = None,
    date_format: shared.DateFormat = None,
) -> None:
    """A kernel density estimate of one or more columns.

    The bandwidth, the support and a transform are chosen from the data unless you give them.
    Give --h, --support and --boundary once for all columns, or once for each.

    Example: `rhohat kde diamonds.csv -c price -o price.nc --plot price.png`
    """
    given = dict(locals())
    from rhohat.cli.running import run
    from rhohat.kde.build import kde_build

    options: dict[str, Any] = {name: given[name] for name in _PASSED_ON} | {
        "h": each(h),
        "support": each([as_interval(text, "--support") for text in support or ()]),
        "boundary": each([None if method == "none" else method for method in boundary or ()]),
        "soft_bounds": as_interval(soft_bounds, "--soft-bounds"),
        "pilot": number_or_name(pilot),
        "noise": noise and _noise(noise),
        "regularization": regularization and _regularization(regularization),
    }
    run(functools.partial(kde_build, **options), given)


def _regularization(text: str) -> Any:
    method, colon, value = text.partition(":")
    return (method, number_or_name(value)) if colon else number_or_name(text)


def _noise(text: str) -> Any:
    from scipy import stats

    law, _, size = text.partition(":")
    scale = number_or_name(size)
    if law not in ("normal", "laplace", "uniform", "cauchy", "logistic") or not isinstance(scale, float):
        raise InputError(f"--noise {text!r:.40} is not understood. Write LAW:SCALE, as in normal:0.5 or laplace:2.")
    return (
        stats.uniform(-scale, 2 * scale)
        if law == "uniform"
        else getattr(stats, law.replace("normal", "norm"))(0, scale)
    )
