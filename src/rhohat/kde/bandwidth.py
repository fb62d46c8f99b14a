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
from rhohat.summary.subsets import distinct_values
from rhohat.summary.survey import SMALL_ROWS, Survey

CLOSED_FORM = ("scott", "silverman", "robust")

_CELLS_PER_BANDWIDTH = 16
_MOST_PASSES = 4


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
    if treatment.ties.atoms and (rest := survey.without_atoms()) is not survey:
        of_rest = Reduction(rest.through(treatment.transform.forward))
        return select_bandwidth(rule, rest, of_rest, replace(treatment, ties=rest.ties), None)
    if treatment.ties.kind == "repeated":
        distinct, fraction = distinct_values(survey.samples, SMALL_ROWS)
        if len(distinct) > 1 and distinct.counts.mean() > 1.05:
            data = replace(treatment, n_eff=None).of_x(distinct)
            chosen = select_on(rule, data)
            h = chosen.h * (data.size / (treatment.n_eff or data.size / fraction)) ** 0.2
            return replace(chosen, h=h, data=data if fraction == 1 else None)
    return _select_on_lattice(rule, survey, reduction, treatment, guess)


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


def _select_on_lattice(
    rule: str, survey: Survey, reduction: Reduction, treatment: Treatment, guess: Selection | None
) -> Selection:
    """The pilot says how fine a lattice to make. If the result proves it too coarse, make another."""
    pilot = survey.pilot
    if guess is None and len(pilot) > 1:
        guess = select_on("auto", replace(treatment, n_eff=None).of_x(pilot))
    if guess is None or guess.data is None:
        h = (reduction.survey.high - reduction.survey.low) / survey.size
    else:
        h = guess.h * (guess.data.size / survey.size) ** 0.2
    # Cross-validation looks as far down as a 64th of the robust rule, but needs few cells to a bandwidth.
    width = cell_width(h / (96 if rule in ("cv", "lcv") else _CELLS_PER_BANDWIDTH))
    for _ in range(_MOST_PASSES):
        reduction.refine(width)
        chosen = select_on(rule, treatment.of_lattice(reduction.points))
        if chosen.h >= 4 * width:
            break
        width = cell_width(chosen.h / _CELLS_PER_BANDWIDTH)
    return chosen
