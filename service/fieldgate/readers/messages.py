"""One message of a live feed: its source, its time, and its readings."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from fieldgate.errors import InputError
from fieldgate.readers.jsons import parse_json
from fieldgate.readers.names import flattened, matches

LONGEST_SOURCE = 200
TIME_KEYS = ("time", "timestamp")


class Message:
    """A JSON object, which may be in the envelope that `mosquitto_sub -F %j` puts around it."""

    def __init__(self, document: Any) -> None:
        if not isinstance(document, dict):
            raise InputError('a line is an object, such as {"time": ..., "readings": {...}}')
        self._topic: str | None = None
        self._received = None
        if isinstance(document.get("topic"), str) and "payload" in document:
            self._topic = document["topic"]
            self._received = document.get("tst")
            document = _opened(document["payload"])
        nests = (dict, list, np.ndarray)
        keys = [key for key in ("readings", "field") if isinstance(document.get(key), nests)]
        self._nested = document[keys[0]] if keys else None
        self._entries = flattened({k: v for k, v in document.items() if k not in keys[:1]})
        # One value, and nothing but the topic to say whose it is.
        self._tagged = bool(self._topic and matches("value", list(self._entries)))

    def source(self, key: str, needed: bool = True) -> str | None:
        """Where each sensor has a topic of its own, "topic" means what they share."""
        value = self._take([key])
        if value is None and key == "topic" and self._topic:
            value = self._topic.rpartition("/")[0] if self._tagged else self._topic
        if value is None and not needed:
            return None
        if type(value) not in (str, int) or not 0 < len(str(value)) <= LONGEST_SOURCE:
            raise InputError(f"the line needs {key!r}, a name of 1 to {LONGEST_SOURCE} characters")
        return str(value)

    def time(self, columns: Sequence[str]) -> Any:
        for keys in (columns, *zip(TIME_KEYS)):
            if (time := self._take(keys)) is not None:
                return time
        if self._received is None:
            raise InputError('the line has no "time"')
        return self._received

    def readings(self) -> Any:
        """What is left once the source and the time are taken, for `Gate.batch`."""
        if self._nested is None:
            return self._entries | ({"topic": self._topic} if self._tagged else {})
        if isinstance(self._nested, dict):
            return self._entries | self._nested
        if self._entries:
            raise InputError(
                f"unknown key {next(iter(self._entries))[:60]!r}: a line has time, and readings "
                "or field. To tell sources apart by a key, name it with --source"
            )
        return self._nested

    def _take(self, keys: Sequence[str]) -> Any:
        """The value of one key, or of a date and a time of day together."""
        present = list(self._entries)
        found = [present[at] for key in keys for at in matches(key, present, nested=True)[:1]]
        if len(set(found)) < len(keys):
            return None
        parts = list(map(self._entries.pop, found))
        return parts[0] if len(parts) == 1 else " ".join(map(str, parts))


def _opened(payload: Any) -> dict[str, Any]:
    if isinstance(payload, str) and payload.lstrip().startswith(("{", "[")):
        payload = parse_json(payload.encode())
    elif isinstance(payload, str):
        with suppress(InputError):  # such as ON, which has no quotes
            payload = parse_json(payload.encode())
    if isinstance(payload, dict):
        return payload
    return {"field" if isinstance(payload, list) else "value": payload}
