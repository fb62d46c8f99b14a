"""Bin sums: Σw and Σw² between given edges."""

from __future__ import annotations

from typing import Self

import numpy as np

from rhohat.arrays import Array, Floats, FloatsOut, IntsOut, Slots, SlotsOut
from rhohat.engine.jit import helper, jit
from rhohat.engine.passes import summarise
from rhohat.engine.simd import AHEAD, BLOCK, add_vector, aligned_zeros, prefetch
from rhohat.samples.rows import Chunk, Samples
from rhohat.summary.census import Screened, Tally, checked_pass, screen_weights
from rhohat.summary.locator import Locator, locate

_COPIES = 4
"""Neighbouring rows go to different copies of the sums, so that none waits for the one before it."""

_MOST_SLOTS_COPIED = 4200


class BinSums:
    """Sums for each slot of a `Locator`."""

    small_chunks = False

    def __init__(self, locator: Locator, weighted: bool) -> None:
        self.tally = Tally()
        self._locator = locator
        self._weighted = weighted
        self._size = size = len(locator.bounds) - 1
        self._stride = size if size <= _MOST_SLOTS_COPIED else 0
        copied = size + (_COPIES - 1) * self._stride
        self._running: Array = aligned_zeros(2 * copied) if weighted else np.zeros(copied, np.int64)
        self._settled = np.zeros(2 * size if weighted else 0)
        self._slots = np.empty(BLOCK, np.uint32)

    def add(self, chunk: Chunk) -> None:
        if self._weighted:
            screened = _weigh(
                chunk.x, chunk.weights, *self._locator, self._slots, self._stride, self._running, self._settled
            )
        else:
            missing = _count(chunk.x, *self._locator, self._slots, self._stride, self._running)
            screened = (missing, 0, 0, len(chunk.x) - missing, 1.0)
        self.tally.count(len(chunk.x), *screened)

    def merge(self, other: Self) -> None:
        self.tally.merge(other.tally)
        with np.errstate(invalid="ignore", over="ignore"):  # The tally reports such weights.
            self._running += other._running
            self._settled += other._settled

    def totals(self) -> tuple[Array, Array]:
        """Σw and Σw², each as [underflow, bin 1, ..., bin K, overflow]. Integers if there are no weights."""
        if not self._weighted:
            counts = self._running.reshape(-1, self._size)[:, :-1].sum(axis=0)
            return counts, counts
        pairs = self._running.reshape(-1, self._size, 2)[:, :-1].sum(axis=0)
        weights, squares = (pairs + self._settled.reshape(-1, 2)[:-1]).T
        return weights.copy(), squares.copy()


def bin_sums(samples: Samples, edges: Floats) -> BinSums:
    """Bin sums of samples that a census has already checked."""
    locator = Locator.of(edges, len(samples))
    return summarise(samples, lambda: BinSums(locator, samples.weights is not None))


def checked_bin_sums(samples: Samples, edges: Floats) -> tuple[Samples, BinSums]:
    locator = Locator.of(edges, len(samples))
    return checked_pass(samples, lambda: BinSums(locator, samples.weights is not None))


@helper
def _place(slots: Slots, row: int, copy: int, stride: int) -> np.uint64:
    return np.uint64(slots[np.uint64(row)]) + np.uint64((copy % _COPIES) * stride)


@jit
def _count(
    x: Floats, bounds: Floats, guide: Slots, constants: Floats, slots: SlotsOut, stride: int, counts: IntsOut
) -> int:
    """Add x to the counts, and return the number of NaN."""
    for start in range(0, len(x), BLOCK):
        rows = min(BLOCK, len(x) - start)
        locate(x[start : start + rows], bounds, guide, constants, slots)
        for row in range(0, rows - 7, 8):
            prefetch(x, start + row + AHEAD)
            for lane in range(8):
                counts[_place(slots, row + lane, lane, stride)] += 1
        for row in range(rows & -8, rows):
            counts[slots[row]] += 1
    missing = 0
    for copy in range(_COPIES):
        missing += counts[len(bounds) - 2 + copy * stride]
        counts[len(bounds) - 2 + copy * stride] = 0
    return missing


@helper
def _settle(running: FloatsOut, settled: FloatsOut) -> None:
    """Keep the running sums short: a long one gathers rounding errors that depend on the chunking."""
    for start in range(0, len(running), len(settled)):
        copy = running[start : start + len(settled)]
        for i in range(len(settled)):
            settled[i] += copy[i]
            copy[i] = 0.0


@jit
def _weigh(
    x: Floats,
    weights: Floats,
    bounds: Floats,
    guide: Slots,
    constants: Floats,
    slots: SlotsOut,
    stride: int,
    running: FloatsOut,
    settled: FloatsOut,
) -> Screened:
    """Add (w, w²) to the sums, and return what `screen_weights` finds."""
    screened = (0, 0, 0, 0.0, 0.0)
    unsettled = 0
    for start in range(0, len(x), BLOCK):
        rows = min(BLOCK, len(x) - start)
        block, w = x[start : start + rows], weights[start : start + rows]
        screened = screen_weights(block, w, screened)
        locate(block, bounds, guide, constants, slots)
        for row in range(0, rows - 7, 8):
            prefetch(x, start + row + AHEAD)
            prefetch(weights, start + row + AHEAD)
            for lane in range(8):
                weight = w[np.uint64(row + lane)]
                add_vector(running, np.uint64(2) * _place(slots, row + lane, lane, stride), (weight, weight**2))
        for row in range(rows & -8, rows):
            add_vector(running, 2 * np.int64(slots[row]), (w[row], w[row] ** 2))
        unsettled += rows
        if unsettled >= 8 * len(running):
            _settle(running, settled)
            unsettled = 0
    return screened
