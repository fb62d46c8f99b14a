"""`Steps`: a density of several variables that is constant on each cell of a rectilinear grid."""

from __future__ import annotations

import functools
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from rhohat.arrays import Array, Floats, Matrix
from rhohat.summary.locator import Locator


def outer_product(factors: list[Floats]) -> Array:
    return functools.reduce(np.multiply.outer, factors)


@dataclass(frozen=True, eq=False)
class Steps:
    edges: tuple[Floats, ...]
    heights: Array

    @cached_property
    def masses(self) -> Array:
        return self.heights * outer_product([np.diff(edges) for edges in self.edges])

    @property
    def centres(self) -> list[Floats]:
        return [edges[:-1] + np.diff(edges) / 2 for edges in self.edges]

    def __call__(self, points: Matrix) -> Floats:
        """0 outside the cells, and NaN for a point with a NaN."""
        slots = [Locator.of(edges, len(points)).slots(x) - 1 for edges, x in zip(self.edges, points.T, strict=True)]
        inside = np.logical_and.reduce(
            [(slot >= 0) & (slot < size) for slot, size in zip(slots, self.heights.shape, strict=True)]
        )
        values = np.where(np.isnan(points).any(axis=1), np.nan, 0.0)
        values[inside] = self.heights[tuple(slot[inside] for slot in slots)]
        return values

    def sample(self, n: int, rng: np.random.Generator) -> Matrix:
        levels = np.cumsum(self.masses)
        cells = np.unravel_index(np.searchsorted(levels, rng.random(n) * levels[-1], side="right"), self.heights.shape)
        return np.stack(
            [e[cell] + np.diff(e)[cell] * rng.random(n) for e, cell in zip(self.edges, cells, strict=True)], axis=1
        )

    def moments(self) -> tuple[Floats, Floats]:
        """The mean and the variance on each axis."""
        means, variances = [], []
        for axis, (edges, centres) in enumerate(zip(self.edges, self.centres, strict=True)):
            shares = np.moveaxis(self.masses, axis, 0).reshape(len(centres), -1).sum(axis=1)
            means.append(shares @ centres)
            variances.append(shares @ ((centres - means[-1]) ** 2 + np.diff(edges) ** 2 / 12))
        return np.array(means), np.array(variances)

    def modes(self) -> Matrix:
        """The middle of each plateau that no neighbouring cell exceeds."""
        from scipy import ndimage

        heights = np.rint(self.heights / self.heights.max() * 1e12)  # Equal but for the rounding of widths.
        around = np.ones((3,) * heights.ndim, bool)
        tops = (heights == ndimage.maximum_filter(heights, 3, mode="constant")) & (heights > 0)
        labels, count = ndimage.label(tops, around)
        # A plateau that goes on, at the same height, to cells beside higher ones is only a shoulder.
        shoulders = labels[tops & (ndimage.maximum_filter(np.where(tops, 0, heights), 3, mode="constant") == heights)]
        cells = np.nonzero(tops)
        sizes = np.bincount(labels[cells], minlength=count + 1)[1:]
        middles = [
            np.bincount(labels[cells], c[cell], count + 1)[1:] / sizes
            for c, cell in zip(self.centres, cells, strict=True)
        ]
        return np.delete(np.stack(middles, axis=1), shoulders - 1, axis=0)

    def level_holding(self, mass: float) -> tuple[float, float]:
        """The largest height whose upper level set holds this mass, and the mass that it holds."""
        occupied = self.heights > 0  # With long tails, few cells are.
        heights, masses = self.heights[occupied], self.masses[occupied]
        order = np.argsort(-heights)
        last = min(int(np.searchsorted(np.cumsum(masses[order]), mass - 1e-13)), len(order) - 1)
        level = float(heights[order[last]]) * (1 - 1e-12)
        return level, float(masses[heights >= level].sum())

    def outlines(self, level: float) -> list[Matrix]:
        """In two dimensions, closed lines along the cell edges around the cells at or above a level."""
        import contourpy

        above = self.heights >= level
        (left, right), (bottom, top) = (np.flatnonzero(above.any(axis=axis))[[0, -1]] for axis in (1, 0))
        inside = np.pad(above[left : right + 1, bottom : top + 1].repeat(2, axis=0).repeat(2, axis=1), 1)
        x, y = np.repeat(self.edges[0][left : right + 2], 2), np.repeat(self.edges[1][bottom : top + 2], 2)
        lines = contourpy.contour_generator(x, y, inside.T.astype(float), line_type="Separate").lines(0.5)
        return [np.asarray(line) for line in lines]
