"""From samples to a checked kernel density estimate: support, transform, bandwidth, curve, manifest."""

from __future__ import annotations

import math
import time
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Literal, Unpack

import numpy as np

from rhohat.choices import Adaptive, BandwidthRule, Boundary, KernelForm, KernelName, Structure, TransformName
from rhohat.density.manifest import DEFAULT_EPS_NORM
from rhohat.errors import InputError
from rhohat.kde.bandwidth import Selection, no_spread_error, select_bandwidth
from rhohat.kde.cell_error import line_error
from rhohat.kde.debiasing import allowed_widening, usual_widening
from rhohat.kde.deconvolving import deconvolve
from rhohat.kde.density import Kde
from rhohat.kde.diagnostics import Evidence
from rhohat.kde.frame import Frame, choose_frame
from rhohat.kde.joint.build import build_joint
from rhohat.kde.joint.options import JointOptions
from rhohat.kde.line_density import LineKde
from rhohat.kde.options import Options
from rhohat.kde.recipe import Recipe
from rhohat.kde.reduction import Reduction
from rhohat.kde.report import Outcome, describe
from rhohat.kde.smoother import Smoothed
from rhohat.kde.smoothing import normalised, within_tolerance
from rhohat.samples.intake import DataOptions, as_samples
from rhohat.summary.census import refuse_infinite
from rhohat.summary.decay import with_decay
from rhohat.summary.survey import Survey

_WIDEST_KERNEL = 100
"""In lengths of a bounded support."""
_MADE_UP_MASS = 0.005


def kde_build(
    data: Any,
    kernel: KernelName = "gaussian",
    h: Any = None,
    rule: BandwidthRule | None = None,
    *,
    support: Any = None,
    boundary: Boundary | Sequence[Boundary | None] | None = None,
    transform: TransformName | None = None,
    soft_bounds: tuple[Any, Any] | None = None,
    debias: bool | None = None,
    widening: float | None = None,
    structure: Structure = "full",
    kernel_form: KernelForm | None = None,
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

    With no options, the bandwidth, the support, a transform and debiasing are all chosen from the data. With `h`
    and nothing else, the result is the formula above.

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
    soft_bounds
        Where the data stop abruptly, though new data might not. These are treated as bounds, but with a short
        tail beyond them that holds one sample's mass. The default estimator finds them itself.
    debias, widening
        Remove the leading bias by a second, multiplicative pass, which allows kernels `widening` times as wide as
        h. The default estimator does so if the data are smooth enough. With `h`, the widening is 1 unless given.
    structure, kernel_form
        For several columns: the form of the bandwidth matrix that a rule chooses, and whether a compact kernel is
        a product over the axes (the default for a diagonal H) or spherical. `h` may then be one number, one for
        each axis, or the matrix H; `support` and `boundary` may each differ by axis.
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
        The largest error against the exact sum, as a share of the peak. The default is 1e-6, or 1e-3 for several
        columns; 0 sums directly.

    Examples
    --------
    >>> round(float(kde_build([0, 1, 3], h=1, weights=[1, 2, 1]).pdf(1)), 6)
    0.273462
    """
    given = {name: value for name, value in locals().items() if name not in ("data", "times", "tau", "data_options")}
    started = time.perf_counter()
    samples = as_samples(data, times=times, **data_options)
    if (samples.timing is None) != (tau is None):
        raise InputError("Time decay needs both times and tau. Give both, or neither.")
    samples = samples if tau is None else with_decay(samples, tau)
    if len(samples.axes) > 1:
        return build_joint(samples, JointOptions.checked(samples.axes, **given), started)
    options = Options.checked(samples.axis, **given)
    if not samples.is_whole:
        options.refuse_without_rows()
    survey = Survey(samples)
    refuse_infinite(survey.census.infinite)
    if survey.low == survey.high and (options.h is None or isinstance(options.pilot, str)):
        raise no_spread_error()
    survey.complete_if_tied()
    outcome = _smooth(survey, options) if options.noise is None else deconvolve(survey, options)
    facts, rebuild = describe(survey, options, outcome, 1e3 * (time.perf_counter() - started))
    return LineKde(
        samples.axes,
        facts,
        outcome.curve,
        outcome.recipe,
        rebuild,
        outcome.smoother,
        outcome.evidence,
        outcome.raw,
    )


def _smooth(survey: Survey, options: Options) -> Outcome:
    frame = choose_frame(survey, options)
    transform, treatment = frame.treatment.transform, frame.treatment
    reduction = Reduction(survey.through(transform.forward) if transform else survey)

    def bandwidth(given: str | float) -> Selection:
        if not isinstance(given, str):
            return Selection(given)
        chosen = select_bandwidth(given, survey, reduction, treatment, frame.on_pilot)
        return replace(chosen, h=chosen.h * options.kernel.factor)

    selection = bandwidth(options.h or options.rule or "auto")
    recipe = _recipe(options, selection, frame, survey.size)
    if widening := _widening(recipe, options, selection, frame, survey.size):
        recipe = replace(recipe, h=widening * recipe.h, plain_h=recipe.h)
    if options.adaptive:
        pilot_h = selection.h if options.pilot is None else bandwidth(options.pilot).h
        alpha = 0.5 if options.alpha is None else options.alpha
        recipe = replace(recipe, adaptive=options.adaptive, alpha=alpha, pilot_h=pilot_h)
    smoother, smoothed = within_tolerance(recipe, reduction)
    if options.boundary in (None, "transform") and _makes_up_mass(recipe, smoothed, survey.size):
        recipe = replace(recipe, boundary="reflect")
        smoother, smoothed = within_tolerance(recipe, reduction)
    if (digest := survey.samples.digest) and digest.shapes:
        lost = line_error(digest.shapes, recipe.kernel, smoother.narrowest, transform, smoothed.peak)
        smoothed = smoothed._replace(error=smoothed.error + lost * (3 if recipe.plain_h else 1))
    bounds = frame.support.bounds
    if smoother.domain != recipe.bounds:  # A balloon estimate ends a little beyond the data.
        ends = transform.inverse(np.array(smoother.domain))
        low, high = np.where(np.equal(smoother.domain, recipe.bounds), bounds, ends).tolist()
        bounds = low, high
    curve, mass = normalised(smoothed, bounds, transform)
    evidence = Evidence.of(survey, reduction, treatment, selection.data, None if options.h else options.rule or "auto")
    return Outcome(
        curve=curve,
        mass=mass,
        error=smoothed.error,
        recipe=recipe,
        support=frame.support,
        cell_width=reduction.width,
        notes=[*frame.notes, *selection.notes],
        smoother=smoother,
        evidence=evidence,
        scores=frame.scores,
        soft_bounds=frame.soft_bounds,
    )


def _recipe(options: Options, selection: Selection, frame: Frame, size: float) -> Recipe:
    h, step = selection.h, selection.data.step if selection.data else 0.0
    bounds = frame.treatment.transform.interval(frame.treatment.bounds)
    if not 1e-305 < h < 1e305:
        raise InputError(f"The bandwidth comes out as {h:.3g}, beyond what floats can work with. Rescale the data.")
    if h > _WIDEST_KERNEL * (bounds[1] - bounds[0]):
        raise InputError(f"h={h:.6g} is over {_WIDEST_KERNEL} times the length of the support. Use a smaller h.")
    low, high = (1 / (size + 1) if math.isfinite(bound) else 0.0 for bound in frame.soft_bounds)
    # A line fitted to the one or two rounded values within a kernel's reach would be an artefact.
    coarse = options.is_default_estimator and h / options.kernel.factor < step
    method = "reflect" if options.adaptive or coarse else "linear"
    method = method if options.boundary in (None, "transform") else options.boundary
    bounded = any(map(math.isfinite, bounds))
    return Recipe(options.kernel.name, h, options.tol, bounds, method if bounded else "none", tail_masses=(low, high))


def _makes_up_mass(recipe: Recipe, smoothed: Smoothed, size: float) -> bool:
    """A line fitted to a pile at a bound nearly doubles it. Normalising would take that mass from all the rest."""
    return recipe.boundary == "linear" and smoothed.pieces.masses.sum() - 1 > max(_MADE_UP_MASS, size**-0.5)


def _widening(recipe: Recipe, options: Options, selection: Selection, frame: Frame, size: float) -> float | None:
    """How much wider than h the kernels of a debiased estimate are; None for no debiasing."""
    data = selection.data
    if options.debias is None:
        # The correction would sharpen an atom or coarse rounding along with everything else.
        suits = recipe.kernel.is_gaussian and data and not frame.treatment.ties.atoms and recipe.h >= data.step
        if not (options.is_default_estimator and suits):
            return None
    elif not options.debias:
        return None
    elif options.widening or options.h:
        return options.widening or 1.0
    # About the median, asinh flattens the peak, which gives the density of y finer detail than its width suggests.
    cautious = frame.treatment.transform.name == "asinh" and not recipe.finite_bounds
    widening = allowed_widening(data, recipe.h, cautious) if data else usual_widening(size)
    return widening if widening > 1 or options.debias else None
