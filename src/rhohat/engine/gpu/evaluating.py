# mypy: allow-untyped-defs, allow-incomplete-defs, allow-untyped-decorators
"""Kernels that evaluate a density: polynomial pieces, and sums over every pair of a point and a row."""

import functools

import cupy
import numpy as np
from cupyx import jit

from rhohat.engine import per_sample
from rhohat.engine.gpu.binning import slot_by_search
from rhohat.engine.gpu.kernels import rawkernel, rawkernel_helper

_piece_value = rawkernel_helper(per_sample.piece_value)
_gaussian_log_term = rawkernel_helper(per_sample.gaussian_log_term)
_compact_profile = rawkernel_helper(per_sample.compact_profile)

ROWS_IN_A_RUN = 256
"""Terms that are added in the kernel's own precision, before they join a sum of doubles."""


@rawkernel
def evaluate_pieces(t, bounds, breaks, coefficients, below, above, least, values):
    pieces = len(coefficients)
    for i in range(np.int64(jit.grid(1)), len(t), np.int64(jit.gridsize(1))):
        slot = np.int64(slot_by_search(t[i], bounds, np.int32(0), np.int32(pieces)))
        value = below if slot == 0 else above if slot == pieces + 1 else np.nan
        if (slot > 0) & (slot <= pieces):
            terms = np.int64(coefficients.shape[1])
            value = _piece_value(breaks[slot - 1], breaks[slot], coefficients, slot - 1, terms, t[i])
            value = least if value < least else value
        values[i] = value


@functools.cache
def gaussian_kernel(axes: int, real: type):
    """Log sums for two points in each thread, over the share of the rows that belongs to the block.

    A row holds its coordinates, its log height and its sharpness; a point, its coordinates and half its sharpness.
    Both arrays are flat, so that every offset is known while compiling.
    """
    lowest = real(np.finfo(real).min)

    @rawkernel_helper
    def added(total, run, top, term):
        """Sums are kept relative to their largest term so far."""
        if term > top:
            shrink = cupy.exp(top - term)
            total, run, top = total * np.float64(shrink), run * shrink, term
        return total, run + cupy.exp(term - top), top

    @rawkernel
    def gaussian_sums(rows, points, logs):
        i, count = 2 * np.int64(jit.grid(1)), len(points) // (axes + 1)
        if i >= count:
            return
        a, b = points.begin() + i * (axes + 1), points.begin() + (i + 1 if i + 1 < count else i) * (axes + 1)
        total_a, total_b, top_a, top_b = 0.0, 0.0, real(lowest), real(lowest)
        length = ROWS_IN_A_RUN * (axes + 2)
        for first in range(np.int64(jit.blockIdx.y) * length, len(rows), len(logs) * length):
            run_a, run_b = real(0), real(0)
            for j in jit.range(0, ROWS_IN_A_RUN, 1, unroll=4):
                row, square_a, square_b = rows.begin() + (first + j * (axes + 2)), real(0), real(0)
                for axis in jit.range(axes, unroll=True):
                    from_a, from_b = a[axis] - row[axis], b[axis] - row[axis]
                    square_a, square_b = square_a + from_a * from_a, square_b + from_b * from_b
                term_a = _gaussian_log_term(row[axes], a[axes] * row[axes + 1], square_a)
                term_b = _gaussian_log_term(row[axes], b[axes] * row[axes + 1], square_b)
                total_a, run_a, top_a = added(total_a, run_a, top_a, term_a)
                total_b, run_b, top_b = added(total_b, run_b, top_b, term_b)
            total_a, total_b = total_a + np.float64(run_a), total_b + np.float64(run_b)
        logs[jit.blockIdx.y, i] = np.float64(top_a) + cupy.log(total_a)
        if i + 1 < count:
            logs[jit.blockIdx.y, i + 1] = np.float64(top_b) + cupy.log(total_b)

    return gaussian_sums


@rawkernel
def compact_sums(rows, points, form, product, ceiling, logs):
    """The same for a compact kernel, with one point in each thread."""
    i, axes, total = np.int64(jit.grid(1)), np.int64(points.shape[1]) - 1, 0.0
    if i >= len(points):
        return
    for j in range(np.int64(jit.blockIdx.y), len(rows), len(logs)):
        sharpness, square = 2 * points[i, axes] * rows[j, axes + 1], 0.0
        for axis in range(axes):
            square += (points[i, axis] - rows[j, axis]) * (points[i, axis] - rows[j, axis])
        if square * sharpness <= (axes if product else 1):
            term = 1.0 if product else _compact_profile(form, cupy.sqrt(square * sharpness))
            for axis in range(axes if product else 0):
                term *= _compact_profile(form, (points[i, axis] - rows[j, axis]) * cupy.sqrt(sharpness))
            total += term * cupy.exp(rows[j, axes] - ceiling)
    logs[jit.blockIdx.y, i] = ceiling + cupy.log(total)
