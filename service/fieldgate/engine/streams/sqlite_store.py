"""The store of one machine: an SQLite file, which any number of its processes may open.

A save outlives a kill of the process. A power cut can lose the last saves, but not the file.
"""

import os
import sqlite3
import tempfile
import threading
import time
import zlib
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from itertools import chain
from pathlib import Path
from typing import Any

from fieldgate.engine.streams.store import NOTHING, BeforeSaving, Change, Stored, StoreError

APPLICATION_ID = int.from_bytes(b"fgst")
FORMAT = 1
LOG_MAGIC = b"\x37\x7f\x06"
LOCK_SECONDS = 5
ROWS_AT_ONCE = 250
PROBE_BYTES = 2**16
# A cache and a log of 64 MB each, so that a fleet's pages are seldom read or copied back.
SETTINGS = (
    "synchronous = NORMAL",
    "cache_size = -64000",
    "wal_autocheckpoint = 16000",
    "secure_delete = OFF",
)

# Searches read only the short rows of `sources`, so that no save has an index to keep up.
SCHEMA = f"""
PRAGMA application_id = {APPLICATION_ID};
PRAGMA user_version = {FORMAT};
CREATE TABLE sources (
    key TEXT PRIMARY KEY, summary BLOB, saved REAL, flag INT, pinned INT, due REAL
) WITHOUT ROWID;
CREATE TABLE states (key TEXT PRIMARY KEY, checksum INT, history BLOB, answers BLOB);
CREATE TABLE probe (id INTEGER PRIMARY KEY, filler BLOB);
CREATE TABLE actions (key TEXT PRIMARY KEY, actions BLOB);
CREATE TRIGGER forget AFTER DELETE ON sources BEGIN
    DELETE FROM states WHERE key = old.key;
    DELETE FROM actions WHERE key = old.key;
END;
"""
LOAD = """SELECT key, summary, history, answers, checksum
    FROM sources LEFT JOIN states USING (key) WHERE key IN ({})"""
SAVE_SOURCES = "REPLACE INTO sources VALUES {}"
SAVE_STATES = """INSERT INTO states VALUES {} ON CONFLICT (key) DO UPDATE
    SET checksum = excluded.checksum, history = excluded.history, answers = excluded.answers"""
SAVE_ACTIONS = "REPLACE INTO actions VALUES {}"
USAGE = """SELECT (SELECT count(*) FROM sources), (page_count - freelist_count) * page_size
    FROM pragma_page_count, pragma_freelist_count, pragma_page_size"""
REMEDY = "Restore it, or delete it to start every source afresh"


class SqliteStore:
    """Without a path, it is in memory. A file that is absent is made."""

    def __init__(self, path: Path | None = None) -> None:
        self._path = path
        self._lock = threading.Lock()
        with self._calling():
            if path and not path.exists():
                _create(path)
            elif path and _log_is_damaged(path):
                raise StoreError(f"{path}-wal, a part of the state file, is damaged. {REMEDY}")
            self._database = sqlite3.connect(
                path or ":memory:", LOCK_SECONDS, isolation_level=None, check_same_thread=False
            )
            if path is None:
                self._database.executescript(SCHEMA)
                return
            self._file = path.stat()
            if self._pragma("application_id") != APPLICATION_ID:
                raise StoreError(f"{path} is empty, or is no state file of fieldgate's. {REMEDY}")
            if self._pragma("user_version") != FORMAT:
                raise StoreError(f"the state file {path} needs a newer fieldgate")
            for setting in SETTINGS:
                self._pragma(setting)

    def verify(self) -> None:
        """Read the whole file, and raise if it is damaged."""
        with self._calling():
            if self._pragma("integrity_check(1)") != "ok":
                raise StoreError(f"the state file {self._path} is damaged. {REMEDY}")

    def close(self) -> None:
        with self._calling():
            self._database.close()

    def load(self, keys: Sequence[str]) -> list[Stored | None]:
        found: dict[str, Stored | None] = {}
        with self._calling():
            for key, summary, history, answers, checksum in self._with_keys(LOAD, keys):
                stored = summary, history, answers
                is_sound = checksum is not None and checksum == _checksum(stored)
                found[key] = stored if is_sound else None
        return [found.get(key, NOTHING) for key in keys]

    def save(self, changes: Sequence[Change], before: BeforeSaving | None = None) -> list[bool]:
        keys = [change.key for change in changes]
        now = time.time()
        with self._calling(), self._database:
            self._database.execute("BEGIN IMMEDIATE")
            present = dict(
                self._with_keys("SELECT key, summary FROM sources WHERE key IN ({})", keys)
            )
            saved = [present.get(change.key, b"") == change.expected for change in changes]
            kept = [change for change, is_saved in zip(changes, saved, strict=True) if is_saved]
            sources = [(c.key, c.stored[0], now, c.flag, c.pinned, c.due) for c in kept]
            states = [(c.key, _checksum(c.stored), *c.stored[1:]) for c in kept]
            self._with_rows(SAVE_SOURCES, sources)
            self._with_rows(SAVE_STATES, states)
            self._with_rows(SAVE_ACTIONS, [(c.key, c.actions) for c in kept if c.actions])
            if before:
                before(saved)
        return saved

    def actions(self, key: str) -> bytes:
        rows = self._query("SELECT actions FROM actions WHERE key = ?", key)
        return rows[0][0] if rows else b""

    def delete(self, key: str) -> bool:
        return bool(self._query("DELETE FROM sources WHERE key = ? RETURNING 1", key))

    def expire(self, idle_seconds: float) -> list[str]:
        statement = "DELETE FROM sources WHERE saved < ? AND NOT pinned RETURNING key"
        dropped = self._query(statement, time.time() - idle_seconds)
        self._query("PRAGMA wal_checkpoint")  # which bounds what a power cut can lose
        return [key for (key,) in dropped]

    def usage(self) -> tuple[int, int]:
        ((count, size),) = self._query(USAGE)
        return count, size

    def check(self) -> None:
        self._query("REPLACE INTO probe VALUES (0, randomblob(?))", PROBE_BYTES)
        with self._calling():
            if self._path and not os.path.samestat(self._file, self._path.stat()):
                raise StoreError(f"the state file {self._path} was replaced; restart the server")

    def summaries(self, prefix: str) -> dict[str, bytes]:
        statement = "SELECT key, summary FROM sources WHERE substr(key, 1, length(?1)) = ?1"
        return dict(self._query(statement, prefix))

    def flagged(self, most: int) -> dict[str, bytes]:
        statement = "SELECT key, summary FROM sources WHERE flag NOT NULL ORDER BY flag LIMIT ?"
        return dict(self._query(statement, most))

    def overdue(self, now: float, most: int) -> dict[str, bytes]:
        statement = "SELECT key, summary FROM sources WHERE due < ? ORDER BY due DESC LIMIT ?"
        return dict(self._query(statement, now, most))

    def _pragma(self, text: str) -> Any:
        rows = self._database.execute(f"PRAGMA {text}").fetchall()
        return rows and rows[0][0]

    def _query(self, statement: str, *values: Any) -> list[Any]:
        with self._calling():
            return self._database.execute(statement, values).fetchall()

    def _with_keys(self, statement: str, keys: Sequence[str]) -> Iterator[Any]:
        for start in range(0, len(keys), ROWS_AT_ONCE):
            part = keys[start : start + ROWS_AT_ONCE]
            yield from self._database.execute(statement.format(",".join("?" * len(part))), part)

    def _with_rows(self, statement: str, rows: Sequence[tuple[Any, ...]]) -> None:
        """Unlike `executemany`, this does not wait for the GIL again after each row."""
        for start in range(0, len(rows), ROWS_AT_ONCE):
            part = rows[start : start + ROWS_AT_ONCE]
            marks = ",".join([f"({','.join('?' * len(part[0]))})"] * len(part))
            self._database.execute(statement.format(marks), list(chain(*part)))

    @contextmanager
    def _calling(self) -> Iterator[None]:
        try:
            with self._lock:
                yield
        except (sqlite3.OperationalError, OSError) as error:
            raise StoreError(
                f"the state file {self._path} cannot be used ({error}). Check that its disk has "
                "room and can be written, or choose another place with --state"
            ) from error
        except sqlite3.DatabaseError as error:
            message = f"the state file {self._path} is damaged ({error}). {REMEDY}"
            raise StoreError(message) from error


def _create(path: Path) -> None:
    """The file appears whole, so that one which is found empty is known to be damaged."""
    for suffix in ("-wal", "-shm"):  # of a deleted file, which SQLite would apply to this one
        Path(f"{path}{suffix}").unlink(missing_ok=True)
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".", dir=path.parent) as folder:
        staged = Path(folder, path.name)
        staged.touch(mode=0o600)
        with closing(sqlite3.connect(staged)) as database:
            database.executescript(f"{SCHEMA} PRAGMA journal_mode = WAL;")
        with suppress(FileExistsError):  # another process was quicker
            path.hardlink_to(staged)


def _log_is_damaged(path: Path) -> bool:
    """SQLite would ignore such a log, and with it the last saves before a kill."""
    with suppress(FileNotFoundError), Path(f"{path}-wal").open("rb") as log:
        return log.read(len(LOG_MAGIC)) not in (b"", LOG_MAGIC)
    return False


def _checksum(stored: Stored) -> int:
    """SQLite checks its own structure, but not the values in it."""
    summary, history, answers = stored
    return zlib.crc32(answers, zlib.crc32(history, zlib.crc32(summary)))
