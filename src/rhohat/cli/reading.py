"""From a command's data arguments to an estimator's."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from rhohat.errors import InputError
from rhohat.samples.tables import read_columns
from rhohat.samples.text_tables import TextFormat


def read_data(given: Mapping[str, Any]) -> dict[str, Any]:
    """The keywords `data`, `weights` and so on, from a command's arguments by name."""
    columns = given["column"] or [None]
    beside = {name: given[name] for name in ("weights", "mask", "times") if given.get(name) is not None}
    text_format = TextFormat(**{name: given[name] for name in TextFormat.__dataclass_fields__})
    file = Path(given["file"])
    tables = read_columns(file, [*columns, *beside.values()], text_format)
    meta = {"source": file.name}
    for entry in given["meta"] or ():
        key, equals, value = entry.partition("=")
        if not equals:
            raise InputError(f"--meta {entry!r:.40} has no '='. Write it as KEY=VALUE.")
        meta[key] = value
    units = given["unit"]
    passed_on = {name: given[name] for name in ("weight_kind", "n_eff", "device")}
    passed_on |= {"unit": units[0] if units and len(units) == 1 else units or None, "meta": meta}
    return {"data": tables[: len(columns)]} | dict(zip(beside, tables[len(columns) :], strict=True)) | passed_on
