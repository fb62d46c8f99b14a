"""Bin edges: from a rule, a count, a width, or as given."""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from typing import Any, Unpack, get_args

import numpy as np

from rhohat.arrays import Array, Floats
from rhohat.choices import BinRule
from rhohat.errors import InputError, check_choice, check_count, check_size
from rhohat.samples.axis import Axis
from rhohat.samples.intake import DataOptions, as_samples
from rhohat.samples.rows import Samples
from rhohat.summary.survey import Survey

MOST_RULE_BINS = 10**4

_MOST_TAIL_BINS = 1000
_TAIL_GROWTH = 1.1


@dataclass(frozen=True)
class Binning:
    edges: Floats
    rule: str = "fixed"
    capped: bool = False
    step: float = 0.0
    """The step to which the data are rounded, if the edges were aligned with it."""
    notes: list[str] = field(default_factory=list)


def bin_edges(
    domain: Any,
    rule: BinRule = "fd",
    *,
    bins: int | None = None,
    width: Any = None,
    range: tuple[Any, Any] | None = None,
    **data_options: Unpack[DataOptions],
) -> Array:
    """The edges of a histogram of the data in `domain`.

    ========  ====================================================================================
    fd        width 2 IQR n^(-1/3) (Freedman and Diaconis 1981; S92-22)
    scott     width 3.5 σ n^(-1/3) (Scott 1979; S92-23)
    sturges   ceil(log2(n) + 1) bins (Sturges 1926; S92-24)
    fixed     `bins` equal bins, or bins of the given `width`; `domain` may then be just `(lo, hi)`
    ========  ====================================================================================

    Giving `bins` or `width` means "fixed". With `range`, the edges span it and a rule sees only the samples
    inside. On rounded data a rule's edges fall halfway between the values. A rule gives at most 10,000 bins:
    past that, the bulk keeps the rule's width and the tails get wider bins.

    >>> bin_edges((0, 1), "fixed", bins=4)
    array([0.  , 0.25, 0.5 , 0.75, 1.  ])
    """
    samples = as_samples(domain, **data_options)
    check_choice(rule, "rule", get_args(BinRule))
    if bins is None and width is None:
        return samples.axis.from_numbers(choose_edges(samples, rule, range).edges)
    if rule not in ("fd", "fixed") or (bins is not None and width is not None):
        raise InputError("Give only one of a rule, bins and width: each of them decides the edges.")
    if isinstance(domain, tuple) and len(domain) == 2 and range is None:
        range = domain
    if bins is not None:
        return samples.axis.from_numbers(choose_edges(samples, check_count(bins, "bins"), range).edges)
    low, high = _domain(samples, range)
    return samples.axis.from_numbers(_of_width(low, high, samples.axis.to_length(width, "width")))


def choose_edges(samples: Samples, edges: Any, range: tuple[Any, Any] | None) -> Binning:
    """The binning that a rule, a count or an array of edges stands for."""
    if isinstance(edges, str):
        if check_choice(edges, "rule", get_args(BinRule)) == "fixed":
            raise InputError("The rule 'fixed' needs a number of bins or a width. Give one, or the edges.")
        return _by_rule(samples, edges, range)
    if np.isscalar(edges):
        count = check_count(edges, "The number of bins")
        check_size(count, "bins")
        return Binning(_equal(*_domain(samples, range), count, exactly=True))
    if range is not None:
        raise InputError("range has no effect beside explicit edges. Leave one of them out.")
    return Binning(_checked(edges, samples.axis))


def _checked(given: Any, axis: Axis) -> Floats:
    edges = np.array(axis.to_numbers(given, "edges"))
    if edges.ndim != 1 or len(edges) < 2:
        raise InputError(f"edges has shape {edges.shape}. Give a flat list of at least two edges.")
    check_size(len(edges) - 1, "bins")
    if not (np.abs(edges) < 1e306).all():
        position = np.argmin(np.abs(edges) < 1e306)
        raise InputError(
            f"edges holds {edges[position]} at position {position}. "
            "Give finite edges; flow=True adds bins for the samples beyond them."
        )
    if not (edges[1:] > edges[:-1]).all():
        position = np.argmin(edges[1:] > edges[:-1]) + 1
        raise InputError(
            f"edges must increase strictly, and do not at position {position}. Sort them, without repeats."
        )
    return edges


def _limits(samples: Samples, range: tuple[Any, Any] | None) -> tuple[float, float]:
    return (-math.inf, math.inf) if range is None else samples.axis.to_interval(range, "range")


def _domain(samples: Samples, range: tuple[Any, Any] | None) -> tuple[float, float]:
    """The range, with an open end taken from the data."""
    limits = _limits(samples, range)
    return limits if math.isfinite(limits[1] - limits[0]) else _closed(limits, _survey_within(samples, limits))


def _closed(limits: tuple[float, float], survey: Survey) -> tuple[float, float]:
    low = limits[0] if math.isfinite(limits[0]) else survey.low
    high = limits[1] if math.isfinite(limits[1]) else survey.high
    if low < high:
        return low, high
    return min(low - 0.5, math.nextafter(low, -math.inf)), max(high + 0.5, math.nextafter(high, math.inf))


def _survey_within(samples: Samples, limits: tuple[float, float]) -> Survey:
    survey = Survey(samples)
    try:
        return survey.within(*limits)
    except InputError:
        raise InputError(
            "No finite sample lies in the range, so the edges cannot come from the data. "
            "Check the range, or give the edges."
        ) from None


def _equal(low: float, high: float, count: int, *, exactly: bool = False) -> Floats:
    edges = np.linspace(low, high, count + 1)
    if (edges[1:] > edges[:-1]).all():
        return edges
    if exactly:
        raise InputError(f"Floats cannot hold {count:,} bins from {low!r} to {high!r}. Use fewer, or a wider range.")
    return np.unique(edges)


def _of_width(low: float, high: float, width: float) -> Floats:
    check_size((high - low) / width, "bins")
    count = max(math.ceil((high - low) / width * (1 - 1e-12)), 1)
    return _equal(low, max(low + count * width, high), count, exactly=True)


def _by_rule(samples: Samples, rule: str, range: tuple[Any, Any] | None) -> Binning:
    limits = _limits(samples, range)
    survey = _survey_within(samples, limits)
    low, high = _closed(limits, survey)
    if survey.low == survey.high:
        return Binning(np.array([low, high]), rule, notes=["The data are constant, so there is one bin."])
    survey.complete_if_tied()
    width = _rule_width(survey, rule, high - low)
    step, notes = survey.ties.step, []
    if step:
        # Sturges' rule is a count, which a width rounded down would exceed.
        width = max(math.floor(width / step) + 1 if rule == "sturges" else round(width / step), 1) * step
        notes.append(f"The data are rounded to {step:.6g}, so each bin spans whole steps.")
    wanted = (high - low + step) / width
    capped = wanted > MOST_RULE_BINS
    if capped:
        edges = _with_wider_tails(survey, low - step / 2, high + step / 2, width)
        notes.append(
            f"The rule asks for {wanted:.3g} bins, above the cap of {MOST_RULE_BINS:,}: "
            "the bulk keeps the rule's width, and the tails have wider bins."
        )
    elif step:
        edges = _aligned(survey, low, high, width)
    else:
        edges = _equal(low, high, max(math.ceil(wanted * (1 - 1e-12)), 1))
    # The edges end at a given range, and otherwise hold every sample, whatever rounding did to them.
    first = low if math.isfinite(limits[0]) else min(edges[0], low)
    last = high if math.isfinite(limits[1]) else max(edges[-1], high)
    inner = edges[1:-1][(edges[1:-1] > first) & (edges[1:-1] < last)]
    return Binning(np.unique(np.concatenate(([first], inner, [last]))), rule, capped, step, notes)


def _rule_width(survey: Survey, rule: str, span: float) -> float:
    if rule == "sturges":
        return span / math.ceil(math.log2(max(survey.size, 1)) + 1 - 1e-12)
    if rule == "scott":
        scale = 3.5 * survey.sigma
    else:
        lower, upper = survey.quantiles(np.array([0.25, 0.75])).tolist()
        scale = 2 * ((upper - lower) or 1.349 * survey.sigma)
    return max(scale * survey.size ** (-1 / 3), 1e-300)


def _aligned(survey: Survey, low: float, high: float, width: float) -> Floats:
    """Edges `width` apart that cover low..high and, on rounded data, fall halfway between the values."""
    step = survey.ties.step
    start = low
    if step:
        # The commonest value is surely a rounded one. The least may be a stray.
        anchor = survey.pilot.values[survey.pilot.counts.argmax()]
        anchor = survey.low if abs(math.remainder(survey.low - anchor, step)) < 0.1 * step else anchor
        start = anchor + (math.floor((low - anchor) / step + 0.5) - 0.5) * step
    return start + width * np.arange(max(math.ceil((high - start) / width), 1) + 1)


def _with_wider_tails(survey: Survey, low: float, high: float, width: float) -> Floats:
    room = width * (MOST_RULE_BINS - 2 * _MOST_TAIL_BINS - 4)
    median = float(survey.quantiles(np.array([0.5]))[0])
    start = max(survey.low, min(median - room / 2, survey.high - room))
    try:
        bulk = survey.within(start, start + room)
        edges = _aligned(survey, bulk.low, bulk.high, width)
    except InputError:  # The median lies in a long, empty gap.
        edges = _aligned(survey, start, start + width, width)
    before = edges[0] - _growing(edges[0] - low, width)[::-1]
    return np.concatenate([before, edges, edges[-1] + _growing(high - edges[-1], width)])


def _growing(length: float, width: float) -> Floats:
    """Distances from the bulk to the tail's edges: whole multiples of `width` that grow geometrically."""
    if length <= 0:
        return np.empty(0)
    rate = _TAIL_GROWTH - 1
    growth = np.logaddexp(0, math.log(rate * length) - math.log(width))
    count = min(math.ceil(growth / math.log(_TAIL_GROWTH)), _MOST_TAIL_BINS)
    distances = np.exp(np.linspace(0, growth, count + 1)[1:-1] + math.log(width / rate)) - width / rate
    distances += width / 2
    distances -= distances % width
    return np.append(distances[distances < length - width / 2], length)
