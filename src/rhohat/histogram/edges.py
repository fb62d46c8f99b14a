"""The caller's request for bins, on each axis: a rule, a count, a width, or the edges themselves."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import Any, Unpack, get_args

import numpy as np

from rhohat.arrays import Floats
from rhohat.choices import BinRule
from rhohat.density.manifest import per_axis
from rhohat.errors import InputError, check_choice, check_count, check_size
from rhohat.histogram.rules import Binning, Request, by_rule, geometric
from rhohat.histogram.spacing import equal, of_width
from rhohat.samples.intake import DataOptions, as_samples
from rhohat.samples.per_axis import checked_edges, edges_per_axis, one_each, range_per_axis
from rhohat.samples.rows import Samples
from rhohat.summary.survey import Survey

MOST_RULE_BINS = 10**4
MOST_RULE_CELLS = 10**6


def bin_edges(
    domain: Any,
    rule: Any = "fd",
    *,
    bins: Any = None,
    width: Any = None,
    range: Any = None,
    **data_options: Unpack[DataOptions],
) -> Any:
    """The edges of a histogram of the data in `domain`: an array, or one array for each axis.

    ========  ====================================================================================
    fd        width 2 IQR n^(-1/(d+2)) (Freedman and Diaconis 1981; S92-22)
    scott     width 3.5 σ n^(-1/(d+2)) (Scott 1979; S92-23)
    sturges   ceil(log2(n) + 1) bins (Sturges 1926; S92-24)
    cv        the equal bins with the least cross-validated squared error
    knuth     the equal bins with the most Bayesian evidence
    quantile  bins of equal weight; `bins` may give their number
    log       equal bins in log(x); `bins` may give their number
    fixed     `bins` equal bins, or bins of the given `width`
    ========  ====================================================================================

    For "fixed" and "log" with `bins`, `domain` may be just `(lo, hi)`, or a tuple of such pairs.
    `rule`, `bins`, `width` and `range` may
    each differ by axis. With `range`, the edges span it and a rule sees only the samples inside. On rounded data
    a rule's edges fall halfway between the values. A rule gives at most 10,000 bins on an axis and a million
    cells: past that, the bulk keeps the rule's width and the tails get wider bins.

    >>> bin_edges((0, 1), "fixed", bins=4)
    array([0.  , 0.25, 0.5 , 0.75, 1.  ])
    """
    counted = not (bins is None and width is None) and rule != "quantile"
    if counted and range is None and isinstance(domain, tuple) and all(isinstance(own, tuple) for own in domain):
        range, domain = domain, list(zip(*domain, strict=False))
    elif counted and range is None and isinstance(domain, tuple) and len(domain) == 2 and not np.ndim(domain[0]):
        range = domain
    samples = as_samples(domain, **data_options)
    count = len(samples.axes)
    rules, counts, widths = (
        one_each(value, count, name) for value, name in ((rule, "rule"), (bins, "bins"), (width, "width"))
    )
    ranges = range_per_axis(range, count)
    requests = [
        _request(samples.column(j), rules[j], counts[j], widths[j], ranges[j]) for j in np.arange(count).tolist()
    ]
    ranges = [own if isinstance(request, str | int) else None for request, own in zip(requests, ranges, strict=True)]
    binnings = _choose(samples, requests, ranges)
    return per_axis([axis.from_numbers(binning.edges) for axis, binning in zip(samples.axes, binnings, strict=True)])


def choose_edges(samples: Samples, edges: Any, range: Any) -> list[Binning]:
    """The binning of each axis that a rule, a count, an array of edges, or one of these for each axis stands for."""
    count = len(samples.axes)
    return _choose(samples, edges_per_axis(edges, count), range_per_axis(range, count))


def known_edges(samples: Samples, edges: Any, range: Any) -> list[Floats] | None:
    """The edges of each axis, if none of them depends on the data."""
    count = len(samples.axes)
    for axis, given, span in zip(samples.axes, edges_per_axis(edges, count), range_per_axis(range, count), strict=True):
        spanned = span is not None and np.isfinite(axis.to_interval(span, "range")).all()
        if isinstance(given, str) or (np.isscalar(given) and not spanned):
            return None
    return [binning.edges for binning in choose_edges(samples, edges, range)]


def _request(samples: Samples, rule: Any, bins: Any, width: Any, range: Any) -> Any:
    """`bin_edges`'s arguments for one axis, as a rule, a count or a finished binning."""
    check_choice(rule, "rule", get_args(BinRule))
    if bins is None and width is None:
        return rule
    counted = rule in ("log", "quantile") and width is None
    if not counted and (rule not in ("fd", "fixed") or (bins is not None and width is not None)):
        raise InputError("Give only one of a rule, bins and width: each of them decides the edges.")
    request = Request(rule, _limits(samples, range), 1, MOST_RULE_BINS)
    if width is not None:
        return Binning(of_width(*_ends(samples, request), samples.axis.to_length(width, "width")))
    check_size(bins := check_count(bins, "bins"), "bins")
    if rule == "log":
        return Binning(geometric(*_ends(samples, request), bins), rule)
    return by_rule(_survey_within(samples, request.limits), replace(request, count=bins)) if counted else bins


def _choose(samples: Samples, requests: list[Any], ranges: list[Any]) -> list[Binning]:
    def binning(number: int, cap: int) -> Binning:
        return _binning(samples, number, requests[number], ranges[number], cap)

    if len(requests) == 1:
        return [binning(0, MOST_RULE_BINS)]
    check_size(math.prod(int(own) for own in requests if isinstance(own, int | np.integer)), "bins")
    binnings = [binning(number, MOST_RULE_BINS) for number in range(len(requests))]
    sizes = [len(own.edges) - 1 for own in binnings]
    ruled = sorted((number for number, own in enumerate(requests) if isinstance(own, str)), key=sizes.__getitem__)
    # Share the cells among the axes with a rule. One that needs less than its share leaves more for the rest.
    room = MOST_RULE_CELLS / math.prod(size for number, size in enumerate(sizes) if number not in ruled)
    for done, number in enumerate(ruled):
        cap = max(math.floor(room ** (1 / (len(ruled) - done)) + 1e-9), 1)
        if sizes[number] > cap:
            binnings[number] = binning(number, cap)
        room /= len(binnings[number].edges) - 1
    return binnings


def _binning(samples: Samples, number: int, given: Any, range: Any, cap: int) -> Binning:
    axis = samples.axes[number]
    if isinstance(given, Binning):
        return given
    if not (isinstance(given, str | int) or np.isscalar(given)):
        if range is not None and len(samples.axes) == 1:
            raise InputError("range has no effect beside explicit edges. Leave one of them out.")
        return Binning(checked_edges(given, axis))
    limits = (-math.inf, math.inf) if range is None else axis.to_interval(range, "range")
    if not isinstance(given, str):
        check_size(count := check_count(given, "The number of bins"), "bins")
        ends = (
            limits
            if math.isfinite(limits[1] - limits[0])
            else _ends(samples.column(number), Request("fixed", limits, 1, cap))
        )
        return Binning(equal(*ends, count, exactly=True))
    if check_choice(given, "rule", get_args(BinRule)) == "fixed":
        raise InputError("The rule 'fixed' needs a number of bins or a width. Give one, or the edges.")
    return by_rule(_survey_within(samples.column(number), limits), Request(given, limits, len(samples.axes), cap))


def _limits(samples: Samples, range: Any) -> tuple[float, float]:
    return (-math.inf, math.inf) if range is None else samples.axis.to_interval(range, "range")


def _ends(samples: Samples, request: Request) -> tuple[float, float]:
    """The range, with an open end taken from the data."""
    low, high = request.limits
    return request.limits if math.isfinite(high - low) else request.ends(_survey_within(samples, request.limits))


def _survey_within(samples: Samples, limits: tuple[float, float]) -> Survey:
    survey = Survey(samples)
    try:
        return survey.within(*limits)
    except InputError:
        raise InputError(
            "No finite sample lies in the range, so the edges cannot come from the data. "
            "Check the range, or give the edges."
        ) from None
