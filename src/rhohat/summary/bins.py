"""Bin sums: Σw and Σw² between given edges."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from rhohat.arrays import NONE, Array, Floats, FloatsOut, Ints, IntsOut, Matrix, Slots, SlotsOut
from rhohat.engine.chunks import Chunk, Screened
from rhohat.engine.jit import helper, jit
from rhohat.engine.passes import summarise
from rhohat.engine.simd import AHEAD, BLOCK, add_vector, aligned_zeros, prefetch
from rhohat.samples.rows import Samples
from rhohat.summary.census import Tallied, Tally, checked_pass, screen_weights
from rhohat.summary.joint_locator import JointLocator, fetch_ahead, flat_rows, locate_rows
from rhohat.summary.locator import Locator, locate

if TYPE_CHECKING:
    from rhohat.engine.gpu.device import Device

_COPIES = 4
"""Neighbouring rows go to different copies of the sums, so that none waits for the one before it."""

_MOST_SLOTS_COPIED = 4200


class BinSums(Tallied):
    """Sums for each cell, with underflow and overflow on every axis, and one more cell for missing rows."""

    def __init__(self, locator: Locator | JointLocator, weighted: bool) -> None:
        self.tally = Tally()
        self._locator = locator
        self._weighted = weighted
        self._shape = locator.shape
        self._size = size = math.prod(self._shape) + 1
        self._stride = size if size <= _MOST_SLOTS_COPIED else 0
        copied = size + (_COPIES - 1) * self._stride
        self._running: Array = aligned_zeros(2 * copied) if weighted else np.zeros(copied, np.int64)
        self._settled = np.zeros(2 * size if weighted else 0)

    def add(self, chunk: Chunk) -> None:
        x, weights, locator, slots = chunk.x, chunk.weights, self._locator, np.empty(BLOCK, np.uint32)
        sums = (self._running, self._settled) if self._weighted else (self._running,)
        if isinstance(locator, JointLocator):
            rows = flat_rows(x)
            scratch = np.empty(BLOCK), np.empty(BLOCK, np.uint32), slots
            joint: Any = _weigh_joint if self._weighted else _count_joint
            screened = joint(*rows, weights, *locator, *scratch, self._stride, *sums)
        else:
            single: Any = _weigh if self._weighted else _count
            screened = single(x, weights, *locator, slots, self._stride, *sums)
        self.tally.count(len(x), *screened)

    def add_on(self, device: Device, chunk: Chunk) -> None:
        axes = [(axis.bounds, NONE if len(axis.guide) else axis.constants) for axis in self._locator.axes]
        sums, screened = device.bin_sums(chunk, axes)
        if self._weighted:
            with np.errstate(invalid="ignore", over="ignore"):  # The tally reports such weights.
                self._running[: len(sums)] += sums
        else:
            self._running[: len(sums)] += sums.astype(np.int64)
        self.tally.count(len(chunk.x), *screened)

    def merge(self, other: Self) -> None:
        self.tally.merge(other.tally)
        with np.errstate(invalid="ignore", over="ignore"):  # The tally reports such weights.
            self._running += other._running
            self._settled += other._settled

    def merge_scaled(self, other: Self, factor: float) -> None:
        """With the other's weights times `factor`. The tally is left as it is."""
        weights, squares = other.totals()
        self.include(*((weights, squares) if factor == 1 else (weights * factor, squares * factor**2)))

    def include(self, weights: Array, squares: Array) -> None:
        """Add sums in the form of `totals`."""
        sums = np.stack([weights, squares], axis=-1) if self._weighted else weights
        self._running[: sums.size] += sums.ravel().astype(self._running.dtype)

    def to_state(self) -> Floats:
        """The partial sums themselves, so that adding goes on to the same last bit."""
        return np.concatenate([self._running, self._settled], dtype=float)

    def restore(self, state: Floats) -> None:
        self._running[:], self._settled[:] = np.split(state, [len(self._running)])

    def shrink(self) -> None:
        with np.errstate(invalid="ignore", over="ignore"):
            copies = self._running.reshape(-1, self._size * (1 + self._weighted)).sum(axis=0)
            self._running, self._settled = copies + (self._settled if self._weighted else 0), np.zeros(0)
        del self._locator

    def totals(self) -> tuple[Array, Array]:
        """Σw and Σw², with [underflow, bin 1, ..., bin K, overflow] along each axis. Integers without weights."""
        if not self._weighted:
            counts = self._running.reshape(-1, self._size).sum(axis=0)[:-1].reshape(self._shape)
            return counts, counts
        pairs = np.concatenate([self._running, self._settled]).reshape(-1, self._size, 2)
        weights, squares = pairs[:, :-1].sum(axis=0).T
        return weights.reshape(self._shape).copy(), squares.reshape(self._shape).copy()


def bin_sums(samples: Samples, edges: Floats) -> BinSums:
    """Bin sums of one variable that a census has already checked."""
    return summarise(samples, empty_bins([edges], samples.expected_rows, samples.weights is not None))


def checked_bin_sums(samples: Samples, edges: Sequence[Floats]) -> tuple[Samples, BinSums]:
    """For one array of edges on each axis."""
    empty = empty_bins(edges, samples.expected_rows, samples.weights is not None)
    samples, sums = checked_pass(samples, empty)
    if digest := samples.digest:  # The points' own squares are not those of the rows that they stand for.
        weights, squares = sums.totals()[0], summarise(replace(samples, weights=digest.squares), empty).totals()[0]
        tally, sums = sums.tally, empty_bins(edges, len(samples), digest.weighted)()
        sums.include(weights if digest.weighted else np.rint(weights), squares)
        sums.tally = replace(tally, kept=round(digest.counts.sum()), missing=digest.missing)
    return samples, sums


def empty_bins(edges: Sequence[Floats], rows: int, weighted: bool) -> Callable[[], BinSums]:
    locator = Locator.of(edges[0], rows) if len(edges) == 1 else JointLocator.of(edges, rows)
    return functools.partial(BinSums, locator, weighted)


@helper
def _place(slots: Slots, row: int, copy: int, stride: int) -> np.uint64:
    return np.uint64(slots[np.uint64(row)]) + np.uint64((copy % _COPIES) * stride)


@helper
def _add_counts(
    slots: Slots, rows: int, stride: int, counts: IntsOut, x: Floats, last: Floats, start: int, width: int
) -> None:
    for row in range(0, rows - 7, 8):
        fetch_ahead(x, last, start + row, width)
        for lane in range(8):
            counts[_place(slots, row + lane, lane, stride)] += 1
    for row in range(rows & -8, rows):
        counts[slots[row]] += 1


@helper
def _take_missing(counts: IntsOut, rows: int, stride: int) -> Screened:
    missing = 0
    for copy in range(_COPIES):
        missing += counts[len(counts) - 1 - copy * stride]
        counts[len(counts) - 1 - copy * stride] = 0
    return missing, 0, 0, float(rows - missing), 1.0


@helper
def _add_weights(
    slots: Slots, w: Floats, stride: int, running: FloatsOut, x: Floats, last: Floats, start: int, width: int
) -> None:
    for row in range(0, len(w) - 7, 8):
        prefetch(w, row + AHEAD)
        fetch_ahead(x, last, start + row, width)
        for lane in range(8):
            weight = w[np.uint64(row + lane)]
            add_vector(running, np.uint64(2) * _place(slots, row + lane, lane, stride), (weight, weight**2))
    for row in range(len(w) & -8, len(w)):
        add_vector(running, 2 * np.int64(slots[row]), (w[row], w[row] ** 2))


@helper
def _settle(running: FloatsOut, settled: FloatsOut, start: int) -> None:
    """Now and then, empty the running sums: a long one gathers rounding errors that depend on the chunking."""
    if (start // BLOCK + 1) % ((8 * len(running) + 2**15) // BLOCK):
        return
    for first in range(0, len(running), len(settled)):
        copy = running[first : first + len(settled)]
        for i in range(len(settled)):
            settled[i] += copy[i]
            copy[i] = 0.0


@jit
def _count(
    x: Floats, _: Floats, bounds: Floats, guide: Slots, constants: Floats, slots: SlotsOut, stride: int, counts: IntsOut
) -> Screened:
    for start in range(0, len(x), BLOCK):
        block = x[start : start + BLOCK]
        locate(block, bounds, guide, constants, slots)
        _add_counts(slots, len(block), stride, counts, x, x[:0], start, 1)
    return _take_missing(counts, len(x), stride)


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
    screened = (0, 0, 0, 0.0, 0.0)
    for start in range(0, len(x), BLOCK):
        block, w = x[start : start + BLOCK], weights[start : start + BLOCK]
        screened = screen_weights(block, w, screened)
        locate(block, bounds, guide, constants, slots)
        _add_weights(slots, w, stride, running, x, x[:0], start, 1)
        _settle(running, settled, start)
    return screened


@jit
def _count_joint(
    x: Floats,
    last: Floats,
    _: Floats,
    bounds: Floats,
    guides: Slots,
    constants: Matrix,
    starts: Ints,
    column: FloatsOut,
    slots: SlotsOut,
    cells: SlotsOut,
    stride: int,
    counts: IntsOut,
) -> Screened:
    width = len(constants)
    total = (len(x) + len(last)) // width
    for start in range(0, total, BLOCK):
        rows = min(BLOCK, total - start)
        locate_rows(x, last, start, rows, bounds, guides, constants, starts, column, slots, cells)
        if width == 2:  # A constant unrolls the prefetches.
            _add_counts(cells, rows, stride, counts, x, last, start, 2)
        else:
            _add_counts(cells, rows, stride, counts, x, last, start, width)
    return _take_missing(counts, total, stride)


@jit
def _weigh_joint(
    x: Floats,
    last: Floats,
    weights: Floats,
    bounds: Floats,
    guides: Slots,
    constants: Matrix,
    starts: Ints,
    column: FloatsOut,
    slots: SlotsOut,
    cells: SlotsOut,
    stride: int,
    running: FloatsOut,
    settled: FloatsOut,
) -> Screened:
    screened = (0, 0, 0, 0.0, 0.0)
    for start in range(0, len(weights), BLOCK):
        w = weights[start : start + BLOCK]
        locate_rows(x, last, start, len(w), bounds, guides, constants, starts, column, slots, cells)
        for row in range(len(w)):
            column[row] = np.nan if cells[row] == len(settled) // 2 - 1 else 0.0
        screened = screen_weights(column[: len(w)], w, screened)
        _add_weights(cells, w, stride, running, x, last, start, len(constants))
        _settle(running, settled, start)
    return screened
