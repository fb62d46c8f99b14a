"""How values were rounded: to one step, or to a number of significant digits."""

from __future__ import annotations

import numpy as np

from rhohat.arrays import Floats

_DIGITS = np.arange(1, 10)
_MOST_EXAMINED = 512
_FEWEST_IN_A_DECADE = 10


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
    written = np.outer(10.0 ** (_DIGITS - 1), sizes / 10.0**decades)
    fits = np.abs(written - np.rint(written)) < 0.05  # Loosely, for values that were stored in single precision.
    enough = np.flatnonzero(fits.mean(axis=1) >= 0.98)
    if not len(enough) or not enough[0]:
        return 0
    # With a fixed number of decimals, only the top decade would need every digit.
    _, counts = np.unique(decades[~fits[enough[0] - 1]], return_counts=True)
    return int(_DIGITS[enough[0]]) if (counts >= _FEWEST_IN_A_DECADE).sum() > 1 else 0


def steps_of_digits(values: Floats, digits: int) -> Floats:
    """The unit of each value's last digit."""
    return 10.0 ** (_decades(np.clip(np.abs(values), 1e-290, 1e300)) + 1 - digits)


def spans_of_digits(values: Floats, digits: int) -> tuple[Floats, Floats]:
    """The middle and the width of what rounds to each value. Below a power of ten, the step is a tenth."""
    steps = steps_of_digits(values, digits)
    is_power = np.abs(np.abs(values) / steps / 10.0 ** (digits - 1) - 1) < 10.0 ** -(digits + 1)
    return values + is_power * np.sign(values) * 0.225 * steps, np.where(is_power, 0.55, 1) * steps


def borders_around(x: Floats, digits: int) -> tuple[Floats, Floats]:
    """The ends of what rounds to the same value as each x."""
    steps = steps_of_digits(x, digits)
    middles, widths = spans_of_digits(np.rint(x / steps) * steps, digits)
    return middles - widths / 2, middles + widths / 2


def nearest_borders(x: Floats, digits: int) -> Floats:
    """Each x, moved to halfway between two rounded values."""
    lows, highs = borders_around(x, digits)
    return np.where(highs - x < 0.499 * (highs - lows), highs, lows)


def distinct_borders(borders: Floats) -> Floats:
    """Sorted. The same border, reckoned from the values on its two sides, differs in its last bits."""
    borders = np.sort(borders)
    return borders[np.diff(borders, prepend=-np.inf) > 1e-13 * np.abs(borders)]


def step_at_share(steps: Floats, weights: Floats, share: float) -> float:
    """The step that this share of the weight does not exceed."""
    return float(np.quantile(steps, share, weights=weights, method="inverted_cdf"))


def _decades(sizes: Floats) -> Floats:
    return np.floor(np.log10(sizes) + 1e-12)
