"""Where a density may be positive: as declared, or as the data reveal."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from rhohat.arrays import Floats
from rhohat.density.curve import REAL_LINE
from rhohat.engine.jit import jit
from rhohat.errors import InputError
from rhohat.summary.bins import bin_sums
from rhohat.summary.points import Points
from rhohat.summary.subsets import PILOT_ROWS
from rhohat.summary.survey import SMALL_ROWS, Survey

_BOUND_LEAK = 3
"""A smooth tail that should hold this many samples is empty with a chance of only about e^-3."""

_EDGE_LEAK = 3.5
_FEWEST_FOR_AN_EDGE = 50
_LEAK_REACH = 6
_POLE_DEPTH = 0.39


@dataclass(frozen=True)
class Support:
    bounds: tuple[float, float] = REAL_LINE
    source: str | None = None
    """"declared", "detected", "shared" among groups, or None if nothing bounds the data."""

    @property
    def shape(self) -> str:
        low, high = (math.isfinite(bound) for bound in self.bounds)
        return "[a,b]" if low and high else "(a,inf)" if low else "(-inf,b)" if high else "R"


class SharedSupport(NamedTuple):
    """What was found from all groups together. Unlike a declared support, it allows soft bounds."""

    bounds: tuple[Any, Any]
    transform: str


def declared_support(survey: Survey, bounds: tuple[float, float]) -> Support:
    low, high = bounds
    if survey.low < low or survey.high > high:
        try:
            outside = survey.tally.kept - survey.within(low, high).tally.kept
        except InputError:
            outside = survey.tally.kept
        raise InputError(
            f"{outside:,} of the {survey.tally.kept:,} samples lie outside the support ({low:.10g}, {high:.10g}): "
            f"the data run from {survey.low:.10g} to {survey.high:.10g}. Widen the support, or mask those samples."
        )
    return Support(bounds, "declared")


def detect_support(survey: Survey) -> Support:
    """Bounds of 0, 1 or 100 that the data respect, and that smoothing would push several samples past."""
    time = survey.samples.axis.time
    width = 0.9 * survey.pilot.scales.spread * survey.size**-0.2
    low, high = REAL_LINE
    if time != "instant" and width > 0:
        if survey.low >= 0:
            top = 1.0 if survey.high <= 1 else 100.0
            if not time and survey.high <= top and _leak(survey, top, width) >= _BOUND_LEAK:
                low, high = 0.0, top
            elif _leak(survey, 0.0, width) >= _BOUND_LEAK:
                low = 0.0
        elif survey.high <= 0 and _leak(survey, 0.0, width) >= _BOUND_LEAK:
            high = 0.0
    return Support((low, high), None if (low, high) == REAL_LINE else "detected")


def abrupt_ends(
    points: Points, size: float, bounds: tuple[float, float], bandwidth: Callable[[], float]
) -> tuple[bool, bool]:
    """At which open ends the data stop at full density, where a tail would thin out. Ties must be treated.

    The outermost samples must lie evenly, and a kernel of the data's `bandwidth` must push several past the end.
    """
    size = min(size, points.size)
    if size < _FEWEST_FOR_AN_EDGE:
        return False, False
    # Scaled to 0..1, their depths average 1/2 at an edge, and about 0.7 in a normal tail.
    outermost = _outermost(100, size)
    most = min(0.54 + 0.04 * math.log10(size / 100), 0.58)
    least_leak = _EDGE_LEAK * min(size / 100, 30) ** 0.3
    values, shares = points.values, points.shares
    low, high = (
        math.isinf(bound)
        and _mean_depth(values, shares, outermost, upper) < most
        and _mean_depth(values, shares, outermost / 3, upper) < most + 0.07
        and size * _tail_weight(values, shares, values[-1 if upper else 0], bandwidth()) >= least_leak
        for bound, upper in zip(bounds, (False, True), strict=True)
    )
    return low, high


def soars_at(points: Points, size: float, bounds: tuple[float, float]) -> bool:
    """Whether the density has a pole at a finite one of these bounds. Under x^(-1/2), depths average 1/3."""
    outermost = _outermost(300, min(size, points.size))
    return any(
        math.isfinite(bound) and _mean_depth(points.values, points.shares, outermost, upper) < _POLE_DEPTH
        for bound, upper in zip(bounds, (False, True), strict=True)
    )


def _outermost(count: int, size: float) -> float:
    """The share that so many samples hold. Many rows are judged as their pilot is: a few may all share one point."""
    return min(1 / 3, count / (size if size <= SMALL_ROWS else PILOT_ROWS))


def _leak(survey: Survey, bound: float, width: float) -> float:
    """How many samples a Gaussian kernel of this width would push past the bound."""
    inward = 1 if bound <= survey.low else -1
    if min(abs(survey.low - bound), abs(survey.high - bound)) > _LEAK_REACH * width:
        return 0.0
    scale = survey.size / survey.tally.weight
    leak = scale * _tail_weight(survey.pilot.values, survey.pilot.weights, bound, width)
    if survey.complete or (leak > 10 * _BOUND_LEAK and survey.samples.weights is None):
        return leak
    edges = np.unique(bound + inward * np.linspace(0, _LEAK_REACH * width, 513))
    weights = bin_sums(survey.samples, edges).totals()[0][1:-1].astype(float)
    return scale * _tail_weight((edges[1:] + edges[:-1]) / 2, weights, bound, width)


@jit
def _mean_depth(values: Floats, shares: Floats, outermost: float, upper: bool) -> float:
    """The mean distance of the outermost share of the points from the end, over the largest such distance."""
    end = len(values) - 1 if upper else 0
    held, total, depth = 0.0, 0.0, 0.0
    for step in range(len(values)):
        i = end - step if upper else step
        depth = abs(values[i] - values[end])
        if held + shares[i] / 2 > outermost:
            break
        held, total = held + shares[i], total + shares[i] * depth
    return total / held / depth if held and depth else 1.0


@jit
def _tail_weight(values: Floats, weights: Floats, bound: float, width: float) -> float:
    """Σ w Φ(-|x - bound| / width)."""
    total = 0.0
    for i in range(len(values)):
        if abs(values[i] - bound) < _LEAK_REACH * width:
            total += weights[i] * math.erfc(abs(values[i] - bound) / width / math.sqrt(2)) / 2
    return total
