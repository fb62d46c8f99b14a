"""A density, with whatever else the command was asked to work out from it."""

from __future__ import annotations

import json
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from rhohat.arrays import Array
from rhohat.cli.arguments import as_points
from rhohat.density.bands import Band
from rhohat.density.manifest import plain
from rhohat.errors import InputError
from rhohat.store.record import Record, Variable


@dataclass(frozen=True)
class Findings:
    density: Any
    regions: dict[float, Any] = field(default_factory=dict)
    band: Band | None = None
    results: dict[str, Any] = field(default_factory=dict)
    """For the manifest's field `results`."""
    derivative: int | None = None
    with_stderr: bool = False

    @classmethod
    def of(cls, density: Any, given: Mapping[str, Any]) -> Findings:
        results: dict[str, Any] = {}
        regions = {mass: density.hdr(mass) for mass in given["levels"] or ()}
        if regions:
            results["hdr"] = [
                {"q": mass, "threshold": region.threshold, "intervals": getattr(region, "intervals", None)}
                for mass, region in regions.items()
            ]
        if given["modes"]:
            results["modes"] = density.modes()
        band = None
        if given["band"] is not None:
            band = density.band(given["band"], kind=given["band_kind"], n_boot=given["n_boot"], rng=given["seed"])
            results["band"] = band.describe() | {"x": band.x, "lower": band.lower, "upper": band.upper}
        if (level := given.get("h_interval")) is not None:
            low, high = density.h_interval(level, rng=given["seed"])
            results["h_interval"] = {"level": level, "lower": low, "upper": high, "seed": given["seed"]}
        derivative = given.get("derivative")
        if given["at"]:
            x = as_points(given["at"], len(density._axes))
            below = {"cdf": density.cdf(x)} if x.ndim == 1 else {}
            results["at"] = {"x": x, "pdf": density.pdf(x), **below, "stderr": density.stderr(x)}
            if derivative is not None:
                results["at"][f"derivative_{derivative}"] = density.derivative(x, derivative)
        elif derivative is not None and given["output"] is None:
            raise InputError("--derivative needs somewhere to go. Give --at or -o.")
        return cls(density, regions, band, results, derivative, given.get("stderr", False))

    @cached_property
    def manifest(self) -> dict[str, Any]:
        return self.density.manifest | ({"results": plain(self.results)} if self.results else {})

    def record(self, samples: bool, whole: bool) -> Record:
        """The density's record, with the findings in its manifest and as further columns."""
        density = self.density
        if density.KIND == "grid":
            return density._record()
        record = density._record(samples, whole)
        if len(density._axes) > 1:
            if self.with_stderr or (self.derivative is not None and "at" not in self.results):
                raise InputError("With several columns, errors and gradients are given only at points. Use --at.")
            return replace(record, manifest=json.dumps(self.manifest))
        x, unit = record.table["x"].values, self.manifest["unit(p_hat)"]
        columns: dict[str, tuple[Array, str, str | None]] = {}
        if self.band is not None:
            at, known = (density._axis.to_numbers(points, "x") for points in (x, self.band.x))
            for side, limit in (("lower", self.band.lower), ("upper", self.band.upper)):
                name = f"{side} limit of the {100 * self.band.level:g}% {self.band.kind} band"
                columns[f"band_{side}"] = np.interp(at, known, limit, left=np.nan, right=np.nan), name, unit
        if self.with_stderr:
            columns["stderr"] = density.stderr(x), "standard error of pdf", unit
        if self.derivative is not None:
            columns[f"derivative_{self.derivative}"] = (
                density.derivative(x, self.derivative),
                "derivative of pdf",
                None,
            )
        table = record.table | {name: Variable.described(*column) for name, column in columns.items()}
        return replace(record, manifest=json.dumps(self.manifest), table=table)
