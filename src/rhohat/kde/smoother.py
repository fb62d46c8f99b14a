"""From weighted points to a density of y. `adaptive` and `debiasing` build on this."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from rhohat.arrays import Floats, Matrix
from rhohat.density.manifest import checked_mass
from rhohat.density.piecewise import Piecewise, add
from rhohat.density.ruler import Ruler
from rhohat.kde import accuracy, boundary
from rhohat.kde.compact_sum import compact_sum
from rhohat.kde.direct_sum import Sources
from rhohat.kde.gaussian_sum import gaussian_sum
from rhohat.kde.kernels import Segment
from rhohat.kde.recipe import Recipe
from rhohat.kde.tails import Tail, with_tails
from rhohat.summary.lattice import condensed
from rhohat.summary.points import Points

RELIABLE = 1e-7
"""Below this share of the peak, a curve's value has too few right digits for its logarithm."""


class Smoothed(NamedTuple):
    """A density before it is normalised, and the bound on its error as a share of its peak."""

    pieces: Piecewise
    ruler: Ruler
    error: float

    @property
    def peak(self) -> float:
        """A value that the density reaches, close to its largest."""
        return float(self.pieces.coefficients[:, 0].max())


@dataclass(frozen=True, eq=False)
class Smoother:
    """f(y) = Σ pᵢ K((y - yᵢ) / h) / h  (S92-5), with the recipe's treatment of the bounds."""

    recipe: Recipe
    points: Points
    most_summed: int = accuracy.MOST_POINTS_SUMMED

    @property
    def narrowest(self) -> float:
        return self.recipe.h

    @property
    def widest(self) -> float:
        return self.recipe.h

    @property
    def domain(self) -> tuple[float, float]:
        return self.recipe.bounds

    @property
    def condenses(self) -> bool:
        recipe = self.recipe
        return recipe.kernel.is_gaussian and recipe.tol > 0 and len(self.points) > self.most_summed

    def local_widths(self, y: Floats, remainders: Floats | None = None) -> Floats:  # noqa: ARG002
        """The bandwidth at work around each y."""
        return np.full(len(y), self.recipe.h)

    def influence(self, y: Floats, sources: Floats) -> Matrix:
        return boundary.influence(self.recipe, y, sources, self._source_widths(sources)[:, None])

    def log_density(self, y: Floats) -> Floats:
        """Summed directly over the points, for y in the support."""
        if not any(self.recipe.tail_masses):
            return self._log_inside(y)
        inside = np.clip(y, *self.recipe.bounds)
        lengths = np.where(y < inside, *(tail.length for tail in self._tails))
        with np.errstate(over="ignore"):
            return self._log_inside(inside) - np.abs(y - inside) / lengths

    def derivative(self, y: Floats, order: int) -> Floats:
        """Summed directly, for a recipe that `has_every_derivative`."""
        return self.sources.gaussian_derivative(y, order)

    @cached_property
    def smoothed(self) -> Smoothed:
        inside = self._inside()
        if not any(self.recipe.tail_masses):
            return inside
        return inside._replace(pieces=with_tails(inside.pieces, *self._tails))

    @cached_property
    def _tails(self) -> list[Tail]:
        recipe = self.recipe
        return [
            Tail.holding(mass, math.exp(self._log_inside(np.array([bound]))[0]) if mass else 0.0, recipe.h)
            for mass, bound in zip(recipe.tail_masses, recipe.bounds, strict=True)
        ]

    def _log_inside(self, y: Floats) -> Floats:
        logs, mean_offsets = self.sources.log_sum(self.recipe.kernel, y)
        if self.recipe.boundary == "linear":
            logs += boundary.log_linear_correction(self.recipe, y, mean_offsets)
        return logs

    @cached_property
    def sources(self) -> Sources:
        return self._sources_of(self.points)

    def _inside(self) -> Smoothed:
        recipe, kernel = self.recipe, self.recipe.kernel
        sources, error = self._summed_sources()
        ruler = self._ruler_for(sources, float(sources.widths.max()))
        positions = ruler.forward(sources.values, sources.remainders)
        if ruler and (positions[1:] < positions[:-1]).any():  # Remainders can reorder equal values.
            order = np.argsort(positions, kind="stable")
            positions, sources = positions[order], Sources(*(c[order] for c in vars(sources).values()))
        bounds = ruler.interval(recipe.bounds)
        plain = self._sum(positions, sources)
        checked_mass(float(plain.masses.sum()), float(sources.shares.sum()), "kernels")
        pieces = plain.between(*bounds)
        error += accuracy.piece_error(kernel, recipe.h, recipe.tol)
        if recipe.boundary != "linear":
            return Smoothed(pieces, ruler, error)
        first_moment = None
        if not kernel.is_gaussian:
            first_moment = self._sum(positions, sources, [(a, b, (0, *c)) for a, b, c in kernel.segments])
        pieces, fit_error = boundary.linear_corrected(pieces, first_moment, replace(recipe, bounds=bounds))
        return Smoothed(pieces, ruler, error + fit_error)

    def density(self, y: Floats, remainders: Floats | None = None) -> Floats:
        """From the curve where that is accurate in relative terms, and otherwise summed directly."""
        smoothed = self.smoothed
        values = smoothed.pieces(smoothed.ruler.forward(y, remainders))
        doubtful = np.flatnonzero(values < RELIABLE * smoothed.peak)
        if len(doubtful):
            values[doubtful] = np.exp(self.log_density(y[doubtful]))
        return values

    def _source_widths(self, values: Floats, remainders: Floats | None = None) -> Floats:
        return self.local_widths(values, remainders)

    def _sources_of(self, points: Points) -> Sources:
        remainders = np.zeros(len(points)) if points.remainders is None else points.remainders
        sources = Sources(points.values, remainders, points.shares, self._source_widths(points.values, remainders))
        return sources if self.recipe.boundary == "none" else boundary.with_images(sources, self.recipe)

    def _summed_sources(self) -> tuple[Sources, float]:
        """As few sources as hold the tolerance, and the error that this adds."""
        kernel = self.recipe.kernel
        if not self.condenses:
            return self.sources, 0.0
        width = accuracy.lattice_width(kernel, self.narrowest, self.recipe.tol)
        error = accuracy.lattice_error(kernel, self.narrowest, width, 0.0, 1.0)
        return self._sources_of(condensed(self.points, width)), error

    def _ruler_for(self, sources: Sources, widest: float) -> Ruler:
        marks = sources.values
        if self.recipe.finite_bounds:
            marks = np.sort(np.concatenate([marks, self.recipe.finite_bounds]))
        return Ruler.around(marks, self.narrowest, (self.recipe.kernel.reach + 2) * 2 * widest)

    def _sum(self, positions: Floats, sources: Sources, segments: list[Segment] | None = None) -> Piecewise:
        """Each octave of widths is summed on pieces of its own length."""
        recipe, narrowest = self.recipe, self.narrowest

        def octave_sum(rows: slice | np.ndarray, octave: int) -> Piecewise:
            terms = positions[rows], sources.shares[rows], sources.widths[rows]
            if recipe.kernel.is_gaussian:
                return gaussian_sum(*terms, accuracy.piece_width(narrowest, recipe.tol) * 2**octave)
            return compact_sum(*terms, segments or recipe.kernel.segments)

        if recipe.adaptive is None:
            return octave_sum(slice(None), 0)
        octaves = np.log2(np.maximum(sources.widths / narrowest, 1)).astype(int)
        return add([octave_sum(octaves == octave, octave) for octave in np.unique(octaves).tolist()])
