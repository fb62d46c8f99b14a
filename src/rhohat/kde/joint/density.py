"""`JointKde`: a kernel density estimate of several variables."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from rhohat.arrays import Array, Floats, Matrix
from rhohat.density.bands import generator
from rhohat.density.joint_pictures import contour_lines, plot_smooth
from rhohat.density.manifest import density_unit, graded
from rhohat.density.multivariate import JointRegion, Multivariate
from rhohat.density.pdfref import position_variable, table_dims
from rhohat.engine.devices import like
from rhohat.errors import InputError, check_count, check_number, check_size
from rhohat.kde.density import Kde
from rhohat.kde.joint import bandwidth, landmarks, saving
from rhohat.kde.joint.estimate import Estimate
from rhohat.kde.joint.extent import Extent
from rhohat.kde.joint.pairs import DirectPairs
from rhohat.kde.joint.selection_rows import SelectionRows
from rhohat.samples.axis import Axis
from rhohat.samples.joint import as_points
from rhohat.samples.per_axis import interval_per_axis
from rhohat.store.record import Record, Variable

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_GRID_POINTS = 2**16
_FACTORS = {"0.8h": 0.8, "1.25h": 1.25}


@dataclass(frozen=True, eq=False, repr=False)
class JointKde(Kde, Multivariate):
    _estimate: Estimate
    _selection_rows: SelectionRows | None = None
    _on_nodes: bool = False
    """Whether it was loaded from a file that holds a lattice in place of the samples."""

    @property
    def h(self) -> Any:
        """The bandwidth along each axis: the roots of the diagonal of H."""
        return np.sqrt(np.diag(self.H))

    @property
    def H(self) -> Matrix:
        return np.array(self._facts["bandwidth"]["H"])

    @property
    def options(self) -> dict[str, Any]:
        facts, box = self._facts, self._estimate.box
        options = {
            "kernel": facts["K"],
            "kernel_form": facts["kernel_form"],
            "h": self.H,
            "tol": facts["accuracy"]["tol"],
        }
        if set(box.methods) != {"none"}:
            options["support"] = [axis.from_interval(own) for axis, own in zip(self._axes, box.bounds, strict=True)]
            options["boundary"] = [None if method == "none" else method for method in box.methods]
        if (pilot := facts["pilot"])["method"]:
            options |= {"adaptive": pilot["method"], "alpha": pilot["alpha"], "pilot": np.array(pilot["h0"])}
        return options

    @property
    def support(self) -> tuple[Any, ...]:
        return tuple(
            axis.from_interval(own) for axis, own in zip(self._axes, self._estimate.domain.bounds, strict=True)
        )

    def derivative(self, x: Any, order: int = 1) -> Any:
        """The gradient, in the shape of x."""
        if not check_count(order, "order", 0):
            return self.pdf(x)
        if order > 1 or not self._estimate.mixture.kernel.line.highest_derivative:
            raise InputError(
                "In several dimensions the one derivative is the gradient, order=1, of a continuous kernel."
            )
        points = as_points(x, self._axes)
        slopes = landmarks.gradient(self._estimate, points.reshape(-1, len(self._axes))) / self._mass
        return like(x, slopes.reshape(points.shape))

    def sample(self, n: int, rng: Any = None) -> Array:
        check_size(check_count(n, "n", 0) * len(self._axes), "numbers")
        return self._estimate.sample(n, generator(rng))

    def mean(self) -> Floats:
        return self._moments[0].copy()

    def var(self) -> Floats:
        return self._moments[1].copy()

    def modes(self) -> Matrix:
        """The highest comes first. At most 300 are found, and among many samples only those of some mass."""
        return landmarks.modes(self._estimate)

    def hdr(self, q: float) -> JointRegion:
        threshold = self._threshold(check_number(q, "q", 0, 1))
        return JointRegion(
            threshold, q, contour_lines(*self._plane_grid, threshold) if len(self._axes) == 2 else None, self
        )

    def grid(self, n: int | None = None) -> tuple[Any, Floats]:
        """n points on each axis; by default 256 in two dimensions, and about 65,536 in all in more."""
        d = len(self._axes)
        n = max(int(_GRID_POINTS ** (1 / d) + 1e-9), 2) if n is None else check_count(n, "n", 2)
        check_size(n**d, "grid points")
        lines = [self._extent.line(axis, n) for axis in range(d)]
        return tuple(axis.from_numbers(line) for axis, line in zip(self._axes, lines, strict=True)), self._on_grid(
            lines
        )

    def marginal(self, axes: Any) -> Any:
        """Exact for a fixed Gaussian or product kernel. Otherwise it is smoothed from draws, to about 1%."""
        from rhohat.kde.joint.marginal import marginal_of  # It builds new estimates, whose class this is.

        return marginal_of(self, self._axis_numbers(axes))

    def plot(self, ax: Axes | None = None, *, levels: float | Sequence[float] = (0.68, 0.95), **style: Any) -> Axes:
        """Filled contours, labelled by the mass that they hold; above two dimensions, a corner plot.

        `style` goes to Matplotlib's `contour`.
        """
        masses = [check_number(mass, "levels", 0, 1) for mass in np.ravel(() if levels is None else levels).tolist()]
        return plot_smooth(self, ax, masses or [0.68, 0.95], style)

    @property
    def _mass(self) -> float:
        return self._estimate.mass

    @property
    def _mass_error(self) -> float:
        """The kernels' shares, since each kernel has mass 1."""
        return abs(float(self._estimate.mixture.shares.sum()) - 1)

    def _pdf(self, x: Floats) -> Floats:
        return self._estimate.density(x) / self._mass

    def _logpdf(self, x: Floats) -> Floats:
        return self._estimate.log_density(x) - math.log(self._mass)

    def _stderr(self, x: Floats) -> Floats:
        """sqrt(R(K) f / (n |H|^(1/2))), with the local scale, and doubling in variance at a mirror."""
        estimate = self._estimate
        mixture, inside = estimate.mixture, estimate.domain.holds(x)
        logs = self._logpdf(x) + mixture.kernel.log_roughness - np.linalg.slogdet(self.H)[1] / 2
        scales = estimate.adaptation.scales(x[inside]) if estimate.adaptation else 1.0
        logs[inside] -= len(self._axes) * np.log(scales)
        widths = estimate.widths * math.sqrt(mixture.kernel.variance)
        for column, bounds, method, width in zip(
            x[inside].T, estimate.box.bounds, estimate.box.methods, widths, strict=True
        ):
            for bound in filter(math.isfinite, bounds if method == "reflect" else ()):
                logs[inside] += np.log1p(np.exp(-(np.minimum(np.abs(column - bound) / (width * scales), 30) ** 2)))
        return np.exp(logs / 2) / math.sqrt(self._facts["n_eff"] * (1.0 if estimate.is_balloon else self._mass))

    @cached_property
    def _moments(self) -> tuple[Floats, Floats]:
        estimate = self._estimate
        mixture, plain = estimate.mixture, estimate.has_unit_mass and not estimate.box.has_images
        points, weights = (mixture.rows, mixture.shares) if plain else estimate.quadrature
        mean = points[0] + np.average(points - points[0], axis=0, weights=weights)
        blur: Any = 1.0 if mixture.scales is None else mixture.shares @ mixture.scales**2
        blur = blur * mixture.kernel.variance * estimate.widths**2 if plain else 0.0
        return mean, np.average((points - mean) ** 2, axis=0, weights=weights) + blur

    @cached_property
    def _heights_by_mass(self) -> tuple[Floats, Floats]:
        points, weights = self._estimate.quadrature
        heights = self._pdf(points)
        order = np.argsort(-heights)
        return np.cumsum(weights[order]) / weights.sum(), heights[order]

    def _threshold(self, mass: float) -> float:
        return float(np.interp(mass, *self._heights_by_mass))

    @cached_property
    def _extent(self) -> Extent:
        return Extent(self._estimate)

    def _on_grid(self, lines: list[Floats]) -> Array:
        points = np.stack(np.meshgrid(*lines, indexing="ij", copy=False), axis=-1)
        return self._pdf(points.reshape(-1, len(lines))).reshape(points.shape[:-1])

    @cached_property
    def _plane_grid(self) -> tuple[list[Floats], Matrix]:
        lines = [
            np.union1d(self._extent.line(axis, 160), np.linspace(*self._extent.span(axis, 1e-3, 3), 160))
            for axis in (0, 1)
        ]
        return lines, self._on_grid(lines)

    def _summary(self) -> str:
        widths = ", ".join(f"{width:.4g}" for width in self.h[:4]) + ", ..." * (len(self._axes) > 4)
        return f"{self._facts['K']}, d={len(self._axes)}, h=({widths}), rule={self._facts['selection']}"

    def _restricted(self, domain: Any) -> Self:
        limits = interval_per_axis(domain, self._axes, "domain")
        estimate = replace(self._estimate, domain=self._estimate.domain.within(limits))
        if estimate.domain.bounds == self._estimate.domain.bounds:
            return replace(self)
        return replace(
            self,
            _estimate=estimate,
            _facts=self._renormalized_facts(estimate.domain.bounds, estimate.mass / self._mass),
        )

    def _finish_manifest(self) -> dict[str, Any]:
        facts: dict[str, Any] = {"score": None} | self._facts
        sensitivity = facts["qc"].get("sensitivity")
        if self._selection_rows is not None and len(self._selection_rows.rows) > 1:
            facts["score"], sensitivity = self._scores(self._selection_rows)
        facts["qc"] = facts["qc"] | {"sensitivity": sensitivity}
        # The score bends about its minimum in proportion to d (d + 4), and the limit is set for d = 1.
        d = len(self._axes)
        worst = max(abs(own or 0) for own in sensitivity.values()) * 5 / (d * (d + 4)) if sensitivity else None
        return graded(facts, self._mass_error, None, worst)

    def _scores(self, data: SelectionRows) -> tuple[float, dict[str, float]]:
        """On at most 2,000 rows, with H widened to suit that number."""
        seen, d = data.fewer(), len(self._axes)
        matrix = self.H / self._estimate.mixture.kernel.factor**2 * (data.size / seen.size) ** (2 / (d + 4))
        z, log_volume = seen.sphered(matrix), np.linalg.slogdet(matrix)[1] / 2
        pairs = DirectPairs(z, seen.shares)
        score, roughness = bandwidth.least_squares_score(pairs, seen, 1.0)
        changes = {
            name: (bandwidth.least_squares_score(pairs, seen, c)[0] - score) / (roughness or 1)
            for name, c in _FACTORS.items()
        }
        if self._facts["selection"] == "lcv":
            return bandwidth.likelihood_score(z, seen.shares)(1.0) - log_volume, changes
        return score * math.exp(min(-log_volume, 700)), changes

    def _table(self) -> dict[str, Variable]:
        dims = table_dims(len(self._axes))
        if len(dims) > 16:  # Even two points on each axis would be too many: show the first two axes.
            return self.marginal([0, 1])._table()
        lines = [
            self._extent.line(axis, max(int(_GRID_POINTS ** (1 / len(dims)) + 1e-9), 2)) for axis in range(len(dims))
        ]
        table = {
            dim: position_variable(axis, line, dim) for dim, axis, line in zip(dims, self._axes, lines, strict=True)
        }
        return table | {
            "pdf": Variable.described(self._on_grid(lines), "probability density", density_unit(self._axes), dims)
        }

    def _to_model(self, samples: bool) -> tuple[dict[str, Any], dict[str, Array]]:
        return saving.to_model(self._estimate, samples, self._on_nodes)

    @classmethod
    def _from_model(cls, record: Record, axes: tuple[Axis, ...], facts: dict[str, Any]) -> Self:
        return cls(axes, facts, saving.from_model(record.settings, record.arrays), None, record.settings["on_nodes"])
