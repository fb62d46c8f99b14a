"""Estimates whose bandwidth grows where a pilot estimate is low (Abramson 1982)."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from rhohat.arrays import Floats, Matrix
from rhohat.density.fitting import fit
from rhohat.kde import boundary
from rhohat.kde.smoother import Smoothed, Smoother

_BALLOON_MARGIN = 4


@dataclass(frozen=True, eq=False)
class SamplePointSmoother(Smoother):
    """Each sample has the bandwidth h (f₀(yᵢ) / g)^-α, where g is the geometric mean of the pilot f₀."""

    @cached_property
    def _pilot(self) -> Smoother:
        recipe = self.recipe
        # Errors in the pilot move every bandwidth, so it is held to a tighter tolerance.
        return Smoother(
            replace(recipe, h=recipe.pilot_h or recipe.h, adaptive=None, tail_masses=(0.0, 0.0), tol=recipe.tol / 4),
            self.points,
        )

    @cached_property
    def _log_pilot_range(self) -> tuple[float, float, float]:
        """The least, the weighted mean and the largest of log f₀ over the samples."""
        logs = np.log(np.maximum(self._pilot.density(self.points.values, self.points.remainders), 5e-324))
        mean = float(self.points.shares @ logs)
        return max(float(logs.min()), mean - 60), mean, float(logs.max())

    @property
    def narrowest(self) -> float:
        return self._width_for(self._log_pilot_range[2])

    @property
    def widest(self) -> float:
        return self._width_for(self._log_pilot_range[0])

    def local_widths(self, y: Floats, remainders: Floats | None = None) -> Floats:
        with np.errstate(divide="ignore"):
            return self._width_for(np.maximum(np.log(self._pilot.density(y, remainders)), self._log_pilot_range[0]))

    def _width_for(self, log_pilot: Floats | float) -> Any:
        return self.recipe.h * np.exp((self.recipe.alpha or 0.0) * (self._log_pilot_range[1] - log_pilot))


@dataclass(frozen=True, eq=False)
class BalloonSmoother(SamplePointSmoother):
    """All samples take the bandwidth of the point y. The result has no fixed mass, so its domain is finite."""

    @property
    def domain(self) -> tuple[float, float]:
        low, high = self.recipe.bounds
        if self.recipe.boundary == "periodic":
            return low, high
        margin = _BALLOON_MARGIN * self.widest
        return max(low, float(self.points.values[0] - margin)), min(high, float(self.points.values[-1] + margin))

    def influence(self, y: Floats, sources: Floats) -> Matrix:
        return boundary.influence(self.recipe, y, sources, self.local_widths(y))

    def _log_inside(self, y: Floats) -> Floats:
        return self.sources.log_sum(self.recipe.kernel, y, self.local_widths(y) / self.widest)[0]

    def _inside(self) -> Smoothed:
        recipe, kernel = self.recipe, self.recipe.kernel
        sources, error = self._summed_sources()
        ruler = self._ruler_for(sources, self.widest)
        on_ruler = replace(
            sources, values=ruler.forward(sources.values, sources.remainders), remainders=0 * sources.values
        )

        def density(t: Floats) -> Floats:
            stretch = self.local_widths(ruler.inverse(t)) / self.widest
            return np.exp(on_ruler.log_sum(kernel, t, stretch)[0])

        low, high = ruler.interval(self.domain)
        # Start from pieces about one bandwidth long: the pilot's near the samples, the widest further out.
        seeds = [
            _multiples_near(on_ruler.values, width / kernel.factor, kernel.reach * width)
            for width in (self._pilot.recipe.h, self.widest)
        ]
        breaks = np.unique(np.clip(np.concatenate([[low, high], *seeds]), low, high))
        accuracy_goal = max(recipe.tol / 10, 1e-11)
        floor = 0.0 if kernel.is_gaussian else accuracy_goal * self._pilot.smoothed.peak / 2
        pieces, fit_error = fit(density, breaks, relative=accuracy_goal, absolute=floor)
        return Smoothed(pieces, ruler, error + fit_error)

    def _source_widths(self, values: Floats, remainders: Floats | None = None) -> Floats:  # noqa: ARG002
        return np.full(len(values), self.widest)


def _multiples_near(positions: Floats, step: float, reach: float) -> Floats:
    steps = math.ceil(reach / step) + 1
    return np.unique(np.unique(np.rint(positions / step))[:, None] + np.arange(-steps, steps + 1)) * step
