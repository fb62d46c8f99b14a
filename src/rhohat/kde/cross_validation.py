"""Least-squares and likelihood cross-validation, for the Gaussian kernel."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from rhohat.arrays import Floats
from rhohat.kde.kernels import GAUSSIAN
from rhohat.kde.recipe import Recipe
from rhohat.kde.search import golden_section
from rhohat.kde.selection_data import SelectionData
from rhohat.kde.smoother import Smoother
from rhohat.kde.spectrum import Spectrum, cells_for, shorten_gaps
from rhohat.summary.points import Points

GRID = 2 ** (np.arange(-48, 17) / 8)
"""The bandwidths that are tried, over the robust rule's."""

_SCORE_TOL = 1e-6
_MOST_IMAGES = 16
"""With h no longer than the support, a sample's images add up to fewer kernels than this."""
_BAND_RATIO = 8.0
_MOST_CELLS = 2**20


class Optimum(NamedTuple):
    h: float
    notes: list[str]


def cross_validate(data: SelectionData, rule: str, centre: float, extra: Sequence[float]) -> Optimum:
    """The best bandwidth on a log grid about `centre` and among `extra`, refined by golden section."""
    points = data.points
    cost = _spectral_score(data, centre) if rule == "cv" else lambda h: -likelihood_score(data, h)
    longest = data.bounds[1] - data.bounds[0]
    candidates = np.unique(np.clip(np.concatenate([centre * GRID, extra]), data.step / 2, max(longest, data.step / 2)))
    costs = np.full(len(candidates), np.inf)
    floors = -_likelihood_ceiling(data, candidates) if rule == "lcv" else -costs
    for number in reversed(range(len(candidates))):
        if floors[number] < costs.min():
            costs[number] = cost(float(candidates[number]))
    best = int(costs.argmin())
    neighbours = candidates[[max(best - 1, 0), min(best + 1, len(candidates) - 1)]]
    h = golden_section(cost, *neighbours.tolist())
    notes = []
    if best == len(candidates) - 1 or (best == 0 and candidates[0] > data.step / 2):
        notes.append(f"The {rule} optimum lies at an end of the search grid.")
    if (optima := int(((costs[1:-1] < costs[:-2]) & (costs[1:-1] < costs[2:])).sum())) > 1:
        notes.append(f"The {rule} score has {optima} local optima; the best one was taken.")
    # Cross-validation sees only the samples, so a stated effective size enters through the rate n^(-1/5).
    return Optimum(max(h * (points.size / data.size) ** 0.2, data.step / 2), notes)


def least_squares_score(data: SelectionData, h: float) -> tuple[float, float]:
    """CV(h) = R(f) - 2 Σ pᵢ f₋ᵢ(yᵢ), and R(f)."""
    points = data.points
    own = _own_shares(points)
    roughness = float(points.shares @ _smoother(data, h * math.sqrt(2)).density(points.values))
    others = _smoother(data, h).density(points.values) - own * GAUSSIAN.height / h
    return roughness - 2 * float(points.shares @ (others / (1 - own))), roughness


def likelihood_score(data: SelectionData, h: float) -> float:
    """LCV(h) = Σ pᵢ log f₋ᵢ(yᵢ)."""
    points, smoother = data.points, _smoother(data, h)
    own = _own_shares(points)
    everyone = smoother.density(points.values)
    others = everyone - own * GAUSSIAN.height / h
    alone = np.flatnonzero(others < 1e-2 * everyone)  # The subtraction has cancelled: sum the others directly.
    logs = np.log(np.maximum(others, 1e-300))
    logs[alone] = smoother.sources.log_sum(GAUSSIAN, points.values[alone], own=own[alone])[0]
    return float(points.shares @ (logs - np.log1p(-own)))


def _likelihood_ceiling(data: SelectionData, h: Floats) -> Floats:
    """LCV is below its value with all other samples at the nearest one's distance. Outliers so rule out most h."""
    points, (low, high) = data.points, data.bounds
    gaps = np.maximum(np.diff(points.values, prepend=low, append=high), 0)
    nearest = np.minimum(np.minimum(gaps[:-1], gaps[1:]) / h[0], 1e150) * (points.counts <= 1)
    images = math.log(_MOST_IMAGES) - points.shares @ np.log1p(-_own_shares(points))
    return images + np.log(GAUSSIAN.height / h) - (points.shares @ nearest**2) * (h[0] / h) ** 2 / 2


def _own_shares(points: Points) -> Floats:
    """The share of the one sample that is left out at each point."""
    return np.minimum(points.sample_weights / points.total, 1 - 1e-15)


def _smoother(data: SelectionData, h: float) -> Smoother:
    bounded = any(map(math.isfinite, data.bounds))
    boundary = "periodic" if data.periodic else "reflect" if bounded else "none"
    return Smoother(Recipe(GAUSSIAN.name, h, _SCORE_TOL, data.bounds, boundary), data.points)


def _spectral_score(data: SelectionData, unit: float) -> Callable[[float], float]:
    """CV(h) from the spectrum, which takes microseconds. Each range of h gets a grid that suits it."""
    points = data.points
    own = _own_shares(points)
    leaving_out = points.shares / (1 - own)
    evenly = np.ptp(own) < 1e-9 * own.max()
    inside = (points.values >= data.window(0.0)[0]) & (points.values <= data.window(0.0)[1])
    values, p, q = points.values[inside], points.shares[inside], leaving_out[inside]
    # Outside the window a sample meets only itself.
    left_out, isolated = float(q @ own[inside]), float(points.shares[~inside] @ own[~inside])

    @functools.cache
    def spectra(band: int) -> tuple[Spectrum, Spectrum]:
        least = unit * _BAND_RATIO**band
        margin = 5 * least * _BAND_RATIO
        moved, (low, high) = shorten_gaps(values, data.bounds, 2 * margin)
        window = (low, high) if data.periodic else (max(low, -margin), min(high, moved[-1] + margin))
        cells = cells_for(window[1] - window[0], least / 3, _MOST_CELLS)
        squared = Spectrum.of(moved, p, p, window, cells, data.periodic)
        if evenly:
            return squared, replace(squared, power=squared.power / (1 - own[0]))
        return squared, Spectrum.of(moved, p, q, window, cells, data.periodic)

    def score(h: float) -> float:
        squared, crossed = spectra(math.floor(math.log(h / unit, _BAND_RATIO) + 1e-9))
        g = h / squared.length
        pairs = (squared.roughness(0, g * math.sqrt(2)) - 2 * crossed.roughness(0, g)) / squared.length
        return pairs + (2 * left_out * GAUSSIAN.height + isolated * GAUSSIAN.roughness) / h

    return score
