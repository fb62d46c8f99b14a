"""A kernel in d dimensions: a product over the axes, or a function of the radius. The Gaussian is both."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from rhohat.arrays import Matrix
from rhohat.engine.per_sample import TRIANGULAR_FORM
from rhohat.kde.kernels import Kernel


@dataclass(frozen=True)
class JointKernel:
    line: Kernel
    dimensions: int
    product: bool

    @property
    def is_radial(self) -> bool:
        return not (self.product or self.line.is_gaussian)

    @property
    def log_height(self) -> float:
        if not self.is_radial:
            return self.dimensions * math.log(self.line.height)
        if self.line.form == TRIANGULAR_FORM:
            return math.log(self.dimensions + 1) + self._log_constant(0)
        return self._log_constant(self.line.form)

    @property
    def variance(self) -> float:
        """μ₂ along each axis."""
        d, form = self.dimensions, self.line.form
        if not self.is_radial:
            return self.line.variance
        return (d + 1) / ((d + 2) * (d + 3)) if form == TRIANGULAR_FORM else 1 / (d + 2 * form + 2)

    @property
    def log_roughness(self) -> float:
        d, form = self.dimensions, self.line.form
        if not self.is_radial:
            return d * math.log(self.line.roughness)
        if form == TRIANGULAR_FORM:
            return math.log(2 * (d + 1) / (d + 2)) + self._log_constant(0)
        return 2 * self._log_constant(form) - self._log_constant(2 * form)

    @property
    def factor(self) -> float:
        """This kernel's h over the Gaussian's, for equal smoothing."""
        d = self.dimensions
        logs = d / 2 * math.log(4 * math.pi) + self.log_roughness - 2 * math.log(self.variance)
        return 1.0 if self.line.is_gaussian else math.exp(logs / (d + 4))

    def draws(self, uniforms: Matrix) -> Matrix:
        """From d + 1 uniform numbers for each draw."""
        from scipy.special import betaincinv, ndtri

        d, form = self.dimensions, self.line.form
        u = np.clip(uniforms, 1e-16, 1 - 1e-16)
        if self.line.is_gaussian:
            return ndtri(u[:, :d])
        if self.product and form == TRIANGULAR_FORM:
            return np.copysign(1 - np.sqrt(1 - np.abs(2 * u[:, :d] - 1)), u[:, :d] - 0.5)
        if self.product:
            return 2 * betaincinv(form + 1, form + 1, u[:, :d]) - 1
        radii = betaincinv(d, 2, u[:, d]) if form == TRIANGULAR_FORM else np.sqrt(betaincinv(d / 2, form + 1, u[:, d]))
        directions = ndtri(u[:, :d])
        return directions * (radii / np.maximum(np.linalg.norm(directions, axis=1), 1e-300))[:, None]

    def _log_constant(self, power: int) -> float:
        """Of the height that gives (1 - r²) to this power the mass 1."""
        return (
            math.lgamma(self.dimensions / 2 + power + 1)
            - self.dimensions / 2 * math.log(math.pi)
            - math.lgamma(power + 1)
        )
