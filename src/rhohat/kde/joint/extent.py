"""Where along each axis an estimate has its mass, for grids and pictures."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from rhohat.arrays import Floats
from rhohat.kde.joint.estimate import Estimate
from rhohat.samples.rows import Samples
from rhohat.summary.subsets import pilot_sample

_PROBES = 8192


@dataclass(frozen=True, eq=False)
class Extent:
    estimate: Estimate

    @cached_property
    def _probes(self) -> list[Floats]:
        """For each axis, values of the rows at even steps of their mass."""
        mixture, levels = self.estimate.mixture, (np.arange(_PROBES) + 0.5) / _PROBES
        pilots = [pilot_sample(Samples(column, weights=mixture.shares), 1.0) for column in mixture.rows.T]
        return [pilot.values[np.searchsorted(np.cumsum(pilot.shares), levels)] for pilot in pilots]

    def span(self, axis: int, tail: float, margin: float) -> tuple[float, float]:
        """All but `tail` of the rows on each side, or a heavy tail's bulk, and `margin` deviations of the kernel."""
        estimate, probes = self.estimate, self._probes[axis]
        first, early, lower, upper, late, last = probes[
            (np.array([tail, 0.02, 0.25, 0.75, 0.98, 1 - tail]) * (len(probes) - 1)).astype(int)
        ]
        fence, bounds = 8 * (upper - lower) if tail else np.inf, estimate.domain.bounds[axis]
        if estimate.box.methods[axis] == "periodic":
            return bounds
        scale = 1.0 if estimate.adaptation is None else float(np.quantile(estimate.adaptation.row_scales, 0.995))
        margin *= scale * estimate.widths[axis] * math.sqrt(estimate.mixture.kernel.variance)
        low = max(max(first, min(lower - fence, early)) - margin, bounds[0])
        high = min(min(last, max(upper + fence, late)) + margin, bounds[1])
        return (float(low), float(high)) if low < high else bounds

    def line(self, axis: int, n: int) -> Floats:
        """Evenly spaced if that resolves the kernel. Otherwise long gaps get few points, and the bulk many."""
        low, high = self.span(axis, 0.0, 4.5)
        width = self.estimate.widths[axis]
        if (high - low) / n < width or n < 32:
            return np.linspace(low, high, n)
        probes = self._probes[axis]
        knots = (
            np.unique(
                np.clip(np.unique(np.rint(probes / width))[:, None] + np.arange(-8, 9), low / width, high / width)
            )
            * width
        )
        # Points go by the cube root of the density, and a gap counts as two bandwidths.
        nearby = np.searchsorted(probes, knots[1:] + 3 * width) - np.searchsorted(probes, knots[:-1] - 3 * width)
        effort = np.concatenate(([0], np.cumsum(np.minimum(np.diff(knots), 2 * width) * np.cbrt(nearby + 1))))
        marks = np.linspace(0, effort[-1], n)
        # A point on each shore of a gap, where the density has died away, keeps it from being bridged.
        gaps = np.flatnonzero(np.diff(knots) > 2 * width)
        shores = effort[np.concatenate([gaps, gaps + 1])]
        places = np.add.outer([0, 1], np.floor(effort[gaps] / marks[1])).ravel()
        marks[np.clip(places.astype(int), 1, n - 2)] = shores
        return np.interp(np.sort(marks), effort, knots)
