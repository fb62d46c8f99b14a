"""The bin width that scores best, by cross-validation or by Bayesian evidence."""

from __future__ import annotations

import math

import numpy as np

from rhohat.arrays import Floats
from rhohat.summary.bins import bin_sums
from rhohat.summary.points import Points
from rhohat.summary.survey import Survey
from rhohat.summary.ties import counted_once

_EVERY_COUNT_UP_TO = 400
_FINE_BINS = 2**18


def best_width(survey: Survey, rule: str, low: float, high: float, most: int) -> float:
    """Among up to `most` equal bins from low to high. On rounded data, only widths of whole steps are tried."""
    points, step = _points(survey, low, high), survey.ties.step
    if survey.ties.kind == "repeated" and survey.complete:  # Ever finer bins would win by isolating the ties.
        points = counted_once(points)
    counts = np.unique(
        np.concatenate([np.arange(1, min(most, _EVERY_COUNT_UP_TO) + 1), np.rint(np.geomspace(1, most, 600))])
    )
    low, span = low - step / 2, high - low + step
    widths = np.unique(np.ceil(span / counts / step - 1e-9))[::-1] * step if step else span / counts
    below = [np.concatenate(([0.0], np.cumsum(column))) for column in (points.weights, points.squares)]
    # Evidence counts samples: weights are scaled to add up to the effective size.
    n = min(points.size, survey.size)

    def cost(width: float) -> float:
        cuts = np.append(low + width * np.arange(1, math.ceil(span / width - 1e-9)), low + span)
        rows = np.concatenate(([0], np.searchsorted(points.values, cuts[:-1]), [len(points)]))
        shares, squares = np.diff(below[0][rows]) / points.total, np.diff(below[1][rows]) / points.total**2
        sizes = np.diff(cuts, prepend=low) / span
        return _cross_validation(shares, squares, sizes) if rule == "cv" else -_log_evidence(n * shares, sizes)

    return min(widths.tolist(), key=cost)


def _cross_validation(shares: Floats, squares: Floats, widths: Floats) -> float:
    """Σ P² / Δ - 2 Σ (pairs of different samples in a bin) / (all such pairs × Δ)  (Rudemo 1982)."""
    pairs = (shares**2 - squares) / max(1 - squares.sum(), 1e-300)
    return float(((shares**2 - 2 * pairs) / widths).sum())


def _log_evidence(counts: Floats, widths: Floats) -> float:
    """For a flat Dirichlet prior on the bins' probabilities (after Knuth 2006, who puts 1/2 in each bin)."""
    from scipy.special import gammaln

    bins = len(counts)
    return float(gammaln(bins) - gammaln(counts.sum() + bins) + (gammaln(counts + 1) - counts * np.log(widths)).sum())


def _points(survey: Survey, low: float, high: float) -> Points:
    """All the samples or, if they are many, bins far finer than any that will be chosen."""
    if survey.complete:
        return survey.pilot
    edges = np.unique(np.linspace(low, high, _FINE_BINS + 1))
    weights, squares = (sums[1:-1].astype(float) for sums in bin_sums(survey.samples, edges).totals())
    return Points((edges[:-1] + edges[1:]) / 2, weights, weights if survey.samples.frequency else squares, weights)
