"""A saved record, back to its class."""

from __future__ import annotations

import os
from typing import Any

from rhohat.bayes.density import BayesDensity
from rhohat.density.pdfref import PdfRef
from rhohat.density.univariate import Univariate
from rhohat.errors import InputError
from rhohat.grid.density import GridDensity
from rhohat.histogram.density import Histogram
from rhohat.kde.joint.density import JointKde
from rhohat.kde.line_density import LineKde
from rhohat.store.files import read_record

_CLASSES: dict[str, Any] = {cls.KIND: cls for cls in (Univariate, BayesDensity, Histogram, LineKde, GridDensity)}


def load(path: str | os.PathLike[str]) -> PdfRef | GridDensity:
    """Whatever `save` wrote to a `.nc` or `.parquet` file, as the same class. Its checksum is verified."""
    record = read_record(path)
    if record.kind not in _CLASSES:
        raise InputError(f"Cannot load {os.fspath(path)}: it holds a {record.kind!r:.40}. Upgrade rhohat.")
    is_joint = record.kind == JointKde.KIND and len(record.settings["axes"]) > 1
    return (JointKde if is_joint else _CLASSES[record.kind])._from_record(record)
