"""A server's streams: load the sources' states, judge their frames, record the verdicts and save.

The record comes before the save, since a frame that has been saved is a repeat ever after. A source
that another worker saved meanwhile is loaded and judged again.
"""

import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import chain, compress
from typing import Any, NamedTuple

import orjson

from fieldgate.engine.limits import NotFoundError, OverloadedError
from fieldgate.engine.streams.judging import Frame, Judge
from fieldgate.engine.streams.listing import description, listing
from fieldgate.engine.streams.state import (
    RECENT_BYTES,
    DamagedError,
    SourceState,
    load_states,
    read_summary,
    source_key,
)
from fieldgate.engine.streams.store import Change, Store, StoreError
from fieldgate.errors import FieldgateError
from fieldgate.loading import Model
from fieldgate.observe import logs, metrics
from fieldgate.observe.audit import Act, Audit, Entry
from fieldgate.observe.exposition import StreamStatus

MOST_ATTEMPTS = 30
BACKOFF_SECONDS = 0.001  # more before each attempt
EXPIRY_SECONDS = 10  # between two searches for idle sources
GROWTH_BYTES = 2**13  # by which a live source may grow at once in a store that is full
MOST_REPORTED = 1000  # sources with a faulty or muted sensor, and silent ones, in the metrics
MOST_ACTIONS = 100  # that are stored of a source; the audit has them all
ALL_SENSORS = "all"  # in the metrics
FULL = (
    "the server keeps as many streams as it may. Delete those that have ended, or raise "
    "--max-streams and --state-megabytes"
)
CONTENDED = "other requests keep changing this source; send its frames one request at a time"

Waiting = dict[str, list[Frame]]  # by the key of their source
Entries = Callable[[Iterable[Change]], Sequence[Entry | Act]]  # for the audit, of what is saved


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
        model: Model,
        explain: bool,
        repair: bool,
        recent_bytes: int = RECENT_BYTES,
    ) -> list[Frame]:
        """A failure is its own frame's `error`, since other sources' frames may have been saved."""
        waiting: Waiting = {}
        name = model.manifest.name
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

    def act(self, model: Model, act: Act) -> bool:
        """False for a repeat of the source's last action, which is not applied again."""
        for attempt in range(MOST_ATTEMPTS):
            with self._writing():
                state = self._known(model, act.source)
                past = self._actions(state)
                if past and act.repeats(past[0]):
                    return False
                state.act(model, act.action, act.sensor)
                act.frame_time = state.summary["last"][0]
                change = state.change()
                change.actions = orjson.dumps([act, *past[: MOST_ACTIONS - 1]])
                if self._save(model, [change], lambda _: [act]) == [True]:
                    return True
            time.sleep(attempt * BACKOFF_SECONDS)
        raise OverloadedError(CONTENDED)

    def forget(self, model: str, source: str) -> bool:
        return self._store.delete(source_key(model, source))

    def describe(self, model: Model, source: str) -> dict[str, Any]:
        state = self._known(model, source)
        details = {"sensors": model.status(state.history), "actions": self._actions(state)}
        return description(source, state.summary) | details

    def listing(
        self, model: str, contains: str, after: str, limit: int, troubled_first: bool
    ) -> dict[str, Any]:
        self._expire_when_due()
        prefix = source_key(model, "")
        found = self._store.summaries(prefix).items()
        summaries = {key.removeprefix(prefix): summary for key, summary in found}
        return listing(summaries, contains, after, limit, troubled_first)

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
        status = StreamStatus(count, {}, {}, {})
        for key, text in flagged.items():
            labels = key.split("/", 1)
            summary = read_summary(text)
            for each in summary["faults"]:
                status.faults[*labels, each["sensor"] or ALL_SENSORS, each["fault"]] = 1
            for sensor in summary["muted"]:
                status.muted[*labels, sensor] = 1
        for key, text in overdue.items():
            status.silences[tuple(key.split("/", 1))] = now - read_summary(text)["seen"]
        return status

    def _known(self, model: Model, source: str) -> SourceState:
        (state,) = load_states(self._store, model.manifest.name, [source])
        if not state.expected:
            raise NotFoundError("no such source; a source begins with its first frame")
        return state

    def _actions(self, state: SourceState) -> list[dict[str, Any]]:
        """The newest first."""
        try:
            return list(orjson.loads(self._store.actions(state.key) or b"[]"))
        except orjson.JSONDecodeError as error:
            raise DamagedError.of(state.key) from error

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
                state.review(judge.model)
                state.hear(now, self._policy.silent_seconds)
                changes.append(state.change(recent_bytes))
        changes = self._that_fit(changes, {state.key: state.size for state in states}, waiting)
        if not changes:
            return {}

        def entries(kept: Iterable[Change]) -> list[Entry]:
            frames = chain.from_iterable(waiting[each.key] for each in kept)
            return [frame.entry for frame in frames if frame.entry]

        saved = self._save(judge.model, changes, entries)
        return {c.key: waiting[c.key] for c, done in zip(changes, saved, strict=True) if not done}

    def _save(self, model: Model, changes: list[Change], entries: Entries) -> list[bool]:
        def record(saved: list[bool]) -> None:
            if self._audit and any(saved):
                self._audit.record(model.bundle, entries(compress(changes, saved))).result()

        if self._audit and self._audit.complete:
            return self._store.save(changes, record)
        saved = self._store.save(changes)
        record(saved)
        return saved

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
