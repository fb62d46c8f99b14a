"""The data as a bandwidth selector should see them: in y, and with their ties treated."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from rhohat.density.transforms import Transform
from rhohat.summary.points import Points
from rhohat.summary.ties import Ties, counted_once, discounted, spread, without_heaps

_HEAP_STEPS = 30
"""Real rounded data are heaped, and the improved equation homes in on the heaps."""
_COARSE_CELLS = 64
_HEAVY_CELL = 0.1
"""A cell's pairs of rows, for each row of all."""
_PROBED_SHARES = (np.arange(200) + 0.5) / 200
_WINDOW_REACH = 60


@dataclass(frozen=True, eq=False)
class SelectionData:
    points: Points
    size: float
    """The n of the selectors' formulas."""
    bounds: tuple[float, float]
    periodic: bool
    step: float = 0.0
    """The rounding step, in y. A Gaussian narrower than half of it would show each value."""
    has_pole: bool = False
    """Whether the density soars at a soft bound. The improved equation would shrink h for that spot alone."""
    heap_steps: float = _HEAP_STEPS
    """A solution of the improved equation within this many steps is taken for heaps, and the plain one stands."""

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
        """Heaps are levelled, and rounded values spread over their step. Other ties, and atoms, count once."""
        ties, transform = self.ties, self.transform
        points, bounds = self._without_coarse_cells(points) if ties.cell_width and transform else (points, self.bounds)
        if ties.kind == "repeated" and not ties.cell_width:
            points = counted_once(points)
        else:
            points = without_heaps(points, ties.heaps)
            points = discounted(points, ties.copies or 1.0) if ties.cell_width else points
            if ties.atoms or ties.strays:
                points = counted_once(points, np.isin(points.values, ties.atoms + ties.strays))
        if ties.kind == "rounded":
            points = spread(points, ties, bounds, self.periodic)
        if transform:
            points = points.mapped(transform.forward)
            if not math.isfinite(points.values[0] + points.values[-1]):  # Spreading reached a bound.
                points = points.only(np.isfinite(points.values))
        return self._data(points, bounds, self._step_in_y(points))

    def of_lattice(self, points: Points) -> SelectionData:
        """For a lattice's points in y. Each stands for many values, so only rounding can be treated."""
        if self.ties.kind == "rounded":
            return self.of_x(points.mapped(self.transform.inverse))
        return self._data(points, self.bounds, 0.0)

    def _without_coarse_cells(self, points: Points) -> tuple[Points, tuple[float, float]]:
        """A transform that sends a bound to infinity stretches the cells there, until a heavy one looks like an atom.

        The selector then stops short of them. Cells at 0 are narrow enough.
        """
        bounds, reach = list(self.bounds), _COARSE_CELLS * self.ties.cell_width
        for side, (bound, in_y) in enumerate(zip(self.bounds, self.transform.interval(self.bounds), strict=True)):
            if bound and math.isfinite(bound) and math.isinf(in_y):
                distances = np.abs(points.values - bound)
                last, kept = points.counts[distances < self.ties.cell_width].sum(), distances >= reach
                if last**2 > _HEAVY_CELL * points.counts.sum() and kept.sum() > _COARSE_CELLS:
                    points, bounds[side] = points.only(kept), bound + (-reach if side else reach)
        return points, (bounds[0], bounds[1])

    def _step_in_y(self, points: Points) -> float:
        """Near the median of these points in y; or, if the step varies, where it is coarse."""
        ties, transform = self.ties, self.transform
        if ties.uneven:
            y = points.quantiles(_PROBED_SHARES)
            return float(np.quantile(ties.steps_at(transform.inverse(y)) * transform.slope(y), 0.9))
        return ties.step and ties.step * float(transform.slope(np.array([points.scales.median]))[0])

    def _data(self, points: Points, bounds: tuple[float, float], step: float) -> SelectionData:
        size = self.n_eff / (self.ties.copies or 1) if self.n_eff else points.size
        in_y = self.transform.interval(bounds)
        return SelectionData(points, size, in_y, self.periodic, step, self.has_pole, self._heap_steps)

    @property
    def _heap_steps(self) -> float:
        """Ties that rounding does not explain mislead at every scale. Those that cells hide do so within a few."""
        ties = self.ties
        if ties.step and ties.is_lumpy:
            return math.inf
        return max(_HEAP_STEPS, 4 * ties.cell_width / ties.step if ties.step and not ties.copies else 0)
