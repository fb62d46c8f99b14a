"""`Histogram`."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np

from rhohat.arrays import Array, Floats, Matrix, read_only
from rhohat.density.bands import LinearEstimate
from rhohat.density.curve import Curve
from rhohat.density.manifest import graded
from rhohat.density.pdfref import PdfRef
from rhohat.density.piecewise import Piecewise
from rhohat.errors import InputError
from rhohat.samples.axis import Axis
from rhohat.store.record import BOUNDS, Record, Variable
from rhohat.summary.locator import Locator
from rhohat.summary.points import Points


@dataclass(frozen=True, eq=False)
class Bins:
    """Edges, with Σw and Σw² as [underflow, bin 1, ..., bin K, overflow]."""

    edges: Floats
    weights: Array
    squares: Array
    exponent: int
    """The caller's weights are these times 2 to this power."""
    normalized: bool

    @cached_property
    def inside(self) -> float:
        return float(self.weights[1:-1].sum())

    @property
    def size(self) -> float:
        """Kish's effective size of all the samples."""
        return float(self.weights.sum()) ** 2 / float(self.squares.sum())

    def unscaled(self, weights: Any) -> Any:
        return np.ldexp(weights, self.exponent) if self.exponent else weights

    def cropped(self, low: float, high: float) -> Bins:
        """The bins from low to high. A bin that is cut shares its weight by width."""
        edges = np.concatenate(([low], self.edges[(self.edges > low) & (self.edges < high)], [high]))
        first = int(np.searchsorted(self.edges, low, side="right"))
        kept = slice(first, first + len(edges) - 1)
        shares = np.diff(edges) / np.diff(self.edges)[first - 1 : kept.stop - 1]
        cut_below = (low - self.edges[first - 1]) / (self.edges[first] - self.edges[first - 1])
        cut_above = (self.edges[kept.stop - 1] - high) / (self.edges[kept.stop - 1] - self.edges[kept.stop - 2])

        def crop(sums: Array) -> Array:
            under = sums[:first].sum() + cut_below * sums[first]
            over = sums[kept.stop :].sum() + cut_above * sums[kept.stop - 1]
            return np.concatenate(([under], sums[kept] * shares, [over]))

        return Bins(edges, crop(self.weights), crop(self.squares), self.exponent, self.normalized)


@dataclass(frozen=True, eq=False, repr=False)
class Histogram(PdfRef):
    """A density that is constant in each bin. `hist_density` makes one.

    If it was made with `normalize=False`, then `p_hat`, `pdf` and the errors are in weight per unit of x,
    while `cdf`, `ppf`, `sample` and the moments still describe its shape.
    """

    KIND: ClassVar[str] = "hist"

    _bins: Bins

    @property
    def edges(self) -> Array:
        return read_only(self._axis.from_numbers(self._bins.edges))

    @property
    def centers(self) -> Array:
        return self._axis.from_numbers(self._centres)

    @property
    def widths(self) -> Floats:
        """Δ_j; in seconds for times."""
        return read_only(self._curve.pieces.widths)

    @property
    def counts(self) -> Array:
        """The weight in each bin: integers if there are no weights."""
        return read_only(self._bins.unscaled(self._bins.weights[1:-1]))

    @property
    def p_hat(self) -> Floats:
        """The density in each bin."""
        return read_only(self._curve.pieces.coefficients[:, 0]) if self._bins.normalized else self.counts / self.widths

    @property
    def underflow(self) -> float:
        """The weight below the first edge."""
        return self._bins.unscaled(self._bins.weights[0]).item()

    @property
    def overflow(self) -> float:
        """The weight above the last edge."""
        return self._bins.unscaled(self._bins.weights[-1]).item()

    @classmethod
    def _of(cls, bins: Bins, axis: Axis, facts: dict[str, Any]) -> Self:
        edges = bins.edges
        with np.errstate(over="ignore"):
            heights = bins.weights[1:-1] / bins.inside / (edges[1:] - edges[:-1])
        if not heights.max() < np.inf:
            raise InputError("The bins are so narrow that the density overflows. Rescale the data.")
        curve = Curve(Piecewise(edges, heights.reshape(-1, 1)), (float(edges[0]), float(edges[-1])))
        return cls(curve, axis, facts, bins)

    @property
    def _centres(self) -> Floats:
        return self._bins.edges[:-1] + self._curve.pieces.widths / 2

    @property
    def _scale(self) -> float:
        return 1.0 if self._bins.normalized else float(self._bins.unscaled(self._bins.inside))

    @property
    def _tolerance(self) -> float:
        return 0.0

    def _summary(self) -> str:
        low, high = self.support
        span = f"{low} to {high}" if self._axis.time else f"{low:.6g} to {high:.6g}"
        return f"{len(self._bins.edges) - 1:,} bins from {span}, rule={self._facts['rule']}"

    def _pdf(self, x: Floats) -> Floats:
        return self._curve.pdf(x) if self._bins.normalized else self._per_bin(self.p_hat)(x)

    def _raw_pdf(self, x: Floats) -> Floats:
        return self._per_bin(self.counts / self.widths)(x)

    def _per_bin(self, values: Floats) -> Piecewise:
        return Piecewise(self._bins.edges, values.reshape(-1, 1))

    def _stderr(self, x: Floats) -> Floats:
        return self._per_bin(self._bin_errors)(x)

    @property
    def _bin_errors(self) -> Floats:
        """sqrt(Σ w² (1[in the bin] - P)²) / (W Δ), over the samples in range. S92-28 for equal weights."""
        bins = self._bins
        shares, squares = bins.weights[1:-1] / bins.inside, bins.squares[1:-1]
        variances = squares * (1 - shares) ** 2 + np.maximum(squares.sum() - squares, 0) * shares**2
        return np.sqrt(variances * (bins.size / self._facts["n_eff"])) / bins.inside / self.widths * self._scale

    def _band_points(self) -> Floats:
        ends = np.searchsorted(self._bins.edges, self._curve.quantiles(np.array([0.025, 0.975])))
        return self._centres[max(ends[0] - 1, 0) : max(ends[1], 1)]

    def _linear_estimate(self, x: Floats, kind: str) -> LinearEstimate:  # noqa: ARG002
        bins = self._bins
        slots = Locator.of(bins.edges, len(x)).slots(x)
        inside = (slots >= 1) & (slots < len(bins.edges))
        heights = np.where(inside, 1 / self.widths[np.clip(slots - 1, 0, len(self.widths) - 1)], 0.0)
        occupied = np.flatnonzero(bins.weights[1:-1]) + 1
        weights, squares = bins.weights[occupied].astype(float), bins.squares[occupied].astype(float)
        cells = Points(self._centres[occupied - 1], weights, squares, weights)
        size = cells.size * self._facts["n_eff"] / bins.size

        def influence(block: slice) -> Matrix:
            return (occupied[:, None] == slots[block]) * heights[block]

        return LinearEstimate(self._curve.pdf(x), cells, influence, size, np.maximum(heights / size, 1e-300))

    def _restricted(self, domain: tuple[float, float]) -> Self:
        restricted = super()._restricted(domain) if domain[0] > -np.inf or domain[1] < np.inf else self
        bins = self._bins if restricted.support == self.support else self._bins.cropped(*restricted._curve.support)
        facts = restricted._facts
        if not bins.normalized:
            facts = {name: value for name, value in facts.items() if name != "q_score"}
            facts["qc"] = facts["qc"] | {"Z": float(bins.unscaled(bins.inside))}
        return self._of(replace(bins, normalized=True), self._axis, facts)

    def _finish_manifest(self) -> dict[str, Any]:
        bins, widths = self._bins, self.widths
        total = float(self.p_hat @ widths)
        coverage = bins.inside / float(bins.weights.sum())
        equal = np.ptp(widths) <= 1e-9 * widths[0] + 4 * np.spacing(np.abs(bins.edges).max())
        manifest: dict[str, Any] = self._facts | {
            "normalized": bins.normalized,
            "K": len(widths),
            "edges": bins.edges,
            "centers": self._centres,
            "Delta": (bins.edges[-1] - bins.edges[0]) / len(widths) if equal else None,
            "Delta_j": widths,
            "counts": self.counts,
            "p_hat": self.p_hat,
            "underflow": self.underflow,
            "overflow": self.overflow,
            "coverage": coverage,
            "sum_pDelta": total,
            **dict.fromkeys(("mass_preserve", "M_ref", "coordinates", "valid_fraction")),
        }
        manifest["qc"] = manifest["qc"] | {
            "sensitivity": None,
            "sum_pDelta": total,
            "mass_rel_err": manifest["mass_rel_err"],
        }
        return graded(manifest, max(abs(total / self._scale - 1), manifest["mass_rel_err"]), coverage)

    def _table(self) -> dict[str, Variable]:
        unit = self._axis.density_unit
        centres = self._position_variable(self._centres)
        return {
            "x": centres._replace(attrs=centres.attrs | {"bounds": "x_bounds"}),
            "x_bounds": Variable(("x", BOUNDS), np.stack([self.edges[:-1], self.edges[1:]], axis=1), {}),
            "counts": Variable.described(self.counts, "weight in the bin"),
            "p_hat": Variable.described(
                self.p_hat, "probability density" if self._bins.normalized else "count density", unit
            ),
            "stderr": Variable.described(self._bin_errors, "standard error of p_hat", unit),
        }

    def _to_model(self, samples: bool) -> tuple[dict[str, Any], dict[str, Array]]:
        if samples:
            raise InputError("A histogram keeps no samples, and needs none. Save it without samples=True.")
        bins = self._bins
        settings = {
            "exponent": bins.exponent,
            "normalized": bins.normalized,
            "whole": bins.weights.dtype.kind == "i",
        }
        return settings, {"edges": bins.edges, "sums": np.array([bins.weights, bins.squares], dtype=float)}

    @classmethod
    def _from_model(cls, record: Record, axis: Axis, facts: dict[str, Any]) -> Self:
        settings = record.settings
        weights, squares = record.arrays["sums"].astype(np.int64 if settings["whole"] else float)
        bins = Bins(record.arrays["edges"], weights, squares, settings["exponent"], settings["normalized"])
        return cls._of(bins, axis, facts)
