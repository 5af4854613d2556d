"""Finding a column, an array or a sheet by its name, and naming them in messages."""

import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from typing import Any

from fieldgate.errors import InputError, TooLargeError

UNNAMED = "the array"
MAX_NAMES_SHOWN = 12
LONGEST_NAME = 500
MOST_KEYS = 10_000


def locate(
    wanted: Sequence[str], present: Sequence[str], what: str, nested: bool = False
) -> list[int]:
    """Where each wanted name is. Case and spacing may differ, where that leaves no doubt."""
    places = []
    for name in wanted:
        found = [present[index] for index in matches(name, present, nested)]
        if not found:
            raise InputError(f"no {what} is named {name!r}; found {listing(present)}")
        if len(found) > 1:
            remedy = "rename one" if len(set(found)) == 1 else "give its exact name"
            raise InputError(f"{name!r} could be {listing(found)}; {remedy}")
        places.append(present.index(found[0]))
    if len(set(places)) < len(set(wanted)):
        raise InputError(f"{listing(wanted)} need one {what} each; found {listing(present)}")
    return places


def matches(name: str, present: Sequence[str], nested: bool = False) -> list[int]:
    """What a name may mean. Among `nested` names, "pressure" may mean "run/pressure"."""
    if present.count(name) == 1:
        return [present.index(name)]
    found = [i for i, other in enumerate(present) if plain_name(other) == plain_name(name)]
    if nested and not found:
        return matches(name, [other.rpartition("/")[2] for other in present])
    return found


def flattened(record: Mapping[Any, Any]) -> dict[str, Any]:
    """A record's entries, with those of the objects inside it as "outer/inner"."""
    entries: dict[str, Any] = {}

    def add(inner: Mapping[Any, Any], prefix: str) -> None:
        if len(entries) + len(inner) > MOST_KEYS:
            raise TooLargeError(f"a record has more than {MOST_KEYS:,} keys")
        for key, value in inner.items():
            name = f"{prefix}{key}"[:LONGEST_NAME]
            if isinstance(value, dict) and value:
                add(value, f"{name}/")
            else:
                entries[name] = value

    add(record, "")
    return entries


def listing(names: Iterable[str]) -> str:
    """Names from a file, short and escaped, for a message."""
    shown = [name if name == UNNAMED else repr(name[:40]) for name in names]
    more = ", ..." if len(shown) > MAX_NAMES_SHOWN else ""
    return ", ".join(shown[:MAX_NAMES_SHOWN]) + more or "none"


@lru_cache(maxsize=8192)
def plain_name(name: str) -> str:
    name = unicodedata.normalize("NFKC", name).casefold()
    return re.sub(r"[\s_()\[\]]+", "_", name).strip("_/")
