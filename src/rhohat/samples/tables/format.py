"""What kind of table a file holds, and what the caller states about it."""

from __future__ import annotations

import codecs
from dataclasses import dataclass
from pathlib import Path
from typing import get_args

from rhohat.choices import TextKind
from rhohat.errors import InputError, check_choice

STANDARD_INPUT = Path("-")
_KINDS = {
    "text": (".csv", ".tsv", ".txt", ".dat"),
    "Parquet": (".parquet", ".pq"),
    "workbook": (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"),
    "NetCDF": (".nc", ".nc4"),
    "JSON Lines": (".jsonl", ".ndjson", ".json"),
    "npy": (".npy",),
}
_COMPRESSIONS = (".gz", ".bz2", ".xz", ".zst", ".lz4", ".zip")
SUFFIXES = {suffix for suffixes in _KINDS.values() for suffix in suffixes} - {".json", ".txt", ".dat"}
"""Of the files that count as tables in a folder."""


@dataclass(frozen=True)
class TableFormat:
    """None leaves a thing to be found from the file."""

    encoding: str = "utf-8"
    delimiter: str | None = None
    decimal: str | None = None
    header: bool | None = None
    date_format: str | None = None
    sheet: str | None = None
    format: str | None = None
    section: tuple[int, int] | None = None
    """Of a Parquet file, the range of row groups to read."""

    def __post_init__(self) -> None:
        if self.decimal not in (None, ".", ","):
            raise InputError("--decimal must be a point or a comma.")
        check_choice(self.format or "csv", "format", get_args(TextKind))
        named = {"\\t": "\t", "tab": "\t", "space": " "}
        object.__setattr__(self, "delimiter", delimiter := named.get(self.delimiter or "", self.delimiter))
        if delimiter is not None and not (len(delimiter) == 1 and delimiter.isascii() and delimiter not in '"\r\n\0'):
            raise InputError("--delimiter must be one ASCII character, 'tab' or 'space'.")
        try:
            "x".encode(self.encoding)
            object.__setattr__(self, "encoding", codecs.lookup(self.encoding).name)
        except (LookupError, ValueError):
            raise InputError(f"{self.encoding!r:.40} is no text encoding. Check --encoding.") from None


def kind_of(path: Path) -> str:
    """By its name. Whatever is not known counts as text."""
    suffix = (path.with_suffix("") if path.suffix.lower() in _COMPRESSIONS else path).suffix.lower()
    return next((kind for kind, suffixes in _KINDS.items() if suffix in suffixes), "text")


def is_compact(path: Path) -> bool:
    """Whether it is anything but plain text."""
    return path.suffix.lower() in _COMPRESSIONS or kind_of(path) not in ("text", "JSON Lines")
