"""From verdicts to a flag for each reading, back to when each fault began."""

from collections.abc import Sequence
from enum import IntEnum
from typing import Any

import numpy as np

from fieldgate.cleaning.spool import Track
from fieldgate.decision import Decision, Fault
from fieldgate.gate.episodes import is_of_whole_frame
from fieldgate.gate.manifest import GateManifest
from fieldgate.gate.verdict import Verdict
from fieldgate.readers.numbers import Array

DECISIONS = list(Decision)


class Flag(IntEnum):
    """QARTOD's codes."""

    GOOD = 1
    NOT_EVALUATED = 2
    SUSPECT = 3
    BAD = 4
    MISSING = 9


def record_fields(sensors: int) -> list[Any]:
    return [
        ("file", "i4"),
        ("row", "i8"),  # of its table
        ("time", "f8"),
        ("decision", "u1"),
        ("label", "i4"),  # or −1
        ("reading", "f8", (sensors,)),
        ("value", "f8", (sensors,)),  # the reading, or the one that holds
        ("flag", "u1", (sensors,)),
        ("estimate", "f8", (sensors,)),
    ]


def expected_of(verdict: Verdict) -> Array:
    """Its reconstruction, flat; or one NaN."""
    expected = verdict.reconstruction
    return np.ravel(
        np.array([*expected.values()] if isinstance(expected, dict) else expected, float)
    )


class Flagger:
    """Of one source, whose frames it is given in order."""

    def __init__(self, manifest: GateManifest, sensors: dict[str, int], track: Track) -> None:
        self._manifest = manifest
        self._track = track
        self._labels = {label: index for index, label in enumerate(manifest.labels)}
        self.sensors = sensors
        self._named: dict[Any, tuple[Any, int]] = {}  # each fault's start, and its latest frame

    def flag(self, start: int, records: Array, verdicts: Sequence[Verdict], muted: Array) -> None:
        """Write the records of the frames from `start` on."""
        flags = records["flag"]
        estimates = records["estimate"]
        flags[:] = Flag.GOOD
        estimates[:] = np.nan
        records["decision"] = [DECISIONS.index(verdict.decision) for verdict in verdicts]
        records["label"] = [self._labels.get(verdict.label or "", -1) for verdict in verdicts]
        named = []
        for row, verdict in enumerate(verdicts):
            if verdict.decision is not Decision.ACCEPTED and not verdict.uncertainty:
                faults = self._mark(verdict, flags[row])
                named += [(start + row, *fault) for fault in faults]
            self._estimate(verdict, estimates[row])
            for name, drift in (verdict.drifting or {}).items():
                sensor = self.sensors[name]
                if flags[row, sensor] == Flag.GOOD:
                    flags[row, sensor] = Flag.SUSPECT
                    estimates[row, sensor] = records["value"][row, sensor] - drift
        flags[muted] = Flag.BAD
        self._track.write(start, records)
        for fault in named:
            self._backdate(*fault)

    def _mark(self, verdict: Verdict, flags: Array) -> list[tuple[int | None, Flag, Any]]:
        """Returns each fault's sensor, which is None for them all, its flag and its start."""
        suspects = verdict.suspects
        if not suspects:
            unjudged = verdict.decision is Decision.MODEL_UNCERTAINTY
            flags[:] = Flag.NOT_EVALUATED if unjudged else Flag.SUSPECT
            return []
        if is_of_whole_frame(verdict):
            unfamiliar = suspects[0].fault is Fault.UNFAMILIAR
            flags[:] = Flag.SUSPECT if unfamiliar else Flag.BAD
            return [] if unfamiliar else [(None, Flag.BAD, suspects[0].since)]
        if self._manifest.grid and not verdict.repaired:  # its suspects are only the worst
            flags[:] = Flag.SUSPECT
        tied = any(suspect.tied for suspect in suspects)
        faults: list[tuple[int | None, Flag, Any]] = []
        for suspect in suspects:
            flag = Flag.SUSPECT if tied or suspect.fault is Fault.UNFAMILIAR else Flag.BAD
            flags[self.sensors[suspect.sensor]] = flag
            faults.append((self.sensors[suspect.sensor], flag, suspect.since))
        return faults

    def _estimate(self, verdict: Verdict, estimates: Array) -> None:
        if verdict.reconstruction:
            estimates[:] = expected_of(verdict)
        for suspect in verdict.suspects:
            estimates[self.sensors[suspect.sensor]] = suspect.expected

    def _backdate(self, frame: int, sensor: int | None, flag: Flag, since: Any) -> None:
        timing = self._manifest.time
        if since is None or not timing:
            return
        known, latest = self._named.get((sensor, flag), (None, -1))
        self._named[sensor, flag] = since, frame
        first = latest + 1 if known == since else 0
        sensors = slice(None) if sensor is None else slice(sensor, sensor + 1)
        size = 1
        while frame > first:
            start = max(first, frame - size)
            records = self._track.read(start, frame)
            began = timing.seconds(since) - timing.step / 1000  # it was rounded to be shown
            during = np.logical_and.accumulate(records["time"][::-1] >= began)[::-1]
            flags = records["flag"][:, sensors]
            flags[during] = np.maximum(flags[during], flag)
            records["label"][during] = -1
            self._track.write(start, records)
            frame = start if during.all() else first
            size = min(8 * size, self._track.block)
