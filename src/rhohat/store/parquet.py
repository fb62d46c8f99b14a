"""Parquet. The rows are the table, and the manifest and the model are in the file's metadata."""

from __future__ import annotations

import base64
import json
from pathlib import Path

import numpy as np

from rhohat.store.record import Record, check_version, header_of, record_from, to_columns

_LARGEST_METADATA = 2**31 - 1


def write(record: Record, path: Path) -> None:
    import pyarrow as pa
    import pyarrow.parquet as pq

    columns = to_columns(record.table)
    model = {
        name: {"shape": array.shape, "float64": base64.b64encode(array.astype("<f8").tobytes()).decode()}
        for name, array in record.arrays.items()
    }
    table = pa.table(columns)
    with pq.ParquetWriter(path, table.schema) as writer:
        writer.write_table(table)
        writer.add_key_value_metadata(header_of(record, columns) | {"rhohat_model": json.dumps(model)})


def read(path: Path) -> Record:
    import pyarrow.parquet as pq

    with pq.ParquetFile(path, thrift_string_size_limit=_LARGEST_METADATA) as file:
        header = {key.decode(): value.decode() for key, value in (file.metadata.metadata or {}).items()}
        check_version(header)
        table = file.read()
    arrays = {
        name: np.frombuffer(base64.b64decode(stored["float64"]), "<f8").astype(float).reshape(stored["shape"])
        for name, stored in json.loads(header["rhohat_model"]).items()
    }
    return record_from(header, arrays, {name: table[name].to_numpy() for name in table.column_names})
