"""What every kind of file is reduced to: named arrays that are read on demand."""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from fieldgate.errors import InputError
from fieldgate.readers.numbers import Array

UNNAMED = "the array"
MAX_NAMES_SHOWN = 12


@dataclass(frozen=True)
class Stored:
    shape: tuple[int, ...]
    read: Callable[[slice], Array]  # along the first axis
    axes: tuple[str, ...] = ()  # the dimensions' names, where the format has them
    # MATLAB alone: a read along the last axis, where its users stack their frames.
    read_last: Callable[[slice], Array] | None = None

    @staticmethod
    def of(array: Array) -> "Stored":
        return Stored(array.shape, lambda part: array[part] if array.ndim else array)

    def whole(self) -> Array:
        return self.read(slice(None))


# An entry is opened only when it is wanted, so an unreadable neighbour does no harm.
Contents = dict[str, Callable[[], Stored]]


def locate(wanted: Sequence[str], present: Sequence[str], what: str) -> list[int]:
    """Where each wanted name is. Case and spacing may differ, where that leaves no doubt."""
    places = []
    for name in wanted:
        found = matches(name, present)
        if not found:
            raise InputError(f"no {what} is named {name!r}; found {listing(present)}")
        if len(found) > 1:
            raise InputError(f"{name!r} could be {listing(present[i] for i in found)}; rename one")
        places.append(found[0])
    if len(set(places)) < len(set(wanted)):
        raise InputError(f"{listing(wanted)} need one {what} each; found {listing(present)}")
    return places


def matches(name: str, present: Sequence[str]) -> list[int]:
    for spell in (str, _plain):
        if found := [i for i, other in enumerate(present) if spell(other) == spell(name)]:
            return found
    return []


def listing(names: Iterable[str]) -> str:
    """Names from a file, short and escaped, for a message."""
    shown = [name if name == UNNAMED else repr(name[:40]) for name in names]
    more = ", ..." if len(shown) > MAX_NAMES_SHOWN else ""
    return ", ".join(shown[:MAX_NAMES_SHOWN]) + more or "none"


def dimensions(shape: Sequence[int]) -> str:
    return "×".join(map(str, shape)) or "a single number"


def _plain(name: str) -> str:
    return re.sub(r"[\s_()\[\]]+", "_", name.casefold()).strip("_/")
