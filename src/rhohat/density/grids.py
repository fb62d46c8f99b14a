"""Where to evaluate a curve so that straight lines between the points show it faithfully."""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from rhohat.arrays import Floats
from rhohat.density.curve import Curve

DEFAULT_POINTS = 1024

Density = Callable[[Floats], Floats]
"""The published values, which on a jump may differ from the curve's own."""

_MOST_DEFAULT_POINTS = 2**20
_TAIL_MASS = 1e-6
_MASS_ERROR = 5e-4


def grid(curve: Curve, pdf: Density, size: int | None, span: tuple[float, float] | None = None) -> Floats:
    """Evenly spaced points if the trapezoid rule then finds the mass, and otherwise points where it needs them.

    With no `size`, there are as many as that takes.
    """
    low, high = span or _extent(curve)
    even = _off_needles(curve, np.linspace(low, high, size or DEFAULT_POINTS))
    if len(even) < 16 or _is_resolved(curve, even) or _errors(curve, pdf, even).sum() < _MASS_ERROR:
        return even
    return _adapted(curve, pdf, size, low, high)


def view(curve: Curve, *, transformed: bool = False) -> tuple[float, float]:
    """The range that a picture should show: all of a light-tailed curve, and the bulk of a heavy-tailed one."""
    marks = curve.quantiles(np.array([2e-4, 0.02, 0.25, 0.75, 0.98, 1 - 2e-4]))
    ends = np.array(curve.support)
    if transformed:
        marks, ends = curve.transform.forward(marks), curve.transform.forward(ends)
    first, early, lower, upper, late, last = marks.tolist()
    fence = 8 * (upper - lower)
    # One outlier can be 2% of a small sample. If it is this far, showing it would shrink the bulk to a line.
    early, late = early if lower - early < 100 * fence else lower, late if late - upper < 100 * fence else upper
    low, high = max(first, min(lower - fence, early)), min(last, max(upper + fence, late))
    near = 0.05 * (high - low)
    shown = np.array([ends[0] if low - ends[0] < near else low, ends[1] if ends[1] - high < near else high])
    low, high = (curve.transform.inverse(shown) if transformed else shown).tolist()
    return low, max(high, math.nextafter(low, math.inf))


def _extent(curve: Curve) -> tuple[float, float]:
    """To a bound where the density reaches one, and otherwise to where the tail is negligible."""
    pieces = curve.pieces
    levels = np.cumsum(pieces.masses)
    first, last = np.searchsorted(levels, [_TAIL_MASS, levels[-1] - _TAIL_MASS])
    low, high = curve.from_ruler(pieces.breaks[[first, last + 1]]).tolist()
    return low, high


def _off_needles(curve: Curve, x: Floats) -> Floats:
    """A far outlier's kernel can be narrower than one float. No grid can show it, and a point on it would swell it."""
    if not curve.ruler or curve.transform:
        return x
    after = np.nextafter(x, np.inf)
    return np.where((curve.pdf(x) > 0) & (curve.pdf(after) == 0) & (curve.pdf(np.nextafter(x, -np.inf)) == 0), after, x)


def _is_resolved(curve: Curve, x: Floats) -> bool:
    """A cheap, sufficient test: a smooth curve with a point in every piece."""
    pieces = curve.pieces
    smooth = pieces.coefficients.shape[1] > 2 and not curve.transform
    return smooth and len(pieces) > 2 and x[1] - x[0] <= pieces.widths[1:-1].min() / 2


def _errors(curve: Curve, pdf: Density, x: Floats) -> Floats:
    heights = pdf(x)
    return np.abs((heights[1:] + heights[:-1]) / 2 * np.diff(x) - np.diff(curve.cdf(x)))


def _adapted(curve: Curve, pdf: Density, size: int | None, low: float, high: float) -> Floats:
    """Halve the worst intervals, counting in pieces, so that an empty gap of any length costs no points."""
    breaks = curve.pieces.breaks
    numbers = np.arange(len(breaks), dtype=float)

    def place(marks: Floats) -> Floats:
        x = np.clip(curve.from_ruler(np.interp(marks, numbers, breaks)), low, high)
        x[0], x[-1] = low, high
        return _off_needles(curve, x)

    most = size or _MOST_DEFAULT_POINTS
    least = size or DEFAULT_POINTS
    first, last = np.interp(curve.to_ruler(np.array([low, high])), breaks, numbers)
    evenly = place(np.linspace(first, last, least))
    if _errors(curve, pdf, evenly).sum() < _MASS_ERROR:
        return evenly
    marks = np.linspace(first, last, least // 4)
    while len(marks) < most:
        x = place(marks)
        # Floats have no room left in an interval that is a few of their steps long.
        errors = np.where(np.diff(x) > 4 * np.abs(np.spacing(x[1:])), _errors(curve, pdf, x), 0.0)
        if len(marks) >= least and errors.sum() < _MASS_ERROR:
            break
        count = min(len(marks) // 8 + 1, (most if len(marks) >= least else least) - len(marks))
        worst = np.argpartition(-errors, count - 1)[:count]
        marks = np.sort(np.concatenate([marks, (marks[worst] + marks[worst + 1]) / 2]))
    return place(marks)
