"""The rows as a bandwidth selector should see them: with their ties treated, and if need be fewer."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from rhohat.arrays import Floats, Matrix
from rhohat.kde.joint.box import Box
from rhohat.kde.joint.ordering import column_quantiles, sorted_order
from rhohat.kde.joint.sphering import Sphering
from rhohat.summary.cell_shapes import CellShapes
from rhohat.summary.points import QUARTILES, Points
from rhohat.summary.ties import Ties, share_beside_heaps

SUBSAMPLE = 2000
SEED = 0

_FEWEST_LEFT = 10
"""For each axis."""
_LEAST_SHARE_LEFT = 0.01
_MOST_COPIES = 2**20
"""Of the rows of a frequency table, when each is jittered."""


@dataclass(frozen=True, eq=False)
class SelectionRows:
    rows: Matrix
    shares: Floats
    size: float
    """The n of the selectors' formulas."""
    counted: float | None = None
    """If the rows are a frequency table, how many it counts."""

    @classmethod
    def of(
        cls, rows: Matrix, weights: Floats, frequency: bool, n_eff: float | None, ties: Sequence[Ties], box: Box
    ) -> SelectionRows:
        """Rounded axes are jittered over their step. Otherwise a repeated row counts once."""
        is_rounded = any(own.step for own in ties)
        if any(own.piles for own in ties):
            rows, weights = _without_piles(rows, weights, frequency, ties)
        weights = np.ascontiguousarray(weights)
        total = float(weights.sum())
        size = total if frequency else total**2 / float(weights @ weights)
        if is_rounded:
            order, _ = sorted_order([*rows.T, weights])
            rows, weights = rows.take(order, axis=0), weights[order]
            if frequency:  # Each copy needs its own jitter.
                count = min(max(round(total), len(rows)), _MOST_COPIES)
                picks = np.searchsorted(np.cumsum(weights), (np.arange(count) + 0.5) * (total / count))
                rows, weights, size = rows[picks], np.ones(count), total
            jitter = np.random.default_rng(SEED).random(rows.shape) - 0.5
            for own, moved, column in zip(ties, jitter.T, rows.T, strict=True):
                middles, widths = own.spans_at(column)
                moved[:] = middles + widths * moved
            rows = jitter
        elif frequency or all(own.kind != "none" for own in ties):
            order, is_new = sorted_order(list(rows.T))
            rows, groups = rows.take(order[is_new], axis=0), np.cumsum(is_new) - 1
            weights = np.ones(len(rows)) if frequency else np.bincount(groups, weights[order]) / np.bincount(groups)
            size = float(weights.sum()) ** 2 / float(weights @ weights)
        shares = weights / weights.sum()
        return cls(_away_from_seams(rows, shares, box), shares, n_eff or size)

    @classmethod
    def of_cells(cls, cells: CellShapes, size: float, ties: Sequence[Ties], box: Box) -> SelectionRows:
        """For a lattice, each of whose points stands for many different rows."""
        points = cells.quadrature()
        # Jitter needs the number of rows, and no point is a duplicate.
        counts = points.weights * (size / points.weights.sum())
        rounded = [Ties(step=own.step, uneven=own.uneven) for own in ties]
        return cls.of(points.rows, counts, any(own.step for own in ties), size, rounded, box)

    @property
    def kish(self) -> float:
        return 1 / float(self.shares @ self.shares)

    @cached_property
    def quartiles(self) -> Matrix:
        return column_quantiles(self.rows, self.shares * (self.counted or 1), QUARTILES, self.counted is not None)

    def sphered(self, matrix: Matrix) -> Matrix:
        """About the median. Far outliers are pulled in to where their fourth powers stay finite."""
        return Sphering(self.quartiles[1], np.linalg.cholesky(matrix), furthest=1e50)(self.rows)

    def fewer(self) -> SelectionRows:
        """About `SUBSAMPLE` rows, drawn with a fixed seed. A heavier row is likelier to be drawn."""
        if len(self.rows) <= SUBSAMPLE:
            return self
        # Sorted first, so that the order in which the rows came does not matter.
        order, _ = sorted_order([*self.rows.T, self.shares])
        order = order[np.random.default_rng(SEED).permutation(len(order))]
        picks, times = np.unique(
            np.searchsorted(np.cumsum(self.shares[order]), (np.arange(SUBSAMPLE) + 0.5) / SUBSAMPLE), return_counts=True
        )
        fewer = SelectionRows(self.rows[order[picks]], times / SUBSAMPLE, self.size)
        return replace(fewer, size=min(fewer.kish, self.size))


def _without_piles(rows: Matrix, weights: Floats, frequency: bool, ties: Sequence[Ties]) -> tuple[Matrix, Floats]:
    """A pile on one axis is a ridge, across which H would shrink to nothing. It stays if too few others are left."""
    on_pile = np.array([np.isin(column, own.piles) for column, own in zip(rows.T, ties, strict=True)])
    if (~on_pile.any(axis=0)).sum() < max(_FEWEST_LEFT * len(ties), _LEAST_SHARE_LEFT * len(rows)):
        return rows, weights
    is_rounded = np.array([own.step > 0 for own in ties])
    kept = np.flatnonzero(~(on_pile.all(axis=0) | on_pile[~is_rounded].any(axis=0)))
    rows, weights = rows.take(kept, axis=0), weights[kept]
    # Among rounded values a ridge is only levelled, since a trench would pass for detail too.
    counts = weights if frequency else np.ones(len(rows))
    shares = np.ones(len(rows))
    for column in rows.T[is_rounded & on_pile.any(axis=1)]:
        values, value_of = np.unique(column, return_inverse=True)
        sums = np.bincount(value_of, counts).astype(float)
        shares *= share_beside_heaps(Points(values, sums, sums, sums))[value_of]
    return rows, weights * shares


def _away_from_seams(rows: Matrix, shares: Floats, box: Box) -> Matrix:
    """Each periodic axis turned so that its circular mean is in the middle."""
    for axis, ((low, high), method) in enumerate(zip(box.bounds, box.methods, strict=True)):
        if method == "periodic":
            turns = (rows[:, axis] - low) / (high - low)
            mean = np.angle(shares @ np.exp(2j * np.pi * turns)) / (2 * np.pi)
            rows = rows.copy()
            rows[:, axis] = (turns - mean + 0.5) % 1 * (high - low)
    return rows
