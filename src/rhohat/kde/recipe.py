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
    plain_h: float | None = None
    """If the estimate is debiased, the h that would suit it without the correction."""
    tail_masses: tuple[float, float] = (0.0, 0.0)
    """The mass beyond each bound: about one sample's at a soft bound, and otherwise 0."""

    @property
    def kernel(self) -> Kernel:
        return KERNELS[self.kernel_name]

    @property
    def stated_h(self) -> float:
        """The h that users give and see. Debiasing widens the kernels, and keeps the detail that this h resolves."""
        return self.plain_h or self.h

    @property
    def gaussian_h(self) -> float:
        """The h of the plain Gaussian estimate that suits the same data."""
        return self.stated_h / self.kernel.factor

    @property
    def has_every_derivative(self) -> bool:
        """Whether the estimate is a sum of Gaussians, or the product of two."""
        return self.kernel.is_gaussian and not (
            self.boundary == "linear" or self.adaptive == "balloon" or any(self.tail_masses)
        )

    @property
    def finite_bounds(self) -> list[float]:
        return [bound for bound in self.bounds if math.isfinite(bound)]
