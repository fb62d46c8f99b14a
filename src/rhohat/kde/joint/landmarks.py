"""The gradient and the modes of an estimate, from its values alone, so that every variant has them."""

from __future__ import annotations

import numpy as np

from rhohat.arrays import Floats, Matrix
from rhohat.kde.joint.estimate import Estimate
from rhohat.kde.joint.mixture import FEW_ROWS

_STEP = 1e-5
_MOST_STARTS = 300
_NEIGHBOURS = 8


def gradient(estimate: Estimate, x: Matrix) -> Matrix:
    """By differences of exact sums over 1e-5 bandwidths; one-sided at a bound, and 0 outside."""
    slopes = np.where(np.isnan(x).any(axis=1, keepdims=True), np.nan, np.zeros(x.shape))
    inside = estimate.domain.holds(x)
    x, (lows, highs) = x[inside], np.transpose(estimate.domain.bounds)
    steps = np.eye(x.shape[1])[:, None] * np.maximum(_STEP * estimate.widths, 4 * np.abs(np.spacing(x)))
    before, after = np.maximum(x - steps, lows), np.minimum(x + steps, highs)
    values = np.exp(estimate.log_density(np.concatenate([before, after]).reshape(-1, x.shape[1]), exact=True))
    first, second = values.reshape(2, x.shape[1], len(x))
    slopes[inside] = ((second - first) / (after - before).sum(axis=2)).T
    return slopes


def modes(estimate: Estimate) -> Matrix:
    """Climb from the points that are higher than all their neighbours. The highest mode comes first."""
    from scipy.spatial import KDTree

    mixture = estimate.mixture
    starts = mixture.rows if len(mixture.rows) <= FEW_ROWS else estimate.quadrature[0][: 2 * FEW_ROWS]
    starts = np.unique(starts[estimate.domain.holds(starts)], axis=0)
    starts = starts if len(starts) else estimate.quadrature[0][:FEW_ROWS]
    z, logs = mixture.sphered(starts), estimate.log_density(starts)
    distances, nearest = KDTree(z).query(z, [*range(1, min(_NEIGHBOURS, len(z)) + 1)])
    tops = np.flatnonzero(((logs[nearest] <= logs[:, None]) | (distances > 2)).all(axis=1))
    points, heights = _climbed(estimate, starts[tops[np.argsort(-logs[tops])[:_MOST_STARTS]]])
    found: list[Floats] = []
    for point in points[np.argsort(-heights)]:
        if all(_apart(estimate, point, other) > 0.2 for other in found):
            found.append(point)
    return np.array(found)


def _climbed(estimate: Estimate, x: Matrix) -> tuple[Matrix, Floats]:
    """A pattern search, which needs no gradient and stops at a bound."""
    d, (lows, highs) = x.shape[1], np.transpose(estimate.domain.bounds)
    moves = np.concatenate([estimate.mixture.root.T, -estimate.mixture.root.T])
    x, heights, steps = x.copy(), estimate.log_density(x), np.full(len(x), 0.5)
    for _ in range(2000):
        if not len(active := np.flatnonzero(steps > 1e-5)):
            break
        trials = estimate.box.folded((x[active, None] + steps[active, None, None] * moves).reshape(-1, d))
        trials = np.clip(trials, lows, highs)
        values = estimate.log_density(trials).reshape(len(active), -1)
        best = values.argmax(axis=1)
        better = values.max(axis=1) > heights[active]
        x[active[better]] = trials.reshape(len(active), -1, d)[better, best[better]]
        heights[active[better]] = values.max(axis=1)[better]
        steps[active[~better]] /= 2
    return x, heights


def _apart(estimate: Estimate, first: Floats, second: Floats) -> float:
    """In bandwidths, the short way round a periodic axis."""
    gaps = first - second
    for axis, ((low, high), method) in enumerate(zip(estimate.box.bounds, estimate.box.methods, strict=True)):
        if method == "periodic":
            gaps[axis] -= (high - low) * np.rint(gaps[axis] / (high - low))
    return float(np.linalg.norm(np.linalg.solve(estimate.mixture.root, gaps)))
