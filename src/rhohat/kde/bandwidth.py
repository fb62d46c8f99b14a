"""The choice of a bandwidth, by a rule or a selector. Each is for the Gaussian kernel."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np

from rhohat.errors import InputError
from rhohat.kde import cross_validation
from rhohat.kde.plug_in import plug_in_bandwidth
from rhohat.kde.reduction import Reduction
from rhohat.kde.selection_data import SelectionData, Treatment
from rhohat.summary.lattice import cell_width
from rhohat.summary.points import Points
from rhohat.summary.subsets import PILOT_ROWS, values_within
from rhohat.summary.survey import Survey
from rhohat.summary.ties import Ties, discounted, find_ties, heaps_in, without_heaps

CLOSED_FORM = ("scott", "silverman", "robust")

_CELLS_PER_BANDWIDTH = 16
_MOST_PASSES = 4
_MOST_HEAPS_REMOVED = 4
_STEPS_EXAMINED = 1024


@dataclass(frozen=True)
class Selection:
    h: float
    data: SelectionData | None = None
    notes: list[str] = field(default_factory=list)


def select_bandwidth(
    rule: str, survey: Survey, reduction: Reduction, treatment: Treatment, guess: Selection | None
) -> Selection:
    """`survey` is of x and `reduction` of y. `guess` is the default selector's result on the pilot, if known."""
    if rule in CLOSED_FORM:
        of_y = reduction.survey
        return Selection(closed_form(rule, of_y.size, of_y.sigma, lambda: of_y.iqr, of_y.median_deviation))
    if survey.complete:
        return guess if guess and rule == "auto" else select_on(rule, treatment.of_x(survey.pilot))
    ties = treatment.ties
    if rest := _without_piles(survey):
        of_rest = Reduction(rest.through(treatment.transform.forward))
        return select_bandwidth(rule, rest, of_rest, replace(treatment, ties=rest.ties), None)
    if ties.would_mislead:
        return _select_on_distinct(rule, survey, treatment)
    expected = _expected_bandwidth(survey, reduction, treatment, guess)
    chosen = _select_on_lattice(rule, reduction, treatment, expected)
    # Detail that the pilot did not show is either real, or ties that are too rare for it.
    if chosen.h < expected / 2 and (found := _ties_at_the_peak(survey, reduction, treatment)).would_mislead:
        ties = replace(ties, kind="rounded" if ties.step else "repeated", excess=found.excess)
        return _select_on_distinct(rule, survey, replace(treatment, ties=ties))
    return chosen


def select_on(rule: str, data: SelectionData) -> Selection:
    """For points that are all in memory."""
    points = data.points
    low, high = data.window(4 * points.scales.spread)
    if not (points.scales.spread > 0 and low < high):
        raise no_spread_error()
    if rule in CLOSED_FORM:
        h = closed_form(rule, data.size, points.scales.sigma, lambda: points.scales.iqr, lambda: _deviation(points))
        return Selection(h, data)
    if rule in ("auto", "plugin"):
        return Selection(plug_in_bandwidth(data, improved=rule == "auto" and not data.has_pole), data)
    plug_ins = [plug_in_bandwidth(data, improved=improved) for improved in (False, True)]
    centre = closed_form("robust", points.size, points.scales.sigma, float, lambda: _deviation(points))
    h, notes = cross_validation.cross_validate(data, rule, centre, plug_ins)
    return Selection(h, data, notes)


def closed_form(rule: str, n: float, sigma: float, iqr: Callable[[], float], deviation: Callable[[], float]) -> float:
    """Scott's rule as SciPy has it, Silverman's as R has it, or the robust one. A scale of 0 is skipped."""
    if rule == "scott":
        scale = sigma
    elif rule == "silverman":
        scale = 0.9 * min(sigma, iqr() / 1.34 or math.inf)
    else:
        scale = min(sigma, deviation() / 0.6745 or math.inf)
    if not scale > 0:
        raise no_spread_error()
    return scale * n**-0.2


def no_spread_error() -> InputError:
    return InputError(
        "A bandwidth cannot be chosen from fewer than two distinct values, or when one of them has all the "
        "weight. Give h."
    )


def _deviation(points: Points) -> float:
    return float(points.moved_to(np.abs(points.values - points.scales.median)).quantiles(np.array([0.5]))[0])


def _without_piles(survey: Survey) -> Survey | None:
    """Without its atoms or, failing those, a few heaps. Among rounded values, a heap is not all of its rows."""
    ties = survey.ties
    if ties.atoms:
        return None if survey.without_atoms is survey else survey.without_atoms
    is_cheap = not (ties.step or survey.samples.maps) and len(ties.heaps) <= _MOST_HEAPS_REMOVED
    return survey.without(ties.piles) if is_cheap else None


def _select_on_distinct(rule: str, survey: Survey, treatment: Treatment) -> Selection:
    """A lattice would hide which rows are tied. If the values are too many, h is rescaled from a sample of them."""
    points, fraction = survey.distinct
    ties = replace(treatment.ties, heaps=heaps_in(points))
    if fraction == 1:
        # All the values may show a rounding that the pilot did not.
        return select_on(rule, replace(treatment, ties=ties if ties.step else find_ties(points)).of_x(points))
    # Where rounding has a part in them, the counts tell the density. So each value is one sample with their weight.
    points = without_heaps(points, ties.heaps)
    data = replace(treatment, ties=Ties(), n_eff=None).of_x(discounted(points, points.counts))
    chosen = select_on(rule, data)
    size = survey.size if ties.step else treatment.n_eff or data.size / fraction
    return replace(chosen, h=chosen.h * (data.size / size) ** 0.2, data=None)


def _ties_at_the_peak(survey: Survey, reduction: Reduction, treatment: Treatment) -> Ties:
    """Among the exact values around the lattice's heaviest point."""
    points = reduction.points
    peak, below = int(points.weights.argmax()), np.cumsum(points.counts)
    first, last = np.searchsorted(below, [below[peak] - points.counts[peak] - PILOT_ROWS, below[peak] + PILOT_ROWS])
    ends = points.values[[first, min(last, len(points) - 1)]] + np.array([-1, 1]) * reduction.width
    low, high = np.sort(treatment.transform.inverse(ends)).tolist()
    reach = _STEPS_EXAMINED * float(treatment.ties.steps_at(np.array([low, high])).max()) / 2
    return find_ties(values_within(survey.samples, [(low - reach, high + reach)]))


def _expected_bandwidth(survey: Survey, reduction: Reduction, treatment: Treatment, guess: Selection | None) -> float:
    """The pilot's, rescaled to all the rows."""
    if guess is None and len(survey.pilot) > 1:
        guess = select_on("auto", replace(treatment, n_eff=None).of_x(survey.pilot))
    if guess is None or guess.data is None:
        return (reduction.survey.high - reduction.survey.low) / survey.size
    return guess.h * (guess.data.size / survey.size) ** 0.2


def _select_on_lattice(rule: str, reduction: Reduction, treatment: Treatment, h: float) -> Selection:
    """The expected h says how fine a lattice to make. If the result proves it too coarse, make another."""
    # Cross-validation looks as far down as a 64th of the robust rule, but needs few cells to a bandwidth.
    width = cell_width(h / (96 if rule in ("cv", "lcv") else _CELLS_PER_BANDWIDTH))
    for _ in range(_MOST_PASSES):
        reduction.refine(width)
        chosen = select_on(rule, treatment.of_lattice(reduction.points))
        if chosen.h >= 4 * width:
            break
        width = cell_width(chosen.h / _CELLS_PER_BANDWIDTH)
    return chosen
