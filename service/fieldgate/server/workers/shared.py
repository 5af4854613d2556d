"""What all the workers of a server have in common."""

import atexit
import hashlib
import itertools
import shutil
import tempfile
import time
from collections.abc import Callable
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout
from platformdirs import user_state_path

from fieldgate.engine.streams.sqlite_store import SqliteStore
from fieldgate.engine.streams.store import Store
from fieldgate.engine.streams.streams import Policy, Streams
from fieldgate.errors import InputError
from fieldgate.observe import instruments, logs
from fieldgate.observe.audit import Audit
from fieldgate.observe.audit_files import AuditFolder
from fieldgate.server.settings import Settings

MEGABYTE = 10**6
# Of the recent rejections that are kept for the page. A camera's bundle alone can be larger than
# the first figure, so a bundle counts for at most the second.
RECENT_BYTES = 128 * MEGABYTE
RECENT_BUNDLE_BYTES = 16 * MEGABYTE


@dataclass
class Shared:
    started: float
    audit_folder: Path | None
    state_file: Path | None  # None with Redis
    measure: Callable[[], instruments.Snapshot] = instruments.snapshot
    recent: Callable[[], dict[str, Any]] | None = None  # the rates that a supervisor keeps
    sources: int = 0  # in that file at the start
    held: ExitStack = field(default_factory=ExitStack)  # until the server stops

    @classmethod
    def create(cls, settings: Settings, port: int | None) -> "Shared":
        """`port` is the one that clients know the server by, if it has a fixed one."""
        shared = cls(time.time(), _audit_folder(settings), None)
        state = settings.state.get_secret_value() if settings.state else None
        if state is None:
            shared.state_file = _own_state_file(settings, port, shared.held)
        elif "://" not in state:
            shared.state_file = Path(state).expanduser().absolute()
        if shared.state_file:
            with closing(SqliteStore(shared.state_file)) as store:
                store.verify()
                shared.sources, _ = store.usage()
        return shared

    def announce(self) -> None:
        if self.state_file:
            message = f"{self.state_file} holds the streams of {self.sources} sources"
            logs.info("state", message, file=self.state_file, sources=self.sources)

    def streams(self, settings: Settings, audit: Audit | None) -> Streams:
        store: Store
        if self.state_file or not settings.state:
            store = self.held.enter_context(closing(SqliteStore(self.state_file)))
        else:
            from fieldgate.engine.streams.redis_store import RedisStore  # slow to import

            store = RedisStore(settings.state.get_secret_value())
        size = settings.state_megabytes * MEGABYTE
        policy = Policy(settings.max_streams, size, settings.idle_seconds, settings.silent_seconds)
        return Streams(store, policy, audit)

    def audit(self, settings: Settings) -> Audit | None:
        path = self.audit_folder
        if path is None:
            return None
        if settings.audit:
            return Audit(AuditFolder(path, settings.audit_megabytes * MEGABYTE, settings.workers))
        recent = AuditFolder(path, RECENT_BYTES, settings.workers, RECENT_BUNDLE_BYTES)
        return Audit(recent, complete=False)


def _own_state_file(settings: Settings, port: int | None, held: ExitStack) -> Path:
    """Sources know a server by its port, which outlasts a move of its models or an upgrade.

    A server without one takes the first free file among those for its folder of models.
    """
    folder = user_state_path("fieldgate")
    models = hashlib.sha256(bytes(settings.models.absolute())).hexdigest()[:8]
    names = [f"port-{port}"] if port else (f"models-{models}-{n}" for n in itertools.count(1))
    for name in names:
        try:
            held.enter_context(FileLock(folder / f"{name}.lock", blocking=False))
        except Timeout:
            continue
        except OSError as error:
            raise InputError(
                f"cannot keep the state of streams in {folder}: {error.strerror}; "
                "give --state a file that can be written"
            ) from error
        return folder / f"{name}.sqlite"
    raise InputError(f"another server has the state of port {port} in {folder}; give --state")


def _audit_folder(settings: Settings) -> Path | None:
    """Without --audit, a private folder holds recent rejections for the page until the exit."""
    if settings.audit:
        settings.audit.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=settings.audit).close()  # an OSError, if none can be made
        return settings.audit
    try:
        folder = Path(tempfile.mkdtemp(prefix="fieldgate-recent-"))
    except OSError:  # as in a container that may write nowhere
        return None
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return folder
