"""Records to and from files, in the format that the file's name asks for."""

from __future__ import annotations

import json
import os
from collections.abc import Callable
from pathlib import Path

from rhohat.errors import InputError
from rhohat.store import netcdf, parquet
from rhohat.store.atomic import replacing
from rhohat.store.record import Record, to_columns


def _write_csv(record: Record, path: Path) -> None:
    import pyarrow as pa
    import pyarrow.csv

    columns = {_as_text(name): values for name, values in to_columns(record.table).items()}
    texts = {name: list(map(_as_text, values)) for name, values in columns.items() if values.dtype.kind == "U"}
    pyarrow.csv.write_csv(pa.table(columns | texts), path)


def _as_text(text: str) -> str:
    """An apostrophe keeps a spreadsheet from running a name as a formula."""
    return f"'{text}" if text.startswith(("=", "+", "-", "@", "\t", "\r")) else str(text)


def _write_json(record: Record, path: Path) -> None:
    path.write_text(json.dumps(json.loads(record.manifest), indent=2) + "\n", encoding="ascii")


_WRITERS = {".nc": netcdf.write, ".parquet": parquet.write, ".csv": _write_csv, ".json": _write_json}
_READERS = {".nc": netcdf.read, ".parquet": parquet.read}


def writer_for(path: str | os.PathLike[str]) -> Callable[[Record, Path], None]:
    if (writer := _WRITERS.get(Path(path).suffix.lower())) is None:
        raise InputError(f"Cannot tell the format of {os.fspath(path)}. End its name in {', '.join(_WRITERS)}.")
    return writer


def holds_model(path: str | os.PathLike[str]) -> bool:
    return Path(path).suffix.lower() in _READERS


def write_record(record: Record, path: str | os.PathLike[str]) -> None:
    write = writer_for(path)
    with replacing(path) as draft:
        write(record, draft)


def read_record(path: str | os.PathLike[str]) -> Record:
    """Only numbers and JSON are read: nothing is unpickled or run."""
    file = Path(path)
    try:
        if not file.is_file():
            raise InputError("there is no such file. Check the path")
        if (read := _READERS.get(file.suffix.lower())) is None:
            raise InputError(f"only {' and '.join(_READERS)} files hold a whole result. Save it as one of those")
        return read(file.absolute())
    except InputError as error:
        raise type(error)(f"Cannot load {file}: {str(error).removesuffix('.')}.") from None
    except (OSError, ValueError, KeyError, TypeError, RuntimeError, AttributeError) as error:
        raise InputError(
            f"Cannot load {file}: it is truncated, damaged or of another format ({error}). Save the result again."
        ) from error
