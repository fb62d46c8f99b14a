"""The data as a bandwidth selector should see them: in y, and with their ties treated."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from rhohat.density.transforms import Transform
from rhohat.summary.points import Points
from rhohat.summary.ties import Ties, counted_once, spread

_WINDOW_REACH = 60


@dataclass(frozen=True, eq=False)
class SelectionData:
    points: Points
    size: float
    """The n of the selectors' formulas."""
    bounds: tuple[float, float]
    periodic: bool
    step: float = 0.0
    """The rounding step near the median, in y. A Gaussian narrower than half of it would show each value."""
    has_pole: bool = False
    """Whether the density soars at a soft bound. The improved equation would shrink h for that spot alone."""

    def window(self, margin: float) -> tuple[float, float]:
        """The bulk of the data and a margin, cut back to a bound. Far outliers are left out."""
        if self.periodic:
            return self.bounds
        scales, values = self.points.scales, self.points.values
        reach = _WINDOW_REACH * scales.spread
        low, high = (
            max(float(values[0]), scales.median - reach),
            min(float(values[-1]), scales.median + reach),
        )
        return max(low - margin, self.bounds[0]), min(high + margin, self.bounds[1])


@dataclass(frozen=True)
class Treatment:
    """How points in x become selection data."""

    ties: Ties
    bounds: tuple[float, float]
    """In x, hard or soft."""
    transform: Transform
    periodic: bool
    n_eff: float | None
    has_pole: bool = False

    def of_x(self, points: Points) -> SelectionData:
        """Rounded values are spread over their step; other ties, and atoms, count once."""
        ties, transform = self.ties, self.transform
        if ties.kind == "repeated":
            points = counted_once(points)
        elif ties.atoms or ties.strays:
            points = counted_once(points, np.isin(points.values, ties.atoms + ties.strays))
        if ties.kind == "rounded":
            points = spread(points, ties.step, self.bounds, self.periodic)
        if transform:
            points = points.mapped(transform.forward)
            if not math.isfinite(points.values[0] + points.values[-1]):  # Spreading reached a bound.
                points = points.only(np.isfinite(points.values))
        step = ties.step and ties.step * float(transform.slope(np.array([points.scales.median]))[0])
        return self._data(points, step)

    def of_lattice(self, points: Points) -> SelectionData:
        """For a lattice's points in y. Each stands for many values, so only rounding can be treated."""
        if self.ties.kind == "rounded":
            return self.of_x(points.mapped(self.transform.inverse))
        return self._data(points, 0.0)

    def _data(self, points: Points, step: float) -> SelectionData:
        bounds = self.transform.interval(self.bounds)
        return SelectionData(points, self.n_eff or points.size, bounds, self.periodic, step, self.has_pole)
