"""HDF5, NetCDF and MATLAB files, through the libraries of the `formats` extra."""

from collections.abc import Iterator
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

from fieldgate.errors import InputError
from fieldgate.readers.numbers import Array
from fieldgate.readers.stored import Contents, Stored, listing

PACKING = {"_FillValue", "missing_value", "scale_factor", "add_offset"}


def open_hdf5(path: Path) -> Contents:
    file = _library("h5py").File(path, "r")
    datasets = dict(_datasets(file))
    if any(PACKING & set(dataset.attrs) for dataset in datasets.values()):
        return open_netcdf(path)  # the NetCDF library knows these conventions, and reads HDF5
    contents: Contents = {}
    for name, dataset in datasets.items():
        for member in dataset.dtype.names or [None]:  # a compound dataset is a table
            contents[f"{name}/{member}" if member else name] = partial(_hdf5, dataset, member)
    return contents


def open_netcdf(path: Path) -> Contents:
    # An absolute path cannot be taken for a URL, which this library would fetch.
    root = _library("netCDF4").Dataset(path.resolve())
    if root.data_model == "NETCDF3_64BIT_DATA":
        raise InputError("a CDF-5 file cannot be checked for truncation; convert it: nccopy -k nc4")
    if root.disk_format == "NETCDF3":
        # Past the end of a truncated file this library reads zeros. SciPy's notices, and raises.
        with path.open("rb") as file:
            _library("scipy.io").netcdf_file(file, mmap=True).close()
    return {name: partial(_netcdf, variable) for name, variable in _variables(root)}


def open_matlab(path: Path) -> Contents:
    matlab = _library("scipy.io.matlab")
    if matlab.matfile_version(str(path))[0] == 2:  # version 7.3 is HDF5
        datasets = _datasets(_library("h5py").File(path, "r"))
        return {name: partial(_matlab_73, data) for name, data in datasets if name[0] != "#"}
    variables = matlab.loadmat(str(path))
    return {
        name: partial(_matlab, array)
        for key, value in variables.items()
        if not key.startswith("__")
        for name, array in _members(key, value)
    }


def _library(name: str) -> Any:
    try:
        return import_module(name)
    except ImportError as error:
        raise InputError("this format needs the formats extra: pip install '.[formats]'") from error


def _datasets(file: Any) -> list[tuple[str, Any]]:
    names: list[str] = []
    file.visit(names.append)
    return [(name, file[name]) for name in names if getattr(file[name], "shape", None)]


def _hdf5(dataset: Any, member: str | None) -> Stored:
    source = dataset.fields(member) if member else dataset
    dtype = dataset.dtype[member] if member else dataset.dtype
    return Stored(dataset.shape + dtype.shape, lambda part: _decoded(source[part]))


def _decoded(array: Array) -> Array:
    if array.dtype.kind in "OS" and array.size:
        if isinstance(array.flat[0], bytes):
            return np.char.decode(array.astype("S"), "utf-8")
        if isinstance(array.flat[0], str):
            return array.astype("U")
    return array


def _variables(group: Any, prefix: str = "") -> Iterator[tuple[str, Any]]:
    yield from ((prefix + name, variable) for name, variable in group.variables.items())
    for name, child in group.groups.items():
        yield from _variables(child, f"{prefix}{name}/")


def _netcdf(variable: Any) -> Stored:
    # The library would also mask what is outside valid_range, or equal to an undeclared default
    # fill such as 65535: a saturated sensor would pass for a missing one.
    attributes = {name: variable.getncattr(name) for name in variable.ncattrs()}
    gaps = [
        np.ravel(attributes[key]) for key in ("_FillValue", "missing_value") if key in attributes
    ]
    if np.dtype(variable.dtype).kind == "f" and "_FillValue" not in attributes:
        gaps.append(np.ravel(variable.get_fill_value() or np.nan))  # 9.97e36: never written
    variable.set_auto_maskandscale(False)

    def read(part: slice) -> Array:
        raw = np.asarray(variable[part])
        if raw.dtype == "S1":  # NetCDF 3 keeps text as rows of characters
            raw = _library("netCDF4").chartostring(raw, encoding="utf-8")
        if raw.dtype.kind not in "fiu":
            return _decoded(raw)
        missing = np.isin(raw, np.concatenate(gaps).astype(raw.dtype) if gaps else [])
        if raw.dtype.kind == "i" and str(attributes.get("_Unsigned")).lower() == "true":
            raw = raw.view(raw.dtype.str.replace("i", "u"))
        if "scale_factor" in attributes or "add_offset" in attributes:
            raw = raw * np.float64(attributes.get("scale_factor", 1))
            raw += np.float64(attributes.get("add_offset", 0))
        return np.where(missing, np.nan, raw) if missing.any() else raw

    return Stored(variable.shape, read, variable.dimensions)


def _members(name: str, value: Any) -> Iterator[tuple[str, Any]]:
    """A variable, or the arrays inside a struct."""
    if isinstance(value, np.ndarray) and value.dtype.names and value.size == 1:
        for member in value.dtype.names:
            yield from _members(f"{name}/{member}", value.flat[0][member])
    else:
        yield name, value


def _matlab(value: Any) -> Stored:
    array = np.asarray(value.toarray() if hasattr(value, "toarray") else value)
    if array.dtype.kind == "O" and array.size:  # a cell array, of labels or of frames
        cells = [np.asarray(cell) for cell in array.ravel(order="F")]
        if all(cell.dtype.kind == "U" for cell in cells):
            return Stored.of(np.array(["".join(cell.flat) for cell in cells]))
        if len({cell.shape for cell in cells}) == 1:
            return Stored.of(np.stack(cells))
    if array.dtype.kind == "U":  # the rows of a character matrix are padded
        return Stored.of(np.char.rstrip(array))
    return Stored(array.shape, lambda part: array[part], read_last=lambda part: array[..., part])


def _matlab_73(dataset: Any) -> Stored:
    """MATLAB writes column by column, so HDF5 sees its axes reversed."""
    kind = np.bytes_(dataset.attrs.get("MATLAB_class", b"double")).decode()
    if kind == "char":
        return Stored.of(np.array(_matlab_text(dataset)))
    if kind == "cell":
        cells = [_matlab_73(dataset.file[reference]).whole() for reference in dataset[()].flat]
        return Stored.of(np.concatenate(cells) if cells[0].dtype.kind == "U" else np.stack(cells))
    if "MATLAB_empty" in dataset.attrs or "MATLAB_object_decode" in dataset.attrs:
        raise InputError(f"{listing([dataset.name])} is empty or an object; expected numbers")
    return Stored(
        dataset.shape[::-1],
        lambda part: dataset[..., part].T,
        read_last=lambda part: dataset[part].T,
    )


def _matlab_text(dataset: Any) -> list[str]:
    return [row.astype("<u2").tobytes().decode("utf-16-le").rstrip() for row in dataset[()].T]
