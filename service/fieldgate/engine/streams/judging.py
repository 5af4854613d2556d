"""Judging the frames of many sources, from states that have been loaded. Nothing here is saved."""

import hashlib
import struct
from binascii import hexlify
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import orjson
from numpy.typing import NDArray

from fieldgate.decision import Decision
from fieldgate.engine.streams.state import SourceState, is_stopped
from fieldgate.errors import FieldgateError
from fieldgate.loading import Model
from fieldgate.observe.audit import Entry

PAGE_STEP = 50  # rejections in a row, between those whose history is kept for the page alone

_pack_time = struct.Struct("<d").pack


@dataclass(slots=True)
class Frame:
    """A frame of a request, and what became of it."""

    source: str
    seconds: float
    readings: NDArray[np.float64]
    request_id: str = ""
    position: int = 0  # in its request
    ordinal: int = 0  # among its source's frames in that request
    digest: bytes = b""  # of its time and readings
    is_repeat: bool = False  # it was counted and recorded the first time
    text: bytes = b""  # the verdict as JSON
    entry: Entry | None = None  # for the audit and the metrics, unless it is a repeat
    error: FieldgateError | None = None


Pending = tuple[SourceState, list[Frame]]


@dataclass
class Judge:
    model: Model
    explain: bool
    repair: bool
    replayable: bool  # whether each rejection must come with its history

    def __call__(self, sources: Iterable[Pending]) -> None:
        """Sources advance together, a frame each at a time, but for those with a long run."""
        copies: list[tuple[Frame, Frame]] = []
        pending = [(state, self._unanswered(state, frames, copies)) for state, frames in sources]
        together = []
        for state, frames in pending:
            if len(frames) > len(pending):
                self._run(state, frames)
            elif frames:
                together.append((state, frames))
        while together:
            self._steps([state for state, _ in together], [frames[0] for _, frames in together])
            together = [(state, frames[1:]) for state, frames in together if len(frames) > 1]
        for copy, original in copies:
            copy.text = original.text

    def _unanswered(
        self, state: SourceState, frames: list[Frame], copies: list[tuple[Frame, Frame]]
    ) -> list[Frame]:
        """Answer the retries among a source's frames, and return the frames that need a step.

        A frame that equals one of those is added to `copies`, with that one.
        """
        pending: dict[bytes, Frame] = {}
        wants_more = self.explain or self.repair
        for frame in frames:
            content = _pack_time(frame.seconds) + frame.readings.tobytes()
            digest = hexlify(hashlib.sha1(content, usedforsecurity=False).digest()[:8])
            known = state.recall(digest, frame.seconds)
            frame.digest = digest
            frame.is_repeat = known is not None
            frame.entry = None
            # The step itself can repeat the last frame, and so add what was not asked for then.
            if known and not (wants_more and not pending and state.is_last(digest)):
                frame.text = known
            elif digest in pending:
                copies.append((frame, pending[digest]))
            else:
                pending[digest] = frame
        return list(pending.values())

    def _steps(self, states: list[SourceState], frames: list[Frame]) -> None:
        before = [state.history for state in states]
        results = self.model.steps(before, *_stacked(frames), self.explain, self.repair)
        for state, frame, after, verdict in zip(states, frames, *results, strict=True):
            self._settle(state, frame, verdict, state.history)
            state.history = after

    def _run(self, state: SourceState, frames: list[Frame]) -> None:
        """A history from the midst of the frames costs a second run."""
        seconds, readings = _stacked(frames)
        history = state.history
        done = 0
        state.history, verdicts = self.model.run(
            history, seconds, readings, self.explain, self.repair
        )
        for index, (frame, verdict) in enumerate(zip(frames, verdicts, strict=True)):
            is_due = verdicts[index - 1].decision is Decision.ACCEPTED or index >= done + PAGE_STEP
            rejected = verdict.decision is not Decision.ACCEPTED
            if index and rejected and (self.replayable or is_due):
                part = slice(done, index)
                history, _ = self.model.run(history, seconds[part], readings[part], False, False)
                done = index
            self._settle(state, frame, verdict, history if done == index else None)

    def _settle(
        self, state: SourceState, frame: Frame, verdict: Any, history: bytes | None
    ) -> None:
        """`history` is the one that the frame was judged with, where that is known."""
        frame.text = orjson.dumps(verdict)
        if frame.is_repeat:
            return
        frame.entry = Entry(
            frame.request_id,
            frame.source,
            frame.position,
            frame.readings,
            verdict,
            frame.seconds,
            history,
            follows_rejection=bool(state.summary["faults"]) or is_stopped(state.summary),
        )
        version = self.model.manifest.version
        state.add(frame.digest, frame.seconds, frame.ordinal, verdict, frame.text, version)


def _stacked(frames: list[Frame]) -> tuple[list[float], NDArray[np.float64]]:
    return [frame.seconds for frame in frames], np.array([frame.readings for frame in frames])
