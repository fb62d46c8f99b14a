"""The default estimator's choice of a coordinate in which one bandwidth suits all of the data."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from rhohat.arrays import Floats, MatrixOut
from rhohat.density.transforms import IDENTITY, Transform
from rhohat.engine.jit import jit
from rhohat.errors import InputError
from rhohat.kde.bandwidth import Selection, select_on
from rhohat.kde.selection_data import SelectionData, Treatment
from rhohat.summary.points import Scales
from rhohat.summary.survey import Survey

_GAIN_NEEDED = 0.85
"""A transform is taken only if its score is below this share of the identity's."""


class Choice(NamedTuple):
    name: str
    scores: dict[str, float | None]
    """S for each candidate; None for one that rounding ruled out."""
    on_pilot: Selection | None


def choose_transform(survey: Survey, treatment: Treatment) -> Choice:
    pilot = survey.pilot
    if len(pilot) < 2:
        return Choice("identity", {}, None)
    # A pilot that is only a sample is judged at its own size.
    treatment = treatment if survey.complete else replace(treatment, n_eff=None)
    selections: dict[str, Selection] = {}
    scores: dict[str, float | None] = {}
    for name in _candidates(survey, treatment.support):
        transform = transform_named(name, treatment.support, pilot.scales)
        data = replace(treatment, transform=transform).of_x(pilot)
        selections[name] = selection = select_on("auto", data)
        h = selection.h * (1 if survey.complete else data.size / survey.size) ** 0.2
        shows_rounding = bool(transform and treatment.ties.step) and _shows_rounding(survey, transform, h)
        scores[name] = None if shows_rounding else relative_error(data, selection.h)
    usable = {name: score for name, score in scores.items() if score is not None}
    best = min(usable, key=usable.__getitem__)
    best = best if usable[best] < _GAIN_NEEDED * usable["identity"] else "identity"
    return Choice(best, scores, selections[best])


def transform_named(name: str, support: tuple[float, float], scales: Scales | None) -> Transform:
    """The transform with its parameters. Only asinh and shifted-log need the data's `scales`."""
    low, high = support
    if name == "identity":
        return IDENTITY
    if name == "asinh":
        assert scales is not None
        return Transform(name, scales.median, scales.spread or 1.0)
    if name == "probit":
        if math.isinf(high - low):
            raise InputError("The probit transform needs two bounds. Give support=(lo, hi).")
        return Transform(name, low, high - low)
    if math.isinf(low) and math.isinf(high):
        raise InputError(f"The {name} transform needs a bound. Give support=(lo, None).")
    origin, sign = (low, 1) if math.isfinite(low) else (high, -1)
    if name == "log":
        return Transform(name, origin, 0.0, sign)
    assert scales is not None
    return Transform(name, origin, abs(scales.median - origin) or scales.spread or 1.0, sign)


def relative_error(data: SelectionData, h: float) -> float:
    """S = Σ pᵢ (n h g(yᵢ))^(-1/2): the mean relative standard error at the data, but for a constant."""
    points = data.points
    bounds = (-math.inf, math.inf) if data.periodic else data.bounds
    return _mean_inverse_root(points.values, points.shares, h, *bounds, np.empty((3, len(points)))) / math.sqrt(
        data.size
    )


def _candidates(survey: Survey, support: tuple[float, float]) -> list[str]:
    low, high = support
    clear = low < survey.low and survey.high < high
    if math.isinf(low) and math.isinf(high):
        return ["identity", "asinh"]
    if math.isfinite(high - low):
        return ["identity", "probit"] if clear else ["identity"]
    shiftable = low < survey.pilot.scales.median < high
    return ["identity", *(["log"] if clear else []), *(["shifted-log"] if shiftable else [])]


def _shows_rounding(survey: Survey, transform: Transform, h: float) -> bool:
    """Whether the transform pulls some tied values further apart than the kernel can bridge."""
    pilot = survey.pilot
    slopes = transform.slope(transform.forward(pilot.values[pilot.counts > 1]))
    return bool(len(slopes)) and h <= survey.ties.step / 2 * slopes.max() * (1 + 1e-9)


@jit
def _mean_inverse_root(values: Floats, shares: Floats, h: float, low: float, high: float, groups: MatrixOut) -> float:
    """Σ p (h g)^(-1/2), with g reflected at the bounds. Points are first grouped within h / 3."""
    starts, weights, centres = groups[0], groups[1], groups[2]
    count = 0
    for i in range(len(values)):
        if not count or values[i] - starts[count - 1] > h / 3:
            starts[count], weights[count], centres[count] = values[i], 0.0, 0.0
            count += 1
        weights[count - 1] += shares[i]
        centres[count - 1] += shares[i] * (values[i] - starts[count - 1])
    for i in range(count):
        centres[i] = starts[i] + (centres[i] / weights[i] if weights[i] else 0.0)
    total, first = 0.0, 0
    for i in range(count):
        while centres[first] < centres[i] - 4 * h:
            first += 1
        height, j = 1e-300, first
        while j < count and centres[j] <= centres[i] + 4 * h:
            for distance in (
                centres[i] - centres[j],
                centres[i] + centres[j] - 2 * low,
                2 * high - centres[i] - centres[j],
            ):
                if abs(distance) <= 4 * h:
                    height += weights[j] * math.exp(-0.5 * (distance / h) ** 2)
            j += 1
        total += weights[i] / math.sqrt(height / math.sqrt(2 * math.pi))
    return total
