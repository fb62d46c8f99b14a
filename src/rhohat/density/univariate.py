"""`Univariate`: the members of a density of one variable, all read from its curve."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, ClassVar, Self, get_args

import numpy as np

from rhohat.arrays import Array, Floats
from rhohat.choices import BandKind
from rhohat.density import bands, derived, grids
from rhohat.density.bands import Band, LinearEstimate
from rhohat.density.curve import REAL_LINE, Curve
from rhohat.density.levels import Region, highest_density_region, modes
from rhohat.density.pdfref import PdfRef, position_variable
from rhohat.density.pictures import Picture
from rhohat.engine.devices import adopted, device_of, like
from rhohat.errors import ConservationError, InputError, check_choice, check_count, check_number, check_size
from rhohat.plot.figure import draw
from rhohat.samples.axis import Axis
from rhohat.store.record import Record, Variable

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_BAND_POINTS = 256
_MOST_RESAMPLES = 10**6


@dataclass(frozen=True, eq=False, repr=False)
class Univariate(PdfRef):
    """On its own, this is what `transform` returns. Estimators subclass it."""

    KIND: ClassVar[str] = "derived"

    _curve: Curve

    @property
    def _axis(self) -> Axis:
        return self._axes[0]

    def pdf(self, x: Any) -> Any:
        """The density at x. NaN gives NaN, and ±inf gives 0."""
        return self._at(x, self._pdf, self._runs_on_device)

    def cdf(self, x: Any) -> Any:
        """The mass at or below x."""
        return self._at(x, self._curve.cdf, self._runs_on_device)

    def sf(self, x: Any) -> Any:
        """The mass above x: 1 - cdf, without its loss of digits in the upper tail."""
        return self._at(x, self._curve.sf, self._runs_on_device)

    def ppf(self, q: Any) -> Any:
        """The inverse of `cdf`. 0 and 1 give the ends of the support, and NaN gives NaN."""
        levels = Axis().to_numbers(q, "q")
        if ((levels < 0) | (levels > 1)).any():
            raise InputError("q must be from 0 to 1. Divide a percentage by 100.")
        flat = levels.ravel()
        x = self._curve.quantiles(np.nan_to_num(flat, nan=0.5))
        x[flat == 0], x[flat == 1] = self._curve.support
        x[np.isnan(flat)] = np.nan
        return like(q, self._axis.from_numbers(x).reshape(levels.shape)[()])

    def sample(self, n: int, rng: Any = None) -> Array:
        """n independent draws. `rng` is a seed or a NumPy Generator."""
        check_size(check_count(n, "n", 0), "draws")
        return self._axis.from_numbers(self._curve.quantiles(bands.generator(rng).random(n)))

    def mean(self) -> Any:
        """The mean of the density itself, which smoothing or binning may move from the sample's."""
        return self._axis.from_numbers(np.array([self._curve.moments[0]]))[0]

    def var(self) -> float:
        """The variance of the density itself; in square seconds for times."""
        return self._curve.moments[1]

    def modes(self) -> Array:
        """The positions of the local maxima, from left to right. A flat top counts once, at its middle."""
        return self._axis.from_numbers(modes(self._curve, self._tolerance, self._is_periodic))

    def hdr(self, q: float) -> Region:
        """The highest-density region that holds the mass q: the smallest set that does."""
        region = highest_density_region(self._curve, check_number(q, "q", 0, 1), self._axis)
        return replace(region, threshold=region.threshold * self._scale)

    def band(
        self,
        level: float = 0.95,
        *,
        x: Any = None,
        kind: BandKind = "simultaneous",
        n_boot: int = 1000,
        rng: Any = None,
    ) -> Band:
        """A bootstrap band, by default over the central 95% of the mass.

        A simultaneous band holds the whole true curve with probability `level`. A pointwise band shows only
        the noise at each point; it ignores bias, and seldom holds the whole curve.
        """
        level = check_number(level, "level", 0, 1)
        check_choice(kind, "kind", get_args(BandKind))
        check_size(check_count(n_boot, "n_boot", 2), "resamples", _MOST_RESAMPLES)
        at = self._band_points() if x is None else self._axis.to_numbers(x, "x").ravel().copy()
        if not len(at) or not np.isfinite(at).all():
            raise InputError("x must hold at least one point, and only finite ones.")
        check_size(len(at) * n_boot, "resampled values (points times n_boot)")
        seed = bands.draw_seed(rng)
        lower, upper = self._band_limits(at, kind, level, n_boot, seed)
        return Band(self._axis.from_numbers(at), lower * self._scale, upper * self._scale, level, kind, n_boot, seed)

    def grid(self, n: int | None = None) -> tuple[Array, Floats]:
        """`(points, values)` across the density. The points are evenly spaced where that resolves it.

        With no n there are 1,024, or as many as the trapezoid rule needs to find the mass to 1e-3.
        """
        if n is not None:
            check_size(check_count(n, "n", 2), "grid points")
        points = grids.grid(self._curve, self._unit_pdf, n)
        return self._axis.from_numbers(points), self._pdf(points)

    def transform(self, forward: derived.Function, inverse: derived.Function, jacobian: derived.Function) -> PdfRef:
        """The density of y = forward(x), which is p(x) / |jacobian(x)| at x = inverse(y).

        `forward` must be strictly monotone, and `jacobian` its slope dy/dx. All three take and return arrays
        of floats; times are the seconds that the manifest describes.
        """
        curve, mass = derived.pushed_forward(self._curve, forward, inverse, jacobian)
        if abs(mass - 1) > 1e-4:
            raise ConservationError(f"The transformed density has mass {mass:.6g}. Check jacobian and inverse.")
        return Univariate((Axis(),), self._derived_facts(Univariate.KIND, (forward, inverse, jacobian), mass), curve)

    @property
    def support(self) -> tuple[Any, Any]:
        """`(lo, hi)`, outside which the density is 0. An open end is ±inf, or None for times."""
        return self._axis.from_interval(self._curve.support)

    def plot(
        self,
        ax: Axes | None = None,
        *,
        levels: float | Sequence[float] = (),
        band: Band | None = None,
        log: bool | None = None,
        **style: Any,
    ) -> Axes:
        """Draw the density, with the highest-density regions that hold the masses `levels`, and a band.

        The axis is logarithmic if the estimator worked in log(x), unless `log` says otherwise. `style` goes to
        Matplotlib's `plot`.
        """
        masses = sorted(np.ravel(() if levels is None else levels).tolist(), reverse=True)
        drawing = self._picture(log).drawing([(mass, self.hdr(mass)) for mass in masses], band)
        return draw(drawing, ax, style)

    @property
    def _tolerance(self) -> float:
        return 1e-7

    @property
    def _runs_on_device(self) -> bool:
        """Whether the curve's pieces, and arithmetic on whole arrays, are all that `pdf` and `cdf` need."""
        return not (self._curve.ruler or self._axis.time)

    @property
    def _is_periodic(self) -> bool:
        return False

    def _pdf(self, x: Floats) -> Floats:
        return self._curve.pdf(x) * self._scale if self._scale != 1 else self._curve.pdf(x)

    def _unit_pdf(self, x: Floats) -> Floats:
        return self._pdf(x) / self._scale

    def _logpdf(self, x: Floats) -> Floats:
        return self._curve.logpdf(x) + np.log(self._scale)

    def _linear_estimate(self, x: Floats, kind: str) -> LinearEstimate:  # noqa: ARG002
        raise self._no_errors()

    def _band_limits(self, x: Floats, kind: str, level: float, count: int, seed: int) -> tuple[Floats, Floats]:
        limits = bands.simultaneous_limits if kind == "simultaneous" else bands.pointwise_limits
        return limits(self._linear_estimate(x, kind), level, count, seed)

    def _band_points(self) -> Floats:
        ends = self._curve.pieces.reach_mass(np.array([0.025, 0.975]))
        return self._curve.from_ruler(np.linspace(ends[0], ends[1], _BAND_POINTS))

    def _picture(self, log: bool | None = None) -> Picture:
        return Picture.of(self._curve, self._axis, log, self._scale)

    def _restricted(self, domain: Any) -> Self:
        curve, mass = self._curve.restricted(REAL_LINE if domain is None else self._axis.to_interval(domain, "domain"))
        if curve is self._curve:
            return replace(self)
        return replace(self, _curve=curve, _facts=self._renormalized_facts(curve.support, mass))

    def _table(self) -> dict[str, Variable]:
        x = grids.grid(self._curve, self._unit_pdf, None)
        return {
            "x": position_variable(self._axis, x),
            "pdf": Variable.described(self._pdf(x), "probability density", self._axis.density_unit),
            "cdf": Variable.described(self._curve.cdf(x), "cumulative probability", "1"),
        }

    def _to_model(self, samples: bool) -> tuple[dict[str, Any], dict[str, Array]]:  # noqa: ARG002
        return self._curve.to_model()

    @classmethod
    def _from_model(cls, record: Record, axes: tuple[Axis, ...], facts: dict[str, Any]) -> Self:
        return cls(axes, facts, Curve.from_model(record.settings, record.arrays))

    @property
    def _mass_error(self) -> float:
        return abs(float(self._curve.pieces.masses.sum()) - 1)

    def _at(self, x: Any, function: Callable[[Floats], Floats], on_device: bool = False) -> Any:
        if on_device and (device := device_of(x)) and (points := adopted(x)).dtype.kind in "biuf":
            with device.in_use():
                return like(x, function(points.astype(float, copy=False).ravel()).reshape(points.shape))
        points = self._axis.to_numbers(x, "x")
        check_size(points.size, "points")
        return like(x, function(points.ravel()).reshape(points.shape)[()])

    def marginal(self, axes: Any) -> Self:
        """In one dimension, the density itself."""
        self._axis_numbers(axes)
        return self
