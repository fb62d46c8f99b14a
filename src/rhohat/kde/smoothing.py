"""Runs the right smoother on points that are fine enough for the tolerance."""

from __future__ import annotations

import math

from rhohat.density.curve import Curve
from rhohat.density.transforms import Transform
from rhohat.errors import InputError
from rhohat.kde import accuracy
from rhohat.kde.adaptive import BalloonSmoother, SamplePointSmoother
from rhohat.kde.debiasing import DebiasedSmoother
from rhohat.kde.recipe import Recipe
from rhohat.kde.reduction import Reduction
from rhohat.kde.smoother import Smoothed, Smoother
from rhohat.summary.points import Points


def smoother_for(recipe: Recipe, points: Points) -> Smoother:
    if recipe.plain_h:
        return DebiasedSmoother(recipe, points)
    kinds = {None: Smoother, "sample-point": SamplePointSmoother, "balloon": BalloonSmoother}
    return kinds[recipe.adaptive](recipe, points)


def within_tolerance(recipe: Recipe, reduction: Reduction) -> tuple[Smoother, Smoothed]:
    """Smooth on a lattice as fine as `tol` needs; and on the samples themselves if its bound then fails."""
    kernel, tol = recipe.kernel, recipe.tol
    reduction.refine(
        accuracy.lattice_width(kernel, min(recipe.h / (2 if recipe.plain_h else 1), recipe.pilot_h or math.inf), tol)
    )
    smoother = smoother_for(recipe, reduction.points)
    if recipe.adaptive and reduction.refine(accuracy.lattice_width(kernel, smoother.narrowest / 2, tol)):
        smoother = smoother_for(recipe, reduction.points)
    smoothed = smoother.smoothed
    if not reduction.width:
        return smoother, smoothed
    error = accuracy.lattice_error(kernel, smoother.narrowest, reduction.width, reduction.cell_spread, smoothed.peak)
    # Condensing on cells as wide as the lattice's own changes nothing, and is already counted.
    counted = (
        smoother.condenses
        and not recipe.plain_h
        and reduction.width == accuracy.lattice_width(kernel, smoother.narrowest, tol)
    )
    error = smoothed.error + (0.0 if counted else error)
    if error > tol and not kernel.is_gaussian and reduction.survey.samples.is_whole and reduction.refine(0.0):
        return within_tolerance(recipe, reduction)
    return smoother, smoothed._replace(error=error)


def normalised(smoothed: Smoothed, bounds: tuple[float, float], transform: Transform) -> tuple[Curve, float]:
    # The tail beyond a soft bound may have run into a hard one.
    pieces = smoothed.pieces.between(*smoothed.ruler.interval(transform.interval(bounds)))
    mass = float(pieces.masses.sum())
    if not 0 < mass < math.inf:
        raise InputError("The estimate has no finite mass: h is far from the scale of the data. Rescale one of them.")
    return Curve(pieces.scaled(1 / mass), bounds, transform, smoothed.ruler), mass
