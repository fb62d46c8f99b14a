"""The exact average over every way to split a row of cells into bins, by dynamic programming.

With s(i, j) the evidence term of the bin from edge i to edge j, forward[j, k] sums over the ways to reach edge j
in k bins, and backward[j, k] over the ways to go on from there. All are logarithms.
"""

from __future__ import annotations

import math
from functools import cached_property

import numpy as np
from scipy import special

from rhohat.arrays import Floats, FloatsOut, Ints, Matrix, MatrixOut
from rhohat.bayes.posterior import Posterior, Prior, bin_scores, model_table, pseudo_counts
from rhohat.engine.jit import helper, jit, summing_helper
from rhohat.engine.simd import exp_of_negative
from rhohat.engine.threads import in_shares

_NOTHING = -1e300
"""The logarithm of 0, in a form that can be subtracted from itself."""


class Splits:
    """The prior is even over the bin counts `allowed` and, given one, over the choices of cuts."""

    def __init__(self, counts: Floats, edges: Floats, allowed: Ints, prior: Prior) -> None:
        self._widths, self._allowed, cells, total = np.diff(edges), allowed, len(counts), float(counts.sum())
        self._bins = first, last = np.triu_indices(cells + 1, 1)
        below = np.concatenate(([0.0], np.cumsum(counts)))
        held, self._spans = np.maximum(below[last] - below[first], 0), edges[last] - edges[first]
        alphas = pseudo_counts(prior, self._spans / (edges[-1] - edges[0]))
        terms, accuracies = bin_scores(held, alphas, self._spans)
        # Every split has the same sum of these, so taking them out changes no weight, and keeps the digits.
        level = np.concatenate(([0.0], np.cumsum(special.xlogy(counts, counts / self._widths) - counts)))
        self._shapes, self._terms = (
            self._table(held + alphas, 1.0),
            self._table(terms - (level[last] - level[first]), _NOTHING),
        )
        self._forward, expected = (
            np.full((cells + 1, allowed.max() + 1), _NOTHING),
            np.zeros((cells + 1, allowed.max() + 1)),
        )
        _go_forward(
            self._terms, self._table(accuracies, 0.0), self._forward, expected, np.empty((2, allowed.max() + 1))
        )
        pseudo = np.ones(len(allowed)) if isinstance(prior, str) else prior * allowed
        self._sizes = total + pseudo
        choices = special.gammaln(cells) - special.gammaln(allowed) - special.gammaln(cells - allowed + 1)
        self._closing = special.betaln(total, pseudo) - choices
        evidence = self._forward[cells, allowed] + self._closing
        self._log_total = float(special.logsumexp(evidence))
        accuracy = expected[cells, allowed] - total * special.digamma(self._sizes)
        self.models = model_table(allowed, evidence + level[-1] - special.gammaln(total), accuracy)
        self.models["weight"] = special.softmax(evidence)

    def posterior(self) -> Posterior:
        shares = in_shares(
            lambda start, stop: [self._moment(order) for order in range(start + 1, stop + 1)], 2, least=1
        )
        mean, second = (moment for share in shares for moment in share)
        return Posterior(mean, np.maximum(second - mean**2, 0), self.models, self._draw)

    def best_cuts(self) -> Ints:
        """The one split of most posterior weight."""
        best, steps = self._terms[0], []
        scores = [best[-1]]
        for _ in range(1, self._allowed.max()):
            totals = best[:, None] + self._terms
            steps.append(totals.argmax(axis=0))
            best = totals.max(axis=0)
            scores.append(best[-1])
        cuts = [len(self._widths)]
        for step in reversed(
            steps[: self._allowed[(np.array(scores)[self._allowed - 1] + self._closing).argmax()] - 1]
        ):
            cuts.append(int(step[cuts[-1]]))
        return np.array([0, *reversed(cuts)])

    def _table(self, values: Floats, elsewhere: float) -> Matrix:
        table = np.full((len(self._widths) + 1,) * 2, elsewhere)
        table[self._bins] = values
        return table

    def _moment(self, order: int) -> Floats:
        """Of each cell's probability: its first or second raw moment."""
        backward, weights = np.full(self._forward.shape, _NOTHING), np.zeros(self._terms.shape)
        backward[-1, self._allowed] = (
            self._closing - self._log_total - np.log(self._sizes * (self._sizes + 1) ** (order - 1))
        )
        _go_backward(
            self._terms, self._forward, backward, weights, np.empty_like(backward, shape=(2, len(backward[0])))
        )
        shapes, unit = self._shapes[self._bins], self._typical_width
        terms = self._table(
            weights[self._bins] * shapes * (shapes + 1) ** (order - 1) * (unit / self._spans) ** order, 0.0
        )
        # Only additions, so that a thin tail keeps its digits beside a high peak.
        holding = np.diagonal(np.cumsum(np.cumsum(terms[:, ::-1], axis=1)[:, ::-1], axis=0), 1)
        with np.errstate(divide="ignore"):
            return np.exp(np.log(holding) + order * np.log(self._widths / unit))

    @cached_property
    def _typical_width(self) -> float:
        return math.sqrt(self._widths.min()) * math.sqrt(self._widths.max())

    def _draw(self, count: int, rng: np.random.Generator) -> Matrix:
        """A bin count, then the cuts from right to left, then the bins' probabilities."""
        cells = np.arange(len(self._widths))
        left, ends, draws = (
            rng.choice(self._allowed, count, p=self.models["weight"]),
            np.full(count, len(cells)),
            np.zeros((count, len(cells))),
        )
        while len(rows := np.flatnonzero(left)):
            logs = self._forward.T[left[rows] - 1] + self._terms.T[ends[rows]]
            levels = np.cumsum(np.exp(np.maximum(logs - logs.max(axis=1, keepdims=True), -700)), axis=1)
            starts = (levels < (1 - rng.random((len(rows), 1))) * levels[:, -1:]).sum(axis=1)
            inside = ((cells >= starts[:, None]) & (cells < ends[rows, None])) * self._widths
            draws[rows] += inside * (rng.gamma(self._shapes[starts, ends[rows]]) / inside.sum(axis=1))[:, None]
            ends[rows], left[rows] = starts, left[rows] - 1
        return draws / draws.sum(axis=1, keepdims=True)


@helper
def _raise_to(tops: FloatsOut, logs: Floats, term: float) -> None:
    for k in range(len(logs)):
        tops[k] = logs[k] + term if logs[k] + term > tops[k] else tops[k]


@helper
def _add_forward(
    sums: FloatsOut, means: FloatsOut, tops: Floats, logs: Floats, earlier: Floats, term: float, own: float
) -> None:
    for k in range(len(logs)):
        weight = exp_of_negative((logs[k] + term) - tops[k])
        sums[k] += weight
        means[k] += weight * (earlier[k] + own)


@jit
def _go_forward(terms: Matrix, accuracies: Matrix, forward: MatrixOut, expected: MatrixOut, scratch: MatrixOut) -> None:
    """`expected` is the mean, over the same ways, of the sum of their bins' accuracies."""
    forward[0, 0], most, tops, sums = 0.0, forward.shape[1] - 1, scratch[0], scratch[1]
    for j in range(1, len(terms)):
        for k in range(most):
            tops[k], sums[k] = _NOTHING, 0.0
        for i in range(j):
            _raise_to(tops, forward[i][: min(i + 1, most)], terms[i, j])
        for i in range(j):
            _add_forward(
                sums, expected[j][1:], tops, forward[i][: min(i + 1, most)], expected[i], terms[i, j], accuracies[i, j]
            )
        for k in range(min(j, most)):
            forward[j, k + 1] = tops[k] + math.log(sums[k])
            expected[j, k + 1] /= sums[k]


@summing_helper
def _add_backward(sums: FloatsOut, later: Floats, tops: Floats, scales: Floats, term: float) -> float:
    """Add one bin's ways to `sums`, and return its posterior weight."""
    total = 0.0
    for k in range(len(later)):
        weight = exp_of_negative(min(later[k] + term - tops[k], 0.0))
        sums[k] += weight
        total += weight * scales[k]
    return total


@jit
def _go_backward(terms: Matrix, forward: Matrix, backward: MatrixOut, weights: MatrixOut, scratch: MatrixOut) -> None:
    most, sums, scales = forward.shape[1] - 1, scratch[0], scratch[1]
    for i in range(len(terms) - 2, -1, -1):
        count, tops = min(i + 1, most), backward[i]
        for j in range(i + 1, len(terms)):
            _raise_to(tops, backward[j][1 : count + 1], terms[i, j])
        for k in range(count):
            sums[k], scales[k] = 0.0, math.exp(forward[i, k] + tops[k])
        for j in range(i + 1, len(terms)):
            weights[i, j] = _add_backward(sums, backward[j][1 : count + 1], tops, scales, terms[i, j])
        for k in range(count):
            tops[k] += math.log(max(sums[k], 1.0))
