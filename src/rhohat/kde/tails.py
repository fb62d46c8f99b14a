"""The exponential tail beyond a soft bound, which keeps new data from scoring a density of 0."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from rhohat.density.fitting import NODES, interpolate
from rhohat.density.piecewise import Piecewise, join

_STEPS = np.concatenate([np.arange(0, 9, 1 / 3), np.arange(9, 41)])
"""The breaks, in lengths. They hold the tail to 1e-13 of its height."""


class Tail(NamedTuple):
    height: float
    length: float

    @classmethod
    def holding(cls, mass: float, height: float, h: float) -> Tail:
        """The tail that starts at this height. Where that is low, it holds less, so as to stay short."""
        return cls(height, float(np.clip(mass / height, 1e-7 * h, h / 8)) if height else h / 8)


def with_tails(pieces: Piecewise, lower: Tail, upper: Tail) -> Piecewise:
    parts = [pieces]
    depths = _STEPS[:-1, None] + np.diff(_STEPS)[:, None] * (NODES + 1) / 2
    if lower.height:
        breaks = pieces.breaks[0] - lower.length * _STEPS[::-1]
        parts.insert(0, interpolate(breaks, lower.height * np.exp(-depths[::-1, ::-1])))
    if upper.height:
        parts.append(interpolate(pieces.breaks[-1] + upper.length * _STEPS, upper.height * np.exp(-depths)))
    return join(parts)
