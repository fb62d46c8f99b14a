"""NetCDF-4. The table is in the root group, by the CF conventions, and the model in the group `model`."""

from __future__ import annotations

import threading
from pathlib import Path

import numpy as np

from rhohat.errors import check_size
from rhohat.store.record import Record, check_version, header_of, record_from, to_dataset

_LIBRARY = threading.Lock()
"""The HDF5 library underneath is not thread-safe."""


def write(record: Record, path: Path) -> None:
    import xarray

    dataset = to_dataset(record.table, record.manifest)
    dataset.attrs |= header_of(record, {name: variable.values for name, variable in record.table.items()})
    model = xarray.Dataset(
        {name: ([f"{name}_{k}" for k in range(array.ndim)], array) for name, array in record.arrays.items()}
    )
    encoding = {name: _encoding(variable.values) for name, variable in record.table.items()}
    with _LIBRARY:
        try:
            dataset.to_netcdf(path, engine="netcdf4", encoding=encoding)
            model.to_netcdf(path, mode="a", group="model", engine="netcdf4")
        except RuntimeError as error:  # How netCDF4 reports a full disk.
            raise OSError(str(error)) from error


def read(path: Path) -> Record:
    import netCDF4

    with _LIBRARY, netCDF4.Dataset(path) as file:
        file.set_auto_maskandscale(False)
        header = {name: file.getncattr(name) for name in file.ncattrs()}
        check_version(header)
        model = file.groups["model"].variables
        check_size(sum(v.size for v in [*model.values(), *file.variables.values()]), "stored numbers", 2**31)
        times = {name for name, variable in file.variables.items() if variable.dtype == np.int64}
        columns = {name: variable[...] for name, variable in file.variables.items() if name not in times}
        return record_from(header, {name: np.asarray(variable[...]) for name, variable in model.items()}, columns)


def _encoding(values: np.ndarray) -> dict[str, object]:
    """Numbers are doubles, with no fill value. Times are the only integers, and all have one unit."""
    if values.dtype.kind not in "Mm":
        return {"dtype": "float64", "_FillValue": None}
    unit = {"us": "microseconds", "ns": "nanoseconds"}[np.datetime_data(values.dtype)[0]]
    return {"dtype": "int64", "units": f"{unit} since 1970-01-01" if values.dtype.kind == "M" else unit}
