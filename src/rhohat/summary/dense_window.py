"""`DenseWindow`: the cells of a `Resolution` where most rows fall, side by side, so that no row needs a search."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from rhohat.arrays import Floats, FloatsOut, IntsOut, Matrix, SlotsOut
from rhohat.engine.jit import helper, jit
from rhohat.engine.simd import AHEAD, BLOCK, aligned_zeros
from rhohat.summary.lattice import add_unit_moments
from rhohat.summary.resolution import Resolution
from rhohat.summary.subsets import drawn_rows

_OCTAVES = 13
"""Of the narrower cells near 0 that have a number. Cells are numbered in order, across these and the equal ones."""
_MOST_BITS = 44


@dataclass(frozen=True, eq=False)
class DenseWindow:
    """For one axis, and rows without weights."""

    resolution: Resolution
    first: float
    moments: Floats
    """Four for each cell, and for one more that takes the rows outside."""

    @classmethod
    def around(cls, x: Floats, resolution: Resolution, cells: int) -> DenseWindow | None:
        """None if floats cannot number the cells."""
        (exponent,), bits = resolution
        numbers = np.empty(len(probes := x[drawn_rows(len(x), 1024)]))
        _number_all(probes, exponent, bits, numbers)
        numbers = np.sort(numbers[np.abs(numbers) < 2**51])
        if not 0 <= bits <= _MOST_BITS or abs(exponent) > 900 or not len(numbers):
            return None
        first = (numbers[len(numbers) // 100] + numbers[-1 - len(numbers) // 100] - cells) // 2
        middle = numbers[len(numbers) // 2]
        return cls(
            resolution,
            float(np.clip(first, middle - 0.875 * cells, middle - 0.125 * cells)),
            aligned_zeros(4 * cells + 4),
        )

    def add(self, x: Floats) -> Floats:
        """Returns the values that lie outside."""
        (exponent,), bits = self.resolution
        outside, scratch = np.empty(len(x), np.int64), (np.empty(BLOCK, np.uint32), np.empty(BLOCK))
        return x[outside[: _add(x, exponent, bits, self.first, self.moments, *scratch, outside)]]

    def rows(self) -> Matrix:
        """The occupied cells, as a sparse lattice has them."""
        (exponent,), bits = self.resolution
        moments = self.moments.reshape(-1, 4)[:-1]
        occupied = np.flatnonzero(moments[:, 0])
        numbers, octave = occupied + self.first, 2.0**bits
        depth = np.clip(_OCTAVES + 1 - np.maximum(numbers, -1 - numbers) // octave, 0, _OCTAVES)
        rows = np.zeros((len(occupied), 8))
        rows[:, :4] = moments[occupied]
        rows[:, 4] = rows[:, 5] = rows[:, 0]
        rows[:, 6] = np.ldexp(numbers - np.sign(numbers) * (_OCTAVES - depth) * octave, exponent - depth.astype(int))
        return rows


@helper
def _number_of(x: float, exponent: int, bits: int) -> tuple[float, float]:
    """The number of x's cell, or NaN if it has none; and x's offset in it.

    These are the cells of `resolution.place`, found in half as many steps by working on the exponent's bits in place.
    """
    octave = (int(np.float64(x).view(np.int64)) - (x < 0)) & (0x7FF << 52)
    equal = np.int64((1023 - exponent) << 52)
    # How many times the cell is halved, at bit 52.
    depth = max(((exponent + bits + 1023) << 52) - octave, 0)
    position = x * np.int64(equal + depth).view(np.float64)
    cell, shift = np.floor(position), np.float64(((_OCTAVES << 52) - depth) >> (52 - bits & 63))
    return cell + math.copysign(shift, x) if depth <= _OCTAVES << 52 else np.nan, position - cell - 0.5


@jit
def _number_all(x: Floats, exponent: int, bits: int, numbers: FloatsOut) -> None:
    for i in range(len(x)):
        numbers[i] = _number_of(x[i], exponent, bits)[0]


@helper
def _find_places(
    x: Floats, exponent: int, bits: int, first: float, cells: int, places: SlotsOut, offsets: FloatsOut
) -> int:
    """Returns how many values lie outside, or are NaN."""
    outside = 0
    for i in range(len(x)):
        number, offsets[i] = _number_of(x[i], exponent, bits)
        inside = (number >= first) & (number < first + cells)
        places[i] = 4 * np.int32(number - first if inside else float(cells))
        outside += ~inside
    return outside


@jit
def _add(
    x: Floats,
    exponent: int,
    bits: int,
    first: float,
    moments: FloatsOut,
    places: SlotsOut,
    offsets: FloatsOut,
    outside: IntsOut,
) -> int:
    found, cells = 0, len(moments) // 4 - 1
    for start in range(0, len(x), BLOCK):
        block = x[start : start + BLOCK]
        left = _find_places(block, exponent, bits, first, cells, places, offsets)
        add_unit_moments(places, offsets, len(block), 0, moments, x, start + AHEAD)
        for run in range(0, len(block) if left else 0, 64):
            for row in range(run, min(run + 64, len(block)) if _any_equal(places[run : run + 64], 4 * cells) else 0):
                outside[found] = start + row
                found += (places[row] == 4 * cells) & (block[row] == block[row])
    return found


@helper
def _any_equal(places: SlotsOut, place: int) -> int:
    count = np.int32(0)
    for i in range(len(places)):
        count = np.int32(count + (places[i] == np.uint32(place)))
    return int(count)
