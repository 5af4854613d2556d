"""Reading fields, named arrays and columns of readings from a file of any known format."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from fieldgate.errors import InputError, TooLargeError
from fieldgate.readers import jsons, npy, scientific
from fieldgate.readers.columns import parse_columns
from fieldgate.readers.numbers import Array, as_numbers
from fieldgate.readers.stored import UNNAMED, Contents, Stored, dimensions, listing, locate, matches
from fieldgate.readers.tables import parse_grid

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


class _Misfit(InputError):
    """An array whose shape is not that of the fields."""


LONGEST_SIDE = 256  # of a gate's grid


@dataclass(frozen=True)
class Fields:
    """A file's fields, as an (n, *shape) array of floats that is read a slice at a time."""

    path: Path
    shape: tuple[int, ...]
    read: Callable[[slice], Array]

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, part: slice) -> Array:
        if not isinstance(part, slice) or part.step not in (None, 1):
            raise TypeError("fields are read by plain slices; [:] reads them all")
        with _reading(self.path):
            return as_numbers(self.read(part), "the array").reshape(-1, *self.shape[1:])

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.array(self[:], dtype, copy=copy)


def read_fields(
    path: str | Path,
    shape: tuple[int, ...] | None,
    name: str | Sequence[str] | None = None,
    usual_names: Sequence[str] = (),
) -> Fields:
    """The fields in the array of that name, or in one array for each component.

    Without a name, they are in the only array that fits the shape, or in `usual_names`.
    """
    path = Path(path)
    with _reading(path):
        if path.suffix.lower() in TABLES:
            if shape is not None and len(shape) != 2:
                raise InputError(f"a table holds one grid; the model needs {dimensions(shape)}")
            grid = parse_grid(path.read_bytes(), (shape[0], shape[1]) if shape else None)
            return _fit(path, Stored.of(grid), shape)
        contents = _open(path)
        names = [name] if isinstance(name, str) else name
        if not names and usual_names and all(_entries(contents, n) for n in usual_names):
            names = usual_names
        if not names:
            return _only_fit(path, contents, shape)
        arrays = _select(contents, names)
        if len(arrays) == 1:
            return _fit(path, arrays[0], shape)
        if shape is not None and shape[:-2] != (len(arrays),):
            raise InputError(f"{len(arrays)} arrays are named; the model needs {dimensions(shape)}")
        return _components([_fit(path, array, shape and shape[1:]) for array in arrays])


def read_arrays(path: str | Path, names: Sequence[str]) -> dict[str, Array]:
    """Named arrays as they are stored, text included. A lone unnamed array serves for one name."""
    path = Path(path)
    with _reading(path):
        if path.suffix.lower() in TABLES:
            return parse_columns(path.read_bytes(), names, labels=True)
        stored = _select(_open(path), names)
        arrays = {name: array.whole() for name, array in zip(names, stored, strict=True)}
        # MATLAB has no vectors, only matrices with one row or one column.
        vectors = {n: a.ravel() for n, a in arrays.items() if a.ndim == 2 and 1 in a.shape}
        return arrays | vectors if path.suffix.lower() == ".mat" else arrays


def read_columns(path: str | Path, names: Sequence[str]) -> dict[str, Array]:
    """Named readings as float64 columns of one length. A grid is paired with its axes."""
    path = Path(path)
    with _reading(path):
        if path.suffix.lower() in TABLES:
            return parse_columns(path.read_bytes(), names)
        stored = dict(zip(names, _select(_open(path), names), strict=True))
        full = max(stored.values(), key=lambda array: np.prod(array.shape))
        if 0 in full.shape:
            raise InputError("there are no readings")
        return {name: _spread(name, array, full) for name, array in stored.items()}


@contextmanager
def _reading(path: Path) -> Iterator[None]:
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


def _open(path: Path) -> Contents:
    with path.open("rb") as file:
        if not file.read(1):
            raise InputError("the file is empty")
    if path.suffix.lower() not in FORMATS:
        raise InputError(f"the name should end in one of {' '.join([*FORMATS, *TABLES])}")
    return FORMATS[path.suffix.lower()](path)


def _entries(contents: Contents, name: str) -> list[str]:
    """The entries that a name may mean: by their full path, or else inside any group."""
    keys = list(contents)
    found = matches(name, keys) or matches(name, [key.rpartition("/")[2] for key in keys])
    return [keys[index] for index in found]


def _select(contents: Contents, names: Sequence[str]) -> list[Stored]:
    keys = list(contents)
    if keys == [UNNAMED] and len(names) == 1:
        return [contents[keys[0]]()]
    paths = [found[0] if len(found := _entries(contents, name)) == 1 else name for name in names]
    return [contents[keys[place]]() for place in locate(paths, keys, "array")]


def _only_fit(path: Path, contents: Contents, shape: tuple[int, ...] | None) -> Fields:
    def may_fit(name: str) -> bool:
        try:
            _fit(path, contents[name](), shape)
        except Exception as error:  # a damaged array must not leave its neighbour to be chosen
            return not isinstance(error, _Misfit)
        return True

    names = [name for name in contents if name.casefold() in ("field", "fields")] or list(contents)
    candidates = list(filter(may_fit, names)) if len(names) > 1 else names
    if len(candidates) > 1:
        raise InputError(f"the fields could be {listing(candidates)}; name one with --field")
    if not candidates:
        found = ", ".join(f"{listing([n])} is {dimensions(contents[n]().shape)}" for n in names[:8])
        wanted = f" of {dimensions(shape)}" if shape else ""
        raise InputError(f"no array holds fields{wanted}: {found or 'there are none'}")
    return _fit(path, contents[candidates[0]](), shape)


def _fit(path: Path, array: Stored, shape: tuple[int, ...] | None) -> Fields:
    found = array.shape
    if shape is None:
        if len(found) not in (2, 3, 4):
            raise _Misfit(f"the array is {dimensions(found)}; expected grids")
        frames_last = array.read_last and len(found) > 2 and found[-1] > LONGEST_SIDE
        shape = found if len(found) == 2 else found[:-1] if frames_last else found[1:]
    if array.read_last and found[:-1] == shape:
        if found[1:] == shape:
            raise InputError(
                f"the array is {dimensions(found)}: its frames could be along the first axis or "
                "the last; save one frame more or fewer"
            )
        last = array.read_last
        array = Stored((found[-1], *shape), lambda part: np.moveaxis(last(part), -1, 0))
    if array.shape == shape:
        array = Stored.of(array.whole()[np.newaxis])
    if array.shape[1:] not in (shape, (1, *shape)):
        needed = dimensions(shape)
        raise _Misfit(f"the array is {dimensions(found)}; the model needs {needed} or n×{needed}")
    if not array.shape[0]:
        raise InputError("the array holds no fields")
    as_numbers(array.read(slice(1)), "the array")  # refuse text or booleans now, not mid-stream
    return Fields(path, (array.shape[0], *shape), array.read)


def _components(parts: list[Fields]) -> Fields:
    first = parts[0]
    if any(part.shape != first.shape for part in parts):
        shapes = ", ".join(dimensions(part.shape) for part in parts)
        raise InputError(f"the components differ in shape: {shapes}")
    shape = (len(first), len(parts), *first.shape[1:])
    return Fields(first.path, shape, lambda span: np.stack([p.read(span) for p in parts], axis=1))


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
