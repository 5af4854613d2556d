"""Opening a file of any known format, and reading its arrays or columns by name."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from fieldgate.errors import InputError, TooLargeError
from fieldgate.readers import jsons, npy, scientific
from fieldgate.readers.columns import parse_columns
from fieldgate.readers.numbers import Array, as_numbers
from fieldgate.readers.stored import UNNAMED, Contents, Stored, dimensions, locate, matches

TABLES = (".csv", ".tsv", ".txt", ".dat")
FORMATS: dict[str, Callable[[Path], Contents]] = {
    ".npy": npy.open_npy,
    ".npz": npy.open_npz,
    ".json": jsons.open_json,
    **dict.fromkeys((".jsonl", ".ndjson"), jsons.open_json_lines),
    **dict.fromkeys((".h5", ".hdf5", ".he5"), scientific.open_hdf5),
    **dict.fromkeys((".nc", ".nc4", ".cdf"), scientific.open_netcdf),
    ".mat": scientific.open_matlab,
}


def read_arrays(path: str | Path, names: Sequence[str]) -> dict[str, Array]:
    """Named arrays as they are stored, text included. A lone unnamed array serves for one name."""
    path = Path(path)
    with reading(path):
        if path.suffix.lower() in TABLES:
            return parse_columns(path.read_bytes(), names, labels=True)
        stored = select(open_file(path), names)
        arrays = {name: array.whole() for name, array in zip(names, stored, strict=True)}
        # MATLAB has no vectors, only matrices with one row or one column.
        vectors = {n: a.ravel() for n, a in arrays.items() if a.ndim == 2 and 1 in a.shape}
        return arrays | vectors if path.suffix.lower() == ".mat" else arrays


def read_columns(path: str | Path, names: Sequence[str]) -> dict[str, Array]:
    """Named readings as float64 columns of one length. A grid is paired with its axes."""
    path = Path(path)
    with reading(path):
        if path.suffix.lower() in TABLES:
            return parse_columns(path.read_bytes(), names)
        stored = dict(zip(names, select(open_file(path), names), strict=True))
        full = max(stored.values(), key=lambda array: np.prod(array.shape))
        if 0 in full.shape:
            raise InputError("there are no readings")
        return {name: _spread(name, array, full) for name, array in stored.items()}


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Whatever goes wrong becomes an error that names the file."""
    try:
        yield
    except InputError as error:
        raise type(error)(f"{path}: {error}") from error
    except (FileNotFoundError, IsADirectoryError, PermissionError) as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from error
    except MemoryError as error:
        raise TooLargeError(f"{path} does not fit in memory") from error
    except Exception as error:  # the formats' libraries share no base class of errors
        cause = repr(str(error)[:160])[1:-1]
        raise InputError(f"{path} is damaged, or not a {path.suffix} file: {cause}") from error


def open_file(path: Path) -> Contents:
    with path.open("rb") as file:
        if not file.read(1):
            raise InputError("the file is empty")
    if path.suffix.lower() not in FORMATS:
        raise InputError(f"the name should end in one of {' '.join([*FORMATS, *TABLES])}")
    return FORMATS[path.suffix.lower()](path)


def entries(contents: Contents, name: str) -> list[str]:
    """The entries that a name may mean: by their full path, or else inside any group."""
    keys = list(contents)
    found = matches(name, keys) or matches(name, [key.rpartition("/")[2] for key in keys])
    return [keys[index] for index in found]


def select(contents: Contents, names: Sequence[str]) -> list[Stored]:
    keys = list(contents)
    if keys == [UNNAMED] and len(names) == 1:
        return [contents[keys[0]]()]
    paths = [found[0] if len(found := entries(contents, name)) == 1 else name for name in names]
    return [contents[keys[place]]() for place in locate(paths, keys, "array")]


def _spread(name: str, array: Stored, full: Stored) -> Array:
    """One value for each entry of the largest array."""
    values = as_numbers(array.whole(), repr(name)).astype(np.float64)
    if array.axes and len(set(full.axes)) == len(full.axes) and set(array.axes) <= set(full.axes):
        order = [array.axes.index(axis) for axis in full.axes if axis in array.axes]
        lacking = [i for i, axis in enumerate(full.axes) if axis not in array.axes]
        return np.broadcast_to(np.expand_dims(values.transpose(order), lacking), full.shape).ravel()
    values = values.squeeze()
    grid = tuple(length for length in full.shape if length != 1)
    if values.shape == grid:
        return values.ravel()
    if values.ndim != 1 or len(values) not in grid:
        raise InputError(f"{name!r} is {dimensions(array.shape)}; others are {dimensions(grid)}")
    if grid.count(len(values)) > 1:
        raise InputError(
            f"{name!r} could run along either axis of the {dimensions(grid)} grid; "
            "save it with the grid's shape, as meshgrid gives it"
        )
    along = [-1 if length == len(values) else 1 for length in grid]
    return np.broadcast_to(values.reshape(along), grid).ravel()
