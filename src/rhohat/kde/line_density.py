"""`LineKde`: a kernel density estimate of one variable."""

from __future__ import annotations

import math
import pickle
from dataclasses import asdict, dataclass, replace
from typing import Any, Self

import numpy as np

from rhohat.arrays import Array, Flags, Floats, Matrix
from rhohat.density.bands import LinearEstimate, generator
from rhohat.density.curve import REAL_LINE, Curve
from rhohat.density.manifest import graded
from rhohat.density.univariate import Univariate
from rhohat.errors import InputError, check_count, check_number, check_size
from rhohat.kde import boundary, uncertainty
from rhohat.kde.deconvolution import Deconvolution
from rhohat.kde.density import Kde
from rhohat.kde.diagnostics import Evidence
from rhohat.kde.recipe import Recipe
from rhohat.kde.saved_curve import continued_log_density, without_samples
from rhohat.kde.smoother import RELIABLE, Smoother
from rhohat.kde.smoothing import smoother_for
from rhohat.samples.axis import Axis
from rhohat.store.record import Record
from rhohat.summary.points import Points

_HIGHEST_FITTED_DERIVATIVE = 3
_HIGHEST_DERIVATIVE = 50
_PAIRS = ("support", "soft_bounds")
"""Options that may hold an infinity, which JSON cannot."""


@dataclass(frozen=True, eq=False, repr=False)
class LineKde(Kde, Univariate):
    _recipe: Recipe
    _options: dict[str, Any]
    _smoother: Smoother | Deconvolution | None = None
    """The points behind the curve. A density that was saved without its samples has none."""
    _evidence: Evidence | None = None
    _raw: Curve | None = None
    """A deconvolution with its negative parts."""

    @property
    def h(self) -> float:
        """The bandwidth; in the transformed unit if the manifest names a transform."""
        return self._recipe.stated_h

    @property
    def H(self) -> Matrix:
        """The bandwidth matrix, [[h²]]."""
        return np.array([[self.h * self.h]])

    @property
    def options(self) -> dict[str, Any]:
        """Keywords with which `kde_build` repeats this estimate from the same data and weights."""
        if self._raw is not None and "noise" not in self._options:
            raise InputError(
                "The noise model could not be saved or pickled. Take h and the regularization from the manifest."
            )
        pairs = {name: self._axis.from_interval(pair) for name in _PAIRS if (pair := self._options.get(name))}
        return self._options | pairs

    def derivative(self, x: Any, order: int = 1) -> Any:
        """The derivative of the density, of this order, at x."""
        kernel, smoother = self._recipe.kernel, self._smoother
        check_size(check_count(order, "order", 0), "derivatives", _HIGHEST_DERIVATIVE)
        if order > kernel.highest_derivative:
            raise InputError(
                f"The {kernel.name} kernel has no derivative above order {kernel.highest_derivative}. "
                "Use a smoother kernel, such as the Gaussian."
            )
        if not order:
            return self.pdf(x)
        summable = self._recipe.has_every_derivative and not self._curve.transform
        if summable and isinstance(smoother, Smoother) and (order > 2 or not self._recipe.tol):
            return self._at(x, lambda at: smoother.derivative(at, order) * ~self._outside(at) / self._mass)
        if order > _HIGHEST_FITTED_DERIVATIVE:
            raise InputError(
                f"Derivatives above order {_HIGHEST_FITTED_DERIVATIVE} need a plain sum of Gaussians, with its "
                "samples. Give h, and no transform, noise, balloon or correction."
            )
        return self._at(x, lambda at: self._curve.derivative(at, order))

    def h_interval(self, level: float = 0.95, *, n_boot: int = 200, rng: Any = None) -> tuple[float, float]:
        """The range in which the rule's h would fall for other samples like these, with probability `level`."""
        level = check_number(level, "level", 0, 1)
        check_size(check_count(n_boot, "n_boot", 2), "resamples", 10**5)
        if self._evidence is None:
            raise InputError("A loaded or deconvolved estimate has no selection data. Use one fresh from kde_build.")
        found = self._evidence.reselected(n_boot, generator(rng))
        low, middle, high = np.quantile(found, [(1 - level) / 2, 0.5, (1 + level) / 2]).tolist()
        return self.h * low / middle, self.h * high / middle

    def __getstate__(self) -> dict[str, Any]:
        """A noise model that cannot be pickled, such as a lambda, is left behind, as it is by a file."""
        try:
            pickle.dumps(self._options.get("noise"))
        except (pickle.PicklingError, AttributeError, TypeError):
            return vars(self) | {"_options": {name: own for name, own in self._options.items() if name != "noise"}}
        return vars(self)

    @property
    def _mass(self) -> float:
        return self._facts["qc"]["Z"]

    @property
    def _tolerance(self) -> float:
        return self._facts["accuracy"]["error_bound"]

    @property
    def _runs_on_device(self) -> bool:
        return super()._runs_on_device and self._recipe.tol > 0 and self._recipe.kernel.form != 0

    @property
    def _is_periodic(self) -> bool:
        return self._recipe.boundary == "periodic" and self._curve.support == self._recipe.bounds

    def _summary(self) -> str:
        facts, transform = self._facts, self._curve.transform
        parts = [facts["K"], f"h={self.h:.4g}" + (f" in {transform.formulas()[0]}" if transform else "")]
        parts.append(f"rule={facts['selection']}")
        if facts["support"]["type"] != "R":
            low, high = self.support
            ends = f"{low}, {high}" if self._axis.time else f"{low:.6g}, {high:.6g}"
            parts.append(f"support=({ends}) {facts['support']['source']}, boundary={facts['support']['boundary']}")
        extras = (
            self._recipe.adaptive,
            any(self._recipe.tail_masses) and "soft bounds",
            self._recipe.plain_h and "debiased",
        )
        return ", ".join(parts + [extra for extra in extras if extra])

    def _pdf(self, x: Floats) -> Floats:
        if not isinstance(self._smoother, Smoother):
            return self._curve.pdf(x)
        if not self._recipe.tol:
            return np.exp(self._summed_logpdf(x))
        values = self._curve.pdf(x)
        if self._recipe.kernel.form == 0:
            on_jump = self._is_on_a_break(x)
            values[on_jump] = np.exp(self._summed_logpdf(x[on_jump]))
        return values

    def _is_on_a_break(self, x: Floats) -> Flags:
        """The uniform kernel includes both its ends, and a piece only its left one."""
        t, breaks = self._curve.to_ruler(x), self._curve.pieces.breaks
        with np.errstate(invalid="ignore"):
            rounding = 4 * np.spacing(np.abs(t) + self.h)
        return np.searchsorted(breaks, t - rounding) != np.searchsorted(breaks, t + rounding)

    def _raw_pdf(self, x: Floats) -> Floats:
        if self._raw is None:
            return super()._raw_pdf(x)
        return self._raw.pieces(self._raw.to_ruler(x))

    def _logpdf(self, x: Floats) -> Floats:
        curve, summable = self._curve, isinstance(self._smoother, Smoother)
        if summable and (not self._recipe.tol or self._recipe.kernel.form == 0):
            return self._summed_logpdf(x) if not self._recipe.tol else _log(self._pdf(x))
        t = curve.to_ruler(x)
        heights = curve.pieces(t, least=0.0)
        logs = _log(heights)
        if curve.transform:
            logs += np.minimum(curve.transform.log_slope(curve.ruler.inverse(t)), 1e300)
        if summable:
            doubtful = heights < RELIABLE * curve.pieces.coefficients[:, 0].max()
            logs[doubtful] = self._summed_logpdf(x[doubtful])
        elif self._recipe.kernel.is_gaussian and self._raw is None:
            y = curve.transform.forward(x)
            beyond = (heights == 0) & np.isfinite(y) & ~self._outside(x)
            width = self._recipe.h / math.sqrt(2 if self._recipe.plain_h else 1)  # Two passes multiply.
            logs[beyond] = continued_log_density(curve, y[beyond], width) + curve.transform.log_slope(y[beyond])
        return logs

    def _summed_logpdf(self, x: Floats) -> Floats:
        assert isinstance(self._smoother, Smoother)
        transform = self._curve.transform
        y = transform.forward(x)
        inside = np.isfinite(y) & ~self._outside(x)
        logs = np.where(np.isnan(x), np.nan, -np.inf)
        if inside.any():
            logs[inside] = self._smoother.log_density(y[inside]) + transform.log_slope(y[inside]) - math.log(self._mass)
        return logs

    def _outside(self, x: Floats) -> Flags:
        return (x < self._curve.support[0]) | (x > self._curve.support[1])

    def _stderr(self, x: Floats) -> Floats:
        """sqrt(R(K) f / (n h)) in y, with the local bandwidth, and with what a bound adds to R(K)."""
        curve, recipe, size = self._curve, self._recipe, self._facts["n_eff"]
        errors = np.where(np.isnan(x), np.nan, 0.0)
        y = curve.transform.forward(x)
        inside = np.isfinite(y) & ~self._outside(x)
        x, y = x[inside], y[inside]
        if not len(x):
            return errors
        if self._raw is not None:
            errors[inside] = uncertainty.sampling_error(self._linear_estimate(x, "pointwise"))
            return errors
        smoother = self._with_points("stderr") if recipe.adaptive else None
        widths = smoother.local_widths(y) if isinstance(smoother, Smoother) else recipe.h
        # A correction's Z is near 1 and no part of its noise. Any other Z scales the estimate.
        mass = self._kept_mass if recipe.boundary == "linear" or recipe.plain_h else self._mass
        variances = boundary.local_roughness(recipe, y, widths) * curve.pieces(curve.to_ruler(x), least=0.0)
        errors[inside] = np.sqrt(variances / (size * mass)) / np.sqrt(widths) * curve.transform.slope(y)
        return errors

    @property
    def _kept_mass(self) -> float:
        return self._facts.get("renormalized", {"Z": 1.0})["Z"]

    def _linear_estimate(self, x: Floats, kind: str) -> LinearEstimate:
        smoother, size = self._with_points("A band or error"), self._facts["n_eff"]
        if kind == "pointwise":
            return uncertainty.published_estimate(smoother, self._curve, x, self._mass, size)
        return uncertainty.bias_corrected_estimate(smoother, self._curve, x, self._kept_mass, size)

    def _with_points(self, member: str) -> Smoother | Deconvolution:
        if self._smoother is None:
            raise InputError(f"{member} needs the samples, and this file has none. Save with samples=True.")
        return self._smoother

    def _finish_manifest(self) -> dict[str, Any]:
        facts = dict(self._facts)
        if self._evidence is not None:
            facts["score"], sensitivity = self._evidence.scores(self._recipe.gaussian_h)
        else:
            facts["score"], sensitivity = facts.get("score"), facts["qc"].get("sensitivity")
        facts["qc"] = facts["qc"] | {"sensitivity": sensitivity}
        coverage = 1 / (1 + facts["deconvolution"]["clipped_mass"]) if facts["deconvolution"] else None
        worst = max(abs(sensitivity[name] or 0.0) for name in ("0.8h", "1.25h")) if sensitivity else None
        return graded(facts, self._mass_error, coverage, worst)

    def _to_model(self, samples: bool) -> tuple[dict[str, Any], dict[str, Array]]:
        curve, recipe, smoother = self._curve, self._recipe, self._smoother
        if samples and not isinstance(smoother, Smoother):
            raise InputError("A deconvolved or loaded estimate has no samples to save. Leave samples=True out.")
        if isinstance(smoother, Smoother) and not samples:
            curve = without_samples(curve, recipe, max(recipe.tol - self._tolerance, recipe.tol / 8))
        settings, arrays = curve.to_model()
        settings["recipe"] = {name: value for name, value in asdict(recipe).items() if name != "bounds"}
        settings["options"] = {name: value for name, value in self._options.items() if name not in ("noise", *_PAIRS)}
        arrays["bounds"] = np.array([recipe.bounds, *(self._options.get(name) or REAL_LINE for name in _PAIRS)])
        if self._raw is not None:
            arrays |= {
                "raw_breaks": self._raw.pieces.breaks,
                "raw_coefficients": self._raw.pieces.coefficients,
            }
        if samples and smoother is not None:
            arrays |= smoother.points.to_arrays("sample_")
        return settings, arrays

    @classmethod
    def _from_model(cls, record: Record, axes: tuple[Axis, ...], facts: dict[str, Any]) -> Self:
        settings, arrays = record.settings, record.arrays
        curve = Curve.from_model(settings, arrays)
        bounds, *pairs = (tuple(pair) for pair in arrays["bounds"].tolist())
        recipe = Recipe(
            **settings["recipe"] | {"bounds": bounds, "tail_masses": tuple(settings["recipe"]["tail_masses"])}
        )
        options = settings["options"] | {"support": None}
        options |= {name: pair for name, pair in zip(_PAIRS, pairs, strict=True) if pair != REAL_LINE}
        smoother = smoother_for(recipe, Points.from_arrays(arrays, "sample_")) if "sample_values" in arrays else None
        raw = None
        if "raw_breaks" in arrays:
            raw = Curve(
                replace(curve.pieces, breaks=arrays["raw_breaks"], coefficients=arrays["raw_coefficients"]),
                ruler=curve.ruler,
            )
        return cls(axes, facts, curve, recipe, options, smoother, None, raw)


def _log(values: Floats) -> Floats:
    with np.errstate(divide="ignore"):
        return np.log(values)
