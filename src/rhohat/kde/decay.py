"""Weights that decay with a sample's age, and a kernel seen as a smoothing window."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import Any

import numpy as np

from rhohat.errors import InputError, check_size
from rhohat.kde.kernels import Kernel
from rhohat.samples.axis import Axis
from rhohat.samples.containers import Column
from rhohat.samples.rows import Samples
from rhohat.summary.census import take_census

_GAUSSIAN_WINDOW = 4.0
"""A Gaussian has no end. As a window it is cut this many bandwidths from its centre."""


def with_decay(samples: Samples, times: Column, tau: Any) -> tuple[Samples, dict[str, Any]]:
    """The samples with their weights times exp(-age / tau), and a description of that window.

    Age counts from the newest sample, since the present cancels when weights are normalised. A row with no
    time is missing.
    """
    axis = Axis.of(times)
    tau = replace(axis, time="duration").to_length(tau, "tau")
    seconds = axis.column_numbers(times)
    if np.isinf(seconds).any():
        raise InputError(f"times is infinite at position {np.isinf(seconds).argmax()}. Correct it, or mask that row.")
    timed = ~np.isnan(seconds)
    samples = replace(samples, keep=timed if samples.keep is None else samples.keep & timed)
    x, own = take_census(samples.column(0))[0].take(slice(None))
    counted = ~np.isnan(x)
    oldest, newest = seconds[counted].min(), seconds[counted].max()
    decay = np.exp(np.minimum(seconds - newest, 0) / tau)
    weights = decay * own if len(own) else decay
    # A frequency weight is several samples, each with the decay of its row.
    copies = own[counted] if samples.frequency else np.ones(counted.sum())
    count, first, second = (float(copies @ decay[counted] ** power) for power in range(3))
    n_eff = samples.n_eff or (first**2 / second if samples.frequency else None)
    rate = (count - 1) / (newest - oldest) if newest > oldest else math.nan
    window = {"tau": tau, "U_w": second / count, "ENBW_Hz": rate * second / first**2}
    decayed = replace(samples, weights=weights, frequency=False, n_eff=n_eff, weight_exponent=0, drop_weightless=False)
    return decayed, window


def window_figures(kernel: Kernel, h: float, fs: float | None) -> dict[str, Any]:
    """U_w = Σw² / N and ENBW = fs Σw² / (Σw)² of the kernel, scaled to peak 1, as a window sampled at rate fs.

    With no rate these are their limits as fs grows, where ENBW is R(K) / h.
    """
    half = _GAUSSIAN_WINDOW if kernel.is_gaussian else 1.0
    if fs is None:
        return {
            "fs": None,
            "U_w": kernel.roughness / kernel.height**2 / (2 * half),
            "ENBW_Hz": kernel.roughness / h,
        }
    check_size(2 * half * h * fs, "window taps")
    taps = math.floor(half * h * fs)
    window = kernel(np.arange(-taps, taps + 1) / (h * fs)) / kernel.height
    return {
        "fs": fs,
        "U_w": float(np.mean(window**2)),
        "ENBW_Hz": fs * float(window @ window / window.sum() ** 2),
    }
