"""A server's streams: load the sources' states, judge their frames, record the verdicts and save.

The record comes before the save, since a frame that has been saved is a repeat ever after. A source
that another worker saved meanwhile is loaded and judged again.
"""

import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import chain, compress
from typing import Any, NamedTuple

import orjson

from fieldgate.engine.limits import OverloadedError
from fieldgate.engine.streams.faults import lasting_faults
from fieldgate.engine.streams.judging import Frame, Judge, Streaming
from fieldgate.engine.streams.state import RECENT_BYTES, DamagedError, SourceState, due, source_key
from fieldgate.engine.streams.store import Change, Store, StoreError
from fieldgate.errors import FieldgateError
from fieldgate.observe import logs, metrics
from fieldgate.observe.audit import Audit
from fieldgate.observe.exposition import StreamStatus

MOST_ATTEMPTS = 30
BACKOFF_SECONDS = 0.001  # more before each attempt
EXPIRY_SECONDS = 10  # between two searches for idle sources
GROWTH_BYTES = 2**13  # by which a live source may grow at once in a store that is full
MOST_REPORTED = 1000  # sources with a fault, and silent ones, in the metrics
FULL = (
    "the server keeps as many streams as it may. Delete those that have ended, or raise "
    "--max-streams and --state-megabytes"
)
CONTENDED = "other requests keep changing this source; send its frames one request at a time"

Waiting = dict[str, list[Frame]]  # by the key of their source


class NoRoomError(OverloadedError):
    """The store has no room for a source."""


LASTING_ERRORS = (NoRoomError, DamagedError)  # of one source, which no retry mends


class Policy(NamedTuple):
    most_sources: float = float("inf")
    most_bytes: float = float("inf")
    idle_seconds: float = float("inf")
    silent_seconds: float = 0


class Streams:
    def __init__(self, store: Store, policy: Policy, audit: Audit | None = None) -> None:
        self._store = store
        self._policy = policy
        self._audit = audit
        self._next_expiry = 0.0
        self._is_away = False

    def judge(
        self,
        frames: list[Frame],
        model: Streaming,
        explain: bool,
        repair: bool,
        recent_bytes: int = RECENT_BYTES,
    ) -> list[Frame]:
        """A failure is its own frame's `error`, since other sources' frames may have been saved."""
        waiting: Waiting = {}
        name = model.bundle.manifest.name
        for frame in frames:
            waiting.setdefault(source_key(name, frame.source), []).append(frame)
        judge = Judge(model, explain, repair, bool(self._audit and self._audit.complete))
        try:
            with self._writing():
                for attempt in range(MOST_ATTEMPTS):
                    waiting = self._attempt(waiting, judge, recent_bytes)
                    if not waiting:
                        break
                    time.sleep(attempt * BACKOFF_SECONDS)
            _fail(waiting.values(), OverloadedError(CONTENDED))
        except StoreError as error:
            _fail(waiting.values(), StoreError(f"the frame was not judged; send it again: {error}"))
        return frames

    def forget(self, model: str, source: str) -> bool:
        return self._store.delete(source_key(model, source))

    def describe(self, model: str, after: str, limit: int) -> dict[str, Any]:
        """The sources whose names sort after the given one."""
        self._expire_when_due()
        summaries = self._store.summaries(source_key(model, ""))
        last = source_key(model, after)
        keys = sorted(key for key in summaries if key > last)
        streams = [_description(key, orjson.loads(summaries[key])) for key in keys[:limit]]
        following = streams[-1]["source"] if len(keys) > limit else None
        return {"streams": streams, "count": len(summaries), "next": following}

    def status(self) -> StreamStatus | None:
        """None if the store cannot be used."""
        now = time.time()
        try:
            with self._writing():
                self._store.check()
                count, _ = self._store.usage()
                flagged = self._store.flagged(MOST_REPORTED)
                overdue = self._store.overdue(now, MOST_REPORTED)
        except StoreError:
            return None
        faults = [
            (*key.split("/", 1), fault["sensor"], fault["fault"])
            for key, summary in flagged.items()
            for fault in lasting_faults(orjson.loads(summary))
        ]
        silences = {
            tuple(key.split("/", 1)): now - orjson.loads(summary)["seen"]
            for key, summary in overdue.items()
        }
        return StreamStatus(count, dict.fromkeys(faults, 1), silences)

    @contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            self._expire_when_due()
            if self._is_away:  # or each retry would be recorded, and then fail to be saved
                self._store.check()
            yield
        except StoreError as error:
            if not self._is_away:
                logs.error("state store away", f"streams are answered with 503: {error}")
            self._is_away = True
            raise
        if self._is_away:
            self._is_away = False
            logs.info("state store back", "streams are judged again")

    def _expire_when_due(self) -> None:
        idle_seconds = self._policy.idle_seconds
        if time.monotonic() < self._next_expiry:
            return
        self._next_expiry = time.monotonic() + min(EXPIRY_SECONDS, idle_seconds / 10)
        for key in self._store.expire(idle_seconds):
            metrics.EXPIRED_STREAMS.add()
            logs.info("stream forgotten", f"{key} sent nothing for {idle_seconds:g} s", source=key)

    def _attempt(self, waiting: Waiting, judge: Judge, recent_bytes: int) -> Waiting:
        """Judge the frames, and return those whose source another worker has changed meanwhile."""
        states = self._load(waiting)
        judge((state, waiting[state.key]) for state in states)
        now = time.time()
        changes = []
        for state in states:
            if state.has_new_frames:
                state.hear(now, self._policy.silent_seconds)
                changes.append(state.change(recent_bytes))
        changes = self._that_fit(changes, {state.key: state.size for state in states}, waiting)
        if not changes:
            return {}

        def record(saved: list[bool]) -> None:
            if self._audit:
                frames = chain.from_iterable(waiting[each.key] for each in compress(changes, saved))
                entries = [frame.entry for frame in frames if frame.entry]
                self._audit.record(judge.model.bundle, entries).result()

        if judge.replayable:
            saved = self._store.save(changes, record)
        else:
            saved = self._store.save(changes)
            record(saved)
        return {c.key: waiting[c.key] for c, done in zip(changes, saved, strict=True) if not done}

    def _load(self, waiting: Waiting) -> list[SourceState]:
        states = []
        for key, stored in zip(waiting, self._store.load(list(waiting)), strict=True):
            if stored is None:
                _fail([waiting[key]], DamagedError.of(key))
            else:
                states.append(SourceState(key, stored))
        return states

    def _that_fit(
        self, changes: list[Change], sizes: dict[str, int], waiting: Waiting
    ) -> list[Change]:
        """A full store refuses new sources, and never drops a live one to make room."""
        fitting = []
        usage = None
        for change in changes:
            growth = len(change.stored[1]) + len(change.stored[2]) - sizes[change.key]
            is_new = not change.expected
            if is_new or growth > GROWTH_BYTES:
                count, size = usage or self._store.usage()
                too_many = is_new and count >= self._policy.most_sources
                if too_many or size + growth > self._policy.most_bytes:
                    usage = count, size
                    metrics.REFUSALS.add("streams")
                    _fail([waiting[change.key]], NoRoomError(FULL))
                    continue
                usage = count + is_new, size + growth
            fitting.append(change)
        return fitting


def _fail(sources: Iterable[list[Frame]], error: FieldgateError) -> None:
    for frame in chain.from_iterable(sources):
        frame.error = error
        frame.entry = None


def _description(key: str, summary: dict[str, Any]) -> dict[str, Any]:
    """A source that was saved without a server has no last verdict."""
    last = summary.get("last", [None] * 4)
    return {
        "source": key.partition("/")[2],
        **dict(zip(("time", "history", "decision", "version"), last, strict=True)),
        "frames": summary["frames"],
        "seen": logs.timestamp(summary["seen"]) if "seen" in summary else None,
        "silent": (due(summary) or float("inf")) < time.time(),
        "faults": lasting_faults(summary),
    }
