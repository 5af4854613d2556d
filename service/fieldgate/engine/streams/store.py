"""Where the state of streams is kept: what the SQLite file and Redis both do."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import IntEnum
from typing import Protocol

from fieldgate.errors import FieldgateError

# A source's summary, which is short and differs at every change; its history; and its verdicts.
Stored = tuple[bytes, bytes, bytes]
NOTHING: Stored = (b"", b"", b"")

BeforeSaving = Callable[[list[bool]], None]


class StoreError(FieldgateError):
    """The store is away, full or damaged."""

    status = 503


class Flag(IntEnum):
    """Why the metrics name a source. The lower come first."""

    FAULTY = 0
    MUTED = 1


@dataclass(slots=True)
class Change:
    key: str
    expected: bytes  # the summary that was loaded, or nothing for a new source
    stored: Stored
    flag: Flag | None = None
    pinned: bool = False  # it never expires
    due: float | None = None  # the time after which it counts as silent
    actions: bytes = b""  # the list of operators' actions, if it has changed


class Store(Protocol):
    """Each method is atomic for a key, safe on any thread, and may raise StoreError."""

    def load(self, keys: Sequence[str]) -> list[Stored | None]:
        """None stands for a state that is damaged."""

    def save(self, changes: Sequence[Change], before: BeforeSaving | None = None) -> list[bool]:
        """Which were saved: not those that someone else has changed since they were loaded.

        `before` is told the same beforehand, while nobody else can change those keys.
        """

    def actions(self, key: str) -> bytes:
        """These are kept apart, so that no frame pays for them."""

    def delete(self, key: str) -> bool: ...

    def expire(self, idle_seconds: float) -> list[str]:
        """Drop the keys that have not been saved for so long, unless they are pinned."""

    def usage(self) -> tuple[int, int]:
        """The number of keys, and their bytes."""

    def check(self) -> None:
        """Raise unless the store takes writes."""

    def summaries(self, prefix: str) -> dict[str, bytes]: ...

    def flagged(self, most: int) -> dict[str, bytes]:
        """The summaries of the flagged keys."""

    def overdue(self, now: float, most: int) -> dict[str, bytes]:
        """The summaries of the keys that were last to fall silent."""
