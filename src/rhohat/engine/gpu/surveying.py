# mypy: allow-untyped-defs, allow-incomplete-defs, allow-untyped-decorators
"""Kernels that only read: the census, moments, and the search for rows."""

import functools

import numpy as np
from cupyx import jit

from rhohat.engine import per_sample
from rhohat.engine.gpu.kernels import THREADS, WARP, append, block_total, rawkernel, rawkernel_helper

_is_bad_weight = rawkernel_helper(per_sample.is_bad_weight)


@functools.cache
def census_kernel(weighted: bool):
    @rawkernel
    def census(x, weights, found):
        """For each block: missing, weightless, bad, infinite, Σw, Σw²; and the largest of w, -x and x."""
        scratch = jit.shared_memory(np.float64, THREADS // WARP)
        missing, weightless, bad, infinite = np.int32(0), np.int32(0), np.int32(0), np.int32(0)
        total, squares, heaviest, low, high = 0.0, 0.0, 0.0, np.inf, -np.inf
        last, step = len(x) - 1, np.int64(jit.gridsize(1))
        for first in range(np.int64(jit.grid(1)), len(x), 4 * step):
            a, b = x[first], x[min(first + step, last)]
            c, d = x[min(first + 2 * step, last)], x[min(first + 3 * step, last)]
            for lane in jit.range(4, unroll=True):
                value = np.float64(a if lane == 0 else b if lane == 1 else c if lane == 2 else d)
                exists = first + lane * step <= last
                counts = exists & (value == value)
                finite = counts & (value > -np.inf) & (value < np.inf)
                weight = 1.0 if counts else 0.0
                if weighted:
                    weight = np.float64(weights[min(first + lane * step, last)]) if counts else 0.0
                    weightless += np.int32(counts & (weight == 0))
                    bad += np.int32(_is_bad_weight(weight))
                missing += np.int32(exists & (not counts))
                infinite += np.int32(counts & (not finite))
                total, squares = total + weight, squares + weight * weight
                heaviest = weight if weight > heaviest else heaviest
                low = value if finite & (value < low) else low
                high = value if finite & (value > high) else high
        _record(found, 0, block_total(np.float64(missing), scratch, False))
        _record(found, 1, block_total(np.float64(weightless), scratch, False))
        _record(found, 2, block_total(np.float64(bad), scratch, False))
        _record(found, 3, block_total(np.float64(infinite), scratch, False))
        _record(found, 4, block_total(total, scratch, False))
        _record(found, 5, block_total(squares, scratch, False))
        _record(found, 6, block_total(heaviest, scratch, True))
        _record(found, 7, block_total(-low, scratch, True))
        _record(found, 8, block_total(high, scratch, True))

    return census


@rawkernel
def centred_moments(x, weights, centre, unit, found):
    scratch = jit.shared_memory(np.float64, THREADS // WARP)
    first, second = 0.0, 0.0
    for row in range(np.int64(jit.grid(1)), len(x), np.int64(jit.gridsize(1))):
        offset = (np.float64(x[row]) - centre) / unit
        if offset == offset:
            weighted = offset * np.float64(weights[row]) if len(weights) else offset
            first += weighted
            second += weighted * offset
    _record(found, 0, block_total(first, scratch, False))
    _record(found, 1, block_total(second, scratch, False))


@rawkernel
def find_within(x, limits, rows):
    for row in range(np.int64(jit.grid(1)), len(x), np.int64(jit.gridsize(1))):
        value, inside = np.float64(x[row]), False
        for j in range(len(limits)):
            inside = inside | ((value >= limits[j, 0]) & (value < limits[j, 1]))
        if inside:
            append(rows, row)


@rawkernel_helper
def _record(found, column, value):
    if jit.threadIdx.x == 0:
        found[jit.blockIdx.x, column] = value
