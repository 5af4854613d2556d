"""One source's frames, judged in order, with the actions of a maintenance log between them.

A log gives the time of a recalibration, whose step shows only in the frames after it. So an accept
waits for a frame that names its sensor, and is made without one only once its grace is over.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Generic

import numpy as np

from fieldgate.decision import Fault
from fieldgate.errors import InputError, note
from fieldgate.readers.numbers import Array
from fieldgate.streams.log import Entry
from fieldgate.streams.order import Action, V
from fieldgate.streams.status import Condition, SensorStatus
from fieldgate.streams.stream import Streaming
from fieldgate.timing import in_words, shown_time

GRACE_FRAMES = 10  # in which the sensor is read
STEPS = (Fault.JUMP, Fault.BIAS, Fault.GAIN)


@dataclass
class Accept:
    entry: Entry
    left: int = GRACE_FRAMES
    is_made: bool = False


class Source(Generic[V]):
    """Entries up to the time `logged` are in its `history` already."""

    def __init__(
        self,
        model: Streaming[V],
        entries: Sequence[Entry] = (),
        history: bytes | None = None,
        logged: float | None = None,
    ) -> None:
        self._model = model
        self.entries = entries
        self.history = history
        self._logged = -math.inf if logged is None else logged
        self._accepts: list[Accept] = []
        self._file = 0
        self._end = -math.inf

    @property
    def logged(self) -> float | None:
        waiting = [math.nextafter(a.entry.time, -math.inf) for a in self._accepts if not a.is_made]
        logged = min([self._logged, *waiting])
        return logged if logged > -math.inf else None

    def begin_file(self, number: int, time: float) -> None:
        """A file whose clock starts again is a recording of its own."""
        if number != self._file and time < self._end:
            self.history = None
            self._logged = -math.inf
            self._accepts = []
        self._file = number

    def run(self, times: Array, frames: Array, explain: bool, repair: bool) -> list[V]:
        self._end = times[-1]
        verdicts: list[V] = []
        while len(verdicts) < len(times):
            start = len(verdicts)
            due = self._act_until(times[start])
            later = [1] if self._accepts else np.flatnonzero(times[start:] >= due)
            part = slice(start, start + later[0] if len(later) else None)
            verdicts += self._judge(times[part], frames[part], explain, repair)
        return verdicts

    def _act_until(self, time: float) -> float:
        """Returns the time of the next entry."""
        for entry in [each for each in self.entries if each.time > self._logged]:
            if entry.time > time:
                return entry.time
            self._logged = entry.time
            if entry.action == Action.ACCEPT:
                self._accepts.append(Accept(entry))
                continue
            undone = [a for a in self._accepts if entry.sensor in (None, a.entry.sensor)]
            if entry.action == Action.UNDO and undone:
                self._accepts.remove(undone[-1])
                if not undone[-1].is_made:
                    continue
            try:
                self.history = self._model.act(self.history, entry.action, entry.sensor)
            except InputError as error:
                note(f"the log's {entry.action} at {self._shown(entry.time)} was left out: {error}")
        return math.inf

    def _judge(self, times: Array, *frames_and_options: Any) -> list[V]:
        """While an accept waits there is one frame, which is judged again if the accept is made."""
        model = self._model
        before = self.history
        self.history, verdicts = model.run(before, times, *frames_and_options)
        for accept in self._accepts:
            sensor = accept.entry.sensor
            faults = _faults(verdicts[0], sensor)
            now = self._status(self.history, sensor)
            stood = any(each.fault for each in self._status(before, sensor))
            stood |= bool(before and sensor is None and Fault.UNFAMILIAR in faults)
            is_standing = bool(faults) and stood and not accept.is_made
            is_step = any(each.held and each.fault in STEPS for each in now)
            if is_standing or is_step:
                before = model.act(before if is_standing else self.history, Action.ACCEPT, sensor)
                self.history, verdicts = model.run(before, times, *frames_and_options)
                self._made(accept, times[0])
                accept.left *= is_standing  # the recalibration itself may be yet to come
            elif any(each.state in (Condition.SOUND, Condition.FAULTY) for each in now):
                accept.left -= 1
            if not (accept.left or accept.is_made):
                self.history = model.act(self.history, Action.ACCEPT, sensor)
        self._accepts = [accept for accept in self._accepts if accept.left]
        return verdicts

    def _status(self, history: bytes | None, sensor: str | None) -> list[SensorStatus]:
        return [each for each in self._model.status(history) if sensor in (None, each.sensor)]

    def _made(self, accept: Accept, time: float) -> None:
        accept.is_made = True
        entry = accept.entry
        if time - entry.time > 2 * GRACE_FRAMES * self._model.timing.step:
            note(
                f"the log accepts {entry.sensor or 'the plant'} at {self._shown(entry.time)}. The "
                f"next readings are of {self._shown(time)}, so their offset was taken for that one"
            )

    def _shown(self, time: float) -> str:
        return in_words(shown_time(time, self._model.timing))


def _faults(verdict: Any, sensor: str | None) -> list[Fault]:
    return [each.fault for each in verdict.suspects if sensor in (None, each.sensor)]
