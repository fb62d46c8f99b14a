"""The exponential tail beyond a soft bound, which keeps new data from scoring a density of 0."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from rhohat.density.fitting import NODES, interpolate
from rhohat.density.piecewise import Piecewise, join

_LENGTHS_SHOWN = 40


class Tail(NamedTuple):
    height: float
    length: float

    @classmethod
    def holding(cls, mass: float, height: float, h: float) -> Tail:
        """The tail that starts at this height. Where that is low, it holds less, so as to stay short."""
        return cls(height, float(np.clip(mass / height, 1e-7 * h, h / 8)) if height else h / 8)


def with_tails(pieces: Piecewise, lower: Tail, upper: Tail) -> Piecewise:
    parts = [pieces]
    steps = np.arange(_LENGTHS_SHOWN + 1.0)
    depths = steps[:-1, None] + (NODES + 1) / 2
    if lower.height:
        breaks = pieces.breaks[0] - lower.length * steps[::-1]
        parts.insert(0, interpolate(breaks, lower.height * np.exp(-depths[::-1, ::-1])))
    if upper.height:
        parts.append(interpolate(pieces.breaks[-1] + upper.length * steps, upper.height * np.exp(-depths)))
    return join(parts)
