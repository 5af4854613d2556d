"""Finding a gate's fields in a file, among its arrays and along their axes."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from fieldgate.errors import InputError
from fieldgate.readers.files import TABLES, entries, open_file, reading, select
from fieldgate.readers.grids import parse_grid
from fieldgate.readers.numbers import Array, as_numbers
from fieldgate.readers.stored import Contents, Stored, dimensions, listing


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
        with reading(self.path):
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
    with reading(path):
        if path.suffix.lower() in TABLES:
            if shape is not None and len(shape) != 2:
                raise InputError(f"a table holds one grid; the model needs {dimensions(shape)}")
            grid = parse_grid(path.read_bytes(), (shape[0], shape[1]) if shape else None)
            return _fit(path, Stored.of(grid), shape)
        contents = open_file(path)
        names = [name] if isinstance(name, str) else name
        if not names and usual_names and all(entries(contents, n) for n in usual_names):
            names = usual_names
        if not names:
            return _only_fit(path, contents, shape)
        arrays = select(contents, names)
        if len(arrays) == 1:
            return _fit(path, arrays[0], shape)
        if shape is not None and shape[:-2] != (len(arrays),):
            raise InputError(f"{len(arrays)} arrays are named; the model needs {dimensions(shape)}")
        return _components([_fit(path, array, shape and shape[1:]) for array in arrays])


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
