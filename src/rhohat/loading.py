"""A saved record, back to its class."""

from __future__ import annotations

import importlib
import os
from typing import Any

from rhohat.errors import InputError
from rhohat.store.files import read_record
from rhohat.store.record import Record

# Each loads only when a file needs it.
_CLASSES = {
    "derived": ("density.univariate", "Univariate"),
    "bayes": ("bayes.density", "BayesDensity"),
    "hist": ("histogram.density", "Histogram"),
    "kde": ("kde.line_density", "LineKde"),
    "joint kde": ("kde.joint.density", "JointKde"),
    "grid": ("grid.density", "GridDensity"),
    "groups": ("groups.mapping", "Groups"),
    "stream": ("stream.stream", "Stream"),
}


def load(path: str | os.PathLike[str]) -> Any:
    """Whatever `save` wrote to a `.nc` or `.parquet` file, as the same class. Its checksum is verified."""
    record = read_record(path)
    if record.kind not in _CLASSES:
        raise InputError(f"Cannot load {os.fspath(path)}: it holds a {record.kind!r:.40}. Upgrade rhohat.")
    return _restored(record)


def _restored(record: Record) -> Any:
    is_joint = record.kind == "kde" and len(record.settings["axes"]) > 1
    module, name = _CLASSES["joint kde" if is_joint else record.kind]
    restore = getattr(importlib.import_module(f"rhohat.{module}"), name)._from_record
    return restore(record, _restored) if record.kind == "groups" else restore(record)
