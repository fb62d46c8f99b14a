"""Which interval a value falls in. Histograms and piecewise polynomials both ask.

K intervals give K + 3 *slots*: 0 below the first edge, 1 to K for [e_j, e_j+1) with the last one closed,
K + 1 above, and K + 2 for NaN. The answer always agrees with a comparison against the edges themselves.
"""

from __future__ import annotations

import functools
import math
from typing import NamedTuple

import numpy as np

from rhohat.arrays import Floats, Ints, Slots, SlotsOut
from rhohat.engine.jit import helper, jit
from rhohat.engine.per_sample import FIXED_POINT, last_reached, slot_position

_MOST_KEYS = 2**19
_MOST_REMEMBERED = 4097
_NO_GUIDE = np.empty(0, np.uint32)


class Locator(NamedTuple):
    """The arguments of `locate`."""

    bounds: Floats
    """Slot j holds bounds[j] <= x < bounds[j + 1]."""
    guide: Slots
    """For unequal intervals, the first slot that each key can lie in. Empty for equal ones."""
    constants: Floats

    @classmethod
    def of(cls, edges: Floats, queries: int) -> Locator:
        """A locator that is worth its setup for this many queries."""
        if queries < 2048:
            bounds = _bounds(edges)
            return cls(bounds, *_guide(bounds, 0.0, math.inf, 0))
        keys = min(1 << queries.bit_length(), _MOST_KEYS)
        return cls._remembered(edges.tobytes(), keys) if len(edges) <= _MOST_REMEMBERED else cls._for_many(edges, keys)

    @staticmethod
    @functools.lru_cache(maxsize=8)
    def _remembered(edges: bytes, keys: int) -> Locator:
        """Batches, groups and loops ask for the same edges again and again."""
        return Locator._for_many(np.frombuffer(edges), keys)

    @classmethod
    def _for_many(cls, edges: Floats, keys: int) -> Locator:
        bounds = _bounds(edges)
        count = len(edges) - 1
        step = (float(edges[-1]) - float(edges[0])) / count
        if 1e-300 < step < math.inf and count + 4 < FIXED_POINT:
            unevenness = np.abs((edges - edges[0]) / step - np.arange(count + 1)).max()
            margin = float(unevenness) + 2.0**-50 * (FIXED_POINT + abs(float(edges[0])) / step)
            if margin < 0.2:
                start = FIXED_POINT + 1 + margin - float(edges[0]) / step
                return cls(bounds, _NO_GUIDE, np.array([start, 1 / step, margin]))
        widths = np.diff(edges)
        narrowest = widths.argmin()
        for bits in range(math.ceil(math.log2(4 * count)), -1, -1):
            scale = max(float(widths[narrowest]) * 2**bits, 1e-300)
            octaves = sum(
                math.log2(2 + min(abs(float(end - edges[narrowest])) / scale, 1e300)) for end in edges[[0, -1]]
            )
            if octaves * 2**bits <= keys:
                break
        return cls(bounds, *_guide(bounds, edges[narrowest], scale, bits))

    @classmethod
    def of_levels(cls, levels: Floats, queries: int) -> Locator:
        """For a running total from 0, which may stand still, and queries that are spread evenly over it."""
        bounds = _bounds(levels)
        return cls(bounds, *_guide(bounds, 0.0, 2 * float(levels[-1]), min(queries // 8, 2**16).bit_length()))

    @property
    def shape(self) -> tuple[int, ...]:
        """The number of slots, less the one for NaN."""
        return (len(self.bounds) - 2,)

    @property
    def axes(self) -> list[Locator]:
        return [self]

    def slots(self, x: Floats) -> Ints:
        slots = np.empty(len(x), np.uint32)
        _locate_all(np.ascontiguousarray(x), *self, slots)
        return slots.astype(np.int64)


def _bounds(edges: Floats) -> Floats:
    bounds = np.empty(len(edges) + 3)
    bounds[0], bounds[1:-2], bounds[-2:] = -np.inf, edges, np.nan
    bounds[-3] = math.nextafter(edges[-1], math.inf)
    return bounds


def _guide(bounds: Floats, centre: float, scale: float, bits: int) -> tuple[Slots, Floats]:
    """Keys run evenly within `scale` of `centre` and logarithmically beyond, with 2**bits to the octave.

    So one table serves random, geometric and long-tailed edges. An infinite scale leaves a binary search.
    """
    constants = np.array([centre, scale, 52.0 - bits])
    if scale == math.inf:
        return np.array([0, len(bounds) - 3, len(bounds) - 2], np.uint32), constants
    keys = np.empty(len(bounds) - 3, np.uint32)
    _keys_of_edges(bounds, constants, keys)
    guide = np.zeros(int(keys[-1]) + 3, np.uint32)
    guide[1:-1] = np.bincount(keys).cumsum()
    guide[-1] = len(bounds) - 2
    return guide, constants


@jit
def _keys_of_edges(bounds: Floats, constants: Floats, keys: SlotsOut) -> None:
    _find_keys(bounds[1:-2], bounds, constants, keys)


@helper
def _signed_key(offset: float, scale: float, shift: int) -> int:
    size = (np.float64(abs(offset) + scale).view(np.int64) - np.float64(scale).view(np.int64)) >> shift
    return int(-size if offset < 0 else size)


@helper
def _find_keys(x: Floats, bounds: Floats, constants: Floats, keys: SlotsOut) -> None:
    centre, scale, shift = constants[0], constants[1], int(constants[2]) & 63
    low, high = bounds[1], bounds[len(bounds) - 3]
    first = _signed_key(low - centre, scale, shift)
    missing = _signed_key(high - centre, scale, shift) + 2
    for i in range(len(x)):
        value = x[i] if x[i] > low else low
        value = value if value < high else high
        keys[i] = (_signed_key(value - centre, scale, shift) if x[i] == x[i] else missing) - first


@helper
def _locate_unequal(x: Floats, bounds: Floats, guide: Slots, constants: Floats, slots: SlotsOut) -> None:
    _find_keys(x, bounds, constants, slots)
    one = np.uint64(1)  # Unsigned indices spare the test for a negative one.
    for i in range(len(x)):
        key = np.uint64(slots[i])
        slot = np.uint64(guide[key])
        slot += np.uint64(x[i] >= bounds[slot + one])
        if x[i] >= bounds[slot + one]:  # Several edges share this key.
            slot = last_reached(bounds, x[i], slot, np.uint64(guide[key + one]), one)
        slots[i] = slot


@helper
def slot_by_arithmetic(x: float, start: float, scale: float, intervals: int) -> tuple[np.uint32, np.uint32]:
    """For equal intervals: a slot, and a fraction of 2³². If that is small, the slot may be one too high."""
    bits = np.float64(slot_position(x, start, scale, intervals)).view(np.uint64)
    return np.uint32(np.uint32(bits >> np.uint64(32)) & np.uint32(2**20 - 1)), np.uint32(bits)


@helper
def is_near_an_edge(least_fraction: np.uint32, margin: float) -> bool:
    return bool(least_fraction <= 2 * margin * 2**32)


@helper
def _locate_equal(x: Floats, bounds: Floats, constants: Floats, slots: SlotsOut) -> None:
    start, scale, least_fraction = constants[0], constants[1], np.uint32(2**32 - 1)
    for i in range(len(x)):
        slots[i], fraction = slot_by_arithmetic(x[i], start, scale, len(bounds) - 4)
        least_fraction = min(least_fraction, fraction)
    if is_near_an_edge(least_fraction, constants[2]):
        for i in range(len(x)):
            slots[i] -= np.uint32(x[i] < bounds[slots[i]])


@helper
def locate(x: Floats, bounds: Floats, guide: Slots, constants: Floats, slots: SlotsOut) -> None:
    """Write the slot of each x to `slots`."""
    if len(guide):
        _locate_unequal(x, bounds, guide, constants, slots)
    else:
        _locate_equal(x, bounds, constants, slots)


@jit
def _locate_all(x: Floats, bounds: Floats, guide: Slots, constants: Floats, slots: SlotsOut) -> None:
    locate(x, bounds, guide, constants, slots)
