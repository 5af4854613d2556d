"""A stream's rejections, gathered into episodes for people."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field

from fieldgate.decision import Decision, Fault
from fieldgate.gate.verdict import Suspect, Verdict
from fieldgate.gate.wording import FROZEN_FEED
from fieldgate.streams.holds import QUIET_FRAMES

WHOLE = "(whole frame)"
NOT_JUDGED, UNSURE = "not judged", "label unsure"
CLEAR_SCORE = 1.5  # times the threshold, which false alarms seldom reach


@dataclass
class Episode:
    start: str | float | None
    end: str | float | None
    sensor: str
    fault: str
    decision: Decision
    detail: str | None  # None where its verdict spoke of another suspect
    counts: Counter[str] = field(default_factory=Counter)  # its frames, by fault
    suspect: Suspect | None = None
    last: int = 0  # the position of its last frame in the stream
    is_clear: bool = False  # whether some frame of it was far past the threshold, or had no score

    @property
    def frames(self) -> int:
        return self.counts.total()

    @property
    def is_slight(self) -> bool:
        """Brief and near the threshold, as the false alarms are that calibration allows."""
        return self.frames <= QUIET_FRAMES and not self.is_clear


class Episodes:
    """Holds only the open episodes, so that memory does not grow with the stream."""

    def __init__(self) -> None:
        self._open: dict[str, Episode] = {}
        self._count = 0

    def add(self, verdict: Verdict) -> list[Episode]:
        """The episodes that are over with this frame."""
        self._count += 1
        if verdict.decision is not Decision.ACCEPTED:
            physics = verdict.physics
            is_clear = physics.score is None or physics.score > CLEAR_SCORE * physics.threshold
            for episode in _faults(verdict):
                episode.is_clear = is_clear and episode.detail is not None
                self._extend(episode)
        if not self._open:
            return []
        over = [key for key, e in self._open.items() if self._count - e.last > QUIET_FRAMES]
        return [self._open.pop(key) for key in over]

    def close(self) -> list[Episode]:
        return list(self._open.values())

    def _extend(self, latest: Episode) -> None:
        key = latest.sensor if latest.sensor != WHOLE else f"{WHOLE} {latest.fault}"
        episode = self._open.setdefault(key, latest)
        episode.end, episode.last = latest.end, self._count
        episode.is_clear |= latest.is_clear
        episode.counts[latest.fault] += 1
        # A jump that lasts is a bias, and a bias may prove to be a frozen sensor.
        if latest.fault != episode.fault and _weight(latest.fault, episode) > _weight(
            episode.fault, episode
        ):
            episode.fault, episode.detail, episode.suspect = (
                latest.fault,
                latest.detail,
                latest.suspect,
            )
            episode.start = latest.start if latest.fault == Fault.FROZEN else episode.start


def _weight(fault: str, episode: Episode) -> tuple[bool, int]:
    return fault in (Fault.FROZEN, Fault.RANGE), episode.counts[fault]


def is_of_whole_frame(verdict: Verdict) -> bool:
    """Whether its suspects only stand for a fault of all the sensors."""
    vague = verdict.suspects[0].fault in (Fault.UNFAMILIAR, Fault.GAIN)
    return vague or (verdict.detail or "").startswith(FROZEN_FEED)


def _faults(verdict: Verdict) -> Iterator[Episode]:
    time, decision, suspects = verdict.time, verdict.decision, verdict.suspects
    if not suspects or verdict.uncertainty:
        fault = UNSURE if verdict.physics.score is not None else NOT_JUDGED
        yield Episode(time, time, WHOLE, fault, decision, verdict.detail)
    elif is_of_whole_frame(verdict):
        start = time if suspects[0].since is None else suspects[0].since
        yield Episode(start, time, WHOLE, suspects[0].fault, decision, verdict.detail)
    else:
        for suspect in suspects:
            detail = verdict.detail if suspect is suspects[0] else None
            sensor, fault = suspect.sensor, suspect.fault
            yield Episode(suspect.since, time, sensor, fault, decision, detail, suspect=suspect)
