"""The calls of a model that has streams, and one source's stream for Python programs."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from datetime import date
from difflib import get_close_matches
from typing import Any, Generic

import numpy as np

from fieldgate.errors import InputError
from fieldgate.readers.numbers import Array
from fieldgate.readers.recordings import one_recording
from fieldgate.streams.holds import clear
from fieldgate.streams.order import Action, Stepper, V
from fieldgate.streams.status import SensorStatus, status_of
from fieldgate.timing import Timing

Time = str | float | date | np.datetime64
Seconds = Sequence[float] | Array


class Streaming(ABC, Generic[V]):
    """Every call is pure: it takes a source's history as bytes, or None at first."""

    manifest: Any

    @property
    @abstractmethod
    def stepper(self) -> Stepper[V]:
        """Raises an InputError that says why, where the model has no streams."""

    @abstractmethod
    def batch(self, frames: object) -> Array:
        """One frame or many, checked, with the batch as the first axis."""

    @property
    def timing(self) -> Timing:
        return self.stepper.timing

    def seconds(self, time: Time) -> float:
        """A date as seconds since 1970, or a number as it is."""
        return self.timing.seconds(time)

    def stream(self, history: bytes | None = None) -> "Stream[V]":
        """A stream for one source, which starts afresh or goes on from a stored `history`."""
        return Stream(self, history)

    def step(
        self,
        history: bytes | None,
        time: float,
        frame: object,
        explain: bool = False,
        repair: bool = False,
    ) -> tuple[bytes, V]:
        """One frame of a stream: its verdict, and the history to pass with the next frame."""
        history, (verdict,) = self.run(history, [time], frame, explain, repair)
        return history, verdict

    def steps(
        self,
        histories: Sequence[bytes | None],
        times: Seconds,
        frames: object,
        explain: bool = False,
        repair: bool = False,
    ) -> tuple[list[bytes], list[V]]:
        """As `step`, for one frame of each of several sources."""
        return self.stepper.steps(histories, *self._timed(times, frames), explain, repair)

    def run(
        self,
        history: bytes | None,
        times: Seconds,
        frames: object,
        explain: bool = False,
        repair: bool = False,
    ) -> tuple[bytes, list[V]]:
        """As `step`, for many frames of one source, in order."""
        return self.stepper.run(history, *self._timed(times, frames), explain, repair)

    def act(self, history: bytes | None, action: str, sensor: str | None = None) -> bytes:
        """The history after an operator's action on a sensor, or with none on the whole plant."""
        if action not in list(Action):
            raise InputError(f"the action is {', '.join(Action)}; not {str(action)[:40]!r}")
        chosen = self._chosen(sensor)
        _, states = self.stepper.state(history)
        (sensors,) = states["sensors"]
        if action == Action.ACCEPT:
            self.stepper.follower.act(states[0], Action.ACCEPT, chosen, sensor is None)
        elif action == Action.UNDO:
            numbers = sensors["accepted"] * chosen
            if not numbers.any():
                raise InputError(f"there is no accept of {sensor or 'any sensor'} to undo")
            chosen = numbers == numbers.max()
            whole = sensor is None and bool(chosen.all())
            self.stepper.follower.act(states[0], Action.UNDO, chosen, whole)
        elif sensor is None and action == Action.MUTE:
            raise InputError("mute needs a sensor")
        else:
            sensors["muted"][chosen] = action == Action.MUTE
            for index in np.flatnonzero(chosen & ~sensors["held"]):
                clear(sensors[index])
        states["source"]["unsettled"] = True
        return self.stepper.with_state(history, states)

    def status(self, history: bytes | None, sound: bool = True) -> list[SensorStatus]:
        """Each sensor's present state. Without `sound`, only those of which there is news."""
        _, states = self.stepper.state(history)
        return status_of(states[0], self.stepper.follower.names, self.timing, sound)

    def _chosen(self, sensor: str | None) -> Array:
        names = self.stepper.follower.names
        if sensor is not None and sensor not in names:
            nearest = get_close_matches(str(sensor)[:200], names, 1, 0)[0]
            raise InputError(
                f"the stream has no sensor named {str(sensor)[:60]!r}; the nearest is {nearest!r}"
            )
        return np.array([sensor in (None, name) for name in names])

    def _timed(self, times: Seconds, frames: object) -> tuple[Array, Array]:
        batch = self.batch(frames)
        if len(times) != len(batch):
            raise InputError(f"there are {len(batch)} frames and {len(times)} times")
        seconds = np.asarray(times, np.float64)
        self.timing.check(seconds)
        return seconds, batch


class Stream(Generic[V]):
    """Keeps one source's history. Use a stream for each source, from one thread at a time.

    `history` is bytes of a fixed size. Store it and pass it to the model's `stream` to go on later.
    """

    def __init__(self, model: Streaming[V], history: bytes | None = None) -> None:
        self._model = model
        self._stepper = model.stepper
        self.history = history

    def push(self, frame: Any, time: Time, explain: bool = False, repair: bool = False) -> V:
        """Judge one frame with those before it.

        Args:
            frame: Readings by name, or an array.
            time: When it was measured: a date, or a number in the unit of the training file.
            explain: Add the readings that were expected.
            repair: Add the frame with its suspects replaced, and the verdict that it then gets.
        """
        seconds = self._stepper.timing.seconds(time)
        batch = self._model.batch(frame)
        if len(batch) != 1:
            raise InputError(f"there are {len(batch)} frames and 1 time")
        self.history, (verdict,) = self._stepper.run(
            self.history, np.array([seconds]), batch, explain, repair
        )
        return verdict

    def extend(
        self,
        frames: Any,
        times: Iterable[Time] | None = None,
        explain: bool = False,
        repair: bool = False,
    ) -> list[V]:
        """Push many frames. Without `times`, they are a table that is read as `watch` reads one."""
        if times is None:
            seconds, frames = one_recording(self._model.manifest, frames)
        else:
            seconds = np.array(list(map(self._model.seconds, times)))
        self.history, verdicts = self._model.run(self.history, seconds, frames, explain, repair)
        return verdicts

    def accept(self, sensor: str | None = None) -> None:
        """The sensor's readings are right as they are now; with none, those of the whole plant."""
        self.history = self._model.act(self.history, Action.ACCEPT, sensor)

    def undo(self, sensor: str | None = None) -> None:
        """Take back the last `accept`, or the last of one sensor."""
        self.history = self._model.act(self.history, Action.UNDO, sensor)

    def mute(self, sensor: str) -> None:
        """The sensor is out of service, so frames are judged on the others."""
        self.history = self._model.act(self.history, Action.MUTE, sensor)

    def unmute(self, sensor: str | None = None) -> None:
        self.history = self._model.act(self.history, Action.UNMUTE, sensor)

    def status(self) -> list[SensorStatus]:
        """Each sensor's present state."""
        return self._model.status(self.history)
