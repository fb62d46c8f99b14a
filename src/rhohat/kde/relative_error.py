"""The score by which the default estimator compares coordinates."""

from __future__ import annotations

import math

import numpy as np

from rhohat.arrays import Floats, MatrixOut
from rhohat.engine.jit import jit
from rhohat.kde.selection_data import SelectionData


def relative_error(data: SelectionData, h: float) -> float:
    """S = Σ pᵢ (n h g(yᵢ))^(-1/2): the mean relative standard error at the data, but for a constant."""
    points = data.points
    bounds = (-math.inf, math.inf) if data.periodic else data.bounds
    return _mean_inverse_root(points.values, points.shares, h, *bounds, np.empty((3, len(points)))) / math.sqrt(
        data.size
    )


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
