"""One source's stored state: a summary, the model's history, and its latest verdicts.

This needs no server:

    store = SqliteStore(path)
    states = load_states(store, model.manifest.name, ["pump-1", "pump-2"])
    states[0].history = ...
    save_states(store, states)
"""

import time
from collections.abc import Sequence
from typing import Any

import orjson

from fieldgate.decision import Decision
from fieldgate.engine.streams.faults import MOST_LISTED, lasting_faults
from fieldgate.engine.streams.store import Change, Flag, Store, Stored, StoreError
from fieldgate.observe import logs
from fieldgate.streams.status import Condition
from fieldgate.streams.stream import Streaming

# Verdicts are kept to answer retries: those of the last request, and of a few frames before it.
RECENT_FRAMES = 16
RECENT_BYTES = 6 * 2**10
FLEET_RECENT_BYTES = 2 * 2**10  # since to write them again is much of what a fleet's frame costs
REQUEST_BYTES = 2**23

# A source is silent after this many of its usual pauses between requests. An outage looks like a
# long pause, so one pause can teach only so much, and what it taught wears off.
SILENT_PAUSES = 3
MOST_GROWTH = 4
WEAR = 0.01  # seconds a second

FIRST_SUMMARY = orjson.dumps(
    {"frames": 0, "latest": None, "last": [None] * 4, "faults": [], "muted": []}
)

Summary = dict[str, Any]


class DamagedError(StoreError):
    @classmethod
    def of(cls, key: str) -> "DamagedError":
        return cls(f"the stored state of {key} is damaged; restore the store or delete the source")


class SourceState:
    def __init__(self, key: str, stored: Stored) -> None:
        self.key = key
        self.expected, self.history, self._answers = stored
        self.size = len(self.history) + len(self._answers)
        self.summary = read_summary(self.expected or FIRST_SUMMARY)
        self._new: list[bytes] = []
        self._keep = 1  # frames of the request that is under way
        self._was_stopped = False  # among those
        if self.summary["frames"] and not self.history:
            logs.error("history lost", f"the store has lost the history of {key}", source=key)

    @property
    def has_new_frames(self) -> bool:
        return bool(self._new)

    def pin(self) -> None:
        """Never forget this source for being idle, as after an operator's action."""
        self.summary["pinned"] = True

    def recall(self, digest: bytes, seconds: float) -> bytes | None:
        """The verdict that this very frame was given, if it is still kept."""
        latest = self.summary["latest"]
        if latest is None or seconds > latest or not self.history:
            return None
        start = self._answers.rfind(b"\n" + digest)
        if start < 0:
            return None
        end = self._answers.find(b"\n", start + 1)
        return self._answers[start + 1 + len(digest) : end if end > 0 else None]

    def is_last(self, digest: bytes) -> bool:
        return self._answers.startswith(digest, self._answers.rfind(b"\n") + 1)

    def add(
        self, digest: bytes, seconds: float, ordinal: int, verdict: Any, text: bytes, version: str
    ) -> None:
        """`ordinal` counts this source's earlier frames in the same request."""
        self._new.append(b"\n" + digest + text)
        self._keep = max(self._keep, ordinal + 1)
        self._was_stopped |= verdict.decision is not Decision.ACCEPTED
        summary = self.summary
        summary["frames"] += 1
        is_latest = summary["latest"] is None or seconds > summary["latest"]
        if is_latest:
            summary["latest"] = seconds
        if is_latest or verdict.history:  # or it was out of order
            summary["last"] = verdict.time, verdict.history, verdict.decision, version

    def review(self, model: Streaming[Any]) -> None:
        """Bring the summary's faults up to date. No fault begins in a frame that is accepted."""
        if self._was_stopped or self.summary["faults"] or self.summary["muted"]:
            self._summarise(model)

    def act(self, model: Streaming[Any], action: str, sensor: str | None) -> None:
        """An operator's action, which takes effect on the alerts at once."""
        self.history = model.act(self.history, action, sensor)
        faulty = {each.sensor for each in model.status(self.history, sound=False) if each.fault}
        self.summary["faults"] = [f for f in self.summary["faults"] if f["sensor"] in faulty]
        self._summarise(model)
        self.pin()

    def hear(self, now: float, silent_seconds: float) -> None:
        """Learn how long to wait for the next request. It takes two to show a pace."""
        summary = self.summary
        if "seen" in summary:
            pause = now - summary["seen"]
            patience = SILENT_PAUSES * pause
            if before := summary.get("patience"):
                patience = max(min(patience, MOST_GROWTH * before), before - WEAR * pause)
            summary["patience"] = max(patience, silent_seconds)
        summary["seen"] = now

    def change(self, recent_bytes: int = RECENT_BYTES) -> Change:
        summary = self.summary
        summary["saved"] = time.time_ns()  # so that it differs from the last
        if self._new:
            self._answers = self._kept_answers(recent_bytes)
            self._new = []
        stored = orjson.dumps(summary), self.history, self._answers
        flag = Flag.FAULTY if summary["faults"] else Flag.MUTED if summary["muted"] else None
        pinned = flag is not None or "pinned" in summary
        return Change(self.key, self.expected, stored, flag, pinned, due(summary))

    def _summarise(self, model: Streaming[Any]) -> None:
        summary = self.summary
        news = model.status(self.history, sound=False)
        muted = [each.sensor for each in news if each.state is Condition.MUTED]
        summary["faults"] = lasting_faults(summary["faults"], news, summary["frames"])
        summary["muted"] = muted[:MOST_LISTED]

    def _kept_answers(self, recent_bytes: int) -> bytes:
        """Each is a line break, the frame's digest and its verdict."""
        answers = b"".join([self._answers, *self._new])
        if self._keep > 1:
            start = len(answers.rsplit(b"\n", max(self._keep, RECENT_FRAMES))[0])
            start = max(start, len(answers) - REQUEST_BYTES)
        else:
            start = max(0, len(answers) - max(recent_bytes, len(self._new[-1])))
        cut = answers.find(b"\n", start)
        return answers[cut:] if cut >= 0 else b""


def read_summary(text: bytes) -> Summary:
    summary: Summary = orjson.loads(text)
    if "suspects" in summary:  # of an earlier release: a count, and then a fault that lasted
        summary["muted"] = []
        summary["faults"] = [
            {"sensor": sensor, "fault": entry[1], "since": entry[2], "shown": summary["frames"]}
            for sensor, entry in summary.pop("suspects").items()
            if len(entry) > 1
        ]
    return summary


def is_stopped(summary: Summary) -> bool:
    """Of the last frame. A source that was saved without a server has no last verdict."""
    return summary["last"][2] not in (None, Decision.ACCEPTED)


def due(summary: Summary) -> float | None:
    """The time after which the source counts as silent."""
    return summary["seen"] + summary["patience"] if "patience" in summary else None


def source_key(model: str, source: str) -> str:
    return f"{model}/{source}"


def load_states(store: Store, model: str, sources: Sequence[str]) -> list[SourceState]:
    """The history of a source that the store does not know is empty."""
    keys = [source_key(model, source) for source in sources]
    states = []
    for key, stored in zip(keys, store.load(keys), strict=True):
        if stored is None:
            raise DamagedError.of(key)
        states.append(SourceState(key, stored))
    return states


def save_states(store: Store, states: Sequence[SourceState]) -> list[SourceState]:
    """Returns those that were not saved, because someone else has changed them meanwhile."""
    changes = [state.change() for state in states]
    refused = []
    for state, change, is_saved in zip(states, changes, store.save(changes), strict=True):
        if is_saved:
            state.expected = change.stored[0]
        else:
            refused.append(state)
    return refused
