"""Which cell a row of several variables falls in: a `Locator` for each axis, with their slots combined."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from rhohat.arrays import Floats, FloatsOut, Ints, Matrix, Slots, SlotsOut
from rhohat.engine.jit import helper
from rhohat.errors import check_size
from rhohat.summary.locator import Locator, is_near_an_edge, locate, slot_by_arithmetic


class JointLocator(NamedTuple):
    """Each axis's arrays, end to end. Cells count in C order, and the one after the last takes missing rows."""

    bounds: Floats
    guides: Slots
    constants: Matrix
    starts: Ints
    """Where each axis starts in `bounds` and in `guides`, in turn, and where they end."""

    @classmethod
    def of(cls, edges: Sequence[Floats], queries: int) -> JointLocator:
        check_size(math.prod(len(axis) + 1 for axis in edges), "cells, with those for underflow and overflow")
        bounds, guides, constants = zip(*(Locator.of(axis, queries) for axis in edges), strict=True)
        sizes = [(0, 0), *((len(own), len(guide)) for own, guide in zip(bounds, guides, strict=True))]
        return cls(
            np.concatenate(bounds), np.concatenate(guides), np.array(constants), np.cumsum(sizes, axis=0).ravel()
        )

    @property
    def axes(self) -> list[Locator]:
        bounds, guides = np.split(self.bounds, self.starts[2:-2:2]), np.split(self.guides, self.starts[3:-2:2])
        return list(map(Locator, bounds, guides, self.constants))

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple((np.diff(self.starts[::2]) - 2).tolist())


def flat_rows(x: Matrix) -> tuple[Floats, bool]:
    """The values in memory order, and whether that is row by row."""
    return x.ravel("K"), x.flags.c_contiguous


@helper
def _locate_equal_pairs(x: Floats, constants: Matrix, first_bins: int, second_bins: int, cells: SlotsOut) -> bool:
    """Two axes of equal bins in one vector loop. Returns whether that settled every row."""
    first_start, first_scale, second_start, second_scale = (
        constants[0, 0],
        constants[0, 1],
        constants[1, 0],
        constants[1, 1],
    )
    across, missing = np.uint32(second_bins + 2), np.uint32((first_bins + 2) * (second_bins + 2))
    least_fraction = np.uint32(2**32 - 1)
    for i in range(len(x) // 2):
        first, first_fraction = slot_by_arithmetic(x[2 * i], first_start, first_scale, first_bins)
        second, second_fraction = slot_by_arithmetic(x[2 * i + 1], second_start, second_scale, second_bins)
        cells[i] = missing if second == across else min(np.uint32(first * across + second), missing)
        least_fraction = min(least_fraction, min(first_fraction, second_fraction))
    return not is_near_an_edge(least_fraction, max(constants[0, 2], constants[1, 2]))


@helper
def locate_rows(
    x: Floats,
    by_row: bool,
    start: int,
    rows: int,
    bounds: Floats,
    guides: Slots,
    constants: Matrix,
    starts: Ints,
    column: FloatsOut,
    slots: SlotsOut,
    cells: SlotsOut,
) -> None:
    """Write the cells of a block of rows to `cells`. `column` and `slots` are scratch."""
    width = len(constants)
    if by_row and width == 2 and not len(guides):
        pairs = x[2 * start : 2 * (start + rows)]
        if _locate_equal_pairs(pairs, constants, starts[2] - 4, starts[4] - starts[2] - 4, cells):
            return
    missing = 1
    for axis in range(width):
        first, step = (start * width + axis, width) if by_row else (axis * (len(x) // width) + start, 1)
        for i in range(rows):
            column[i] = x[np.uint64(first + i * step)]
        own = bounds[starts[2 * axis] : starts[2 * axis + 2]]
        locate(column[:rows], own, guides[starts[2 * axis + 1] : starts[2 * axis + 3]], constants[axis], slots)
        size = np.uint32(len(own) - 2)
        missing *= len(own) - 2
        for i in range(rows):
            cell = np.uint32(cells[i] * size + slots[i]) if axis else slots[i]
            cells[i] = np.uint32(missing) if slots[i] == size else min(cell, np.uint32(missing))
