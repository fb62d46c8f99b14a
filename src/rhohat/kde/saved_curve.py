"""What stands in for the samples in a saved estimate, which holds only the curve."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from rhohat.arrays import Floats
from rhohat.density.curve import Curve
from rhohat.density.fitting import fit
from rhohat.errors import InputError
from rhohat.kde.recipe import Recipe


def without_samples(curve: Curve, recipe: Recipe, slack: float) -> Curve:
    """A curve within `slack` of this one whose breaks do not spell out the samples, as a compact kernel's do."""
    if recipe.kernel.form == 0 or slack <= 0:
        cause = "with the uniform kernel" if recipe.kernel.form == 0 else f"with tol={recipe.tol:g}"
        raise InputError(
            f"An estimate {cause} can be saved only by saving the samples. "
            "Pass samples=True if the file may hold them, or choose another kernel or tol."
        )
    if recipe.kernel.is_gaussian or recipe.adaptive == "balloon":
        return curve
    pieces, step = curve.pieces, recipe.h / 4
    marks = np.unique(np.floor(pieces.breaks / step))
    breaks = np.unique(marks[:, None] + np.arange(-8, 10)) * step
    low, high = curve.to_ruler(np.array(curve.support))
    breaks = np.unique(np.clip(breaks, *((low, high) if np.isfinite(curve.support).any() else (-np.inf, np.inf))))
    heights = curve.heights.coefficients[:, 0]
    # The tolerance is a share of the peak in x, which a steep transform magnifies.
    steepest = float(curve.slope(pieces.breaks).max()) if curve.transform else 1.0
    fitted, _ = fit(lambda t: pieces(t, least=0.0), breaks, absolute=slack / 8 * heights.max() / steepest)
    return replace(curve, pieces=fitted.scaled(1 / fitted.masses.sum()))


def continued_log_density(curve: Curve, y: Floats, h: float) -> Floats:
    """The log density where a Gaussian curve has ended: a parabola from the end on either side, as one sample's is."""
    pieces = curve.pieces
    padded = np.concatenate(([False], pieces.live, [False]))
    logs = np.full(len(y), -np.inf)
    for side, rows in (
        (1, np.flatnonzero(pieces.live & ~padded[2:])),
        (-1, np.flatnonzero(pieces.live & ~padded[:-2])),
    ):
        # From the middle of the last piece, where its series is exact.
        ends = curve.ruler.inverse(pieces.breaks[rows] + pieces.widths[rows] / 2)
        heights = np.maximum(pieces.coefficients[rows, 0], 5e-324)
        slopes = np.minimum(side * pieces.coefficients[rows, 1] / heights * (2 * h / pieces.widths[rows]), 0)
        nearest = np.searchsorted(ends, y, side="right") - 1 if side > 0 else np.searchsorted(ends, y)
        exists = (nearest >= 0) & (nearest < len(ends))
        nearest = nearest[exists]
        distance = np.abs(y[exists] - ends[nearest]) / h
        with np.errstate(over="ignore"):
            continued = np.log(heights[nearest]) + distance * (slopes[nearest] - distance / 2)
        logs[exists] = np.logaddexp(logs[exists], continued)
    return logs
