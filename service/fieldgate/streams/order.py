"""The one pure step of a stream: (history, time, frame) → (history, verdict).

This puts frames in order. A model's follower judges them.
"""

import math
from collections.abc import Sequence
from enum import StrEnum
from typing import Any, Generic, NamedTuple, Protocol, TypeVar, runtime_checkable

import numpy as np

from fieldgate.errors import note
from fieldgate.readers.numbers import Array
from fieldgate.stale import is_stale
from fieldgate.streams.history import (
    HEADER,
    MAGIC,
    Clock,
    Header,
    Moment,
    is_unsettled,
    lasting_part,
    moment,
    pack,
)
from fieldgate.timing import Timing, in_words, shown_time

OUTAGE = 10.0  # steps without a frame, after which the last frames say nothing of the next
MOST_LATE = 100  # frames in order, far behind the history, that show the clock to have been reset
COASTED = 64  # frames at a time
OUT_OF_ORDER = (
    "The frame is out of order, and was not judged: its source has already sent a frame for "
    "{last}. Check the source's clock, and that no two sources share a name."
)
DAYLIGHT_SAVING = " If the clocks went back for daylight saving, set data.zone and train again."


class Action(StrEnum):
    ACCEPT = "accept"
    UNDO = "undo"  # the last accept
    MUTE = "mute"
    UNMUTE = "unmute"


class Tick(NamedTuple):
    time: float
    steps: float  # usual steps since the last frame; infinite where there is none to go by
    age: int  # frames that came before


class Ticks(NamedTuple):
    """Of one source's next frames."""

    times: Array
    steps: Array
    age: int  # at the first


def leading(mask: Array) -> int:
    """How many of its first entries are true."""
    return len(mask) if mask.all() else int(mask.argmin())


class Timed(Protocol):
    time: str | float | None
    history: int | None


V = TypeVar("V", bound=Timed)


class Follower(Protocol[V]):
    """A model's part in a stream. Its states are arrays that begin as `history.blank_state`."""

    names: Sequence[str]  # of the sensors that it follows
    fresh: Array
    key: int  # differs between models that cannot use each other's states as they are

    def watched(self, frames: Array) -> Array:
        """The readings of those sensors, (n, sensors)."""

    def advance(
        self, states: Array, ticks: Sequence[Tick], frames: Array, explain: bool, repair: bool
    ) -> list[V]:
        """Judge a frame of each source, and change their states in place."""

    def refusal(self, detail: str, frame: Array) -> V:
        """The verdict on a frame that is not judged."""

    def act(self, state: Any, action: Action, chosen: Array, whole: bool) -> None:
        """Accept or undo, for a mask of sensors or for the `whole` plant."""

    def resume(self, state: Any) -> None:
        """Complete a fresh state, whose sensors have come from another version's history."""

    def older(self, history: bytes) -> tuple[Clock, Array] | None:
        """The lasting part of a history of an earlier format."""


@runtime_checkable
class Coasting(Protocol[V]):
    def coast(self, states: Array, ticks: Ticks, frames: Array, repair: bool) -> list[V]:
        """As `advance` in turn, for as many of a settled source's frames as can go faster."""


class Turn(NamedTuple):
    """What a frame is judged with."""

    before: Moment
    time: float
    frame: Array
    is_retry: bool = False


class Stepper(Generic[V]):
    def __init__(self, follower: Follower[V], timing: Timing) -> None:
        self.follower = follower
        self.timing = timing
        self._coasting: Coasting[V] | None = follower if isinstance(follower, Coasting) else None
        self._type = follower.fresh.dtype
        self._header = HEADER.pack(MAGIC, follower.key, len(follower.names), 0, -math.inf)
        start = Moment(Clock(), follower.fresh.tobytes())
        self._fresh = pack(self._header, start, start)

    def steps(
        self,
        histories: Sequence[bytes | None],
        times: Array,
        frames: Array,
        explain: bool,
        repair: bool,
    ) -> tuple[list[bytes], list[V]]:
        """One frame for each of several sources."""
        kept = list(map(self.usable, histories))
        turns: dict[int, Turn] = {}
        verdicts: dict[int, V] = {}
        for row, (time, frame) in enumerate(zip(times.tolist(), frames, strict=True)):
            turn = self._turn(kept[row], time, frame)
            if isinstance(turn, Turn):
                turns[row] = turn
            else:
                verdicts[row] = self._refusal(turn, time, frame)
                kept[row] = turn
        if turns:
            judged = self._take(list(turns.values()), explain, repair)
            for (row, turn), (after, verdict) in zip(turns.items(), judged, strict=True):
                verdicts[row] = verdict
                if not turn.is_retry:
                    kept[row] = pack(self._header, after, turn.before)
        return kept, [verdicts[row] for row in range(len(kept))]

    def run(
        self, history: bytes | None, times: Array, frames: Array, explain: bool, repair: bool
    ) -> tuple[bytes, list[V]]:
        """Frames of one source, with the verdicts that they would get one at a time."""
        history = self.usable(history)
        verdicts: list[V] = []
        while len(verdicts) < len(times):
            if len(times) - len(verdicts) > 3 and not explain:
                ahead = slice(len(verdicts), len(verdicts) + COASTED)
                history, quiet = self._coast(history, times[ahead], frames[ahead], repair)
                verdicts += quiet
            time = times.item(len(verdicts))
            frame = frames[len(verdicts)]
            turn = self._turn(history, time, frame)
            if isinstance(turn, Turn):
                ((after, verdict),) = self._take([turn], explain, repair)
                history = history if turn.is_retry else pack(self._header, after, turn.before)
            else:
                verdict = self._refusal(turn, time, frame)
                history = turn
            verdicts.append(verdict)
        return history, verdicts

    def state(self, history: bytes | None) -> tuple[Clock, Array]:
        """A copy, as an array of one state."""
        clock, state = moment(self.usable(history))
        return clock, np.frombuffer(bytearray(state), self._type)

    def with_state(self, history: bytes | None, states: Array) -> bytes:
        """The history with its state changed, in such a way that no retry can undo it."""
        history = self.usable(history)
        after, before = (moment(history, earlier).clock for earlier in (False, True))
        content = states.tobytes()
        return pack(history[: HEADER.size], Moment(after, content), Moment(before, content))

    def usable(self, history: bytes | None) -> bytes:
        """The history as this model keeps it. Another version's goes on, sensor by sensor."""
        if not history:
            return self._fresh
        if len(history) == len(self._fresh) and history[:8] == self._header[:8]:
            return history
        lasting = lasting_part(history) or self.follower.older(history)
        states = self.follower.fresh.copy()
        if lasting:
            clock, (old,) = lasting
            names = states["sensors"]["name"][0]
            _, ours, theirs = np.intersect1d(names, old["sensors"]["name"], return_indices=True)
        if not lasting or not len(ours):
            note("a history is damaged or is another model's, so its stream starts again")
            return self._fresh
        states["sensors"][0, ours] = old["sensors"][theirs]
        states["source"] = old["source"]
        self.follower.resume(states[0])
        # Much that it had learned of the source is lost, so it learns as fast as a new one.
        carried = Moment(clock._replace(age=min(clock.age, 1)), states.tobytes())
        return pack(self._header, carried, carried._replace(clock=clock._replace(time=-math.inf)))

    def _coast(
        self, history: bytes, times: Array, frames: Array, repair: bool
    ) -> tuple[bytes, list[V]]:
        """A frame in order is always left to follow, as it sets the history's earlier state."""
        clock, state = moment(history)
        if not (self._coasting and clock.count_since_outage) or is_unsettled(state):
            return history, []
        steps = self._steps(np.append(clock.time, times))
        count = leading((steps > 0) & (steps <= OUTAGE)) - 1
        if count < 2:
            return history, []
        content = bytearray(state)
        ticks = Ticks(times[:count], steps[:count], clock.age)
        verdicts = self._coasting.coast(
            np.frombuffer(content, self._type), ticks, frames[:count], repair
        )
        if not verdicts:
            return history, []
        for verdict, time in zip(verdicts, times.tolist(), strict=False):
            verdict.history = clock.count_since_outage
            verdict.time = shown_time(time, self.timing)
            clock = Clock(time, clock.count_since_outage + 1, clock.age + 1)
        after = Moment(clock, memoryview(content))
        return pack(self._header, after, after), verdicts

    def _steps(self, times: Array) -> Array:
        timing = self.timing
        steps: Array = (
            np.diff(timing.bins(times)) if timing.aligned else np.diff(times) / timing.step
        )
        return steps

    def _take(self, turns: list[Turn], explain: bool, repair: bool) -> list[tuple[Moment, V]]:
        content = bytearray().join([turn.before.state for turn in turns])
        states = np.frombuffer(content, self._type)
        ticks = [self._tick(turn.before.clock, turn.time) for turn in turns]
        frames = turns[0].frame[None] if len(turns) == 1 else np.array([t.frame for t in turns])
        verdicts = self.follower.advance(states, ticks, frames, explain, repair)
        whole = memoryview(content)
        size = self._type.itemsize
        judged = []
        for row, (turn, tick, verdict) in enumerate(zip(turns, ticks, verdicts, strict=True)):
            count = turn.before.clock.count_since_outage if tick.steps <= OUTAGE else 0
            verdict.history = count
            verdict.time = shown_time(tick.time, self.timing)
            clock = Clock(tick.time, count + 1, tick.age + 1)
            judged.append((Moment(clock, whole[row * size : (row + 1) * size]), verdict))
        return judged

    def _tick(self, clock: Clock, time: float) -> Tick:
        steps = (time - clock.time) / self.timing.step
        if self.timing.aligned and steps < math.inf:
            steps = float(self._steps(np.array([clock.time, time])).item())
        return Tick(time, steps, clock.age)

    def _turn(self, history: bytes, time: float, frame: Array) -> Turn | bytes:
        """For a frame that is refused, the history to keep."""
        after = moment(history)
        last = after.clock.time
        if time <= last:
            time = self.timing.unfolded(time, last)
        if time > last and (not self.timing.aligned or self._tick(after.clock, time).steps):
            return Turn(after, time, frame)
        before = moment(history, earlier=True)
        outage = OUTAGE * self.timing.step
        if time == last or (self.timing.aligned and last - time <= outage):
            return self._merged(after, before, time, frame) or history
        leapt = after.clock.count_since_outage == 1 and last - time > outage
        if leapt and 0 < time - before.clock.time <= outage:
            return Turn(before, time, frame)  # the last time was wild

        header = Header(*HEADER.unpack_from(history))
        if last - time <= outage or time == header.late_time:
            return history
        late = 1 + header.late_count * (time > header.late_time)
        if late > min(after.clock.count_since_outage, MOST_LATE):  # the clock was set back
            return Turn(after._replace(clock=after.clock._replace(time=-math.inf)), time, frame)
        return HEADER.pack(*header[:3], late, time) + history[HEADER.size :]

    def _merged(self, after: Moment, before: Moment, time: float, frame: Array) -> Turn | None:
        """The last frame again, with whatever this message adds to it."""
        (sensors,) = np.frombuffer(after.state, self._type)["sensors"]
        earlier = sensors["reading"].copy()
        (readings,) = self.follower.watched(frame[None])
        sent = ~np.isnan(readings) | is_stale(readings)
        differs = sent & (readings.view(np.uint64) != earlier.view(np.uint64))
        last = after.clock.time
        if not differs.any():
            whole = earlier if frame.shape == earlier.shape else frame
            return Turn(before, last, whole, is_retry=True) if time >= last or sent.any() else None
        # Within a bin, the newest reading counts. Otherwise a time has only one.
        known = ~np.isnan(earlier)
        outdated = time < sensors["changed"] if self.timing.aligned else known
        if frame.shape != earlier.shape or (differs & outdated).any():
            return None
        return Turn(before, max(time, last), np.where(sent, readings, earlier))

    def _refusal(self, history: bytes, time: float, frame: Array) -> V:
        timing = self.timing
        last = moment(history).clock.time
        detail = OUT_OF_ORDER.format(last=in_words(shown_time(last, timing)))
        if timing.dated and not timing.zone and OUTAGE * timing.step < last - time <= 3600:
            detail += DAYLIGHT_SAVING
        verdict = self.follower.refusal(detail, frame)
        verdict.time = shown_time(time, timing)
        verdict.history = 0
        return verdict
