"""Why values repeat: they were rounded, rows were duplicated, or one value is an atom or a heap."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from rhohat.arrays import Flags, Floats, Matrix
from rhohat.samples.digest import Rounding
from rhohat.summary.points import Points, sum_by_key
from rhohat.summary.rounding import Digits, UnevenSteps, common_step, step_at_share, uneven_steps

FEW_LEVELS = 32
"""In a column with no more values, such as flags, the commonest says too much about the other columns to leave out."""

_MOST_COPIES = 8
"""A selector cannot tell more copies of a value apart than this, once they are spread over one step."""
_HARMLESS_EXCESS = 0.2
_HEAP_NEIGHBOURS = 16
"""On each side. A liking for multiples of 5 or 10 is thus no heap: it averages out under a kernel."""

Heaps = tuple[tuple[float, float, float], ...]
"""The range [lo, hi) of each, and the share of the rows there that would be there without it."""


@dataclass(frozen=True)
class Ties:
    kind: Literal["none", "rounded", "repeated"] = "none"
    step: float = 0.0
    """The step of rounded data; if it varies, that of a typical row."""
    atoms: tuple[float, ...] = ()
    """Values that hold at least 5% of the weight, 10 samples, and 5 times what either neighbour does."""
    strays: tuple[float, ...] = ()
    """Tied values that lie between two rounded ones, as an imputed mean does."""
    heaps: Heaps = ()
    """Like atoms, but of any weight: a sentinel, or a default. One alone would drive a selector to 0."""
    excess: float = 0.0
    """How many equals a row has, on average, that neither rounding nor an atom or a heap explains."""
    uneven: UnevenSteps | None = None
    cell_width: float = 0.0
    """If each point stands for the many values of a cell, the width of the cells away from 0."""
    copies: float | None = 1.0
    """In that case, how often a row occurs; None if rounding hides that."""

    def spans_at(self, values: Floats) -> tuple[Floats, Floats]:
        """The middle and the width of what rounds to each value."""
        if self.uneven is None:
            return values, np.broadcast_to(self.step, len(values))
        lows, highs = self.uneven.borders_around(values)
        return lows + (highs - lows) / 2, highs - lows

    def steps_at(self, values: Floats) -> Floats:
        return self.spans_at(values)[1]

    def without_piles(self) -> Ties:
        return replace(self, atoms=(), heaps=())

    @property
    def piles(self) -> list[float]:
        """The values of the atoms and the heaps."""
        return sorted({*self.atoms, *(low for low, _, _ in self.heaps)})

    @property
    def is_lumpy(self) -> bool:
        return self.excess > _HARMLESS_EXCESS

    @property
    def would_mislead(self) -> bool:
        """A selector that could not tell which rows are tied."""
        return bool(self.atoms or self.heaps or self.is_lumpy)


def find_ties(points: Points) -> Ties:
    if points.counts.max() <= 1:
        return Ties()
    if len(points) == 1:
        return Ties("repeated")
    is_atom, heaps = atoms_in(points), heaps_in(points)
    atoms = tuple(points.values[is_atom].tolist())
    counts = np.where(is_atom, 1.0, np.maximum(without_heaps(points, heaps).counts, 1))
    gaps = np.diff(points.values)
    tied_pairs, pairs = float(counts @ (counts - 1)), counts[:-1] * counts[1:]

    def is_explained_by(neighbours: Flags) -> bool:
        """Rounding makes a value's copies about as common as pairs of neighbours; duplicated rows far more so."""
        return bool(tied_pairs <= 10 * (pairs[neighbours].sum() + 2))

    if not atoms and not heaps and tied_pairs < 0.05 * len(points):
        with np.errstate(over="ignore", invalid="ignore"):
            single = points.values.astype(np.float32)
            if (single == points.values).all() and is_explained_by(gaps < 1.5 * np.abs(np.spacing(single[1:]))):
                return Ties()  # Single precision collides by chance, far below any bandwidth.
    if uneven := uneven_steps(points.values, counts):
        steps = Ties(uneven=uneven).steps_at(points.values)
        step = step_at_share(steps, counts, 0.5)
    else:
        step = common_step(gaps, np.minimum(counts[:-1], counts[1:]))
        steps = np.broadcast_to(step, len(points))
    neighbours = gaps < 0.75 * (steps[:-1] + steps[1:])
    # Unless most steps are taken, a step may only be the digits that were written down.
    if step and (neighbours.mean() >= 0.5 or is_explained_by(neighbours)):
        between = (gaps[:-1] + gaps[1:] < 1.2 * steps[1:-1]) & (points.counts[1:-1] > 1)
        # The outermost values have one neighbour each. Four deviations allow for chance.
        expected = float(pairs[neighbours].sum() + (counts[0] ** 2 + counts[-1] ** 2) / 2)
        excess = max(tied_pairs - expected - 4 * math.sqrt(3 * expected), 0) / float(counts.sum())
        return Ties("rounded", step, atoms, tuple(points.values[1:-1][between].tolist()), heaps, excess, uneven)
    return Ties("repeated", 0.0, atoms, heaps=heaps, excess=tied_pairs / float(counts.sum()))


def rounding_in(rows: Matrix, counts: Floats) -> Rounding:
    """For distinct rows, as a row of values for each axis, and how often each occurs."""
    if len(rows) == 1 and counts.max() <= 1:
        return ((0.0, 0),)
    found = []
    for values in rows:
        distinct, (sums,) = sum_by_key(values[np.isfinite(values)], counts[None, np.isfinite(values)])
        found.append(find_ties(Points(distinct, sums, sums, sums)))
    return tuple((own.step, own.uneven.count if isinstance(own.uneven, Digits) else 0) for own in found)


def atoms_in(points: Points) -> Flags:
    return (points.shares >= 0.05) & _stand_out(points.counts, points.weights)


def heaps_in(points: Points) -> Heaps:
    """Values with 10 samples and 5 times as many as any value near them has."""
    rows = np.flatnonzero(_stand_out(points.counts, points.counts))
    if not len(rows):
        return ()
    offsets = np.delete(np.arange(2 * _HEAP_NEIGHBOURS + 1), _HEAP_NEIGHBOURS)
    near = np.pad(points.counts, _HEAP_NEIGHBOURS)[rows[:, None] + offsets]
    values, counts = points.values[rows], points.counts[rows]
    level = np.maximum(near[:, _HEAP_NEIGHBOURS - 1 : _HEAP_NEIGHBOURS + 1].mean(axis=1), 1)
    found = np.stack([values, np.nextafter(values, np.inf), level / counts], axis=1)[counts > 5 * near.max(axis=1)]
    return tuple(map(tuple, found.tolist()))


def without_heaps(points: Points, heaps: Heaps) -> Points:
    if not heaps:
        return points
    lows, highs, shares = np.transpose(heaps)
    last = np.searchsorted(lows, points.values, side="right") - 1
    kept = np.where((last >= 0) & (points.values < highs[last]), shares[last], 1.0)
    return Points(points.values, points.weights * kept, points.squares * kept, points.counts * kept)


def share_beside_heaps(points: Points) -> Floats:
    """Of each value's rows, those that would be there without a heap."""
    return without_heaps(points, heaps_in(points)).counts / points.counts


def discounted(points: Points, copies: float | Floats) -> Points:
    """With each so many rows as one sample that has their weight."""
    return Points(points.values, points.weights, points.squares * copies, points.counts / copies)


def counted_once(points: Points, rows: Flags | bool = True) -> Points:
    """Each of the chosen values as one sample with its mean weight."""
    weights = np.where(rows, points.sample_weights, points.weights)
    squares = np.where(rows, weights**2, points.squares)
    return Points(points.values, weights, squares, np.where(rows, 1.0, points.counts))


def spread(points: Points, ties: Ties, bounds: tuple[float, float], periodic: bool = False) -> Points:
    """The m copies of each value v at v + step ((j + 1/2) / m - 1/2), folded back inside the bounds."""
    (middles, steps), counts = ties.spans_at(points.values), np.maximum(np.rint(points.counts), 1)
    copies = np.minimum(counts, _MOST_COPIES).astype(np.int64)
    source = np.repeat(np.arange(len(points)), copies)
    number = np.arange(len(source)) - (np.cumsum(copies) - copies)[source]
    # Where fewer points stand for the m copies, they reach further, so as to have the same variance.
    reach = steps * np.sqrt(np.where(counts > copies, (1 - counts**-2) / (1 - _MOST_COPIES**-2), 1))
    values = middles[source] + reach[source] * ((number + 0.5) / copies[source] - 0.5)
    low, high = bounds
    if periodic:
        values = low + (values - low) % (high - low)
    values = np.where(values < low, 2 * low - values, np.where(values > high, 2 * high - values, values))
    parts = ((column / copies)[source] for column in (points.weights, points.squares, points.counts))
    return Points(values, *parts).moved_to(np.clip(values, low, high))


def _stand_out(counts: Floats, amounts: Floats) -> Flags:
    padded = np.concatenate(([0.0], amounts, [0.0]))
    return (counts >= 10) & (amounts > 5 * np.maximum(padded[:-2], padded[2:]))
