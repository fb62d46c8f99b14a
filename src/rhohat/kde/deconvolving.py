"""The workflow for samples with known noise."""

from __future__ import annotations

from rhohat.density.curve import REAL_LINE, Curve
from rhohat.density.support import Support
from rhohat.density.transforms import IDENTITY
from rhohat.kde import accuracy
from rhohat.kde.deconvolution import Deconvolution, Filter, Regularization, choose_bandwidth
from rhohat.kde.kernels import GAUSSIAN
from rhohat.kde.noise import as_noise
from rhohat.kde.options import Options
from rhohat.kde.recipe import Recipe
from rhohat.kde.reduction import Reduction
from rhohat.kde.report import Outcome
from rhohat.kde.smoothing import normalised
from rhohat.summary.survey import Survey


def deconvolve(survey: Survey, options: Options) -> Outcome:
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
    curve, mass = normalised(smoothed, REAL_LINE, IDENTITY)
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
    facts = curve, mass * kept, error, recipe, support, reduction.width, notes, deconvolution
    return Outcome(*facts, deconvolution=record, raw=raw)
