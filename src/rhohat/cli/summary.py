"""The short report that a command prints."""

from __future__ import annotations

import shutil
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from rhohat.cli.findings import Findings
from rhohat.cli.terminal import printable
from rhohat.plot.terminal import sketch

_WIDEST = 76
_MOST_LISTED = 12


def print_summary(findings: Findings, written: list[Path]) -> None:
    manifest, picture = findings.manifest, findings.density._picture()
    unit = f" ({manifest['unit(x)']})" if manifest["unit(x)"] and not manifest["time"] else ""
    missing = manifest["N_raw"] - manifest["N"]
    title = f"{manifest['name']}{unit}: {manifest['N']:,} samples" + (f", {missing:,} missing" if missing else "")
    if abs(manifest["n_eff"] - manifest["N"]) >= 0.5:
        title += f", effective size {manifest['n_eff']:,.0f}"
    edges, masses = picture.columns(max(min(shutil.get_terminal_size().columns - 4, _WIDEST), 24))
    ascii_only = printable("█", sys.stdout) != "█"
    drawing = sketch(picture.axis.from_numbers(edges), masses, ascii_only=ascii_only)
    remarks = ["log axis"] * picture.log + [f"{picture.mass_beyond:.1%} lies beyond"] * (picture.mass_beyond > 1e-3)
    rows = [*_method(manifest), *_results(findings), ("check", _check(manifest))]
    rows += [("note", note) for note in manifest["qc"]["notes"]] + [("wrote", str(path)) for path in written]
    lines = [title, "", *(f"  {line}" for line in drawing), f"  ({'; '.join(remarks)})" if remarks else ""]
    for line in [*lines, *(f"  {label:<10} {text}" for label, text in rows)]:
        print(printable(line.rstrip(), sys.stdout))


def _method(manifest: dict[str, Any]) -> Iterator[tuple[str, str]]:
    if manifest["kind"] == "hist":
        width = f"of width {manifest['Delta']:.4g}" if manifest["Delta"] else "of unequal width"
        yield "histogram", f"{manifest['K']:,} bins {width}, rule {manifest['rule']}"
        if manifest["coverage"] < 1:
            yield "outside", f"underflow {manifest['underflow']:,.10g}, overflow {manifest['overflow']:,.10g}"
        return
    bandwidth, support, transform = manifest["bandwidth"], manifest["support"], manifest["transform"]
    space = f" in {bandwidth['space']}" if transform["name"] != "identity" else " s" if manifest["time"] else ""
    adaptive = (
        f", {manifest['pilot']['method']}" if manifest["pilot"]["method"] else ", debiased" * bool(manifest["debias"])
    )
    yield (
        "kde",
        f"{manifest['K']} kernel, h = {bandwidth['h']:.4g}{space}, rule {manifest['selection']}{adaptive}",
    )
    if support["type"] != "R":
        low, high = (
            f"{end:.6g}" if end is not None else sign + "inf"
            for end, sign in zip(map(support["params"].get, "ab"), ("-", ""), strict=True)
        )
        yield "support", f"{low} to {high}, {support['source']}; boundary {support['boundary']}"
    if transform["name"] != "identity":
        yield (
            "transform",
            transform["name"] + (f", because {transform['reason']}" if transform["reason"] else ""),
        )
    if manifest["ties"]["delta"]:
        yield "ties", f"rounded to {manifest['ties']['delta']:.4g}"
    if removed := manifest["deconvolution"]:
        yield (
            "noise",
            f"{removed['noise']['model']} removed; negative mass {removed['clipped_mass']:.2g} clipped",
        )


def _results(findings: Findings) -> Iterator[tuple[str, str]]:
    results = findings.results
    yield "quartiles", _listed(findings.density.ppf([0.25, 0.5, 0.75]))
    if "modes" in results:
        yield "modes", _listed(results["modes"])
    for mass, region in findings.regions.items():
        parts = [_listed(ends, " to ") for ends in region.intervals[:_MOST_LISTED]]
        yield (
            f"{100 * mass:g}% region",
            ", ".join(parts) + (" ..." if len(region.intervals) > _MOST_LISTED else ""),
        )
    if band := findings.band:
        yield "band", f"{100 * band.level:g}% {band.kind}, {band.n_boot:,} resamples, seed {band.seed}"
    if interval := results.get("h_interval"):
        yield "h range", f"{interval['lower']:.4g} to {interval['upper']:.4g} ({100 * interval['level']:g}%)"
    at = results.get("at", {"x": []})
    for row, x in enumerate(at["x"]):
        yield f"at {x}", ", ".join(f"{name} {values[row]:.6g}" for name, values in at.items() if name != "x")


def _check(manifest: dict[str, Any]) -> str:
    qc = manifest["qc"]
    low = [name.replace("_", " ") for name, score in qc["scores"].items() if score is not None and score < 0.95]
    mass = "mass 1" if manifest.get("normalized", True) else "not normalised"
    return f"{mass}, q_score {manifest['q_score']:.2f} ({qc['status']}{': ' if low else ''}{', '.join(low)})"


def _listed(values: Any, joint: str = ", ") -> str:
    shown = values[:_MOST_LISTED]
    if shown.dtype.kind in "Mm":
        texts = [str(value) for value in shown]
    else:  # Enough digits to tell the values apart, however far from 0 they lie.
        spread = np.ptp(shown) or np.abs(shown).max() or 1.0
        digits = int(np.clip(4 + np.log10(max(np.abs(shown).max() / spread, 1)), 4, 17))
        texts = [f"{float(f'{value:.{digits}g}'):.{digits + 4}g}" for value in shown]
    return joint.join(texts) + (f" ... ({len(values)} in all)" if len(values) > len(shown) else "")
