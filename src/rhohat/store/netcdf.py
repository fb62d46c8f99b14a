"""NetCDF-4. The table is in the root group, by the CF conventions, and the model in the group `model`."""

from __future__ import annotations

from pathlib import Path

import numpy as np

from rhohat.engine.locks import NETCDF_LOCK, in_netcdf
from rhohat.errors import check_size
from rhohat.store.record import Record, Variable, check_version, header_of, record_from, to_dataset


def write(record: Record, path: Path) -> None:
    import xarray

    dataset = to_dataset(record.table, record.manifest, record.attrs)
    encoding = {name: _encoding(variable) for name, variable in record.table.items()}
    doubles = {name: record.table[name].values for name in encoding if encoding[name].get("dtype") == "float64"}
    dataset.attrs |= header_of(record, doubles)
    model = xarray.Dataset(
        {name: ([f"{name}_{k}" for k in range(array.ndim)], array) for name, array in record.arrays.items()}
    )
    with NETCDF_LOCK:
        try:
            dataset.to_netcdf(path, engine="netcdf4", encoding=encoding)
            if record.arrays:
                model.to_netcdf(path, mode="a", group="model", engine="netcdf4")
        except RuntimeError as error:  # How netCDF4 reports a full disk.
            raise OSError(str(error)) from error


def read(path: Path) -> Record:
    import netCDF4

    with in_netcdf(), netCDF4.Dataset(path) as file:
        file.set_auto_maskandscale(False)
        header = {name: file.getncattr(name) for name in file.ncattrs()}
        check_version(header)
        model = file.groups["model"].variables if "model" in file.groups else {}
        check_size(sum(v.size for v in [*model.values(), *file.variables.values()]), "stored numbers", 2**31)
        columns = {name: np.asarray(v[...]) for name, v in file.variables.items() if v.dtype == np.float64}
        return record_from(header, {name: np.asarray(variable[...]) for name, variable in model.items()}, columns)


def _encoding(variable: Variable) -> dict[str, object]:
    """Results are doubles, with a fill value only if one is missing. Times all have one unit."""
    values = variable.values
    if values.dtype.kind == "f":
        return {"dtype": "float64", "_FillValue": np.nan if np.isnan(values.min()) else None}
    if values.dtype.kind not in "Mm":
        return {}
    unit = {"us": "microseconds", "ns": "nanoseconds"}[np.datetime_data(values.dtype)[0]]
    return {"dtype": "int64", "units": f"{unit} since 1970-01-01" if values.dtype.kind == "M" else unit}
