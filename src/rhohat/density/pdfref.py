"""`PdfRef`: a density that can be evaluated, together with its manifest."""

from __future__ import annotations

import json
import os
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar, Self, get_args

import numpy as np

from rhohat.arrays import Array, Floats
from rhohat.choices import BandKind
from rhohat.density import bands, derived, grids
from rhohat.density.bands import Band, LinearEstimate
from rhohat.density.curve import REAL_LINE, Curve
from rhohat.density.levels import Region, highest_density_region, modes
from rhohat.density.manifest import describe_axis, graded, plain
from rhohat.density.pictures import Picture
from rhohat.errors import ConservationError, InputError, check_choice, check_count, check_number, check_size
from rhohat.plot.figure import draw
from rhohat.samples.axis import Axis
from rhohat.store.files import holds_model, write_record
from rhohat.store.record import Record, Variable, to_dataset

if TYPE_CHECKING:
    import xarray
    from matplotlib.axes import Axes

_BAND_POINTS = 256
_MOST_RESAMPLES = 10**6


@dataclass(frozen=True, eq=False, repr=False)
class PdfRef:
    """A density: not negative, of mass 1, immutable, picklable, and safe to share between threads.

    Members that take points return an array of the same shape, or a scalar for a scalar.
    """

    KIND: ClassVar[str] = "derived"

    _curve: Curve
    _axis: Axis
    _facts: dict[str, Any]
    """The manifest, less what `_finish_manifest` adds on first use. A loaded density has all of it."""

    def pdf(self, x: Any) -> Any:
        """The density at x. NaN gives NaN, and ±inf gives 0."""
        return self._at(x, self._pdf)

    def logpdf(self, x: Any) -> Any:
        """The logarithm of the density, which stays accurate where the density itself underflows."""
        return self._at(x, self._logpdf)

    def cdf(self, x: Any) -> Any:
        """The mass at or below x."""
        return self._at(x, self._curve.cdf)

    def sf(self, x: Any) -> Any:
        """The mass above x: 1 - cdf, without its loss of digits in the upper tail."""
        return self._at(x, self._curve.sf)

    def ppf(self, q: Any) -> Any:
        """The inverse of `cdf`. 0 and 1 give the ends of the support, and NaN gives NaN."""
        levels = Axis().to_numbers(q, "q")
        if ((levels < 0) | (levels > 1)).any():
            raise InputError("q must be from 0 to 1. Divide a percentage by 100.")
        flat = levels.ravel()
        x = self._curve.quantiles(np.nan_to_num(flat, nan=0.5))
        x[flat == 0], x[flat == 1] = self._curve.support
        x[np.isnan(flat)] = np.nan
        return self._axis.from_numbers(x).reshape(levels.shape)[()]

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

    def stderr(self, x: Any) -> Any:
        """The standard error of the density at x. It leaves out the bias of smoothing or binning."""
        return self._at(x, self._stderr)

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
        limits = bands.simultaneous_limits if kind == "simultaneous" else bands.pointwise_limits
        lower, upper = limits(self._linear_estimate(at, kind), level, n_boot, seed)
        return Band(self._axis.from_numbers(at), lower * self._scale, upper * self._scale, level, kind, n_boot, seed)

    def grid(self, n: int | None = None) -> tuple[Array, Floats]:
        """`(points, values)` across the density. The points are evenly spaced where that resolves it.

        With no n there are 1,024, or as many as the trapezoid rule needs to find the mass to 1e-3.
        """
        if n is not None:
            check_size(check_count(n, "n", 2), "grid points")
        points = grids.grid(self._curve, self._unit_pdf, n)
        return self._axis.from_numbers(points), self._pdf(points)

    def marginal(self, axes: int | Sequence[int]) -> Self:
        """The density of some of the axes. In one dimension that is the density itself."""
        if np.ravel(axes).tolist() not in ([0], [-1]):
            raise InputError(f"axes={axes!r} does not name this density's one axis, 0.")
        return self

    def transform(self, forward: derived.Function, inverse: derived.Function, jacobian: derived.Function) -> PdfRef:
        """The density of y = forward(x), which is p(x) / |jacobian(x)| at x = inverse(y).

        `forward` must be strictly monotone, and `jacobian` its slope dy/dx. All three take and return arrays
        of floats; times are the seconds that the manifest describes.
        """
        curve, mass = derived.pushed_forward(self._curve, forward, inverse, jacobian)
        source = self.manifest
        if abs(mass - 1) > 1e-4:
            raise ConservationError(f"The transformed density has mass {mass:.6g}. Check jacobian and inverse.")
        names = {"forward": forward, "inverse": inverse, "jacobian": jacobian}
        inherited = (
            "schema_version",
            "version",
            "N",
            "N_raw",
            "missing_rate",
            "W",
            "n_eff",
            "timing",
            "provenance",
        )
        facts = {name: source[name] for name in inherited} | describe_axis(Axis())
        facts["kind"] = PdfRef.KIND
        facts["transform"] = {role: derived.name_of(function) for role, function in names.items()}
        facts["transform"]["density"] = "p_y(y) = p_x(inverse(y)) / |jacobian(inverse(y))|"
        facts["qc"] = {"Z": mass, "eps_norm": source["qc"]["eps_norm"], "notes": []}
        return PdfRef(curve, Axis(), facts | {"source": source})

    @property
    def support(self) -> tuple[Any, Any]:
        """`(lo, hi)`, outside which the density is 0. An open end is ±inf, or None for times."""
        return self._axis.from_interval(self._curve.support)

    @property
    def manifest(self) -> dict[str, Any]:
        """How the density was made and how it was checked: a fresh dict, valid as strict JSON."""
        return json.loads(self._manifest_text)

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

        The axis is logarithmic if the estimator worked in log(x), unless `log` is False. `style` goes to
        Matplotlib's `plot`.
        """
        masses = sorted(np.ravel(() if levels is None else levels).tolist(), reverse=True)
        drawing = self._picture(log).drawing([(mass, self.hdr(mass)) for mass in masses], band)
        return draw(drawing, ax, style)

    def to_xarray(self) -> xarray.Dataset:
        """The density as a table, with the manifest as JSON in the attribute `manifest`."""
        return to_dataset(self._table(), self._manifest_text)

    def save(self, path: str | os.PathLike[str], *, samples: bool = False) -> None:
        """Write a `.nc` or `.parquet` file that `load` opens, a `.csv` table or a `.json` manifest.

        The write is atomic. The file holds the density, and the samples only if `samples` is true.
        """
        write_record(self._record(samples, holds_model(path)), path)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self._summary()}, N={self._facts['N']:,})"

    # What follows is for estimators to override, and for the library's own use.

    @property
    def _scale(self) -> float:
        """The mass of the published density."""
        return 1.0

    @property
    def _tolerance(self) -> float:
        return 1e-7

    @property
    def _is_periodic(self) -> bool:
        return False

    def _summary(self) -> str:
        return f"{self._facts['transform']['forward']} of a {self._facts['source']['kind']}"

    def _pdf(self, x: Floats) -> Floats:
        return self._curve.pdf(x)

    def _unit_pdf(self, x: Floats) -> Floats:
        return self._pdf(x) / self._scale

    def _raw_pdf(self, x: Floats) -> Floats:
        return self._pdf(x) * self._facts["qc"]["Z"]

    def _logpdf(self, x: Floats) -> Floats:
        return self._curve.logpdf(x) + np.log(self._scale)

    def _stderr(self, x: Floats) -> Floats:  # noqa: ARG002
        raise self._no_errors()

    def _linear_estimate(self, x: Floats, kind: str) -> LinearEstimate:  # noqa: ARG002
        raise self._no_errors()

    def _no_errors(self) -> InputError:
        return InputError("A transformed density has no errors of its own. Take them before the transform.")

    def _band_points(self) -> Floats:
        ends = self._curve.pieces.reach_mass(np.array([0.025, 0.975]))
        return self._curve.from_ruler(np.linspace(ends[0], ends[1], _BAND_POINTS))

    def _picture(self, log: bool | None = None) -> Picture:
        return Picture.of(self._curve, self._axis, log, self._scale)

    def _finish_manifest(self) -> dict[str, Any]:
        return graded(self._facts, self._mass_error)

    def _restricted(self, domain: tuple[float, float]) -> Self:
        curve, mass = self._curve.restricted(domain)
        if curve is self._curve:
            return replace(self)
        facts = {name: value for name, value in self._facts.items() if name != "q_score"}
        facts["qc"] = facts["qc"] | {"Z": facts["qc"]["Z"] * mass}
        facts["renormalized"] = {
            "domain": curve.support,
            "Z": mass * facts.get("renormalized", {"Z": 1.0})["Z"],
        }
        return replace(self, _curve=curve, _facts=facts)

    def _table(self) -> dict[str, Variable]:
        x = grids.grid(self._curve, self._unit_pdf, None)
        return {
            "x": self._position_variable(x),
            "pdf": Variable.described(self._pdf(x), "probability density", self._axis.density_unit),
            "cdf": Variable.described(self._curve.cdf(x), "cumulative probability", "1"),
        }

    def _position_variable(self, x: Floats) -> Variable:
        axis = self._axis
        return Variable.described(axis.from_numbers(x), axis.name or "x", None if axis.time else axis.unit)

    def _to_model(self, samples: bool) -> tuple[dict[str, Any], dict[str, Array]]:  # noqa: ARG002
        return self._curve.to_model()

    @classmethod
    def _from_model(cls, record: Record, axis: Axis, facts: dict[str, Any]) -> Self:
        return cls(Curve.from_model(record.settings, record.arrays), axis, facts)

    def _record(self, samples: bool, whole: bool) -> Record:
        """`whole` adds the model, for a format that `load` opens."""
        settings, arrays = self._to_model(samples) if whole else ({}, {})
        return Record(self.KIND, self._manifest_text, settings | {"axis": asdict(self._axis)}, arrays, self._table())

    @classmethod
    def _from_record(cls, record: Record) -> Self:
        return cls._from_model(record, Axis(**record.settings["axis"]), json.loads(record.manifest))

    @property
    def _mass_error(self) -> float:
        return abs(float(self._curve.pieces.masses.sum()) - 1)

    @cached_property
    def _manifest_text(self) -> str:
        manifest = self._facts if "q_score" in self._facts else self._finish_manifest()
        return json.dumps(plain(manifest), allow_nan=False)

    def _at(self, x: Any, function: Callable[[Floats], Floats]) -> Any:
        points = self._axis.to_numbers(x, "x")
        check_size(points.size, "points")
        return function(points.ravel()).reshape(points.shape)[()]


def kde_eval(pdf: PdfRef, x: Any, normalize: bool = True) -> Any:
    """The density at x; never rescaled by the points asked for.

    With `normalize=False` the values are raw: before the division by Z, and before a deconvolution's
    negative values are clipped.
    """
    return _as_density(pdf)._at(x, pdf._pdf if normalize else pdf._raw_pdf)


def renormalize(pdf: PdfRef, domain: tuple[Any, Any] | None = None) -> PdfRef:
    """A new density of mass 1 on `domain`, which is `(lo, hi)` with None for an open end.

    The manifest records the mass Z that was divided out.
    """
    axis = _as_density(pdf)._axis
    return pdf._restricted(REAL_LINE if domain is None else axis.to_interval(domain, "domain"))


def _as_density(pdf: object) -> PdfRef:
    if not isinstance(pdf, PdfRef):
        raise InputError(f"pdf must be a density, such as kde_build returns, not {type(pdf).__name__}.")
    return pdf
