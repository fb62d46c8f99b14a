"""`Record`: what a file holds, whatever its format."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from rhohat.arrays import Array, read_only
from rhohat.errors import ChecksumError, InputError

if TYPE_CHECKING:
    import xarray

FORMAT_VERSION = 1
BOUNDS = "bounds"
"""The dimension, of length 2, along which a cell's two edges lie."""


class Variable(NamedTuple):
    dims: tuple[str, ...]
    values: Array
    attrs: dict[str, Any]

    @classmethod
    def described(cls, values: Array, name: str, unit: str | None = None, dims: tuple[str, ...] = ("x",)) -> Variable:
        return cls(dims, values, {"long_name": name} | ({"units": unit} if unit else {}))


@dataclass(frozen=True)
class Record:
    kind: str
    manifest: str
    """As JSON text."""
    settings: dict[str, Any]
    arrays: dict[str, Array]
    """With `settings`, the model: all that `load` needs."""
    table: dict[str, Variable] = field(default_factory=dict)
    """The result for people and other programs."""
    attrs: dict[str, Any] = field(default_factory=dict)
    """The caller's own, for a format that has global attributes."""
    columns: Mapping[str, Array] = field(default_factory=dict)
    """The table's numbers, in a record that was read."""


def to_dataset(table: Mapping[str, Variable], manifest: str, attrs: Mapping[str, Any] | None = None) -> xarray.Dataset:
    """Its arrays are read-only views of the table's."""
    import xarray

    variables = {name: (v.dims, read_only(v.values), dict(v.attrs)) for name, v in table.items()}
    return xarray.Dataset(variables, attrs={**(attrs or {}), "Conventions": "CF-1.11", "manifest": manifest})


def to_columns(table: Mapping[str, Variable]) -> dict[str, Array]:
    """A flat table with a row for each cell of the last variable. The bounds of x become x_lower and x_upper."""
    dims, full, _ = list(table.values())[-1]
    columns = {}
    for name, (own, values, _) in table.items():
        parts = {name: values}
        if own[-1:] == (BOUNDS,):
            parts, own = {f"{own[0]}_lower": values[..., 0], f"{own[0]}_upper": values[..., 1]}, own[:-1]
        if own and set(own) <= set(dims):
            for label, part in parts.items():
                part = part.transpose(np.argsort([dims.index(dim) for dim in own]))
                spread = part[tuple(slice(None) if dim in own else None for dim in dims)]
                columns[label] = np.broadcast_to(spread, full.shape).ravel()
    return columns


def header_of(record: Record, columns: Mapping[str, Array]) -> dict[str, str]:
    """The texts that a file carries beside its arrays. `columns` is the table as this file stores it."""
    header = {
        "rhohat_format": str(FORMAT_VERSION),
        "rhohat_kind": record.kind,
        "rhohat_settings": json.dumps(record.settings, allow_nan=False),
        "manifest": record.manifest,
    }
    return header | {"rhohat_checksum": _checksum(header.values(), record.arrays, columns)}


def check_version(header: Mapping[str, Any]) -> None:
    if "rhohat_format" not in header:
        raise InputError("rhohat did not write it. Pass a file from save or from the option -o")
    if str(header["rhohat_format"]) != str(FORMAT_VERSION):
        raise InputError(
            f"it has format version {header['rhohat_format']!s:.20}, and this release reads version "
            f"{FORMAT_VERSION}. Upgrade rhohat"
        )


def record_from(header: Mapping[str, Any], arrays: dict[str, Array], columns: Mapping[str, Array]) -> Record:
    texts = [str(header[name]) for name in ("rhohat_format", "rhohat_kind", "rhohat_settings", "manifest")]
    if header["rhohat_checksum"] != _checksum(texts, arrays, columns):
        raise ChecksumError("its checksum does not match, so it was damaged or edited. Save the result again")
    return Record(texts[1], texts[3], json.loads(texts[2]), arrays, columns=columns)


def _checksum(texts: Iterable[str], *groups: Mapping[str, Array]) -> str:
    digest = hashlib.sha256(json.dumps(list(texts)).encode())
    for arrays in groups:
        for name, array in sorted(arrays.items()):
            if array.dtype.kind == "f":  # Each format has its own way to store times and text.
                digest.update(f"{name}{array.shape}".encode())
                digest.update(np.ascontiguousarray(array, dtype="<f8").data)
    return digest.hexdigest()


def with_prefix(arrays: Mapping[str, Array], prefix: str) -> dict[str, Array]:
    """The arrays of one part of a model, under their own names."""
    return {name.removeprefix(prefix): array for name, array in arrays.items() if name.startswith(prefix)}
