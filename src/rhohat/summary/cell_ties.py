"""Ties among rows that are gone, from how unevenly they lay within a lattice's narrow cells.

Independent rows lie evenly there but for chance. Duplicated rows raise that chance in every cell, and a heap tilts
one cell far beyond it. Both show in the cells' moments, whatever the order in which the rows came.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from rhohat.arrays import Floats
from rhohat.samples.digest import Digest
from rhohat.summary.cell_shapes import CellShapes
from rhohat.summary.points import Points
from rhohat.summary.rounding import Digits
from rhohat.summary.ties import FEW_LEVELS, Ties, atoms_in, heaps_in, share_beside_heaps

_HEAP_DEVIATIONS = 7
_MEDIAN_OF_CHANCE = 0.5
"""Of a cell's squared heap over its Σw², if its rows are independent."""
_LEAST_COPIES = 1.05


class Clumping(NamedTuple):
    kept: Floats
    """The share of each cell's weight that is no heap."""
    copies: float | None
    """How many times more the rest varies than independent rows would. None if rounding hides that."""


def clumping_of(cells: CellShapes, ties: Sequence[Ties], frequency: bool) -> Clumping:
    """`ties` say how each axis is rounded."""
    weights, squares = cells.moments[0], cells.squares
    # Sums of Legendre's first two polynomials, which are 0 for an even spread.
    linear, quadratic = 2 * cells.means * weights, (6 * cells.mean_squares - 0.5) * weights
    # Rounding alone makes a cell uneven, by about the weight of one of its values.
    furthest = np.nan_to_num(np.maximum(np.abs(cells.lefts), np.abs(cells.lefts + cells.widths)), posinf=0)
    steps = np.array([own.steps_at(x) for own, x in zip(ties, furthest, strict=True)])
    of_one_value = weights * (np.minimum(steps, cells.widths) / cells.widths).max(axis=0)
    # The weight of the one point that, beside an even spread, has these sums.
    heaps = (np.hypot(quadratic, math.sqrt(3) * linear) - quadratic).min(axis=0)
    finely_rounded = of_one_value**2 < squares
    usual = np.median(heaps[finely_rounded] ** 2 / squares[finely_rounded]) if finely_rounded.any() else 0.0
    chance = np.sqrt(squares * max(usual / _MEDIAN_OF_CHANCE, 1))
    is_heap = heaps > 3 * of_one_value + _HEAP_DEVIATIONS * chance
    kept = np.where(is_heap, np.maximum(1 - heaps / weights, 1 / np.maximum(cells.counts, 1)), 1.0)
    if len(ties) > 1:
        for axis, own_ties in enumerate(ties):
            kept *= _share_beside_ridges(cells.thinned(kept), axis, own_ties)

    telling = finely_rounded & (kept == 1)
    if weights[telling].sum() <= (weights * kept).sum() / 2:
        return Clumping(kept, None)
    own = squares[telling] / squares[telling].sum()
    # For independent rows, the quadratic sum has the variance Σw² / 5, and rounding adds at most this.
    variances = quadratic[:, telling] ** 2 - of_one_value[telling] ** 2 / 4
    copies = 5 * float(variances.sum(axis=1).min() / squares[telling].sum())
    copies = copies if copies > max(1 + 5 * math.sqrt(2 * own @ own), _LEAST_COPIES) else 1.0
    return Clumping(kept, copies * float(squares[telling].sum() / weights[telling].sum() if frequency else 1))


def ties_among_cells(points: Points, digest: Digest, frequency: bool) -> Ties:
    """For the points of one axis of a digest that is not exact."""
    cells, ((step, digits),) = digest.shapes, digest.rounding or [(0.0, 0)]
    atoms = tuple(points.values[atoms_in(points)].tolist())
    ties = Ties("rounded" if step else "none", step, atoms, uneven=Digits(digits) if digits else None)
    if cells is None or len(cells.lefts) > 1:
        return ties
    kept, copies = clumping_of(cells, [ties], frequency)
    (lefts,), (widths,) = cells.lefts, cells.widths
    # A cell of a few rounded values is too uneven to judge by itself.
    heaps = heaps_in(points) if step else tuple(map(tuple, np.c_[lefts, lefts + widths, kept][kept < 1].tolist()))
    if not step and (heaps or (copies or 1) > 1):
        ties = replace(ties, kind="repeated")
    return replace(ties, heaps=heaps, cell_width=float(widths[np.isfinite(lefts)].max(initial=0)), copies=copies)


def _share_beside_ridges(cells: CellShapes, axis: int, ties: Ties) -> Floats:
    """A heap on one of two axes is too thin in any cell to show there, but it shows in their strip."""
    strips, strip_of = cells.strips(axis)
    if len(strips.counts) <= FEW_LEVELS:
        return np.ones(len(strip_of))
    if ties.step:
        values, *sums = strips.centroids
        return share_beside_heaps(Points(values[:, 0], *sums))[strip_of]
    # Strips are wide enough for a steep flank to tilt them too.
    heights = np.pad(strips.moments[0] / strips.widths[0], 1)
    is_peak = heights[1:-1] > np.maximum(heights[:-2], heights[2:])
    return np.where(is_peak, clumping_of(strips, [ties], frequency=False).kept, 1.0)[strip_of]
