"""Plug-in selectors: Sheather and Jones (1991), and its improvement by Botev, Grotowski and Kroese (2010)."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import replace

from rhohat.kde.search import descend
from rhohat.kde.selection_data import SelectionData
from rhohat.kde.spectrum import Spectrum, cells_for, shorten_gaps

_MOST_CELLS = 2**15
_CELLS_PER_BANDWIDTH = 5
_MOST_SHORTENINGS = 8

_STAGES = [
    (order, (1 + 2 ** (-order - 0.5)) * math.prod(range(1, 2 * order, 2)) / (3 * math.sqrt(math.pi / 2)))
    for order in (6, 5, 4, 3, 2)
]


def plug_in_bandwidth(data: SelectionData, *, improved: bool) -> float:
    """The Gaussian bandwidth of Sheather and Jones; if `improved`, lowered to the improved equation's root."""
    for _ in range(_MOST_SHORTENINGS):
        plain, lowered, resolved = _solve(data, improved)
        heaped = lowered <= data.heap_steps * data.step
        h = plain if heaped else lowered
        if resolved and not (improved and heaped):
            break
        # Long gaps spend the grid, and inflate the scale from which the plain equation starts.
        values, bounds = shorten_gaps(
            data.points.values, data.bounds, 8 * max(h, data.step) if resolved else 20 * lowered
        )
        shorter = replace(data, points=replace(data.points, values=values, remainders=None), bounds=bounds)
        if shorter.points.scales.spread > data.points.scales.spread / 2 and (
            resolved or _span(shorter) > 0.9 * _span(data)
        ):
            break
        data = shorter
    return max(h, data.step / 2)


def _span(data: SelectionData) -> float:
    low, high = data.window(0.0)
    return high - low


def _solve(data: SelectionData, improved: bool) -> tuple[float, float, bool]:
    """Both bandwidths, on a grid that is refined until it resolves them, and whether it does."""
    points, n = data.points, data.size
    scales = points.scales
    window = data.window(4 * scales.spread)
    length = window[1] - window[0]
    start = min(1.144 * scales.sigma, 4 * scales.spread) * n**-0.2 / length
    cells = cells_for(1, start / 12, _MOST_CELLS)
    while True:
        spectrum = Spectrum.of(points.values, points.shares, points.shares, window, cells, data.periodic)
        sheather_jones = _sheather_jones_map(spectrum, n, scales.spread / length)
        plain = lowered = descend(sheather_jones, start, max(1 / cells, data.step / 2 / length))
        if improved:
            least = max(1 / cells, 0.99 * data.heap_steps * data.step / length)
            lowered = descend(_improved_map(spectrum, n), plain, least)
        resolved = lowered * cells >= _CELLS_PER_BANDWIDTH
        if resolved or cells == _MOST_CELLS:
            return plain * length, lowered * length, resolved
        cells = cells_for(1, lowered / 8, _MOST_CELLS)


def _least_amise(roughness: float, n: float) -> float:
    """h_AMISE (S92-6) for the Gaussian, given R(p'')."""
    return (2 * math.sqrt(math.pi) * n * roughness) ** -0.2


def _sheather_jones_map(spectrum: Spectrum, n: float, spread: float) -> Callable[[float], float]:
    second = spectrum.roughness(2, 1.24 * spread * n ** (-1 / 7))
    third = spectrum.roughness(3, 1.23 * spread * n ** (-1 / 9))
    scale = 1.357 * second ** (1 / 7) / third ** (1 / 7)
    return lambda h: _least_amise(spectrum.roughness(2, scale * h ** (5 / 7)), n)


def _improved_map(spectrum: Spectrum, n: float) -> Callable[[float], float]:
    def bandwidth(h: float) -> float:
        roughness = spectrum.roughness(7, h * math.sqrt(2))
        for order, constant in _STAGES:
            pilot = math.sqrt(2) * (constant / (n * roughness)) ** (1 / (3 + 2 * order))
            roughness = spectrum.roughness(order, min(pilot, 1.0))
        return _least_amise(roughness, n)

    return bandwidth
