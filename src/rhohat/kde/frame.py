"""The frame in which an estimate is made: its support, its soft bounds and its coordinate."""

from __future__ import annotations

import functools
import math
from dataclasses import dataclass, field, replace

import numpy as np

from rhohat.density.curve import REAL_LINE
from rhohat.density.support import Support, abrupt_ends, declared_support, detect_support, soars_at
from rhohat.density.transforms import IDENTITY, Transform
from rhohat.errors import InputError
from rhohat.kde.bandwidth import Selection, select_on
from rhohat.kde.options import Options
from rhohat.kde.relative_error import relative_error
from rhohat.kde.selection_data import SelectionData, Treatment
from rhohat.summary.survey import Survey

_GAIN_NEEDED = 0.85
"""A transform is taken only if its score is below this share of the identity's."""

_SETTLED_SIZE = 2000
_GAIN_NEEDED_WHEN_SETTLED = {"log": 0.95, "asinh": 0.8}
"""Above that size the scores of unbounded data hardly vary by chance, and the bias, which they do not count, decides:
a logarithm leaves less of it, and asinh more, since it flattens the peak."""
_LEAST_LOG_RANGE = 4
"""Over a smaller ratio of largest to least sample, a logarithm is too nearly linear to be worth trying."""


@dataclass(frozen=True)
class Frame:
    support: Support
    soft_bounds: tuple[float, float]
    treatment: Treatment
    on_pilot: Selection | None = None
    """The default selector's result on the pilot, if choosing the frame produced one."""
    scores: dict[str, float | None] = field(default_factory=dict)
    """S for each transform that was tried; None for one that rounding ruled out."""
    notes: list[str] = field(default_factory=list)


def choose_frame(survey: Survey, options: Options) -> Frame:
    support = _support(survey, options)
    if options.is_default_estimator and len(survey.pilot) > 1:
        return _best_frame(survey, support, options)
    name = options.transform or "identity"
    if options.transform is None and options.boundary == "transform":
        on_bound = survey.low == support.bounds[0] or survey.high == support.bounds[1]
        name = "probit" if support.shape == "[a,b]" else "shifted-log" if on_bound else "log"
    soft = options.soft_bounds or REAL_LINE
    if soft != REAL_LINE:
        declared_support(survey, soft)
        if any(
            math.isfinite(end) and side * end >= side * hard
            for end, hard, side in zip(soft, support.bounds, (-1, 1), strict=True)
        ):
            raise InputError("soft_bounds must lie inside the support. Give None for an end that is a true bound.")
    frame = _frame(survey, support, soft, _transform(name, survey, support, soft), options.boundary == "periodic")
    if options.h or options.support or options.soft_bounds or len(survey.pilot) < 2:
        return frame
    return replace(frame, notes=_edge_notes(_soft_bounds(survey, frame.treatment.of_x(survey.pilot)), treated=False))


def _support(survey: Survey, options: Options) -> Support:
    if options.support is not None:
        support = declared_support(survey, options.support)
        return replace(support, source="shared") if options.shared_transform else support
    if options.transform in ("log", "shifted-log", "probit"):  # These imply their usual bounds.
        top = math.inf if options.transform != "probit" else 1.0 if survey.high <= 1 else 100.0
        return declared_support(survey, (0.0, top) if survey.high > 0 else (-math.inf, 0.0))
    support = detect_support(survey) if options.h is None else Support()
    if options.boundary is not None and support.source is None and options.soft_bounds is None:
        found = "h is given, so no bound is looked for" if options.h else "no bound was found in the data"
        raise InputError(f"boundary={options.boundary!r} needs a bound, and {found}. Give support=(lo, hi).")
    return support


def _frame(
    survey: Survey, support: Support, soft: tuple[float, float], transform: Transform, periodic: bool = False
) -> Frame:
    bounds = max(support.bounds[0], soft[0]), min(support.bounds[1], soft[1])
    return Frame(support, soft, Treatment(survey.ties, bounds, transform, periodic, survey.samples.n_eff))


def _transform(
    name: str, survey: Survey, support: Support, soft: tuple[float, float], *, exact: bool = True
) -> Transform:
    """The transform with its parameters; from the pilot alone unless `exact`."""
    if name == "identity":
        return IDENTITY
    low, high = support.bounds
    origin, sign = (low, 1) if math.isfinite(low) else (high, -1)
    if name == "probit" and support.shape != "[a,b]":
        raise InputError("The probit transform needs two bounds. Give support=(lo, hi).")
    if name != "asinh" and support.shape == "R":
        raise InputError(f"The {name} transform needs a bound. Give support=(lo, None).")
    if name in ("log", "probit"):
        transform = Transform(name, low, high - low) if name == "probit" else Transform(name, origin, 0.0, sign)
        if not all(map(math.isfinite, transform.interval((survey.low, survey.high)))):
            raise InputError(
                f"A sample lies on a bound of the support, which the {name} transform sends to infinity. "
                "Use boundary='linear', transform='shifted-log', or a wider support."
            )
        return transform
    if name == "shifted-log":  # An atom on the bound says nothing of how far the rest spread.
        survey = survey.without_atoms
    scales = survey if exact else survey.pilot.scales
    if name == "asinh":
        ends = [end for end in soft if math.isfinite(end)]
        if len(ends) != 1:
            return Transform(name, scales.median, scales.spread or 1.0)
        origin, sign = ends[0], 1  # About its one soft bound, asinh is a shifted log that has no bound itself.
    return Transform(name, origin, abs(scales.median - origin) or scales.spread or 1.0, sign)


def _best_frame(survey: Survey, support: Support, options: Options) -> Frame:
    """The coordinate in which one bandwidth suits all of the data best, judged on the pilot."""
    may_add_bounds = options.support is None or options.shared_transform is not None
    frames: dict[str, Frame] = {}
    scores: dict[str, float | None] = {}
    for name, own_support in _candidates(survey, support):
        soft = frames["identity"].soft_bounds if name == "asinh" else REAL_LINE
        transform = _transform(name, survey, own_support, soft, exact=False)
        treatment = _frame(survey, own_support, REAL_LINE, transform).treatment
        # A pilot that is only a sample is judged at its own size.
        data = (treatment if survey.complete else replace(treatment, n_eff=None)).of_x(survey.pilot)
        if may_add_bounds and name != "asinh":
            soft = _soft_bounds(survey, data, own_support.bounds)
        frame = _frame(survey, own_support, soft, transform)
        if soft != REAL_LINE:
            has_pole = soars_at(data.points, data.size, soft)
            frame = replace(frame, treatment=replace(frame.treatment, has_pole=has_pole))
            data = replace(data, bounds=transform.interval(frame.treatment.bounds), has_pole=has_pole)
        selection = select_on("auto", data)
        h = selection.h * (1 if survey.complete else data.size / survey.size) ** 0.2
        frames[name] = replace(frame, on_pilot=selection)
        scores[name] = None if _shows_rounding(survey, transform, h) else relative_error(data, selection.h)
    usable = {name: score for name, score in scores.items() if score is not None}
    settled = survey.size > _SETTLED_SIZE and frames["identity"].treatment.bounds == REAL_LINE
    needed = _GAIN_NEEDED_WHEN_SETTLED if settled else {}
    gaining = [name for name, score in usable.items() if score < needed.get(name, _GAIN_NEEDED) * usable["identity"]]
    name = min(gaining, key=usable.__getitem__, default="identity")
    if options.shared_transform in usable.keys() - {"identity"}:  # Curves in one coordinate compare best.
        name = options.shared_transform or name
    best = frames[name]
    treatment = replace(best.treatment, transform=_transform(name, survey, best.support, best.soft_bounds))
    return replace(best, treatment=treatment, scores=scores, notes=_edge_notes(best.soft_bounds, treated=True))


def _candidates(survey: Survey, support: Support) -> list[tuple[str, Support]]:
    low, high = support.bounds
    clear = low < survey.low and survey.high < high
    if support.shape == "[a,b]":
        names = ["probit"] * clear
    elif support.shape != "R":
        names = ["log"] * clear + ["shifted-log"] * (low < survey.without_atoms.pilot.scales.median < high)
    else:
        names = ["asinh"]
    candidates = [(name, support) for name in ["identity", *names]]
    # Data of one sign may stay too far from 0 to reveal it as a bound, and still be best smoothed in log(x).
    if support.source is None and survey.samples.axis.time != "instant":
        if 0 < _LEAST_LOG_RANGE * survey.low < survey.high:
            candidates.append(("log", Support((0.0, math.inf), "detected")))
        elif survey.low < _LEAST_LOG_RANGE * survey.high < 0:
            candidates.append(("log", Support((-math.inf, 0.0), "detected")))
    return candidates


def _soft_bounds(survey: Survey, data: SelectionData, support: tuple[float, float] = REAL_LINE) -> tuple[float, float]:
    """The extreme samples, at the open ends where the data stop abruptly in their coordinate."""
    abrupt = abrupt_ends(data.points, data.size, data.bounds, functools.cache(lambda: select_on("auto", data).h))
    if not any(abrupt):
        return REAL_LINE
    half, pilot = survey.half_steps, survey.pilot
    ends = np.array([survey.low - half[0], survey.high + half[1]])
    # The pilot must not have missed samples well beyond its own edge.
    seen = (
        np.abs(ends - pilot.values[[0, -1]])
        <= np.abs(pilot.quantiles(np.array([0.005, 0.995])) - pilot.values[[0, -1]]) + 2 * half
    )
    inside = (ends > support[0]) & (ends < support[1])
    low, high = np.where(seen & inside & abrupt, ends, REAL_LINE).tolist()
    return low, high


def _edge_notes(soft: tuple[float, float], treated: bool) -> list[str]:
    outcome = "so the curve falls off steeply there" if treated else "and the curve spills past that"
    return [
        f"The data stop abruptly at {end:.6g}, {outcome}. If it is a true bound, declare it with support."
        for end in soft
        if math.isfinite(end)
    ]


def _shows_rounding(survey: Survey, transform: Transform, h: float) -> bool:
    """Whether the transform pulls some tied values further apart than the kernel can bridge."""
    if not (transform and survey.ties.step):
        return False
    pilot, tied = survey.pilot, survey.pilot.values[survey.pilot.counts > 1]
    steps = survey.ties.steps_at(tied)
    longest = (steps * transform.slope(transform.forward(tied))).max(initial=0)
    if h > longest / 2 * (1 + 1e-9):
        return False
    # Uneven steps may show even more without it.
    return (
        not survey.ties.uneven or longest * pilot.scales.iqr > steps.max() * pilot.mapped(transform.forward).scales.iqr
    )
