"""The labels that sort rows into groups, as an Arrow array."""

from __future__ import annotations

from typing import Any

import numpy as np

from rhohat.engine.devices import on_host
from rhohat.errors import InputError
from rhohat.samples.containers import Column, narwhals_of


def as_labels(labels: Any) -> Any:
    """Null where a label is missing."""
    import pyarrow as pa
    import pyarrow.compute as pc

    try:
        if isinstance(labels, Column):
            labels = np.ma.masked_array(labels.values, False if labels.hidden is None else labels.hidden)
        series = narwhals_of(labels)
        if series is not None:
            array = series.to_arrow()
        else:
            array = pa.array(
                labels if isinstance(labels, list | tuple) else np.asanyarray(on_host(labels)), from_pandas=True
            )
        array = pa.chunked_array([array] if isinstance(array, pa.Array) else array).combine_chunks()
        array = array.dictionary_decode() if pa.types.is_dictionary(array.type) else array
        array = array.cast(pa.large_string()) if pa.types.is_string_view(array.type) else array
        if pa.types.is_nested(array.type):
            raise TypeError("they are nested")
    except (TypeError, ValueError, pa.ArrowException) as error:
        raise InputError(f"by cannot be read as labels ({error}). Give one text or number for each row.") from None
    return pc.if_else(pc.is_nan(array), None, pc.add(array, 0.0)) if pa.types.is_floating(array.type) else array
