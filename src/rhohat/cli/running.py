"""What every command that has a result does: make it, write all of the files or none, and report."""

from __future__ import annotations

import contextlib
import json
import os
import sys
import warnings
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from rhohat.cli.findings import Findings
from rhohat.cli.reading import read_data
from rhohat.cli.summary import print_summary
from rhohat.density.pdfref import PdfRef
from rhohat.engine.jit import on_first_compile
from rhohat.engine.progress import progress
from rhohat.errors import InputError
from rhohat.plot.figure import new_axes
from rhohat.store.atomic import replacing
from rhohat.store.files import holds_model, writer_for

_FIGURE_FORMATS = (".png", ".pdf", ".svg", ".jpg", ".jpeg", ".eps")


def run(estimate: Callable[..., PdfRef], given: Mapping[str, Any]) -> None:
    """Estimate a density from a table file. `given` holds the command's arguments by name."""
    deliver(lambda: Findings.of(estimate(**read_data(given)), given), given, [given["file"]])


def deliver(make: Callable[[], Findings], given: Mapping[str, Any], inputs: list[Path]) -> None:
    targets = output, plot, models = given["output"], given["plot"], given.get("plot_models")
    _check_targets(inputs, output, [path for path in (plot, models) if path])
    with on_first_compile(_say_compiling), progress(), contextlib.ExitStack() as drafts:
        output_draft, plot_draft, models_draft = (path and drafts.enter_context(replacing(path)) for path in targets)
        findings = make()
        if output_draft:
            writer_for(output)(findings.record(given.get("samples", False), holds_model(output)), output_draft)
        if plot_draft:
            _save_figure(findings, plot_draft)
        if models_draft:
            findings.density.plot_models(new_axes()).figure.savefig(models_draft)
        drafts.close()
        if given["as_json"]:
            print(json.dumps(findings.manifest, indent=2))
        else:
            print_summary(findings, [path for path in targets if path])


def _check_targets(inputs: list[Path], output: Path | None, plots: list[Path]) -> None:
    if output:
        writer_for(output)
    for plot in plots:
        if plot.suffix.lower() not in _FIGURE_FORMATS:
            raise InputError(f"Cannot tell the format of {plot}. End its name in {', '.join(_FIGURE_FORMATS)}.")
    for target in filter(os.path.exists, filter(None, (output, *plots))):
        if any(map(target.samefile, filter(os.path.exists, inputs))):
            raise InputError(f"{target} is an input file, and is never overwritten. Choose another name.")


def _say_compiling() -> None:
    print("rhohat: compiling for this machine, which takes a few seconds the first time.", file=sys.stderr)


def _save_figure(findings: Findings, path: Path) -> None:
    shown = {"levels": list(findings.regions), "band": findings.band}
    is_corner = findings.density.KIND == "kde" and len(findings.density._axes) > 2
    ax = findings.density.plot(new_axes(square=is_corner), **{name: value for name, value in shown.items() if value})
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from")  # The figure shows a box for each.
        ax.figure.savefig(path)
