"""HDF5, NetCDF and MATLAB files, through the libraries of the `formats` extra, and xarray."""

from collections.abc import Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from fieldgate.errors import InputError
from fieldgate.readers.names import listing
from fieldgate.readers.numbers import Array
from fieldgate.readers.stored import Contents, Coordinate, Stored, library

NO_VARIABLE = b"This is a netCDF dimension but not a netCDF variable"
CF_ATTRIBUTES = (
    *("_FillValue", "missing_value", "_Unsigned", "scale_factor", "add_offset", "units"),
    *("calendar", "ancillary_variables", "flag_meanings", "flag_values", "flag_masks"),
)
MIXED_CALENDARS = ("standard", "gregorian")  # Julian before 1583


def open_hdf5(path: Path) -> Contents:
    file = library("h5py").File(path, "r")
    contents: Contents = {}
    for name, dataset in _datasets(file, path.resolve().parent):
        if isinstance(dataset, InputError):
            contents[name] = partial(_raise, dataset)
            continue
        for member in dataset.dtype.names or [None]:  # a compound dataset is a table
            contents[f"{name}/{member}" if member else name] = partial(_hdf5, dataset, member)
    return contents


def open_netcdf(path: Path) -> Contents:
    h5py = library("h5py")
    if h5py.is_hdf5(path):
        with h5py.File(path, "r") as file:
            datasets = [dataset for _, dataset in _datasets(file, path.resolve().parent)]
            # The NetCDF library crashes on float16, lacks LZF, and follows any link.
            foreign = any(
                isinstance(d, InputError) or d.dtype == np.float16 or d.compression == "lzf"
                for d in datasets
            )
        if foreign:
            return open_hdf5(path)
    # An absolute path cannot be taken for a URL, which this library would fetch.
    # With weak references, the file closes as soon as nothing reads from it.
    root = library("netCDF4").Dataset(path.resolve(), keepweakref=True)
    if root.data_model == "NETCDF3_64BIT_DATA":
        raise InputError("a CDF-5 file cannot be checked for truncation; convert it: nccopy -k nc4")
    if root.disk_format == "NETCDF3":
        # Past the end of a truncated file this library reads zeros. SciPy's notices, and raises.
        with path.open("rb") as file:
            library("scipy.io").netcdf_file(file, mmap=True).close()
    return {name: partial(_netcdf, root, name) for name in _variable_names(root)}


def labelled_contents(data: Any) -> Contents:
    """The variables and coordinates of an xarray Dataset or DataArray."""
    variables = data.data_vars if hasattr(data, "data_vars") else {data.name or "field": data}
    return {str(name): partial(labelled, v) for name, v in {**variables, **data.coords}.items()}


def labelled(array: Any) -> Stored:
    """An xarray DataArray."""

    def coordinate(axis: str) -> Coordinate | None:
        return _coordinate(labelled(array.coords[axis])) if axis in array.coords else None

    def take(index: Any) -> Array:
        return _unpacked(
            np.asarray((array[index] if array.ndim else array).data), array.attrs, None
        )

    axes = tuple(map(str, array.dims))
    return Stored(array.shape, take, axes, take, coordinate, _unit(array.attrs), array.attrs)


def open_matlab(path: Path) -> Contents:
    matlab = library("scipy.io.matlab")
    if matlab.matfile_version(str(path))[0] == 2:  # version 7.3 is HDF5
        datasets = _datasets(library("h5py").File(path, "r"), path.resolve().parent)
        return {name: partial(_matlab_73, data) for name, data in datasets if name[0] != "#"}
    variables = matlab.loadmat(str(path))
    return {
        name: partial(_matlab, array)
        for key, value in variables.items()
        if not key.startswith("__")
        for name, array in _members(key, value)
    }


def _raise(error: InputError) -> Stored:
    raise error


def _datasets(group: Any, folder: Path, above: tuple[Any, ...] = ()) -> Iterator[tuple[str, Any]]:
    """Every dataset, through links too. One that cannot be reached is given as its error."""
    for name in group:
        linked = getattr(group.get(name, getlink=True), "filename", "")
        entry = group.get(name) if _lies_in(folder, linked) else None
        if entry is not None and hasattr(entry, "keys"):
            if entry.id not in (lineage := (*above, group.id)):
                yield from ((f"{name}/{n}", d) for n, d in _datasets(entry, folder, lineage))
        elif entry is None or not all(_lies_in(folder, part) for part in _storage(entry)):
            cause = "links to something that is absent, or outside this file's folder"
            yield name, InputError(f"{listing([name])} {cause}")
        elif getattr(entry, "shape", None) and not _is_bare_dimension(entry):
            yield name, entry


def _lies_in(folder: Path, name: str) -> bool:
    """A file from elsewhere must not be a way to read the rest of the disk."""
    return (folder / name).resolve().is_relative_to(folder)


def _storage(dataset: Any) -> list[str]:
    virtual = dataset.virtual_sources() if getattr(dataset, "is_virtual", False) else []
    external = [str(Path(name).resolve()) for name, *_ in getattr(dataset, "external", None) or []]
    return [source.file_name for source in virtual] + external


def _is_bare_dimension(dataset: Any) -> bool:
    return bool(np.bytes_(dataset.attrs.get("NAME", b"")).startswith(NO_VARIABLE))


def _hdf5(dataset: Any, member: str | None) -> Stored:
    if member:
        shape = dataset.shape + dataset.dtype[member].shape
        return Stored(shape, lambda part: _decoded(dataset.fields(member)[part]))
    attributes = {key: dataset.attrs[key] for key in CF_ATTRIBUTES if key in dataset.attrs}
    fill = (
        dataset.fillvalue
        if "_NCProperties" in dataset.file.attrs and dataset.dtype.itemsize > 1
        else None
    )
    scales, axes = {}, []
    for dimension in dataset.dims:
        scale = dimension[0] if len(dimension) else dataset if dataset.is_scale else None
        axes.append(dimension.label or ("" if scale is None else scale.name.rpartition("/")[2]))
        scales[axes[-1]] = dataset.parent.get(axes[-1]) if scale is None and axes[-1] else scale

    def coordinate(axis: str) -> Coordinate | None:
        scale = scales[axis]
        usable = getattr(scale, "ndim", 0) == 1 and not _is_bare_dimension(scale)
        return _coordinate(_hdf5(scale, None)) if usable else None

    def take(index: Any) -> Array:
        return _unpacked(dataset[index], attributes, fill or None)

    named = tuple(axes) if any(axes) else ()
    unit = _unit(attributes)
    return Stored(
        dataset.shape, take, named, take, coordinate, unit, attributes, identity=dataset.id
    )


def _decoded(array: Array) -> Array:
    if array.dtype.kind in "OS" and array.size:
        if isinstance(array.flat[0], bytes):
            return np.char.decode(array.astype("S"), "utf-8")
        if isinstance(array.flat[0], str):
            return array.astype("U")
    return array


def _variable_names(group: Any, prefix: str = "") -> Iterator[str]:
    yield from (prefix + name for name in group.variables)
    for name, child in group.groups.items():
        yield from _variable_names(child, f"{prefix}{name}/")


def _netcdf(root: Any, path: str) -> Stored:
    variable = root[path]
    attributes = {name: variable.getncattr(name) for name in variable.ncattrs()}
    fill = None
    if np.dtype(variable.dtype).kind in "fiu" and variable.dtype.itemsize > 1:  # as it masks
        fill = library("netCDF4").default_fillvals[variable.dtype.str[1:]]
    # The library would also mask what is outside valid_range: a faulty sensor would pass for a
    # missing one. And it would unpack in float32.
    variable.set_auto_maskandscale(False)
    characters = variable.dtype == "S1" and variable.ndim > 1  # NetCDF 3 keeps text as rows of them

    def take(index: Any) -> Array:
        raw = np.asarray(root[path][index])
        if raw.dtype == "S1":
            raw = library("netCDF4").chartostring(raw, encoding="utf-8")
        return _unpacked(raw, attributes, fill)

    def coordinate(axis: str) -> Coordinate | None:
        group = variable.get_dims()[variable.dimensions.index(axis)].group()
        named = axis in group.variables
        return _coordinate(_netcdf(root, f"{group.path}/{axis}".lstrip("/"))) if named else None

    kept = slice(-1 if characters else None)
    shape, axes = variable.shape[kept], variable.dimensions[kept]
    return Stored(shape, take, axes, take, coordinate, _unit(attributes), attributes)


def _coordinate(stored: Stored) -> Coordinate | None:
    return Coordinate(stored.whole(), stored.unit) if len(stored.shape) == 1 else None


def _unit(attributes: Mapping[str, Any]) -> str | None:
    """The units attribute. Another calendar is added to it, so that it is not read as dates."""
    unit, calendar = (_text(attributes.get(key, "")) for key in ("units", "calendar"))
    calendar = calendar.lower() or "standard"
    if " since " in unit and calendar != "proleptic_gregorian":
        year = unit.partition(" since ")[2].strip().partition("-")[0]
        if calendar not in MIXED_CALENDARS or not year.isdigit() or int(year) < 1583:
            return f"{unit} ({calendar} calendar)"
    return unit or None


def _text(attribute: Any) -> str:
    value = next(iter(np.ravel(attribute).tolist()), "")
    return (value.decode(errors="replace") if isinstance(value, bytes) else str(value)).strip()


def _unpacked(raw: Array, attributes: Mapping[str, Any], default_fill: Any) -> Array:
    """The CF conventions: fill values become NaN, and packed numbers are scaled in float64."""
    if raw.dtype.kind not in "fiu":
        return _decoded(raw)
    marks = (attributes.get("_FillValue", default_fill), attributes.get("missing_value"))
    gaps = [v for m in marks if m is not None for v in np.ravel(m) if v.dtype.kind in "fiu"]
    # Floats are compared at the stored precision, and integers exactly: −9999 is no uint8.
    with np.errstate(over="ignore"):
        missing = np.isin(raw, np.array(gaps, raw.dtype if raw.dtype.kind == "f" else None))
    if raw.dtype.kind == "i" and _text(attributes.get("_Unsigned", "")).lower() == "true":
        raw = raw.view(raw.dtype.str.replace("i", "u"))
    if "scale_factor" in attributes or "add_offset" in attributes:
        raw = raw * np.ravel(attributes.get("scale_factor", 1)).astype(np.float64)[0]
        raw += np.ravel(attributes.get("add_offset", 0)).astype(np.float64)[0]
    return np.where(missing, np.nan, raw) if missing.any() else raw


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
    return Stored.of(array, matlab=True)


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

    def take(index: tuple[slice, ...]) -> Array:
        return np.asarray(dataset[(..., *index[::-1])]).T

    return Stored(dataset.shape[::-1], lambda part: take((part,)), take=take, matlab=True)


def _matlab_text(dataset: Any) -> list[str]:
    return [row.astype("<u2").tobytes().decode("utf-16-le").rstrip() for row in dataset[()].T]
