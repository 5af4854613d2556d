"""The one pure step of a stream: (history, time, frame) → (history, verdict).

A history holds the monitor's state after the last frame and before it. The earlier state answers
a retry, and undoes a frame whose time proves to have been wild.
"""

import zlib
from collections.abc import Sequence
from enum import Enum, auto
from functools import partial
from typing import Protocol

import numpy as np

from fieldgate.decision import Decision
from fieldgate.gate.manifest import GateManifest
from fieldgate.gate.monitor import tuning
from fieldgate.gate.monitor.channels import slices
from fieldgate.gate.monitor.gaussian import Floats
from fieldgate.gate.monitor.monitor import Monitor, Outcome
from fieldgate.gate.monitor.state import COUNT, TIME
from fieldgate.gate.named.verdicts import Advance
from fieldgate.gate.verdict import ModelId, Physics, Verdict
from fieldgate.timing import in_words, shown_time

LATE_COUNT, LATE_TIME = 1, 2  # in a history's header, after its key
OUT_OF_ORDER = (
    "The frame is out of order, and was not judged: its source has already sent a frame for "
    "{last}. Check the source's clock, and that no two sources share a name."
)


class Follower(Protocol):
    monitor: Monitor

    def watched(self, frames: Floats) -> Floats:
        """The readings that the monitor sees, as (n, sensors)."""

    def follow(
        self, advance: Advance, frames: Floats, explain: bool, repair: bool
    ) -> tuple[Outcome, list[Verdict]]: ...


class Late(Enum):
    RETRY = auto()
    RESUMED = auto()  # it is judged after all, with the state that is now in the history
    REFUSED = auto()


class Stepper:
    def __init__(self, follower: Follower, manifest: GateManifest) -> None:
        assert manifest.time
        self._follower, self._monitor = follower, follower.monitor
        self._manifest, self.timing = manifest, manifest.time
        fresh = self._monitor.slots.fresh
        _, self._after, self._before = slices(3, len(fresh), len(fresh))
        # A new version of a model can go on from a history, if it has the same sensors and steps.
        meaning = (manifest.layout.names or manifest.layout.shape, manifest.equation, len(fresh))
        key = zlib.crc32(repr((meaning, f"{self.timing.step:.2g}")).encode())
        self._header = np.array([key, 0, -np.inf]).tobytes()
        self._fresh = self._stored(fresh, fresh)

    def steps(
        self,
        histories: Sequence[bytes | None],
        times: Floats,
        frames: Floats,
        explain: bool,
        repair: bool,
    ) -> tuple[list[bytes], list[Verdict]]:
        """One frame for each of several sources."""
        kept = [self._usable(history) for history in histories]
        records = np.frombuffer(b"".join(kept)).reshape(len(kept), -1)
        pairs = zip(times.tolist(), records[:, self._after.start + TIME].tolist(), strict=True)
        late = [row for row, (time, last) in enumerate(pairs) if time <= last]
        answers: dict[int, Late] = {}
        if late:
            records = records.copy()
            answers = {row: self._settle(records[row], times[row], frames[row]) for row in late}
        states = records[:, self._after]
        judged = [row for row in range(len(kept)) if answers.get(row) is not Late.REFUSED]
        if len(judged) < len(kept):
            refused = {row: self._refusal(records[row], times[row], frames[row]) for row in answers}
            states, times, frames = states[judged], times[judged], frames[judged]
        verdicts: list[Verdict] = []
        if judged:
            advance = partial(self._monitor.advance, states, times)
            outcome, verdicts = self._follow(advance, frames, explain, repair)
            for place, row in enumerate(judged):
                if answers.get(row) is not Late.RETRY:
                    kept[row] = self._stored(outcome.states[place], states[place])
        for row, answer in answers.items():
            if answer is Late.REFUSED:
                verdicts.insert(row, refused[row])
                kept[row] = kept[row] if (new := records[row].tobytes()) == kept[row] else new
        return kept, verdicts

    def run(
        self, history: bytes | None, times: Floats, frames: Floats, explain: bool, repair: bool
    ) -> tuple[bytes, list[Verdict]]:
        """Frames of one source, with the verdicts that they would get one at a time."""
        history, verdicts = self._usable(history), list[Verdict]()
        breaks = np.append(1 + np.flatnonzero(np.diff(times) <= 0), len(times))
        most = self._monitor.longest_run
        while (start := len(verdicts)) < len(times):
            state = np.frombuffer(history)[self._after]
            if times[start] <= state[TIME]:
                one = slice(start, start + 1)
                (history,), more = self.steps([history], times[one], frames[one], explain, repair)
            else:
                part = slice(start, min(start + most, breaks[breaks.searchsorted(start, "right")]))
                advance = partial(self._monitor.run, state, times[part])
                outcome, more = self._follow(advance, frames[part], explain, repair)
                before = outcome.states[-2] if len(more) > 1 else state
                history = self._stored(outcome.states[-1], before)
            verdicts += more
        return history, verdicts

    def _usable(self, history: bytes | None) -> bytes:
        fresh = self._fresh
        return (
            history
            if history and len(history) == len(fresh) and history[:8] == fresh[:8]
            else fresh
        )

    def _stored(self, after: Floats, before: Floats) -> bytes:
        return b"".join([self._header, after.tobytes(), before.tobytes()])

    def _follow(
        self, advance: Advance, frames: Floats, explain: bool, repair: bool
    ) -> tuple[Outcome, list[Verdict]]:
        outcome, verdicts = self._follower.follow(advance, frames, explain, repair)
        for verdict, (time, count) in zip(verdicts, outcome.states[:, :2].tolist(), strict=True):
            verdict.time, verdict.history = shown_time(time, self.timing), int(count) - 1
        return outcome, verdicts

    def _settle(self, record: Floats, time: float, frame: Floats) -> Late:
        """What to do with a frame that is not after the last. Puts the state to use in `record`."""
        after, before = record[self._after], record[self._before]
        outage = tuning.OUTAGE * self._monitor.step
        if time == after[TIME]:
            (seen,) = self._follower.watched(frame[None])
            if not np.array_equal(after[self._monitor.slots.frame], seen, equal_nan=True):
                return Late.REFUSED
            after[:] = before
            return Late.RETRY
        if after[COUNT] == 1 and 0 < time - before[TIME] <= outage < after[TIME] - time:
            after[:] = before  # the last frame leapt ahead, and this one carries on from before it
            return Late.RESUMED
        if after[TIME] - time <= outage or time == record[LATE_TIME]:
            return Late.REFUSED
        record[LATE_COUNT] = 1 + record[LATE_COUNT] * (time > record[LATE_TIME])
        record[LATE_TIME] = time
        if record[LATE_COUNT] <= min(after[COUNT], tuning.MOST_LATE):
            return Late.REFUSED
        after[:] = self._monitor.slots.fresh
        return Late.RESUMED

    def _refusal(self, record: Floats, time: float, frame: Floats) -> Verdict:
        manifest, last = self._manifest, shown_time(float(record[self._after][TIME]), self.timing)
        threshold = self.timing.threshold if manifest.sensors else manifest.thresholds.physics
        return Verdict(
            Decision.MODEL_UNCERTAINTY,
            None,
            OUT_OF_ORDER.format(last=in_words(last)),
            Physics(None, threshold, None),
            None,
            ModelId(manifest.name, manifest.version),
            missing=int(np.isnan(frame).sum()),
            time=shown_time(float(time), self.timing),
            history=0,
        )
