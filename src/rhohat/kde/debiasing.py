"""Multiplicative bias correction (Jones, Linton and Nielsen 1995).

f(y) = f₀(y) Σ pᵢ K_h(y - yᵢ) / f₀(yᵢ), where f₀ is the plain estimate. Its bias is O(h⁴), not O(h²), and it is
never negative.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from rhohat.arrays import Floats
from rhohat.density.fitting import product
from rhohat.kde.kernels import GAUSSIAN, TWICED_ROUGHNESS
from rhohat.kde.search import descend
from rhohat.kde.selection_data import SelectionData
from rhohat.kde.smoother import Smoothed, Smoother
from rhohat.kde.spectrum import Spectrum, cells_for

_MOST_WIDENING = 1.5
_CAUTIOUS_WIDENING = 0.95
_LEAST_WIDENING = 1.1
_BIAS_ALLOWED = ((2, 0.3), (1, 0.9))
"""Pairs of a blur, in plain bandwidths, and the squared bias allowed under it, as a share of the variance.
The sharper view catches fine structure, but is noisier."""

_MOST_CELLS = 2**16
_MOST_SUMMED = 512
"""The kernels are wide, so condensing pays for fewer points than usual."""


def usual_widening(n: float) -> float:
    """The best h shrinks as n^(-1/9) with the correction, and as n^(-1/5) without."""
    return n ** (4 / 45)


def allowed_widening(data: SelectionData, plain: float, cautious: bool) -> float:
    """The largest factor on the `plain` h at which the squared bias is small beside the variance; 1 if there is none.

    The bias is that of 2K - K*K, taken from the data's own spectrum at the frequencies that they resolve.
    """
    points, n = data.points, data.size
    widest = (_CAUTIOUS_WIDENING if cautious else _MOST_WIDENING) * usual_widening(n) * plain
    window = data.window(6 * widest)
    length = window[1] - window[0]
    cells = cells_for(length, plain / 3, _MOST_CELLS)
    if length / cells > plain:
        return 1.0
    spectrum = Spectrum.of(points.values, points.shares, points.shares, window, cells, data.periodic)
    least = _LEAST_WIDENING * plain / length

    def squared_bias(h: float, blur: float) -> float:
        """Each point's pair with itself is noise, not signal."""
        g = blur * plain / length
        own = (
            1 / g
            - 4 / math.hypot(g, h)
            + 6 / math.hypot(g, h, h)
            - 4 / math.hypot(g, h, h, h)
            + 1 / math.hypot(g, 2 * h)
        )
        return spectrum.twiced_bias(h, g) - GAUSSIAN.height * own / n

    def allowed(h: float) -> float:
        """The h at which this much bias would be just allowed."""
        excess = max(squared_bias(h, blur) / share for blur, share in _BIAS_ALLOWED)
        return TWICED_ROUGHNESS / max(n * excess, 1e-3 / h)

    h = descend(allowed, widest / length, least)
    return h * length / plain if h > least else 1.0


@dataclass(frozen=True, eq=False)
class DebiasedSmoother(Smoother):
    @cached_property
    def _passes(self) -> tuple[Smoother, Smoother, float]:
        """The plain estimate, and the factor as a density and its scale."""
        recipe, points = self.recipe, self.points
        recipe = replace(recipe, plain_h=None, tail_masses=(0.0, 0.0), tol=recipe.tol / 8)
        first = Smoother(recipe, points, _MOST_SUMMED)
        weights = points.shares / np.maximum(first.density(points.values, points.remainders) * recipe.h, 1e-300)
        second = Smoother(recipe, replace(points, weights=weights), _MOST_SUMMED)
        return first, second, float(weights.sum()) * recipe.h

    def _log_inside(self, y: Floats) -> Floats:
        first, second, scale = self._passes
        return first.log_density(y) + second.log_density(y) + math.log(scale)

    def derivative(self, y: Floats, order: int) -> Floats:
        """By Leibniz's rule."""
        first, second, scale = self._passes
        terms = (
            math.comb(order, k) * first.derivative(y, k) * second.derivative(y, order - k) for k in range(order + 1)
        )
        return scale * sum(terms, np.zeros(len(y)))

    def _inside(self) -> Smoothed:
        first, second, scale = self._passes
        plain, factor = first.smoothed, second.smoothed
        pieces, error = product(plain.pieces, factor.pieces.scaled(scale))
        return Smoothed(pieces, plain.ruler, error + 2 * plain.error + factor.error)
