"""From samples to a checked histogram."""

from __future__ import annotations

import math
import time
from typing import Any, Unpack

import numpy as np

from rhohat.arrays import Floats
from rhohat.density.manifest import DEFAULT_EPS_NORM, describe_samples
from rhohat.errors import ConservationError, InputError
from rhohat.histogram.density import Bins, Histogram
from rhohat.histogram.edges import choose_edges
from rhohat.samples.intake import DataOptions, as_samples
from rhohat.samples.rows import Samples
from rhohat.summary.bins import checked_bin_sums
from rhohat.summary.subsets import values_within
from rhohat.summary.survey import Survey


def hist_density(
    data: Any,
    edges: Any = "fd",
    normalize: bool = True,
    *,
    range: tuple[Any, Any] | None = None,
    flow: bool = False,
    **data_options: Unpack[DataOptions],
) -> Histogram:
    """A histogram as a density: p_hat_j = (weight in bin j) / (weight in all bins × Δ_j)  (S92-18, S92-19).

    `edges` is a rule of `bin_edges`, a number of equal bins, or the edges themselves. Bins are
    [e_j, e_j+1), and the last is closed. Samples beyond the edges are reported as `underflow` and `overflow`;
    `flow=True` adds an outer bin on each side that reaches the extreme finite sample. With
    `normalize=False`, p_hat is the weight in a bin over its width.

    >>> hist_density([0.1, 0.2, 0.3, 0.9], [0, 0.5, 1]).p_hat
    array([1.5, 0.5])
    """
    started = time.perf_counter()
    samples = as_samples(data, **data_options)
    binning = choose_edges(samples, edges, range)
    cuts = _with_outer_bins(samples, binning.edges) if flow else binning.edges
    samples, sums = checked_bin_sums(samples, cuts)
    weights, squares = sums.totals()
    squares = weights if samples.frequency else squares
    if not weights[1:-1].any():
        raise InputError(
            f"No sample lies between the edges {cuts[0]:.6g} and {cuts[-1]:.6g}. Widen them, or leave them out."
        )
    total = sums.tally.weight
    mass_error = abs(float(weights.sum()) - total) / total
    if not mass_error <= DEFAULT_EPS_NORM:
        raise ConservationError(f"The bins hold {weights.sum():.17g} of the weight {total:.17g}. Please report this.")
    size = samples.n_eff or total**2 / float(squares.sum())
    facts: dict[str, Any] = describe_samples(Histogram.KIND, samples, sums.tally, size) | {
        "mode": "hist-pdf",
        "rule": binning.rule,
        "capped": binning.capped,
        "rounding_step": binning.step or None,
        "flow": bool(flow),
        "weighted": samples.weights is not None,
        "weight_kind": "frequency" if samples.frequency else None if samples.weights is None else "relative",
        "mass_rel_err": mass_error,
        "qc": {"Z": 1.0, "eps_norm": DEFAULT_EPS_NORM, "notes": binning.notes},
    }
    facts["qc"]["runtime_ms"] = 1e3 * (time.perf_counter() - started)
    return Histogram._of(Bins(cuts, weights, squares, samples.weight_exponent, bool(normalize)), samples.axis, facts)


def _with_outer_bins(samples: Samples, edges: Floats) -> Floats:
    survey = Survey(samples)
    before = [survey.low] if survey.low < edges[0] else []
    if survey.high <= edges[-1]:
        return np.concatenate([before, edges])
    # The last bin was closed. If a sample lies on its edge, the edge moves up by one float so as to keep it.
    beyond = math.nextafter(edges[-1], math.inf)
    last = beyond if beyond < survey.high and len(values_within(survey.samples, [(edges[-1], beyond)])) else edges[-1]
    return np.concatenate([before, edges[:-1], [last, survey.high]])
