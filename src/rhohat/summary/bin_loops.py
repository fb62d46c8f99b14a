"""The compiled loops of `BinSums`: for one axis or several, with weights or without."""

from __future__ import annotations

import numpy as np

from rhohat.arrays import Floats, FloatsOut, Ints, IntsOut, Matrix, Slots, SlotsOut, Stored
from rhohat.engine.chunks import Screened
from rhohat.engine.jit import helper, jit
from rhohat.engine.simd import AHEAD, BLOCK, STAGGER, add_vector
from rhohat.engine.stored import fetch, floats_from, length
from rhohat.summary.census import screen_weights
from rhohat.summary.joint_locator import fetch_ahead, locate_rows
from rhohat.summary.locator import locate

COPIES = 4
"""Neighbouring rows go to different copies of the sums, so that none waits for the one before it."""


@helper
def _place(slots: Slots, row: int, copy: int, stride: int) -> np.uint64:
    return np.uint64(slots[np.uint64(row)]) + np.uint64((copy % COPIES) * stride)


@helper
def _add_counts(
    slots: Slots, rows: int, stride: int, counts: IntsOut, x: Stored, last: Stored, start: int, width: int
) -> None:
    for row in range(0, rows - 7, 8):
        fetch_ahead(x, last, start, row, width)
        for lane in range(8):
            counts[_place(slots, row + lane, lane, stride)] += 1
    for row in range(rows & -8, rows):
        counts[slots[row]] += 1


@helper
def _take_missing(counts: IntsOut, rows: int, stride: int) -> Screened:
    missing = 0
    for copy in range(COPIES):
        missing += counts[len(counts) - 1 - copy * stride]
        counts[len(counts) - 1 - copy * stride] = 0
    return missing, 0, 0, float(rows - missing), 1.0


@helper
def _add_weights(
    slots: Slots,
    w: Floats,
    stride: int,
    running: FloatsOut,
    weights: Stored,
    x: Stored,
    last: Stored,
    start: int,
    width: int,
) -> None:
    for row in range(0, len(w) - 7, 8):
        fetch(weights, start + AHEAD - STAGGER, row)
        fetch_ahead(x, last, start, row, width)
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
def count(
    x: Stored,
    bounds: Floats,
    guide: Slots,
    constants: Floats,
    column: FloatsOut,
    slots: SlotsOut,
    stride: int,
    counts: IntsOut,
) -> Screened:
    for start in range(0, length(x), BLOCK):
        block = floats_from(x, start, BLOCK, column)[0]
        locate(block, bounds, guide, constants, slots)
        _add_counts(slots, len(block), stride, counts, x, x, start, 1)
    return _take_missing(counts, length(x), stride)


@jit
def weigh(
    x: Stored,
    bounds: Floats,
    guide: Slots,
    constants: Floats,
    column: FloatsOut,
    slots: SlotsOut,
    stride: int,
    running: FloatsOut,
    settled: FloatsOut,
    weights: Stored,
    weight_column: FloatsOut,
) -> Screened:
    screened = (0, 0, 0, 0.0, 0.0)
    for start in range(0, length(x), BLOCK):
        block, w = floats_from(x, start, BLOCK, column)[0], floats_from(weights, start, BLOCK, weight_column)[0]
        screened = screen_weights(block, w, screened)
        locate(block, bounds, guide, constants, slots)
        _add_weights(slots, w, stride, running, weights, x, x, start, 1)
        _settle(running, settled, start)
    return screened


@jit
def count_joint(
    x: Stored,
    last: Stored,
    bounds: Floats,
    guides: Slots,
    constants: Matrix,
    starts: Ints,
    wide: FloatsOut,
    column: FloatsOut,
    slots: SlotsOut,
    cells: SlotsOut,
    stride: int,
    counts: IntsOut,
) -> Screened:
    width = len(constants)
    total = (length(x) + length(last)) // width
    for start in range(0, total, BLOCK):
        rows = min(BLOCK, total - start)
        locate_rows(x, last, start, rows, bounds, guides, constants, starts, wide, column, slots, cells)
        if width == 2:  # A constant unrolls the prefetches.
            _add_counts(cells, rows, stride, counts, x, last, start, 2)
        else:
            _add_counts(cells, rows, stride, counts, x, last, start, width)
    return _take_missing(counts, total, stride)


@jit
def weigh_joint(
    x: Stored,
    last: Stored,
    bounds: Floats,
    guides: Slots,
    constants: Matrix,
    starts: Ints,
    wide: FloatsOut,
    column: FloatsOut,
    slots: SlotsOut,
    cells: SlotsOut,
    stride: int,
    running: FloatsOut,
    settled: FloatsOut,
    weights: Stored,
    weight_column: FloatsOut,
) -> Screened:
    screened = (0, 0, 0, 0.0, 0.0)
    for start in range(0, length(weights), BLOCK):
        w = floats_from(weights, start, BLOCK, weight_column)[0]
        locate_rows(x, last, start, len(w), bounds, guides, constants, starts, wide, column, slots, cells)
        for row in range(len(w)):
            column[row] = np.nan if cells[row] == len(settled) // 2 - 1 else 0.0
        screened = screen_weights(column[: len(w)], w, screened)
        _add_weights(cells, w, stride, running, weights, x, last, start, len(constants))
        _settle(running, settled, start)
    return screened
