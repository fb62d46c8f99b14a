"""The samples' Fourier sums, from which a selector gets any integral of a Gaussian estimate at little cost."""

from __future__ import annotations

import functools
import math
from dataclasses import dataclass

import numpy as np

from rhohat.arrays import Array, Floats, FloatsOut
from rhohat.engine.jit import helper, jit, summing_helper
from rhohat.engine.simd import exp_of_negative


def fourier_sums(positions: Floats, weights: Floats, origin: float, period: float, size: int) -> Array:
    """Σ w exp(-2πi k (x - origin) / period) for k below size / 2, where `size` is a power of 2.

    Points are spread on a grid by cubic B-splines, whose effect is then divided out. The error at k is about
    (k / size)⁴; linear binning's (k / size)² would let a lattice's own period through.
    """
    grid = np.zeros(size)
    _spread(positions, weights, origin, size / period, grid)
    return np.fft.rfft(grid)[:-1] * _spline_gain(size)


@dataclass(frozen=True, eq=False)
class Spectrum:
    """The terms of Σ p q K_g(x - x') over pairs of points on a window, reflected at its ends or periodic.

    Bandwidths are in units of the window's `length`.
    """

    power: Floats
    frequency: float
    """Of the first term."""
    length: float
    cells: int

    @classmethod
    def of(
        cls, positions: Floats, p: Floats, q: Floats, window: tuple[float, float], cells: int, periodic: bool
    ) -> Spectrum:
        """Points outside the window are left out."""
        low, high = window
        rows = slice(positions.searchsorted(low), positions.searchsorted(high, side="right"))
        laps = 1 if periodic else 2
        first = fourier_sums(positions[rows], p[rows], low, laps * (high - low), laps * cells)
        second = first if q is p else fourier_sums(positions[rows], q[rows], low, laps * (high - low), laps * cells)
        power = 2 * ((first * second.conj()).real if periodic else first.real * second.real)
        power[0] /= 2
        return cls(power, 2 * math.pi / laps, high - low, cells)

    def roughness(self, order: int, g: float) -> float:
        """ψ_r(g): ∫(p⁽ʳ⁾)², estimated with a Gaussian pilot of width g."""
        return _roughness(self.power, self.frequency, order, g)

    def twiced_bias(self, h: float, g: float) -> float:
        """The integrated squared bias of the kernel 2K - K*K of width h, estimated with a Gaussian pilot of width g."""
        return _twiced_bias(self.power, self.frequency, h, g)


def cells_for(length: float, cell: float, most: int) -> int:
    return 2 ** math.ceil(math.log2(min(max(length / cell, 64), most)))


def shorten_gaps(values: Floats, bounds: tuple[float, float], longest: float) -> tuple[Floats, tuple[float, float]]:
    """Sorted values and their bounds, moved so that no gap is longer than `longest`."""
    gaps = np.minimum(np.diff(values, prepend=values[0]), longest)
    moved = np.cumsum(gaps)
    before, after = values[0] - bounds[0], bounds[1] - values[-1]
    low = -math.inf if math.isinf(before) else -min(before, longest)
    high = math.inf if math.isinf(after) else moved[-1] + min(after, longest)
    return moved, (float(low), float(high))


@functools.lru_cache(maxsize=8)
def _spline_gain(size: int) -> Floats:
    square = np.sinc(np.arange(size // 2) / size) ** 2
    return 1 / (square * square)


@jit
def _spread(positions: Floats, weights: Floats, origin: float, scale: float, grid: FloatsOut) -> None:
    wrap = len(grid) - 1
    for i in range(len(positions)):
        position = (positions[i] - origin) * scale
        cell = np.floor(position)
        d, e, sixth, node = position - cell, 1 - (position - cell), weights[i] * (1 / 6), int(cell)
        grid[(node - 1) & wrap] += sixth * e * e * e
        grid[node & wrap] += sixth * (4 + d * d * (3 * d - 6))
        grid[(node + 1) & wrap] += sixth * (4 + e * e * (3 * e - 6))
        grid[(node + 2) & wrap] += sixth * d * d * d


@summing_helper
def _damped_sum(power: Floats, frequency: float, order: int, g: float) -> float:
    total = 0.0
    for k in range(len(power)):
        square = (k * frequency) * (k * frequency)
        fourth = square * square
        raised = (
            (square if order & 1 else 1.0) * (fourth if order & 2 else 1.0) * (fourth * fourth if order & 4 else 1.0)
        )
        total += power[k] * raised * exp_of_negative(square * (-0.5 * g * g))
    return total


@helper
def _terms_left(power: Floats, frequency: float, g: float) -> int:
    """How many a Gaussian of width g leaves above rounding."""
    return int(min(10 / (g * frequency) + 2, len(power)))


@jit
def _roughness(power: Floats, frequency: float, order: int, g: float) -> float:
    return max(_damped_sum(power[: _terms_left(power, frequency, g)], frequency, order, g), 1e-300)


@jit
def _twiced_bias(power: Floats, frequency: float, h: float, g: float) -> float:
    total = 0.0
    for k in range(_terms_left(power, frequency, g)):
        exponent = -0.5 * (k * frequency) ** 2
        total += power[k] * (1 - exp_of_negative(exponent * h * h)) ** 4 * exp_of_negative(exponent * g * g)
    return total
