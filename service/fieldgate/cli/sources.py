"""The sources that `watch` follows: in memory, and with `--state` in the server's kind of file."""

from collections import OrderedDict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from fieldgate.engine.streams.sqlite_store import SqliteStore
from fieldgate.engine.streams.state import SourceState, load_states, save_states
from fieldgate.engine.streams.store import StoreError
from fieldgate.gate.verdict import Verdict
from fieldgate.readers.numbers import Array
from fieldgate.readers.recordings import by_source
from fieldgate.streams.log import Log
from fieldgate.streams.source import Source
from fieldgate.streams.stream import Streaming

HISTORY_BYTES = 2**30  # of all sources together

Name = str | None


class Sources:
    """When memory is full, the one that has been silent longest leaves it."""

    def __init__(self, model: Streaming[Any], log: Log, state: Path | None) -> None:
        self._model = model
        self._most = 1 + HISTORY_BYTES // len(model.stepper.usable(None))
        self.log = log
        self._path = state / "watch.sqlite" if state and state.is_dir() else state
        self._store = SqliteStore(self._path) if self._path else None
        if self._store:
            self._store.verify()
        self.known: OrderedDict[Name, tuple[Source[Any], SourceState | None]] = OrderedDict()

    def judge(
        self, frames: Array, times: Array, names: Any, file: int, explain: bool, repair: bool
    ) -> list[tuple[Name, Verdict]]:
        """In the order of the frames. The states are saved before any verdict is given."""
        judged: list[Any] = [None] * len(times)
        changed = []
        for name, rows in by_source(names, len(times)):
            source, state = self.known.pop(name) if name in self.known else self._recalled(name)
            self.known[name] = source, state
            source.entries = self.log.of(name)
            source.begin_file(file, times[rows[0]])
            verdicts = source.run(times[rows], frames[rows], explain, repair)
            for row, verdict in zip(rows.tolist(), verdicts, strict=True):
                judged[row] = name, verdict
            if state:
                state.history = source.history or b""
                state.summary["logged"] = source.logged
                changed.append(state)
        self._save(changed)
        while len(self.known) > self._most:
            self.known.popitem(last=False)
        return judged

    def close(self) -> None:
        if self._store:
            self._store.close()

    def _recalled(self, name: Name) -> tuple[Source[Any], SourceState | None]:
        if not self._store:
            return Source(self._model), None
        (state,) = load_states(self._store, self._model.manifest.name, [name or ""])
        return Source(self._model, (), state.history, state.summary.get("logged")), state

    def _save(self, states: Sequence[SourceState]) -> None:
        if self._store and save_states(self._store, states):
            raise StoreError(
                f"another process follows the same source in {self._path}; give each a --state"
            )
