"""A histogram as a density: a curve in one dimension, and steps in more."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from rhohat.arrays import Array, Floats, Matrix
from rhohat.density.bands import LinearEstimate
from rhohat.density.curve import Curve
from rhohat.density.pictures import Picture
from rhohat.density.piecewise import Piecewise
from rhohat.density.stepped import Stepped
from rhohat.density.steps import Steps
from rhohat.density.univariate import Univariate
from rhohat.histogram.bins import Bins
from rhohat.histogram.density import Histogram
from rhohat.samples.axis import Axis
from rhohat.summary.locator import Locator
from rhohat.summary.points import Points


def shaped(bins: Bins, axes: tuple[Axis, ...], facts: dict[str, Any]) -> Histogram:
    heights = bins.heights
    if len(axes) > 1:
        return JointHistogram(_axes=axes, _facts=facts, _bins=bins)
    (edges,) = bins.edges
    curve = Curve(Piecewise(edges, heights.reshape(-1, 1)), (float(edges[0]), float(edges[-1])))
    return LineHistogram(_axes=axes, _facts=facts, _bins=bins, _curve=curve)


@dataclass(frozen=True, eq=False, repr=False)
class LineHistogram(Histogram, Univariate):  # type: ignore[misc]
    @property
    def _tolerance(self) -> float:
        return 0.0

    def _pdf(self, x: Floats) -> Floats:
        return self._curve.pdf(x) if self._bins.normalized else self._per_bin(self.p_hat)(x)

    def _stderr(self, x: Floats) -> Floats:
        return self._per_bin(self.errors)(x)

    def _picture(self, log: bool | None = None) -> Picture:
        return super()._picture(
            self._facts["rule"] == "log" and not self._axis.time and self._bins.edges[0][0] > 0 if log is None else log
        )

    def _per_bin(self, values: Floats) -> Piecewise:
        return Piecewise(self._bins.edges[0], values.reshape(-1, 1))

    def _band_points(self) -> Floats:
        ends = np.searchsorted(self._bins.edges[0], self._curve.quantiles(np.array([0.025, 0.975])))
        return self._bins.centres[0][max(ends[0] - 1, 0) : max(ends[1], 1)]

    def _linear_estimate(self, x: Floats, kind: str) -> LinearEstimate:  # noqa: ARG002
        bins = self._bins
        slots = Locator.of(bins.edges[0], len(x)).slots(x)
        heights = self._per_bin(1 / self.widths)(x)
        occupied = np.flatnonzero(bins.weights[1:-1]) + 1
        weights, squares = bins.weights[occupied].astype(float), bins.squares[occupied].astype(float)
        cells = Points(occupied.astype(float), weights, squares, weights).with_rest_as_one(np.isin(occupied, slots))
        size = cells.size * self._facts["n_eff"] / self._facts["n_kish"]

        def influence(block: slice) -> Matrix:
            return (cells.values[:, None] == slots[block]) * heights[block]

        return LinearEstimate(self._curve.pdf(x), cells, influence, size, np.maximum(heights / size, 1e-300))


@dataclass(frozen=True, eq=False, repr=False)
class JointHistogram(Histogram, Stepped):
    @cached_property
    def _steps(self) -> Steps:  # type: ignore[override]
        return Steps(self._bins.edges, self._bins.heights)

    @property
    def _errors(self) -> Array:
        return self.errors

    @property
    def _heights(self) -> Array:
        return self.p_hat
