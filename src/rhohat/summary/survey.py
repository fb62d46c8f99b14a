"""`Survey`: the questions that estimators ask about their samples, each answered by as few passes as it needs."""

from __future__ import annotations

import copy
import functools
import math
import sys
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Self

import numpy as np

from rhohat.arrays import Floats, FloatsOut
from rhohat.engine.chunks import Chunk
from rhohat.engine.devices import is_on_device
from rhohat.engine.jit import jit
from rhohat.engine.passes import Summary, summarise
from rhohat.errors import NeedsEveryRowError
from rhohat.samples.rows import Samples
from rhohat.summary.bins import bin_sums
from rhohat.summary.cell_ties import ties_among_cells
from rhohat.summary.census import refuse_huge, take_census
from rhohat.summary.few_values import FewValues
from rhohat.summary.lattice import Lattice
from rhohat.summary.points import QUARTILES, Points, Scales, centred_moments, ranks_of, sigma_of, sum_by_key
from rhohat.summary.subsets import distinct_values, pilot_sample, values_within
from rhohat.summary.ties import Ties, find_ties

if TYPE_CHECKING:
    from rhohat.engine.gpu.device import Device

SMALL_ROWS = 2**16
"""Up to this many rows are simply sorted and kept."""

_FEW_VALUES = 4096
_MOST_LEVELS_READ = 64
_QUANTILE_BINS = 4096
_LARGEST_FLOAT = sys.float_info.max


class Survey:
    def __init__(self, samples: Samples) -> None:
        self.samples, self.census = take_census(samples)
        self.tally = self.census.tally
        self.low, self.high = self.census.low, self.census.high
        refuse_huge(max(-self.low, self.high))
        self.complete = self.tally.kept <= SMALL_ROWS or samples.digest is not None
        """Whether the pilot holds every sample."""

    def mapped(self, function: Callable[[Floats], Floats]) -> Survey:
        return Survey(self.samples.mapped(function))

    def through(self, increasing: Callable[[Floats], Floats]) -> Survey:
        """The survey of an increasing function of the samples, which needs no new pass."""
        survey = copy.copy(self)
        for answer in ("ties", "distinct", "_rest", "quartiles", "sigma"):
            vars(survey).pop(answer, None)
        survey.samples, survey.pilot = self.samples.mapped(increasing), self.pilot.mapped(increasing)
        survey.low, survey.high = increasing(np.array([self.low, self.high])).tolist()
        return survey

    def complete_if_tied(self) -> None:
        """Where many rows share few values, make the pilot all of them, as a frequency table would."""
        counts = self.pilot.counts
        if not self.complete and len(counts) <= _FEW_VALUES and (counts == 1).sum() < 0.05 * counts.sum():
            points = summarise(self.samples, FewValues).points(self.samples.frequency)
            if points is not None:
                self.pilot, self.complete = points, True

    def within(self, low: float, high: float) -> Survey:
        """The survey of the samples from low to high."""
        if low <= self.low and self.high <= high and not self.census.infinite:
            return self
        return self.mapped(
            functools.partial(_only_within, low=max(low, -_LARGEST_FLOAT), high=min(high, _LARGEST_FLOAT))
        )

    @property
    def without_atoms(self) -> Survey:
        """This same survey if there are none, or too little else."""
        return self._rest or self

    @cached_property
    def _rest(self) -> Survey | None:
        return self.without(self.ties.atoms)

    def without(self, values: Sequence[float]) -> Survey | None:
        """None if there are no such values, or too little else."""
        if not values or len(self.pilot) < len(values) + 2:
            return None
        return self.mapped(lambda x: functools.reduce(lambda y, own: np.where(y == own, np.nan, y), values, x))

    @property
    def own_size(self) -> float:
        """The effective sample size that the weights imply."""
        total = self.tally.weight
        return total if self.samples.frequency else total**2 / self.census.squares

    @property
    def size(self) -> float:
        """The sample size n for rules and errors."""
        return self.samples.n_eff or self.own_size

    @cached_property
    def pilot(self) -> Points:
        return self._all_rows() if self.complete else pilot_sample(self.samples, self.tally.weight)

    @cached_property
    def ties(self) -> Ties:
        if (digest := self.samples.digest) and not digest.exact:
            return ties_among_cells(self.pilot, digest, self.samples.frequency)
        ties = find_ties(self.pilot)
        if self.complete or not ties.excess:
            return ties
        # A row's equals are in the pilot only as often as any row is.
        return replace(ties, excess=ties.excess * max(self.tally.kept / float(self.pilot.counts.sum()), 1))

    @cached_property
    def distinct(self) -> tuple[Points, float]:
        """The distinct values, or an even sample of them whatever the order of the rows; and its share of them."""
        return (self.pilot, 1.0) if self.complete else distinct_values(self.samples, SMALL_ROWS)

    @property
    def copies(self) -> float:
        """How often a typical row occurs, if rows are duplicated."""
        if self.ties.cell_width or self.ties.kind != "repeated" or not self.ties.is_lumpy:
            return self.ties.copies or 1.0
        points = self.distinct[0]
        counts = points.counts[~np.isin(points.values, self.ties.atoms)]
        return max(float(np.median(counts)), 1.0) if len(counts) > 1 else 1.0

    @property
    def half_steps(self) -> Floats:
        """How far rounding may have moved the least and the largest sample."""
        ends = np.array([self.low, self.high])
        middles, widths = self.ties.spans_at(ends)
        return widths / 2 + (middles - ends) * [-1, 1]

    def rows(self) -> Points:
        """Every distinct value."""
        if not (self.complete or self.samples.is_whole):
            raise NeedsEveryRowError.of("This method", "ask for fewer quantiles or a larger tol")
        return self.pilot if self.complete else self._all_rows()

    def _all_rows(self) -> Points:
        if digest := self.samples.digest:
            x, weights = self.samples.take(slice(None))
            sums = np.array([weights] * 3 if self.samples.frequency else [weights, digest.squares, digest.counts])
            present = ~np.isnan(x)
            values, sums = sum_by_key(*((x, sums) if present.all() else (x[present], sums[:, present])))
            return Points(values, *sums)
        if len(self.samples) <= SMALL_ROWS:
            return Points.of(self.samples.take(slice(None)), self.samples.frequency)
        return distinct_values(self.samples)[0]

    def lattice(self, width: float) -> Lattice:
        values, weighted = self.pilot.values, self.samples.weights is not None
        margin = float(values[-1] - values[0])
        low, high = max(self.low, values[0] - margin), min(self.high, values[-1] + margin)
        centre = self.pilot.scales.median
        return summarise(self.samples, lambda: Lattice(width, low, centre, high, weighted))

    @cached_property
    def quartiles(self) -> list[float]:
        """Exact, whatever the number of samples, as the other scales are."""
        return self.quantiles(QUARTILES).tolist()

    @property
    def median(self) -> float:
        return self.quartiles[1]

    @property
    def iqr(self) -> float:
        return self.quartiles[2] - self.quartiles[0]

    @property
    def spread(self) -> float:
        """As `Scales.spread`. With long tails the two extremes alone show that sigma is too large, and spare a pass."""
        least_sigma = (self.high - self.low) / math.sqrt(2 * self.tally.kept) * (not self.samples.is_weighted)
        return Scales(self.median, self.iqr, least_sigma if least_sigma > self.iqr > 0 else self.sigma).spread

    @cached_property
    def sigma(self) -> float:
        if self.complete:
            return self.pilot.scales.sigma
        centre, unit = self.pilot.scales.median, (self.high - self.low) or 1.0
        first, second = summarise(self.samples, lambda: _Moments(centre, unit)).sums
        return unit * sigma_of(first, second, self.tally.weight, self.own_size)

    def quantiles(self, levels: Floats) -> Floats:
        """Exact quantiles without a sort: one pass finds the narrow bins that hold them, and one reads those."""
        if self.complete:
            return self.pilot.quantiles(levels)
        if len(levels) > _MOST_LEVELS_READ:
            return self.rows().quantiles(levels)
        low, high = self.pilot.quantiles(np.clip([levels[0] - 0.05, levels[-1] + 0.05], 0, 1))
        edges = np.unique(np.append(np.linspace(low, high, _QUANTILE_BINS + 1), np.nextafter(high, np.inf)))
        edges = np.delete(edges, -2) if len(edges) > 2 else edges
        below = np.concatenate(([0], np.cumsum(bin_sums(self.samples, edges).totals()[0])))
        bounds = np.concatenate(([-np.inf], edges[:-1], [np.nextafter(edges[-1], np.inf), np.inf]))
        total = float(below[-1])
        slack = 2 * (1 if self.samples.frequency else self.tally.heaviest) + 1e-9 * total
        firsts = np.maximum(np.searchsorted(below, levels * total - slack) - 1, 0)
        ends = np.minimum(np.searchsorted(below, levels * total + slack, side="right"), len(below) - 1)
        ranges = list(zip(bounds[firsts], bounds[ends], strict=True))
        ends_differ = self.samples.weights is not None
        extremes = [(end, math.nextafter(end, math.inf)) for end in (self.low, self.high)] if ends_differ else []
        points = values_within(self.samples, ranges + extremes)
        ranks = ranks_of(levels, total, *(points.sample_weights[[0, -1]] if ends_differ else (1.0, 1.0)))
        return np.array(
            [
                points.only(slice(*np.searchsorted(points.values, span))).at_ranks(np.array([rank - under]))[0]
                for span, rank, under in zip(ranges, ranks, below[firsts], strict=True)
            ]
        )

    def median_deviation(self) -> float:
        """The median absolute deviation from the median."""
        median = self.median
        return float(self.mapped(lambda x: np.abs(x - median)).quantiles(np.array([0.5]))[0])


def _only_within(x: Floats, low: float, high: float) -> Floats:
    if is_on_device(x):
        return np.where((x >= low) & (x <= high), x, np.nan)
    _copy_within(np.ascontiguousarray(x), low, high, kept := np.empty(len(x)))
    return kept


@jit
def _copy_within(x: Floats, low: float, high: float, kept: FloatsOut) -> None:
    for i in range(len(x)):
        kept[i] = x[i] if (x[i] >= low) & (x[i] <= high) else np.nan


class _Moments(Summary):
    def __init__(self, centre: float, unit: float) -> None:
        self._about = centre, unit
        self.sums = np.zeros(2)

    def add(self, chunk: Chunk) -> None:
        self.sums += centred_moments(*chunk, *self._about)

    def add_on(self, device: Device, chunk: Chunk) -> None:
        self.sums += device.centred_moments(chunk, *self._about)

    def merge(self, other: Self) -> None:
        self.sums += other.sums
