"""A gate, loaded and ready to judge frames."""

import math
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import chain
from typing import Any, TypeVar, overload

import numpy as np

from fieldgate.bundle import Bundle
from fieldgate.errors import InputError
from fieldgate.gate.grids.verdicts import GridGate
from fieldgate.gate.judging import Judgement
from fieldgate.gate.manifest import GateManifest
from fieldgate.gate.named.verdicts import SensorGate
from fieldgate.gate.reference import REFERENCE, check_reference
from fieldgate.gate.rule import Floats
from fieldgate.gate.streams.grid import GridStream
from fieldgate.gate.streams.step import Stepper
from fieldgate.gate.streams.stream import Stream, Time
from fieldgate.gate.verdict import Verdict
from fieldgate.readers.fields import as_fields
from fieldgate.readers.sensors.records import Records
from fieldgate.runtime import Device, usable_cpus
from fieldgate.timing import Timing

# Readings in one run of a graph: a CPU wants them in its cache, a GPU wants many.
CHUNK_READINGS = {"cpu": 2**16, "cuda": 2**22}
MOST_FRAMES = 1024  # of named sensors in one run, each of which the classifier makes far larger

T = TypeVar("T")
Seconds = Sequence[float] | Floats


class Gate:
    """Safe to share between threads."""

    def __init__(
        self, bundle: Bundle[GateManifest], device: Device = "cpu", threads: int | None = None
    ) -> None:
        self.bundle = bundle
        self.manifest = manifest = bundle.manifest
        self._shape = manifest.layout.shape
        self._chunk = max(1, CHUNK_READINGS[device] // math.prod(self._shape))
        self._threads = threads or usable_cpus()
        self._frames: GridGate | SensorGate
        self._array: Callable[[Any], Floats]
        self._stepper = None
        if manifest.sensors:
            self._frames = follower = SensorGate(manifest, bundle.files, device)
            self._array, self._chunk = Records(manifest), min(self._chunk, MOST_FRAMES)
            self._stepper = Stepper(follower, manifest) if manifest.time else None
        else:
            self._frames = fields = GridGate(manifest, bundle.files, device)
            self._array = partial(as_fields, manifest=manifest)
            if manifest.time:
                self._stepper = Stepper(GridStream(fields, manifest, bundle.files), manifest)

    @overload
    def classify(
        self, fields: Mapping[str, float | None], explain: bool = ..., repair: bool = ...
    ) -> Verdict: ...
    @overload
    def classify(
        self, fields: Sequence[Mapping[str, float | None]], explain: bool = ..., repair: bool = ...
    ) -> list[Verdict]: ...
    @overload
    def classify(
        self, fields: object, explain: bool = ..., repair: bool = ...
    ) -> Verdict | list[Verdict]: ...
    def classify(
        self, fields: object, explain: bool = False, repair: bool = False
    ) -> Verdict | list[Verdict]:
        """Judge each frame alone: one Verdict for one frame, or a list of them for a batch.

        Args:
            fields: For a grid, an array of one field or of many, or an xarray object. For named
                sensors, a dict by name, a list of them, or a DataFrame. NaN or None is a gap.
            explain: Add the readings that were expected.
            repair: Add each rejected frame with its suspects replaced, and the verdict that it
                then gets.

        Raises:
            FieldgateError: The input is malformed, or does not fit this gate.
        """
        array = self._array(fields)
        if array.shape == self._shape:
            return self._frames.verdicts(array[None], explain, repair)[0]
        return self.verdicts(array.reshape(-1, *self._shape), explain, repair)

    def stream(self, history: bytes | None = None) -> Stream:
        """A stream for one source, which starts afresh or goes on from a stored `history`."""
        self._steps()
        return Stream(self, history)

    def batch(self, fields: object) -> Floats:
        """One frame or many, checked, with the batch as the first axis."""
        return self._array(fields).reshape(-1, *self._shape)

    def verdicts(self, batch: Floats, explain: bool = False, repair: bool = False) -> list[Verdict]:
        """As `classify`, for what `batch` gave."""
        if 0 < len(batch) <= self._chunk:
            return self._frames.verdicts(batch, explain, repair)
        parts = self._in_chunks(lambda chunk: self._frames.verdicts(chunk, explain, repair), batch)
        return list(chain(*parts))

    def judge(self, batch: Floats) -> Judgement:
        """The verdicts of a batch of one frame or more, as arrays."""
        return Judgement.join(self._in_chunks(self._frames.judge, batch))

    def verify(self) -> None:
        """Run every graph, and compare the results with those that training stored."""
        check_reference(self.bundle.files.get(REFERENCE), self._frames.reference_results)

    @property
    def timing(self) -> Timing:
        """How the training frames were timed. It is an error to ask a gate that has no streams."""
        return self._steps().timing

    def seconds(self, time: Time) -> float:
        """A date as seconds since 1970, or a number as it is."""
        return self.timing.seconds(time)

    @property
    def ignored(self) -> Counter[str]:
        """How often each key of a message was ignored, as it names no sensor."""
        return self._array.ignored if isinstance(self._array, Records) else Counter()

    def step(
        self,
        history: bytes | None,
        time: float,
        frame: object,
        explain: bool = False,
        repair: bool = False,
    ) -> tuple[bytes, Verdict]:
        """One frame of a stream: its verdict, and the history to pass with the next frame."""
        histories, verdicts = self.steps([history], [time], frame, explain, repair)
        return histories[0], verdicts[0]

    def steps(
        self,
        histories: Sequence[bytes | None],
        times: Seconds,
        frames: object,
        explain: bool = False,
        repair: bool = False,
    ) -> tuple[list[bytes], list[Verdict]]:
        """As `step`, for one frame of each of several sources."""
        return self._steps().steps(histories, *self._timed(times, frames), explain, repair)

    def run(
        self,
        history: bytes | None,
        times: Seconds,
        frames: object,
        explain: bool = False,
        repair: bool = False,
    ) -> tuple[bytes, list[Verdict]]:
        """As `step`, for many frames of one source, in order."""
        return self._steps().run(history, *self._timed(times, frames), explain, repair)

    def _steps(self) -> Stepper:
        if self._stepper is None:
            raise InputError(
                f"{self.manifest.name} cannot judge a stream, since it was trained without "
                "data.time. Add that to its problem file and train again, or use classify"
            )
        return self._stepper

    def _timed(self, times: Seconds, frames: object) -> tuple[Any, Any]:
        batch = self.batch(frames)
        if len(times) != len(batch):
            raise InputError(f"there are {len(batch)} frames and {len(times)} times")
        seconds = np.asarray(times, np.float64)
        self.timing.check(seconds)
        return seconds, batch

    def _in_chunks(self, work: Callable[[Floats], T], batch: Floats) -> list[T]:
        starts = range(0, len(batch), self._chunk)
        chunks = (batch[start : start + self._chunk] for start in starts)
        if self._threads == 1 or len(starts) < 2 * self._threads:
            return list(map(work, chunks))
        with ThreadPoolExecutor(self._threads) as pool:
            return list(pool.map(work, chunks))
