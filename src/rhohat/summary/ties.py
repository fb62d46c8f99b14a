"""Why values repeat: they were rounded, rows were duplicated, or one value is an atom."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

import numpy as np

from rhohat.arrays import Flags, Floats, Matrix
from rhohat.samples.digest import Repeats
from rhohat.summary.points import Points, sum_by_key

_MOST_COPIES = 8
"""A selector cannot tell more copies of a value apart than this, once they are spread over one step."""


@dataclass(frozen=True)
class Ties:
    kind: Literal["none", "rounded", "repeated"] = "none"
    step: float = 0.0
    """The step of rounded data."""
    atoms: tuple[float, ...] = ()
    """Values that hold at least 5% of the weight, 10 samples, and 5 times what either neighbour does."""
    strays: tuple[float, ...] = ()
    """Tied values that lie between two rounded ones, as an imputed mean does."""


def find_ties(points: Points) -> Ties:
    if points.counts.max() <= 1:
        return Ties()
    if len(points) == 1:
        return Ties("repeated")
    is_atom = _atoms(points)
    atoms = tuple(points.values[is_atom].tolist())
    counts = np.where(is_atom, 1.0, np.maximum(points.counts, 1))
    gaps = np.diff(points.values)
    tied_pairs, pairs = float(counts @ (counts - 1)), counts[:-1] * counts[1:]

    def is_explained_by(neighbours: Flags) -> bool:
        """Rounding makes a value's copies about as common as pairs of neighbours; duplicated rows far more so."""
        return bool(tied_pairs <= 10 * (pairs[neighbours].sum() + 2))

    if not atoms and tied_pairs < 0.05 * len(points):
        with np.errstate(over="ignore", invalid="ignore"):
            single = points.values.astype(np.float32)
            if (single == points.values).all() and is_explained_by(gaps < 1.5 * np.abs(np.spacing(single[1:]))):
                return Ties()  # Single precision collides by chance, far below any bandwidth.
    step = _rounding_step(gaps, np.minimum(counts[:-1], counts[1:]))
    neighbours = gaps < 1.5 * step
    # Unless most steps are taken, a step may only be the digits that were written down.
    if step and (neighbours.mean() >= 0.5 or is_explained_by(neighbours)):
        between = (gaps[:-1] + gaps[1:] < 1.2 * step) & (points.counts[1:-1] > 1)
        return Ties("rounded", step, atoms, tuple(points.values[1:-1][between].tolist()))
    return Ties("repeated", 0.0, atoms)


def repeats_in(rows: Matrix, counts: Floats) -> Repeats:
    """For distinct rows, as a row of values for each axis, and how often each occurs."""
    if len(rows) == 1 and counts.max() <= 1:
        return Repeats((0.0,))
    found = []
    for values in rows:
        distinct, (sums,) = sum_by_key(values[np.isfinite(values)], counts[None, np.isfinite(values)])
        found.append(find_ties(Points(distinct, sums, sums, sums)))
    ordinary = counts[~np.isin(rows[0], found[0].atoms)]
    copies = float(ordinary @ ordinary / ordinary.sum()) if all(own.kind == "repeated" for own in found) else 1.0
    return Repeats(tuple(own.step for own in found), copies)


def ties_among_cells(points: Points, step: float) -> Ties:
    """For points that each stand for many values, where only an atom still shows. The step was found earlier."""
    return Ties("rounded" if step else "none", step, tuple(points.values[_atoms(points)].tolist()))


def counted_once(points: Points, rows: Flags | bool = True) -> Points:
    """Each of the chosen values as one sample with its mean weight."""
    weights = np.where(rows, points.sample_weights, points.weights)
    squares = np.where(rows, weights**2, points.squares)
    return Points(points.values, weights, squares, np.where(rows, 1.0, points.counts))


def spread(points: Points, step: float, bounds: tuple[float, float], periodic: bool = False) -> Points:
    """The m copies of each value v at v + step ((j + 1/2) / m - 1/2), folded back inside the bounds."""
    counts = np.maximum(np.rint(points.counts), 1)
    copies = np.minimum(counts, _MOST_COPIES).astype(np.int64)
    source = np.repeat(np.arange(len(points)), copies)
    number = np.arange(len(source)) - (np.cumsum(copies) - copies)[source]
    # Where fewer points stand for the m copies, they reach further, so as to have the same variance.
    reach = step * np.sqrt(np.where(counts > copies, (1 - counts**-2) / (1 - _MOST_COPIES**-2), 1))
    values = points.values[source] + reach[source] * ((number + 0.5) / copies[source] - 0.5)
    low, high = bounds
    if periodic:
        values = low + (values - low) % (high - low)
    values = np.where(values < low, 2 * low - values, np.where(values > high, 2 * high - values, values))
    parts = ((column / copies)[source] for column in (points.weights, points.squares, points.counts))
    return Points(values, *parts).moved_to(np.clip(values, low, high))


def _atoms(points: Points) -> Flags:
    padded = np.concatenate(([0.0], points.weights, [0.0]))
    neighbours = np.maximum(padded[:-2], padded[2:])
    return (points.shares >= 0.05) & (points.counts >= 10) & (points.weights > 5 * neighbours)


def _rounding_step(gaps: Floats, votes: Floats) -> float:
    """The largest step of which most gaps are whole multiples, or 0. Gaps at rare strays have few votes."""
    order = np.argsort(gaps)
    gaps, votes = gaps[order], votes[order] / votes.sum()
    common = gaps[np.searchsorted(np.cumsum(votes), [0.5, 0.25, 0.05])]
    # Many gaps cannot fit by chance, so they may fit loosely, as after a change of unit and a second rounding.
    slack = 0.12 if len(gaps) >= 12 else 1e-3
    for step in dict.fromkeys([*common, *(gaps[0] / np.arange(1, 5))]):
        if step <= 0:
            continue
        with np.errstate(over="ignore"):
            ratios = np.minimum(gaps / step, 1e6 + 0.5)  # Beyond this, floats cannot tell.
        multiples = np.rint(ratios)
        whole = (multiples >= 1) & (np.abs(ratios - multiples) <= slack)
        if votes[whole].sum() >= 0.8:
            exact = whole & (np.abs(ratios - multiples) <= 1e-3)
            fitting = exact if votes[exact].sum() >= 0.8 else whole
            return float(gaps[fitting].sum() / multiples[fitting].sum())
    return 0.0
