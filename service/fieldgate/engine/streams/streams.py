"""Judging frames of many sources at once: load their states, step, and save what is unchanged.

A source that another worker saved meanwhile is loaded and stepped again. That is safe, since the
step is pure.
"""

import hashlib
import struct
import time
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import orjson
from numpy.typing import NDArray

from fieldgate.decision import Decision
from fieldgate.engine.limits import OverloadedError, UnavailableError
from fieldgate.engine.streams.state import SourceState, lasting_faults
from fieldgate.engine.streams.store import Saved, Store
from fieldgate.errors import FieldgateError
from fieldgate.gate.model import Gate
from fieldgate.gate.verdict import Verdict
from fieldgate.observe import logs, metrics
from fieldgate.observe.audit import Step

MOST_ATTEMPTS = 50
PAGE_STEP = 50  # rejections in a row, between those whose history is kept for the page alone
EXPIRY_SECONDS = 1  # between two searches for idle sources
MOST_FAULTY_SOURCES = 1000  # in the metrics
FULL = (
    "the server keeps as many streams as it may. Delete those that have ended, or raise "
    "--max-streams and --state-megabytes"
)
CONTENDED = "other requests keep changing this source; send its frames one request at a time"


class Frame(NamedTuple):
    source: str
    seconds: float
    readings: NDArray[np.float64]
    position: int  # in its request

    @property
    def size(self) -> int:
        return self.readings.size


@dataclass(slots=True)
class Answer:
    text: bytes = b""  # the verdict as JSON
    verdict: Verdict | None = None  # None for a retry, which was counted the first time
    step: Step | None = None
    error: FieldgateError | None = None
    repeats: "Answer | None" = None  # the answer to the same frame, earlier in this batch


class Pending(NamedTuple):
    """A frame that is to be stepped."""

    frame: Frame
    digest: bytes
    answer: Answer
    is_retry: bool


class Streams:
    def __init__(self, store: Store, replayable: bool = False) -> None:
        self._store = store
        self._replayable = replayable  # whether each rejection must come with its history
        self._next_expiry = 0.0

    def judge(self, frames: list[Frame], gate: Gate, explain: bool, repair: bool) -> list[Answer]:
        """A failure is its frame's answer, since other sources' frames may have been saved."""
        answers: dict[int, Answer] = {}
        waiting: dict[str, list[int]] = {}
        prefix = f"{gate.manifest.name}/"
        for index, frame in enumerate(frames):
            waiting.setdefault(prefix + frame.source, []).append(index)
        failure: FieldgateError = OverloadedError(CONTENDED)
        try:
            self._expire_when_due()
            for _ in range(MOST_ATTEMPTS):
                if waiting:
                    waiting = self._attempt(frames, waiting, answers, gate, (explain, repair))
        except UnavailableError as error:
            failure = UnavailableError(str(error))
        answers |= {index: Answer(error=failure) for each in waiting.values() for index in each}
        for answer in answers.values():
            if answer.repeats:
                answer.text = answer.repeats.text
        return [answers[index] for index in range(len(frames))]

    def forget(self, model: str, source: str) -> bool:
        return self._store.delete(f"{model}/{source}")

    def describe(self, model: str, after: str, limit: int) -> dict[str, Any]:
        """The sources whose names sort after the given one."""
        self._store.expire()
        summaries = self._store.summaries(prefix := f"{model}/")
        keys = sorted(key for key in summaries if key > prefix + after)
        streams = [_description(key, summaries[key]) for key in keys[:limit]]
        following = streams[-1]["source"] if len(keys) > limit else None
        return {"streams": streams, "count": len(summaries), "next": following}

    def status(self) -> tuple[int, list[dict[str, Any]]] | None:
        """The number of sources and their lasting faults, or None if the store is away."""
        with suppress(UnavailableError):
            count, flagged = self._store.expire(), self._store.flagged(MOST_FAULTY_SOURCES)
            return count, [
                dict(zip(("model", "source"), key.split("/", 1), strict=True)) | fault
                for key, summary in flagged.items()
                for fault in lasting_faults(orjson.loads(summary))
            ]
        return None

    def _expire_when_due(self) -> None:
        if time.monotonic() >= self._next_expiry:
            self._store.expire()
            self._next_expiry = time.monotonic() + EXPIRY_SECONDS

    def _attempt(
        self,
        frames: list[Frame],
        waiting: dict[str, list[int]],
        answers: dict[int, Answer],
        gate: Gate,
        options: tuple[bool, bool],
    ) -> dict[str, list[int]]:
        """Fill in the answers, and return the sources that must be tried again."""
        states = list(map(SourceState, waiting, self._store.load(list(waiting))))
        lone: list[tuple[SourceState, Pending]] = []
        for state in states:
            pending = _sort_out(state, frames, waiting[state.key], answers, any(options))
            if len(pending) == 1:
                lone.append((state, pending[0]))
            elif pending:
                self._run(state, pending, gate, options)
        if lone:
            before = [state.history for state, _ in lone]
            after, verdicts = gate.steps(before, *_stacked([each for _, each in lone]), *options)
            for (state, each), history, verdict in zip(lone, after, verdicts, strict=True):
                self._settle(state, each, verdict, state.history or b"")
                state.history = history
        changes = [change for state in states if (change := state.change())]
        again = {}
        for change, saved in zip(changes, self._store.save(changes), strict=True):
            if saved is Saved.CONFLICT:
                again[change.key] = waiting[change.key]
            elif saved is Saved.FULL:
                metrics.REFUSALS.add("streams")
                answers |= dict.fromkeys(waiting[change.key], Answer(error=OverloadedError(FULL)))
        return again

    def _run(
        self, state: SourceState, pending: list[Pending], gate: Gate, options: tuple[bool, bool]
    ) -> None:
        """Several frames of one source. A history from their midst costs a second run."""
        seconds, readings = _stacked(pending)
        history, done = state.history, 0
        state.history, verdicts = gate.run(history, seconds, readings, *options)
        for index, (each, verdict) in enumerate(zip(pending, verdicts, strict=True)):
            is_due = verdicts[index - 1].decision is Decision.ACCEPTED or index >= done + PAGE_STEP
            rejected = verdict.decision is not Decision.ACCEPTED
            if index and rejected and (self._replayable or is_due):
                history, _ = gate.run(history, seconds[done:index], readings[done:index])
                done = index
            self._settle(state, each, verdict, (history or b"") if done == index else None)

    def _settle(
        self, state: SourceState, pending: Pending, verdict: Verdict, history: bytes | None
    ) -> None:
        frame, digest, answer, is_retry = pending
        answer.text = orjson.dumps(verdict)
        if is_retry:
            return
        recovering = bool(state.summary["suspects"])
        answer.verdict = verdict
        answer.step = Step(frame.seconds, history, recovering)
        state.add(digest, frame.seconds, frame.position, verdict, answer.text)


def _sort_out(
    state: SourceState,
    frames: list[Frame],
    indices: list[int],
    answers: dict[int, Answer],
    wants_more: bool,
) -> list[Pending]:
    """Answer the retries among a source's frames, and return the frames that need a step."""
    pending: dict[bytes, Pending] = {}
    for index in indices:
        frame = frames[index]
        content = struct.pack("<d", frame.seconds) + frame.readings.tobytes()
        digest = hashlib.sha1(content, usedforsecurity=False).hexdigest()[:16].encode()
        known = state.recall(digest, frame.seconds)
        # The step itself can repeat the last frame, and so add what was not asked for then.
        if known and not (wants_more and not pending and state.is_last(digest)):
            answers[index] = Answer(known)
        elif digest in pending:
            answers[index] = Answer(repeats=pending[digest].answer)
        else:
            answers[index] = answer = Answer()
            pending[digest] = Pending(frame, digest, answer, bool(known))
    return list(pending.values())


def _stacked(pending: list[Pending]) -> tuple[list[float], NDArray[np.float64]]:
    frames = [each.frame for each in pending]
    return [frame.seconds for frame in frames], np.array([frame.readings for frame in frames])


def _description(key: str, stored: bytes) -> dict[str, Any]:
    summary = orjson.loads(stored)
    return {
        "source": key.partition("/")[2],
        **dict(zip(("time", "history", "decision", "version"), summary["last"], strict=True)),
        "frames": summary["frames"],
        "seen": logs.timestamp(summary["seen"]),
        "faults": lasting_faults(summary),
    }
