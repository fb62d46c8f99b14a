"""A kernel seen as a smoothing window."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from rhohat.errors import check_size
from rhohat.kde.kernels import Kernel

_GAUSSIAN_WINDOW = 4.0
"""A Gaussian has no end. As a window it is cut this many bandwidths from its centre."""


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
