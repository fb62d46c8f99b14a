"""From samples to a checked kernel density estimate: support, transform, bandwidth, curve, manifest."""

from __future__ import annotations

import math
import time
from dataclasses import replace
from typing import Any, Literal, Unpack

import numpy as np

from rhohat.choices import Adaptive, BandwidthRule, Boundary, KernelName, TransformName
from rhohat.density.curve import Curve
from rhohat.density.manifest import DEFAULT_EPS_NORM
from rhohat.density.support import Support, declared_support, detect_support
from rhohat.density.transforms import IDENTITY, Transform
from rhohat.errors import InputError
from rhohat.kde import accuracy
from rhohat.kde.bandwidth import Selection, no_spread_error, select_bandwidth
from rhohat.kde.decay import with_decay
from rhohat.kde.deconvolution import Deconvolution, Filter, Regularization, choose_bandwidth
from rhohat.kde.density import Kde
from rhohat.kde.diagnostics import Evidence
from rhohat.kde.kernels import GAUSSIAN
from rhohat.kde.noise import as_noise
from rhohat.kde.options import Options
from rhohat.kde.recipe import Recipe
from rhohat.kde.reduction import Reduction
from rhohat.kde.report import Outcome, describe
from rhohat.kde.selection_data import Treatment
from rhohat.kde.smoothers import Smoothed, Smoother, smoother_for
from rhohat.kde.transform_choice import Choice, choose_transform, transform_named
from rhohat.samples.intake import DataOptions, samples_and_times
from rhohat.summary.survey import Survey

_WIDEST_KERNEL = 100
"""In lengths of a bounded support."""


def kde_build(
    data: Any,
    kernel: KernelName = "gaussian",
    h: Any = None,
    rule: BandwidthRule | None = None,
    *,
    support: tuple[Any, Any] | None = None,
    boundary: Boundary | None = None,
    transform: TransformName | None = None,
    structure: Literal["scalar", "diag", "full"] = "full",
    adaptive: Adaptive | Literal[False] | None = False,
    alpha: float | None = None,
    pilot: BandwidthRule | float | None = None,
    noise: Any = None,
    regularization: Any = None,
    times: Any = None,
    tau: Any = None,
    fs: float | None = None,
    tol: float | None = None,
    eps_norm: float = DEFAULT_EPS_NORM,
    **data_options: Unpack[DataOptions],
) -> Kde:
    """A kernel density estimate: f(x) = Σ pᵢ K((x - xᵢ) / h) / h  (S92-5).

    With no options, the bandwidth, the support and a transform are all chosen from the data. With `h` and
    nothing else, the result is the formula above.

    Parameters
    ----------
    h
        The Gaussian's standard deviation, or a compact kernel's half-width. Under a transform it is in the
        transformed unit.
    rule
        How to choose h: "auto" (Sheather-Jones, lowered by the improved equation), "plugin" (Sheather-Jones),
        "cv" and "lcv" (least-squares and likelihood cross-validation), "scott", "silverman" or "robust".
    support, boundary, transform
        `(lo, hi)` with None for an open end; what to do at a bound; and the coordinate to smooth in.
    structure
        The form of the bandwidth matrix. In one dimension all three are the same.
    adaptive, alpha, pilot
        Widen the kernels where a pilot estimate is low, by its power -alpha (default 1/2). `pilot` is that
        estimate's rule or bandwidth; by default it has h.
    noise, regularization
        Remove additive noise, given as a frozen SciPy distribution or a characteristic function.
        `regularization` is Tikhonov's λ, or `("truncation", threshold)`.
    times, tau
        Weigh each sample by exp(-age / tau).
    fs
        The sampling rate at which the manifest reports the kernel's U_w and ENBW.
    tol
        The largest error against the exact sum, as a share of the peak. The default is 1e-6; 0 sums directly.

    Examples
    --------
    >>> round(float(kde_build([0, 1, 3], h=1, weights=[1, 2, 1]).pdf(1)), 6)
    0.273462
    """
    started = time.perf_counter()
    if (times is None) != (tau is None):
        raise InputError("Time decay needs both times and tau. Give both, or neither.")
    samples, time_column = samples_and_times(data, times, **data_options)
    options = Options.checked(
        samples.axis,
        kernel=kernel,
        h=h,
        rule=rule,
        support=support,
        boundary=boundary,
        transform=transform,
        structure=structure,
        adaptive=adaptive,
        alpha=alpha,
        pilot=pilot,
        noise=noise,
        regularization=regularization,
        tol=tol,
        eps_norm=eps_norm,
        fs=fs,
    )
    decay = None
    if time_column is not None:
        samples, decay = with_decay(samples, time_column, tau)
    survey = Survey(samples)
    if infinite := survey.census.infinite:
        raise InputError(f"{infinite:,} of the samples are infinite. Correct them, or leave them out with mask.")
    if survey.low == survey.high and (options.h is None or isinstance(options.pilot, str)):
        raise no_spread_error()
    survey.complete_if_tied()
    outcome = _smooth(survey, options) if options.noise is None else _deconvolve(survey, options)
    facts, rebuild = describe(survey, options, outcome, decay, 1e3 * (time.perf_counter() - started))
    return Kde(
        outcome.curve,
        samples.axis,
        facts,
        outcome.recipe,
        rebuild,
        outcome.smoother,
        outcome.evidence,
        outcome.raw,
    )


def _smooth(survey: Survey, options: Options) -> Outcome:
    support = _support(survey, options)
    treatment = Treatment(survey.ties, support.bounds, IDENTITY, options.boundary == "periodic", survey.samples.n_eff)
    choice = (
        choose_transform(survey, treatment)
        if options.is_default_estimator
        else _stated_transform(survey, options, support)
    )
    transform = _transform(choice.name, survey, support)
    treatment = replace(treatment, transform=transform)
    reduction = Reduction(survey.through(transform.forward) if transform else survey)

    def bandwidth(given: str | float) -> Selection:
        if not isinstance(given, str):
            return Selection(given)
        chosen = select_bandwidth(given, survey, reduction, treatment, choice.on_pilot)
        return replace(chosen, h=chosen.h * options.kernel.factor)

    selection = bandwidth(options.h or options.rule or "auto")
    recipe = _recipe(options, selection.h, transform.interval(support.bounds))
    if options.adaptive:
        pilot_h = selection.h if options.pilot is None else bandwidth(options.pilot).h
        recipe = replace(
            recipe,
            adaptive=options.adaptive,
            alpha=0.5 if options.alpha is None else options.alpha,
            pilot_h=pilot_h,
        )
    smoother, smoothed = _within_tolerance(recipe, reduction)
    bounds = support.bounds
    if smoother.domain != recipe.bounds:
        bounds = _narrowed(bounds, smoother.domain, recipe.bounds, transform)
    curve, mass = _normalised(smoothed, bounds, transform)
    evidence = Evidence.of(survey, reduction, treatment, selection.data, None if options.h else options.rule or "auto")
    notes = [*support.notes, *selection.notes]
    return Outcome(
        curve,
        mass,
        smoothed.error,
        recipe,
        support,
        reduction.width,
        notes,
        smoother,
        evidence,
        choice.scores,
    )


def _support(survey: Survey, options: Options) -> Support:
    if options.support is not None:
        return declared_support(survey, options.support)
    if options.transform in ("log", "shifted-log", "probit"):  # These imply their usual bounds.
        top = math.inf if options.transform != "probit" else 1.0 if survey.high <= 1 else 100.0
        return declared_support(survey, (0.0, top) if survey.high > 0 else (-math.inf, 0.0))
    support = detect_support(survey) if options.h is None else Support()
    if options.boundary is not None and support.source is None:
        found = "h is given, so no bound is looked for" if options.h else "no bound was found in the data"
        raise InputError(f"boundary={options.boundary!r} needs a bound, and {found}. Give support=(lo, hi).")
    return support


def _stated_transform(survey: Survey, options: Options, support: Support) -> Choice:
    name = options.transform or "identity"
    if options.transform is None and options.boundary == "transform":
        on_bound = survey.low == support.bounds[0] or survey.high == support.bounds[1]
        name = "probit" if support.shape == "[a,b]" else "shifted-log" if on_bound else "log"
    return Choice(name, {}, None)


def _transform(name: str, survey: Survey, support: Support) -> Transform:
    transform = transform_named(name, support.bounds, survey.scales if name in ("asinh", "shifted-log") else None)
    if not all(map(math.isfinite, transform.interval((survey.low, survey.high)))):
        raise InputError(
            f"A sample lies on a bound of the support, which the {name} transform sends to infinity. "
            "Use boundary='linear', transform='shifted-log', or a wider support."
        )
    return transform


def _recipe(options: Options, h: float, bounds: tuple[float, float]) -> Recipe:
    if h > _WIDEST_KERNEL * (bounds[1] - bounds[0]):
        raise InputError(f"h={h:.6g} is over {_WIDEST_KERNEL} times the length of the support. Use a smaller h.")
    recipe = Recipe(options.kernel.name, h, options.tol, bounds)
    if not recipe.finite_bounds:
        return recipe
    default = "reflect" if options.adaptive else "linear"
    return replace(recipe, boundary=default if options.boundary in (None, "transform") else options.boundary)


def _within_tolerance(recipe: Recipe, reduction: Reduction) -> tuple[Smoother, Smoothed]:
    """Smooth on a lattice as fine as `tol` needs; and on the samples themselves if its bound then fails."""
    kernel, tol = recipe.kernel, recipe.tol
    reduction.refine(accuracy.lattice_width(kernel, min(recipe.h, recipe.pilot_h or math.inf), tol))
    smoother = smoother_for(recipe, reduction.points)
    if recipe.adaptive and reduction.refine(accuracy.lattice_width(kernel, smoother.narrowest / 2, tol)):
        smoother = smoother_for(recipe, reduction.points)
    smoothed = smoother.smoothed
    if not reduction.width:
        return smoother, smoothed
    error = accuracy.lattice_error(kernel, smoother.narrowest, reduction.width, reduction.cell_spread, smoothed.peak)
    # Condensing on cells as wide as the lattice's own changes nothing, and is already counted.
    counted = smoother.condenses and reduction.width == accuracy.lattice_width(kernel, smoother.narrowest, tol)
    error = smoothed.error + (0.0 if counted else error)
    if error > tol and not kernel.is_gaussian and reduction.refine(0.0):
        return _within_tolerance(recipe, reduction)
    return smoother, smoothed._replace(error=error)


def _narrowed(
    support: tuple[float, float],
    domain: tuple[float, float],
    bounds: tuple[float, float],
    transform: Transform,
) -> tuple[float, float]:
    """The support in x, with each end that the smoother's domain moved in y."""
    low, high = np.where(np.equal(domain, bounds), support, transform.inverse(np.array(domain))).tolist()
    return low, high


def _normalised(smoothed: Smoothed, bounds: tuple[float, float], transform: Transform) -> tuple[Curve, float]:
    mass = float(smoothed.pieces.masses.sum())
    if not 0 < mass < math.inf:
        raise InputError("The estimate has no finite mass: h is far from the scale of the data. Rescale one of them.")
    return Curve(smoothed.pieces.scaled(1 / mass), bounds, transform, smoothed.ruler), mass


def _deconvolve(survey: Survey, options: Options) -> Outcome:
    pilot = survey.pilot
    noise = as_noise(options.noise, pilot.scales.spread or options.h or 1.0)
    noise_filter = Filter(noise, Regularization.of(options.regularization, noise))
    h, mise = options.h, None
    notes: list[str] = []
    if h is None:
        h, mise, notes = choose_bandwidth(noise_filter, pilot, pilot.scales._replace(sigma=survey.sigma), survey.size)
    reduction = Reduction(survey)
    reduction.refine(accuracy.lattice_width(GAUSSIAN, h, options.tol))
    deconvolution = Deconvolution.of(noise_filter, reduction.points, h, options.tol)
    smoothed, clipped = deconvolution.clipped()
    curve, mass = _normalised(smoothed, Support().bounds, IDENTITY)
    # Noisy samples may lie outside the support of X, so it only crops the result.
    support = Support() if options.support is None else Support(options.support, "declared")
    curve, kept = curve.restricted(support.bounds)
    error = smoothed.error + accuracy.lattice_error(GAUSSIAN, h, reduction.width, 0.0, 1.0)
    recipe = Recipe(GAUSSIAN.name, h, options.tol, support.bounds, "renorm" if support.shape != "R" else "none")
    method, value = noise_filter.regularization
    record = {
        "noise": noise.description,
        "regularization": method,
        "lambda": value if method == "tikhonov" else None,
        "threshold": value if method == "truncation" else None,
        "clipped_mass": clipped,
        "mise": mise,
    }
    raw = Curve(deconvolution.raw.pieces, ruler=smoothed.ruler)
    return Outcome(
        curve,
        mass * kept,
        error,
        recipe,
        support,
        reduction.width,
        notes,
        deconvolution,
        None,
        {},
        record,
        raw,
    )
