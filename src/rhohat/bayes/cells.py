"""The support, the finest cells in it, and the samples that each holds."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from rhohat.arrays import NONE, Array, Floats
from rhohat.density.curve import REAL_LINE
from rhohat.density.support import declared_support, detect_support
from rhohat.errors import InputError
from rhohat.grid.overlap import Overlap, apply_all
from rhohat.samples.rows import Samples
from rhohat.summary.bins import bin_sums, checked_bin_sums
from rhohat.summary.census import refuse_infinite
from rhohat.summary.points import Points
from rhohat.summary.rounding import distinct_borders
from rhohat.summary.subsets import PILOT_ROWS
from rhohat.summary.survey import Survey

Bounds = tuple[float, float]

_EVEN_SHARE = 0.6
"""Of the candidate cuts, this share lies evenly across the bulk, so that valleys get some too."""

_FEWEST_TO_HALVE = 14
"""Cells cut to fit fewer values follow their noise, and the evidence then rewards the finest split."""

_PROPOSALS = 8

_TIED = 1.2
"""With more samples than this to a rounded value, each value may be a bin."""

_BULK_RANGES = 4
_HEAVY_TAILS = 15
"""A support of more interquartile ranges than this gets cells that widen in the tails."""


def find_bounds(survey: Survey, stated: Bounds | None) -> tuple[Bounds, str]:
    """An open end is the extreme sample and one mean gap, or a natural bound if that comes first."""
    refuse_infinite(survey.census.infinite)
    if stated is not None and math.isfinite(declared_support(survey, stated).bounds[1] - stated[0]):
        return stated, "declared"
    if survey.low == survey.high:
        raise InputError("The support cannot be found from fewer than two distinct values. Give support=(lo, hi).")
    hard = stated or detect_support(survey).bounds
    gap, median = (survey.high - survey.low) / max(survey.own_size - 1, 1), survey.pilot.scales.median
    if 2 * gap > min(median - survey.low, survey.high - median):  # Only then does it count, and so must be exact.
        median = survey.median
    # A far sample widens the mean gap, and must not push the other end out with it.
    gaps = [min(gap, abs(end - median) or gap) for end in (survey.low, survey.high)]
    before, after = np.maximum(gaps, survey.half_steps).tolist()
    low = min(survey.low - before, math.nextafter(survey.low, -math.inf))
    high = max(survey.high + after, math.nextafter(survey.high, math.inf))
    if stated is None:  # One far sample must not push the other end of one-signed data across 0.
        hard = (max(hard[0], 0.0) if survey.low > 0 else hard[0], min(hard[1], 0.0) if survey.high < 0 else hard[1])
        hard = REAL_LINE if survey.samples.axis.time == "instant" else hard
        return (max(low, hard[0]), min(high, hard[1])), "data"
    return (hard[0] if math.isfinite(hard[0]) else low, hard[1] if math.isfinite(hard[1]) else high), "partly declared"


def candidate_cuts(survey: Survey, bounds: Bounds) -> Floats:
    """Cells are halved until each holds little weight, and less in the tails. Their number grows with n.

    Halving, unlike a quantile, never puts a cut at a sample, where it would invite a spike.
    """
    points, (low, high), step = survey.pilot, bounds, survey.ties.step
    wanted = min(135 * survey.size**0.09, 2 * survey.size + 4, 800)
    few_values = step and len(points) < wanted and points.counts.mean() > _TIED
    between = _between_values(points.values) if few_values else NONE
    if survey.complete:
        edges = _halved(points, bounds, step, wanted, _FEWEST_TO_HALVE)
    else:  # The pilot only proposes far more cuts than are needed. Exact weights choose, so row order has no say.
        proposed = _halved(points, bounds, step, _PROPOSALS * wanted, 1)
        points = _by_cell(proposed, bin_sums(survey.without_atoms.samples, proposed).totals()[0][1:-1])
        edges = _halved(points, bounds, step, wanted, 1, _FEWEST_TO_HALVE / PILOT_ROWS)
        points = _by_cell(edges, np.histogram(points.values, edges, weights=points.weights)[0])
    occupied = np.diff(np.searchsorted(points.values, edges)) > 0
    edges = edges[np.concatenate(([True], occupied[:-1] | occupied[1:], [True]))]  # A run of empty cells is one.
    median, reach = points.scales.median, _BULK_RANGES * points.scales.iqr or high - low
    start, stop = max(low, median - reach), min(high, median + reach)
    # On the same lattice as the halving, so that the two make no slivers.
    width = (high - low) * 2.0 ** round(math.log2((stop - start) / (high - low) / (wanted * _EVEN_SHARE)))
    even = low + width * (math.ceil((start - low) / width) + np.arange(math.floor((stop - start) / width), dtype=float))
    # Beside a far outlier, rounding moves the two lattices apart.
    even = even[np.searchsorted(edges, even - width / 64) == np.searchsorted(edges, even + width / 64)]
    edges = np.concatenate([edges, even, between])
    # Padding by a mean gap can put an extreme sample on the lattice, where rounding would pick its side.
    edges = edges[np.minimum(abs(edges - survey.low), abs(edges - survey.high)) >= (0 if step else 1e-9 * width)]
    if survey.ties.uneven:
        edges = distinct_borders(survey.ties.uneven.nearest_borders(edges))
    elif step:
        origin = _step_origin(survey)
        edges = origin + np.rint((edges - origin) / step) * step
    edges = _with_ends(survey, edges, low, high)
    apart = np.diff(edges) > 1e-9 * np.minimum(width, np.abs(edges[1:]))
    return np.append(edges[:-1][apart], high)


def _halved(
    points: Points, bounds: Bounds, step: float, wanted: float, fewest: int, least_share: float = 0.0
) -> Floats:
    """A cell is halved only if it has more than the `fewest` points and the `least_share` of the weight."""
    below = np.clip(np.concatenate(([0], np.cumsum(points.shares))), 0, 1)
    effort = np.arcsin(np.sqrt(below)) * (2 / np.pi)
    cuts, lefts, rights = [np.array(bounds)], np.array(bounds[:1]), np.array(bounds[1:])
    while len(lefts):
        first, last = np.searchsorted(points.values, lefts), np.searchsorted(points.values, rights, side="right")
        middles = lefts + (rights - lefts) / 2
        heavy = (effort[last] - effort[first]) * wanted * (1 - _EVEN_SHARE) > 1.4
        heavy &= (last - first > fewest) & (below[last] - below[first] >= least_share)
        halve = heavy & (rights - lefts > step) & (lefts < middles) & (middles < rights)
        cuts.append(middles[halve])
        lefts, rights = np.concatenate([lefts[halve], middles[halve]]), np.concatenate([middles[halve], rights[halve]])
    return np.unique(np.concatenate(cuts))


def _by_cell(edges: Floats, weights: Array) -> Points:
    """A point in the middle of each occupied cell."""
    weights = weights.astype(float)
    return Points(_between_values(edges), weights, weights**2, np.ones(len(weights))).only(weights > 0)


def tree_cells(survey: Survey, bounds: Bounds, depth: int) -> Floats:
    """2 to this power cells: equal, or equal in asinh(x) where tails are long."""
    if not 0 < _HEAVY_TAILS * survey.iqr < bounds[1] - bounds[0]:
        return np.linspace(*bounds, 2**depth + 1)
    ends = np.arcsinh((np.array(bounds) - survey.median) / survey.iqr)
    inner = survey.median + survey.iqr * np.sinh(np.linspace(ends[0], ends[1], 2**depth + 1)[1:-1])
    return np.concatenate(([bounds[0]], inner, [bounds[1]]))


def cell_counts(samples: Samples, surveys: Sequence[Survey], edges: Sequence[Floats]) -> Array:
    """They add up to the effective size. A rounded value is spread over its step, or finer bins would always win."""
    counting = [_counting_edges(survey, own) for survey, own in zip(surveys, edges, strict=True)]
    weights = checked_bin_sums(samples, counting)[1].totals()[0][(slice(1, -1),) * len(edges)].astype(float)
    if any(own is not wanted for own, wanted in zip(counting, edges, strict=True)):
        weights = apply_all([Overlap.of(own, wanted) for own, wanted in zip(counting, edges, strict=True)], weights)
    return weights * (effective_size(surveys) / weights.sum())


def effective_size(surveys: Sequence[Survey]) -> float:
    """Duplicated rows count once."""
    first = surveys[0]
    if first.samples.n_eff or not all(survey.ties.kind == "repeated" for survey in surveys):
        return first.size
    return first.size / min(survey.copies for survey in surveys)


def _step_origin(survey: Survey) -> float:
    """Halfway between two rounded values."""
    return float(survey.pilot.values[survey.pilot.counts.argmax()]) - survey.ties.step / 2


def _between_values(values: Floats) -> Floats:
    return (values[1:] + values[:-1]) / 2


def _counting_edges(survey: Survey, edges: Floats) -> Floats:
    step, low, high = survey.ties.step, float(edges[0]), float(edges[-1])
    if not step and (digest := survey.samples.digest) and digest.cells_at:  # Likewise for the cells of a lattice.
        lefts, widths = digest.cells_at[0](edges)
        return np.unique(np.clip(np.concatenate([lefts, lefts + widths]), low, high))
    if not step:
        return edges
    # Only the steps that a cell's edge cuts need to be counted by themselves.
    if survey.ties.uneven:
        return _with_ends(survey, survey.ties.uneven.borders_near(edges), low, high)
    origin = _step_origin(survey)
    numbers = np.floor((edges - origin) / step + 1e-9)
    return _with_ends(survey, origin + np.unique(numbers[:, None] + np.array([0, 1])) * step, low, high)


def _with_ends(survey: Survey, cuts: Floats, low: float, high: float) -> Floats:
    """Sorted, and without those that are beyond an end or would leave a sliver of a step there."""
    before, after = survey.ties.steps_at(np.array([low, high])) / 4
    return np.unique(np.concatenate(([low, high], cuts[(cuts > low + before) & (cuts < high - after)])))
