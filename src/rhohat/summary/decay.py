"""Weights that decay with a sample's age."""

from __future__ import annotations

import functools
import math
import operator
from dataclasses import replace
from typing import Any

import numpy as np

from rhohat.arrays import Floats
from rhohat.errors import InputError
from rhohat.samples.axis import Axis
from rhohat.samples.rows import Samples
from rhohat.summary.census import take_census


def as_seconds(span: Any, argument: str, clock: Axis | None = None) -> float:
    """A positive length of time: a number in the unit of the times, or a duration."""
    return replace(clock or Axis(unit="s"), time="duration").to_length(span, argument)


def timed(samples: Samples) -> Samples:
    """With the rows that have no time counted as missing."""
    seconds = seconds_of(samples)
    if np.isinf(seconds).any():
        position = samples.first_row + np.isinf(seconds).argmax()
        raise InputError(f"times is infinite at position {position}. Correct it, or mask that row.")
    return samples.keeping(~np.isnan(seconds)) if np.isnan(seconds).any() else samples


def seconds_of(samples: Samples) -> Floats:
    assert samples.timing is not None
    return np.broadcast_to(samples.timing.seconds, len(samples))


def with_decay(samples: Samples, tau: Any) -> Samples:
    """The samples with their weights times exp(-age / tau).

    Age counts from the newest sample, since the present cancels when weights are normalised.
    """
    assert samples.timing is not None
    tau = as_seconds(tau, "tau", samples.timing.axis)
    samples = samples.adjusted(timed)
    counted = take_census(samples.column(0))[0]
    before, newest = counted.reduce(_latest_both_ways, lambda a, b: np.maximum(a, b)).tolist()
    count, first, second = counted.reduce(functools.partial(_decay_sums, newest=newest, tau=tau), operator.add).tolist()
    rate = (count - 1) / (newest + before) if newest > -before else math.nan
    decayed = samples.adjusted(functools.partial(_decayed, newest=newest, tau=tau, exponent=counted.weight_exponent))
    return replace(
        decayed,
        n_eff=samples.n_eff or (first**2 / second if samples.frequency else None),
        decay={"tau": tau, "U_w": second / count, "ENBW_Hz": rate * second / first**2},
    )


def _latest_both_ways(samples: Samples) -> Floats:
    """Minus the oldest time, and the newest."""
    seconds = seconds_of(samples)[~np.isnan(samples.take(slice(None)).x)]
    return np.array([-seconds.min(initial=np.inf), seconds.max(initial=-np.inf)])


def _decay_sums(samples: Samples, newest: float, tau: float) -> Floats:
    """Of the powers 0, 1 and 2 of the decay. A frequency weight is several samples, each with its row's decay."""
    x, weights = samples.take(slice(None))
    decay = np.exp((seconds_of(samples)[~np.isnan(x)] - newest) / tau)
    copies = weights[~np.isnan(x)] if samples.frequency else np.ones(len(decay))
    return np.array([copies.sum(), copies @ decay, copies @ (decay * decay)])


def _decayed(samples: Samples, newest: float, tau: float, exponent: int) -> Samples:
    weights = np.exp(np.minimum(seconds_of(samples) - newest, 0) / tau)
    if samples.weights is not None:
        with np.errstate(over="ignore", invalid="ignore"):  # Only for a row that is left out.
            weights *= np.ldexp(samples.weights.astype(float), -exponent)
    return replace(samples, weights=weights, frequency=False)
