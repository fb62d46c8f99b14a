"""How values were rounded: to one step, to a number of significant digits, or in another unit."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from rhohat.arrays import Floats, Ints

_DIGITS = np.arange(1, 10)
_POWERS = 10.0 ** np.arange(-300, 308)
_MOST_EXAMINED = 512
_FEWEST_IN_A_DECADE = 10
_RUN = 5
"""So many gaps in a row are not all alike by chance."""


class UnevenSteps:
    def borders_around(self, x: Floats) -> tuple[Floats, Floats]:
        """The ends of what rounds to the same value as each x."""
        raise NotImplementedError

    def borders_near(self, x: Floats) -> Floats:
        """Those ends, sorted and each once."""
        return distinct_borders(np.concatenate(self.borders_around(x)))

    def nearest_borders(self, x: Floats) -> Floats:
        lows, highs = self.borders_around(x)
        return np.where(highs - x < 0.499 * (highs - lows), highs, lows)


@dataclass(frozen=True)
class Digits(UnevenSteps):
    count: int

    def borders_around(self, x: Floats) -> tuple[Floats, Floats]:
        decades = _decades(np.abs(x))
        steps, least = _POWERS[decades - self.count + 1], 10.0 ** (self.count - 1)
        multiples = np.rint(np.abs(x) / steps)
        steps = np.where(multiples, steps, 0.0)  # Nothing else rounds to 0.
        # Across a power of ten, the step changes tenfold.
        inner = steps * (multiples - np.where(multiples == least, 0.05, 0.5))
        outer = steps * (multiples + np.where(multiples == 10 * least, 5, 0.5))
        return np.where(x < 0, -outer, inner), np.where(x < 0, -inner, outer)


@dataclass(frozen=True, eq=False)
class Levels(UnevenSteps):
    """As of values that were rounded in a logarithmic or reciprocal unit, or to a short float."""

    borders: Floats

    def borders_around(self, x: Floats) -> tuple[Floats, Floats]:
        """Beyond the outermost borders, nothing is known to be rounded."""
        above = np.searchsorted(self.borders, x, side="right")
        known = (above > 0) & (above < len(self.borders))
        lows, highs = self.borders.take([above - 1, above], mode="clip")
        return np.where(known, lows, x), np.where(known, highs, x)


def uneven_steps(values: Floats, counts: Floats) -> UnevenSteps | None:
    """Of sorted, distinct values. None if they have one step, or none."""
    return Digits(digits) if (digits := significant_digits(values)) else _levels(values, counts)


def common_step(gaps: Floats, votes: Floats) -> float:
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


def significant_digits(values: Floats) -> int:
    """How many digits these sorted, distinct values were written with, if their step changes by decade; or 0."""
    sizes = np.abs(values[:: len(values) // _MOST_EXAMINED + 1])
    sizes = sizes[(sizes > 1e-290) & (sizes < np.inf)]
    decades = _decades(sizes)
    if len(sizes) < 2 * _FEWEST_IN_A_DECADE or decades.min() == decades.max():
        return 0
    written = np.outer(10.0 ** (_DIGITS - 1), sizes / _POWERS[decades])
    fits = np.abs(written - np.rint(written)) < 0.05  # Loosely, for values that were stored in single precision.
    enough = np.flatnonzero(fits.mean(axis=1) >= 0.98)
    if not len(enough) or not enough[0]:
        return 0
    # With a fixed number of decimals, only the top decade would need every digit.
    _, counts = np.unique(decades[~fits[enough[0] - 1]], return_counts=True)
    last_digits = np.unique(np.rint(written[enough[0]]) % 10)  # Binary fractions all end in 5 or 0.
    return int(_DIGITS[enough[0]]) if (counts >= _FEWEST_IN_A_DECADE).sum() > 1 and len(last_digits) > 5 else 0


def step_at_share(steps: Floats, weights: Floats, share: float) -> float:
    """The step that this share of the weight does not exceed."""
    return float(np.quantile(steps, share, weights=weights, method="inverted_cdf"))


def distinct_borders(borders: Floats) -> Floats:
    """Sorted. The same border, reckoned from the values on its two sides, differs in its last bits."""
    borders = np.sort(borders)
    return borders[np.diff(borders, prepend=-np.inf) > 1e-13 * np.abs(borders)]


def _levels(values: Floats, counts: Floats) -> Levels | None:
    """If most of the rows are among tied values whose gaps are alike, and those gaps differ from place to place."""
    if len(values) < 4 * _RUN:
        return None
    gaps, votes = np.diff(values), np.minimum(counts[:-1], counts[1:])
    alike = (np.abs(np.diff(gaps)) < 0.15 * gaps[1:]) & (counts[1:-1] > 1)
    starts_run = np.convolve(alike, np.ones(_RUN - 1), "valid") == _RUN - 1
    regular = np.convolve(starts_run, np.ones(_RUN)) > 0
    if votes[regular].sum() < 0.6 * counts.sum() or gaps[regular].max() < 1.5 * gaps[regular].min():
        return None
    if step_at_share(gaps[regular], votes[regular], 0.995) < 1.5 * step_at_share(gaps[regular], votes[regular], 0.005):
        return None
    middles = values[1:] - gaps / 2
    steps = np.interp(values, middles[regular], gaps[regular])
    adjacent = regular | (gaps < 0.8 * (steps[:-1] + steps[1:]))
    lows, highs = values - steps / 2, values + steps / 2
    lows[1:][adjacent] = highs[:-1][adjacent] = middles[adjacent]
    return Levels(np.unique([lows, highs]))


def _decades(sizes: Floats) -> Ints:
    """Places in `_POWERS`. The lowest leave room for the digits."""
    return np.maximum(np.searchsorted(_POWERS, sizes * (1 + 1e-12), side="right") - 1, len(_DIGITS))
