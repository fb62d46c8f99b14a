"""A histogram as a density: a curve in one dimension, and steps in more."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from rhohat.arrays import Array, Floats, Matrix
from rhohat.density.bands import LinearEstimate, generator
from rhohat.density.curve import Curve
from rhohat.density.manifest import density_unit
from rhohat.density.multivariate import JointRegion, Multivariate
from rhohat.density.pictures import axis_label
from rhohat.density.piecewise import Piecewise
from rhohat.density.steps import Steps
from rhohat.density.univariate import Univariate
from rhohat.errors import check_count, check_number, check_size
from rhohat.histogram.bins import Bins
from rhohat.histogram.density import Histogram
from rhohat.plot.maps import Map, draw_map
from rhohat.samples.axis import Axis
from rhohat.summary.locator import Locator
from rhohat.summary.points import Points

if TYPE_CHECKING:
    from matplotlib.axes import Axes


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
        cells = Points(bins.centres[0][occupied - 1], weights, squares, weights)
        size = cells.size * self._facts["n_eff"] / self._facts["n_kish"]

        def influence(block: slice) -> Matrix:
            return (occupied[:, None] == slots[block]) * heights[block]

        return LinearEstimate(self._curve.pdf(x), cells, influence, size, np.maximum(heights / size, 1e-300))


@dataclass(frozen=True, eq=False, repr=False)
class JointHistogram(Histogram, Multivariate):
    @cached_property
    def _steps(self) -> Steps:
        return Steps(self._bins.edges, self._bins.heights)

    @property
    def support(self) -> tuple[Any, ...]:
        ends = (edges[[0, -1]].tolist() for edges in self._bins.edges)
        return tuple(axis.from_interval((low, high)) for axis, (low, high) in zip(self._axes, ends, strict=True))

    def sample(self, n: int, rng: Any = None) -> Array:
        check_size(check_count(n, "n", 0) * len(self._axes), "numbers")
        return self._steps.sample(n, generator(rng))

    def mean(self) -> Floats:
        return self._steps.moments()[0]

    def var(self) -> Floats:
        return self._steps.moments()[1]

    def modes(self) -> Matrix:
        return self._steps.modes()

    def hdr(self, q: float) -> JointRegion:
        level, mass = self._steps.level_holding(check_number(q, "q", 0, 1))
        return JointRegion(
            level * self._scale, mass, self._steps.outlines(level) if len(self._axes) == 2 else None, self
        )

    def grid(self, n: int | None = None) -> tuple[Any, Floats]:
        """The bins' centres and `p_hat`; or, with n, that many evenly spaced points on each axis."""
        if n is None:
            return self.centers, self.p_hat
        check_size(check_count(n, "n", 2) ** len(self._axes), "grid points")
        lines = [np.linspace(edges[0], edges[-1], n) for edges in self._bins.edges]
        cells = (Locator.of(edges, n).slots(line) - 1 for edges, line in zip(self._bins.edges, lines, strict=True))
        return self._published(lines), self.p_hat[np.ix_(*cells)]

    def plot(self, ax: Axes | None = None, *, levels: float | Sequence[float] = (), **style: Any) -> Axes:
        """A map of the first two axes, with outlines of the regions that hold the masses `levels`.

        `style` goes to Matplotlib's `pcolormesh`.
        """
        plane: Any = self if len(self._axes) == 2 else self.marginal([0, 1])
        pictures = [plane.marginal(axis)._picture() for axis in (0, 1)]
        unit = density_unit(plane._axes)
        masses = sorted(np.ravel(() if levels is None else levels).tolist())
        x, y = plane.edges
        drawing = Map(
            x,
            y,
            plane.p_hat,
            labels=(
                axis_label(plane._axes[0], "x"),
                axis_label(plane._axes[1], "y"),
                pictures[0].quantity + (f" ({unit})" if unit else ""),
            ),
            limits=[picture.axis.from_numbers(np.array(picture.span)) for picture in pictures],
            outlines=[(f"{100 * mass:g}% region", _on_axes(plane.hdr(mass).contours, plane._axes)) for mass in masses],
            remark="" if plane is self else f"the first 2 of {len(self._axes)} axes",
        )
        return draw_map(drawing, ax, style)

    def _pdf(self, x: Floats) -> Floats:
        return Steps(self._bins.edges, self.p_hat)(x)

    def _stderr(self, x: Floats) -> Floats:
        return Steps(self._bins.edges, self.errors)(x)


def _on_axes(lines: list[Matrix], axes: tuple[Axis, ...]) -> list[Matrix]:
    """Matplotlib counts dates in days."""
    from matplotlib.dates import date2num

    def placed(x: Floats, axis: Axis) -> Floats:
        return date2num(axis.from_numbers(x)) if axis.time == "instant" else x

    return [np.stack([placed(x, axis) for x, axis in zip(line.T, axes, strict=True)], axis=1) for line in lines]
