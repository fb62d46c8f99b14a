"""`Recipe`: the numbers that, with the points, define an estimate. All are in the transformed coordinate y."""

from __future__ import annotations

import math
from dataclasses import dataclass

from rhohat.density.curve import REAL_LINE
from rhohat.kde.kernels import KERNELS, Kernel


@dataclass(frozen=True)
class Recipe:
    kernel_name: str
    h: float
    tol: float
    bounds: tuple[float, float] = REAL_LINE
    boundary: str = "none"
    """What is done at the finite bounds: "none", "linear", "reflect", "renorm" or "periodic"."""
    adaptive: str | None = None
    alpha: float | None = None
    pilot_h: float | None = None

    @property
    def kernel(self) -> Kernel:
        return KERNELS[self.kernel_name]

    @property
    def finite_bounds(self) -> list[float]:
        return [bound for bound in self.bounds if math.isfinite(bound)]
