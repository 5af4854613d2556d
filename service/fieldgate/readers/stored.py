"""What every kind of file is reduced to: named arrays that are read on demand."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from importlib import import_module
from typing import Any, Literal, NamedTuple

from fieldgate.errors import InputError
from fieldgate.readers.numbers import Array

Dates = Literal["day-first", "month-first", "excel"]


@dataclass(frozen=True)
class Options:
    """What a file may leave in doubt, and only its owner knows."""

    encoding: str | None = None  # of text without a byte-order mark; UTF-8 by default
    dates: Dates | None = None
    sheet: str | None = None
    as_stored: bool = False  # ignore the names, coordinates and units of arrays
    zone: str | None = None  # of dates that name none


DEFAULTS = Options()


class Coordinate(NamedTuple):
    values: Array
    unit: str | None


@dataclass(frozen=True)
class Stored:
    shape: tuple[int, ...]
    read: Callable[[slice], Array]  # along the first axis
    axes: tuple[str, ...] = ()  # the dimensions' names, where the format has them
    take: Callable[[tuple[slice, ...]], Array] | None = None  # along any, where the format can
    coordinate: Callable[[str], Coordinate | None] = lambda axis: None
    unit: str | None = None
    attributes: Mapping[str, Any] = field(default_factory=dict)
    matlab: bool = False  # its users stack frames along the last axis
    identity: Hashable = None  # shared by the links to one array

    @staticmethod
    def of(array: Array, **labels: Any) -> "Stored":
        return Stored(array.shape, lambda part: array[part] if array.ndim else array, **labels)

    def whole(self) -> Array:
        return self.read(slice(None))

    def along(self, axis: int, part: slice) -> Array:
        if axis == 0:
            return self.read(part)
        index = (*[slice(None)] * axis, part)
        return self.take(index) if self.take else self.whole()[index]


# An entry is opened only when it is wanted, so an unreadable neighbour does no harm.
Contents = dict[str, Callable[[], Stored]]


def dimensions(shape: Sequence[int]) -> str:
    return "×".join(map(str, shape)) or "a single number"


def library(name: str) -> Any:
    try:
        return import_module(name)
    except ImportError as error:
        raise InputError("this format needs the formats extra: pip install '.[formats]'") from error
